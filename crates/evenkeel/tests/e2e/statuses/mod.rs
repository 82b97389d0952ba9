//! What the hub and the commands say of a workload is true.

mod helm;
mod tools;
mod versions;

use serde_json::{Value, json};

use crate::commands::{assert_says, squeeze, words};
use crate::harness::{
    Fleet, Output, Replica, WEB, condition, deployment, eventually, eventually_eq,
};
use crate::staging::{
    await_condition, binding, events, named, policy, policy_for, run_on, stateful,
};

const SETTINGS: &str = "configmap/settings";
const NO_LEADER: &str = "no control plane leads";

fn run(fleet: &Fleet, line: &str) -> Output {
    fleet.evenkeel(&words(&format!("{line} -n {}", fleet.namespace)))
}

fn on_member1() -> Value {
    json!({"clusterAffinity": named(&[1])})
}

fn send_settings(fleet: &Fleet) {
    fleet.hub.apply(policy("maps", &["ConfigMap"], on_member1()));
    fleet
        .hub
        .apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: a}}");
    await_condition(fleet, SETTINGS, ["FullyApplied", "FullyAppliedSuccess", ""]);
}

#[test]
fn an_edit_that_no_policy_sends_is_not_fully_applied() {
    let fleet = Fleet::shared();
    send_settings(&fleet);
    fleet.hub.patch("propagationpolicy/maps", json!({"spec": {"dependentOverrides": ["absent"]}}));
    eventually("the wait", || !events(&fleet, "ConfigMap", "ApplyPolicyFailed").is_empty());
    fleet.hub.patch(SETTINGS, json!({"data": {"mode": "b"}}));
    await_condition(
        &fleet,
        SETTINGS,
        ["FullyApplied", "FullyAppliedFailed", "no policy is in force"],
    );

    fleet.hub.patch("propagationpolicy/maps", json!({"spec": {"dependentOverrides": null}}));
    await_condition(&fleet, SETTINGS, ["FullyApplied", "FullyAppliedSuccess", ""]);
    assert_eq!(fleet.member(1).get(SETTINGS)["data"]["mode"], "b");
}

#[test]
fn a_finalizer_that_holds_a_deletion_is_named() {
    const HOLD: &str = "example.com/archive";
    let fleet = Fleet::shared();
    send_settings(&fleet);
    fleet.hub.patch(SETTINGS, json!({"metadata": {"finalizers": [HOLD]}}));
    fleet.hub.delete(SETTINGS);
    await_condition(&fleet, SETTINGS, ["DeletionHeld", "Finalizer", HOLD]);
    eventually("an event", || events(&fleet, "ConfigMap", "DeletionHeld").concat().contains(HOLD));
    for command in ["get", "explain"] {
        assert_says(&run(&fleet, &format!("{command} {SETTINGS}")).success(), &["Deleting", HOLD]);
    }
    fleet.hub.patch(SETTINGS, json!({"metadata": {"finalizers": null}}));
    fleet.member(1).try_patch(SETTINGS, json!({"metadata": {"finalizers": null}})).ok();
}

#[test]
fn a_revision_that_cannot_start_is_not_ready_and_says_why() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("web", 2));
    let release = |image: &str| {
        let path = "/spec/template/spec/containers/0/image";
        fleet.hub.patch(WEB, json!([{"op": "replace", "path": path, "value": image}]));
    };
    release("registry.invalid/never:2");
    await_reason(&fleet, WEB, "in member1: ");
    assert_says(&run(&fleet, "get deploy/web").success(), &["2/2 NotReady", "never:2"]);
    assert_says(&run(&fleet, "explain deploy/web").success(), &["is NotReady", "never:2"]);

    release("registry.invalid/app:3");
    eventually("the reason to go", || condition(&binding(&fleet, WEB), "PodsStarting").is_null());
    eventually("Ready", || run(&fleet, "get deploy/web").success().contains(" Ready"));
}

