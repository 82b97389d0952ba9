//! The rules of ClusterTaintPolicy, and warnings about failover that the flags leave switched off.

use std::collections::HashSet;

use evenkeel_api::{Cluster, Policy, StatePreservation, TaintEffect, TaintPolicy};

use super::{AdmissionSettings, FieldPath, Objections, cluster, placement};
use crate::claim::gates::Gate;
use crate::place::eviction;

const EVICTS_NOTHING: &str =
    "evicts nothing without --failover or --enable-no-execute-taint-eviction";

pub(super) fn check_taint_policy(
    policy: &TaintPolicy,
    rules: AdmissionSettings,
    findings: &mut Objections,
) {
    let spec = &policy.spec;
    let at = FieldPath::new("spec");
    if !rules.gates.has(Gate::Failover) {
        let note = "has no effect without --failover or --feature-gates=Failover=true";
        findings.warn(at.clone(), note);
    }
    if let Some(targets) = &spec.target_clusters {
        placement::check_affinity(targets, &at.field("targetClusters"), findings);
    }
    let adding = at.field("addOnConditions").items(&spec.add_on_conditions);
    let removing = at.field("removeOnConditions").items(&spec.remove_on_conditions);
    for (at, test) in adding.chain(removing) {
        if !matches!(test.operator.as_str(), "In" | "NotIn") {
            findings.warn(at.field("operator"), "is neither In nor NotIn, so it never holds");
        }
        for (at, status) in at.field("statusValues").items(&test.status_values) {
            if !matches!(status.as_str(), "True" | "False" | "Unknown") {
                findings.warn(at, "a condition's status is always True, False or Unknown");
            }
        }
    }

    let mut seen = HashSet::new();
    for (at, taint) in at.field("taints").items(&spec.taints) {
        cluster::check_taint(&taint.key, &taint.value, taint.effect, &at, findings);
        if taint.effect == TaintEffect::NoExecute && !rules.allows_no_execute_taint_policies {
            let detail = "Configuring taint with NoExecute effect is not allowed, this capability \
                          must be explicitly enabled by administrators through command-line flags";
            findings.forbidden(at.clone(), detail);
        }
        warn_of_taint(taint.effect, &at, rules, findings);
        if !seen.insert((&taint.key, taint.effect)) {
            let key = &taint.key;
            let effect = taint.effect.as_str();
            let what = format!(
                "Duplicate taint with the same key({key}) and effect({effect}) is not allowed"
            );
            findings.duplicate(at, &what);
        }
    }
}

pub(super) fn warn_of_cluster(
    cluster: &Cluster,
    rules: AdmissionSettings,
    findings: &mut Objections,
) {
    for (at, taint) in FieldPath::new("spec.taints").items(&cluster.spec.taints) {
        warn_of_taint(taint.effect, &at, rules, findings);
    }
}

pub(super) fn warn_of_policy(policy: &Policy, rules: AdmissionSettings, findings: &mut Objections) {
    let tolerations = FieldPath::new("spec.placement.clusterTolerations");
    for (at, toleration) in tolerations.items(&policy.spec.placement.cluster_tolerations) {
        if toleration.toleration_seconds.is_some() && !rules.evicts_by_taints {
            findings.warn(at.field("tolerationSeconds"), EVICTS_NOTHING);
        }
    }
    let Some(failover) = &policy.spec.failover else { return };
    let at = FieldPath::new("spec.failover");
    if let Some(application) = &failover.application {
        warn_of_state(&application.state_preservation, &at.field("application"), rules, findings);
    }
    if let Some(cluster) = &failover.cluster {
        if !rules.evicts_by_taints {
            findings.warn(at.field("cluster"), EVICTS_NOTHING);
        }
        warn_of_state(&cluster.state_preservation, &at.field("cluster"), rules, findings);
    }
}

fn warn_of_taint(
    effect: TaintEffect,
    at: &FieldPath,
    rules: AdmissionSettings,
    findings: &mut Objections,
) {
    if effect == TaintEffect::NoExecute && !rules.evicts_by_taints {
        findings.warn(at.field("effect"), &format!("NoExecute {EVICTS_NOTHING}"));
    }
}

fn warn_of_state(
    state: &Option<StatePreservation>,
    parent: &FieldPath,
    rules: AdmissionSettings,
    findings: &mut Objections,
) {
    let (Some(state), at) = (state, parent.field("statePreservation")) else { return };
    if !rules.gates.has(Gate::StatefulFailoverInjection) {
        let note = "has no effect without --feature-gates=StatefulFailoverInjection=true";
        return findings.warn(at, note);
    }
    for (at, rule) in at.field("rules").items(&state.rules) {
        if let Err(problem) = eviction::check_json_path(&rule.json_path) {
            findings.warn(at.field("jsonPath"), &format!("blocks every eviction: {problem}"));
        }
    }
}
