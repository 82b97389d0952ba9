//! Releases with no RolloutPolicy.

use evenkeel_api::CopyState::{Failing, Updating, Waiting};

use super::super::{play, taint};
use super::*;

#[test]
fn the_budget_is_spent_once_across_the_fleet() {
    let begin = || {
        let mut world = running(&MEMBERS, 3, one_at_a_time());
        ship(&mut world, "v2");
        world
    };
    play(begin, is_complete_with("v2"));
}

#[test]
fn the_usual_quarter_starts_everywhere_at_once() {
    for replicas in [3, 12, 100] {
        let mut world = running(&MEMBERS, replicas, json!({}));
        world.bounds = 0..=i32::MAX;
        world.run_until(|world| world.serving().iter().sum::<i32>() == replicas);
        world.settle();
        world.bounds = replicas - replicas / 4..=i32::MAX;
        ship(&mut world, "v2");
        world.tick();
        assert_eq!(images(&world), ["v2"; 3]);
        world.settle();
        is_complete_with("v2")(&world);
    }
}

#[test]
fn a_stall_spreads_no_further_and_those_that_wait_are_still_resized() {
    let mut world = running(&MEMBERS, 3, one_at_a_time());
    edit_web(&mut world, json!({"spec": {"progressDeadlineSeconds": 20, "template": pods("bad")}}));
    world.settle();
    assert_eq!((images(&world), kubectl(&world)), (["bad", "v1", "v1"], "waits"));
    world.run_until(|world| kubectl(world) == "fails");

    edit_web(&mut world, json!({"spec": {"replicas": 6}}));
    world.settle();
    assert_eq!((images(&world), world.serving()), (["bad", "v1", "v1"], [0, 2, 2]));

    world.bounds = 4..=i32::MAX;
    ship(&mut world, "v3");
    world.settle();
    is_complete_with("v3")(&world);
}

#[test]
fn a_member_is_failing_past_the_deadline_though_it_has_given_no_reason() {
    let mut world = running(&MEMBERS, 3, one_at_a_time());
    edit_web(&mut world, json!({"spec": {"progressDeadlineSeconds": 1, "template": pods("bad")}}));
    let lines = |world: &World<_>| binding(world).status.release.clone().unwrap().clusters;
    world.run_until(|world| {
        phase(world) == Some(Phase::Failed) && lines(world)[0].message != "it has not reported yet"
    });
    assert_eq!(
        Vec::from_iter(lines(&world).iter().map(|it| it.state)),
        [Failing, Waiting, Waiting]
    );
    assert_eq!(lines(&world)[0].message, "0 of 1 new replicas are available");

    world.hub.unreachable.insert("east".into());
    world.settle();
    let east = &lines(&world)[0];
    assert_eq!((east.state, east.message.as_str()), (Updating, "it is unreachable"));
}

#[test]
fn a_receiver_gets_the_revision_that_is_known_to_work() {
    let mut world = running(&["east", "south"], 4, one_at_a_time());
    ship(&mut world, "bad");
    world.settle();
    set_policy(&mut world, &["east", "west"]);
    world.settle();
    assert_eq!((images(&world), world.serving()[2]), (["bad", "v1", "v1"], 2));
}

#[test]
fn a_member_that_is_down_is_skipped_and_catches_up() {
    let mut world = running(&MEMBERS, 6, one_at_a_time());
    set_down(&mut world, "east", true);
    world.bounds = 3..=i32::MAX;
    ship(&mut world, "v2");
    world.settle();
    assert_eq!((images(&world), phase(&world)), (["v1", "v2", "v2"], Some(Phase::Complete)));
    assert!(
        message(&world).ends_with("to catch up later: east (it is down)."),
        "{}",
        message(&world)
    );

    set_down(&mut world, "east", false);
    world.settle();
    is_complete_with("v2")(&world);
}

#[test]
fn a_pause_holds_it_and_the_operator_may_waive_the_budget() {
    let mut world = running(&MEMBERS, 6, one_at_a_time());
    steer(&mut world, Steering::Pause);
    ship(&mut world, "v2");
    taint(&mut world, "west");
    world.settle();
    assert_eq!((images(&world), phase(&world)), (["v1", "v1", "-"], Some(Phase::Paused)));

    world.broken.insert("east");
    steer(&mut world, Steering::Resume);
    world.settle();
    assert_eq!(images(&world), ["v2", "v1", "-"]);
    world.bounds = 4..=i32::MAX;
    steer(&mut world, Steering::IgnoreBudget);
    world.settle();
    assert_eq!(images(&world), ["v2", "v2", "-"]);
}

#[test]
fn a_release_that_no_cluster_can_take_is_not_complete() {
    let mut world = running(&["east"], 2, one_at_a_time());
    world.hub.policy.as_mut().unwrap().spec.suspension = typed(json!({"dispatching": true}));
    ship(&mut world, "v2");
    world.settle();
    assert_eq!(
        (images(&world)[0], phase(&world), kubectl(&world)),
        ("v1", Some(Phase::Held), "waits")
    );
}
