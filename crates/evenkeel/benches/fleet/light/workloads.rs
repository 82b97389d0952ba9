//! What a light member makes of a Deployment: its status, and the ReplicaSet and pods that agree
//! with that. Those are made up when a move asks for them, and never stored.

use serde_json::{Value, json};

use super::objects::{number, part};

const SINCE: &str = "2026-01-01T00:00:00Z";

/// Every replica is up.
pub(super) fn status(deployment: &Value) -> Value {
    let replicas = number(deployment, "/spec/replicas");
    let condition = |kind, reason| json!({"type": kind, "status": "True", "reason": reason, "lastUpdateTime": SINCE, "lastTransitionTime": SINCE});
    json!({
        "observedGeneration": number(deployment, "/metadata/generation"),
        "replicas": replicas, "updatedReplicas": replicas,
        "readyReplicas": replicas, "availableReplicas": replicas,
        "conditions": [
            condition("Available", "MinimumReplicasAvailable"),
            condition("Progressing", "NewReplicaSetAvailable"),
        ],
    })
}

pub(super) fn replica_set(deployment: &Value) -> Value {
    let replicas = number(deployment, "/status/replicas");
    json!({
        "metadata": child_of(deployment, "Deployment", "set"),
        "spec": {"replicas": replicas, "template": part(deployment, "/spec/template")},
        "status": {"observedGeneration": 1, "replicas": replicas, "availableReplicas": replicas},
    })
}

pub(super) fn pods(deployment: &Value) -> Vec<Value> {
    let (set, ready) = (
        replica_set(deployment),
        json!({"type": "Ready", "status": "True", "lastTransitionTime": SINCE}),
    );
    let pod = |number: i64| {
        json!({
            "metadata": child_of(&set, "ReplicaSet", &number.to_string()),
            "spec": part(deployment, "/spec/template/spec"),
            "status": {"phase": "Running", "conditions": [ready]},
        })
    };
    (0..number(deployment, "/status/replicas")).map(pod).collect()
}

fn child_of(owner: &Value, kind: &str, suffix: &str) -> Value {
    let [name, uid] =
        ["/metadata/name", "/metadata/uid"].map(|it| part(owner, it).as_str().unwrap_or_default());
    json!({
        "name": format!("{name}-{suffix}"), "uid": format!("{uid}-{suffix}"), "generation": 1,
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true}],
    })
}
