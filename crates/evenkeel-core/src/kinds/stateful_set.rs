//! `apps` StatefulSet.

use evenkeel_api::{AggregatedStatus, Health, ReplicaRequirements};
use jiff::Timestamp;
use serde_json::Value;

use super::{Counts, Dependency, KindRules, items, pod_template, references, replicated};
use crate::manifest::at;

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

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        let mut needed = references::of_pod(template, at(template, &["spec", "template", "spec"]));
        // A claim template replaces the volume of its name, and each member makes its own claims.
        let own = || items(at(template, &["spec", "volumeClaimTemplates"]));
        needed.retain(|it| {
            it.kind != references::CLAIM
                || own().all(|claim| *at(claim, &["metadata", "name"]) != it.name)
        });
        needed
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

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        _: Timestamp,
    ) -> Option<Value> {
        Some(replicated::aggregate(template, members, &COUNTERS))
    }
}
