//! `apps` ReplicaSet.

use evenkeel_api::{AggregatedStatus, Health, ReplicaRequirements};
use serde_json::Value;

use super::{
    Counts, Dependency, KindRules, PodReport, Summing, healthy_if, number, pod_template,
    references, replicated, tally,
};

const COUNTERS: [&str; 4] =
    ["replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas"];

pub(super) struct ReplicaSet;

impl KindRules for ReplicaSet {
    fn has_replicas(&self) -> bool {
        true
    }

    fn requirements(&self, template: &Value) -> Option<ReplicaRequirements> {
        pod_template::requirements(pod_template::spec(template))
    }

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(template, pod_template::spec(template))
    }

    fn reflect(&self, object: &Value) -> Option<Value> {
        Some(replicated::reflect(object, &COUNTERS))
    }

    fn health(&self, object: &Value) -> Health {
        let available = number(&object["status"], "availableReplicas");
        healthy_if(
            replicated::is_current(object) && available >= number(&object["spec"], "replicas"),
        )
    }

    fn counts(&self, reflected: &Value) -> Option<Counts> {
        replicated::counts(&PodReport::read(reflected), false)
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        Summing { tally, .. }: Summing,
    ) -> Option<Value> {
        Some(tally::summarize(template, members, &COUNTERS, tally, true).finish())
    }
}
