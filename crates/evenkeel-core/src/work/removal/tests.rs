use evenkeel_api::Work;
use serde_json::{Value, json};

use super::*;
use crate::interpret::pods::{is_run_by, needs};
use crate::object::manifest::Identity;
use crate::testing::typed;

const CAUSES: [Cause; 5] =
    [Cause::Deleted, Cause::Unplaced, Cause::Renamed, Cause::Unjoined, Cause::Emptied];

fn object(kind: &str, fields: Value) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "it"}});
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

/// Delete, Keep or Hand over, for each of the causes.
fn fates(object: &Value, is_preserved: bool, found: &Findings) -> String {
    let label = json!({"f:labels": {"f:karmada.io/managed": {}}});
    let writers = &json!([
        {"fieldsV1": {"f:data": {".": {}, "f:taken-over": {}}}},
        {"fieldsV1": {"f:metadata": label, "f:data": {"f:ours": {}}}},
        {"fieldsV1": {"f:data": {"f:theirs": {}, "f:noted": {}}, "f:binaryData": {"f:theirs": {}}}},
    ]);
    let fate = |cause| match decide(GateRequest { object, writers, cause, is_preserved }, found) {
        Fate::Delete => 'D',
        Fate::Keep(_) => 'K',
        Fate::HandOver(_) => 'H',
    };
    CAUSES.map(fate).iter().collect()
}

#[test]
fn the_gate_answers_for_every_kind_and_cause() {
    let nothing = Findings { contents: Some(Vec::new()), ..Findings::default() };
    let used = Findings { user: Some("Pod web-1".into()), ..Findings::default() };
    let clearing = Findings { user: used.user.clone(), hub_is_clearing: true, contents: None };
    let holding = |tenures: &[Tenure]| {
        let content = |&tenure| Inhabitant { name: "Secret key".into(), tenure };
        Findings { contents: Some(tenures.iter().map(content).collect()), ..Findings::default() }
    };
    let [incidental, ours, mixed] =
        [&[Tenure::Incidental][..], &[Tenure::Hubs], &[Tenure::Hubs, Tenure::Members]].map(holding);
    let phase = |phase: &str| json!({"status": {"phase": phase}});
    let binding = json!({"spec": {"volumeName": "disk"}, "status": {"phase": "Pending"}});
    let suspended = json!({"spec": {"suspend": true}});
    let note = json!({"annotations": {annotation::MANAGED_FIELDS: r#"{"data":{"noted":1}}"#}});
    let noted = json!({"metadata": note, "data": {"noted": ""}});
    let token = json!({"type": "kubernetes.io/service-account-token", "data": {"theirs": ""}});
    let (claim, crd) =
        ("v1/PersistentVolumeClaim", "apiextensions.k8s.io/v1/CustomResourceDefinition");
    // Deleted, unplaced, renamed, unjoined, emptied.
    for (kind, fields, found, wanted) in [
        ("apps/v1/Deployment", json!({}), &nothing, "DDDHD"),
        ("example.com/v1/Service", json!({}), &used, "DDDHD"),
        ("v1/ConfigMap", json!({}), &nothing, "DDDHD"),
        ("v1/ConfigMap", json!({}), &used, "DKKHH"),
        ("v1/ConfigMap", json!({"data": {"ours": "", "taken-over": ""}}), &nothing, "DDDHD"),
        ("v1/ConfigMap", json!({"data": {"injected": ""}}), &nothing, "DDDHD"),
        ("v1/ConfigMap", json!({"binaryData": {"theirs": ""}}), &nothing, "DKKHH"),
        ("v1/Secret", json!({"data": {"ours": "", "theirs": ""}}), &nothing, "DKKHH"),
        ("v1/Secret", noted, &nothing, "DDDHD"),
        ("v1/Secret", token, &nothing, "DDDHD"),
        ("v1/Secret", json!({}), &clearing, "DKKHK"),
        ("v1/ServiceAccount", json!({}), &used, "DKKHH"),
        ("v1/Service", json!({}), &used, "DKKHH"),
        (claim, phase("Bound"), &nothing, "DKKHH"),
        (claim, phase("Lost"), &nothing, "DKKHH"),
        (claim, json!({}), &nothing, "DKKHH"),
        (claim, binding, &nothing, "DKKHH"),
        (claim, phase("Pending"), &nothing, "DDDHD"),
        (claim, phase("Pending"), &used, "DKKHH"),
        ("v1/PersistentVolume", phase("Available"), &nothing, "DKKHH"),
        ("batch/v1/CronJob", suspended.clone(), &nothing, "DDDHD"),
        ("batch/v1/CronJob", suspended, &used, "DKKHK"),
        ("batch/v1/CronJob", json!({}), &nothing, "DKKHD"),
        ("v1/Namespace", json!({}), &incidental, "DDDHD"),
        ("v1/Namespace", json!({}), &ours, "KKKHK"),
        ("v1/Namespace", json!({}), &mixed, "HHHHH"),
        ("v1/Namespace", json!({}), &used, "HHHHH"),
        (crd, json!({}), &nothing, "DDDHD"),
        (crd, json!({}), &ours, "KKKHK"),
        (crd, json!({}), &mixed, "HHHHH"),
    ] {
        let object = object(kind, fields);
        assert_eq!(fates(&object, false, found), wanted, "{object}");
        assert!(!fates(&object, true, found).contains('D'), "{object} is preserved");
    }
}

#[test]
fn only_what_others_made_or_the_hub_left_is_the_members() {
    let ours = |work: &str| json!({"labels": {"karmada.io/managed": "true"}, "annotations": {"work.karmada.io/name": work}});
    let owned = |kind: &str| json!({"ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": "x", "uid": "1"}]});
    for (kind, metadata, wanted) in [
        ("ConfigMap", json!({"name": "kube-root-ca.crt"}), Tenure::Incidental),
        ("ServiceAccount", json!({"name": "default"}), Tenure::Incidental),
        ("Event", json!({}), Tenure::Incidental),
        ("Pod", owned("ReplicaSet"), Tenure::Incidental),
        ("Secret", json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), Tenure::Incidental),
        ("Secret", ours("going"), Tenure::Hubs),
        ("Secret", json!({"name": "default"}), Tenure::Members),
        ("Secret", ours("unknown"), Tenure::Members),
        ("Secret", owned("ClusterIssuer"), Tenure::Members),
        ("Endpoints", json!({}), Tenure::Members),
        ("PersistentVolumeClaim", ours("keeping"), Tenure::Members),
        ("PersistentVolumeClaim", owned("ReplicaSet"), Tenure::Members),
    ] {
        let keeps = |work: &str| (work != "unknown").then_some(work == "keeping");
        let found = tenure(("v1", kind), &typed(metadata.clone()), |it| it == "ReplicaSet", keeps);
        assert_eq!(found, wanted, "{kind} {metadata}");
    }
}

