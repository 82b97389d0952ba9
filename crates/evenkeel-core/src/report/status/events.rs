//! Reasons that a member gives only in events: a StatefulSet's or a Job's refused pod, or a volume
//! that cannot be mounted.

use k8s_openapi::api::core::v1::{Event, Pod};

/// A probe fails a few times in many a healthy start.
const FAILED_PROBES: i32 = 10;

/// The pod whose events may tell why a copy is not up. Without one, it is the workload's that do.
pub fn first_unready(pods: &[Pod]) -> Option<&Pod> {
    pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).find(|pod| {
        let Some(status) = &pod.status else { return true };
        let mut conditions = status.conditions.iter().flatten();
        !matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
            && !conditions.any(|it| it.type_ == "Ready" && it.status == "True")
    })
}

/// The latest failure among one object's events, unless a pod has been created since.
pub fn event_trouble(events: &[Event]) -> Option<String> {
    let is_failure = |event: &Event| match event.reason.as_deref() {
        // The pod's own condition says so for as long as it holds.
        Some("FailedScheduling") | None => false,
        Some("Unhealthy") => event.count >= Some(FAILED_PROBES),
        Some(reason) => reason.starts_with("Failed"),
    };
    let is_relief = |event: &Event| event.reason.as_deref() == Some("SuccessfulCreate");
    let time = |event: &Event| {
        let old = event.last_timestamp.as_ref();
        let new = event.event_time.as_ref();
        old.map(|time| time.0).or(new.map(|time| time.0))
    };
    let telling = events.iter().filter(|event| is_failure(event) || is_relief(event));
    let latest = telling.max_by_key(|event| (time(event), is_failure(event)))?;
    let reason = latest.reason.as_deref()?;
    let message = latest.message.as_deref()?;
    is_failure(latest).then(|| format!("{reason}: {message}"))
}
