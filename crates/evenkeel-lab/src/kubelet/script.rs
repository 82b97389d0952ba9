//! What happens next to a simulated pod, as a pure function of the pod and the time.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod, PodStatus};
use kube::ResourceExt;

use super::status::{self, Stage};

/// Pod annotation: the seconds from binding to Ready.
pub const READY_AFTER: &str = "evenkeel.io/lab-ready-after";
/// Pod annotation: what the pod does once started. `Ready`, `Unready`, `Succeeded` or `Failed`.
pub const STATE: &str = "evenkeel.io/lab-state";

const DEFAULT_READY_AFTER: Duration = Duration::from_secs(3);
const TERMINATION: Duration = Duration::from_secs(1);
const KILLED: Stage = Stage::Ended { exit_code: 143 };

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Rest,
    Wait(Duration),
    Report(Box<PodStatus>),
    Remove,
}

/// `age` counts from when the pod was bound, given other images, or deleted, whichever came last.
pub(super) fn next(pod: &Pod, age: Duration, now: Timestamp) -> Step {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let ended = matches!(phase, Some("Succeeded" | "Failed"));
    let report = |stage, message| {
        let status = PodStatus { message, ..status::at(stage, pod, now) };
        (pod.status.as_ref() != Some(&status)).then(|| Step::Report(Box::new(status)))
    };

    if pod.metadata.deletion_timestamp.is_some() {
        let change = if status::is_ready(pod) {
            report(Stage::Running { ready: false }, None)
        } else if age < TERMINATION {
            Some(Step::Wait(TERMINATION - age))
        } else if !ended && !pod.finalizers().is_empty() {
            // A Job's controller holds its pods by a finalizer until it has seen how they ended.
            report(KILLED, None)
        } else {
            // A deletion that was cut off halfway has set the grace period and left the pod.
            let is_held = pod.metadata.deletion_grace_period_seconds == Some(0)
                && !pod.finalizers().is_empty();
            (!is_held).then_some(Step::Remove)
        };
        return change.unwrap_or(Step::Rest);
    }
    if ended {
        return Step::Rest;
    }

    let (delay, goal) = (ready_after(pod), goal(pod));
    let mistake = delay.as_ref().err().or(goal.as_ref().err()).cloned();
    let delay = delay.unwrap_or(DEFAULT_READY_AFTER);
    if images(pod).any(status::cannot_be_pulled) {
        report(Stage::Waiting, mistake).unwrap_or(Step::Rest)
    } else if age < delay && !status::runs_its_images(pod) {
        // A new pod is Pending already; only an earlier report needs correcting.
        let reported = pod.status.as_ref().is_some_and(|status| status.start_time.is_some());
        let correction = reported.then(|| report(Stage::Waiting, mistake)).flatten();
        correction.unwrap_or(Step::Wait(delay - age))
    } else {
        report(goal.unwrap_or(Stage::Running { ready: true }), mistake).unwrap_or(Step::Rest)
    }
}

pub(super) fn images(pod: &Pod) -> impl Iterator<Item = &str> {
    let lists =
        pod.spec.iter().flat_map(|spec| [spec.init_containers.as_ref(), Some(&spec.containers)]);
    lists.flatten().flatten().filter_map(|container: &Container| container.image.as_deref())
}

fn ready_after(pod: &Pod) -> Result<Duration, String> {
    let Some(text) = pod.annotations().get(READY_AFTER) else { return Ok(DEFAULT_READY_AFTER) };
    let delay = text.trim().parse().ok().and_then(|secs| Duration::try_from_secs_f64(secs).ok());
    delay.ok_or_else(|| format!("ignoring {READY_AFTER}: {text:?} is not a number of seconds"))
}

fn goal(pod: &Pod) -> Result<Stage, String> {
    let text = pod.annotations().get(STATE).map_or("Ready", String::as_str);
    match text.trim().to_ascii_lowercase().as_str() {
        "ready" => Ok(Stage::Running { ready: true }),
        "unready" => Ok(Stage::Running { ready: false }),
        "succeeded" => Ok(Stage::Ended { exit_code: 0 }),
        "failed" => Ok(Stage::Ended { exit_code: 1 }),
        _ => Err(format!("ignoring {STATE}: {text:?} is not Ready, Unready, Succeeded or Failed")),
    }
}
