//! The promise has no side doors: what looks up but is not, and what lowers a copy unannounced.

mod endings;

use evenkeel_lab::kubelet::STATE;
use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, deployment, eventually, eventually_eq, stays};
use crate::staging::*;

const BINDING: &str = "resourcebinding/web-deployment";

fn set_pods(fleet: &Fleet, member: usize, state: &str) {
    for pod in fleet.member(member).list("pods", "") {
        let name = format!("pod/{}", text(&pod["metadata"]["name"]));
        fleet.member(member).patch(&name, json!({"metadata": {"annotations": {STATE: state}}}));
    }
}

#[test]
fn a_new_replica_counts_only_after_the_release_delay() {
    let fleet = Fleet::shared();
    let delay =
        |time: &str| json!({"metadata": {"annotations": {"evenkeel.io/release-delay": time}}});
    run_on(&fleet, &[1], &gated("web", 2));
    fleet.hub.patch(WEB, delay("1h"));
    let meter = fleet.meter("app=web");
    fleet.hub.apply(even_policy(named(&[2])));
    bring_up(fleet.member(2), "web", 2);
    await_condition(&fleet, WEB, ["Moving", "Moving", "available (2 of them must stay"]);
    set_pods(&fleet, 2, "Unready");
    eventually_eq("ready pods", [2, 0, 0], || meter.ready());
    eventually("the hub to know", || fleet.hub.get(WEB)["status"]["availableReplicas"] == 2);

    fleet.hub.patch(WEB, delay("2s"));
    stays("sizes", copies(&[2, 2, 0]), 3, || fleet.sizes(WEB));
    set_pods(&fleet, 2, "Ready");
    await_sizes(&fleet, WEB, &[0, 2, 0]);
    meter.assert_never_below(2);
}

#[test]
fn taking_over_a_running_workload_is_a_move() {
    let fleet = Fleet::shared();
    fleet.member(1).apply(gated("web", 4));
    bring_up(fleet.member(1), "web", 4);
    let meter = fleet.meter("app=web");
    eventually_eq("ready pods", [4, 0, 0], || meter.ready());
    let meter = fleet.meter("app=web");
    let mut policy = even_policy(named(&[1, 2]));
    policy["spec"]["conflictResolution"] = json!("Overwrite");
    fleet.hub.apply(policy);
    fleet.hub.apply(gated("web", 4));
    await_condition(&fleet, WEB, ["Moving", "Moving", "member2 has 0 of 2"]);
    bring_up(fleet.member(2), "web", 2);
    await_sizes(&fleet, WEB, &[2, 2, 0]);
    meter.assert_never_below(4);

    // With nothing to wait for, a copy that was raised by hand is put back.
    fleet.member(1).patch(WEB, json!({"spec": {"replicas": 5}}));
    await_sizes(&fleet, WEB, &[2, 2, 0]);
}

#[test]
fn a_stalled_move_outlasts_the_loss_of_its_bookkeeping() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &gated("web", 2));
    let (meter, (space, donor)) = (fleet.meter("app=web"), work_for(&fleet, 1, WEB));
    fleet.hub.apply(even_policy(named(&[2])));
    let annotations = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    let emptied = json!(r#"{"from":[],"receivers":[],"since":"2026-01-01T00:00:00Z"}"#);
    let shrunk =
        json!([{"op": "replace", "path": "/spec/workload/manifests/0/spec/replicas", "value": 0}]);
    let edits: [&dyn Fn(); 7] = [
        &|| fleet.hub.delete(BINDING),
        &|| _ = fleet.hub.patch(BINDING, annotations("evenkeel.io/move", emptied.clone())),
        &|| _ = fleet.hub.patch(BINDING, annotations("evenkeel.io/move", Value::Null)),
        &|| _ = space.patch(&donor, annotations("evenkeel.io/replicas", json!("0"))),
        &|| _ = space.patch(&donor, shrunk.clone()),
        &|| {
            fleet.hub.patch(BINDING, json!({"metadata": {"finalizers": null}}));
            fleet.hub.delete(BINDING);
        },
        &|| space.delete(&donor),
    ];
    for edit in edits {
        await_condition(&fleet, WEB, ["Moving", "Moving", "member2 has 0 of 2"]);
        edit();
        stays("sizes", copies(&[2, 2, 0]), 2, || fleet.sizes(WEB));
    }
    bring_up(fleet.member(2), "web", 2);
    await_sizes(&fleet, WEB, &[0, 2, 0]);
    meter.assert_never_below(2);
}

