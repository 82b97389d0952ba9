//! Fixtures for the scheduler's tests.

mod jobs;
mod karmada;
mod nodes;
mod properties;
mod safeguards;

use std::sync::LazyLock;

use evenkeel_api::Resources;
use serde_json::{Value, from_value, json};

use super::*;

/// A ready cluster with room for `pods` more pods, and as many cores.
fn cluster(name: &str, pods: i64) -> Cluster {
    from_value(json!({
        "metadata": {"name": name},
        "spec": {"syncMode": "Push"},
        "status": {
            "conditions": ready("True"),
            "apiEnablements": [
                {"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]},
            ],
            "resourceSummary": {"allocatable": {"pods": pods, "cpu": pods}},
        },
    }))
    .unwrap()
}

fn fleet(room: &[(&str, i64)]) -> Vec<Cluster> {
    room.iter().map(|&(name, pods)| cluster(name, pods)).collect()
}

fn ready(status: &str) -> Value {
    let time = "2026-01-01T00:00:00Z";
    json!([{"type": "Ready", "status": status, "reason": "", "message": "", "lastTransitionTime": time}])
}

fn tainted(effect: &str) -> Value {
    json!({"spec": {"taints": [{"key": "repair", "effect": effect}]}})
}

/// Applies a JSON merge patch.
trait With: serde::Serialize + serde::de::DeserializeOwned {
    fn with(&self, patch: Value) -> Self {
        let mut value = json!(self);
        json_patch::merge(&mut value, &patch);
        from_value(value).unwrap()
    }
}

impl With for Cluster {}
impl With for BindingSpec {}

fn duplicated() -> Value {
    json!({"replicaSchedulingType": "Duplicated"})
}

fn aggregated() -> Value {
    json!({"replicaDivisionPreference": "Aggregated"})
}

fn dynamic() -> Value {
    json!({"weightPreference": {"dynamicWeight": "AvailableReplicas"}})
}

fn weights(weights: &[(&str, i64)]) -> Value {
    let list: Vec<_> = (weights.iter())
        .map(|(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}))
        .collect();
    json!({"weightPreference": {"staticWeightList": list}})
}

/// `held` is written as results are: `a=2 b=1`.
fn binding(replicas: i32, strategy: Value, held: &str) -> BindingSpec {
    let held: Vec<_> = (held.split_whitespace().map(|share| share.split_once('=').unwrap()))
        .map(|(name, replicas)| json!({"name": name, "replicas": replicas.parse::<i32>().unwrap()}))
        .collect();
    from_value(json!({
        "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "replicas": replicas,
        "clusters": held,
        "placement": {"replicaScheduling": strategy},
    }))
    .unwrap()
}

fn groups(groups: &[(&str, &[&str])]) -> Value {
    let groups: Vec<_> = (groups.iter())
        .map(|(name, clusters)| json!({"affinityName": name, "clusterNames": clusters}))
        .collect();
    json!({"placement": {"clusterAffinities": groups}})
}

fn spread(constraints: &[(&str, i64, i64)]) -> Value {
    let constraints: Vec<_> = (constraints.iter())
        .map(
            |(field, min, max)| json!({"spreadByField": field, "minGroups": min, "maxGroups": max}),
        )
        .collect();
    json!({"placement": {"spreadConstraints": constraints}})
}

fn requests(resources: Value) -> Value {
    json!({"replicaRequirements": {"resourceRequest": resources}})
}

/// 10 cores, 64Gi and 3 GPUs are left. Two nodes are graded 4/32Gi and one 1/4Gi.
fn graded(name: &str) -> Cluster {
    let grade = |grade, cpu, memory| {
        let range = |name, min: &str| json!({"name": name, "min": min, "max": "1E"});
        json!({"grade": grade, "ranges": [range("cpu", cpu), range("memory", memory)]})
    };
    cluster(name, 200).with(json!({
        "spec": {"resourceModels": [grade(1, "1", "4Gi"), grade(3, "4", "32Gi")]},
        "status": {"resourceSummary": {
            "allocatable": {"cpu": 16, "memory": "64Gi", "example.com/gpu": 3},
            "allocated": {"cpu": "4500m"},
            "allocating": {"cpu": "1500m"},
            "allocatableModelings": [{"grade": 1, "count": 1}, {"grade": 3, "count": 2}],
        }},
    }))
}

fn with_reserved(reserved: &BTreeMap<String, Reserved>) -> Dialect<'_> {
    static NO_NOTES: LazyLock<PodNotes> = LazyLock::new(PodNotes::default);
    static NONE_BARRED: BTreeMap<String, Rejection> = BTreeMap::new();
    Dialect::Safeguarded(Safeguards { reserved, notes: &NO_NOTES, barred: &NONE_BARRED })
}

fn safeguarded() -> Dialect<'static> {
    static NOTHING: BTreeMap<String, Reserved> = BTreeMap::new();
    with_reserved(&NOTHING)
}

/// A cluster as its own survey would publish these nodes. Each has `cpu`, and may have `labels`,
/// `taints` and `cordoned`.
fn with_nodes(name: &str, nodes: Value) -> Cluster {
    surveyed(cluster(name, 0), nodes)
}

fn surveyed(mut cluster: Cluster, nodes: Value) -> Cluster {
    use crate::cluster::{Capacity, NodeTally, Offer, PodTally};
    use crate::testing::{at, typed};
    let mut tally = NodeTally::default();
    for (number, node) in nodes.as_array().unwrap().iter().enumerate() {
        let mut allocatable =
            json!({"pods": 110, "cpu": node["cpu"], "example.com/gpu": node["gpu"]});
        allocatable.as_object_mut().unwrap().retain(|_, amount| !amount.is_null());
        let offer = Offer {
            allocatable: typed(allocatable),
            labels: node.get("labels").cloned().map(typed).unwrap_or_default(),
            taints: node.get("taints").cloned().map(typed).unwrap_or_default(),
            ready: true,
            cordoned: node["cordoned"] == true,
        };
        tally.put(&number.to_string(), offer);
    }
    Capacity::of(&tally, &PodTally::<()>::default(), &(&cluster.spec).into(), at(0))
        .record(&mut cluster.status);
    cluster
}

fn run(request: Request, clusters: &[Cluster], rules: Dialect) -> Result<Decision, Failure> {
    schedule(&request, &clusters.iter().collect::<Vec<_>>(), &rules)
}

fn steady(spec: &BindingSpec) -> Request<'_> {
    Request { spec, mode: Mode::Steady, current_term: None }
}

fn fresh(spec: &BindingSpec) -> Request<'_> {
    Request { mode: Mode::Fresh, ..steady(spec) }
}

/// `a=2 b=1`, or the reason of the failure.
fn placed(request: Request, clusters: &[Cluster], rules: Dialect) -> String {
    let share = |target: &TargetCluster| format!("{}={}", target.name, target.replicas);
    match run(request, clusters, rules) {
        Ok(decision) => decision.clusters.iter().map(share).collect::<Vec<_>>().join(" "),
        Err(failure) => failure.reason().into(),
    }
}

/// The estimate of the cluster's free room for replicas that request `resources`.
fn free(cluster: &Cluster, resources: Value, rules: Dialect) -> i64 {
    let spec = binding(1, duplicated(), "").with(requests(resources));
    match run(steady(&spec), std::slice::from_ref(cluster), rules).unwrap().verdicts[0].standing {
        Fitness::Feasible { free, .. } => free.unwrap(),
        ref other => panic!("{other}"),
    }
}
