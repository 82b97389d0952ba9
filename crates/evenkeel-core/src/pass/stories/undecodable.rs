//! What cannot be decoded is not taken for absent.

use evenkeel_api::MoveStrategy;

use super::*;
use crate::testing::targets;

fn add_override(world: &mut World) {
    let tint = json!({"labelsOverrider": [{"operator": "add", "value": {"tint": "blue"}}]});
    let metadata = json!({"namespace": "shop", "name": "tinted"});
    let spec = json!({"overrideRules": [{"overriders": tint}]});
    world.hub.overrides.push(typed(json!({"metadata": metadata, "spec": spec})));
}

#[test]
fn nothing_changes_in_a_member_on_account_of_an_object_that_cannot_be_decoded() {
    for (name, condition) in
        [("all", FULLY_APPLIED), ("tinted", FULLY_APPLIED), ("east", "Scheduled")]
    {
        let mut world = placed_on(&["east", "west"]);
        add_override(&mut world);
        world.settle();
        let specs =
            |world: &World| Vec::from_iter(world.hub.works.values().map(|work| work.spec.clone()));
        let before = specs(&world);

        world.hub.unreadable.insert(name);
        world.settle();
        assert_eq!(specs(&world), before, "{name}");
        let shown = shown(&world, condition).unwrap();
        assert!(
            shown.status == "False" && shown.message.contains("cannot be decoded"),
            "{shown:?}"
        );

        world.hub.unreadable.clear();
        world.settle();
        is_at_rest_on([2, 0, 2])(&world);
    }
}

#[test]
fn a_template_that_is_nested_too_deeply_is_told_so_and_keeps_its_copies() {
    let mut world = placed_on(&["east", "west"]);
    edit_web(&mut world, json!({"spec": null}));
    world.hub.templates.get_mut(&web()).unwrap().is_outline = true;
    world.settle();
    assert!(world.events.contains(&EventReason::NestedTooDeeply));
    assert_eq!(
        (world.serving(), shown(&world, FULLY_APPLIED).unwrap().status.as_str()),
        ([2, 0, 2], "False")
    );
}

#[test]
fn one_that_never_had_a_binding_looks_again_whether_its_policy_is_gone() {
    let mut world = World::new();
    set_policy(&mut world, &["east"]);
    edit_web(&mut world, json!({}));
    world.hub.templates.get_mut(&web()).unwrap().is_outline = true;
    world.settle();
    let output = &world.outputs[&web()];
    assert!(output.unbound == 1 && output.wake_in.is_some());
}

#[test]
fn a_placement_by_hand_on_a_cluster_that_cannot_be_decoded_costs_no_replica() {
    let mut world = placed_on(&["east"]);
    world.hub.unreadable.insert("west");
    world.hub.bindings.get_mut(&web()).unwrap().spec.clusters = targets(&[("west", REPLICAS)]);
    world.settle();
    assert_eq!(world.serving(), [REPLICAS, 0, 0]);
}

#[test]
fn an_immediate_move_does_not_begin_while_its_new_copy_cannot_be_rendered() {
    let mut world = placed_on(&["east"]);
    world.hub.settings.move_strategy = MoveStrategy::Immediate;
    add_override(&mut world);
    world.hub.unreadable.insert("tinted");
    set_policy(&mut world, &["west"]);
    world.settle();
    assert_eq!(world.serving(), [REPLICAS, 0, 0]);
}

#[test]
fn configuration_stays_with_a_workload_whose_binding_cannot_be_decoded() {
    let mut world = placed_on(&["east"]);
    let settings = add_settings(&mut world);
    world.hub.unreadable.insert("web-deployment");
    set_policy(&mut world, &["west"]);
    world.settle();
    assert_eq!((world.serving(), copies(&world, &settings)), ([REPLICAS, 0, 0], 2));
}
