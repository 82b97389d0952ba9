//! Room is counted by node and by quota, and what no pod can take is not taken.

mod precedence;

use serde_json::{Value, json};

use crate::harness::{Fleet, deployment, eventually, eventually_eq, example};
use crate::staging::{
    await_condition, await_sizes, deployments_named, named, override_policy, plaintext, policy,
    policy_for, stateful, weighted,
};

#[test]
fn only_pods_that_can_run_hold_room_and_a_refusal_names_them() {
    let fleet = Fleet::private(1, &["--cluster-status-update-frequency=1s"]);
    pods_that_fit_no_node_hold_none(&fleet);
    replicas_that_a_quota_refuses_hold_none(&fleet);
    a_refusal_names_the_holder(&fleet);
    small_nodes_have_room(&fleet);
    a_declared_pool_is_room(&fleet);
}

/// Labels one node of a member, and waits until the hub knows.
fn label_a_node(fleet: &Fleet, member: usize, key: &str, value: &str) {
    let node = format!("node/member{member}-node1");
    fleet.member(member).patch(&node, json!({"metadata": {"labels": {key: value}}}));
    await_published(
        fleet,
        member,
        "nodeClasses",
        &json!({key: value}).to_string().replace(['{', '}'], ""),
    );
}

fn await_published(fleet: &Fleet, member: usize, field: &str, words: &str) {
    eventually(&format!("{words} in {field}"), || {
        fleet.hub.get(&format!("cluster/member{member}"))["status"][field]
            .to_string()
            .contains(words)
    });
}

/// Member2 has an agent.
#[test]
fn pods_go_to_the_members_whose_nodes_they_select() {
    let fleet = Fleet::shared();
    label_a_node(&fleet, 2, "disk", "ssd");
    label_a_node(&fleet, 3, "disk", "nvme");
    fleet.hub.apply(example("concepts/room.md", 0));
    await_sizes(&fleet, "deployment/search", &[0, 6, 0]);
    await_running(&fleet, "search", 6);
    let explained = fleet.evenkeel(&["explain", "deployment/search", "-n", &fleet.namespace]);
    assert!(
        explained.success().contains("room for 0 as no node suits its pods"),
        "{}",
        explained.stdout
    );

    // Static weights pass over such members too, and an override's selector counts in its member.
    let selector = plaintext("replace", "/spec/template/spec/nodeSelector/disk", json!("nvme"));
    let rules = json!([{"targetCluster": named(&[3]), "overriders": selector}]);
    let mut on_nvme = override_policy("web", rules);
    on_nvme["spec"]["resourceSelectors"] = json!([deployments_named("web")]);
    fleet.hub.apply(on_nvme);
    fleet.hub.apply(policy_for("web", deployments_named("web"), weighted(&[1, 1, 1])));
    let mut web = asking("web", 6, "10m");
    web["spec"]["template"]["spec"]["nodeSelector"] = json!({"disk": "ssd"});
    fleet.hub.apply(web);
    await_sizes(&fleet, "deployment/web", &[0, 3, 3]);
    await_running(&fleet, "web", 6);
}

#[test]
fn a_members_quota_and_its_number_of_nodes_cap_its_share() {
    let fleet = Fleet::shared();
    let quota = json!({"hard": {"pods": 1}});
    fleet.member(2).apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cap"}, "spec": quota}));
    await_published(&fleet, 2, "quotas", &fleet.namespace);
    let mut web = asking("web", 5, "10m");
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    web["spec"]["template"]["spec"]["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    fleet.hub.apply(policy_for("web", deployments_named("web"), by_room()));
    fleet.hub.apply(web);
    await_sizes(&fleet, "deployment/web", &[2, 1, 2]);
    await_running(&fleet, "web", 5);
    fleet.hub.patch("deployment/web", json!({"spec": {"replicas": 6}}));
    for limit in ["room for 0 more at one to a node", "room for 0 more under the quota cap"] {
        await_condition(&fleet, "deployment/web", ["Scheduled", "Unschedulable", limit]);
    }
}

/// The manual's pool has no node yet, so the pods wait there for an autoscaler.
fn a_declared_pool_is_room(fleet: &Fleet) {
    let mut training = asking("training", 3, "4");
    training["spec"]["template"]["spec"]["nodeSelector"] = json!({"pool": "gpu"});
    training["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] =
        json!({"example.com/gpu": 1});
    fleet.hub.apply(policy_for("training", deployments_named("training"), by_room()));
    fleet.hub.apply(training);
    await_condition(
        fleet,
        "deployment/training",
        ["Scheduled", "Unschedulable", "no node suits its pods"],
    );
    let pools = example("concepts/room.md", 1);
    fleet.kubectl(&["patch", "cluster/member1", "--type=merge", "--patch", &pools]).success();
    await_sizes(fleet, "deployment/training", &[3]);
}

fn by_room() -> Value {
    json!({"replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}})
}

fn asking(name: &str, replicas: u32, cpu: &str) -> Value {
    let mut workload = deployment(name, replicas);
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["containers"][0]["resources"]["requests"] = json!({"cpu": cpu, "memory": "200Mi"});
    pod["terminationGracePeriodSeconds"] = json!(0);
    workload
}

fn place_by_room(fleet: &Fleet, name: &str, replicas: u32, cpu: &str) {
    fleet.hub.apply(policy_for(name, deployments_named(name), by_room()));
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
