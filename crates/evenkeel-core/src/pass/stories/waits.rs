//! How long things wait, and that they wait without a timer where a change will end the wait.

use std::time::Duration;

use super::*;
use crate::interpret::rules::Fault;
use crate::pass::eviction_turns::{Pace, Urgency};

#[test]
fn an_old_replica_goes_only_after_its_replacement_has_lasted_the_release_delay() {
    for delay in [0, 3, 10, 45] {
        let mut world = placed_on(&["east"]);
        world.hub.settings.release_delay = Duration::from_secs(delay.into());
        set_policy(&mut world, &["west"]);
        world.run_until(|world| world.serving()[2] > 0);
        let waited = world.run_until(|world| world.serving()[0] < REPLICAS);
        assert!((delay..delay + 8).contains(&waited), "{waited} s for a delay of {delay} s");
    }
}

#[test]
fn a_taint_is_tolerated_for_as_long_as_the_policy_says() {
    for seconds in [0, 5, 60, 300] {
        let mut world = placed_on(&["east", "west"]);
        let toleration = json!({"key": "outage", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
        world.hub.policy.as_mut().unwrap().spec.placement.cluster_tolerations =
            vec![typed(toleration)];
        world.settle();
        taint(&mut world, "east");
        let waited = world.run_until(|world| world.events.contains(&EventReason::EvictionStarted));
        assert_eq!(waited, u32::max(seconds, 1));
    }
}

#[test]
fn a_move_to_a_broken_member_keeps_every_replica_and_stalls_with_the_members_reason() {
    for deadline in [10, 60, 600] {
        let mut world = placed_on(&["east"]);
        world.hub.settings.move_deadline = Duration::from_secs(deadline.into());
        world.broken.insert("west");
        set_policy(&mut world, &["west"]);
        let waited = world.run_until(|world| world.events.contains(&EventReason::MoveStalled));
        assert!(
            (deadline..deadline + 8).contains(&waited),
            "{waited} s for a deadline of {deadline} s"
        );
        assert!(shown(&world, "Moving").unwrap().message.contains("ImagePullBackOff"));

        world.broken.clear();
        world.run_until(|world| world.serving() == [0, 0, REPLICAS]);
    }
}

#[test]
fn configuration_lingers_behind_a_blocked_workload_with_no_timer() {
    let mut world = placed_on(&["east"]);
    let settings = add_settings(&mut world);

    world.broken.insert("west");
    set_policy(&mut world, &["west"]);
    world.settle();
    let waiting = &world.outputs[&settings];
    assert_eq!(
        (copies(&world, &settings), waiting.wake_in, &waiting.awaited),
        (2, None, &[web()].into())
    );
    let kept = condition::find(&world.hub.bindings[&settings].status.conditions, "Kept").unwrap();
    assert_eq!(kept.message, "still in east: workloads there may use it");

    world.broken.clear();
    world.run_until(|world| copies(world, &settings) == 1);
    assert_eq!(world.serving(), [0, 0, REPLICAS]);
}

#[test]
fn a_move_waits_for_a_dependency_that_cannot_be_rendered_for_its_receiver() {
    let mut world = placed_on(&["east"]);
    let follow_with_dependencies = |world: &mut World, cluster| {
        set_policy(world, &[cluster]);
        world.hub.policy.as_mut().unwrap().spec.propagate_deps = true;
    };
    follow_with_dependencies(&mut world, "east");
    let pod = json!({"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]});
    edit_web(&mut world, json!({"spec": {"template": {"spec": pod}}}));
    add_settings(&mut world);
    let broken =
        json!({"plaintext": [{"path": "/data/absent", "operator": "replace", "value": "x"}]});
    world.hub.overrides.push(typed(json!({
        "metadata": {"namespace": "shop", "name": "broken"},
        "spec": {
            "resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}],
            "overrideRules": [{"targetCluster": {"clusterNames": ["west"]}, "overriders": broken}],
        },
    })));
    follow_with_dependencies(&mut world, "west");
    world.run_until(|world| world.events.contains(&EventReason::MoveStalled));
    assert_eq!(world.serving()[0], REPLICAS);
    let message = &shown(&world, "Moving").unwrap().message;
    assert!(
        message.contains("4 of 4 available (its ConfigMap settings cannot be sent"),
        "{message}"
    );

    world.hub.overrides.clear();
    world.run_until(|world| world.serving() == [0, 0, REPLICAS]);
}

#[test]
fn a_turn_to_be_evicted_is_kept_while_a_webhook_has_yet_to_answer() {
    for (fault, is_kept) in [(Fault::Pending, true), (Fault::Failed("no".into()), false)] {
        let mut world = placed_on(&["east"]);
        let has_turn = |world: &World| {
            let urgency = Urgency { needs_replacement: true, priority: 0 };
            let pace = Pace { between: Duration::from_secs(60), has_priorities: false };
            let mut turns = world.shared().eviction_turns.lock();
            turns.wait(&web(), urgency, pace, world.now().steady).is_none()
        };
        assert!(has_turn(&world));
        let hooked = crate::testing::counted_by_webhook(&world.hub.templates[&web()], Err(fault));
        world.hub.templates.insert(web(), hooked);
        world.tick();
        assert_eq!(has_turn(&world), is_kept);
    }
}
