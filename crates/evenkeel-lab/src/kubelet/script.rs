//! What happens next to a simulated pod, as a pure function of the pod and the time.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod, PodStatus};
use kube::ResourceExt;

use super::status::{self, Stage};

/// Pod annotation: the seconds from binding to Ready.
pub const READY_AFTER: &str = "evenkeel.io/lab-ready-after";
/// Pod annotation: the seconds from deletion to the end of its containers.
pub const ENDS_AFTER: &str = "evenkeel.io/lab-ends-after";
/// Pod annotation: what the pod does once started. `Ready`, `Unready`, `Succeeded` or `Failed`.
pub const STATE: &str = "evenkeel.io/lab-state";

const DEFAULT_READY_AFTER: Duration = Duration::from_secs(3);
const DEFAULT_ENDS_AFTER: Duration = Duration::from_secs(1);
const JOB_RUNS_FOR: Duration = Duration::from_secs(10);
const TERMINATED: Stage = Stage::Ended { exit_code: 143 };
const KILLED: Stage = Stage::Ended { exit_code: 137 };

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Rest,
    Wait(Duration),
    Report(Box<PodStatus>),
    Remove,
}

/// What a pod's annotations ask for.
struct Script {
    ready_after: Duration,
    ends_after: Duration,
    state: Option<Stage>,
    /// Why one of them is ignored.
    mistake: Option<String>,
}

/// `age` counts from when the pod was bound, given other images, or deleted, whichever came last.
pub(super) fn next(pod: &Pod, age: Duration, now: Timestamp) -> Step {
    let script = Script::of(pod);
    let is_deleted = pod.metadata.deletion_timestamp.is_some();
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    if matches!(phase, Some("Succeeded" | "Failed")) {
        // A deletion that was cut off halfway has set the grace period and left the pod.
        let is_held =
            pod.metadata.deletion_grace_period_seconds == Some(0) && !pod.finalizers().is_empty();
        return if is_deleted && !is_held { Step::Remove } else { Step::Rest };
    }
    let (stage, lasts) = if is_deleted { script.ending(pod, age) } else { script.living(pod, age) };
    let status = stage
        .map(|stage| PodStatus { message: script.mistake, ..status::at(stage, pod, now) })
        .filter(|status| pod.status.as_ref() != Some(status));
    match status {
        Some(status) => Step::Report(Box::new(status)),
        None => lasts.map_or(Step::Rest, Step::Wait),
    }
}

/// The stage to report, if any, and how much longer it lasts.
type Outlook = (Option<Stage>, Option<Duration>);

impl Script {
    fn of(pod: &Pod) -> Self {
        let (ready, ends, state) =
            (seconds(pod, READY_AFTER), seconds(pod, ENDS_AFTER), state(pod));
        let mistake = ready.as_ref().err().or(ends.as_ref().err()).or(state.as_ref().err());
        Self {
            mistake: mistake.cloned(),
            ready_after: ready.ok().flatten().unwrap_or(DEFAULT_READY_AFTER),
            ends_after: ends.ok().flatten().unwrap_or(DEFAULT_ENDS_AFTER),
            state: state.ok().flatten(),
        }
    }

    fn living(&self, pod: &Pod, age: Duration) -> Outlook {
        if images(pod).any(status::cannot_be_pulled) {
            return (Some(Stage::Waiting), None);
        }
        if age < self.ready_after && !status::runs_its_images(pod) {
            // A new pod is Pending already; only an earlier report needs correcting.
            let reported = pod.status.as_ref().is_some_and(|status| status.start_time.is_some());
            return (reported.then_some(Stage::Waiting), Some(self.ready_after - age));
        }
        let (ready, done) = (Stage::Running { ready: true }, Stage::Ended { exit_code: 0 });
        if self.state.is_some() || pod.owner_references().iter().all(|it| it.kind != "Job") {
            return (self.state.or(Some(ready)), None);
        }
        let left = self.ready_after.saturating_add(JOB_RUNS_FOR).saturating_sub(age);
        if left.is_zero() { (Some(done), None) } else { (Some(ready), Some(left)) }
    }

    /// A kubelet goes on probing a deleted pod's readiness, and reports its end before removing it.
    fn ending(&self, pod: &Pod, age: Duration) -> Outlook {
        let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or_default();
        let grace = Duration::from_secs(grace.try_into().unwrap_or_default());
        let left = self.ends_after.min(grace).saturating_sub(age);
        if left.is_zero() || !status::runs_any(pod) {
            return (Some(if self.ends_after > grace { KILLED } else { TERMINATED }), None);
        }
        (self.state.filter(|_| status::runs_its_images(pod)), Some(left))
    }
}

pub(super) fn images(pod: &Pod) -> impl Iterator<Item = &str> {
    let lists =
        pod.spec.iter().flat_map(|spec| [spec.init_containers.as_ref(), Some(&spec.containers)]);
    lists.flatten().flatten().filter_map(|container: &Container| container.image.as_deref())
}

fn seconds(pod: &Pod, key: &str) -> Result<Option<Duration>, String> {
    let Some(text) = pod.annotations().get(key) else { return Ok(None) };
    let time = text.trim().parse().ok().and_then(|secs| Duration::try_from_secs_f64(secs).ok());
    time.map(Some).ok_or_else(|| format!("ignoring {key}: {text:?} is not a number of seconds"))
}

fn state(pod: &Pod) -> Result<Option<Stage>, String> {
    let Some(text) = pod.annotations().get(STATE) else { return Ok(None) };
    match text.trim().to_ascii_lowercase().as_str() {
        "ready" => Ok(Some(Stage::Running { ready: true })),
        "unready" => Ok(Some(Stage::Running { ready: false })),
        "succeeded" => Ok(Some(Stage::Ended { exit_code: 0 })),
        "failed" => Ok(Some(Stage::Ended { exit_code: 1 })),
        _ => Err(format!("ignoring {STATE}: {text:?} is not Ready, Unready, Succeeded or Failed")),
    }
}
