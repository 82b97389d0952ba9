//! Releases under a RolloutPolicy.

use super::super::{play, taint};
use super::*;
use crate::event::EventReason;
use crate::rollout::Outcome;

fn rolls_back() -> Value {
    json!({"onFailure": "Rollback"})
}

fn shipped(policy: Value, image: &str) -> Fleet {
    let mut world = staged(policy);
    ship(&mut world, image);
    world
}

fn is_rolled_back(world: &Fleet) {
    assert_eq!(
        MEMBERS.map(|name| world.members[name].runs()),
        [Some("v1"); 3],
        "{}",
        message(world)
    );
    assert_eq!((phase(world), kubectl(world)), (Some(Phase::RolledBack), "fails"));
    assert_ne!(rolling::image(&world.hub.templates[&web()].object["spec"]["template"]), "v1");
}

#[test]
fn a_good_release_ends_the_same_after_any_crash() {
    play(
        || shipped(json!({}), "v2"),
        |world| {
            is_complete_with("v2")(world);
            assert_eq!((world.hub.revisions.len(), record(world).history.len()), (2, 2));
        },
    );
}

#[test]
fn a_bad_release_is_rolled_back_after_any_crash() {
    play(|| shipped(rolls_back(), "bad"), is_rolled_back);
}

#[test]
fn a_policy_costs_one_write_more() {
    let writes = |has_policy: bool| {
        let mut world = Fleet::with_members();
        set_policy(&mut world, &MEMBERS);
        edit_web(&mut world, json!({"spec": {"template": pods("v1")}}));
        has_policy.then(|| follow_policy(&mut world, json!({})));
        world.settle();
        edit_web(&mut world, json!({"spec": {"replicas": 9}}));
        world.settle();
        world.writes
    };
    assert_eq!(writes(true), writes(false) + 1);
}

#[test]
fn a_stage_opens_after_the_soak_and_its_approval() {
    let mut world = shipped(with_approval(), "v2");
    world.run_until(|world| phase(world) == Some(Phase::Soaking));
    assert_eq!(world.run_until(|world| phase(world) == Some(Phase::AwaitingApproval)), SOAK);
    (0..30).for_each(|_| world.tick());
    assert_eq!((images(&world), kubectl(&world)), (["v2", "v1", "v1"], "waits"));

    // An approval is for one revision, and a newer edit starts again.
    steer(&mut world, Steering::Approve(None));
    ship(&mut world, "v3");
    world.settle();
    assert_eq!(
        (images(&world), phase(&world)),
        (["v3", "v1", "v1"], Some(Phase::AwaitingApproval))
    );
    steer(&mut world, Steering::Approve(None));
    world.settle();
    is_complete_with("v3")(&world);
    let outcomes = Vec::from_iter(record(&world).history.iter().map(|it| it.outcome));
    assert_eq!(outcomes, [Outcome::Complete, Outcome::Superseded, Outcome::Complete]);
}

#[test]
fn the_hub_shows_no_success_before_the_last_soak_is_over() {
    let mut world = shipped(json!({"stages": [{"name": "all", "soakSeconds": 9}]}), "v2");
    world.run_until(|world| kubectl(world) == "succeeds");
    assert_eq!(phase(&world), Some(Phase::Complete));
}

#[test]
fn a_canary_that_keeps_losing_replicas_fails() {
    let mut world = shipped(rolls_back(), "v2");
    world.bounds = 4..=i32::MAX;
    for _ in 0..3 {
        world.run_until(|world| phase(world) == Some(Phase::Soaking));
        world.members.get_mut("east").unwrap().pods.iter_mut().for_each(|pod| pod.is_ready = false);
        world.run_until(|world| phase(world) != Some(Phase::Soaking));
    }
    world.settle();
    is_rolled_back(&world);
    assert!(message(&world).contains("lost 3 times during the soak"), "{}", message(&world));
}

#[test]
fn a_failure_pauses_by_default_and_can_be_tried_again_or_aborted() {
    let mut world = shipped(json!({}), "v2");
    world.broken.insert("east");
    world.settle();
    world.broken.clear();
    world.settle();
    assert_eq!(
        (images(&world), phase(&world), kubectl(&world)),
        (["v2", "v1", "v1"], Some(Phase::Failed), "fails")
    );
    steer(&mut world, Steering::Resume);
    world.settle();
    is_complete_with("v2")(&world);

    ship(&mut world, "bad");
    world.settle();
    steer(&mut world, Steering::Abort);
    world.settle();
    assert_eq!((images(&world), phase(&world)), (["v2"; 3], Some(Phase::RolledBack)));
    steer(&mut world, Steering::Undo("1".parse().ok()));
    world.settle();
    is_rolled_back(&world);

    // Git catches up, and that needs no stage and restarts nothing.
    world.bounds = 6..=6;
    ship(&mut world, "v1");
    world.tick();
    world.tick();
    world.settle();
    is_complete_with("v1")(&world);
}

#[test]
fn the_edit_that_asks_for_the_policy_can_be_rolled_back_too() {
    let begin = || {
        let mut world = running(&MEMBERS, 6, one_at_a_time());
        follow_policy(&mut world, rolls_back());
        ship(&mut world, "bad");
        world
    };
    play(begin, is_rolled_back);
}