#[test]
fn a_workload_at_zero_is_ready_and_current() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1, 2], &deployment("web", 2));
    let mut stopped = fleet.hub.patch(WEB, json!({"spec": {"replicas": 0}}));
    eventually_eq("the observed generation", stopped["metadata"]["generation"].take(), || {
        fleet.hub.get(WEB)["status"]["observedGeneration"].take()
    });
    await_condition(&fleet, WEB, ["FullyApplied", "FullyAppliedSuccess", ""]);
    eventually("Ready", || squeeze(&run(&fleet, "get deploy/web").success()).contains("0/0 Ready"));
}

#[test]
fn every_kind_that_runs_pods_says_why_they_cannot_start() {
    let fleet = Fleet::shared();
    let mut spec = deployment("task", 1)["spec"].take();
    spec["template"]["spec"]["containers"][0]["image"] = json!("registry.invalid/never:1");
    let mut once = spec["template"]["spec"].clone();
    once["restartPolicy"] = json!("Never");
    let kinds = [
        (
            "apps/v1",
            "DaemonSet",
            json!({"selector": spec["selector"], "template": spec["template"]}),
        ),
        ("batch/v1", "Job", json!({"template": {"spec": once}})),
        ("v1", "Pod", once),
    ];
    for (version, kind, spec) in &kinds {
        let selector = json!({"apiVersion": version, "kind": kind});
        fleet.hub.apply(policy_for(&kind.to_lowercase(), selector, on_member1()));
        fleet.hub.apply(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "task"}, "spec": spec}));
    }
    for (_, kind, _) in kinds {
        await_reason(&fleet, &format!("{}/task", kind.to_lowercase()), "never:1");
    }
}

#[track_caller]
fn await_reason(fleet: &Fleet, workload: &str, words: &str) {
    eventually("the member's reason", || {
        condition(&binding(fleet, workload), "PodsStarting")["message"].to_string().contains(words)
    });
}

#[test]
fn nothing_is_believed_of_a_member_or_a_control_plane_that_is_down() {
    const QUICK: [&str; 4] = [
        "--cluster-status-update-frequency=1s",
        "--cluster-failure-threshold=2s",
        "--leader-elect-lease-duration=6s",
        "--leader-elect-renew-deadline=5s",
    ];
    let fleet = Fleet::private(2, &QUICK);
    let workloads = [WEB, "statefulset/store"];
    let is_rolled_out =
        |it| fleet.kubectl(&["rollout", "status", it, "--timeout=2s"]).code == Some(0);
    run_on(&fleet, &[1, 2], &deployment("web", 4));
    let store = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "store"});
    fleet.hub.apply(policy_for("store", store, json!({})));
    fleet.hub.apply(stateful(deployment("store", 2)));
    eventually_eq("the rollouts", [true; 2], || workloads.map(is_rolled_out));
    assert_eq!(run(&fleet, "get").stderr, "");

    fleet.kill("member2");
    let ready = || workloads.map(|it| fleet.hub.get(it)["status"]["readyReplicas"].take());
    eventually_eq("ready replicas", [json!(2), Value::Null], ready);
    assert_eq!(workloads.map(is_rolled_out), [false; 2]);

    fleet.kill("control-plane");
    eventually("a warning", || run(&fleet, "get").stderr.contains(NO_LEADER));
    let explained = run(&fleet, "explain deploy/web");
    assert_says(&explained.success(), &["2 of 4 ready"]);
    assert_says(&explained.stderr, &[NO_LEADER]);

    let flags = ["--leader-elect=false", "--duplicated-status=Sum"];
    let _unelected = Replica::start(&fleet, 1, &fleet.lab.kubeconfig(), &flags);
    eventually_eq("the warnings", "", || run(&fleet, "get").stderr);
    eventually_eq("the sums", [2, 2], ready);
    assert_eq!(workloads.map(is_rolled_out), [false; 2]);
}
