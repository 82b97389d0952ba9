//! A member's own words for why replicas do not come up.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

/// Waiting for these is part of every start.
const ORDINARY_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// Why a workload's pods cannot even be created, as when a quota is used up.
pub fn workload_trouble(object: &Value) -> Option<String> {
    let mut conditions = object.pointer("/status/conditions")?.as_array()?.iter();
    let failure = conditions.find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True")?;
    Some(reasoned(failure["reason"].as_str()?, failure["message"].as_str()))
}

/// The first reason in alphabetical order, so that the answer does not change from look to look.
pub fn pod_trouble(pods: &[Pod]) -> Option<String> {
    let staying = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let reasons = staying.filter_map(|pod| pod.status.as_ref()).flat_map(|status| {
        let unplaced = status
            .conditions
            .iter()
            .flatten()
            .filter(|it| it.type_ == "PodScheduled" && it.status == "False");
        let containers = [&status.init_container_statuses, &status.container_statuses];
        let waiting = containers
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|it| it.state.as_ref()?.waiting.as_ref());
        unplaced
            .map(|it| (&it.reason, &it.message))
            .chain(waiting.map(|it| (&it.reason, &it.message)))
    });
    let reasons =
        reasons.filter_map(|(reason, message)| Some((reason.as_deref()?, message.as_deref())));
    let first = reasons.filter(|(reason, _)| !ORDINARY_WAITS.contains(reason)).min();
    first
        .map(|(reason, message)| reasoned(reason, message))
        .or_else(|| pods.iter().filter_map(failure).min())
}

/// How a pod or one of its containers has ended badly. A container's last words are left out, as
/// they may come from its log.
fn failure(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    let has_failed = status.phase.as_deref() == Some("Failed");
    // A pod that its node has evicted stays behind as Failed, while its controller has replaced it.
    let restarts =
        pod.spec.as_ref().is_some_and(|it| it.restart_policy.as_deref() == Some("Always"));
    if has_failed && restarts && pod.metadata.owner_references.is_some() {
        return None;
    }
    let containers = [&status.init_container_statuses, &status.container_statuses];
    let exit = containers.into_iter().flatten().flatten().find_map(|container| {
        // A crashing container runs for a moment between crashes, so one that is not ready is also
        // judged by how it last ended.
        let earlier =
            || container.last_state.as_ref().filter(|_| !container.ready)?.terminated.as_ref();
        let end = container.state.as_ref()?.terminated.as_ref().or_else(earlier);
        let end = end.filter(|end| end.exit_code != 0)?;
        let message =
            format!("the container {} exited with code {}", container.name, end.exit_code);
        Some(reasoned(end.reason.as_deref().unwrap_or("Error"), Some(&message)))
    });
    let refusal = status.reason.as_deref().filter(|_| has_failed);
    refusal.map(|reason| reasoned(reason, status.message.as_deref())).or(exit)
}

/// How many of the pods have found no node for at least `threshold`.
pub fn unschedulable(pods: &[Pod], threshold: Duration, now: Timestamp) -> i32 {
    let staying = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let conditions = staying.filter_map(|pod| pod.status.as_ref()?.conditions.as_ref()).flatten();
    let since = conditions
        .filter(|it| it.type_ == "PodScheduled" && it.reason.as_deref() == Some("Unschedulable"))
        .filter_map(|it| it.last_transition_time.as_ref()?.0.checked_add(threshold).ok());
    since.filter(|due| *due <= now).count().try_into().unwrap_or(i32::MAX)
}

fn reasoned(reason: &str, message: Option<&str>) -> String {
    message.map_or_else(|| reason.into(), |message| format!("{reason}: {message}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::typed;

    #[test]
    fn only_a_real_obstacle_is_trouble() {
        let waiting = |reason| json!({"containerStatuses": [{"name": "app", "state": {"waiting": {"reason": reason}}}]});
        let unplaced = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no cpu"}]});
        let exited = |code| json!({"containerStatuses": [{"name": "app", "state": {"terminated": {"exitCode": code, "reason": "OOMKilled", "message": "from the log"}}}]});
        let restarted = |ready| json!({"containerStatuses": [{"name": "app", "ready": ready, "state": {"running": {}}, "lastState": {"terminated": {"exitCode": 1}}}]});
        for (status, trouble) in [
            (exited(0), None),
            (restarted(true), None),
            (restarted(false), Some("Error: the container app exited with code 1")),
            (exited(137), Some("OOMKilled: the container app exited with code 137")),
            (json!({"phase": "Failed", "reason": "OutOfcpu"}), Some("OutOfcpu")),
            (waiting("ContainerCreating"), None),
            (waiting("ImagePullBackOff"), Some("ImagePullBackOff")),
            (unplaced, Some("Unschedulable: no cpu")),
        ] {
            assert_eq!(pod_trouble(&[typed(json!({"status": status}))]).as_deref(), trouble);
        }
    }
}
