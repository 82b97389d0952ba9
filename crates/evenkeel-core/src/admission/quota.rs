//! The rules of FederatedResourceQuota.

use std::collections::HashSet;

use evenkeel_api::{FederatedQuota, Quantity, Resources};

use super::{FieldPath, Objections, syntax};
use crate::claim::gates::{Gate, Gates};
use crate::quota::keys;

const MOST_KEYS: usize = 200;
/// The keys without a domain that count objects.
const COUNTS: [&str; 9] = [
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "services.loadbalancers",
    "services.nodeports",
];

pub(super) fn check(
    FederatedQuota { metadata, spec, .. }: &FederatedQuota,
    gates: Gates,
    findings: &mut Objections,
) {
    // It is the value of a label on its Works.
    if let Some(name) = metadata.name.as_ref().filter(|name| name.len() > 63) {
        findings.invalid(
            FieldPath::new("metadata.name"),
            name,
            "must be no more than 63 characters",
        );
    }
    let overall = FieldPath::new("spec.overall");
    if spec.overall.iter().count() > MOST_KEYS {
        return findings.too_many(overall, spec.overall.iter().count(), MOST_KEYS);
    }
    check_limits(&spec.overall, &overall, findings);

    let (mut clusters, mut assigned) = (HashSet::new(), Resources::default());
    for (at, assignment) in FieldPath::new("spec.staticAssignments").items(&spec.static_assignments)
    {
        findings.spelling(at.field("clusterName"), &assignment.cluster_name, syntax::cluster_name);
        if !clusters.insert(&assignment.cluster_name) {
            findings.duplicate(at.field("clusterName"), &assignment.cluster_name);
        }
        let at = at.field("hard");
        check_limits(&assignment.hard, &at, findings);
        for (key, _) in assignment.hard.iter().filter(|(key, _)| !spec.overall.contains(key)) {
            findings.invalid(at.key(key), key, "must also be in spec.overall");
        }
        assigned.add(&assignment.hard);
    }
    for (key, limit) in spec
        .overall
        .iter()
        .filter(|(key, limit)| assigned.contains(key) && assigned.get(key) > *limit)
    {
        let detail = format!("is less than the static assignments' sum, {}", assigned.get(key));
        findings.invalid(overall.key(key), limit, &detail);
    }
    for key in keys::limiting_nothing(spec).filter(|key| is_known(key)) {
        let detail = "the hub counts only pods and what they ask of nodes, so this would limit \
                      nothing: give it to members in spec.staticAssignments";
        findings.forbidden(overall.key(key), detail);
    }
    if !gates.has(Gate::FederatedQuotaEnforcement) {
        findings.warn(
            overall,
            "is not enforced while the feature gate FederatedQuotaEnforcement is off",
        );
    }
}

fn check_limits(limits: &Resources, at: &FieldPath, findings: &mut Objections) {
    for (key, limit) in limits.iter() {
        let is_whole = Quantity::from_units(limit.units()) == limit;
        if let Err(detail) = syntax::label_key(key) {
            findings.invalid(at.key(key), key, detail);
        } else if !is_known(key) {
            findings.invalid(at.key(key), key, "must be a standard resource for quota");
        } else if limit < Quantity::ZERO {
            findings.invalid(at.key(key), limit, "must be greater than or equal to 0");
        } else if !is_whole && (COUNTS.contains(&key) || is_extended(key)) {
            findings.invalid(at.key(key), limit, "must be an integer");
        }
    }
}

/// Whether a member's API server takes the key in a ResourceQuota.
fn is_known(key: &str) -> bool {
    key.contains('/')
        || COUNTS.contains(&key)
        || key == "requests.storage"
        || keys::counted_as(key).is_some() && !key.starts_with("limits.hugepages-")
}

fn is_extended(key: &str) -> bool {
    key.contains('/') && !key.contains("kubernetes.io/") && !key.starts_with("requests.")
}
