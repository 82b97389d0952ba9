//! What the metrics make of releases.

use super::*;
use crate::report::vitals::{Trouble, Vitals};

fn seen(world: &Fleet) -> (Option<Phase>, Option<Trouble>) {
    let Vitals { phase, trouble, .. } = Vitals::of(binding(world));
    (phase, trouble)
}

#[test]
fn a_healthy_release_that_spends_its_budget_is_never_in_trouble() {
    let plain = |clusters| running(clusters, 6, one_at_a_time());
    for (case, mut world) in
        [plain(&MEMBERS), plain(&["east"]), staged(json!({}))].into_iter().enumerate()
    {
        ship(&mut world, "v2");
        let mut fewest = i32::MAX;
        for second in 0..60 {
            world.tick();
            fewest = fewest.min(world.serving().iter().sum());
            assert_eq!(seen(&world).1, None, "{case} at {second}: {:#?}", binding(&world).status);
        }
        assert_eq!((fewest, images(&world)[0]), (5, "v2"), "{case}");
    }
}

#[test]
fn a_missing_policy_counts_only_once_an_edit_waits() {
    let mut named_late = running(&MEMBERS, 6, one_at_a_time());
    edit_web(&mut named_late, json!({"metadata": {"annotations": {annotation::ROLLOUT: "no"}}}));
    for mut world in [named_late, staged(json!({}))] {
        world.hub.rollout_policy = None;
        world.settle();
        assert_eq!((phase(&world), seen(&world)), (Some(Phase::Held), (None, None)));
        ship(&mut world, "v2");
        world.settle();
        assert_eq!(seen(&world), (Some(Phase::Held), Some(Trouble::Blocked)));
    }
}

#[test]
fn a_release_that_a_suspension_holds_counts_as_paused() {
    let only = |name| json!({"dispatchingOnClusters": {"clusterNames": [name]}});
    let mut unmet = staged(json!({}));
    let nowhere = json!({"name": "canary", "clusters": {"clusterNames": ["nowhere"]}});
    follow_policy(&mut unmet, json!({"stages": [nowhere]}));
    let paused = (Some(Phase::Paused), None);
    for (mut world, suspension, expected) in [
        (running(&MEMBERS, 6, one_at_a_time()), json!({"dispatching": true}), paused),
        (staged(json!({})), json!({"dispatching": true}), paused),
        (staged(json!({})), only("east"), paused),
        (unmet, only("west"), (Some(Phase::Held), Some(Trouble::Blocked))),
    ] {
        world.hub.policy.as_mut().unwrap().spec.suspension = typed(suspension);
        ship(&mut world, "v2");
        world.settle();
        let shown = (phase(&world), seen(&world));
        assert_eq!(shown, (Some(Phase::Held), expected), "{:?}", binding(&world).status.release);
    }
}
