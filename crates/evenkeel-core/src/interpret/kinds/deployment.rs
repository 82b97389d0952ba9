//! `apps` Deployment.

use evenkeel_api::{AggregatedStatus, Health, ReplicaRequirements};
use serde_json::{Value, json};

use super::replicated::{self, SPEC_REPLICAS, is_caught_up};
use super::summary::{Condition, is_stale, naming, report};
use super::{
    Counts, Dependency, KindRules, Summing, condition, count, healthy_if, holds, number,
    pod_template, references, tally,
};
use crate::object::manifest::{self, Section};

const COUNTERS: [&str; 5] =
    ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas"];
const AVAILABLE: &str = "Available";
const PROGRESSING: &str = "Progressing";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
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

    /// Of the conditions only the verdicts: their times and messages change with every pod.
    fn reflect(&self, object: &Value) -> Option<Value> {
        let (mut reflected, status) = (replicated::reflect(object, &COUNTERS), &object["status"]);
        if holds(status, AVAILABLE) {
            manifest::set(&mut reflected, &["minimumAvailable"], json!(true));
        }
        if condition(status, PROGRESSING)["reason"] == TIMED_OUT {
            manifest::set(&mut reflected, &["deadlineExceeded"], json!(true));
        }
        Some(reflected)
    }

    fn health(&self, object: &Value) -> Health {
        healthy_if(replicated::is_rolled_out(object))
    }

    fn counts(&self, reflected: &Value) -> Option<Counts> {
        // Mid-rollout, each ReplicaSet shrinks in proportion, whichever has the available pods.
        let counts = replicated::counts(reflected, self.may_surge(reflected))?;
        // The surge shrinks too, down to one pod, and all that goes may be available.
        let unavailable = count(reflected, "unavailableReplicas");
        let is_surging =
            counts.shrinks_blindly && counts.available.saturating_add(unavailable) > counts.desired;
        let shrink_margin = if is_surging { unavailable.saturating_sub(1).max(0) } else { 0 };
        Some(Counts { shrink_margin, ..counts })
    }

    fn may_surge(&self, reflected: &Value) -> bool {
        number(reflected, "updatedReplicas") < number(reflected, "replicas")
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        Summing { tally, now }: Summing,
    ) -> Option<Value> {
        let may_advance = !tally::may_mislead(template, members, tally)
            || members.iter().map(report).all(has_its_new_pods)
            || members.iter().map(report).any(has_timed_out);
        let mut summary = tally::summarize(template, members, (&COUNTERS, tally), may_advance);
        for condition in [available(template, members), progressing(template, members)] {
            summary.condition(condition, Some("lastUpdateTime"), now);
        }
        Some(summary.finish())
    }
}

fn has_its_new_pods(reflected: &Value) -> bool {
    number(reflected, "updatedReplicas") >= number(reflected, SPEC_REPLICAS)
}

pub(crate) fn has_timed_out(reflected: &Value) -> bool {
    reflected["deadlineExceeded"] == true
}

fn available(template: &Value, members: &[AggregatedStatus]) -> Condition {
    let verdict = |holds, reason, message| Condition { kind: AVAILABLE, holds, reason, message };
    // A move's receivers start with nothing, which takes no availability away.
    let known = members.iter().filter(|member| !is_stale(member));
    let serving = known
        .map(|member| number(report(member), "availableReplicas"))
        .fold(0, i64::saturating_add);
    let still_serves = replicated::is_current(template)
        && holds(&template["status"], AVAILABLE)
        && serving >= number(&template["spec"], "replicas");
    match (
        naming(members, |member| report(member)["minimumAvailable"] != true),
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

fn progressing(template: &Value, members: &[AggregatedStatus]) -> Condition {
    let verdict = |holds, reason, message| Condition {
        kind: PROGRESSING,
        holds: Some(holds),
        reason,
        message,
    };
    let is_done = |member: &AggregatedStatus| {
        let [all, new, available] = ["replicas", "updatedReplicas", "availableReplicas"]
            .map(|name| number(report(member), name));
        is_caught_up(member, template)
            && has_its_new_pods(report(member))
            && all <= new
            && new <= available
    };
    // As in one cluster, pods that come and go later do not reopen a finished rollout.
    let was_done = replicated::is_current(template)
        && condition(&template["status"], PROGRESSING)["reason"] == ROLLED_OUT;
    if let Some(names) =
        naming(members, |it| is_caught_up(it, template) && has_timed_out(report(it)))
    {
        verdict(false, TIMED_OUT, format!("The rollout has timed out in {names}."))
    } else if was_done || members.iter().all(is_done) {
        verdict(true, ROLLED_OUT, "The rollout has finished in every cluster.".into())
    } else {
        verdict(true, "ReplicaSetUpdated", "The rollout is under way.".into())
    }
}
