//! The commands that move replicas, in a lab whose members they may close.

use evenkeel_lab::kubelet::STATE;
use serde_json::json;

use crate::commands::{Background, assert_says, squeeze, words};
use crate::harness::{Fleet, Output, WEB, deployment, eventually, eventually_eq};
use crate::snapshots::assert_transcript;
use crate::staging::{deployments_named, policy_for, weighted};

#[test]
fn an_operator_cordons_rebalances_steers_and_drains() {
    let fleet = Fleet::private(2, &[]);
    workloads_avoid_a_cordoned_cluster(&fleet);
    a_rebalance_does_what_its_plan_said(&fleet);
    a_stuck_rebalance_is_explained_paused_and_aborted(&fleet);
    a_drain_names_what_blocks_it_and_loses_nothing(&fleet);
    configuration_arrives_first_and_leaves_last(&fleet);

    fleet.stop("control-plane");
    assert_says(&run(&fleet, "rebalance deploy/web").failure(), &["`evenkeel run` is running"]);
}

fn run(fleet: &Fleet, line: &str) -> Output {
    fleet.evenkeel(&words(line))
}

#[track_caller]
fn await_row(fleet: &Fleet, row: &str) {
    eventually(row, || {
        let table = squeeze(&run(fleet, "get").success());
        if table.contains(row) { Ok(()) } else { Err(table) }
    });
}

fn workloads_avoid_a_cordoned_cluster(fleet: &Fleet) {
    assert_eq!(run(fleet, "cordon member2").success(), "cluster/member2 cordoned\n");
    assert_eq!(run(fleet, "cordon member2").success(), "cluster/member2 already cordoned\n");
    assert_says(
        &run(fleet, "get clusters").success(),
        &["cluster.karmada.io/unschedulable:NoSchedule"],
    );

    let mut by_room = weighted(&[]);
    by_room["replicaScheduling"]["weightPreference"] =
        json!({"dynamicWeight": "AvailableReplicas"});
    let mut sick = deployment("sick", 2);
    sick["spec"]["template"]["metadata"]["annotations"][STATE] = json!("Unready");
    let only = |member| json!({"clusterAffinity": {"clusterNames": [member]}});
    for (name, replicas, placement) in [
        ("api", 4, by_room),
        ("lost", 1, only("member9")),
        ("pinned", 1, only("member1")),
        ("web", 6, weighted(&[1, 2])),
    ] {
        let mut workload = deployment(name, replicas);
        workload["metadata"]["labels"] = json!({"team": "shop"});
        fleet.hub.apply(policy_for(name, deployments_named(name), placement));
        fleet.hub.apply(workload);
    }
    fleet.hub.apply(policy_for("sick", deployments_named("sick"), weighted(&[1, 1])));
    fleet.hub.apply(sick);
    await_row(fleet, "deployment/api 4/4 Ready member1=4/4\n");
    await_row(fleet, "deployment/web 6/6 Ready member1=6/6\n");
    await_row(fleet, "deployment/sick 0/2 NotReady member1=0/2 member1 has 0 of 2 ready\n");
    await_row(fleet, "deployment/lost 0/1 Unschedulable - no cluster fits");
    assert_eq!(run(fleet, "uncordon member2").success(), "cluster/member2 uncordoned\n");
}

fn a_rebalance_does_what_its_plan_said(fleet: &Fleet) {
    let plan = squeeze(&run(fleet, "rebalance -l team=shop --dry-run").success());
    let summary = "Plan for 4 workloads: 2 to move, 1 already in place, 1 cannot move.";
    let web = "default deployment/web member1=6 member1=2 member2=4\n";
    assert_says(&plan, &[web, "default deployment/lost no cluster fits", summary]);
    assert_transcript(include_str!("snapshots/plan.txt"), |line| run(fleet, line).success());
    let around = run(fleet, "rebalance -l team=shop --cluster member2 --dry-run=client").success();
    assert_says(&around, &["Plan for 2 workloads: 2 to move"]);
    assert!(fleet.hub.list("workloadrebalancer", "").is_empty());

    let meter = fleet.meter("app=web");
    let output = run(fleet, "rebalance -l team=shop --ttl 0");
    let advice = "1 of 4 workloads failed; see `evenkeel explain deployment/lost -n default`";
    assert_says(&output.failure(), &[web, summary, advice]);
    assert_says(&output.stdout, &["deployment/lost Failed", "deployment/pinned Successful"]);
    let results = squeeze(&output.stdout);
    let moved: Vec<_> = results.lines().filter(|line| line.ends_with(" moved")).collect();
    assert_eq!(moved.len(), 2, "{results}");
    for line in moved {
        assert_says(&plan, &[&line.replace(" Successful", "").replace(" moved", "\n")]);
    }
    assert_eq!(fleet.sizes(WEB), [Some(2), Some(4)]);
    meter.assert_never_below(6);
    eventually("the time to live", || fleet.hub.list("workloadrebalancer", "").is_empty());

    let again = run(fleet, "rebalance deploy web api");
    assert_eq!(again.success().matches("nothing moved").count(), 2);
    assert_says(&again.stderr, &["0 to move, 2 already in place"]);
}

