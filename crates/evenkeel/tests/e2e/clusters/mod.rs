//! What the Cluster objects of Push members say, and how members are reached and removed.

mod certificates;
mod connections;
mod fronts;
mod kubeconfigs;
mod rotation;
mod tunnels;

use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, each, eventually, eventually_eq, stays};
use crate::staging::policy_with;

const EVERY_SECOND: &str = "--cluster-status-update-frequency=1s";
/// With this, whatever happens was not brought about by the next period.
const HOURLY: &str = "--cluster-status-update-frequency=1h";
const QUICK: &[&str] =
    &[EVERY_SECOND, "--cluster-failure-threshold=2s", "--cluster-success-threshold=2s"];
const NOT_READY: &str = "cluster.karmada.io/not-ready";

fn cluster(fleet: &Fleet, name: &str) -> Value {
    fleet.hub.get(&format!("cluster/{name}"))
}

fn ready(fleet: &Fleet, name: &str) -> Value {
    condition(&cluster(fleet, name), "Ready")
}

fn summary(fleet: &Fleet, name: &str) -> Value {
    cluster(fleet, name)["status"]["resourceSummary"].take()
}

fn kinds(fleet: &Fleet, group_version: &str) -> Vec<Value> {
    let cluster = cluster(fleet, "member1");
    let mut groups = cluster["status"]["apiEnablements"].as_array().into_iter().flatten();
    let group = groups.find(|group| group["groupVersion"] == group_version);
    group.map(|group| each(&group["resources"], "kind")).unwrap_or_default()
}

/// Changes the pods in a member, and waits for its Cluster to show it.
#[track_caller]
fn assert_capacity_flows(fleet: &Fleet, member: usize, pods: u32) {
    let member = fleet.member(member);
    member.apply(deployment("local", pods));
    eventually_eq("allocated pods", pods.to_string(), || {
        summary(fleet, &member.name)["allocated"]["pods"].take()
    });
}

/// Divides `deployment/web` evenly among the members.
fn propagate_web(fleet: &Fleet, replicas: u32) {
    fleet.hub.apply(deployment("web", replicas));
    let evenly =
        json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"});
    fleet.hub.apply(policy_with("web", json!({"placement": {"replicaScheduling": evenly}})));
    wait_for_web(fleet, replicas);
}

#[track_caller]
fn wait_for_web(fleet: &Fleet, replicas: u32) {
    eventually_eq("ready replicas on the hub", replicas, || {
        fleet.hub.get(WEB)["status"]["readyReplicas"].take()
    });
}

