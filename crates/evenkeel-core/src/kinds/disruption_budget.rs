//! `policy` PodDisruptionBudget. Each member enforces the whole budget on its own pods.

use evenkeel_api::{AggregatedStatus, Health};
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::summary::{Summary, report};
use super::{KindRules, count, healthy_if, replicated};
use crate::manifest;

const COUNTERS: [&str; 4] =
    ["disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"];
const DISRUPTED: &str = "disruptedPods";

pub(super) struct DisruptionBudget;

impl KindRules for DisruptionBudget {
    fn reflect(&self, object: &Value) -> Option<Value> {
        let status = object.get("status")?;
        let mut reflected = COUNTERS.iter().map(|name| (*name, count(status, name))).collect();
        manifest::copy(status, &mut reflected, &[DISRUPTED]);
        Some(reflected)
    }

    fn health(&self, object: &Value) -> Health {
        let [current, desired] =
            ["currentHealthy", "desiredHealthy"].map(|name| count(&object["status"], name));
        healthy_if(replicated::is_current(object) && current >= desired)
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        _: Timestamp,
    ) -> Option<Value> {
        let mut summary = Summary::of(template);
        summary.sum(members, &COUNTERS);
        let disrupted = members.iter().flat_map(|member| {
            let pods = report(member)[DISRUPTED].as_object().into_iter().flatten();
            pods.map(|(pod, time)| (format!("{}/{pod}", member.cluster_name), time.clone()))
        });
        summary
            .set(DISRUPTED, Some(disrupted.collect::<Map<_, _>>()).filter(|pods| !pods.is_empty()));
        Some(summary.finish())
    }
}
