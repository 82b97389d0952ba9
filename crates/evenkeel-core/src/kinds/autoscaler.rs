//! `autoscaling` HorizontalPodAutoscaler.

use evenkeel_api::AggregatedStatus;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{KindRules, count, sum};
use crate::manifest;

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
        let mut status = template.get("status").cloned().unwrap_or_else(|| json!({}));
        for name in COUNTERS {
            if sum(members, name) != count(&status, name) {
                manifest::set(&mut status, &[name], sum(members, name).into());
            }
        }
        Some(status)
    }
}
