//! Failover under Karmada's own flags: nothing leaves a member that has no `NoExecute` taint.

use evenkeel_lab::kubelet::READY_AFTER;

use super::*;
use crate::harness::stays;

const FLAGS: [&str; 7] = [
    "--feature-gates=Failover=true,StatefulFailoverInjection=true",
    "--enable-no-execute-taint-eviction",
    "--allow-no-execute-taint-policy",
    "--graceful-eviction-timeout=2s",
    "--resource-eviction-rate=3",
    "--descheduling-interval=1s",
    "--unschedulable-threshold=1s",
];

#[test]
fn taints_and_lack_of_room_move_workloads_safely() {
    let fleet = Fleet::private(3, &[&QUICK[..], &FLAGS].concat());
    play(
        &fleet,
        &[
            the_only_copy_stays_and_every_task_ends_with_the_taint,
            an_eviction_survives_a_restart_and_a_rebalancer_undoes_it,
            evictions_from_two_members_overlap,
            tolerations_and_a_direct_purge_with_state,
            evacuees_share_out_the_room,
            a_member_with_no_room_gives_up_its_share,
        ],
    );
    an_outage_evicts_nothing_until_a_taint_policy_says_so(&fleet);
}

/// Runs each scenario, and clears its workloads and taints away.
fn play(fleet: &Fleet, scenarios: &[fn(&Fleet)]) {
    for scenario in scenarios {
        scenario(fleet);
        fleet.kubectl(&["delete", "deployments,pp,op", "--all", "--wait=false"]).success();
        eventually("the bindings to go", || fleet.hub.list("resourcebindings", "").is_empty());
        for member in &fleet.members {
            eventually("the pods to go", || member.list("pods", "").is_empty());
            set_taints(fleet, &member.name, json!(null));
        }
    }
}

fn set_taints(fleet: &Fleet, member: &str, taints: Value) {
    fleet.hub.patch(&format!("cluster/{member}"), json!({"spec": {"taints": taints}}));
}

fn taint(fleet: &Fleet, member: &str) {
    set_taints(fleet, member, json!([{"key": "example.com/broken", "effect": "NoExecute"}]));
}

fn the_only_copy_stays_and_every_task_ends_with_the_taint(fleet: &Fleet) {
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"});
    let selectors = [deployments_named("web"), settings];
    fleet.hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
    fleet.hub.apply(
        "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata: {name: reader}
spec:
  resourceSelectors: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: reader}]
  placement: {clusterAffinity: {clusterNames: [member1, member2]}}",
    );
    launch(fleet, "web", 2, json!({"placement": pinned(), "resourceSelectors": selectors}));
    let has_role = || [1, 2].map(|member| fleet.member(member).has("clusterrole/reader"));
    eventually_eq("the role", [true, true], has_role);
    let uids = || [WEB, "configmap/settings"].map(|object| uid(fleet, 1, object));
    let before = eventually("both copies", || Some(uids()).filter(|it| it[1].is_string()));

    taint(fleet, "member1");
    await_nowhere_to_go(fleet, "web-deployment");
    await_nowhere_to_go(fleet, "settings-configmap");
    stays("the copies, past the timeout", before.clone(), 3, uids);
    eventually_eq("the role", [false, true], has_role);
    eventually("the role's task to end", || {
        evicted_from(&fleet.hub.get("clusterresourcebinding/reader-clusterrole")).is_empty()
    });

    set_taints(fleet, "member1", json!(null));
    let mut changed = deployment("web", 3);
    changed["spec"]["template"]["spec"]["containers"][0]["image"] = json!("registry.invalid/app:2");
    fleet.hub.apply(&changed);
    eventually("both changes", || {
        let spec = fleet.member(1).get(WEB)["spec"].take();
        spec["replicas"] == 3
            && spec["template"]["spec"]["containers"][0]["image"] == "registry.invalid/app:2"
    });
    eventually_eq("the role", [true, true], has_role);
    eventually("every task to end", || {
        fleet.hub.list("resourcebindings", "").iter().all(|it| evicted_from(it).is_empty())
    });
    assert_eq!(uids(), before);
    fleet.hub.delete("configmap/settings");
    fleet.hub.delete("clusterrole/reader");
}

