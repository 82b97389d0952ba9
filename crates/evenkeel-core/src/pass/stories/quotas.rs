//! A workload that has used up its namespace's quota.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Work, names};
use serde_json::{Value, json};

use super::world::{MEMBERS, World};
use super::{edit_web, play, set_policy, shown, taint, web};
use crate::binding::conditions::{FULLY_APPLIED, QUOTA_EXCEEDED, SCHEDULED};
use crate::facts::Facts;
use crate::object::meta;
use crate::rollout::Phase;
use crate::testing::rolling::{self, RollingMember};
use crate::testing::typed;
use crate::view::drain::{self, DrainOutlook};

type Fleet = World<RollingMember>;

fn limit(world: &mut Fleet, cpu: i32) {
    world.hub.quota =
        Some(typed(json!({"metadata": {"name": "team"}, "spec": {"overall": {"cpu": cpu}}})));
}

fn edit(world: &mut Fleet, replicas: i32, cpu: i32, image: &str) {
    let container =
        json!({"name": "web", "image": image, "resources": {"requests": {"cpu": cpu.to_string()}}});
    edit_web(
        world,
        json!({"spec": {"replicas": replicas, "template": {"spec": {"containers": [container]}}}}),
    );
}

fn duplicate(world: &mut Fleet, clusters: &[&str]) {
    set_policy(world, clusters);
    world.hub.policy.as_mut().unwrap().spec.placement.replica_scheduling = None;
}

/// Four replicas of one CPU, under a quota of `cpu`.
fn running(place: fn(&mut Fleet, &[&str]), clusters: &[&str], cpu: i32) -> Fleet {
    let mut world = Fleet::with_members();
    for cluster in world.hub.clusters.values_mut() {
        cluster.status.resource_summary = typed(json!({"allocatable": {"pods": 100, "cpu": 100}}));
    }
    limit(&mut world, cpu);
    place(&mut world, clusters);
    edit(&mut world, 4, 1, "v1");
    world.settle();
    world
}

/// The pods that each member has been sent, as `CPU IMAGE`.
fn sent(world: &Fleet) -> [String; 3] {
    let describe = |work: &Work| {
        let pod = &work.spec.workload.manifests[0]["spec"]["template"];
        let cpu = pod.pointer("/spec/containers/0/resources/requests/cpu").and_then(Value::as_str);
        format!("{} {}", cpu.unwrap(), rolling::image(pod))
    };
    MEMBERS.map(|name| {
        let mut works = world.hub.works.iter();
        let work = works.find(|(key, _)| names::cluster_of(&key.namespace) == Some(name));
        work.map(|(_, work)| describe(work)).unwrap_or_default()
    })
}

fn is_refused(world: &Fleet) -> bool {
    shown(world, SCHEDULED).unwrap().reason == QUOTA_EXCEEDED
}

fn used(world: &Fleet) -> i64 {
    let summary = world.hub.binding_summary(&web()).unwrap();
    summary.usage.as_ref().unwrap().used.get("requests.cpu").units()
}

#[test]
fn a_new_workload_waits_until_there_is_room() {
    let mut world = running(set_policy, &["east", "west"], 3);
    assert_eq!((world.serving(), world.hub.works.len(), used(&world)), ([0; 3], 0, 0));
    assert_eq!(
        shown(&world, SCHEDULED).unwrap().message,
        "the FederatedResourceQuota team has too little cpu: it needs 4 more, with 0 of 3 in use"
    );
    limit(&mut world, 4);
    world.settle();
    assert_eq!((world.serving(), is_refused(&world), used(&world)), ([2, 0, 2], false, 4));

    world.hub.quota = None;
    world.settle();
    assert_eq!(meta::annotation(&world.hub.bindings[&web()].metadata, annotation::QUOTA), None);
}

#[test]
fn a_move_and_a_release_pass_a_full_quota() {
    let begin = || {
        let mut world = running(set_policy, &["east"], 4);
        world.bounds = 3..=i32::MAX;
        set_policy(&mut world, &["south", "west"]);
        edit(&mut world, 4, 1, "v2");
        world
    };
    play(begin, |world| {
        assert_eq!((world.serving(), is_refused(world), used(world)), ([0, 2, 2], false, 4));
        assert_eq!(sent(world), ["", "1 v2", "1 v2"]);
    });
}

