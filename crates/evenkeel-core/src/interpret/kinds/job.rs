//! `batch` Job. Its replicas are the pods that run at once; `crate::place::runs` deals out its completions.

use evenkeel_api::keys::annotation;
use evenkeel_api::{AggregatedStatus, Health, ReplicaRequirements};
use serde_json::Value;

use super::replicated::pod_report;
use super::summary::{self, Condition, Summary, naming, report, sum, times};
use super::{
    Counts, Dependency, KindRules, Number, PodReport, Run, Summing, Tally, count, healthy_if,
    holds, items, pod_template, references,
};
use crate::object::manifest::{self, Identity, Section, at};

const COMPLETIONS: [&str; 2] = ["spec", "completions"];
const CRITERIA_MET: &str = "SuccessCriteriaMet";
const REFLECTED: [&str; 7] =
    ["active", "ready", "succeeded", "failed", "conditions", "startTime", "completionTime"];
/// The pod labels that a server adds, unless the Job has `manualSelector`.
const GENERATED_LABELS: [&str; 4] = [
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "job-name",
    "batch.kubernetes.io/job-name",
];

pub(super) struct Job;

impl KindRules for Job {
    fn has_replicas(&self) -> bool {
        true
    }

    fn is_scalable(&self) -> bool {
        false
    }

    fn replicas(&self, object: &Value) -> Option<i32> {
        Some(count(&object["spec"], "parallelism").min(completions(object).unwrap_or(i32::MAX)))
    }

    fn resize(&self, manifest: &mut Value, replicas: i32) {
        manifest::set(manifest, &["spec", "parallelism"], replicas.into());
    }

    fn requirements(&self, template: &Value) -> Option<ReplicaRequirements> {
        pod_template::requirements(pod_template::spec(template))
    }

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(template, pod_template::spec(template))
    }

    fn prune(&self, manifest: &mut Value) {
        // A member that deleted its finished copy would be sent it again.
        manifest::remove(manifest, &["spec", "ttlSecondsAfterFinished"]);
        if at(manifest, &["spec", "manualSelector"]) != true {
            for key in GENERATED_LABELS {
                manifest::remove(manifest, &["spec", "selector", "matchLabels", key]);
                manifest::remove(manifest, &["spec", "template", "metadata", "labels", key]);
            }
        }
    }

    fn retain(&self, desired: &mut Value, existing: &Value) {
        manifest::copy(existing, desired, &["spec", "selector"]);
        manifest::copy(existing, desired, &["spec", "template", "metadata", "labels"]);
        // Only an indexed Job's completions can change, and only together with its parallelism.
        let is_elastic = at(desired, &["spec", "completionMode"]) == "Indexed"
            && at(desired, &COMPLETIONS) == at(desired, &["spec", "parallelism"]);
        if !is_elastic {
            manifest::copy(existing, desired, &COMPLETIONS);
        }
    }

    fn reflect(&self, object: &Value) -> Option<Value> {
        let spec = &object["spec"];
        let status = &object["status"];
        let parallelism = count(spec, "parallelism");
        let left = completions(object).map_or(parallelism, |all| all - count(status, "succeeded"));
        let rests = spec["suspend"] == true || is_finished(status);
        let wanted = if rests { 0 } else { left.clamp(0, parallelism) };
        let ours = PodReport {
            spec_replicas: Number::Is(parallelism.into()),
            wanted_pods: Number::Is(wanted.into()),
            dealt_completions: noted_part(object).map(i64::from).into(),
            ..PodReport::default()
        };
        let theirs =
            REFLECTED.into_iter().filter_map(|name| Some((name, status.get(name)?.clone())));
        let mut reflected = theirs.collect();
        ours.write_onto(&mut reflected);
        Some(reflected)
    }

    /// Unhealthy while it has a use for pods, and none is ready.
    fn health(&self, object: &Value) -> Health {
        let reflected = self.reflect(object).unwrap_or_default();
        let report = PodReport::read(&reflected);
        healthy_if(report.wanted_pods.count() == 0 || report.ready.count() > 0)
    }

    /// A copy that runs all the pods that it has a use for is fully up.
    fn counts(&self, reflected: &Value) -> Option<Counts> {
        let report = PodReport::read(reflected);
        let desired = report.spec_replicas.count();
        let ready = report.ready.count();
        report.spec_replicas.is_present().then(|| Counts {
            desired,
            pods: report.active.count(),
            available: if ready >= report.wanted_pods.count() { desired } else { ready },
            observed: true,
            ..Counts::default()
        })
    }

    fn wanted_pods(&self, reflected: &Value) -> Option<i32> {
        let wanted = PodReport::read(reflected).wanted_pods;
        wanted.is_present().then(|| wanted.count())
    }

    fn run(&self, reflected: &Value) -> Option<Run> {
        let report = PodReport::read(reflected);
        Some(match report.succeeded.or_zero() {
            _ if is_finished(reflected) => Run::Finished,
            0 if report.ready.or_zero() > 0 => Run::Begun,
            0 => Run::NothingDone,
            _ => Run::PartlyDone,
        })
    }

    /// The API server refuses a Job's status that goes backwards, so this never reopens a finished
    /// Job, lowers `succeeded` or `failed`, or changes `startTime`.
    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        Summing { tally, now, .. }: Summing,
    ) -> Option<Value> {
        if is_finished(&template["status"]) {
            return None;
        }
        let mut summary = Summary::of(template);
        let [succeeded, failed, active, ready] = pods(members, tally);
        for (name, pods) in [("succeeded", succeeded), ("failed", failed)] {
            summary.count(name, pods.max(count(&template["status"], name)));
        }
        let ending = ending(template, members);
        let active = if ending.is_some() { 0 } else { active };
        summary.count("active", active);
        summary.count("ready", ready.min(active));
        let all_started = times(members, "startTime").count() == members.len();
        if summary.get("startTime").is_null() && (all_started || ending.is_some()) {
            let earliest = times(members, "startTime").min().map(Value::from);
            summary.set("startTime", earliest.or(ending.as_ref().map(|_| summary::time(now))));
        }
        for condition in ending.into_iter().flatten() {
            if condition.kind == "Complete" {
                let latest = times(members, "completionTime")
                    .chain(summary.get("startTime").as_str())
                    .max()
                    .map(Value::from);
                summary.set("completionTime", latest);
            }
            summary.condition(condition, Some("lastProbeTime"), now);
        }
        Some(summary.finish())
    }

    /// Leaves out `SuccessCriteriaMet`. Kubernetes 1.32 demands that condition before `Complete`,
    /// and 1.30 refuses it. Feature gates can change either, so only the server's refusal tells.
    fn for_older_hub(&self, status: &Value) -> Option<Value> {
        holds(status, CRITERIA_MET).then(|| {
            let others = items(&status["conditions"]).filter(|it| it["type"] != CRITERIA_MET);
            let mut plainer = status.clone();
            manifest::set(&mut plainer, &["conditions"], others.cloned().collect());
            plainer
        })
    }
}