fn an_eviction_survives_a_restart_and_a_rebalancer_undoes_it(fleet: &Fleet) {
    hold_unready(fleet, "web", "member2");
    launch(fleet, "web", 2, json!({"placement": first_then_second()}));
    let meter = fleet.meter("app=web");
    taint(fleet, "member1");
    eventually_eq("the move", "Stalled", || {
        condition(&binding(fleet, WEB), "Moving")["reason"].take()
    });
    assert_eq!(fleet.sizes(WEB), [Some(2), Some(2), None]);

    fleet.kill("control-plane");
    set_pods(fleet, "web", 2, 2, "Ready");
    fleet.start("control-plane");
    eventually_eq("sizes", [None, Some(2), None], || fleet.sizes(WEB));
    await_no_task(fleet, "web");

    let too_early = rebalance(fleet, "too-early", "web");
    assert_eq!(too_early["from"], too_early["to"]);
    let message = too_early["message"].as_str().unwrap();
    assert!(
        message.starts_with("nothing moved") && message.contains("fits (member1: "),
        "{message}"
    );

    set_taints(fleet, "member1", json!(null));
    assert_eq!(rebalance(fleet, "back", "web")["result"], "Successful");
    eventually_eq("sizes", [Some(2), None, None], || fleet.sizes(WEB));
    assert_eq!(binding(fleet, WEB)["status"]["schedulerObservingAffinityName"], "primary");
    meter.assert_never_below(2);
}

/// Each workload starts its pods at another pace, so the second taint finds each at another step.
fn evictions_from_two_members_overlap(fleet: &Fleet) {
    let names = Vec::from_iter((0..20).map(|number| format!("app{number}")));
    for (name, seconds) in names.iter().zip(["0", "1", "2"].iter().cycle()) {
        let mut workload = deployment(name, 6);
        workload["spec"]["template"]["metadata"]["annotations"][READY_AFTER] = json!(seconds);
        fleet.hub.apply(policy_with(name, json!({"placement": weighted(&[1, 1, 1])})));
        fleet.hub.apply(workload);
    }
    names.iter().for_each(|name| await_ready(fleet, name, 6));
    let meter = fleet.meter("app");

    taint(fleet, "member1");
    eventually("a first release", || fleet.member(1).list("deployments", "").len() < names.len());
    taint(fleet, "member2");
    for name in &names {
        eventually_eq("sizes", [None, None, Some(6)], || {
            fleet.sizes(&format!("deployment/{name}"))
        });
        await_no_task(fleet, name);
    }
    meter.assert_no_app_below(6);
}

fn tolerations_and_a_direct_purge_with_state(fleet: &Fleet) {
    let mut placement = first_then_second();
    placement["clusterTolerations"] = json!([{"key": "example.com/broken", "operator": "Exists"}]);
    launch(fleet, "tolerant", 1, json!({"placement": placement}));
    placement["clusterTolerations"][0]["tolerationSeconds"] = json!(3);
    hold_unready(fleet, "web", "member2");
    launch(fleet, "web", 2, json!({"placement": placement, "failover": direct_with_state()}));

    taint(fleet, "member1");
    eventually("the replacement", || fleet.member(2).has(WEB));
    assert!(!fleet.member(1).has(WEB));
    assert_eq!(fleet.member(2).get(WEB)["metadata"]["labels"]["example.com/had"], "2-up");
    let time = |text: &Value| text.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let tainted = time(&fleet.hub.get("cluster/member1")["spec"]["taints"][0]["timeAdded"]);
    let task = binding(fleet, WEB)["spec"]["gracefulEvictionTasks"][0].take();
    assert!(time(&task["creationTimestamp"]).duration_since(tainted).as_secs() >= 3, "{task}");

    set_pods(fleet, "web", 2, 2, "Ready");
    await_no_task(fleet, "web");
    assert_eq!(fleet.sizes("deployment/tolerant"), [Some(1), None, None]);
}

