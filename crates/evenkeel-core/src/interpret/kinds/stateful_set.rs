//! `apps` StatefulSet.

use evenkeel_api::{AggregatedStatus, Health, ReplicaRequirements};
use serde_json::Value;

use super::replicated::{self, pod_report};
use super::summary::is_stale;
use super::{
    Counts, Dependency, KindRules, PodReport, Summing, Tally, healthy_if, items, number,
    pod_template, references, tally,
};
use crate::object::manifest::{self, at};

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
        replicated::counts(&PodReport::read(reflected), true)
    }

    fn agent_omits_observed_generation(&self) -> bool {
        true
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        summing @ Summing { tally, release, .. }: Summing,
    ) -> Option<Value> {
        let are_all_done = members.iter().all(|member| is_done(template, &pod_report(member)));
        let may_advance = are_all_done || !tally::may_mislead(template, members, tally);
        let mut summary = tally::summarize(template, members, &COUNTERS, tally, may_advance);
        // kubectl would take the ready pods of one whole copy for a finished rollout, although a
        // member that is down may be behind. Only an older `observedGeneration` makes it wait.
        if !may_advance && members.iter().any(is_stale) {
            tally::reopen(&mut summary, template);
        }
        tally::show_release(&mut summary, template, release, are_all_done);
        tally::show_stall(&mut summary, summing);
        // A partition holds back as many pods in a small copy as in a large one, so a finished
        // copy's count, scaled to the template's size, may fall short of what kubectl waits for.
        if are_all_done && tally != Tally::Sum && partition(template) > 0 {
            let [pods, updated] =
                ["replicas", "updatedReplicas"].map(|name| summary.get(name).as_i64().unwrap_or(0));
            let due = number(&template["spec"], "replicas").saturating_sub(partition(template));
            if updated < due.min(pods) {
                summary.set("updatedReplicas", due.min(pods));
            }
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
fn is_done(template: &Value, report: &PodReport) -> bool {
    let desired = report.spec_replicas.or_zero();
    let due = desired.saturating_sub(partition(template));
    let waits_for_deletes = at(template, &["spec", "updateStrategy", "type"]) == "OnDelete";
    report.ready_replicas.or_zero() >= desired
        && (waits_for_deletes || report.updated_replicas.or_zero() >= due)
}

fn partition(template: &Value) -> i64 {
    number(at(template, &["spec", "updateStrategy", "rollingUpdate"]), "partition")
}
