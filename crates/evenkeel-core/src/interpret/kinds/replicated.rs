//! What kinds whose controllers count pods and observe generations have in common.

use evenkeel_api::AggregatedStatus;
use evenkeel_api::keys::annotation;
use serde_json::Value;

use super::summary::report;
use super::{Counts, Number, PodReport, condition, number};
use crate::object::manifest::{self, Section};

// Fields of a Kubernetes object. Those of a report are in `PodReport`.
pub(super) const GENERATION: &str = "generation";
pub(super) const OBSERVED_GENERATION: &str = "observedGeneration";

/// The report on a member's object: the kind's `counters` as its status has them, and the fields of
/// [`PodReport`] that all these kinds share.
pub(super) fn reflect(object: &Value, counters: &[&str]) -> Value {
    let status = &object["status"];
    let counters = counters.iter().map(|name| (*name, number(status, name)));
    let mut reflected: Value = counters.filter(|(_, value)| *value != 0).collect();

    let template_generation = Section::Annotations.get(object, annotation::TEMPLATE_GENERATION);
    let template_generation = template_generation.and_then(|text| text.parse().ok()).unwrap_or(0);
    let failure = condition(status, "ReplicaFailure");
    let is_refused = failure["status"] == "True" && failure["reason"] == "FailedCreate";
    let shared = PodReport {
        generation: Number::unless_zero(number(&object["metadata"], GENERATION)),
        observed_generation: Number::unless_zero(number(status, OBSERVED_GENERATION)),
        template_generation: Number::unless_zero(template_generation),
        spec_replicas: manifest::replicas(object).map(i64::from).into(),
        resized: Section::Annotations.get(object, annotation::RESIZE),
        pods_refused: is_refused.then_some(true),
        ..PodReport::default()
    };
    shared.write_onto(&mut reflected);
    reflected
}

/// What a member has reported. One that has not reads as a report with no fields.
pub(super) fn pod_report(member: &AggregatedStatus) -> PodReport<'_> {
    PodReport::read(report(member))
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

/// `None` if the report does not give the copy's size, without which its pods say nothing.
pub(super) fn counts(report: &PodReport, shrinks_blindly: bool) -> Option<Counts> {
    report.spec_replicas.is_present().then(|| Counts {
        desired: report.spec_replicas.count(),
        pods: report.replicas.count(),
        available: report.available_replicas.count(),
        observed: report.is_observed(),
        shrinks_blindly,
        shrink_margin: 0,
    })
}

/// Whether a member's controller has seen the template as it is now.
pub(super) fn is_caught_up(report: &PodReport, template: &Value) -> bool {
    report.is_observed()
        && report.template_generation.or_zero() >= number(&template["metadata"], GENERATION)
}
