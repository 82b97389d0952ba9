//! A kind that has no rules but its `scale` subresource.

use evenkeel_api::keys::label::RETAIN_REPLICAS;
use serde_json::{Value, json};

use super::Gadgets;
use crate::harness::{condition, deployment, eventually, eventually_eq, example, stays};

fn of_the_manual() -> Gadgets {
    Gadgets::defined_by(&example("reference/customizations.md", 0))
}

impl Gadgets {
    fn gain_scale_subresource(&self) {
        let paths = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
        self.fleet.hub.patch(
            &format!("customresourcedefinition/gadgets.{}", self.group),
            json!([{"op": "add", "path": "/spec/versions/0/subresources/scale", "value": paths}]),
        );
    }
}

#[test]
fn it_is_divided_and_summed_and_moves_only_as_replicas_get_ready() {
    let gadgets = of_the_manual();
    let fleet = &gadgets.fleet;
    assert_eq!(gadgets.warnings(), "");
    fleet.hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
    gadgets.divide_over(&["member1", "member2"]);
    let container = json!({
        "resources": {"requests": {"cpu": "10m"}}, "envFrom": [{"configMapRef": {"name": "settings"}}],
    });
    gadgets.apply(json!({"size": 6, "template": {"spec": {"containers": [container]}}}));
    eventually_eq("sizes", [3, 3, 0], || gadgets.sizes());
    assert_eq!(fleet.holders("configmap/settings"), [1, 2]);
    assert_eq!(gadgets.binding()["spec"]["replicaRequirements"]["resourceRequest"]["cpu"], "10m");

    // Replicas that merely exist are not ready.
    gadgets.report(1, json!({"size": 3, "readyReplicas": 3}));
    gadgets.report(2, json!({"size": 3}));
    eventually_eq("health", json!(["Healthy", "Unknown"]), || gadgets.health());
    eventually_eq("the sum", json!({"size": 6, "readyReplicas": 3}), || {
        gadgets.template()["status"].clone()
    });
    let explained = gadgets.printed_by("explain");
    assert!(explained.contains("is NotReady, with 3 of 6 ready"), "{explained}");
    assert!(
        explained.contains("scale subresource InterpretReplica, ReviseReplica,"),
        "{explained}"
    );
    assert_eq!(condition(&gadgets.binding(), "Divided"), Value::Null);
    gadgets.printed_by("diff");

    gadgets.report(2, json!({"readyReplicas": 3}));
    gadgets.divide_over(&["member2"]);
    eventually_eq("sizes", [3, 6, 0], || gadgets.sizes());
    gadgets.report(2, json!({"size": 6}));
    gadgets.await_condition("Moving", "member2 has 3 of 6 available");
    stays("sizes", [3, 6, 0], 1, || gadgets.sizes());
    gadgets.report(2, json!({"readyReplicas": 4}));
    eventually_eq("sizes", [2, 6, 0], || gadgets.sizes());
    gadgets.report(2, json!({"readyReplicas": 6}));
    eventually_eq("sizes", [0, 6, 0], || gadgets.sizes());
}

#[test]
fn where_the_status_counts_no_ready_replicas_the_selected_pods_do() {
    let gadgets = of_the_manual();
    gadgets.divide_over(&["member1", "member2"]);
    gadgets.apply(json!({"size": 4}));
    eventually_eq("sizes", [2, 2, 0], || gadgets.sizes());
    for (member, pods) in [(1, 2), (2, 1)] {
        gadgets.fleet.member(member).apply(deployment("pods", pods));
        gadgets.report(member, json!({"size": 2, "selector": "app=pods"}));
    }
    eventually_eq("health", json!(["Healthy", "Unhealthy"]), || gadgets.health());
    gadgets.fleet.member(2).apply(deployment("pods", 2));
    eventually_eq("health", json!(["Healthy", "Healthy"]), || gadgets.health());
}