#[test]
fn a_pod_needs_what_it_names_and_the_services_that_select_it() {
    let spec = json!({"serviceAccountName": "it", "volumes": [{"configMap": {"name": "it"}}]});
    let pod = json!({"metadata": {"labels": {"app": "web", "tier": "front"}}, "spec": spec});
    let selecting = |selector| json!({"spec": {"selector": selector}});
    for (kind, fields, wanted) in [
        ("v1/ConfigMap", json!({}), true),
        ("v1/ServiceAccount", json!({}), true),
        ("v1/Secret", json!({}), false),
        ("v1/Service", selecting(json!({"app": "web"})), true),
        ("v1/Service", selecting(json!({"app": "web", "tier": "back"})), false),
        ("v1/Service", selecting(json!({})), false),
    ] {
        assert_eq!(needs(&pod, &object(kind, fields.clone())), wanted, "{kind} {fields}");
    }
}

#[test]
fn a_workloads_pods_are_told_from_those_of_its_neighbours() {
    for (workload, (kind, name), wanted) in [
        ("Deployment", ("ReplicaSet", "it-5d4"), true),
        ("Deployment", ("ReplicaSet", "it-east-5d4"), false),
        ("StatefulSet", ("StatefulSet", "it"), true),
        ("StatefulSet", ("StatefulSet", "it-2"), false),
        ("StatefulSet", ("DaemonSet", "it"), false),
        ("CronJob", ("Job", "it-29000000"), true),
        ("CronJob", ("Job", "it-too-29000000"), false),
    ] {
        let owners = json!([{"kind": kind, "name": name}]);
        let pod = json!({"metadata": {"labels": {"pod-template-hash": "5d4"}, "ownerReferences": owners}});
        let workload = object(&format!("v1/{workload}"), json!({}));
        assert_eq!(is_run_by(&pod, Identity::of(&workload)), wanted, "{kind} {name}");
    }
}

#[test]
fn a_work_remembers_every_name_but_its_present_one() {
    let named = |name: &str| object("v1/ConfigMap", json!({"metadata": {"name": name}}));
    let mut work = Work::default();
    for name in ["one", "one", "two", "three", "one"] {
        let earlier = std::mem::replace(&mut work.spec.workload.manifests, vec![named(name)]);
        note_renaming(&mut work, earlier.first());
    }
    let copies = former_copies(&work.metadata);
    assert_eq!(Vec::from_iter(copies.iter().map(|it| Identity::of(it).name)), ["two", "three"]);
}

#[test]
fn a_spare_copy_that_the_gate_has_let_go_is_not_made_spare_again() {
    let (claim, mut work) = (Nature::Claim, Work::default().metadata);
    let mut steps = Vec::new();
    for order in [None, Some(RemovalOrder::Spare), Some(RemovalOrder::Unplaced)] {
        RemovalOrder::write(order, &mut work);
        steps.push((is_spare(claim, &work), RemovalOrder::for_unplaced(claim, &work)));
    }
    assert_eq!(
        steps,
        [(false, RemovalOrder::Spare), (true, RemovalOrder::Spare), (true, RemovalOrder::Unplaced)]
    );
}