#[track_caller]
fn wait_for_probes(fleet: &Fleet, member: &str, count: u64) {
    let probes = || fleet.requests(member, &[r#"subresource="/readyz""#]);
    let wanted = probes() + count;
    eventually("further probes", || probes() >= wanted);
}

#[test]
fn a_new_member_is_described_at_once_and_its_apis_and_grades_follow_changes() {
    let fleet = Fleet::private(1, &[HOURLY]);
    let joined = cluster(&fleet, "member1");
    let version = fleet.kubectl(&["--context", "member1", "get", "--raw", "/version"]).success();
    let version: Value = serde_json::from_str(&version).unwrap();
    assert_eq!(joined["status"]["kubernetesVersion"], version["gitVersion"]);
    assert_eq!(joined["metadata"]["finalizers"], json!(["karmada.io/cluster-controller"]));
    assert_eq!(joined["status"]["nodeSummary"], json!({"totalNum": 2, "readyNum": 2}));
    assert_eq!(condition(&joined, "Ready")["reason"], "ClusterReady");
    assert_eq!(condition(&joined, "CompleteAPIEnablements")["reason"], "Complete");
    assert_eq!(
        kinds(&fleet, "apps/v1"),
        ["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]
    );
    let space = fleet.hub.get("namespace/karmada-es-member1");
    assert_eq!(space["metadata"]["labels"]["karmada.io/system"], "true");

    fleet.member(1).apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true,
                          "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    }));
    eventually_eq("the new kinds", ["Widget"], || kinds(&fleet, "example.com/v1"));
    fleet.member(1).delete("customresourcedefinition/widgets.example.com");
    eventually("the kind to leave", || kinds(&fleet, "example.com/v1").is_empty());

    // An extension server that is down hides its own group, and no other.
    fleet.member(1).apply(json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1.down.example.com"},
        "spec": {"group": "down.example.com", "version": "v1", "groupPriorityMinimum": 1,
                 "versionPriority": 1, "service": {"namespace": "default", "name": "absent"}},
    }));
    let completeness =
        || condition(&cluster(&fleet, "member1"), "CompleteAPIEnablements")["reason"].take();
    eventually_eq("the API list", "Partial", completeness);
    assert_eq!(kinds(&fleet, "batch/v1"), ["CronJob", "Job"]);
    fleet.member(1).delete("apiservice/v1.down.example.com");
    eventually_eq("the API list", "Complete", completeness);

    let grade = |grade: u32, min: &str, max: &str| json!({"grade": grade, "ranges": [{"name": "cpu", "min": min, "max": max}]});
    let models = [grade(0, "0", "16"), grade(1, "16", "9223372036854775807")];
    fleet.hub.patch("cluster/member1", json!({"spec": {"resourceModels": models}}));
    eventually_eq("nodes by grade", [0, 2], || {
        each(&summary(&fleet, "member1")["allocatableModelings"], "count")
    });
}

#[test]
fn capacity_follows_pods_and_nodes() {
    let fleet = Fleet::private(1, &[EVERY_SECOND]);
    let (member, empty) = (fleet.member(1), summary(&fleet, "member1"));
    let offered = ["cpu", "memory", "pods"].map(|name| &empty["allocatable"][name]);
    assert_eq!(offered, ["64", "256Gi", "2k"]);
    assert_eq!(each(&empty["allocatableModelings"], "count"), [0, 0, 0, 0, 0, 2, 0, 0, 0]);

    // One pod fits on each node of 32 CPUs, and the third, which fits none, takes no room.
    let mut large = deployment("large", 3);
    large["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "29500m", "memory": "1Gi"}});
    large["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(0);
    member.apply(large);
    let expected = [
        json!({"cpu": "59", "memory": "2Gi", "pods": "2"}),
        Value::Null,
        json!([0, 0, 2, 0, 0, 0, 0, 0, 0]),
    ];
    eventually_eq("capacity in use", expected, || {
        let mut now = summary(&fleet, "member1");
        let grades = json!(each(&now["allocatableModelings"], "count"));
        [now["allocated"].take(), now["allocating"].take(), grades]
    });
    member.delete("deployment/large");
    eventually_eq("capacity", empty.clone(), || summary(&fleet, "member1"));

    let pod = deployment("once", 1)["spec"]["template"]["spec"].take();
    member.apply(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "once"}, "spec": pod}),
    );
    eventually_eq("its phase", "Running", || member.get("pod/once")["status"]["phase"].take());
    eventually_eq("CPU", "10m", || summary(&fleet, "member1")["allocated"]["cpu"].take());
    member.patch("pod/once/status", json!({"status": {"phase": "Succeeded"}}));
    eventually_eq("capacity with a finished pod", empty, || summary(&fleet, "member1"));

    let nodes = || cluster(&fleet, "member1")["status"]["nodeSummary"].take();
    member.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "new"}}));
    eventually_eq("nodes", json!({"totalNum": 3, "readyNum": 2}), nodes);
    member.delete("node/new");
    eventually_eq("nodes", json!({"totalNum": 2, "readyNum": 2}), nodes);
}