#[test]
fn what_runs_whole_keeps_its_replicas_when_its_kind_gains_the_subresource() {
    let gadgets = Gadgets::new(json!({"status": {}}));
    assert!(gadgets.warnings().contains("cannot be divided"));
    gadgets.divide_over(&["member1", "member2"]);
    gadgets.apply(json!({"size": 3}));
    eventually_eq("sizes", [3, 3, 0], || gadgets.sizes());

    gadgets.gain_scale_subresource();
    gadgets.await_condition("Divided", "set spec.size to 6");
    eventually("every copy to be sent anew", || {
        condition(&gadgets.binding(), "FullyApplied")["status"] == "True"
            && gadgets.health() == json!(["Unhealthy", "Unhealthy"])
    });
    for member in [1, 2] {
        assert_eq!(gadgets.fleet.member(member).get(&gadgets.path)["metadata"]["generation"], 1);
    }

    for (size, sizes) in [(8, [4, 4, 0]), (0, [0, 0, 0]), (2, [1, 1, 0])] {
        gadgets.apply(json!({"size": size}));
        eventually_eq("sizes", sizes, || gadgets.sizes());
    }
    eventually_eq("Divided", Value::Null, || condition(&gadgets.binding(), "Divided"));
}

#[test]
fn what_its_autoscalers_added_outlasts_them() {
    let gadgets = of_the_manual();
    let fleet = &gadgets.fleet;
    gadgets.divide_over(&["member1", "member2"]);
    gadgets.apply(json!({"size": 4}));
    let retain = |value: Value| json!({"metadata": {"labels": {RETAIN_REPLICAS: value}}});
    fleet.hub.patch(&gadgets.path, retain("true".into()));
    for member in [1, 2] {
        let label = || {
            fleet.member(member).get(&gadgets.path)["metadata"]["labels"][RETAIN_REPLICAS].take()
        };
        eventually_eq("the label", json!("true"), label);
        fleet.member(member).patch(&gadgets.path, json!({"spec": {"size": 10}}));
        gadgets.report(member, json!({"size": 10, "readyReplicas": 10}));
    }
    eventually_eq("the total", json!(20), || gadgets.template()["spec"]["size"].take());
    fleet.hub.patch(&gadgets.path, retain(Value::Null));
    eventually("the label to go", || {
        fleet.member(1).get(&gadgets.path)["metadata"]["labels"][RETAIN_REPLICAS].is_null()
    });
    stays("sizes", [10, 10, 0], 1, || gadgets.sizes());
}

#[test]
fn what_holds_data_goes_whole_to_one_cluster_with_its_needs_and_is_charged() {
    let gadgets = of_the_manual();
    let fleet = &gadgets.fleet;
    fleet.hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
    fleet.hub.apply(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "FederatedResourceQuota",
        "metadata": {"name": "team"}, "spec": {"overall": {"cpu": "1"}},
    }));
    let used = || fleet.hub.get("federatedresourcequotas/team")["status"]["overallUsed"].take();
    gadgets.divide_over(&["member1", "member2"]);
    let container = json!({
        "name": "db", "resources": {"requests": {"cpu": "10m"}},
        "envFrom": [{"configMapRef": {"name": "settings"}}],
    });
    gadgets.apply(json!({
        "size": 3, "storage": {"size": "1Gi"}, "template": {"spec": {"containers": [container]}},
    }));
    gadgets.await_condition("Divided", "it goes whole to one cluster");
    eventually_eq("the total", 3, || gadgets.sizes().iter().sum::<u64>());
    assert_eq!(fleet.holders(&gadgets.path).len(), 1);
    eventually_eq("its ConfigMap", fleet.holders(&gadgets.path), || {
        fleet.holders("configmap/settings")
    });
    eventually_eq("the charge", json!({"cpu": "30m"}), used);
}

#[test]
fn what_holds_data_in_several_clusters_stays_whole_in_each() {
    let gadgets = Gadgets::new(json!({"status": {}}));
    gadgets.divide_over(&["member1", "member2"]);
    gadgets.apply(json!({"size": 3, "storage": {"size": "1Gi"}}));
    eventually_eq("sizes", [3, 3, 0], || gadgets.sizes());
    gadgets.gain_scale_subresource();
    gadgets.await_condition("Divided", "every cluster gets a whole copy: it has persistent claims");
    gadgets.apply(json!({"size": 1, "storage": {"size": "1Gi"}}));
    eventually_eq("sizes", [1, 1, 0], || gadgets.sizes());
}
