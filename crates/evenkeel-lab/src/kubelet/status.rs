//! The status that a real kubelet would write for a pod at each stage of its life.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateRunning, ContainerStateTerminated,
    ContainerStateWaiting, ContainerStatus, Pod, PodCondition, PodStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Waiting,
    Running { ready: bool },
    Ended { exit_code: i32 },
}

pub(super) fn cannot_be_pulled(image: &str) -> bool {
    image.contains("never") || image.starts_with("fake/")
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    pod.status.as_ref().is_some_and(|status| holds(status, "Ready"))
}

pub(super) fn runs_any(pod: &Pod) -> bool {
    let mut reports = pod.status.iter().flat_map(|status| &status.container_statuses).flatten();
    reports.any(|report| report.state.as_ref().is_some_and(|state| state.running.is_some()))
}

/// Whether every container has been reported running with the image that the spec now names.
pub(super) fn runs_its_images(pod: &Pod) -> bool {
    let reports = pod.status.as_ref().and_then(|status| status.container_statuses.as_deref());
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.all(|container| {
        report_on(container, reports).is_some_and(|report| running(report, container).is_some())
    })
}

/// The pod's status at `stage`. Whatever has not changed keeps its time.
pub(super) fn at(stage: Stage, pod: &Pod, now: Timestamp) -> PodStatus {
    let mut status = pod.status.clone().unwrap_or_default();
    let Some(spec) = &pod.spec else { return status };
    let now = Time(now);

    let phase = match stage {
        Stage::Waiting => status.phase.as_deref().unwrap_or("Pending"),
        Stage::Running { .. } => "Running",
        Stage::Ended { exit_code: 0 } => "Succeeded",
        Stage::Ended { .. } => "Failed",
    };
    let initialized = phase != "Pending" || spec.init_containers.is_none();
    status.phase = Some(phase.to_owned());
    status.start_time.get_or_insert_with(|| now.clone());

    let earlier = status.container_statuses.take();
    let report = |c| container(stage, c, report_on(c, earlier.as_deref()), &now);
    status.container_statuses = Some(spec.containers.iter().map(report).collect());

    let earlier = status.init_container_statuses.take();
    let report = |c: &Container| {
        let sidecar = c.restart_policy.as_deref() == Some("Always");
        let stage = if initialized && !sidecar { Stage::Ended { exit_code: 0 } } else { stage };
        container(stage, c, report_on(c, earlier.as_deref()), &now)
    };
    status.init_container_statuses =
        spec.init_containers.as_ref().map(|all| all.iter().map(report).collect());

    let unready = match stage {
        Stage::Running { ready: true } => None,
        Stage::Ended { exit_code: 0 } => Some("PodCompleted"),
        Stage::Ended { .. } => Some("PodFailed"),
        Stage::Waiting | Stage::Running { .. } => Some("ContainersNotReady"),
    };
    let gated = spec.readiness_gates.iter().flatten().any(|g| !holds(&status, &g.condition_type));
    let conditions = status.conditions.get_or_insert_default();
    set(conditions, "Initialized", (!initialized).then_some("ContainersNotInitialized"), &now);
    set(conditions, "Ready", unready.or(gated.then_some("ReadinessGatesNotReady")), &now);
    set(conditions, "ContainersReady", unready, &now);
    status
}

fn container(
    stage: Stage,
    spec: &Container,
    earlier: Option<&ContainerStatus>,
    now: &Time,
) -> ContainerStatus {
    let image = spec.image.clone().unwrap_or_default();
    let same_run = earlier.and_then(|report| running(report, spec));
    let started_at = same_run.and_then(|run| run.started_at.clone()).or(Some(now.clone()));
    let earlier_state = earlier.and_then(|report| report.state.as_ref());
    let replaced = same_run.is_none() && earlier_state.is_some_and(|state| state.running.is_some());

    let mut state = ContainerState::default();
    match stage {
        Stage::Waiting if cannot_be_pulled(&image) => {
            state.waiting = Some(ContainerStateWaiting {
                reason: Some("ImagePullBackOff".into()),
                message: Some(format!("Back-off pulling image {image:?}")),
            });
        }
        Stage::Waiting if same_run.is_none() => {
            let reason = Some("ContainerCreating".into());
            state.waiting = Some(ContainerStateWaiting { reason, message: None });
        }
        Stage::Waiting | Stage::Running { .. } => {
            state.running = Some(ContainerStateRunning { started_at });
        }
        Stage::Ended { exit_code } => {
            let ended_before = earlier_state.and_then(|state| state.terminated.clone());
            state.terminated = ended_before.or(Some(ContainerStateTerminated {
                exit_code,
                reason: Some(if exit_code == 0 { "Completed" } else { "Error" }.into()),
                started_at,
                finished_at: Some(now.clone()),
                ..Default::default()
            }));
        }
    }
    ContainerStatus {
        name: spec.name.clone(),
        image,
        ready: stage == Stage::Running { ready: true },
        started: Some(state.running.is_some()),
        restart_count: earlier
            .map_or(0, |report| report.restart_count.saturating_add(replaced.into())),
        state: Some(state),
        // As the API server returns it, so that an unchanged status compares equal.
        last_state: Some(ContainerState::default()),
        ..Default::default()
    }
}

fn report_on<'a>(
    container: &Container,
    reports: Option<&'a [ContainerStatus]>,
) -> Option<&'a ContainerStatus> {
    reports?.iter().find(|report| report.name == container.name)
}

fn running<'a>(report: &'a ContainerStatus, spec: &Container) -> Option<&'a ContainerStateRunning> {
    report.state.as_ref()?.running.as_ref().filter(|_| spec.image.as_ref() == Some(&report.image))
}

fn holds(status: &PodStatus, condition: &str) -> bool {
    status.conditions.iter().flatten().any(|c| c.type_ == condition && c.status == "True")
}

/// Sets a condition to True, or to False for the reason given.
fn set(conditions: &mut Vec<PodCondition>, kind: &str, why_not: Option<&str>, now: &Time) {
    let mut condition = PodCondition {
        type_: kind.into(),
        status: if why_not.is_some() { "False" } else { "True" }.into(),
        reason: why_not.map(Into::into),
        last_transition_time: Some(now.clone()),
        ..Default::default()
    };
    match conditions.iter_mut().find(|earlier| earlier.type_ == kind) {
        Some(earlier) => {
            if earlier.status == condition.status {
                condition.last_transition_time = earlier.last_transition_time.take();
            }
            *earlier = condition;
        }
        None => conditions.push(condition),
    }
}