fn evacuees_share_out_the_room(fleet: &Fleet) {
    const SEAT: &str = "example.com/seat";
    let offer = |member: usize, seats: &str| {
        let status = json!({"status": {"capacity": {SEAT: seats}, "allocatable": {SEAT: seats}}});
        fleet.member(member).patch(&format!("node/member{member}-node1/status"), status);
        eventually_eq("seats", seats, || {
            let mut cluster = fleet.hub.get(&format!("cluster/member{member}"));
            cluster["status"]["resourceSummary"]["allocatable"][SEAT].take()
        });
    };
    let running = || {
        let is_running = |pod: &&Value| pod["status"]["phase"] == "Running";
        let count = |pods: Vec<Value>| (pods.iter().filter(is_running).count(), pods.len());
        Vec::from_iter(fleet.members.iter().map(|member| count(member.list("pods", ""))))
    };
    offer(1, "15");
    let all = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    fleet.hub.apply(policy_with("all", json!({"placement": by_room(), "resourceSelectors": all})));
    for number in 1..=15 {
        let mut workload = deployment(&format!("app{number}"), 1);
        workload["spec"]["template"]["spec"]["containers"][0]["resources"] =
            json!({"requests": {SEAT: "1"}, "limits": {SEAT: "1"}});
        fleet.hub.apply(workload);
    }
    eventually_eq("running pods, and all", [(15, 15), (0, 0), (0, 0)], running);
    offer(2, "10");
    offer(3, "5");

    taint(fleet, "member1");
    eventually_eq("running pods, and all", [(0, 0), (10, 10), (5, 5)], running);
}

/// A cordoned node still counts in its cluster's summary, so only the pods show the lack.
fn a_member_with_no_room_gives_up_its_share(fleet: &Fleet) {
    let cordon = |on: bool| {
        for node in ["node/member3-node1", "node/member3-node2"] {
            fleet.member(3).patch(node, json!({"spec": {"unschedulable": on}}));
        }
    };
    cordon(true);
    fleet.hub.apply(policy_with("fixed", json!({"placement": weighted(&[1, 1, 1])})));
    fleet.hub.apply(deployment("fixed", 3));
    launch(fleet, "web", 6, json!({"placement": by_room()}));
    eventually_eq("sizes", [Some(3), Some(3), None], || fleet.sizes(WEB));
    assert_eq!(fleet.sizes("deployment/fixed"), [Some(1); 3]);
    cordon(false);
}

fn an_outage_evicts_nothing_until_a_taint_policy_says_so(fleet: &Fleet) {
    let names = ["static", "dynamic"];
    for (name, mut placement) in names.into_iter().zip([weighted(&[1, 1]), by_room()]) {
        placement["clusterAffinity"] = json!({"clusterNames": ["member1", "member2"]});
        if name == "static" {
            placement["clusterTolerations"] =
                json!([{"key": "example.com/down", "operator": "Exists"}]);
        }
        launch(fleet, name, 6, json!({"placement": placement}));
    }
    let before = uid(fleet, 1, "deployment/static");
    let shares =
        |name| each(&binding(fleet, &format!("deployment/{name}"))["spec"]["clusters"], "replicas");
    let taints = || fleet.taints("member1");

    fleet.kill("member1");
    eventually_eq("taints", ["cluster.karmada.io/not-ready"], taints);
    for name in names {
        fleet.hub.patch(&format!("deployment/{name}"), json!({"spec": {"replicas": 10}}));
        eventually_eq("shares", [3, 7], || shares(name));
    }

    let ready =
        |status| json!([{"conditionType": "Ready", "operator": "In", "statusValues": [status]}]);
    fleet.hub.apply(json!({
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "ClusterTaintPolicy",
        "metadata": {"name": "down"},
        "spec": {
            "addOnConditions": ready("False"),
            "removeOnConditions": ready("True"),
            "targetClusters": {"clusterNames": ["member1"]},
            "taints": [{"key": "example.com/down", "effect": "NoExecute"}],
        },
    }));
    eventually_eq("shares", [10], || shares("dynamic"));
    await_no_task(fleet, "dynamic");

    fleet.start("member1");
    eventually("the taints to be lifted", || taints().is_empty());
    eventually_eq("sizes", [None, Some(10), None], || fleet.sizes("deployment/dynamic"));
    assert_eq!(fleet.sizes("deployment/static"), [Some(3), Some(7), None]);
    assert_eq!(uid(fleet, 1, "deployment/static"), before);
}
