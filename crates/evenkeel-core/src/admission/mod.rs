//! What is filled in, refused or warned about when one of our kinds is written.
//!
//! What belongs here are the rules of the admission webhooks, mostly one file for each kind. They
//! get the objects as values, and read nothing from the hub themselves.

mod cluster;
mod confinement;
mod cron_federated_hpa;
mod customization;
mod defaults;
mod deletion;
mod failover;
mod federated_hpa;
mod findings;
mod inert;
mod interpreter_webhooks;
mod overrides;
mod placement;
mod policy;
mod quota;
mod rebalance_policy;
mod rebalancer;
mod references;
mod remedy;
mod rollout_policy;
#[cfg(test)]
mod tests;

use evenkeel_api::Kind;
use evenkeel_api::keys::annotation::{ABORTED, IMMUTABLE, METRIC_AGGREGATION, MOVABLE, PAUSED};
use evenkeel_api::keys::label;
use findings::{FieldPath, Objections};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::object::syntax;

pub use confinement::Confinement;
pub use customization::validate_customization;
pub use defaults::{PerRequest, apply_defaults};
pub use deletion::Bookkeeping;
pub use findings::{Denial, Warning};
pub use references::References;

/// The operator's choices.
#[derive(Clone, Copy, Debug, Default)]
pub struct AdmissionSettings {
    /// Freezes the spec of every rebalancer, not only of those that ask for it.
    pub immutable_rebalancers: bool,
    pub gates: crate::claim::gates::Gates,
    pub evicts_by_taints: bool,
    pub allows_no_execute_taint_policies: bool,
}

/// Judges an object that has had its defaults and has passed its schema. `old` is absent on create.
///
/// Only what a write changes is judged, so an object that was stored under laxer rules can still be
/// labelled, and can still lose its finalizers.
pub fn validate(
    kind: Kind,
    object: &Value,
    old: Option<&Value>,
    rules: AdmissionSettings,
) -> Result<Vec<Warning>, Denial> {
    let mut findings = Objections::default();
    let spec_is_new = old.is_none_or(|old| old.get("spec") != object.get("spec"));
    match kind {
        Kind::PropagationPolicy | Kind::ClusterPropagationPolicy => {
            policy::check_identity(kind, object, old)?;
            policy::check_move_annotations(object, old, &mut findings);
            check_switches(&[MOVABLE], object, old, &mut findings);
            if spec_is_new {
                let policy = decode(object)?;
                policy::check(&policy, rules.gates, &mut findings);
                failover::warn_of_policy(&policy, rules, &mut findings);
            }
        }
        Kind::WorkloadRebalancer => {
            rebalancer::check_immutability(object, old, rules, &mut findings)?;
            check_switches(&[IMMUTABLE, PAUSED, ABORTED], object, old, &mut findings);
            if spec_is_new {
                rebalancer::check(&decode(object)?, &mut findings);
            }
        }
        Kind::FederatedHpa => {
            if spec_is_new {
                federated_hpa::check(&decode(object)?, &mut findings);
            }
            let choice = |it| annotation(it, METRIC_AGGREGATION);
            if spec_is_new || old.and_then(choice) != choice(object) {
                federated_hpa::check_aggregation(&decode(object)?, &mut findings);
            }
        }
        Kind::CronFederatedHpa if spec_is_new => {
            cron_federated_hpa::check(&decode(object)?, &mut findings);
        }
        Kind::RebalancePolicy if spec_is_new => {
            rebalance_policy::check(&decode(object)?, &mut findings);
        }
        Kind::RolloutPolicy if spec_is_new => {
            rollout_policy::check(&decode(object)?, &mut findings)
        }
        Kind::OverridePolicy | Kind::ClusterOverridePolicy if spec_is_new => {
            overrides::check(&decode(object)?, &mut findings);
        }
        Kind::Cluster if spec_is_new => {
            let cluster = decode(object)?;
            cluster::check(&cluster, &mut findings);
            if let Some(old) = old.and_then(|old| decode(old).ok()) {
                cluster::check_agent_stays_alone(&cluster, &old, &mut findings);
            }
            failover::warn_of_cluster(&cluster, rules, &mut findings);
        }
        Kind::ClusterTaintPolicy if spec_is_new => {
            failover::check_taint_policy(&decode(object)?, rules, &mut findings);
        }
        Kind::ResourceInterpreterWebhookConfiguration
            if old.is_none_or(|old| old.get("webhooks") != object.get("webhooks")) =>
        {
            interpreter_webhooks::check(&decode(object)?, &mut findings);
        }
        Kind::FederatedResourceQuota if spec_is_new => {
            quota::check(&decode(object)?, rules.gates, &mut findings);
        }
        Kind::Remedy if spec_is_new => remedy::check(&decode(object)?, &mut findings),
        Kind::ResourceBinding => check_dependencies(object, old, &mut findings),
        _ => {}
    }
    if spec_is_new {
        inert::warn(kind, object, &mut findings);
    }
    findings.verdict()
}

/// Judges the deletion of an object of any kind.
pub fn validate_deletion(object: &Value) -> Result<(), Denial> {
    match metadata(object, "labels", label::DELETION_PROTECTED) {
        Some("Always") => Err(Denial::DeletionProtected),
        _ => Ok(()),
    }
}

/// Refuses any value but `true` and `false` in these annotations. A misspelt one would be ignored,
/// while its author believed that it had paused, aborted or forbidden a move.
fn check_switches(keys: &[&str], object: &Value, old: Option<&Value>, findings: &mut Objections) {
    const VALUES: [&str; 2] = ["true", "false"];
    for key in keys {
        if let Some(value) = annotation(object, key)
            && old.and_then(|old| annotation(old, key)) != Some(value)
            && !VALUES.contains(&value)
        {
            findings.unsupported(FieldPath::annotation(key), value, &VALUES);
        }
    }
}

fn check_dependencies(binding: &Value, old: Option<&Value>, findings: &mut Objections) {
    type References = Option<Vec<serde_json::Map<String, Value>>>;
    let key = evenkeel_api::keys::annotation::DEPENDENCIES;
    if let Some(text) = annotation(binding, key)
        && old.and_then(|old| annotation(old, key)) != Some(text)
        && serde_json::from_str::<References>(text).is_err()
    {
        findings.invalid(FieldPath::annotation(key), text, "annotation value must be a valid JSON");
    }
}

fn decode<T: DeserializeOwned>(object: &Value) -> Result<T, Denial> {
    serde_path_to_error::deserialize(object).map_err(|error| Denial::Unreadable(error.to_string()))
}

/// The label that holds an object's permanent id, for the kinds that have one.
fn id_label(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::PropagationPolicy => Some(label::POLICY_ID),
        Kind::ClusterPropagationPolicy => Some(label::CLUSTER_POLICY_ID),
        Kind::ResourceBinding => Some(label::BINDING_ID),
        Kind::ClusterResourceBinding => Some(label::CLUSTER_BINDING_ID),
        Kind::Work => Some(label::WORK_ID),
        _ => None,
    }
}

fn permanent_id(kind: Kind, object: &Value) -> Option<&str> {
    metadata(object, "labels", id_label(kind)?).filter(|id| !id.is_empty())
}

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    metadata(object, "annotations", key)
}

fn metadata<'a>(object: &'a Value, map: &str, key: &str) -> Option<&'a str> {
    object.get("metadata")?.get(map)?.get(key)?.as_str()
}
