//! Whole stories, with no server: a workload is placed, moved, released, failed over and deleted, also with a
//! crash or a lost reply at each write.

mod attempts;
mod cost;
mod hub;
mod members;
mod quotas;
mod releases;
mod undecodable;
mod waits;
mod world;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Condition, ObjectKey, ObservedWorkload, RebalanceResult, Time, condition};
use serde_json::{Value, json};

use self::members::Member;
use self::world::{Mishap, World};
use super::Write;
use crate::binding::conditions::FULLY_APPLIED;
use crate::binding::record::MoveRecord;
use crate::event::EventReason;
use crate::facts::Facts;
use crate::object::meta;
use crate::testing::{deployment, typed};

const REPLICAS: i32 = 4;

fn web() -> ObjectKey {
    ObjectKey::new("shop", "web-deployment")
}

/// Divides everything in the namespace equally among these clusters.
fn set_policy(world: &mut World<impl Member>, clusters: &[&str]) {
    let kinds = [("apps/v1", "Deployment"), ("v1", "ConfigMap"), ("v1", "Secret")];
    world.hub.policy = Some(typed(json!({
        "metadata": {"namespace": "shop", "name": "all", "uid": "all"},
        "spec": {
            "resourceSelectors": kinds.map(|(version, kind)| json!({"apiVersion": version, "kind": kind})),
            "placement": {
                "clusterAffinity": {"clusterNames": clusters},
                "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"},
            },
        },
    })));
}

fn edit_web(world: &mut World<impl Member>, edit: Value) {
    let mut object =
        world.hub.templates.get(&web()).cloned().unwrap_or(deployment(REPLICAS)).object;
    json_patch::merge(&mut object, &edit);
    world.hub.put_template(object);
}

/// From here on, no ready replica may be lost.
fn placed_on(clusters: &[&str]) -> World {
    let mut world = World::new();
    set_policy(&mut world, clusters);
    edit_web(&mut world, json!({}));
    world.settle();
    world.bounds = REPLICAS..=i32::MAX;
    world
}

/// Places a ConfigMap under the same policy, and returns its binding's key.
fn add_settings(world: &mut World) -> ObjectKey {
    let metadata = json!({"namespace": "shop", "name": "settings", "uid": "settings"});
    world.hub.put_template(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    world.settle();
    ObjectKey::new("shop", "settings-configmap")
}

fn copies(world: &World, binding: &ObjectKey) -> usize {
    world.hub.work_summaries_of(binding).len()
}

fn taint(world: &mut World<impl Member>, name: &str) {
    let taint =
        typed(json!({"key": "outage", "effect": "NoExecute", "timeAdded": Time(world.now().wall)}));
    world.hub.clusters.get_mut(name).unwrap().spec.taints = vec![taint];
}

fn lift_taint(world: &mut World<impl Member>, name: &str) {
    world.hub.clusters.get_mut(name).unwrap().spec.taints.clear();
}

fn start_rebalancer(world: &mut World) {
    let web =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"});
    let created = Time(world.now().wall);
    let metadata =
        json!({"name": "back", "uid": "back", "generation": 1, "creationTimestamp": created});
    world.hub.rebalancer = Some(typed(json!({"metadata": metadata, "spec": {"workloads": [web]}})));
}

fn entry(world: &World) -> &ObservedWorkload {
    &world.hub.rebalancer.as_ref().unwrap().status.observed_workloads[0]
}

fn shown<'a>(world: &'a World<impl Member>, kind: &str) -> Option<&'a Condition> {
    condition::find(&world.hub.bindings[&web()].status.conditions, kind)
}

/// Plays the story undisturbed, and then once for each mishap at each of its writes.
fn play<M: Member>(begin: impl Fn() -> World<M>, check_the_end: impl Fn(&World<M>)) {
    for mishap in [Mishap::Crash, Mishap::LostReply] {
        for write in 1.. {
            let mut world = begin();
            world.mishap = Some((write, mishap));
            world.settle();
            println!("{mishap:?} at write {write}");
            check_the_end(&world);
            if world.mishap.is_some() {
                assert!(write > 3, "the story has hardly any writes");
                break;
            }
        }
    }
}

fn is_at_rest_on(serving: [i32; 3]) -> impl Fn(&World) {
    move |world| {
        assert_eq!(world.serving(), serving);
        assert_eq!(MoveRecord::of(&world.hub.bindings[&web()]), None);
        assert_eq!(world.hub.works.len(), serving.iter().filter(|count| **count > 0).count());
        assert_eq!(world.hub.templates[&web()].object["status"]["availableReplicas"], REPLICAS);
        assert_eq!(shown(world, FULLY_APPLIED).unwrap().status, "True");
        assert_eq!(world.outputs[&web()].wake_in, None, "a workload at rest needs no timer");
    }
}

