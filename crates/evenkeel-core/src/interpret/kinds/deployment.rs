//! `apps` Deployment.

use evenkeel_api::{AggregatedStatus, Health, ReplicaRequirements};
use serde_json::Value;

use super::replicated::{self, is_caught_up, pod_report};
use super::summary::{Condition, is_stale, naming};
use super::tally::TIMED_OUT;
use super::{
    Counts, Dependency, KindRules, PodReport, Release, Summing, condition, healthy_if, holds,
    number, pod_template, references, tally,
};
use crate::object::manifest::Section;

const COUNTERS: [&str; 5] =
    ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas"];
const AVAILABLE: &str = "Available";
const PROGRESSING: &str = "Progressing";
const ROLLED_OUT: &str = "NewReplicaSetAvailable";

pub(super) struct Deployment;

impl KindRules for Deployment {
    fn has_replicas(&self) -> bool {
        true
    }

    fn requirements(&self, template: &Value) -> Option<ReplicaRequirements> {
        pod_template::requirements(pod_template::spec(template))
    }

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(template, pod_template::spec(template))
    }

    fn prune(&self, manifest: &mut Value) {
        Section::Annotations.remove(manifest, "deployment.kubernetes.io/revision");
        Section::Annotations.remove(manifest, "deployment.kubernetes.io/revision-history");
    }

    /// Reports only whether the conditions hold. Their times and messages change with every pod,
    /// and each change would cost a write on the hub.
    fn reflect(&self, object: &Value) -> Option<Value> {
        let status = &object["status"];
        let is_overdue = condition(status, PROGRESSING)["reason"] == TIMED_OUT;
        let verdicts = PodReport {
            minimum_available: holds(status, AVAILABLE).then_some(true),
            deadline_exceeded: is_overdue.then_some(true),
            ..PodReport::default()
        };
        let mut reflected = replicated::reflect(object, &COUNTERS);
        verdicts.write_onto(&mut reflected);
        Some(reflected)
    }

    fn health(&self, object: &Value) -> Health {
        healthy_if(replicated::is_rolled_out(object))
    }

    fn counts(&self, reflected: &Value) -> Option<Counts> {
        let report = PodReport::read(reflected);
        // Mid-rollout, each ReplicaSet shrinks in proportion, whichever has the available pods.
        let counts = replicated::counts(&report, report.has_old_pods())?;
        // The rollout's extra pods are cut back too, down to one, and the pods that go may all be
        // available ones. So the copy needs a margin above the replicas that must stay available.
        let unavailable = report.unavailable_replicas.count();
        let is_surging =
            counts.shrinks_blindly && counts.available.saturating_add(unavailable) > counts.desired;
        let shrink_margin = if is_surging { unavailable.saturating_sub(1).max(0) } else { 0 };
        Some(Counts { shrink_margin, ..counts })
    }

    fn may_surge(&self, reflected: &Value) -> bool {
        PodReport::read(reflected).has_old_pods()
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        Summing { tally, release, now }: Summing,
    ) -> Option<Value> {
        let may_advance = !tally::may_mislead(template, members, tally)
            || members.iter().all(|member| has_its_new_pods(&pod_report(member)))
            || members.iter().any(|member| pod_report(member).deadline_exceeded == Some(true));
        let mut summary = tally::summarize(template, members, &COUNTERS, tally, may_advance);
        let looks_done = members.iter().all(|member| is_done(template, member));
        tally::show_release(&mut summary, template, release, looks_done);
        for condition in [available(template, members), progressing(template, members, release)] {
            summary.condition(condition, Some("lastUpdateTime"), now);
        }
        Some(summary.finish())
    }
}

fn has_its_new_pods(report: &PodReport) -> bool {
    report.updated_replicas.or_zero() >= report.spec_replicas.or_zero()
}

fn available(template: &Value, members: &[AggregatedStatus]) -> Condition {
    let verdict = |holds, reason, message| Condition { kind: AVAILABLE, holds, reason, message };
    // A copy that a move has just made is not available yet. That must not make the template
    // unavailable while the other copies still serve all its replicas.
    let known = members.iter().filter(|member| !is_stale(member));
    let serving = known
        .map(|member| pod_report(member).available_replicas.or_zero())
        .fold(0, i64::saturating_add);
    let still_serves = replicated::is_current(template)
        && holds(&template["status"], AVAILABLE)
        && serving >= number(&template["spec"], "replicas");
    match (
        naming(members, |member| pod_report(member).minimum_available != Some(true)),
        naming(members, is_stale),
    ) {
        (Some(names), _) if !still_serves => {
            let message = format!("Too few replicas are available in {names}.");
            verdict(Some(false), "MinimumReplicasUnavailable", message)
        }
        (_, Some(names)) if !still_serves => {
            verdict(None, "StatusStale", format!("There is no current report from {names}."))
        }
        _ => {
            verdict(Some(true), "MinimumReplicasAvailable", "Enough replicas are available.".into())
        }
    }
}

fn is_done(template: &Value, member: &AggregatedStatus) -> bool {
    let report = pod_report(member);
    is_caught_up(&report, template)
        && has_its_new_pods(&report)
        && !report.has_old_pods()
        && report.updated_replicas.or_zero() <= report.available_replicas.or_zero()
}

fn progressing(template: &Value, members: &[AggregatedStatus], release: Release) -> Condition {
    let verdict = |holds, reason, message| Condition {
        kind: PROGRESSING,
        holds: Some(holds),
        reason,
        message,
    };
    let under_way = || verdict(true, "ReplicaSetUpdated", "The rollout is under way.".into());
    match release {
        Release::Failed(why) => return verdict(false, TIMED_OUT, why.into()),
        Release::Unproven => return under_way(),
        Release::AsReported => {}
    }
    let has_timed_out = |member: &AggregatedStatus| {
        let report = pod_report(member);
        is_caught_up(&report, template) && report.deadline_exceeded == Some(true)
    };
    // As in one cluster, pods that come and go later do not reopen a finished rollout.
    let was_done = replicated::is_current(template)
        && condition(&template["status"], PROGRESSING)["reason"] == ROLLED_OUT;
    if let Some(names) = naming(members, has_timed_out) {
        verdict(false, TIMED_OUT, format!("The rollout has timed out in {names}."))
    } else if was_done || members.iter().all(|member| is_done(template, member)) {
        verdict(true, ROLLED_OUT, "The rollout has finished in every cluster.".into())
    } else {
        under_way()
    }
}
