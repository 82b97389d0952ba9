//! What kinds whose controllers count pods and observe generations have in common.

use evenkeel_api::AggregatedStatus;
use evenkeel_api::keys::annotation;
use serde_json::Value;

use super::summary::report;
use super::{Counts, RESIZED, condition, count, number};
use crate::object::manifest::{self, Section};

pub(crate) const GENERATION: &str = "generation";
pub(crate) const OBSERVED_GENERATION: &str = "observedGeneration";
pub(crate) const TEMPLATE_GENERATION: &str = "resourceTemplateGeneration";
/// Ours alone: a member's desired count, which a rollout's surge does not enter.
pub(crate) const SPEC_REPLICAS: &str = "specReplicas";

pub(super) fn reflect(object: &Value, counters: &[&str]) -> Value {
    let template_generation = Section::Annotations.get(object, annotation::TEMPLATE_GENERATION);
    let counters = counters.iter().chain(&[OBSERVED_GENERATION]);
    let fields = counters.map(|name| (*name, number(&object["status"], name))).chain([
        (GENERATION, number(&object["metadata"], GENERATION)),
        (TEMPLATE_GENERATION, template_generation.and_then(|text| text.parse().ok()).unwrap_or(0)),
    ]);
    let desired = manifest::replicas(object).map(|count| (SPEC_REPLICAS, count.into()));
    let mut reflected: Value = fields.filter(|(_, value)| *value != 0).chain(desired).collect();
    if let Some(order) = Section::Annotations.get(object, annotation::RESIZE) {
        manifest::set(&mut reflected, &[RESIZED], order.into());
    }
    let failure = condition(&object["status"], "ReplicaFailure");
    if failure["status"] == "True" && failure["reason"] == "FailedCreate" {
        manifest::set(&mut reflected, &[PODS_REFUSED], true.into());
    }
    reflected
}

/// Whether the object's status describes its present spec.
pub(super) fn is_current(object: &Value) -> bool {
    number(&object["status"], OBSERVED_GENERATION) == number(&object["metadata"], GENERATION)
}

pub(super) fn is_rolled_out(object: &Value) -> bool {
    let updated = number(&object["status"], "updatedReplicas");
    is_current(object)
        && updated >= number(&object["spec"], "replicas")
        && number(&object["status"], "availableReplicas") >= updated
}

pub(super) fn counts(reflected: &Value, shrinks_blindly: bool) -> Option<Counts> {
    reflected.get(SPEC_REPLICAS)?;
    Some(Counts {
        desired: count(reflected, SPEC_REPLICAS),
        pods: count(reflected, "replicas"),
        available: count(reflected, "availableReplicas"),
        observed: is_observed(reflected),
        shrinks_blindly,
        shrink_margin: 0,
    })
}

pub(super) fn is_observed(reflected: &Value) -> bool {
    number(reflected, OBSERVED_GENERATION) >= number(reflected, GENERATION).max(1)
}

/// Whether a member's controller has seen the template as it is now.
pub(super) fn is_caught_up(member: &AggregatedStatus, template: &Value) -> bool {
    is_observed(report(member))
        && number(report(member), TEMPLATE_GENERATION) >= number(&template["metadata"], GENERATION)
}

/// In a report, ours alone: the member's controller has been refused a pod, as by a quota.
pub(crate) const PODS_REFUSED: &str = "podsRefused";

pub(crate) fn are_pods_refused(report: &Value) -> bool {
    report[PODS_REFUSED] == true
}
