//! What needs a lab of its own: restarts, outages, and flags that are off by default.

use evenkeel_lab::CONTROL_PLANE;

use super::*;
use crate::staging::stateful;

const FLAGS: &[&str] = &[
    "--events=all",
    "--feature-gates=PropagationPolicyPreemption=true",
    "--cluster-status-update-frequency=1s",
    "--cluster-failure-threshold=2s",
    "--cluster-success-threshold=1s",
];
const DATABASE: &str = "statefulset/db";

#[test]
fn status_and_claims_stay_true_through_restarts_and_outages() {
    let fleet = Fleet::private(2, FLAGS);
    let earlier_writes = writes(&fleet, "member1");
    preemption_follows_priorities(&fleet);
    // The member fills in this container's defaults, so its object differs from the manifest.
    let sidecar = json!({"name": "sidecar", "image": "registry.invalid/sidecar:1"});
    let added = plaintext("add", "/spec/template/spec/containers/-", sidecar);
    let selectors = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}]});
    fleet.hub.apply(with(override_policy("sidecar", json!([{"overriders": added}])), selectors));
    let divided = even_policy(named(&[1, 2]))["spec"]["placement"].take();
    fleet.hub.apply(policy("web", &["Deployment", "StatefulSet"], divided));
    fleet.hub.apply(deployment("web", 2));
    fleet.hub.apply(stateful(deployment("db", 2)));
    for workload in [WEB, DATABASE] {
        await_field(&fleet.hub, workload, "/status/availableReplicas", 2);
    }
    successes_are_told(&fleet);
    a_restart_catches_up_and_does_nothing_else(&fleet, earlier_writes);
    the_observed_generation_waits_for_every_member(&fleet);
    a_silent_members_status_is_marked_stale(&fleet);
}

fn preemption_follows_priorities(fleet: &Fleet) {
    let prized = "configmap/prized";
    let rival = |name, member, priority: i32| {
        let selectors = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "prized"}]);
        let spec =
            json!({"resourceSelectors": selectors, "priority": priority, "preemption": "Always"});
        fleet.hub.apply(with(copy_policy(name, &[member]), spec));
    };
    fleet.hub.apply(config_map("prized", "1"));
    rival("low", 1, 1);
    await_holders(fleet, prized, &[1]);
    rival("high", 2, 2);
    await_holders(fleet, prized, &[2]);
    let taken = "high has taken it from PropagationPolicy low";
    await_event(fleet, ["ConfigMap", "PreemptPolicySucceed", taken]);
    rival("high", 2, 0);
    await_holders(fleet, prized, &[1]);
}

fn successes_are_told(fleet: &Fleet) {
    let steps =
        ["ApplyPolicy", "ScheduleBinding", "ApplyOverridePolicy", "Sync", "AggregateStatus"];
    for step in steps {
        await_event(fleet, ["Deployment", &format!("{step}Succeed"), "Normal"]);
    }
    await_event(fleet, ["ResourceBinding", "SyncWorkSucceed", "Normal"]);
    eventually("an event on a Work", || {
        let events = fleet.hub.within("karmada-es-member1").list("events.", "");
        events.iter().any(|event| event["reason"] == "InterpretHealthSucceed")
    });
}

fn a_restart_catches_up_and_does_nothing_else(fleet: &Fleet, earlier_writes: u64) {
    let lazy = |members| {
        let selector = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name});
        let selectors = ["older", "newer", "doomed"].map(selector);
        let spec = json!({"activationPreference": "Lazy", "resourceSelectors": selectors});
        fleet.hub.apply(with(copy_policy("lazy", members), spec));
    };
    fleet.hub.apply(config_map("older", "1"));
    lazy(&[1]);
    for name in ["newer", "doomed"] {
        fleet.hub.apply(config_map(name, "1"));
        await_holders(fleet, &format!("configmap/{name}"), &[1]);
    }
    await_claim(fleet, "configmap/older", Some("lazy"));
    lazy(&[2]);
    let protected = json!({"resourcetemplate.karmada.io/deletion-protected": "Always"});
    fleet.hub.patch("configmap/older", json!({"metadata": {"labels": protected}}));

    fleet.kill(CONTROL_PLANE);
    assert!(fleet.hub.try_delete("configmap/older").is_err());
    fleet.hub.delete("configmap/doomed");
    let unready = json!({"metadata": {"annotations": {evenkeel_lab::kubelet::STATE: "Unready"}}});
    fleet.member(2).patch("pod/db-0", unready);
    await_field(fleet.member(2), DATABASE, "/status/availableReplicas", 0);
    let before = writes(fleet, "member1");
    assert!(before > earlier_writes);

    fleet.start(CONTROL_PLANE);
    await_field(&fleet.hub, DATABASE, "/status/availableReplicas", 1);
    await_holders(fleet, "configmap/doomed", &[]);
    stays("member1's writes and the lazy copies", (before, vec![1], vec![]), 3, || {
        let [newer, older] = ["configmap/newer", "configmap/older"].map(|it| fleet.holders(it));
        (writes(fleet, "member1"), newer, older)
    });
}

/// How often a workload has been created or replaced, even by a write that changed nothing.
fn writes(fleet: &Fleet, member: &str) -> u64 {
    fleet.requests_where(member, |labels| {
        let has = |either: [&str; 2]| either.iter().any(|label| labels.contains(label));
        labels.contains(r#"subresource="""#)
            && has([r#"resource="deployments""#, r#"resource="statefulsets""#])
            && has([r#"verb="POST""#, r#"verb="PUT""#])
    })
}

fn the_observed_generation_waits_for_every_member(fleet: &Fleet) {
    fleet.stop("member2-controllers");
    let image = "/spec/template/spec/containers/0/image";
    let change = json!([{"op": "replace", "path": image, "value": "registry.invalid/app:2"}]);
    let observed = || [WEB, DATABASE].map(|it| field(&fleet.hub, it, "/status/observedGeneration"));
    let before = observed();
    let edited = [WEB, DATABASE].map(|workload| {
        let generation = fleet.hub.patch(workload, change.clone())["metadata"]["generation"].take();
        await_field(fleet.member(2), workload, image, "registry.invalid/app:2");
        generation
    });
    stays("the observed generations", before, 3, observed);
    fleet.start("member2-controllers");
    eventually_eq("the observed generations", edited, observed);
}

fn a_silent_members_status_is_marked_stale(fleet: &Fleet) {
    fleet.stop("member2");
    await_condition(fleet, WEB, ["StatusStale", "MemberUnreachable", "member2"]);
    assert_eq!(binding(fleet, WEB)["status"]["aggregatedStatus"][1]["health"], "Unknown");
    fleet.start("member2");
    eventually("the mark to go", || condition(&binding(fleet, WEB), "StatusStale").is_null());
}
