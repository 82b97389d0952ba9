//! `apps` StatefulSet.

use evenkeel_api::{AggregatedStatus, Health, ReplicaRequirements};
use jiff::Timestamp;
use serde_json::Value;

use super::replicated::{self, GENERATION, OBSERVED_GENERATION, SPEC_REPLICAS};
use super::summary::{is_stale, report};
use super::{
    Counts, Dependency, KindRules, count, healthy_if, items, number, pod_template, references,
};
use crate::manifest::{self, at};

const COUNTERS: [&str; 5] =
    ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "currentReplicas"];
const REVISIONS: [&str; 2] = ["currentRevision", "updateRevision"];

pub(super) struct StatefulSet;

impl KindRules for StatefulSet {
    fn has_replicas(&self) -> bool {
        true
    }

    fn requirements(&self, template: &Value) -> Option<ReplicaRequirements> {
        pod_template::requirements(pod_template::spec(template))
    }

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        let mut needed = references::of_pod(template, pod_template::spec(template));
        // A claim template replaces the volume of its name, and each member makes its own claims.
        let own = || items(at(template, &["spec", "volumeClaimTemplates"]));
        needed.retain(|it| {
            it.kind != references::CLAIM
                || own().all(|claim| *at(claim, &["metadata", "name"]) != it.name)
        });
        needed
    }

    fn reflect(&self, object: &Value) -> Option<Value> {
        let mut reflected = replicated::reflect(object, &COUNTERS);
        for field in REVISIONS {
            manifest::copy(&object["status"], &mut reflected, &[field]);
        }
        Some(reflected)
    }

    fn health(&self, object: &Value) -> Health {
        healthy_if(replicated::is_rolled_out(object))
    }

    fn counts(&self, reflected: &Value) -> Option<Counts> {
        // The highest ordinals go first, ready or not.
        replicated::counts(reflected, true)
    }

    fn agent_omits_observed_generation(&self) -> bool {
        true
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        _: Timestamp,
    ) -> Option<Value> {
        let may_advance = !replicated::sums_mislead(template, members)
            || members.iter().all(|member| is_done(template, report(member)));
        let mut summary = replicated::aggregate(template, members, &COUNTERS, may_advance);
        // kubectl would take one whole copy's ready pods for all, and has nothing else to wait on.
        if !may_advance && replicated::is_current(template) && members.iter().any(is_stale) {
            summary
                .count(OBSERVED_GENERATION, (count(&template["metadata"], GENERATION) - 1).max(0));
        }
        // kubectl takes equal revisions for the end of a rollout, so show a member whose differ.
        let reports = || members.iter().filter_map(|member| member.status.as_ref());
        let rolling = reports().find(|it| it.get("currentRevision") != it.get("updateRevision"));
        if let Some(shown) = rolling.or(reports().next()) {
            for field in REVISIONS {
                summary.set(field, shown[field].clone());
            }
        }
        Some(summary.finish())
    }
}

/// Whether a member has updated every pod that its controller will, and all are ready.
fn is_done(template: &Value, reflected: &Value) -> bool {
    let (strategy, desired) =
        (at(template, &["spec", "updateStrategy"]), number(reflected, SPEC_REPLICAS));
    let due = desired.saturating_sub(number(&strategy["rollingUpdate"], "partition"));
    number(reflected, "readyReplicas") >= desired
        && (strategy["type"] == "OnDelete" || number(reflected, "updatedReplicas") >= due)
}
