//! `autoscaling` HorizontalPodAutoscaler.

use evenkeel_api::AggregatedStatus;
use jiff::Timestamp;
use serde_json::Value;

use super::summary::Summary;
use super::{KindRules, count};

const COUNTERS: [&str; 2] = ["currentReplicas", "desiredReplicas"];

pub(super) struct Autoscaler;

impl KindRules for Autoscaler {
    /// Metrics change with every sample, and would cost a hub write each time.
    fn reflect(&self, object: &Value) -> Option<Value> {
        let status = object.get("status")?;
        Some(COUNTERS.iter().map(|name| (*name, count(status, name))).collect())
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        _: Timestamp,
    ) -> Option<Value> {
        let mut summary = Summary::of(template);
        summary.sum(members, &COUNTERS);
        Some(summary.finish())
    }
}
