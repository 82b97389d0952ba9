//! What a pass reports for the metrics.

use super::*;

/// The outcomes since the last call, without repeats: of binding, and of sending.
fn outcomes(world: &mut World) -> [Vec<bool>; 2] {
    [&mut world.bound, &mut world.sent].map(|all| {
        all.dedup();
        std::mem::take(all)
    })
}

#[test]
fn only_a_write_or_a_failure_counts_as_an_attempt() {
    let mut world = placed_on(&["east", "west"]);
    assert_eq!(outcomes(&mut world), [vec![true], vec![true]]);
    world.settle();
    assert_eq!(outcomes(&mut world), [[false; 0]; 2]);

    world.hub.refuses_bindings = true;
    edit_web(&mut world, json!({"spec": {"replicas": 6}}));
    world.tick();
    assert_eq!(outcomes(&mut world), [vec![false], vec![]]);
    world.hub.refuses_bindings = false;
    world.settle();
    assert_eq!(outcomes(&mut world), [vec![true], vec![true]]);

    let broken = json!({"plaintext": [{"operator": "replace", "path": "/no/such", "value": 1}]});
    let metadata = json!({"namespace": "shop", "name": "broken"});
    let spec = json!({"overrideRules": [{"overriders": broken}]});
    world.hub.overrides.push(typed(json!({"metadata": metadata, "spec": spec})));
    world.settle();
    assert_eq!(outcomes(&mut world), [vec![], vec![false]]);
}

#[test]
fn a_template_counts_as_unbound_for_as_long_as_its_policy_cannot_bind_it() {
    fn depend(world: &mut World, is_spoilt: bool) {
        let names = Vec::from_iter(is_spoilt.then(|| "nope".into()));
        world.hub.policy.as_mut().unwrap().spec.dependent_overrides = names;
    }
    let spoils: [fn(&mut World, bool); 3] = [
        depend,
        |world, is_spoilt| world.hub.refuses_bindings = is_spoilt,
        |world, is_spoilt| world.hub.unreadable = is_spoilt.then_some("odd").into_iter().collect(),
    ];
    for (case, spoil) in spoils.into_iter().enumerate() {
        let mut world = World::new();
        set_policy(&mut world, &["east"]);
        edit_web(&mut world, json!({}));
        let metadata = json!({"namespace": "shop", "name": "odd"});
        world.hub.overrides.push(typed(json!({"metadata": metadata, "spec": {}})));
        for is_spoilt in [true, false] {
            spoil(&mut world, is_spoilt);
            (0..3).for_each(|_| world.tick());
            let seen = (world.outputs[&web()].unbound, world.hub.bindings.is_empty());
            assert_eq!(seen, (usize::from(is_spoilt), is_spoilt), "{case}");
        }
    }
}