#[test]
fn members_keep_the_admitted_version_of_a_refused_edit_and_fail_over_with_it() {
    let begin = || {
        let mut world = running(set_policy, &["east"], 4);
        world.bounds = 4..=i32::MAX;
        edit(&mut world, 6, 2, "v2");
        set_policy(&mut world, &["east", "west"]);
        taint(&mut world, "east");
        world
    };
    play(begin, |world| {
        assert_eq!((world.serving(), is_refused(world), used(world)), ([0, 0, 4], true, 4));
        assert_eq!(sent(world), ["", "", "1 v1"]);
        assert_eq!(shown(world, FULLY_APPLIED).unwrap().status, "False");
        assert_eq!(
            world.hub.templates[&web()].object["status"]["updatedReplicas"].as_i64().unwrap_or(0),
            0
        );
    });

    let mut world = begin();
    world.settle();
    world.bounds = 3..=i32::MAX;
    limit(&mut world, 12);
    world.settle();
    assert_eq!((world.serving(), is_refused(&world), used(&world)), ([0, 0, 6], false, 12));
    assert_eq!(sent(&world), ["", "", "2 v2"]);
}

#[test]
fn under_a_rollout_policy_a_refused_edit_gets_no_revision() {
    let mut world = running(set_policy, &["east"], 4);
    world.hub.rollout_policy = Some(typed(json!({"spec": {"stages": [{"name": "all"}]}})));
    edit_web(&mut world, json!({"metadata": {"annotations": {annotation::ROLLOUT: "careful"}}}));
    world.settle();
    edit(&mut world, 4, 2, "v2");
    set_policy(&mut world, &["east", "west"]);
    world.settle();
    assert_eq!((world.serving(), world.hub.revisions.len()), ([2, 0, 2], 1));
    assert_eq!(sent(&world), ["1 v1", "", "1 v1"]);
    assert_eq!(shown(&world, FULLY_APPLIED).unwrap().status, "False");

    limit(&mut world, 8);
    world.run_until(|world| sent(world) == ["2 v2", "", "2 v2"]);
}

#[test]
fn a_refused_size_holds_back_no_later_fix() {
    let mut world = running(duplicate, &["east", "west"], 9);
    edit(&mut world, 5, 1, "v1");
    world.settle();
    assert_eq!((world.serving(), is_refused(&world)), ([4, 0, 4], true));
    assert_eq!(shown(&world, FULLY_APPLIED).unwrap().status, "False");
    edit(&mut world, 5, 1, "v2");
    world.settle();
    assert_eq!((world.serving(), is_refused(&world)), ([4, 0, 4], true));
    assert_eq!(sent(&world), ["1 v2", "", "1 v2"]);
}

#[test]
fn a_new_quota_stops_nothing_and_lets_a_workload_shrink_by_steps() {
    let mut world = running(set_policy, &["east"], 4);
    world.hub.quota = None;
    world.settle();
    limit(&mut world, 1);
    world.settle();
    assert_eq!((world.serving(), is_refused(&world), used(&world)), ([4, 0, 0], false, 4));
    for (asked, runs) in [(3, 3), (4, 3), (2, 2)] {
        edit(&mut world, asked, 1, "v1");
        world.settle();
        assert_eq!((world.serving(), is_refused(&world)), ([runs, 0, 0], asked > runs));
    }
}

#[test]
fn an_edit_that_comes_with_the_quota_is_judged() {
    let mut world = running(set_policy, &["east"], 4);
    world.hub.quota = None;
    world.settle();
    limit(&mut world, 4);
    edit(&mut world, 4, 2, "v2");
    world.settle();
    assert_eq!((sent(&world)[0].as_str(), is_refused(&world), used(&world)), ("1 v1", true, 4));
}

/// Leaves the binding as Karmada would have: with none of our notes, and its own sum of the requests.
fn adopt(world: &mut Fleet) {
    let binding = world.hub.bindings.get_mut(&web()).unwrap();
    for key in [annotation::QUOTA, annotation::TEMPLATE_DIGEST] {
        meta::set_annotation(&mut binding.metadata, key, None);
    }
    binding.spec.replica_requirements = typed(json!({"resourceRequest": {"cpu": "500m"}}));
}

#[test]
fn adoption_admits_what_runs_and_not_what_karmada_had_refused() {
    let mut world = running(set_policy, &["east"], 4);
    limit(&mut world, 1);
    adopt(&mut world);
    world.settle();
    assert_eq!((world.serving(), is_refused(&world), used(&world)), ([4, 0, 0], false, 4));

    edit(&mut world, 9, 1, "v1");
    world.settle();
    adopt(&mut world);
    world.hub.bindings.get_mut(&web()).unwrap().spec.replicas = 9;
    world.settle();
    assert_eq!((world.serving(), is_refused(&world)), ([4, 0, 0], true));
}

