//! Pull members. The test plays the agent, with the writes that Karmada's makes.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use evenkeel_api::keys::annotation::TEMPLATE_GENERATION;
use evenkeel_api::keys::finalizer::{PODS_ENDING, WORK};
use evenkeel_api::keys::taint::UNREACHABLE;
use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, stays};
use crate::staging::{await_condition, await_sizes, copies, even_policy, named, run_on, text};

fn holds(kind: &str) -> Value {
    json!([{"type": kind, "status": "True", "reason": "Agent", "message": "", "lastTransitionTime": "2025-01-01T00:00:00Z"}])
}

fn beat(fleet: &Fleet) {
    let now = jiff::Timestamp::now().strftime("%FT%T%.6fZ").to_string();
    fleet.hub.within("karmada-cluster").apply(json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "member2"}, "spec": {"renewTime": now},
    }));
    fleet.hub.patch("cluster/member2/status", json!({"status": {"conditions": holds("Ready")}}));
}

#[test]
fn a_move_waits_for_the_agents_report_on_its_own_step_and_a_silent_agent_is_noticed() {
    let fleet = Fleet::private(2, &["--cluster-monitor-grace-period=5s"]);
    fleet.hub.patch("cluster/member2", json!({"spec": {"syncMode": "Pull"}}));
    let (agent, stopped) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let (fleet, _until_the_end) = (&fleet, agent);
        scope.spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(500)) == Err(RecvTimeoutError::Timeout)
            {
                beat(fleet);
            }
        });
        move_half_to_the_agent(fleet);
        the_agents_pods_get_their_grace_period(fleet);
        move_half_to_the_agent(fleet);
    });

    let cluster = || fleet.hub.get("cluster/member2");
    eventually_eq("the taint", UNREACHABLE, || cluster()["spec"]["taints"][0]["key"].clone());
    assert_eq!(condition(&cluster(), "Ready")["reason"], "ClusterStatusUnknown");
    fleet.hub.delete("cluster/member2");
    eventually("the cluster to go", || cluster().is_null());
    await_sizes(&fleet, WEB, &[4, 0]);
}

fn move_half_to_the_agent(fleet: &Fleet) {
    let mut web = deployment("web", 4);
    web["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(6);
    run_on(fleet, &[1], &web);
    fleet.hub.apply(even_policy(named(&[1, 2])));
    let space = fleet.hub.within("karmada-es-member2");
    let work = eventually("the Work", || space.list("works", "").pop());
    let annotations = &work["spec"]["workload"]["manifests"][0]["metadata"]["annotations"];
    let stamp: i64 = text(&annotations[TEMPLATE_GENERATION]).parse().unwrap();
    let report = |echo: i64| {
        let identifier = json!({"ordinal": 0, "version": "v1", "kind": "Deployment", "resource": "", "name": "web"});
        let counts = json!({
            "generation": 1, "observedGeneration": 1, "resourceTemplateGeneration": echo,
            "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2,
        });
        let reports = json!([{"identifier": identifier, "status": counts, "health": "Healthy"}]);
        let status =
            json!({"status": {"conditions": holds("Applied"), "manifestStatuses": reports}});
        space.patch(&format!("work/{}/status", text(&work["metadata"]["name"])), status);
    };

    report(stamp - 1);
    await_condition(fleet, WEB, ["Moving", "Moving", "has not reported on the latest change"]);
    stays("the sizes", copies(&[4, 0]), 2, || fleet.sizes(WEB));
    report(stamp);
    await_sizes(fleet, WEB, &[2, 0]);
    await_condition(fleet, WEB, ["Moving", "Arrived", ""]);
    fleet.kubectl(&["rollout", "status", WEB, "--timeout=90s"]).success();
}

fn the_agents_pods_get_their_grace_period(fleet: &Fleet) {
    fleet.hub.apply(even_policy(named(&[1])));
    let space = fleet.hub.within("karmada-es-member2");
    let work = eventually("the Work's deletion", || {
        space.list("works", "").pop().filter(|it| it["metadata"]["deletionTimestamp"].is_string())
    });
    assert_eq!(work["metadata"]["finalizers"], json!([WORK, PODS_ENDING]));
    let work = format!("work/{}", text(&work["metadata"]["name"]));
    space.patch(&work, json!([{"op": "remove", "path": "/metadata/finalizers/0"}]));
    await_condition(fleet, WEB, ["Moving", "Moving", "its pods have 6 seconds to end"]);
    await_condition(fleet, WEB, ["Moving", "Arrived", ""]);
    assert!(!space.has(&work));
}
