//! What happens to the objects in the members.

use super::*;

const A: &str = "configmap/a";
const IMAGE: &str = "/spec/template/spec/containers/0/image";

#[test]
fn overrides_reach_their_clusters_and_a_broken_one_leaves_the_last_good_copy() {
    let fleet = Fleet::shared();
    let image = json!([{"component": "Tag", "operator": "replace", "value": "2"}]);
    let rules = json!([
        {"targetCluster": named(&[1]), "overriders": {"imageOverrider": image}},
        {"targetCluster": named(&[2]), "overriders": plaintext("add", "/spec/minReadySeconds", 1.into())},
    ]);
    fleet.hub.apply(override_policy("tuning", rules));
    fleet.hub.apply(with(even_policy(named(&[1, 2])), json!({"dependentOverrides": ["tuning"]})));
    fleet.hub.apply(deployment("web", 2));
    await_field(fleet.member(1), WEB, IMAGE, "registry.invalid/app:2");
    await_field(fleet.member(2), WEB, "/spec/minReadySeconds", 1);
    assert_eq!(field(fleet.member(2), WEB, IMAGE), "registry.invalid/app:1");

    let broken = plaintext("replace", "/spec/absent", 1.into());
    let rules = json!([{"targetCluster": named(&[1]), "overriders": broken}]);
    fleet.hub.apply(override_policy("broken", rules));
    let cause = r#"/broken: path "/spec/absent": no such field"#;
    await_condition(&fleet, WEB, ["FullyApplied", "FullyAppliedFailed", cause]);
    await_event(&fleet, ["Deployment", "ApplyOverridePolicyFailed", cause]);
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 4}}));
    await_sizes(&fleet, WEB, &[1, 2, 0]);
    assert_eq!(field(fleet.member(1), WEB, IMAGE), "registry.invalid/app:2");

    fleet.hub.delete("overridepolicy/broken");
    await_sizes(&fleet, WEB, &[2, 2, 0]);
    fleet.hub.patch("propagationpolicy/web", json!({"spec": {"dependentOverrides": null}}));
    fleet.hub.delete("overridepolicy/tuning");
    await_field(fleet.member(1), WEB, IMAGE, "registry.invalid/app:1");
}

#[test]
fn a_member_that_refuses_an_object_says_why_and_holds_up_nothing_else() {
    let fleet = Fleet::shared();
    fleet.hub.apply(copy_policy("all", &[1, 2]));
    fleet.hub.apply(config_map("a", "1"));
    await_holders(&fleet, A, &[1, 2]);
    crate::staging::deny(&fleet, fleet.member(1), ["''", "configmaps", "a"]);
    fleet.hub.apply(config_map("a", "2"));
    fleet.hub.apply(config_map("b", "1"));
    await_condition(&fleet, A, ["FullyApplied", "FullyAppliedFailed", "change freeze"]);
    await_field(fleet.member(2), A, "/data/key", "2");
    await_holders(&fleet, "configmap/b", &[1, 2]);
    let applied = condition(&work(&fleet, 1, A), "Applied");
    assert!(applied["status"] == "False" && text(&applied["message"]).contains("change freeze"));

    // Nothing is reported of a copy that has gone and cannot be made again.
    fleet.member(1).delete(A);
    eventually("the report to go", || work(&fleet, 1, A)["status"]["manifestStatuses"].is_null());
    crate::staging::allow(&fleet, fleet.member(1));
    await_field(fleet.member(1), A, "/data/key", "2");
    await_condition(&fleet, A, ["FullyApplied", "FullyAppliedSuccess", ""]);
}

