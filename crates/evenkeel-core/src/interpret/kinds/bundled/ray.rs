//! KubeRay. Its controllers write no status for a new generation alone, so they are not waited for.

use serde_json::Value;

use super::paths::{self, amount, each, one, text};
use super::shapes::Shape;
use super::stage::Stage;
use super::whole::{self, Life, Whole};
use crate::interpret::kinds::{Dependency, condition, holds, items, references};

const PROJECT: &str = "KubeRay";

pub(super) const CLUSTER: Whole = Whole {
    stage: |status| match text(status, "state") {
        _ if holds(status, "RayClusterSuspended") => Stage::Resting,
        _ if holds(status, "ReplicaFailure") => Stage::Starting,
        "suspended" => Stage::Resting,
        "failed" => Stage::Failed,
        // Older releases have only the state.
        state if condition(status, "HeadPodReady").is_null() => Stage::running_if(state == "ready"),
        _ => Stage::running_if(
            holds(status, "HeadPodReady") && holds(status, "RayClusterProvisioned"),
        ),
    },
    shapes: |cluster| groups(&cluster["spec"]),
    other_needs: |cluster| redis_login(cluster, "spec"),
    counters: &[
        "readyWorkerReplicas",
        "availableWorkerReplicas",
        "desiredWorkerReplicas",
        "minWorkerReplicas",
        "maxWorkerReplicas",
    ],
    retain: retain_autoscaled_groups,
    ..Whole::of(PROJECT, Life::Service)
};

pub(super) const JOB: Whole = Whole {
    stage: |status| match (text(status, "jobDeploymentStatus"), text(status, "jobStatus")) {
        ("Failed" | "ValidationFailed", _) | ("Complete", "FAILED" | "STOPPED") => Stage::Failed,
        ("Complete", _) => Stage::Succeeded,
        ("Retrying", _) | ("Running", "FAILED" | "STOPPED") => Stage::Restarting,
        ("Running", _) => Stage::Running,
        ("Suspending" | "Suspended", _) => Stage::Resting,
        _ => Stage::Starting,
    },
    shapes: |job| groups(one(job, "spec/rayClusterSpec")),
    other_needs: |job| {
        let submitter = references::of_pod(job, one(job, "spec/submitterPodTemplate/spec"));
        [submitter, redis_login(job, "spec/rayClusterSpec")].concat()
    },
    counters: &["succeeded", "failed"],
    cause: "reason",
    ..Whole::of(PROJECT, Life::Job)
};

/// Its workers are not divided: each cluster would still be asked for all of Serve's replicas.
pub(super) const SERVICE: Whole = Whole {
    stage: |status| match condition(status, "Ready") {
        _ if holds(status, "Suspended") => Stage::Resting,
        Value::Null => Stage::running_if(status["serviceStatus"] == "Running"),
        _ => Stage::of_readiness(status),
    },
    shapes: |service| groups(one(service, "spec/rayClusterConfig")),
    other_needs: |service| redis_login(service, "spec/rayClusterConfig"),
    counters: &["numServeEndpoints"],
    ..Whole::of(PROJECT, Life::Service)
};

fn groups(cluster: &Value) -> Vec<Shape<'_>> {
    let head = each(cluster, "headGroupSpec").into_iter().map(|it| Shape::of("ray-head", 1, it));
    let workers =
        (1..).zip(items(&cluster["workerGroupSpecs"])).map(|(position, group)| {
            match text(group, "groupName") {
                "" => Shape::of(format!("worker-{position}"), pods_of(group), group),
                name => Shape::of(name, pods_of(group), group),
            }
        });
    head.chain(workers).collect()
}

fn pods_of(group: &Value) -> i32 {
    let field = |name: &str, default| amount(&group[name]).unwrap_or(default);
    let replicas = field("replicas", 0).min(field("maxReplicas", i32::MAX));
    let pods = replicas.max(field("minReplicas", 0)).saturating_mul(field("numOfHosts", 1));
    if group["suspend"] == true { 0 } else { pods }
}

fn redis_login(owner: &Value, cluster: &str) -> Vec<Dependency> {
    let path = format!("{cluster}/gcsFaultToleranceOptions/*/valueFrom/secretKeyRef/name");
    let secret = |name| paths::named(owner, "v1", "Secret", name);
    each(owner, &path).into_iter().filter_map(secret).collect()
}

/// Ray's autoscaler writes each group's size, and the workers to end, into the member's spec.
fn retain_autoscaled_groups(desired: &mut Value, existing: &Value) {
    if one(desired, "spec/enableInTreeAutoscaling") != true {
        return;
    }
    let groups = desired.pointer_mut("/spec/workerGroupSpecs").and_then(Value::as_array_mut);
    for group in groups.into_iter().flatten() {
        let mut theirs = items(one(existing, "spec/workerGroupSpecs"));
        if let Some(theirs) = theirs.find(|it| it["groupName"] == group["groupName"]) {
            whole::take(theirs, group, &["replicas"]);
            whole::take(theirs, group, &["scaleStrategy"]);
        }
    }
}
