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
