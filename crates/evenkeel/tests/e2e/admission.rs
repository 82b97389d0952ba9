//! Defaults, refusals and warnings, as a real API server relays them.

use evenkeel_api::keys::{annotation, finalizer, label};
use evenkeel_lab::{CONTROL_PLANE, CONTROL_PLANE_USER};
use serde_json::{Value, json};

use crate::commands::assert_says;
use crate::harness::{Fleet, Output, WEB, deployment, eventually, run};
use crate::staging::{policy_for, policy_with};

const FROZEN: &str = r#"admission webhook "workloadrebalancer.karmada.io" denied the request: the spec field should not be modified"#;

fn rebalancer(name: &str, annotations: Value) -> Value {
    json!({
        "apiVersion": "apps.karmada.io/v1alpha1",
        "kind": "WorkloadRebalancer",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"workloads": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": name, "name": "absent"},
        ]},
    })
}

fn kubectl_file(fleet: &Fleet, verb: &str, object: &Value) -> Output {
    run(fleet.kubectl_command(&[verb, "-f", "-"]), &object.to_string())
}

#[test]
fn a_policy_gets_its_defaults_and_keeps_its_id() {
    let fleet = Fleet::shared();
    let policy = policy_with(
        "web",
        json!({"placement": {"spreadConstraints": [{}], "replicaScheduling": {}}}),
    );
    let stored = fleet.hub.apply(&policy);
    assert_eq!(
        stored["spec"],
        json!({
            "resourceSelectors": [
                {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": fleet.namespace, "name": "web"},
            ],
            "placement": {
                "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1}],
                "replicaScheduling":
                    {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"},
            },
            "conflictResolution": "Abort",
            "preemption": "Never",
            "priority": 0,
            "schedulerName": "default-scheduler",
        })
    );
    assert_eq!(stored["metadata"]["finalizers"], json!([finalizer::POLICY]));
    let id = &stored["metadata"]["labels"][label::POLICY_ID];
    uuid::Uuid::parse_str(id.as_str().unwrap()).unwrap();

    let again = fleet.hub.apply(&policy);
    assert_eq!(&again["metadata"]["labels"][label::POLICY_ID], id);
    assert_eq!(again["metadata"]["generation"], 1);
}

#[test]
fn an_invalid_object_is_refused_with_the_fields_path() {
    let fleet = Fleet::shared();
    let mut stuck = rebalancer(&fleet.namespace, json!({}));
    stuck["spec"]["pacing"] = json!({"maxSurge": 0, "maxUnavailable": "0%"});
    let overrides = json!({
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "ClusterOverridePolicy",
        "metadata": {"name": fleet.namespace},
        "spec": {"overrideRules": [{"overriders": {"fieldOverrider": [{"fieldPath": "/a"}]}}]},
    });
    let cluster = json!({
        "apiVersion": "cluster.karmada.io/v1alpha1",
        "kind": "Cluster",
        "metadata": {"name": fleet.namespace},
        "spec": {"syncMode": "Push", "zone": "not valid"},
    });
    let spread = json!({"placement": {"spreadConstraints": [{"minGroups": 3, "maxGroups": 2}]}});
    for (object, path) in [
        (policy_with("web", spread), "spec.placement.spreadConstraints[0]"),
        (overrides, "spec.overrideRules[0].overriders.fieldOverrider[0]"),
        (cluster, "spec.zones[0]"),
        (stuck, "spec.pacing.maxSurge"),
    ] {
        let refusal = fleet.hub.try_create(&object).unwrap_err();
        let hook = object["kind"].as_str().unwrap().to_lowercase();
        let start =
            format!(r#"admission webhook "{hook}.karmada.io" denied the request: {path}: "#);
        assert!(refusal.code == 403 && refusal.message.starts_with(&start), "{refusal:?}");
    }

    // The defaults run first, and must leave a wrong type for the schema to name.
    let misshapen =
        fleet.hub.try_create(policy_with("web", json!({"placement": {"spreadConstraints": [7]}})));
    let refusal = misshapen.unwrap_err();
    assert!(refusal.message.contains("spec.placement.spreadConstraints[0]"), "{refusal:?}");
}

#[test]
fn kubectl_shows_a_warning_for_a_field_with_no_effect() {
    let fleet = Fleet::shared();
    let plain = kubectl_file(&fleet, "apply", &policy_with("web", json!({})));
    plain.success();
    assert_eq!(plain.stderr, "");

    let warned = kubectl_file(&fleet, "apply", &policy_with("web", json!({"association": true})));
    warned.success();
    assert_eq!(warned.stderr, "Warning: spec.association: has no effect yet\n");
}

#[test]
fn kubectl_shows_a_warning_for_what_a_policy_names_and_the_hub_lacks() {
    let fleet = Fleet::shared();
    let placement = json!({
        "clusterAffinity": {"clusterNames": ["member1", "mmeber3"]},
        "replicaScheduling": {"replicaSchedulingType": "Divided"},
    });
    let selector = json!({"apiVersion": "example.com/v1", "kind": "Uncounted"});
    let warned = kubectl_file(&fleet, "apply", &policy_for("web", selector, placement));
    warned.success();
    assert_eq!(warned.stderr.lines().count(), 2, "{warned:?}");
    let typo = r#"clusterNames[1]: no Cluster is named "mmeber3" (did you mean "member3"?)"#;
    assert_says(&warned.stderr, &[typo, "resourceSelectors[0]: Uncounted cannot be divided"]);
}

#[test]
fn a_users_work_gets_its_id_and_keeps_unknown_fields() {
    let fleet = Fleet::shared();
    let manifest = json!({
        "apiVersion": "example.com/v1", "kind": "Widget",
        "metadata": {"name": "a", "resourceVersion": "5"},
        "spec": {"a/b~c": [0, ""]},
    });
    let work = fleet.hub.create(json!({
        "apiVersion": "work.karmada.io/v1alpha1",
        "kind": "Work",
        "metadata": {"name": "widget"},
        "spec": {"workload": {"manifests": [manifest]}},
    }));
    let stored = &work["spec"]["workload"]["manifests"][0];
    assert_eq!(stored["spec"], manifest["spec"]);
    assert_eq!(stored["metadata"].get("resourceVersion"), None);
    assert!(work["metadata"]["labels"][label::WORK_ID].is_string());
    assert_eq!(stored["metadata"]["labels"], work["metadata"]["labels"]);
}

#[test]
fn a_protected_object_cannot_be_deleted_until_its_label_goes() {
    let fleet = Fleet::shared();
    let protect = |value: Value| {
        let labels = json!({label::DELETION_PROTECTED: value});
        fleet.hub.patch(WEB, json!({"metadata": {"labels": labels}}));
    };
    fleet.hub.apply(deployment("web", 1));
    protect("Always".into());
    let refusal = fleet.hub.try_delete(WEB).unwrap_err();
    assert!(refusal.message.contains("This resource is protected"), "{refusal:?}");
    protect(Value::Null);
    fleet.hub.delete(WEB);
}

#[track_caller]
fn assert_frozen(fleet: &Fleet, created: &Value) {
    let name = created["metadata"]["name"].as_str().unwrap();
    let object = format!("workloadrebalancer/{name}");
    // Once it has finished, the controller's writes cannot conflict with kubectl's.
    eventually("the result", || fleet.hub.get(&object)["status"]["finishTime"].is_string());

    let mut edit = fleet.kubectl_command(&["edit", "wr", name]);
    edit.env("KUBE_EDITOR", "sed -i.old s/absent/other/").env("TMPDIR", fleet.lab.dir());
    let mut changed = created.clone();
    changed["spec"]["ttlSecondsAfterFinished"] = 600.into();
    for attempt in [run(edit, ""), kubectl_file(fleet, "replace", &changed)] {
        assert!(attempt.failure().contains(FROZEN), "{attempt:?}");
    }
    let refusal = fleet.hub.try_patch(&object, json!({"spec": changed["spec"]})).unwrap_err();
    assert_eq!((refusal.code, refusal.message.as_str()), (403, FROZEN));

    fleet.kubectl(&["label", "wr", name, "note=kept"]).success();
    let status = json!({"status": {"finishTime": "2001-02-03T04:05:06Z"}});
    let stored = fleet.hub.patch(&format!("{object}/status"), status.clone());
    assert_eq!(stored["status"]["finishTime"], status["status"]["finishTime"]);
    assert_eq!(stored["metadata"]["labels"]["note"], "kept");
    assert_eq!(stored["spec"], created["spec"]);
}

#[test]
fn the_annotation_freezes_a_rebalancers_spec_for_good() {
    let fleet = Fleet::shared();
    let name = fleet.namespace.as_str();
    let object = format!("workloadrebalancer/{name}");
    let mut frozen = rebalancer(name, json!({annotation::IMMUTABLE: "true"}));
    frozen["spec"]["pacing"] = json!({"maxConcurrent": 2});

    fleet.hub.create(rebalancer(name, json!({})));
    fleet.hub.patch(&object, json!({"spec": frozen["spec"]}));
    fleet.hub.patch(&object, json!({"metadata": frozen["metadata"]}));
    eventually("the edit to be seen", || {
        fleet.hub.get(&object)["status"]["observedGeneration"] == 2
    });
    assert_frozen(&fleet, &frozen);

    let removal = fleet.kubectl(&["annotate", "wr", name, "evenkeel.io/immutable-"]).failure();
    assert!(
        removal.contains("metadata.annotations[evenkeel.io/immutable]: Forbidden"),
        "{removal}"
    );
}

#[test]
fn the_flag_freezes_every_rebalancers_spec() {
    let fleet = Fleet::private(1, &["--immutable-rebalancers"]);
    let plain = rebalancer("default", json!({}));
    fleet.hub.create(&plain);
    assert_frozen(&fleet, &plain);
}

#[test]
fn workloads_and_status_stay_writable_while_the_control_plane_is_down() {
    let fleet = Fleet::private(1, &[]);
    fleet.hub.apply(policy_with("web", json!({})));
    fleet.hub.apply(deployment("web", 1));
    eventually("the copy", || fleet.member(1).has(WEB));
    fleet.stop(CONTROL_PLANE);

    fleet.hub.apply(deployment("web", 2));
    fleet.hub.delete(WEB);
    fleet.hub.patch("cluster/member1/status", json!({"status": {"remedyActions": ["a"]}}));
    let clusters = "clusters.direct.cluster.karmada.io";
    fleet.kubectl(&["label", clusters, "member1", "a=b", "--as", CONTROL_PLANE_USER]).success();

    for refusal in [
        fleet.hub.try_patch("cluster/member1", json!({"spec": {"region": "east"}})),
        fleet.hub.try_apply(policy_with("web", json!({"priority": 1}))),
    ] {
        let refusal = refusal.unwrap_err();
        assert!(refusal.message.contains("failed calling webhook"), "{refusal:?}");
    }
}
