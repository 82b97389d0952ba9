//! The rules of a placement, and of the cluster affinities that overrides use too.

use std::collections::HashSet;

use evenkeel_api::{
    AffinityTerm, ClusterAffinity, LabelSelector, Placement, SpreadConstraint, SpreadField,
    WorkloadAffinity,
};

use super::{FieldPath, Objections, syntax};
use crate::schedule::Strategy;

/// Overflow groups included. A placement may try each on every cluster, and say why it failed.
const MAX_GROUPS: usize = 100;

pub(super) fn check(placement: &Placement, at: FieldPath, findings: &mut Objections) {
    if let Some(affinity) = &placement.cluster_affinity {
        if !placement.cluster_affinities.is_empty() {
            let detail = "clusterAffinities cannot co-exist with clusterAffinity";
            findings.invalid(at.clone(), placement, detail);
        }
        check_affinity(affinity, &at.field("clusterAffinity"), findings);
    }

    let terms = at.field("clusterAffinities");
    let mut names = HashSet::new();
    let groups = placement.cluster_affinities.iter().map(|term| 1 + term.overflow_affinities.len());
    let groups = groups.sum();
    if groups > MAX_GROUPS {
        findings.too_many(terms.clone(), groups, MAX_GROUPS);
    }
    for (at, term) in terms.clone().items(&placement.cluster_affinities) {
        findings.spelling(at.clone(), &term.affinity_name, syntax::label_key);
        if !names.insert(&term.affinity_name) {
            let detail = "each affinity term in a policy must have a unique name";
            findings.invalid(terms.clone(), &term.affinity_name, detail);
        }
        check_affinity(&term.affinity, &at, findings);
        if !term.overflow_affinities.is_empty() {
            check_overflow(placement, term, at.field("overflowAffinities"), findings);
        }
    }

    check_spread(&placement.spread_constraints, at.field("spreadConstraints"), findings);
    if let Some(affinity) = &placement.workload_affinity {
        check_workload_affinity(affinity, at.field("workloadAffinity"), findings);
    }
    for (at, toleration) in at.field("clusterTolerations").items(&placement.cluster_tolerations) {
        if matches!(toleration.operator.as_str(), "Lt" | "Gt") {
            let supported = ["", "Exists", "Equal"];
            findings.unsupported(at.field("operator"), &toleration.operator, &supported);
        }
    }
}

pub(super) fn check_affinity(
    affinity: &ClusterAffinity,
    at: &FieldPath,
    findings: &mut Objections,
) {
    check_labels(&affinity.label_selector, at, findings);
    let Some(selector) = &affinity.field_selector else { return };
    let fault = selector.match_expressions.iter().find_map(|test| {
        let key = test.key.as_str();
        let operator = test.operator.as_str();
        if !matches!(key, "provider" | "region" | "zone") {
            Some(format!("unsupported key {key:?}, must be provider, region, or zone"))
        } else if !matches!(operator, "In" | "NotIn") {
            Some(format!("unsupported operator {operator:?}, must be In or NotIn"))
        } else {
            None
        }
    });
    if let Some(detail) = fault {
        findings.invalid(at.field("fieldSelector"), selector, &detail);
    }
}

/// Karmada stores a malformed label selector, so refusing one could fail a file that works there.
pub(super) fn check_labels(
    selector: &Option<LabelSelector>,
    parent: &FieldPath,
    findings: &mut Objections,
) {
    let Some(selector) = selector else { return };
    let tests = parent.field("labelSelector.matchExpressions");
    for (at, test) in tests.items(&selector.match_expressions) {
        let fault = match (test.operator.as_str(), test.values.is_empty()) {
            ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => continue,
            ("In" | "NotIn", true) => "In and NotIn need values",
            ("Exists" | "DoesNotExist", false) => "Exists and DoesNotExist take no values",
            _ => "the operator must be In, NotIn, Exists or DoesNotExist",
        };
        findings.warn(at, &format!("matches nothing: {fault}"));
    }
}

fn check_overflow(
    placement: &Placement,
    term: &AffinityTerm,
    at: FieldPath,
    findings: &mut Objections,
) {
    let groups = &term.overflow_affinities;
    if !Strategy::of(placement).follows_capacity() {
        let detail = "overflowAffinities can only be used together with dynamic weight \
                      or aggregated scheduling";
        findings.invalid(at.clone(), groups, detail);
    }
    if term.affinity == ClusterAffinity::default() {
        let detail = "overflowAffinities can only be used together with the inline ClusterAffinity";
        findings.invalid(at.clone(), groups, detail);
    }
    let mut names = HashSet::from([&term.affinity_name]);
    for (at, group) in at.items(groups) {
        findings.spelling(at.field("affinityName"), &group.affinity_name, syntax::label_key);
        if !names.insert(&group.affinity_name) {
            let detail = "overflow affinity name must be unique \
                          and must not duplicate the primary group's affinityName";
            findings.invalid(at.field("affinityName"), &group.affinity_name, detail);
        }
        check_affinity(&group.affinity, &at, findings);
    }
}

fn check_spread(constraints: &[SpreadConstraint], list: FieldPath, findings: &mut Objections) {
    let mut fields = HashSet::new();
    let mut repeated = HashSet::new();
    for (at, constraint) in list.clone().items(constraints) {
        let SpreadConstraint { spread_by_field, spread_by_label, min_groups, max_groups } =
            constraint;
        let rules = [
            (
                spread_by_field.is_some() && !spread_by_label.is_empty(),
                "spreadByLabel should not co-exist with spreadByField",
            ),
            (*min_groups < 0, "minGroups lower than 0 is not allowed"),
            (*max_groups < 0, "maxGroups lower than 0 is not allowed"),
            (
                (1..*min_groups).contains(max_groups),
                "maxGroups lower than minGroups is not allowed",
            ),
        ];
        for (_, detail) in rules.into_iter().filter(|(broken, _)| *broken) {
            findings.invalid(at.clone(), constraint, detail);
        }
        if let Some(field) = *spread_by_field
            && !fields.insert(field)
            && repeated.insert(field)
        {
            let detail = format!("multiple {} spread constraints are not allowed", field.as_str());
            findings.invalid(list.clone(), constraints, &detail);
        }
    }
    if !fields.is_empty() && !fields.contains(&SpreadField::Cluster) {
        let detail = "the cluster spread constraint must be enabled in one of the constraints \
                      in case of SpreadByField is enabled";
        findings.invalid(list, constraints, detail);
    }
}

fn check_workload_affinity(rules: &WorkloadAffinity, at: FieldPath, findings: &mut Objections) {
    for (name, group) in [("affinity", &rules.affinity), ("antiAffinity", &rules.anti_affinity)] {
        if let Some(group) = group {
            let at = at.field(name).field("groupByLabelKey");
            findings.spelling(at, &group.group_by_label_key, syntax::label_key);
        }
    }
    if rules.affinity.is_some() && rules.affinity == rules.anti_affinity {
        let detail = "affinity and antiAffinity must not use the same groupByLabelKey";
        findings.invalid(at, rules, detail);
    }
}
