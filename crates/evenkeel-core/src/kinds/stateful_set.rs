//! `apps` StatefulSet.

use evenkeel_api::{AggregatedStatus, Health, ReplicaRequirements};
use serde_json::Value;

use super::{Counts, KindRules, pod_template, replicated};

const COUNTERS: [&str; 5] =
    ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "currentReplicas"];

pub(super) struct StatefulSet;

impl KindRules for StatefulSet {
    fn has_replicas(&self) -> bool {
        true
    }

    fn requirements(&self, template: &Value) -> Option<ReplicaRequirements> {
        pod_template::requirements(template.pointer("/spec/template/spec")?)
    }

    fn reflect(&self, object: &Value) -> Option<Value> {
        Some(replicated::reflect(object, &COUNTERS))
    }

    fn health(&self, object: &Value) -> Health {
        replicated::health(object)
    }

    fn counts(&self, reflected: &Value) -> Option<Counts> {
        // The highest ordinals go first, ready or not.
        replicated::counts(reflected, true)
    }

    fn aggregate(&self, template: &Value, members: &[AggregatedStatus]) -> Option<Value> {
        Some(replicated::aggregate(template, members, &COUNTERS))
    }
}
