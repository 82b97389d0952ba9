//! RebalancePolicy, with a member that really goes down.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, run, stays};
use crate::staging::policy;

const POLICY: &str = "rebalancepolicy/bring-load-back";
const MANUAL: &str = include_str!("../../../../docs/tasks/bring-load-back.md");
const BALANCED: [Option<u64>; 2] = [Some(2), Some(2)];
const LOPSIDED: [Option<u64>; 2] = [Some(4), None];

#[test]
fn a_policy_brings_load_back_once_for_each_trigger() {
    let flags = [
        "--failover",
        "--failover-after=1s",
        "--cluster-status-update-frequency=500ms",
        "--cluster-failure-threshold=1s",
        "--cluster-success-threshold=0",
    ];
    let fleet = Fleet::private(2, &flags);
    the_manuals_example_waits_and_a_bad_schedule_is_refused(&fleet);
    // Its minute passes while the other scenarios run.
    add_policy(
        &fleet,
        "minutely",
        "absent",
        json!({"schedule": "* * * * *", "timeZone": "Asia/Kolkata"}),
    );
    a_flapping_member_gets_nothing(&fleet);
    a_run_under_way_starts_nothing_inside_the_window(&fleet);
    a_trigger_survives_a_restart_and_is_served_once(&fleet);
    a_join_is_held_to_the_cooldown_and_the_threshold(&fleet);
    the_schedule_says_why_it_moved_nothing(&fleet);
    the_rebalancers_go_with_their_policy(&fleet);
}

fn the_manuals_example_waits_and_a_bad_schedule_is_refused(fleet: &Fleet) {
    let divided = json!({"replicaScheduling": {"replicaSchedulingType": "Divided"}});
    fleet.hub.apply(policy("evenly", &["Deployment"], divided));
    let mut web = deployment("web", 4);
    web["metadata"]["labels"] = json!({"tier": "frontend"});
    fleet.hub.apply(web);
    fleet.hub.apply(deployment("unselected", 2));
    eventually_eq("sizes", BALANCED, || pair(fleet, WEB));

    let example = MANUAL.split("```").find_map(|block| block.strip_prefix("yaml")).unwrap();
    run(fleet.kubectl_command(&["apply", "-f", "-"]), example).success();
    await_state(fleet, "Stabilizing");
    assert_eq!(fleet.hub.get(POLICY)["spec"]["cooldownSeconds"], 1800);
    let table = fleet.kubectl(&["get", "rebalancepolicies"]).success();
    assert!(table.contains("member1 must stay Ready until"), "{table}");

    let nightly = json!({"spec": {"triggers": {"schedule": "nightly"}}});
    let refusal = fleet.hub.try_patch(POLICY, nightly).unwrap_err();
    assert!(refusal.message.contains("spec.triggers.schedule: Invalid value"), "{refusal:?}");
}

fn a_flapping_member_gets_nothing(fleet: &Fleet) {
    let steady = time(&condition(&fleet.hub.get("cluster/member1"), "Ready")["lastTransitionTime"]);
    for _ in 0..2 {
        fleet.kill("member2");
        eventually("member2 to be down", || ready(fleet)["status"] == "False");
        eventually_eq("the failover", 4, || {
            fleet.member(1).get(WEB)["status"]["readyReplicas"].clone()
        });
        fleet.start("member2");
        eventually("member2 to be back", || ready(fleet)["status"] == "True");
        // The longest window that member1 has outlasted. It grows with the machine's slowness.
        let window = Timestamp::now().duration_since(steady).as_secs();
        edit(fleet, json!({"stabilizationWindowSeconds": window}));
        eventually("the wait for member2", || {
            active(fleet)["message"].as_str().is_some_and(|it| it.starts_with("member2 must stay"))
        });
        eventually_eq("sizes", LOPSIDED, || pair(fleet, WEB));
        stays("sizes", LOPSIDED, 1, || pair(fleet, WEB));
    }
    assert_eq!(rebalancers(fleet), [] as [Value; 0]);
}

fn a_run_under_way_starts_nothing_inside_the_window(fleet: &Fleet) {
    let policy = edit(fleet, json!({"stabilizationWindowSeconds": 3600}));
    eventually("the edit to be seen", || {
        active(fleet)["observedGeneration"] == policy["metadata"]["generation"]
    });
    let owner = json!({
        "apiVersion": policy["apiVersion"], "kind": policy["kind"],
        "name": policy["metadata"]["name"], "uid": policy["metadata"]["uid"],
    });
    let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "web"});
    fleet.hub.create(json!({
        "apiVersion": "apps.karmada.io/v1alpha1",
        "kind": "WorkloadRebalancer",
        "metadata": {"name": "earlier", "ownerReferences": [owner]},
        "spec": {"workloads": [web]},
    }));
    let earlier = "workloadrebalancer/earlier";
    eventually("its status", || fleet.hub.get(earlier)["status"]["observedGeneration"] == 1);
    stays("sizes", LOPSIDED, 2, || pair(fleet, WEB));
    fleet.hub.delete(earlier);
}

