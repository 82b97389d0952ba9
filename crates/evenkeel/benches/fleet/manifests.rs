//! The objects that the cases create.

use serde_json::{Value, json};

pub(crate) const NAMESPACE: &str = "default";
/// The policy of [`even_policy`] uses the clusters that lack this label.
pub(crate) const CLOSED: &str = "closed";

pub(crate) fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}-{number:05}")).collect()
}

pub(crate) fn policy(name: &str, deployment: Option<&str>, placement: Value) -> Value {
    let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment});
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"resourceSelectors": [selector], "placement": placement},
    })
}

/// Divides every Deployment equally.
pub(crate) fn even_policy(members: &[String]) -> Value {
    let open = json!({"matchExpressions": [{"key": CLOSED, "operator": "DoesNotExist"}]});
    let weight = json!({"targetCluster": {"clusterNames": members}, "weight": 1});
    let placement = json!({
        "clusterAffinity": {"labelSelector": open},
        "replicaScheduling": divided(json!({"staticWeightList": [weight]})),
    });
    policy("even", None, placement)
}

pub(crate) fn divided(weights: Value) -> Value {
    json!({
        "replicaSchedulingType": "Divided",
        "replicaDivisionPreference": "Weighted",
        "weightPreference": weights,
    })
}

pub(crate) fn rebalancer(deployments: &[String]) -> Value {
    let workload = |name| json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": NAMESPACE, "name": name});
    json!({
        "apiVersion": "apps.karmada.io/v1alpha1", "kind": "WorkloadRebalancer",
        "metadata": {"name": "bench"},
        "spec": {"workloads": Vec::from_iter(deployments.iter().map(workload))},
    })
}

/// A member that exists only as an object: a Pull cluster with no agent.
pub(crate) fn paper_cluster(number: usize) -> Value {
    let apis =
        (0..20).map(|group| format!("group{group}.example.com/v1")).chain(["apps/v1".into()]);
    let kinds = ["DaemonSet", "Deployment", "StatefulSet"]
        .map(|kind| json!({"name": kind.to_lowercase() + "s", "kind": kind}));
    json!({
        "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": paper_name(number)},
        "spec": {"syncMode": "Pull", "region": format!("region-{:02}", number % 24)},
        "status": {
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "ClusterReady", "message": "",
                "lastTransitionTime": "2026-01-01T00:00:00Z",
            }],
            "apiEnablements": Vec::from_iter(apis.map(|api| json!({"groupVersion": api, "resources": kinds}))),
            "resourceSummary": {
                "allocatable": {"cpu": "2000", "memory": "8000Gi", "pods": "9000"},
                "allocated": {"cpu": (number * 7 % 1009).to_string(), "memory": "100Gi", "pods": "500"},
            },
        },
    })
}

pub(crate) fn paper_name(number: usize) -> String {
    format!("paper-{number:04}")
}

pub(crate) fn cluster(metadata: Value) -> Value {
    json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": metadata})
}