#[test]
fn a_workload_is_placed() {
    let begin = || {
        let mut world = World::new();
        set_policy(&mut world, &["east", "west"]);
        edit_web(&mut world, json!({}));
        world.bounds = 0..=REPLICAS;
        world
    };
    play(begin, is_at_rest_on([2, 0, 2]));
}

#[test]
fn a_new_policy_moves_it_within_its_surge_and_costs_no_ready_replica() {
    let begin = || {
        let mut world = placed_on(&["east"]);
        edit_web(&mut world, json!({"metadata": {"annotations": {annotation::MAX_SURGE: "2"}}}));
        set_policy(&mut world, &["south", "west"]);
        // A pod that is ending exists for a second beside its replacement.
        world.bounds = REPLICAS..=REPLICAS + 2 + 2;
        world
    };
    play(begin, is_at_rest_on([0, 2, 2]));
}

#[test]
fn a_taint_evicts_it_and_costs_no_ready_replica() {
    let begin = || {
        let mut world = placed_on(&["east", "west"]);
        taint(&mut world, "east");
        world
    };
    play(begin, is_at_rest_on([0, 0, 4]));
}

#[test]
fn a_member_that_fails_is_replaced_and_cleared_when_it_returns() {
    let begin = || {
        let mut world = placed_on(&["east", "west"]);
        world.hub.unreachable.insert("east".into());
        world.hub.clusters.get_mut("east").unwrap().status.conditions[0].status = "False".into();
        taint(&mut world, "east");
        world.bounds = 2..=REPLICAS;
        world
    };
    play(begin, |world| assert_eq!(world.serving(), [2, 0, 4], "the pods that are cut off run on"));

    let mut world = begin();
    world.settle();
    world.hub.unreachable.clear();
    world.hub.clusters.get_mut("east").unwrap().status.conditions[0].status = "True".into();
    world.bounds = REPLICAS..=REPLICAS + 2;
    world.settle();
    is_at_rest_on([0, 0, 4])(&world);
}

#[test]
fn a_rebalancer_brings_it_back_once() {
    let begin = || {
        let mut world = placed_on(&["east", "west"]);
        taint(&mut world, "east");
        world.settle();
        lift_taint(&mut world, "east");
        world.settle();
        assert_eq!(world.serving(), [0, 0, 4], "nothing moves back unasked");
        start_rebalancer(&mut world);
        world
    };
    play(begin, |world| {
        is_at_rest_on([2, 0, 2])(world);
        let entry = entry(world);
        assert_eq!(
            (entry.result, entry.message.as_str()),
            (Some(RebalanceResult::Successful), "moved")
        );
    });
}

#[test]
fn deleting_the_template_deletes_every_copy() {
    let begin = || {
        let mut world = placed_on(&["east", "west"]);
        world.hub.templates.clear();
        world.bounds = 0..=REPLICAS;
        world
    };
    play(begin, |world| {
        assert_eq!(
            (world.serving(), world.hub.works.len(), world.hub.bindings.len()),
            ([0; 3], 0, 0)
        )
    });
}

#[test]
fn deleting_the_binding_deletes_no_copy() {
    let begin = || {
        let mut world = placed_on(&["east", "west"]);
        let (stored, now) = (world.hub.bindings[&web()].metadata.clone(), world.now().wall);
        world.hub.write(Write::DeleteBinding(stored.into()), now).unwrap();
        world.bounds = REPLICAS..=REPLICAS;
        world
    };
    play(begin, is_at_rest_on([2, 0, 2]));
}

#[test]
fn an_edit_whose_binding_is_refused_is_not_said_to_be_applied() {
    let mut world = placed_on(&["east", "west"]);
    world.hub.refuses_bindings = true;
    edit_web(&mut world, json!({"spec": {"replicas": 6}}));
    world.run_until(|world| shown(world, FULLY_APPLIED).unwrap().status == "False");
    assert_eq!(shown(&world, FULLY_APPLIED).unwrap().message, "It cannot be bound: denied");

    world.hub.refuses_bindings = false;
    world.settle();
    assert_eq!(world.serving(), [3, 0, 3]);
    assert_eq!(shown(&world, FULLY_APPLIED).unwrap().status, "True");
}

#[test]
fn an_abort_ends_an_entry_that_waits_for_a_member_and_not_for_a_move() {
    let mut world = placed_on(&["east", "west"]);
    world.hub.unreachable.insert("west".into());
    edit_web(&mut world, json!({"spec": {"replicas": 6}}));
    world.bounds = 0..=6;
    start_rebalancer(&mut world);
    world.settle();
    assert_eq!((entry(&world).result, MoveRecord::of(&world.hub.bindings[&web()])), (None, None));

    let metadata = &mut world.hub.rebalancer.as_mut().unwrap().metadata;
    meta::set_annotation(metadata, annotation::ABORTED, Some("true"));
    world.settle();
    assert_eq!(entry(&world).reason, "Aborted");
}
