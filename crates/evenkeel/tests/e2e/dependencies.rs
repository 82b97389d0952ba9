//! `propagateDeps`: what a workload refers to follows it.

use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, stays};
use crate::staging::{await_condition, events, policy_with};

/// A policy that sends a Deployment, and what it needs, to one member.
fn with_dependencies(name: &str, member: &str) -> Value {
    let placement = json!({"clusterAffinity": {"clusterNames": [member]}});
    policy_with(name, json!({"propagateDeps": true, "placement": placement}))
}

fn configured(name: &str) -> Value {
    let mut workload = deployment(name, 2);
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    workload
}

fn settings(colour: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"colour": colour}})
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

#[test]
fn a_dependency_arrives_before_the_first_new_replica_and_leaves_after_the_last_old_one() {
    let fleet = Fleet::shared();
    for object in [settings("red"), configured("web"), with_dependencies("web", "member1")] {
        fleet.hub.apply(object);
    }
    let meter = fleet.meter("app=web");
    eventually_eq("ready pods", [2, 0, 0], || meter.ready());
    let broken = "
        apiVersion: policy.karmada.io/v1alpha1
        kind: OverridePolicy
        metadata: {name: broken}
        spec:
          resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
          overrideRules:
          - targetCluster: {clusterNames: [member2]}
            overriders: {imageOverrider: [{component: Tag, operator: replace, value: never}]}";
    fleet.hub.apply(broken);
    fleet.hub.apply(with_dependencies("web", "member2"));

    // The lab has one etcd, so versions order what happens.
    let pod = eventually("a new pod", || fleet.member(2).list("pods", "app=web").pop());
    assert!(version(&fleet.member(2).get("configmap/settings")) < version(&pod));
    stays("its holders", [1, 2], 2, || fleet.holders("configmap/settings"));

    fleet.hub.delete("overridepolicy/broken");
    eventually("it to leave", || !fleet.member(1).has("configmap/settings"));
    assert_eq!(fleet.holders(WEB), [2]);
}

#[test]
fn a_shared_dependency_stays_while_any_parent_needs_it() {
    let fleet = Fleet::shared();
    fleet.hub.apply(settings("red"));
    for (name, member) in [("web", "member1"), ("api", "member1"), ("batch", "member3")] {
        fleet.hub.apply(configured(name));
        fleet.hub.apply(with_dependencies(name, member));
    }
    let parents = || {
        fleet.hub.get("resourcebinding/settings-configmap")["spec"]["requiredBy"]
            .as_array()
            .map(Vec::len)
    };
    eventually_eq("its parents", Some(3), parents);
    eventually_eq("its holders", [1, 3], || fleet.holders("configmap/settings"));
    let uid = || fleet.member(1).get("configmap/settings")["metadata"]["uid"].clone();
    let first = uid();

    fleet.hub.delete(WEB);
    fleet.hub.patch("propagationpolicy/batch", json!({"spec": {"propagateDeps": false}}));
    eventually_eq("its parents", Some(1), parents);
    await_condition(&fleet, "configmap/settings", ["Kept", "CopyLeft", "left in member3"]);
    fleet.hub.delete("deployment/batch");
    eventually_eq("its holders", [1], || fleet.holders("configmap/settings"));
    assert_eq!(uid(), first);

    fleet.hub.apply(deployment("api", 2));
    eventually_eq("its holders", [0; 0], || fleet.holders("configmap/settings"));
}

#[test]
fn a_missing_dependency_is_reported_and_picked_up() {
    let fleet = Fleet::shared();
    fleet.hub.apply(configured("web"));
    fleet.hub.apply(with_dependencies("web", "member1"));
    let found = || condition(&fleet.hub.get("resourcebinding/web-deployment"), "DependenciesFound");
    eventually("the report", || {
        found()["message"].as_str().is_some_and(|text| text.contains("ConfigMap settings"))
    });
    eventually("the workload, all the same", || fleet.member(1).has(WEB));

    fleet.hub.apply(settings("red"));
    eventually("it to arrive", || fleet.member(1).has("configmap/settings"));
    eventually("the report to go", || found().is_null());
}

#[test]
fn all_events_tell_of_a_dependency_only_once_it_follows() {
    let fleet = Fleet::private(1, &["--events=all"]);
    fleet.hub.apply(configured("web"));
    fleet.hub.apply(with_dependencies("web", "member1"));
    let known = || events(&fleet, "Deployment", "GetDependenciesSucceed");
    let followed = || events(&fleet, "ResourceBinding", "SyncScheduleResultToDependenciesSucceed");
    eventually_eq("the count", ["Normal: Its dependencies are known: 1 in all."], known);
    eventually("the copy", || !events(&fleet, "Deployment", "SyncSucceed").is_empty());
    assert_eq!(followed(), [""; 0]);

    fleet.hub.apply(settings("red"));
    eventually_eq("the event", ["Normal: ConfigMap settings follows it to member1."], followed);
}

/// F18.
#[test]
fn a_dependency_gets_its_edits_and_is_not_recreated_when_its_status_changes() {
    let (fleet, mut web) = (Fleet::shared(), configured("web"));
    web["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    for object in [settings("red"), claim, web, with_dependencies("web", "member1")] {
        fleet.hub.apply(object);
    }
    let (member, claim) = (fleet.member(1), "persistentvolumeclaim/data");
    let uid =
        eventually("the claim", || member.get(claim)["metadata"]["uid"].as_str().map(String::from));

    for phase in ["Bound", "Lost", "Bound"] {
        member.patch(&format!("{claim}/status"), json!({"status": {"phase": phase}}));
        eventually_eq("the reported phase", phase, || {
            let binding = fleet.hub.get("resourcebinding/data-persistentvolumeclaim");
            binding["status"]["aggregatedStatus"][0]["status"]["phase"].clone()
        });
    }
    fleet.hub.apply(settings("blue"));
    eventually_eq("the edit", "blue", || {
        member.get("configmap/settings")["data"]["colour"].clone()
    });
    let metadata = &member.get(claim)["metadata"];
    assert_eq!((&metadata["uid"], &metadata["deletionTimestamp"]), (&json!(uid), &Value::Null));
}

#[test]
fn a_preserved_workload_keeps_its_dependencies() {
    let (fleet, mut preserving) = (Fleet::shared(), with_dependencies("web", "member1"));
    preserving["spec"]["preserveResourcesOnDeletion"] = json!(true);
    for object in [settings("red"), configured("web"), preserving] {
        fleet.hub.apply(object);
    }
    eventually("the workload", || fleet.member(1).has(WEB));
    fleet.hub.delete(WEB);
    eventually("the member to be left with it", || {
        let copy = fleet.member(1).get("configmap/settings");
        copy["data"]["colour"] == "red"
            && copy["metadata"]["labels"]["karmada.io/managed"].is_null()
    });
}