#[test]
fn a_custom_resource_is_judged_by_its_status() {
    let fleet = Fleet::shared();
    let group = define_gadgets(&fleet, &[1, 2, 3]);
    let (object, bound) = (format!("gadget.{group}/it"), "gadget/it");
    let send_to = |member| {
        let selector = json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget"});
        fleet.hub.apply(policy_for("web", selector, json!({"clusterAffinity": named(&[member])})))
    };
    let report = |member, ready| {
        await_uid(fleet.member(member), &object);
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}});
        fleet.member(member).patch(&format!("{object}/status"), status);
    };
    send_to(1);
    fleet.hub.apply(gadget(&group, "it"));
    report(1, "True");
    eventually("its status", || {
        binding(&fleet, bound)["status"]["aggregatedStatus"][0]["status"].is_object()
    });
    send_to(2);
    await_condition(&fleet, bound, ["Moving", "Moving", "lacks the status"]);
    report(2, "False");
    stays("its holders", [1, 2], 3, || fleet.holders(&object));
    report(2, "True");
    eventually_eq("its holders", [2], || fleet.holders(&object));
}

#[test]
fn a_typo_in_a_clusters_name_removes_nothing() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1, 2], &deployment("web", 2));
    fleet.hub.apply(even_policy(json!({"clusterNames": ["member1", "membr2"]})));
    await_condition(&fleet, WEB, ["Scheduled", "UnknownCluster", r#"did you mean "member2""#]);
    assert_eq!(fleet.sizes(WEB), copies(&[1, 1, 0]));
}

#[test]
fn a_members_own_autoscaler_keeps_the_count_for_as_long_as_it_exists() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("web", 1));
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 5});
    fleet.member(1).create(json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "own"}, "spec": spec}));
    eventually("the binding to say so", || {
        binding(&fleet, WEB)["status"]["conditions"]
            .to_string()
            .contains("HorizontalPodAutoscaler own")
    });
    stays("sizes", copies(&[3, 0, 0]), 3, || fleet.sizes(WEB));
    fleet.member(1).delete("horizontalpodautoscaler/own");
    await_sizes(&fleet, WEB, &[1, 0, 0]);
}

#[test]
fn a_fight_over_a_field_shows_on_the_binding() {
    let fleet = Fleet::shared();
    fleet.hub.apply(copy_to(&["ConfigMap"], &[1]));
    fleet.hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: it}, data: {color: red}}");
    await_uid(fleet.member(1), "configmap/it");
    eventually("the fight to show", || {
        fleet.member(1).patch("configmap/it", json!({"data": {"color": "blue"}}));
        binding(&fleet, "configmap/it")["status"]["conditions"]
            .to_string()
            .contains("e2e keeps changing data.color")
    });
}

#[test]
fn a_disruption_budget_follows_the_shares() {
    let fleet = Fleet::shared();
    fleet.hub.apply(policy("web", &["Deployment", "PodDisruptionBudget"], weighted(&[1, 1, 1])));
    let spec = json!({"minAvailable": 6, "selector": {"matchLabels": {"app": "web"}}});
    fleet.hub.apply(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": spec}));
    fleet.hub.apply(deployment("web", 9));
    let each = |pointer: &str| {
        let budgets = fleet.members.iter().map(|member| member.get("poddisruptionbudget/web"));
        Vec::from_iter(budgets.map(|budget| budget.pointer(pointer).and_then(Value::as_u64)))
    };
    eventually_eq("allowed disruptions", [Some(1); 3], || each("/status/disruptionsAllowed"));
    fleet.hub.apply(policy("web", &["Deployment", "PodDisruptionBudget"], weighted(&[2, 1])));
    eventually_eq("the minimums", [Some(4), Some(2), Some(0)], || each("/spec/minAvailable"));
}

#[test]
fn a_service_follows_the_workload_of_its_policy_in_a_failover() {
    let fleet = Fleet::shared();
    let mut policy = copy_to(&["Deployment", "Service"], &[]);
    let group = |name: &str, member| json!({"affinityName": name, "clusterNames": named(&[member])["clusterNames"]});
    policy["spec"]["placement"] =
        json!({"clusterAffinities": [group("main", 1), group("spare", 2)]});
    policy["spec"]["failover"] =
        json!({"application": {"decisionConditions": {"tolerationSeconds": 3}}});
    fleet.hub.apply(policy);
    for (name, app) in [("web", "web"), ("other", "other")] {
        let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}]});
        fleet.hub.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}));
    }
    fleet.hub.apply(gated("web", 1));
    await_uid(fleet.member(2), WEB);
    eventually_eq("the Service's holders", [1, 2], || fleet.holders("service/web"));
    assert_eq!(fleet.holders("service/other"), [1]);
}
