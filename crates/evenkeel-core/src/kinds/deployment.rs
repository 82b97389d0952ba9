//! `apps` Deployment.

use evenkeel_api::{AggregatedStatus, Health, ReplicaRequirements};
use jiff::Timestamp;
use serde_json::Value;

use super::{Counts, Dependency, KindRules, number, pod_template, references, replicated};
use crate::manifest::{Section, at};

const COUNTERS: [&str; 5] =
    ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas"];

pub(super) struct Deployment;

impl KindRules for Deployment {
    fn has_replicas(&self) -> bool {
        true
    }

    fn requirements(&self, template: &Value) -> Option<ReplicaRequirements> {
        pod_template::requirements(template.pointer("/spec/template/spec")?)
    }

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(template, at(template, &["spec", "template", "spec"]))
    }

    fn prune(&self, manifest: &mut Value) {
        Section::Annotations.remove(manifest, "deployment.kubernetes.io/revision");
        Section::Annotations.remove(manifest, "deployment.kubernetes.io/revision-history");
    }

    fn reflect(&self, object: &Value) -> Option<Value> {
        Some(replicated::reflect(object, &COUNTERS))
    }

    fn health(&self, object: &Value) -> Health {
        replicated::health(object)
    }

    fn counts(&self, reflected: &Value) -> Option<Counts> {
        // Mid-rollout, each ReplicaSet shrinks in proportion, whichever has the available pods.
        let rolling = number(reflected, "updatedReplicas") < number(reflected, "replicas");
        replicated::counts(reflected, rolling)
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
