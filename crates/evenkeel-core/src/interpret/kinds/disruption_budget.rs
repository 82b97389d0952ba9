//! `policy` PodDisruptionBudget. Each member enforces its copy on its own pods, so
//! `crate::place::companions` divides a `minAvailable` that is meant for a Divided workload.

use evenkeel_api::{AggregatedStatus, Health};
use serde_json::{Map, Value};

use super::summary::{Condition, Summary, report, sum};
use super::{KindRules, Summing, count, healthy_if, replicated};
use crate::object::manifest;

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
        Summing { now, .. }: Summing,
    ) -> Option<Value> {
        let mut summary = Summary::of(template);
        summary.sum(members, &COUNTERS);
        let disrupted = members.iter().flat_map(|member| {
            let pods = report(member)[DISRUPTED].as_object().into_iter().flatten();
            pods.map(|(pod, time)| (format!("{}/{pod}", member.cluster_name), time.clone()))
        });
        summary
            .set(DISRUPTED, Some(disrupted.collect::<Map<_, _>>()).filter(|pods| !pods.is_empty()));
        // Argo CD waits for the `DisruptionAllowed` condition before it calls a budget healthy.
        if !members.is_empty() && members.iter().all(|member| member.status.is_some()) {
            summary.condition(allowance(members), None, now);
        }
        Some(summary.finish())
    }
}

fn allowance(members: &[AggregatedStatus]) -> Condition {
    let is_allowed = sum(members, "disruptionsAllowed") > 0;
    let (reason, message) = if is_allowed {
        ("SufficientPods", "Some cluster can spare a pod.")
    } else {
        ("InsufficientPods", "No cluster can spare a pod.")
    };
    Condition {
        kind: "DisruptionAllowed",
        holds: Some(is_allowed),
        reason,
        message: message.into(),
    }
}
