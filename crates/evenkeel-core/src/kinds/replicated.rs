//! What kinds that run `spec.replicas` pods have in common.

use evenkeel_api::keys::annotation;
use evenkeel_api::{AggregatedStatus, Health};
use serde_json::{Map, Value};

use super::{Counts, count, number, sum};
use crate::manifest::{self, Section};

const GENERATION: &str = "generation";
const OBSERVED_GENERATION: &str = "observedGeneration";
const TEMPLATE_GENERATION: &str = "resourceTemplateGeneration";
/// Ours alone: a member's desired count, which a rollout's surge does not enter.
const SPEC_REPLICAS: &str = "specReplicas";

pub(super) fn reflect(object: &Value, counters: &[&str]) -> Value {
    let template_generation = Section::Annotations.get(object, annotation::TEMPLATE_GENERATION);
    let counters = counters.iter().chain(&[OBSERVED_GENERATION]);
    let fields = counters.map(|name| (*name, number(&object["status"], name))).chain([
        (GENERATION, number(&object["metadata"], GENERATION)),
        (TEMPLATE_GENERATION, template_generation.and_then(|text| text.parse().ok()).unwrap_or(0)),
    ]);
    let fields = fields.filter(|(_, value)| *value != 0);
    let fields = fields.chain([(SPEC_REPLICAS, number(&object["spec"], "replicas"))]);
    Value::Object(
        fields.map(|(name, value)| (name.to_owned(), value.into())).collect::<Map<_, _>>(),
    )
}

pub(super) fn health(object: &Value) -> Health {
    let status = &object["status"];
    let updated = number(status, "updatedReplicas");
    let healthy = number(status, OBSERVED_GENERATION) == number(&object["metadata"], GENERATION)
        && updated >= number(&object["spec"], "replicas")
        && number(status, "availableReplicas") >= updated;
    if healthy { Health::Healthy } else { Health::Unhealthy }
}

pub(super) fn counts(reflected: &Value, shrinks_blindly: bool) -> Option<Counts> {
    reflected.get(SPEC_REPLICAS)?;
    Some(Counts {
        desired: count(reflected, SPEC_REPLICAS),
        pods: count(reflected, "replicas"),
        available: count(reflected, "availableReplicas"),
        observed: is_observed(reflected),
        shrinks_blindly,
    })
}

pub(super) fn aggregate(
    template: &Value,
    members: &[AggregatedStatus],
    counters: &[&str],
) -> Value {
    let mut status = Value::Object(template["status"].as_object().cloned().unwrap_or_default());
    for name in counters {
        let total = sum(members, name);
        if total != count(&status, name) {
            manifest::set(&mut status, &[name], total.into());
        }
    }
    let generation = number(&template["metadata"], GENERATION);
    let is_caught_up =
        |status: &Value| is_observed(status) && number(status, TEMPLATE_GENERATION) >= generation;
    if members.iter().all(|member| member.status.as_ref().is_some_and(is_caught_up)) {
        manifest::set(&mut status, &[OBSERVED_GENERATION], generation.into());
    }
    status
}

fn is_observed(reflected: &Value) -> bool {
    number(reflected, OBSERVED_GENERATION) >= number(reflected, GENERATION).max(1)
}
