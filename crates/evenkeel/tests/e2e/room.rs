//! Room that no pod can take is not taken.

use serde_json::{Value, json};

use crate::harness::{Fleet, deployment, eventually, eventually_eq};
use crate::staging::{await_condition, deployments_named, named, policy, policy_for, stateful};

#[test]
fn only_pods_that_can_run_hold_room_and_a_refusal_names_them() {
    let fleet = Fleet::private(1, &["--cluster-status-update-frequency=1s"]);
    pods_that_fit_no_node_hold_none(&fleet);
    replicas_that_a_quota_refuses_hold_none(&fleet);
    a_refusal_names_the_holder(&fleet);
    small_nodes_have_room(&fleet);
}

fn asking(name: &str, replicas: u32, cpu: &str) -> Value {
    let mut workload = deployment(name, replicas);
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["containers"][0]["resources"]["requests"] = json!({"cpu": cpu, "memory": "200Mi"});
    pod["terminationGracePeriodSeconds"] = json!(0);
    workload
}

fn place_by_room(fleet: &Fleet, name: &str, replicas: u32, cpu: &str) {
    let by_room = json!({"replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}});
    fleet.hub.apply(policy_for(name, deployments_named(name), by_room));
    fleet.hub.apply(asking(name, replicas, cpu));
}

#[track_caller]
fn await_running(fleet: &Fleet, name: &str, replicas: u32) {
    let ready = || fleet.hub.get(&format!("deployment/{name}"))["status"]["readyReplicas"].take();
    eventually_eq("ready replicas", json!(replicas), ready);
}

fn pods_that_fit_no_node_hold_none(fleet: &Fleet) {
    let mut picky = asking("picky", 4, "20");
    picky["spec"]["template"]["spec"]["nodeSelector"] = json!({"disk": "none"});
    fleet.hub.apply(policy_for("picky", deployments_named("picky"), json!({})));
    fleet.hub.apply(picky);
    await_condition(fleet, "deployment/picky", ["PodsStarting", "Unschedulable", "in member1: "]);
    place_by_room(fleet, "first", 2, "1");
    await_running(fleet, "first", 2);
}

fn replicas_that_a_quota_refuses_hold_none(fleet: &Fleet) {
    let member = fleet.member(1);
    let quota = json!({"hard": {"requests.cpu": "90"}});
    member.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cap"}, "spec": quota}));
    eventually_eq("the quota", "82", || {
        member.get("resourcequota/cap")["status"]["used"]["requests.cpu"].take()
    });
    fleet.hub.apply(policy("sets", &["StatefulSet"], json!({"clusterAffinity": named(&[1])})));
    fleet.hub.apply(stateful(asking("greedy", 9, "30")));
    await_condition(
        fleet,
        "statefulset/greedy",
        ["PodsStarting", "FailedCreate", "exceeded quota"],
    );
    place_by_room(fleet, "second", 2, "2");
    await_running(fleet, "second", 2);
}

fn a_refusal_names_the_holder(fleet: &Fleet) {
    // It would take the quota that picky gives back.
    fleet.hub.delete("statefulset/greedy");
    eventually("greedy to go", || !fleet.member(1).has("statefulset/greedy"));
    fleet.hub.delete("deployment/picky");
    fleet.hub.patch("deployment/first", json!({"spec": {"replicas": 200}}));
    let holder = "in member1, room for cpu is held by default/second-deployment (2 placed)";
    await_condition(fleet, "deployment/first", ["Scheduled", "Unschedulable", holder]);
    await_condition(
        fleet,
        "deployment/first",
        ["FullyApplied", "FullyAppliedFailed", "could not be placed"],
    );
    ["deployment/first", "deployment/second"].iter().for_each(|it| fleet.hub.delete(it));
}

fn small_nodes_have_room(fleet: &Fleet) {
    let member = fleet.member(1);
    for node in member.list("nodes", "") {
        let small = json!({"status": {"allocatable": {"cpu": "1800m", "memory": "3Gi"}}});
        member.patch(&format!("node/{}/status", node["metadata"]["name"].as_str().unwrap()), small);
    }
    let offered = || {
        fleet.hub.get("cluster/member1")["status"]["resourceSummary"]["allocatable"]["cpu"].take()
    };
    eventually_eq("the nodes' CPU", "3600m", offered);
    place_by_room(fleet, "third", 2, "1400m");
    await_running(fleet, "third", 2);
}