#[test]
fn a_copy_that_is_being_deleted_does_not_count_as_applied() {
    let fleet = Fleet::shared();
    fleet.hub.apply(copy_policy("all", &[1]));
    fleet.hub.apply(config_map("a", "1"));
    await_holders(&fleet, A, &[1]);
    fleet.member(1).patch(A, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    fleet.member(1).delete(A);
    await_condition(&fleet, A, ["FullyApplied", "FullyAppliedFailed", "being deleted"]);
    fleet.member(1).patch(A, json!({"metadata": {"finalizers": null}}));
    await_condition(&fleet, A, ["FullyApplied", "FullyAppliedSuccess", ""]);
    assert_eq!(fleet.holders(A), [1]);
}

#[test]
fn a_members_own_object_is_neither_written_nor_deleted_until_it_is_adopted() {
    let fleet = Fleet::shared();
    let member = fleet.member(1);
    let own = ["a", "b"].map(|name| member.apply(config_map(name, "theirs"))["metadata"].take());
    fleet.hub.apply(copy_policy("all", &[1]));
    for name in ["a", "b"] {
        fleet.hub.apply(config_map(name, "ours"));
        let failed = ["FullyApplied", "FullyAppliedFailed", "already exists"];
        await_condition(&fleet, &format!("configmap/{name}"), failed);
    }
    assert_eq!(binding(&fleet, A)["status"]["aggregatedStatus"][0]["applied"], Value::Null);
    fleet.hub.delete("configmap/b");
    eventually("the Work to go", || work(&fleet, 1, "configmap/b").is_null());
    assert_eq!(member.get("configmap/b")["metadata"], own[1]);

    fleet.hub.patch("propagationpolicy/all", json!({"spec": {"conflictResolution": "Overwrite"}}));
    await_field(member, A, "/data/key", "ours");
    assert_eq!(field(member, A, "/metadata/uid"), own[0]["uid"]);
}

#[test]
fn preserved_copies_stay_without_their_marks_even_if_they_cannot_be_rendered() {
    let fleet = Fleet::shared();
    fleet.hub.apply(copy_policy("all", &[1, 2, 3]));
    fleet.hub.apply(config_map("a", "1"));
    await_holders(&fleet, A, &[1, 2, 3]);
    let broken = plaintext("replace", "/absent", 1.into());
    let rules = json!([{"targetCluster": named(&[1]), "overriders": broken}]);
    fleet.hub.apply(override_policy("broken", rules));
    await_condition(&fleet, A, ["FullyApplied", "FullyAppliedFailed", "broken"]);

    fleet
        .hub
        .apply(with(copy_policy("all", &[1, 2]), json!({"preserveResourcesOnDeletion": true})));
    eventually("member3's Work to go", || work(&fleet, 3, A).is_null());
    fleet.hub.delete(A);
    eventually("the other Works to go", || (1..=2).all(|member| work(&fleet, member, A).is_null()));
    assert_eq!(fleet.holders(A), [1, 2]);
    for member in &fleet.members[..2] {
        let left = member.get(A);
        assert_eq!(left["data"]["key"], "1", "{}", member.name);
        assert_eq!(
            [&left["metadata"]["labels"], &left["metadata"]["annotations"]],
            [&Value::Null; 2]
        );
    }
}

#[test]
fn an_orphaned_binding_keeps_its_copies_for_the_next_template() {
    let fleet = Fleet::shared();
    fleet.hub.apply(copy_policy("all", &[1]));
    fleet.hub.apply(config_map("a", "1"));
    await_holders(&fleet, A, &[1]);
    let copy = field(fleet.member(1), A, "/metadata/uid");
    fleet.kubectl(&["delete", A, "--cascade=orphan"]).success();
    stays("the copy", copy.clone(), 2, || field(fleet.member(1), A, "/metadata/uid"));

    fleet.hub.apply(config_map("a", "2"));
    await_field(fleet.member(1), A, "/data/key", "2");
    assert_eq!(field(fleet.member(1), A, "/metadata/uid"), copy);
    fleet.kubectl(&["delete", A, "--cascade=foreground"]).success();
    await_holders(&fleet, A, &[]);
}

#[test]
fn a_work_that_has_lost_its_binding_says_so_and_can_be_deleted() {
    let fleet = Fleet::shared();
    fleet.hub.apply(copy_policy("all", &[1]));
    fleet.hub.apply(config_map("a", "1"));
    await_holders(&fleet, A, &[1]);
    let mut orphan = work(&fleet, 1, A);
    fleet.hub.delete(A);
    eventually("the Work to go", || work(&fleet, 1, A).is_null() && binding(&fleet, A).is_null());

    orphan["metadata"]["resourceVersion"].take();
    let space = fleet.hub.within("karmada-es-member1");
    let name = text(&space.create(orphan)["metadata"]["name"]).to_owned();
    await_work_event(&fleet, &name, "Orphaned");
    await_holders(&fleet, A, &[1]);
    space.delete(&format!("work/{name}"));
    await_holders(&fleet, A, &[]);
}

#[track_caller]
fn await_work_event(fleet: &Fleet, work: &str, reason: &str) {
    let space = fleet.hub.within("karmada-es-member1");
    let is_it =
        |event: &Value| event["involvedObject"]["name"] == work && event["reason"] == reason;
    eventually(reason, || space.list("events", "").iter().any(is_it));
}
