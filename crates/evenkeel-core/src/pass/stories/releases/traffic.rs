//! An HTTPRoute that follows the replicas.

use std::collections::VecDeque;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::moves::MOVING;
use crate::traffic::TRAFFIC_STEERED;

fn put_route(world: &mut Fleet, clusters: &[&str]) {
    let backends = Vec::from_iter(clusters.iter().map(|it| json!({"name": format!("web-{it}")})));
    let metadata = json!({"namespace": "shop", "name": "web", "uid": "route"});
    let spec = json!({"rules": [{"backendRefs": backends}]});
    world.hub.put_template(json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": metadata, "spec": spec}));
}

fn steered(clusters: &[&str], replicas: i32) -> Fleet {
    let mut world = running(clusters, replicas, one_at_a_time());
    put_route(&mut world, &MEMBERS);
    edit_web(
        &mut world,
        json!({"metadata": {"annotations": {annotation::TRAFFIC: "HTTPRoute/web"}}}),
    );
    world.settle();
    world
}

fn weights(world: &Fleet) -> [i64; 3] {
    let route = &world.hub.templates[&ObjectKey::new("shop", "web-httproute")].object;
    [0, 1, 2].map(|index| {
        route["spec"]["rules"][0]["backendRefs"][index]["weight"].as_i64().unwrap_or(0)
    })
}

/// Runs a minute, with a balancer that is as far behind the route as the release delay allows.
fn serve(world: &mut Fleet) {
    let mut in_use = VecDeque::from([weights(world); 3]);
    for _ in 0..60 {
        world.tick();
        in_use.pop_front();
        in_use.push_back(weights(world));
        for weights in &in_use {
            let is_served =
                weights.iter().zip(world.serving()).all(|(weight, pods)| *weight == 0 || pods > 0);
            assert!(
                is_served && weights.iter().sum::<i64>() > 0,
                "{weights:?} for {:?} at {} s",
                world.serving(),
                world.seconds
            );
        }
    }
}

#[test]
fn a_move_releases_replicas_only_after_their_traffic_has_left() {
    for budget in ["0", "2"] {
        let mut world = steered(&["east"], 4);
        edit_web(
            &mut world,
            json!({"metadata": {"annotations": {annotation::MAX_UNAVAILABLE: budget}}}),
        );
        set_policy(&mut world, &["south", "west"]);
        world.bounds = 0..=i32::MAX;
        serve(&mut world);
        assert_eq!((weights(&world), world.serving()), ([0, 2, 2], [0, 2, 2]));
    }
}

#[test]
fn a_cluster_that_a_release_leaves_without_a_pod_has_no_traffic_meanwhile() {
    let mut world = steered(&MEMBERS, 3);
    ship(&mut world, "v2");
    serve(&mut world);
    is_complete_with("v2")(&world);
    ship(&mut world, "bad");
    serve(&mut world);
    assert_eq!(weights(&world), [0, 1, 1]);
}

#[test]
fn late_reports_cost_no_request_in_a_release_or_on_the_way_back() {
    for seed in 0..24 {
        let mut world = steered(&MEMBERS, 3);
        if seed % 2 == 0 {
            follow_policy(
                &mut world,
                json!({"progressDeadlineSeconds": 600, "stages": with_approval()["stages"]}),
            );
            world.settle();
        }
        let mut dice = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        world.is_late = Box::new(move || dice.next_u32().is_multiple_of(3));
        for image in ["v2", "v1"] {
            ship(&mut world, image);
            serve(&mut world);
            serve(&mut world);
        }
        is_complete_with("v1")(&world);
    }
}

#[test]
fn a_new_label_in_mid_release_takes_no_clusters_traffic() {
    let mut world = steered(&MEMBERS, 3);
    follow_policy(&mut world, with_approval());
    ship(&mut world, "v2");
    world.run_until(|world| phase(world) == Some(Phase::AwaitingApproval));
    edit_web(&mut world, json!({"metadata": {"labels": {"team": "shop"}}}));
    for _ in 0..5 {
        world.tick();
        assert_eq!(weights(&world), [1; 3]);
    }
}

#[test]
fn a_cluster_that_is_dropped_without_a_move_is_drained_too() {
    let mut world = steered(&MEMBERS, 3);
    world.bounds = 2..=3;
    edit_web(&mut world, json!({"spec": {"replicas": 2}}));
    serve(&mut world);
    assert_eq!(world.serving().iter().sum::<i32>(), 2);
}

#[test]
fn a_member_that_is_down_gets_none() {
    let mut world = steered(&MEMBERS, 6);
    world.bounds = 0..=6;
    set_down(&mut world, "south", true);
    world.settle();
    let published = Vec::from_iter(binding(&world).status.weights.iter().map(|it| it.weight));
    assert_eq!((weights(&world), published), ([2, 0, 2], vec![2, 0, 2]));
    MEMBERS.into_iter().for_each(|name| set_down(&mut world, name, true));
    world.settle();
    assert_eq!(weights(&world), [2, 0, 2]);
}

#[test]
fn a_move_waits_for_a_receiver_that_no_traffic_could_reach() {
    let mut world = steered(&["east"], 2);
    put_route(&mut world, &["east"]);
    set_policy(&mut world, &["west"]);
    world.settle();
    assert_eq!((weights(&world)[0], world.serving()), (2, [2, 0, 2]));
    assert!(
        shown(&world, MOVING)
            .unwrap()
            .message
            .contains("HTTPRoute web has no backend named web-west")
    );
    assert_eq!(shown(&world, TRAFFIC_STEERED).unwrap().status, "False");

    put_route(&mut world, &MEMBERS);
    world.settle();
    assert_eq!((weights(&world), world.serving()), ([0, 0, 2], [0, 0, 2]));
}
