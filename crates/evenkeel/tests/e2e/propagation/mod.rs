//! From a template and a policy to the members, and status back.

mod copies;
mod fields;
mod kinds;
mod outages;
mod policies;
mod suspension;

use serde_json::{Value, json};

use crate::harness::{
    Cluster, Fleet, WEB, condition, deployment, eventually, eventually_eq, stays,
};
use crate::staging::{
    await_condition, await_sizes, binding, copies, even_policy, events, named, override_policy,
    plaintext, policy, text,
};

const POLICY_NAME: &str = "propagationpolicy.karmada.io/name";
const MANAGED: &str = "karmada.io/managed";

fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
}

/// A policy that copies every ConfigMap in the namespace to these members.
fn copy_policy(name: &str, members: &[usize]) -> Value {
    policy(name, &["ConfigMap"], json!({"clusterAffinity": named(members)}))
}

fn with(mut object: Value, spec: Value) -> Value {
    object["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    object
}

/// The same policy at cluster scope, under a name that no other test has.
fn cluster_wide(fleet: &Fleet, mut policy: Value, selectors: Value) -> Value {
    policy["kind"] = json!("ClusterPropagationPolicy");
    policy["metadata"]["name"] = json!(fleet.namespace);
    with(policy, json!({"resourceSelectors": selectors}))
}

#[track_caller]
fn await_holders(fleet: &Fleet, object: &str, members: &[usize]) {
    eventually_eq(&format!("the holders of {object}"), members, || fleet.holders(object));
}

#[track_caller]
fn await_field(cluster: &Cluster, object: &str, pointer: &str, wanted: impl Into<Value>) {
    let what = format!("{pointer} of {object} in {}", cluster.name);
    eventually_eq(&what, wanted.into(), || field(cluster, object, pointer));
}

fn field(cluster: &Cluster, object: &str, pointer: &str) -> Value {
    cluster.get(object).pointer(pointer).cloned().unwrap_or_default()
}

#[track_caller]
fn await_claim(fleet: &Fleet, object: &str, policy: Option<&str>) {
    eventually_eq("the claim", json!(policy), || {
        fleet.hub.get(object)["metadata"]["annotations"][POLICY_NAME].clone()
    });
}

#[track_caller]
fn await_event(fleet: &Fleet, [kind, reason, words]: [&str; 3]) {
    eventually(&format!("a {reason} event with {words:?}"), || {
        events(fleet, kind, reason).iter().any(|event| event.contains(words))
    });
}

fn work(fleet: &Fleet, member: usize, object: &str) -> Value {
    let (kind, name) = object.split_once('/').unwrap();
    let name = evenkeel_api::names::work(kind, &fleet.namespace, name);
    fleet.hub.within(&format!("karmada-es-member{member}")).get(&format!("work/{name}"))
}

fn keys(map: &Value) -> Vec<&str> {
    let mut keys: Vec<_> = map.as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort_unstable();
    keys
}

#[test]
fn a_deployment_is_divided_summed_repaired_and_deleted() {
    let fleet = Fleet::shared();
    fleet.hub.apply(even_policy(named(&[1, 2])));
    fleet.hub.apply(deployment("web", 4));
    await_sizes(&fleet, WEB, &[2, 2, 0]);
    await_field(&fleet.hub, WEB, "/status/readyReplicas", 4);
    await_condition(&fleet, WEB, ["FullyApplied", "FullyAppliedSuccess", ""]);
    let members = binding(&fleet, WEB)["status"]["aggregatedStatus"].clone();
    assert_eq!(
        (&members[0]["clusterName"], &members[1]["applied"]),
        (&json!("member1"), &json!(true))
    );

    fleet.hub.patch(WEB, json!({"spec": {"replicas": 6}}));
    await_sizes(&fleet, WEB, &[3, 3, 0]);
    let generation = field(&fleet.hub, WEB, "/metadata/generation");
    await_field(&fleet.hub, WEB, "/status/observedGeneration", generation);

    let theirs = json!({"metadata": {"labels": {"theirs": "x"}}, "spec": {"replicas": 9}});
    fleet.member(1).patch(WEB, theirs);
    let deleted = field(fleet.member(2), WEB, "/metadata/uid");
    fleet.member(2).delete(WEB);
    await_sizes(&fleet, WEB, &[3, 3, 0]);
    assert_eq!(field(fleet.member(1), WEB, "/metadata/labels/theirs"), "x");
    assert_ne!(field(fleet.member(2), WEB, "/metadata/uid"), deleted);

    fleet.hub.delete(WEB);
    await_holders(&fleet, WEB, &[]);
    eventually("the binding and its Works to go", || {
        [binding(&fleet, WEB), work(&fleet, 1, WEB), work(&fleet, 2, WEB)]
            .iter()
            .all(Value::is_null)
    });
    assert_eq!(events(&fleet, "Deployment", "ApplyPolicySucceed"), [""; 0]);
}

#[test]
fn every_object_on_the_way_has_karmadas_marks() {
    const POLICY_ID: &str = "propagationpolicy.karmada.io/permanent-id";
    const BINDING_ID: &str = "resourcebinding.karmada.io/permanent-id";
    const WORK_ID: &str = "work.karmada.io/permanent-id";
    let fleet = Fleet::shared();
    let policy = fleet.hub.apply(even_policy(named(&[1])))["metadata"].take();
    fleet.hub.apply(deployment("web", 1));
    await_condition(&fleet, WEB, ["FullyApplied", "FullyAppliedSuccess", ""]);
    let (template, copy) = (fleet.hub.get(WEB), fleet.member(1).get(WEB));
    let objects = [template, binding(&fleet, WEB), work(&fleet, 1, WEB), copy];
    let [template, bound, work, copy] = objects.each_ref().map(|object| &object["metadata"]);

    for claimed in [template, bound, copy] {
        assert_eq!(claimed["labels"][POLICY_ID], policy["labels"][POLICY_ID]);
        assert_eq!(claimed["annotations"][POLICY_NAME], "web");
    }
    assert_eq!(bound["finalizers"], json!(["karmada.io/binding-controller"]));
    assert_eq!(bound["ownerReferences"][0]["uid"], template["uid"]);
    assert_eq!(work["finalizers"], json!(["karmada.io/execution-controller"]));
    assert_eq!(work["ownerReferences"], Value::Null);
    assert_eq!(keys(&work["labels"]), [BINDING_ID, WORK_ID]);
    assert_eq!(work["labels"][BINDING_ID], bound["labels"][BINDING_ID]);
    assert_eq!(keys(&copy["labels"]), [MANAGED, POLICY_ID, BINDING_ID, WORK_ID]);
    for (key, value) in [
        ("propagationpolicy.karmada.io/namespace", fleet.namespace.as_str()),
        ("resourcebinding.karmada.io/name", "web-deployment"),
        ("resourcebinding.karmada.io/namespace", &fleet.namespace),
        ("resourcetemplate.karmada.io/generation", &template["generation"].to_string()),
        ("resourcetemplate.karmada.io/managed-labels", &keys(&copy["labels"]).join(",")),
        ("resourcetemplate.karmada.io/uid", text(&template["uid"])),
        ("work.karmada.io/conflict-resolution", "abort"),
        ("work.karmada.io/name", text(&work["name"])),
        ("work.karmada.io/namespace", "karmada-es-member1"),
    ] {
        assert_eq!(copy["annotations"][key], value, "{key}");
    }
    // A mark on the pods would restart them whenever it changed.
    assert_eq!(objects[3]["spec"]["template"], objects[0]["spec"]["template"]);
}

#[test]
fn namespaces_reach_every_member_unless_they_opt_out() {
    let fleet = Fleet::shared();
    let [wanted, skipped] = ["wanted", "skipped"].map(|end| format!("{}-{end}", fleet.namespace));
    for (name, skip) in [(&skipped, "True"), (&wanted, "false")] {
        let labels = json!({"namespace.karmada.io/skip-auto-propagation": skip});
        let metadata = json!({"name": name, "labels": labels});
        fleet.hub.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }
    let namespace = format!("namespace/{wanted}");
    await_holders(&fleet, &namespace, &[1, 2, 3]);
    fleet.hub.patch(&namespace, json!({"metadata": {"labels": {"team": "a"}}}));
    await_field(fleet.member(3), &namespace, "/metadata/labels/team", "a");
    assert_eq!(fleet.holders(&format!("namespace/{skipped}")), [0; 0]);

    // The template outlives its binding while the namespace is emptied.
    let (hub, mut held) = (fleet.hub.within(&wanted), config_map("a", "1"));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    hub.apply(copy_policy("all", &[1]));
    hub.apply(held);
    eventually("the copy", || fleet.member(1).within(&wanted).has("configmap/a"));
    hub.delete(&namespace);
    eventually("the binding to go", || !hub.has("resourcebinding/a-configmap"));
    hub.patch("configmap/a", json!({"metadata": {"finalizers": null}}));
    await_holders(&fleet, &namespace, &[]);
    let log = fleet.lab.log_tail(evenkeel_lab::CONTROL_PLANE, 10_000);
    assert_eq!(log.lines().find(|line| line.contains(&format!("binding {wanted}/"))), None);
}
