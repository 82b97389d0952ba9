use serde_json::json;

use super::*;
use crate::testing::{at, owned, typed};

/// Pods of `owner`, one for each letter: Ready, Unready, Terminating, or Overdue since before the move.
fn pods(owner: &Value, states: &str) -> Vec<Pod> {
    let pod = |(ordinal, state): (usize, char)| {
        let mut pod = owned("v1", "Pod", &format!("{}-{ordinal}", uid(owner)), Some(owner));
        let ready = if state == 'U' { "False" } else { "True" };
        pod["status"] = json!({"conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": at(0)}]});
        pod["metadata"]["deletionTimestamp"] = match state {
            'T' => json!(at(30)),
            'O' => json!(at(-30)),
            _ => Value::Null,
        };
        typed(pod)
    };
    states.chars().enumerate().map(pod).collect()
}

fn controller(kind: &str, name: &str, owner: Option<&Value>, spec: Value) -> Value {
    let mut object = owned("apps/v1", kind, name, owner);
    object["spec"] = spec;
    object
}

fn take(copy: &Value, others: &[Value], pods: Vec<Pod>) -> Census {
    Census::of_pods(copy, &Family::of(copy, others.to_vec(), pods), at(0), at(10))
}

/// The ceiling and the surplus.
fn numbers(census: &Census) -> (Option<i32>, i32) {
    (census.ceiling.as_ref().map(|it| it.count), census.surplus.as_ref().map_or(0, |it| it.count))
}

#[test]
fn a_stateful_sets_pods_count_by_ordinal() {
    for (spec, states, available, surplus) in [
        (json!({"replicas": 4}), "RRTT", 2, 0),
        (json!({"replicas": 2}), "RRTT", 2, 2),
        (json!({"replicas": 2}), "URRR", 1, 2),
        (json!({"replicas": 2, "ordinals": {"start": 1}}), "URRR", 2, 2),
        (json!({"replicas": 2, "minReadySeconds": 10}), "RR", 2, 0),
        (json!({"replicas": 2, "minReadySeconds": 11}), "RR", 0, 0),
    ] {
        let set = controller("StatefulSet", "db", None, spec);
        let census = take(&set, &[], pods(&set, states));
        assert_eq!(numbers(&census), (Some(available), surplus), "{states} of {set}");
    }
    let set = controller("StatefulSet", "db", None, json!({"replicas": 2}));
    for pods in [pods(&set, "URRR"), pods(&set, "TRRR"), pods(&set, "RRRR").split_off(1)] {
        let why = take(&set, &[], pods).surplus.unwrap().why;
        assert!(why.contains("once Pod db-0 is ready"), "{why}");
    }
}

#[test]
fn a_deployment_has_what_its_own_replica_sets_will_keep() {
    let web = controller("Deployment", "web", None, json!({"replicas": 4}));
    let namesake = controller("Deployment", "earlier", None, json!({}));
    let others = controller("ReplicaSet", "other", Some(&namesake), json!({"replicas": 9}));
    for (size, states, available, surplus) in
        [(4, "RRRR", 4, 0), (2, "RRRR", 2, 2), (4, "RRTTUU", 2, 2), (2, "RRO", 2, 0)]
    {
        let own = controller("ReplicaSet", "own", Some(&web), json!({"replicas": size}));
        let all = [pods(&own, states), pods(&others, "RRT")].concat();
        let census = take(&web, &[own, others.clone()], all);
        assert_eq!(numbers(&census), (Some(available), surplus), "{states} of {size}");
        assert!(!census.is_behind);
    }
    let mut busy = controller("ReplicaSet", "own", Some(&web), json!({"replicas": 4}));
    (busy["metadata"]["generation"], busy["status"]) = (json!(3), json!({"observedGeneration": 1}));
    assert!(take(&web, &[busy.clone()], pods(&busy, "RRRR")).is_behind);
}

#[test]
fn other_kinds_are_overruled_only_by_what_their_counts_can_miss() {
    let with = |api_version, kind, fields: Value| {
        let mut object = owned(api_version, kind, "it", None);
        json_patch::merge(&mut object, &fields);
        object
    };
    let agent = with("apps/v1", "DaemonSet", json!({"status": {"desiredNumberScheduled": 2}}));
    let job = with("batch/v1", "Job", json!({"spec": {"parallelism": 2}}));
    let custom = with("example.com/v1", "Pool", json!({}));
    let deleted = with("v1", "Pod", json!({"metadata": {"deletionTimestamp": at(30)}}));
    for (copy, states, ceiling) in [
        (&agent, "RR", None),
        (&agent, "RT", Some(0)),
        (&job, "RR", None),
        (&job, "RT", Some(1)),
        (&custom, "RU", None),
        (&custom, "RUT", Some(1)),
        (&deleted, "", Some(0)),
    ] {
        assert_eq!(numbers(&take(copy, &[], pods(copy, states))).0, ceiling, "{states} of {copy}");
    }
    let below = controller("Deployment", "below", Some(&custom), json!({}));
    let lowest = controller("ReplicaSet", "lowest", Some(&below), json!({"replicas": 2}));
    let census = take(&custom, &[lowest.clone(), below], pods(&lowest, "RRT"));
    assert_eq!(numbers(&census), (Some(2), 1));
}

#[test]
fn a_pending_claim_is_up_only_while_it_waits_for_a_first_consumer() {
    let late = Some("WaitForFirstConsumer");
    for (phase, mode, node, is_up) in [
        ("Bound", None, None, true),
        ("Pending", late, None, true),
        ("Pending", late, Some("node1"), false),
        ("Pending", Some("Immediate"), None, false),
        ("Pending", None, None, false),
    ] {
        let claim =
            json!({"metadata": {"annotations": {SELECTED_NODE: node}}, "status": {"phase": phase}});
        let class = mode.map(|mode| json!({"volumeBindingMode": mode}));
        let census = Census::of_claim(&claim, class.as_ref());
        assert_eq!(census.ceiling.is_none(), is_up, "{claim} under {mode:?}");
    }
}