#[test]
fn a_failover_in_mid_release_gets_the_last_good_revision() {
    let mut world = running(&["east", "south"], 4, one_at_a_time());
    follow_policy(&mut world, with_approval());
    ship(&mut world, "v2");
    world.settle();
    set_down(&mut world, "south", true);
    taint(&mut world, "south");
    set_policy(&mut world, &MEMBERS);
    world.bounds = 2..=i32::MAX;
    world.settle();
    assert_eq!((images(&world)[2], world.serving()[2]), ("v1", 2));
}

#[test]
fn a_policy_that_is_missing_or_cannot_be_met_holds_the_release() {
    let unmet = json!({"stages": [{"name": "canary", "clusters": {"clusterNames": ["nowhere"]}}]});
    type Spoil<'a> = &'a dyn Fn(&mut Fleet);
    let spoils: [(Spoil, &str); 3] = [
        (&|world| world.hub.rollout_policy = None, "the RolloutPolicy careful does not exist"),
        (&|world| follow_policy(world, unmet.clone()), "stage canary: it selects no cluster"),
        (&|world| set_down(world, "east", true), "stage canary: all its clusters are down"),
    ];
    for (spoil, words) in spoils {
        let mut world = staged(json!({}));
        spoil(&mut world);
        world.bounds = 4..=i32::MAX;
        edit_web(&mut world, json!({"spec": {"replicas": 9, "template": pods("v2")}}));
        world.settle();
        assert_eq!(
            (images(&world), phase(&world), kubectl(&world)),
            (["v1"; 3], Some(Phase::Held), "waits")
        );
        assert!(message(&world).contains(words) && world.serving()[2] >= 3, "{}", message(&world));
        assert!(world.events.contains(&EventReason::ReleaseHeld));

        follow_policy(&mut world, json!({}));
        set_down(&mut world, "east", false);
        world.settle();
        is_complete_with("v2")(&world);
    }
}

#[test]
fn a_workload_that_is_not_in_the_first_stage_still_has_a_canary() {
    let mut world = running(&["south", "west"], 8, json!({}));
    let canary =
        json!({"name": "canary", "clusters": {"clusterNames": ["east"]}, "soakSeconds": SOAK});
    follow_policy(
        &mut world,
        json!({"stages": [canary, {"name": "rest", "maxConcurrent": "100%"}]}),
    );
    ship(&mut world, "v2");
    world.run_until(|world| phase(world) == Some(Phase::Soaking));
    assert_eq!(images(&world), ["-", "v2", "v1"]);
}

#[test]
fn revisions_that_are_lost_restart_nothing_and_none_outlives_its_workload() {
    let mut world = shipped(json!({}), "v2");
    world.settle();
    world.hub.revisions.clear();
    world.bounds = 6..=6;
    world.settle();
    is_complete_with("v2")(&world);
    assert_eq!(world.hub.revisions.len(), 1);

    world.hub.templates.clear();
    world.bounds = 0..=6;
    world.settle();
    assert_eq!(world.hub.revisions.len(), 0);
}

#[test]
fn a_cluster_that_runs_a_superseded_revision_is_not_taken_back_when_it_grows() {
    let canary =
        json!({"name": "canary", "clusters": {"clusterNames": ["east"]}, "approval": true});
    let next = json!({"name": "next", "clusters": {"clusterNames": ["south"]}});
    let mut world =
        shipped(json!({"stages": [canary, next, {"name": "rest", "approval": true}]}), "v2");
    world.settle();
    steer(&mut world, Steering::Approve(None));
    world.settle();
    edit_web(&mut world, json!({"spec": {"replicas": 9, "template": pods("v3")}}));
    world.settle();
    assert_eq!(images(&world), ["v2", "v2", "v1"]);
}

#[test]
fn an_approval_is_needed_however_the_workload_leaves_and_enters_its_stage() {
    let mut world = shipped(with_approval(), "v2");
    world.settle();
    set_policy(&mut world, &["east"]);
    world.settle();
    assert_eq!((images(&world), phase(&world)), (["v2", "-", "-"], Some(Phase::AwaitingApproval)));

    let mut world = running(&["east", "west"], 6, one_at_a_time());
    let stage = |name| json!({"name": name, "clusters": {"clusterNames": [name]}, "approval": name == "south"});
    follow_policy(
        &mut world,
        json!({"stages": [stage("east"), stage("south"), {"name": "rest", "soakSeconds": 20}]}),
    );
    ship(&mut world, "v2");
    world.run_until(|world| phase(world) == Some(Phase::Soaking));
    set_policy(&mut world, &MEMBERS);
    (0..40).for_each(|_| world.tick());
    assert_eq!(
        (images(&world), phase(&world)),
        (["v2", "v1", "v2"], Some(Phase::AwaitingApproval))
    );
}

#[test]
fn a_policy_that_is_added_to_a_stalled_release_does_not_take_it_for_good() {
    let mut world = running(&MEMBERS, 6, one_at_a_time());
    ship(&mut world, "bad");
    world.settle();
    follow_policy(&mut world, rolls_back());
    world.settle();
    is_rolled_back(&world);

    world.hub.policy = None;
    world.settle();
    assert_eq!(kubectl(&world), "fails", "the copies stay as they are, and so does the truth");
}
