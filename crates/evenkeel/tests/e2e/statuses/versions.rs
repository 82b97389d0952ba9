//! The oldest Kubernetes that is supported, as a hub and as a member, beside the newest.

use evenkeel_lab::{CONTROL_PLANE, HUB};
use serde_json::json;

use crate::commands::words;
use crate::harness::{Fleet, WEB, deployment, eventually, eventually_eq, stays};
use crate::staging::{await_sizes, deployments_named, named, policy_for, weighted};

const KINDS: &str = include_str!("charts/shop/templates/kinds.yaml");
const OLDEST: &str = "v1.30.";
const PASSES: &str = r#"workqueue_work_duration_seconds_count{name="binding"}"#;

#[test]
#[ignore = "downloads a second Kubernetes"]
fn the_oldest_hub_serves_old_and_new_members() {
    serves(&Fleet::with_oldest(2, &[HUB, "member1"]), [true, true, false]);
}

#[test]
#[ignore = "downloads a second Kubernetes"]
fn the_newest_hub_serves_old_and_new_members() {
    serves(&Fleet::with_oldest(2, &["member1"]), [false, true, false]);
}

fn serves(fleet: &Fleet, are_oldest: [bool; 3]) {
    let is_oldest = |cluster| {
        fleet.kubectl(&["--context", cluster, "get", "--raw=/version"]).success().contains(OLDEST)
    };
    assert_eq!([HUB, "member1", "member2"].map(is_oldest), are_oldest);
    a_workload_moves_there_and_back(fleet);
    a_release_ends(fleet);
    every_kind_reports(fleet);
    a_restart_writes_nothing(fleet);
    a_job_fails(fleet);
}

fn succeeds(fleet: &Fleet, line: &str) {
    fleet.kubectl(&words(&format!("{line} --timeout=90s"))).success();
}

fn a_workload_moves_there_and_back(fleet: &Fleet) {
    let place = |member| {
        let mut placement = weighted(&[1, 1]);
        placement["clusterAffinity"] = named(&[member]);
        fleet.hub.apply(policy_for("web", deployments_named("web"), placement));
    };
    place(1);
    fleet.hub.apply(deployment("web", 2));
    succeeds(fleet, "rollout status deployment/web");
    let meter = fleet.meter("app=web");
    for (member, sizes, ready) in [(2, [0, 2], [0, 2]), (1, [2, 0], [2, 0])] {
        place(member);
        await_sizes(fleet, WEB, &sizes);
        eventually_eq("ready pods", ready, || meter.ready());
    }
    meter.assert_never_below(2);
}

/// An old hub serves a null in each pod template, which must not pass for an edit.
fn a_release_ends(fleet: &Fleet) {
    fleet.hub.apply(policy_for("web", deployments_named("web"), weighted(&[1, 1])));
    await_sizes(fleet, WEB, &[1, 1]);
    let strategy = json!({"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}});
    fleet.hub.patch(WEB, json!({"spec": {"strategy": strategy}}));
    fleet.kubectl(&["rollout", "restart", WEB]).success();
    fleet.evenkeel(&["rollout", "status", WEB, "--timeout=90s"]).success();
    succeeds(fleet, "rollout status deployment/web");
}

fn every_kind_reports(fleet: &Fleet) {
    fleet.hub.apply(KINDS);
    for (member, ip) in fleet.members.iter().zip(["192.0.2.1", "192.0.2.2"]) {
        eventually("the Service", || member.has("service/store"));
        member.patch(
            "service/store/status",
            json!({"status": {"loadBalancer": {"ingress": [{"ip": ip}]}}}),
        );
    }
    for line in [
        "rollout status deployment/scaled",
        "rollout status statefulset/store",
        "rollout status daemonset/agent",
        "wait replicaset/cache --for=jsonpath={.status.fullyLabeledReplicas}=1",
        "wait job/seed --for=condition=Complete",
        "wait pod/probe --for=condition=Ready",
        "wait service/store --for=jsonpath={.status.loadBalancer.ingress[1].ip}=192.0.2.2",
        "wait pdb/store --for=condition=DisruptionAllowed",
        "wait hpa/scaled --for=condition=AbleToScale",
    ] {
        succeeds(fleet, line);
    }
    await_sizes(fleet, "deployment/scaled", &[2, 2]);
    eventually("every binding to be current", || {
        let bindings = json!(fleet.hub.list("resourcebindings", "")).to_string();
        !bindings.contains(r#""Reconciling""#) && !bindings.contains(r#""Stalled""#)
    });
}

/// A field that a server drops or fills in would be written again in every pass.
fn a_restart_writes_nothing(fleet: &Fleet) {
    let is_template_write = |series: &str| {
        let kinds = "deployments statefulsets replicasets daemonsets jobs pods services \
                     poddisruptionbudgets horizontalpodautoscalers";
        ["PUT", "PATCH", "APPLY"].iter().any(|verb| series.contains(&format!(r#"verb="{verb}""#)))
            && words(kinds).iter().any(|kind| series.contains(&format!(r#"resource="{kind}""#)))
    };
    // A member's own controllers write only statuses here.
    let writes = || {
        [HUB, "member1", "member2"].map(|server| {
            fleet.requests_where(server, |it| {
                is_template_write(it) && (server == HUB || it.contains(r#"subresource="""#))
            })
        })
    };
    succeeds(fleet, "wait hpa/scaled --for=jsonpath={.status.currentReplicas}=4");
    fleet.kill(CONTROL_PLANE);
    let before = writes();
    assert!(before[0] > 0);
    fleet.start(CONTROL_PLANE);
    eventually("a pass over each object", || fleet.metric(PASSES) >= Some(10.0));
    stays("the counts of writes", before, 3, writes);
}

fn a_job_fails(fleet: &Fleet) {
    let mut template = deployment("doomed", 1)["spec"]["template"].take();
    template["metadata"]["annotations"][evenkeel_lab::kubelet::STATE] = json!("Failed");
    template["spec"]["restartPolicy"] = json!("Never");
    let spec = json!({"backoffLimit": 0, "template": template});
    fleet.hub.apply(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "doomed"}, "spec": spec}));
    succeeds(fleet, "wait job/doomed --for=condition=Failed");
}