/// The pods that have succeeded, have failed, are active and are ready.
fn pods(members: &[AggregatedStatus], tally: Tally) -> [i32; 4] {
    if tally == Tally::Sum {
        return ["succeeded", "failed", "active", "ready"].map(|name| sum(members, name));
    }
    let reports = || members.iter().filter(|it| !it.cluster_name.is_empty()).map(report);
    let progress = |it: &&Value| (is_finished(it), count(it, "succeeded"), count(it, "ready"));
    let last = reports().min_by_key(progress).unwrap_or(&Value::Null);
    let failed = reports().map(|it| count(it, "failed")).max().unwrap_or(0);
    [count(last, "succeeded"), failed, count(last, "active"), count(last, "ready")]
}

/// The two conditions that end a Job. A current server accepts `Failed` only with `FailureTarget`,
/// and `Complete` only with `SuccessCriteriaMet`.
fn ending(template: &Value, members: &[AggregatedStatus]) -> Option<[Condition; 2]> {
    let met = |kind, reason, message: &str| Condition {
        kind,
        holds: Some(true),
        reason,
        message: message.into(),
    };
    let failure = |reason, message: String| {
        Some(["FailureTarget", "Failed"].map(|kind| met(kind, reason, &message)))
    };
    if let Some(names) = naming(members, |member| holds(report(member), "Failed")) {
        return failure("JobFailed", format!("The Job failed in {names}."));
    }
    if members.is_empty() || !members.iter().all(|member| holds(report(member), "Complete")) {
        return None;
    }
    let parts = || members.iter().map(|member| pod_report(member).dealt_completions);
    let is_dealt = parts().all(Number::is_present);
    let dealt = parts().map(Number::count).fold(0, i32::saturating_add);
    let missing = completions(template).unwrap_or(0) - dealt;
    if is_dealt && missing > 0 {
        let message = format!(
            "{missing} completions have no cluster, and the other copies cannot take them on."
        );
        return failure("CompletionsLost", message);
    }
    let message = "The Job completed in every cluster.";
    Some([met("Complete", "Completed", message), met(CRITERIA_MET, "CompletionsReached", message)])
}

fn is_finished(status: &Value) -> bool {
    holds(status, "Complete") || holds(status, "Failed")
}

/// `None` for a Job that ends with its first success, and for every other kind.
pub(crate) fn completions(object: &Value) -> Option<i32> {
    let Identity { api_version, kind, .. } = Identity::of(object);
    let is_job = (manifest::group(api_version), kind) == ("batch", "Job");
    (is_job && at(object, &COMPLETIONS).is_number()).then(|| count(&object["spec"], "completions"))
}

/// Gives a manifest its part of the completions. The part is also noted in an annotation, so that
/// it is still known if an override changes `spec.completions`.
pub(crate) fn deal(manifest: &mut Value, part: i32) {
    manifest::set(manifest, &COMPLETIONS, part.into());
    Section::Annotations.set(manifest, annotation::COMPLETIONS, &part.to_string());
}

/// The part that a manifest was dealt.
pub(crate) fn part(manifest: &Value) -> Option<i32> {
    noted_part(manifest).or(completions(manifest))
}

/// The part that a copy has reported on.
pub(crate) fn reported_part(reflected: &Value) -> i32 {
    let PodReport { dealt_completions, succeeded, .. } = PodReport::read(reflected);
    if dealt_completions.is_present() { dealt_completions.count() } else { succeeded.count() }
}

fn noted_part(object: &Value) -> Option<i32> {
    Section::Annotations.get(object, annotation::COMPLETIONS)?.parse().ok()
}
