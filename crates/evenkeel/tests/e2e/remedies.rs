//! What other tools are told about the members: Remedies' actions, and ClusterProfiles.
//!
//! ClusterProfile gets a CRD that takes anything. `EVENKEEL_TEST_PROFILE_CRD` may name a file with its
//! project's own.

use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, each, eventually, eventually_eq, example};
use crate::staging::{binding, run_on};

const PROFILES: &str = "clusterprofiles.multicluster.x-k8s.io";

pub(crate) fn define_profiles(fleet: &Fleet) {
    if let Ok(file) = std::env::var("EVENKEEL_TEST_PROFILE_CRD") {
        return drop(fleet.hub.apply(std::fs::read_to_string(file).unwrap()));
    }
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let names = json!({"kind": "ClusterProfile", "plural": "clusterprofiles"});
    fleet.hub.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": PROFILES},
        "spec": {"group": "multicluster.x-k8s.io", "scope": "Namespaced", "names": names, "versions": [version]},
    }));
}

#[test]
fn remedies_and_profiles_follow_the_members() {
    let fleet = Fleet::pulling(2, &[2]);
    the_manuals_remedy_diverts_traffic_and_never_all_of_it(&fleet);
    profiles_come_with_their_definition_and_hold_no_credential(&fleet);
}

fn the_manuals_remedy_diverts_traffic_and_never_all_of_it(fleet: &Fleet) {
    const DNS: &str = "ServiceDomainNameResolutionReady";
    run_on(fleet, &[1, 2], &deployment("web", 4));
    fleet.hub.apply(example("reference/remedies-and-profiles.md", 0));
    let clusters = ["cluster/member1", "cluster/member2"];
    let fail = |cluster: &str| {
        let failed = json!({"type": DNS, "status": "False", "reason": "Timeout", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
        fleet.hub.patch(
            &format!("{cluster}/status"),
            json!([{"op": "add", "path": "/status/conditions/-", "value": failed}]),
        );
    };
    let await_state = |actions: Value, weights: Value| {
        eventually_eq("the actions", actions, || {
            json!(clusters.map(|it| fleet.hub.get(it)["status"]["remedyActions"].take()))
        });
        eventually_eq("the weights", weights, || {
            json!(each(&binding(fleet, WEB)["status"]["weights"], "weight"))
        });
    };
    fail(clusters[1]);
    await_state(json!([null, ["TrafficControl"]]), json!([2, 0]));
    assert!(fleet.evenkeel(&["get", "clusters"]).success().contains("Ready,TrafficControl"));
    fleet.hub.patch("cluster/member2/status", json!({"status": {"remedyActions": ["Stale"]}}));
    fail(clusters[0]);
    await_state(json!([["TrafficControl"], ["TrafficControl"]]), json!([2, 2]));
    fleet
        .hub
        .patch("remedy/dns", json!({"spec": {"clusterAffinity": {"clusterNames": ["member1"]}}}));
    await_state(json!([["TrafficControl"], null]), json!([0, 2]));
    fleet.hub.delete("remedy/dns");
    await_state(json!([null, null]), json!([2, 2]));
}

fn profiles_come_with_their_definition_and_hold_no_credential(fleet: &Fleet) {
    define_profiles(fleet);
    let system = fleet.hub.within("karmada-system");
    let profile = |name: &str| system.get(&format!("clusterprofile/{name}"));
    for name in ["member1", "member2"] {
        eventually_eq("its health", json!("True"), || {
            condition(&profile(name), "ControlPlaneHealthy")["status"].take()
        });
    }
    let member1 = fleet.hub.get("cluster/member1");
    let reference = &member1["spec"]["secretRef"];
    let secret = fleet
        .hub
        .within(reference["namespace"].as_str().unwrap())
        .get(&format!("secret/{}", reference["name"].as_str().unwrap()));
    let access = json!({"server": member1["spec"]["apiEndpoint"], "certificate-authority-data": secret["data"]["caBundle"]});
    assert_eq!(
        profile("member1")["status"]["accessProviders"],
        json!([{"name": "evenkeel", "cluster": access}])
    );
    assert_eq!(
        profile("member1")["status"]["version"]["kubernetes"],
        member1["status"]["kubernetesVersion"]
    );
    assert_eq!(profile("member2")["status"]["accessProviders"], Value::Null);

    let managed_by = |name: &str, manager: &str| {
        json!({
            "apiVersion": "multicluster.x-k8s.io/v1alpha1", "kind": "ClusterProfile",
            "metadata": {"name": name}, "spec": {"clusterManager": {"name": manager}},
        })
    };
    let theirs = system.create(managed_by("theirs", "another"));
    system.create(managed_by("left", "evenkeel"));
    fleet.hub.patch("cluster/member1", json!({"metadata": {"labels": {"tier": "gold"}}}));
    eventually("the label", || profile("member1")["metadata"]["labels"]["tier"] == "gold");
    eventually("the profile of no member to go", || profile("left").is_null());
    fleet.hub.delete("cluster/member1");
    eventually("the profile to go with its member", || profile("member1").is_null());
    assert_eq!(profile("theirs"), theirs);
}
