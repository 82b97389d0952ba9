//! A lab that one test hands to the next must keep nothing of the first.

use evenkeel_lab::{CONTROL_PLANE, Lab, Options};
use serde_json::json;

use crate::harness::{Cluster, EVENKEEL, Fleet, WEB, block_on, deployment, eventually_eq};

const HELD: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/hold]}}";
const POLICY: &str = "
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web}
spec: {resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}], placement: {}}
";
const CRD: &str = "customresourcedefinition/workloadrebalancers.apps.karmada.io";
const NODE: &str = "node/member1-node1";

#[test]
fn a_rewound_lab_is_as_new_unless_its_keys_have_changed() {
    let _turn = Fleet::take_turn();
    let options =
        Options { members: Some(1), rewindable: true, spare_cpu: true, ..Options::new(EVENKEEL) };
    let mut lab = block_on(Lab::up_tethered(&options)).unwrap();
    let [hub, member] = ["hub", "member1"]
        .map(|name| Cluster::through(block_on(lab.client(name)).unwrap(), name, "default"));
    let run_web = || {
        hub.create(POLICY);
        hub.create(deployment("web", 1));
        eventually_eq("ready replicas", 1, || hub.get(WEB)["status"]["readyReplicas"].take());
    };
    let (node, joined) = (member.get(NODE), hub.get("cluster/member1"));

    run_web();
    member.create(HELD);
    member.patch(NODE, json!({"spec": {"unschedulable": true}}));
    hub.patch(CRD, json!({"metadata": {"labels": {"used": "yes"}}}));
    member.delete("clusterrole/view");
    let file = lab.dir().join("notes");
    std::fs::write(&file, "").unwrap();
    block_on(lab.kill(CONTROL_PLANE)).unwrap();
    block_on(lab.rewind(&options)).unwrap();

    assert!(!hub.has(WEB) && !member.has(WEB) && !member.has("configmap/held"));
    assert!(member.list("pods", "").is_empty() && member.list("events.", "").is_empty());
    assert_eq!(member.get(NODE)["spec"], node["spec"]);
    assert!(hub.get(CRD)["metadata"]["labels"]["used"].is_null());
    assert!(member.has("clusterrole/view"));
    assert_ne!(hub.get("cluster/member1")["metadata"]["uid"], joined["metadata"]["uid"]);
    assert!(!file.exists());
    assert_eq!(lab.log_tail(CONTROL_PLANE, 10_000).matches("leading, as").count(), 1);
    run_web();

    std::fs::write(lab.pki("member1").join("server.key"), "").unwrap();
    let refusal = evenkeel_runtime::describe(&block_on(lab.rewind(&options)).unwrap_err());
    assert!(refusal.contains("the keys of member1 have changed"), "{refusal}");
}
