//! The rules of PropagationPolicy and ClusterPropagationPolicy.

use std::collections::BTreeMap;

use evenkeel_api::keys::annotation::{MAX_SURGE, MAX_UNAVAILABLE, MOVE_STRATEGY, RELEASE_DELAY};
use evenkeel_api::{
    ApplicationFailover, Kind, MoveOptions, ObjectMeta, Policy, Preemption, ResourceSelector,
    StatePreservation,
};
use serde_json::Value;

use super::{Denial, FieldPath, Objections, annotation, id_label, permanent_id, placement, syntax};
use crate::claim;
use crate::claim::gates::Gates;

/// Bindings find their scheduler and their policy by these two, so neither may change.
pub(super) fn check_identity(
    kind: Kind,
    policy: &Value,
    old: Option<&Value>,
) -> Result<(), Denial> {
    const SCHEDULER: &str = "/spec/schedulerName";
    if old.is_some_and(|old| old.pointer(SCHEDULER) != policy.pointer(SCHEDULER)) {
        return Err(Denial::SchedulerChanged);
    }
    let label = id_label(kind).unwrap_or_default();
    match (old.and_then(|old| permanent_id(kind, old)), permanent_id(kind, policy)) {
        (Some(before), after) if after != Some(before) => Err(Denial::IdChanged(label)),
        (_, None) => Err(Denial::IdMissing(label)),
        _ => Ok(()),
    }
}

pub(super) fn check_move_annotations(
    policy: &Value,
    old: Option<&Value>,
    findings: &mut Objections,
) {
    let read = |object: &Value| -> BTreeMap<String, String> {
        let entry = |key: &str| Some((key.into(), annotation(object, key)?.into()));
        [MOVE_STRATEGY, MAX_SURGE, MAX_UNAVAILABLE, RELEASE_DELAY]
            .into_iter()
            .filter_map(entry)
            .collect()
    };
    let annotations = read(policy);
    if old.is_some_and(|old| read(old) == annotations) {
        return;
    }
    match MoveOptions::from_annotations(&annotations) {
        Err(bad) => findings.invalid(FieldPath::annotation(bad.key), &bad.value, &bad.problem),
        Ok(options) if options.leaves_no_room() => findings.invalid(
            FieldPath::annotation(MAX_SURGE),
            options.max_surge,
            &format!("may not be 0 when {MAX_UNAVAILABLE} is 0, because no move could start"),
        ),
        Ok(_) => {}
    }
}

pub(super) fn check(policy: &Policy, gates: Gates, findings: &mut Objections) {
    let spec = &policy.spec;
    let at = FieldPath::new("spec");
    placement::check(&spec.placement, at.field("placement"), findings);

    if let Some(failover) = &spec.failover {
        if let Some(application) = &failover.application {
            if !spec.propagate_deps {
                let detail = "application failover is set, propagateDeps must be true";
                findings.invalid(at.field("propagateDeps"), false, detail);
            }
            check_application_failover(application, at.field("failover.application"), findings);
        }
        if let Some(cluster) = &failover.cluster {
            check_state(&cluster.state_preservation, at.field("failover.cluster"), findings);
        }
    }

    check_selectors(&policy.metadata, &spec.resource_selectors, findings);
    for (at, selector) in at.field("resourceSelectors").items(&spec.resource_selectors) {
        if spec.preemption == Preemption::Always && selector.name.is_empty() {
            let detail = "name cannot be empty if preemption is Always, \
                          the empty name may cause unexpected resources preemption";
            findings.invalid(at.field("name"), "", detail);
        }
    }

    if spec.preemption == Preemption::Always && !claim::preempts(policy, gates) {
        let note = "has no effect without --feature-gates=PropagationPolicyPreemption=true";
        findings.warn(at.field("preemption"), note);
    }

    if let Some(suspension) = &spec.suspension
        && suspension.dispatching == Some(true)
        && suspension
            .dispatching_on_clusters
            .as_ref()
            .is_some_and(|on| !on.cluster_names.is_empty())
    {
        let detail =
            "suspension dispatching cannot co-exist with dispatchingOnClusters.clusterNames";
        findings.invalid(at.field("suspension"), suspension, detail);
    }
}

/// Shared with override policies.
pub(super) fn check_selectors(
    policy: &ObjectMeta,
    selectors: &[ResourceSelector],
    findings: &mut Objections,
) {
    for (at, selector) in FieldPath::new("spec.resourceSelectors").items(selectors) {
        if policy.namespace.as_ref().is_some_and(|own| *own != selector.namespace) {
            let detail =
                "namespace of resource selector must be the same as the namespace of the policy";
            findings.invalid(at.field("namespace"), &selector.namespace, detail);
        }
        placement::check_labels(&selector.label_selector, &at, findings);
    }
}

fn check_application_failover(
    failover: &ApplicationFailover,
    at: FieldPath,
    findings: &mut Objections,
) {
    if let Some(seconds @ ..0) = failover.decision_conditions.toleration_seconds {
        let at = at.field("decisionConditions.tolerationSeconds");
        findings.invalid(at, seconds, "must be greater than or equal to 0");
    }
    let fault = match (failover.purge_mode.is_graceful(), failover.grace_period_seconds) {
        (false, Some(_)) => Some("only takes effect when purgeMode is gracefully"),
        (true, None) => Some("should not be empty when purgeMode is gracefully"),
        (true, Some(..=0)) => Some("must be greater than 0"),
        _ => None,
    };
    if let Some(detail) = fault {
        findings.invalid(at.field("gracePeriodSeconds"), failover.grace_period_seconds, detail);
    }
    check_state(&failover.state_preservation, at, findings);
}

fn check_state(state: &Option<StatePreservation>, parent: FieldPath, findings: &mut Objections) {
    let Some(state) = state else { return };
    for (at, rule) in parent.field("statePreservation.rules").items(&state.rules) {
        findings.spelling(at.field("aliasLabelName"), &rule.alias_label_name, syntax::label_key);
    }
}
