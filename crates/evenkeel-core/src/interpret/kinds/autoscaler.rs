//! `autoscaling` HorizontalPodAutoscaler.

use evenkeel_api::AggregatedStatus;
use serde_json::{Value, json};

use super::summary::{Condition, Summary, naming, report};
use super::{KindRules, Summing, condition, count, holds};
use crate::object::manifest;

const COUNTERS: [&str; 2] = ["currentReplicas", "desiredReplicas"];
const ABLE: &str = "AbleToScale";

pub(super) struct Autoscaler;

impl KindRules for Autoscaler {
    /// Leaves out metrics and reasons. They change with every sample, and would cost a hub write
    /// each time.
    fn reflect(&self, object: &Value) -> Option<Value> {
        let status = object.get("status")?;
        let mut reflected = COUNTERS.iter().map(|name| (*name, count(status, name))).collect();
        if let Some(verdict) = condition(status, ABLE).get("status") {
            let conditions = json!([{"type": ABLE, "status": verdict}]);
            manifest::set(&mut reflected, &["conditions"], conditions);
        }
        Some(reflected)
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        Summing { now, .. }: Summing,
    ) -> Option<Value> {
        let mut summary = Summary::of(template);
        summary.sum(members, &COUNTERS);
        // Argo CD waits for the `AbleToScale` condition. `autoscaling/v1` has no conditions.
        if template["apiVersion"] != "autoscaling/v1" && !members.is_empty() {
            summary.condition(ability(members), None, now);
        }
        Some(summary.finish())
    }
}

fn ability(members: &[AggregatedStatus]) -> Condition {
    let unable = naming(members, |it| condition(report(it), ABLE)["status"] == "False");
    // Karmada's agent reports no condition, but a count shows that the target has been read.
    let has_run = |it: &Value| holds(it, ABLE) || count(it, "currentReplicas") > 0;
    let (holds, reason, message) = match (unable, naming(members, |it| !has_run(report(it)))) {
        (Some(names), _) => (
            Some(false),
            "FailedGetScale",
            format!("It cannot read or scale its target in {names}."),
        ),
        (None, Some(names)) => (None, "Pending", format!("It has yet to run in {names}.")),
        (None, None) => (Some(true), "ReadyForNewScale", "It runs in every cluster.".into()),
    };
    Condition { kind: ABLE, holds, reason, message }
}