#[test]
fn a_refused_edit_shows_as_a_held_release_and_blocks_no_drain() {
    let mut world = running(set_policy, &["east", "west"], 4);
    edit(&mut world, 4, 2, "v2");
    world.settle();
    let binding = &world.hub.bindings[&web()];
    assert_eq!(Phase::of(&binding.status), Some(Phase::Held));
    assert!(matches!(drain::departure(binding, "east"), DrainOutlook::Underway(_)));

    edit(&mut world, 4, 1, "v1");
    world.settle();
    assert_eq!(Phase::of(&world.hub.bindings[&web()].status), Some(Phase::Complete));
    assert_eq!(shown(&world, FULLY_APPLIED).unwrap().status, "True");
}

#[test]
fn a_copy_too_many_is_refused_and_may_still_replace_another() {
    let begin = || {
        let mut world = running(duplicate, &["east"], 4);
        world.bounds = 4..=i32::MAX;
        duplicate(&mut world, &MEMBERS);
        world.settle();
        assert_eq!((world.serving(), is_refused(&world)), ([4, 0, 0], true));
        taint(&mut world, "east");
        world
    };
    play(begin, |world| assert_eq!((world.serving(), used(world)), ([0, 4, 0], 4)));
}

#[test]
fn a_policy_that_would_multiply_the_replicas_is_held() {
    let mut world = running(set_policy, &["east", "west"], 4);
    world.bounds = 4..=i32::MAX;
    duplicate(&mut world, &["east", "west"]);
    world.settle();
    assert_eq!((world.serving(), is_refused(&world)), ([2, 0, 2], true));
    limit(&mut world, 8);
    world.settle();
    assert_eq!((world.serving(), is_refused(&world), used(&world)), ([4, 0, 4], false, 8));
}

#[test]
fn an_override_cannot_get_past_the_quota() {
    for (path, value) in [
        ("/spec/replicas", json!(9)),
        ("/spec/template/spec/containers/0/resources/requests/cpu", json!("9")),
    ] {
        let mut world = running(set_policy, &["east"], 4);
        let rule = json!({"overriders": {"plaintext": [{"path": path, "operator": "replace", "value": value}]}});
        world
            .hub
            .overrides
            .push(typed(json!({"metadata": {"name": "more"}, "spec": {"overrideRules": [rule]}})));
        world.settle();
        assert_eq!(
            (world.serving(), sent(&world)[0].as_str(), is_refused(&world)),
            ([4, 0, 0], "1 v1", true),
            "{path}"
        );
    }
}

#[test]
fn a_move_to_a_costlier_override_is_judged_unless_it_is_forced() {
    let mut world = running(set_policy, &["east"], 4);
    let path = "/spec/template/spec/containers/0/resources/requests/cpu";
    let rule = json!({
        "targetCluster": {"clusterNames": ["west"]},
        "overriders": {"plaintext": [{"path": path, "operator": "replace", "value": "2"}]},
    });
    let policy = json!({"metadata": {"name": "more"}, "spec": {"overrideRules": [rule]}});
    world.hub.overrides.push(typed(policy));
    world.bounds = 4..=i32::MAX;
    set_policy(&mut world, &["west"]);
    world.settle();
    assert_eq!((world.serving(), is_refused(&world), used(&world)), ([4, 0, 0], true, 4));

    taint(&mut world, "east");
    world.settle();
    assert_eq!((world.serving(), used(&world)), ([0, 0, 4], 8));

    world.bounds = 3..=i32::MAX;
    edit(&mut world, 3, 1, "v1");
    world.settle();
    assert_eq!((world.serving(), used(&world)), ([0, 0, 3], 6));
}

#[test]
fn the_target_of_a_federated_hpa_gets_the_largest_size_that_fits() {
    let mut world = running(set_policy, &["east"], 7);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    world.hub.autoscaler =
        Some(typed(json!({"spec": {"scaleTargetRef": target, "maxReplicas": 20}})));
    edit(&mut world, 12, 1, "v1");
    for (cpu, runs) in [(7, 7), (8, 8), (20, 12)] {
        limit(&mut world, cpu);
        world.settle();
        assert_eq!((world.serving(), is_refused(&world)), ([runs, 0, 0], runs < 12));
    }
}

#[test]
fn only_a_refused_placement_costs_a_workload_its_precedence() {
    let is_unaffordable = |world: &Fleet| {
        world.hub.binding_summary(&web()).unwrap().usage.as_ref().unwrap().is_unaffordable
    };
    let mut world = running(duplicate, &["east"], 4);
    edit(&mut world, 5, 1, "v1");
    world.settle();
    assert_eq!((is_refused(&world), is_unaffordable(&world)), (true, false));
    duplicate(&mut world, &["east", "west"]);
    world.settle();
    assert!(is_unaffordable(&world));
}