#[test]
fn an_idle_fleet_is_not_written_to_even_across_a_restart() {
    let fleet = Fleet::private(1, &[EVERY_SECOND]);
    // Requests are counted, since a write that changes nothing leaves the resourceVersion alone.
    let sent = |verbs: &[&str]| -> u64 {
        let count =
            |verb| fleet.requests("hub", &[r#"resource="clusters""#, &format!("\"{verb}\"")]);
        verbs.iter().map(count).sum()
    };
    let (writes, reads) = (|| sent(&["PATCH", "PUT"]), || sent(&["GET", "LIST"]));
    let earlier = writes();
    assert_capacity_flows(&fleet, 1, 2);
    wait_for_probes(&fleet, "member1", 2);
    let before = (writes(), reads());
    assert!(before.0 > earlier, "the new status was counted");
    wait_for_probes(&fleet, "member1", 4);
    assert_eq!((writes(), reads()), before);

    fleet.kill("control-plane");
    fleet.start("control-plane");
    wait_for_probes(&fleet, "member1", 4);
    assert_eq!(writes(), before.0);
}

#[test]
fn a_stopped_member_is_tainted_until_it_returns_and_the_other_carries_on() {
    let fleet = Fleet::private(2, QUICK);
    let own = json!({"key": "example.com/own", "effect": "NoSchedule"});
    let before = fleet.hub.patch("cluster/member1", json!({"spec": {"taints": [own]}}));
    let other = ready(&fleet, "member2");

    fleet.stop("member1");
    eventually_eq("taints", ["example.com/own", NOT_READY], || fleet.taints("member1"));
    let down = cluster(&fleet, "member1");
    let verdict = condition(&down, "Ready");
    assert_eq!([&verdict["status"], &verdict["reason"]], ["False", "ClusterNotReachable"]);
    assert_eq!(down["spec"]["taints"][1]["effect"], "NoSchedule");
    assert!(down["spec"]["taints"][1]["timeAdded"].is_string());
    for kept in ["kubernetesVersion", "apiEnablements", "nodeSummary", "resourceSummary"] {
        assert_eq!(down["status"][kept], before["status"][kept], "{kept}");
    }
    eventually("a warning that gives the cause", || {
        fleet.hub.list("events.", "").iter().any(|event| {
            event["reason"] == "ClusterNotReachable"
                && event["message"].as_str().unwrap().starts_with("cluster is not reachable: ")
        })
    });
    assert_capacity_flows(&fleet, 2, 1);

    fleet.start("member1");
    eventually_eq("taints", ["example.com/own"], || fleet.taints("member1"));
    assert_eq!(ready(&fleet, "member1")["status"], "True");
    assert_capacity_flows(&fleet, 1, 2);
    assert_eq!(ready(&fleet, "member2"), other);
    assert!(fleet.taints("member2").is_empty());
}

#[test]
fn a_dead_member_can_be_removed_once_its_execution_namespace_is_empty() {
    let fleet = Fleet::private(2, QUICK);
    propagate_web(&fleet, 4);
    assert_eq!(fleet.sizes(WEB), [Some(2), Some(2)]);
    let space = fleet.hub.within("karmada-es-member1");
    let metadata = json!({"name": "held", "finalizers": ["example.com/hold"]});
    space.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    fleet.kill("member1");

    fleet.hub.delete("cluster/member1");
    eventually("the namespace to be emptied", || {
        space.get("configmap/held")["metadata"]["deletionTimestamp"].is_string()
    });
    stays("the Cluster's presence", true, 2, || fleet.hub.has("cluster/member1"));
    space.patch("configmap/held", json!({"metadata": {"finalizers": null}}));
    eventually("the Cluster to go", || !fleet.hub.has("cluster/member1"));
    assert!(!fleet.hub.has("namespace/karmada-es-member1"));
    eventually_eq("the survivor's replicas", 4, || {
        fleet.member(2).get(WEB)["status"]["readyReplicas"].take()
    });
}

#[test]
fn an_execution_namespace_is_restored() {
    let fleet = Fleet::private(1, &[HOURLY]);
    let name = "namespace/karmada-es-member1";
    let metadata = || fleet.hub.get(name)["metadata"].take();
    fleet.hub.patch(name, json!({"metadata": {"labels": {"karmada.io/system": null}}}));
    eventually_eq("the label", "true", || metadata()["labels"]["karmada.io/system"].take());

    let first = metadata()["uid"].take();
    assert!(fleet.kubectl(&["delete", name]).failure().contains("evenkeel unjoin member1"));
    let past_admission = ["--as=system:evenkeel:installer", "--as-group=system:masters"];
    fleet.kubectl(&[&["delete", name, "--wait=false"][..], &past_admission].concat()).success();
    eventually("another namespace", || metadata()["uid"].as_str().is_some_and(|uid| uid != first));
}