fn a_stuck_rebalance_is_explained_paused_and_aborted(fleet: &Fleet) {
    let timed_out = run(fleet, "rebalance deploy/sick --name stuck --timeout 1s").failure();
    assert_says(&timed_out, &["not finished after 1s", "`evenkeel rebalance status stuck`"]);
    assert_says(
        &run(fleet, "rebalance deploy/sick --name stuck").failure(),
        &["choose another --name"],
    );
    let mut status = Background::start(fleet, "rebalance status stuck");
    status.await_line("deployment/sick in default: Waiting: member2 has 0 of 1 available");
    assert_says(
        &run(fleet, "explain deploy/sick").success(),
        &[
            "From member1=2 to member1=1 member2=1",
            "for the rebalancer stuck",
            "member2 has 0 of 1",
        ],
    );

    assert_eq!(
        run(fleet, "rebalance pause stuck").success(),
        "workloadrebalancer.apps.karmada.io/stuck paused\n"
    );
    status.await_line("paused until `evenkeel rebalance resume stuck`");
    await_row(fleet, "deployment/sick 0/2 Paused");
    run(fleet, "rebalance resume stuck").success();
    await_row(fleet, "deployment/sick 0/2 Moving");
    assert_says(
        &run(fleet, "rebalance status stuck --no-wait").success(),
        &["member1=2 member1=1 member2=1"],
    );

    run(fleet, "rebalance abort stuck").success();
    assert_eq!(status.exit_code(), Some(1));
    status.await_line("error: aborted: 1 of 1 workload failed");
    assert_says(&run(fleet, "rebalance resume stuck").failure(), &["was aborted"]);
    let binding = || fleet.hub.get("resourcebinding/sick-deployment")["spec"]["clusters"].clone();
    assert_eq!(binding(), json!([{"name": "member1", "replicas": 2}]));
    fleet.hub.delete("deployment/sick");
    eventually_eq("sizes", [None; 2], || fleet.sizes("deployment/sick"));
}

fn a_drain_names_what_blocks_it_and_loses_nothing(fleet: &Fleet) {
    let blocker = "default deployment/pinned no cluster fits";
    assert_transcript(include_str!("snapshots/drain.txt"), |line| run(fleet, line).success());
    assert!(fleet.taints("member1").is_empty());

    let meter = fleet.meter("app in (web, pinned)");
    let blocked = run(fleet, "drain member1 --timeout 90s");
    assert_says(&blocked.failure(), &["1 workload cannot leave member1 yet"]);
    assert_says(&blocked.stdout, &[blocker]);
    assert_eq!(
        fleet.taints("member1"),
        ["cluster.karmada.io/unschedulable", "evenkeel.io/draining"]
    );
    assert_eq!(fleet.sizes(WEB), [None, Some(6)]);
    assert_eq!(fleet.sizes("deployment/pinned"), [Some(1), None]);

    fleet.hub.apply(policy_for("pinned", deployments_named("pinned"), weighted(&[1, 1])));
    let pinned = || fleet.hub.get("resourcebinding/pinned-deployment");
    eventually_eq("its destination", "member2", || pinned()["spec"]["clusters"][0]["name"].clone());
    assert_eq!(
        run(fleet, "drain member1 --yes --timeout 90s").success(),
        "cluster/member1 drained\n"
    );
    assert!(fleet.member(1).list("deployment", "").is_empty());

    run(fleet, "uncordon member1").success();
    assert!(fleet.taints("member1").is_empty());
    run(fleet, "rebalance -A --cluster member1").success();
    assert_eq!(fleet.sizes(WEB), [Some(2), Some(4)]);
    meter.assert_never_below(7);
}

fn configuration_arrives_first_and_leaves_last(fleet: &Fleet) {
    let group = |member| json!({"affinityName": member, "clusterNames": [member]});
    let ordered = json!({"clusterAffinities": [group("member1"), group("member2")]});
    let maps = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"});
    fleet.hub.apply(policy_for("settings", maps, ordered));
    fleet.hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
    let only = json!({"clusterAffinity": {"clusterNames": ["member1"]}});
    fleet.hub.apply(policy_for("pinned", deployments_named("pinned"), only));
    let holders = || fleet.holders("configmap/settings");
    eventually_eq("its holders", [1], holders);
    await_row(fleet, "deployment/pinned 1/1 Ready member1=1/1\n");

    assert_says(&run(fleet, "drain member1 --timeout 90s").failure(), &["1 workload cannot leave"]);
    assert_eq!(holders(), [1, 2]);
    fleet.hub.delete("deployment/pinned");
    eventually_eq("its holders", [2], holders);
}