fn a_trigger_survives_a_restart_and_is_served_once(fleet: &Fleet) {
    let meter = fleet.meter("app=web");
    edit(fleet, json!({"stabilizationWindowSeconds": 2, "suspend": true}));
    await_state(fleet, "Suspended");
    restart(fleet);
    edit(fleet, json!({"suspend": false}));
    eventually("a rebalancer", || !rebalancers(fleet).is_empty());
    restart(fleet);

    let run = finished_run(fleet, POLICY, "member2 recovered");
    assert_eq!((&run["message"], &run["successful"]), (&json!("1 of 1 to move"), &json!(1)));
    eventually_eq("ready pods", [2, 2], || meter.ready());
    meter.assert_never_below(4);
    assert_eq!(pair(fleet, "deployment/unselected"), [Some(2), None]);
    await_state(fleet, "Idle");
    let [only] = &rebalancers(fleet)[..] else { panic!("{:?}", rebalancers(fleet)) };
    assert_eq!(only["metadata"]["name"], run["rebalancer"]);
    assert_eq!(only["spec"]["pacing"]["maxConcurrent"], 10);
}

fn a_join_is_held_to_the_cooldown_and_the_threshold(fleet: &Fleet) {
    add_policy(fleet, "picky", "unselected", json!({"clusterJoined": true}));
    fleet.evenkeel(&["unjoin", "member2", "--delete", "--cluster-context=member2"]).success();
    eventually_eq("sizes", LOPSIDED, || pair(fleet, WEB));
    fleet.evenkeel(&["join", "member2"]).success();
    await_state(fleet, "CoolingDown");
    assert_eq!(pair(fleet, WEB), LOPSIDED);

    // Half of the replicas move, which is just enough.
    edit(fleet, json!({"cooldownSeconds": 0, "thresholdPercent": 50}));
    finished_run(fleet, POLICY, "member2 joined");
    let run = finished_run(fleet, "rebalancepolicy/picky", "member2 joined");
    assert_eq!(run["message"], "0 of 1 to move, 1 below the threshold of 51%");
    eventually_eq("sizes", BALANCED, || pair(fleet, WEB));
    assert_eq!(rebalancers(fleet).len(), 2);
}

fn the_schedule_says_why_it_moved_nothing(fleet: &Fleet) {
    let policy = "rebalancepolicy/minutely";
    let run = finished_run(fleet, policy, "the schedule");
    assert_eq!(run["message"], "no propagated workload matches the selectors");
    assert!(time(&fleet.hub.get(policy)["status"]["nextScheduleTime"]) > time(&run["startTime"]));
}

fn the_rebalancers_go_with_their_policy(fleet: &Fleet) {
    fleet.hub.delete(POLICY);
    eventually("the rebalancers to go", || rebalancers(fleet).is_empty());
}

fn add_policy(fleet: &Fleet, name: &str, deployment: &str, triggers: Value) {
    let policy = json!({
        "apiVersion": "evenkeel.io/v1alpha1",
        "kind": "RebalancePolicy",
        "metadata": {"name": name},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment}],
            "triggers": triggers,
            "stabilizationWindowSeconds": 0,
            "thresholdPercent": 51,
        },
    });
    eventually("the policy to be admitted", || fleet.hub.try_apply(&policy));
}

fn edit(fleet: &Fleet, spec: Value) -> Value {
    // The hub may still hold a connection to the webhook of a control plane that has died.
    eventually("the edit", || fleet.hub.try_patch(POLICY, json!({"spec": spec})))
}

fn restart(fleet: &Fleet) {
    fleet.kill("control-plane");
    fleet.start("control-plane");
}

fn active(fleet: &Fleet) -> Value {
    condition(&fleet.hub.get(POLICY), "Active")
}

fn await_state(fleet: &Fleet, reason: &str) {
    eventually_eq("the policy's state", json!(reason), || active(fleet)["reason"].clone());
}

fn finished_run(fleet: &Fleet, policy: &str, trigger: &str) -> Value {
    eventually(&format!("a run for {trigger}"), || {
        let run = fleet.hub.get(policy)["status"]["lastRun"].clone();
        (run["trigger"] == trigger && run["finishTime"].is_string()).then_some(run)
    })
}

fn ready(fleet: &Fleet) -> Value {
    condition(&fleet.hub.get("cluster/member2"), "Ready")
}

fn rebalancers(fleet: &Fleet) -> Vec<Value> {
    fleet.hub.list("workloadrebalancers", "")
}

fn pair(fleet: &Fleet, workload: &str) -> [Option<u64>; 2] {
    fleet.sizes(workload).try_into().unwrap()
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}
