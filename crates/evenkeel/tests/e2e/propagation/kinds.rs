//! Names and kinds that need no rules of their own.

use super::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Propagates the ClusterRoles that [`cluster_role`] makes to member1.
fn select_cluster_roles(fleet: &Fleet) {
    let labelled = json!({"matchLabels": {"test": fleet.namespace}});
    let selectors = json!([{"apiVersion": RBAC, "kind": "ClusterRole", "labelSelector": labelled}]);
    fleet.hub.apply(cluster_wide(fleet, copy_policy("", &[1]), selectors));
}

fn cluster_role(fleet: &Fleet, name: &str) -> String {
    let metadata = json!({"name": name, "labels": {"test": fleet.namespace}});
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let role =
        json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": metadata, "rules": rules});
    fleet.hub.create(role);
    format!("clusterrole/{name}")
}

fn widget_kind(group: &str) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn select_widgets(fleet: &Fleet, groups: &[&str]) {
    let selector = |group| json!({"apiVersion": format!("{group}/v1"), "kind": "Widget"});
    let selectors: Vec<_> = groups.iter().map(selector).collect();
    fleet.hub.apply(with(copy_policy("all", &[1]), json!({"resourceSelectors": selectors})));
}

fn widget(fleet: &Fleet, group: &str) -> String {
    let (version, spec) = (format!("{group}/v1"), json!({"size": 1}));
    let widget =
        json!({"apiVersion": version, "kind": "Widget", "metadata": {"name": "a"}, "spec": spec});
    eventually("the hub to take a Widget", || fleet.hub.try_apply(&widget));
    format!("widget.{group}/a")
}

#[test]
fn every_legal_name_reaches_the_member_and_leaves_it() {
    let fleet = Fleet::shared();
    select_cluster_roles(&fleet);
    let endings = [":Reader", "::odd_name:", "@example.com", &"X".repeat(300)];
    let roles = endings.map(|ending| cluster_role(&fleet, &format!("{}{ending}", fleet.namespace)));
    let longest = "a".repeat(253);
    fleet.hub.apply(copy_policy("all", &[1]));
    fleet.hub.apply(config_map(&longest, "1"));
    let objects = [&roles[..], &[format!("configmap/{longest}")]].concat();
    objects.iter().for_each(|object| await_holders(&fleet, object, &[1]));

    let bound =
        fleet.hub.get(&format!("clusterresourcebinding/{}.reader-clusterrole", fleet.namespace));
    let finalizers = json!(["karmada.io/cluster-resource-binding-controller"]);
    assert_eq!(bound["metadata"]["finalizers"], finalizers);
    let marks = field(fleet.member(1), &roles[0], "/metadata/annotations");
    assert_eq!(marks["clusterresourcebinding.karmada.io/name"], bound["metadata"]["name"]);
    assert_eq!(marks["clusterpropagationpolicy.karmada.io/name"], *fleet.namespace);

    objects.iter().for_each(|object| fleet.hub.delete(object));
    objects.iter().for_each(|object| await_holders(&fleet, object, &[]));
}

#[test]
fn a_kind_may_come_after_its_policy_and_vanish_and_return() {
    let fleet = Fleet::shared();
    let (group, member) = (format!("{}.example.com", fleet.namespace), fleet.member(1));
    select_widgets(&fleet, &[&group]);
    member.apply(widget_kind(&group));
    for _ in 0..2 {
        fleet.hub.apply(widget_kind(&group));
        let object = widget(&fleet, &group);
        await_field(member, &object, "/spec/size", 1);
        member.patch(&object, json!({"spec": {"size": 2}, "status": {"phase": "Up"}}));
        await_field(member, &object, "/spec/size", 1);
        let phase = "/status/aggregatedStatus/0/status/phase";
        await_field(&fleet.hub, "resourcebinding/a-widget", phase, "Up");

        let kind = format!("customresourcedefinition/widgets.{group}");
        fleet.hub.delete(&kind);
        eventually("the kind and the copy to go", || !fleet.hub.has(&kind) && !member.has(&object));
    }
    fleet.hub.delete("propagationpolicy/all");
    eventually("the policy to go", || !fleet.hub.has("propagationpolicy/all"));
}

#[test]
fn of_two_namesakes_in_different_groups_the_second_is_refused_until_the_first_goes() {
    let fleet = Fleet::shared();
    let groups = ["one", "two"].map(|group| format!("{group}.{}.example.com", fleet.namespace));
    for group in &groups {
        fleet.hub.apply(widget_kind(group));
        fleet.member(1).apply(widget_kind(group));
    }
    select_widgets(&fleet, &[&groups[0], &groups[1]]);
    let first = widget(&fleet, &groups[0]);
    eventually("the first", || fleet.member(1).has(&first));
    let second = widget(&fleet, &groups[1]);
    await_event(&fleet, ["Widget", "ApplyPolicyFailed", "has the binding name a-widget"]);
    assert!(fleet.member(1).has(&first) && !fleet.member(1).has(&second));

    fleet.hub.delete(&first);
    eventually("the second alone", || fleet.member(1).has(&second) && !fleet.member(1).has(&first));
}

#[test]
fn deleting_a_refused_namesake_leaves_the_others_copy() {
    let fleet = Fleet::shared();
    select_cluster_roles(&fleet);
    let first = cluster_role(&fleet, &format!("{}:y", fleet.namespace));
    await_holders(&fleet, &first, &[1]);
    let copy = field(fleet.member(1), &first, "/metadata/uid");
    let second = cluster_role(&fleet, &format!("{}.y", fleet.namespace));
    eventually("the refusal", || {
        let events = fleet.hub.within("default").list("events.", "");
        events.iter().any(|it| text(&it["message"]).contains(&format!("{}:y has", fleet.namespace)))
    });
    fleet.hub.delete(&second);
    stays("the copy", copy, 2, || field(fleet.member(1), &first, "/metadata/uid"));
}
