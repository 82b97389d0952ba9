//! Evictions: by a copy's health, by taints, and by `--failover`.

mod application;
mod outages;
mod taints;

use evenkeel_lab::kubelet::STATE;
use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, each, eventually, eventually_eq};
use crate::staging::{binding, deployments_named, policy_with, weighted};

const QUICK: [&str; 3] = [
    "--cluster-status-update-frequency=1s",
    "--cluster-failure-threshold=2s",
    "--cluster-success-threshold=1s",
];

/// Propagates a Deployment under a policy with this spec, and waits until it is up.
#[track_caller]
fn launch(fleet: &Fleet, name: &str, replicas: u32, spec: Value) {
    fleet.hub.apply(policy_with(name, spec));
    fleet.hub.apply(deployment(name, replicas));
    await_ready(fleet, name, replicas);
}

#[track_caller]
fn await_ready(fleet: &Fleet, name: &str, replicas: u32) {
    eventually_eq("ready replicas on the hub", replicas, || {
        fleet.hub.get(&format!("deployment/{name}"))["status"]["readyReplicas"].take()
    });
}

fn pinned() -> Value {
    json!({"clusterAffinity": {"clusterNames": ["member1"]}})
}

fn first_then_second() -> Value {
    json!({"clusterAffinities": [
        {"affinityName": "primary", "clusterNames": ["member1"]},
        {"affinityName": "backup", "clusterNames": ["member2"]},
    ]})
}

fn by_room() -> Value {
    json!({"replicaScheduling": {
        "replicaSchedulingType": "Divided",
        "replicaDivisionPreference": "Weighted",
        "weightPreference": {"dynamicWeight": "AvailableReplicas"},
    }})
}

fn direct_with_state() -> Value {
    let rule = json!({"aliasLabelName": "example.com/had", "jsonPath": "{.availableReplicas}-up"});
    json!({"cluster": {"purgeMode": "Directly", "statePreservation": {"rules": [rule]}}})
}

/// Makes a Deployment's pods in one member start unready. Call it before they exist.
fn hold_unready(fleet: &Fleet, name: &str, member: &str) {
    let path = format!("/spec/template/metadata/annotations/{}", STATE.replace('/', "~1"));
    fleet.hub.apply(json!({
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "OverridePolicy",
        "metadata": {"name": name},
        "spec": {
            "resourceSelectors": [deployments_named(name)],
            "overrideRules": [{
                "targetCluster": {"clusterNames": [member]},
                "overriders": {"plaintext": [{"path": path, "operator": "add", "value": "Unready"}]},
            }],
        },
    }));
}

/// Waits for a member to have so many pods of a Deployment, and makes them `Ready` or `Unready`.
#[track_caller]
fn set_pods(fleet: &Fleet, name: &str, member: usize, count: usize, state: &str) {
    let (member, selector) = (fleet.member(member), format!("app={name}"));
    eventually_eq("pods", count, || member.list("pods", &selector).len());
    for pod in member.list("pods", &selector) {
        let pod = format!("pod/{}", pod["metadata"]["name"].as_str().unwrap());
        member.patch(&pod, json!({"metadata": {"annotations": {STATE: state}}}));
    }
}

fn evicted_from(binding: &Value) -> Vec<Value> {
    each(&binding["spec"]["gracefulEvictionTasks"], "fromCluster")
}

#[track_caller]
fn await_no_task(fleet: &Fleet, deployment: &str) {
    let workload = format!("deployment/{deployment}");
    eventually("the tasks to end", || evicted_from(&binding(fleet, &workload)).is_empty());
}

#[track_caller]
fn await_nowhere_to_go(fleet: &Fleet, binding: &str) {
    eventually("a task, and word that no cluster fits", || {
        let binding = fleet.hub.get(&format!("resourcebinding/{binding}"));
        evicted_from(&binding) == ["member1"]
            && condition(&binding, "Scheduled")["reason"] == "NoClusterFit"
    });
}

fn health(fleet: &Fleet, deployment: &str, member: &str) -> Value {
    let reports =
        binding(fleet, &format!("deployment/{deployment}"))["status"]["aggregatedStatus"].take();
    let report = reports.as_array().into_iter().flatten().find(|it| it["clusterName"] == member);
    report.map(|report| report["health"].clone()).unwrap_or_default()
}

fn uid(fleet: &Fleet, member: usize, object: &str) -> Value {
    fleet.member(member).get(object)["metadata"]["uid"].take()
}

fn has_event(fleet: &Fleet, reason: &str, about: &str) -> bool {
    let events = fleet.hub.list("events.", "");
    events.iter().any(|event| event["reason"] == reason && event["involvedObject"]["name"] == about)
}

/// Creates a rebalancer for one Deployment, and returns its entry once that has a result.
#[track_caller]
fn rebalance(fleet: &Fleet, name: &str, deployment: &str) -> Value {
    let mut workload = deployments_named(deployment);
    workload["namespace"] = json!(fleet.namespace);
    fleet.hub.create(json!({
        "apiVersion": "apps.karmada.io/v1alpha1",
        "kind": "WorkloadRebalancer",
        "metadata": {"name": name},
        "spec": {"workloads": [workload]},
    }));
    eventually("a result", || {
        let mut rebalancer = fleet.hub.get(&format!("workloadrebalancer/{name}"));
        let entries = rebalancer["status"]["observedWorkloads"].take();
        Some(entries[0].clone()).filter(|entry| entry["result"].is_string())
    })
}
