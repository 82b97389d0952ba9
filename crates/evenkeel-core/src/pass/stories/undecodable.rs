//! What cannot be decoded is not taken for absent.

use super::*;

#[test]
fn nothing_changes_in_a_member_on_account_of_an_object_that_cannot_be_decoded() {
    for (name, condition) in
        [("all", FULLY_APPLIED), ("tinted", FULLY_APPLIED), ("east", "Scheduled")]
    {
        let mut world = placed_on(&["east", "west"]);
        let tint = json!({"labelsOverrider": [{"operator": "add", "value": {"tint": "blue"}}]});
        let metadata = json!({"namespace": "shop", "name": "tinted"});
        world.hub.overrides.push(typed(
            json!({"metadata": metadata, "spec": {"overrideRules": [{"overriders": tint}]}}),
        ));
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
