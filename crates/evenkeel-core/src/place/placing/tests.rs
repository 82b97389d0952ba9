use evenkeel_api::keys::annotation;
use evenkeel_api::{MoveOptions, Quantity, Time, Work};
use serde_json::json;

use super::*;
use crate::binding::record::MoveRecord;
use crate::binding::shape::total;
use crate::object::manifest::Section;
use crate::testing::{Scene, at, autoscaled, binding, cluster, holdings, running, targets, typed};

fn three() -> [Cluster; 3] {
    ["a", "b", "c"].map(|name| cluster(name, 100))
}

fn id(uid: &str) -> RequestId {
    RequestId { rebalancer: "even".into(), uid: uid.into(), generation: 1 }
}

fn mover(uid: &str) -> Mover {
    Mover { name: "even".into(), uid: uid.into(), options: MoveOptions::default() }
}

fn rebalance(uid: &str) -> Instruction {
    let workload = typed(json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}));
    Instruction::Rebalance { id: id(uid), workload, created: at(0), mover: mover(uid) }
}

fn receivers(binding: &Binding) -> Option<Vec<String>> {
    MoveRecord::of(binding).map(|record| record.receivers.into_iter().collect())
}

fn placed(mut binding: Binding, works: &[Work], order: Option<&Instruction>) -> Binding {
    Scene::new(&three(), &holdings(works)).place(&mut binding, order).unwrap();
    binding
}

fn scaled(mut binding: Binding, replicas: i32) -> Binding {
    binding.spec.replicas = replicas;
    binding
}

#[test]
fn a_settled_workload_is_left_alone() {
    let settled = binding(&[("a", 12)]);
    assert_eq!(placed(settled.clone(), &[running("a", 12, 12)], None), settled);
}

#[test]
fn scaling_is_no_move() {
    let works = ["a", "b", "c"].map(|name| running(name, 2, 0));
    for (replicas, each) in [(3, 1), (9, 3)] {
        let binding =
            placed(scaled(binding(&[("a", 2), ("b", 2), ("c", 2)]), replicas), &works, None);
        assert_eq!(binding.spec.clusters, targets(&[("a", each), ("b", each), ("c", each)]));
        assert_eq!(receivers(&binding), None);
    }
}

#[test]
fn a_request_is_served_once_and_recorded_with_its_move() {
    let works = [running("a", 12, 12)];
    let first = placed(binding(&[("a", 12)]), &works, Some(&rebalance("1")));
    assert_eq!(first.spec.clusters, targets(&[("a", 4), ("b", 4), ("c", 4)]));
    assert_eq!(first.spec.reschedule_triggered_at, Some(Time(at(0))));
    assert_eq!(receivers(&first), Some(vec!["b".into(), "c".into()]));
    assert_eq!(MoveRecord::of(&first).unwrap().by, Some(mover("1")));

    let (wider, held) = (["a", "b", "c", "d"].map(|name| cluster(name, 100)), holdings(&works));
    let mut again = first.clone();
    for order in [None, Some(&rebalance("1"))] {
        Scene::new(&wider, &held).place(&mut again, order).unwrap();
        assert_eq!(again, first);
    }
    // Another rebalancer of the same second is another request.
    Scene::new(&wider, &held).place(&mut again, Some(&rebalance("2"))).unwrap();
    assert_eq!(receivers(&again), Some(vec!["b".into(), "c".into(), "d".into()]));
    assert_eq!(MoveRecord::of(&again).unwrap().from, targets(&[("a", 12)]));
}

#[test]
fn a_trigger_set_by_a_client_is_served_once() {
    let mut asked = binding(&[("a", 12)]);
    asked.spec.reschedule_triggered_at = Some(Time(at(500)));
    let mut served = placed(asked, &[], None);
    assert_eq!(served.spec.clusters.len(), 3);
    served.spec.clusters = targets(&[("a", 12)]);
    assert_eq!(placed(served.clone(), &[], None), served);
}

#[test]
fn with_nowhere_to_go_the_placement_stays_and_is_tried_again() {
    let (mut stuck, mut clusters) = (binding(&[("a", 12)]), three());
    for cluster in &mut clusters {
        cluster.metadata.deletion_timestamp = Some(Time(at(0)));
    }
    Scene::new(&clusters, &[]).place(&mut stuck, Some(&rebalance("1"))).unwrap_err();
    assert_eq!(stuck.spec.clusters, targets(&[("a", 12)]));
    let history = History::of(&stuck);
    assert_eq!(history.served(&id("1")).unwrap().refusal.as_ref().unwrap().reason, "NoClusterFit");
    assert_eq!(placed(stuck, &[], None).spec.clusters.len(), 3);
}

#[test]
fn an_abort_moves_back_under_the_same_rule() {
    let moving = placed(binding(&[("a", 12)]), &[running("a", 12, 12)], Some(&rebalance("1")));
    let halfway = [running("a", 8, 8), running("b", 4, 4), running("c", 4, 0)];
    let back =
        placed(moving, &halfway, Some(&Instruction::Abort { id: id("1"), mover: mover("1") }));
    assert_eq!(back.spec.clusters, targets(&[("a", 12)]));
    assert!(receivers(&back).unwrap().contains(&"a".into()));
}

#[test]
fn an_abort_keeps_the_replicas_that_were_added_during_the_move() {
    let abort = Instruction::Abort { id: id("1"), mover: mover("1") };
    let works = [running("a", 12, 12)];
    let by_room = json!({"weightPreference": {"dynamicWeight": "AvailableReplicas"}});
    let only = |name| json!({"affinityName": name, "clusterNames": [name]});
    for (placement, expected) in [
        (json!({"replicaScheduling": by_room}), [16, 4, 4]),
        // Equal weights give the new size no other place.
        (json!({"replicaScheduling": {}}), [8, 8, 8]),
        (json!({"clusterAffinities": [only("b"), only("a")]}), [24, 0, 0]),
    ] {
        let mut start = binding(&[("a", 12)]);
        start.spec.placement = typed(placement.clone());
        let moving = placed(start, &works, Some(&rebalance("1")));
        let back = placed(placed(scaled(moving, 24), &works, None), &works, Some(&abort));
        let expected = ["a", "b", "c"].into_iter().zip(expected).filter(|(_, size)| *size > 0);
        assert_eq!(back.spec.clusters, targets(&expected.collect::<Vec<_>>()), "{placement}");
    }
}

#[test]
fn a_placement_written_by_hand_is_a_move() {
    let edited = placed(binding(&[("b", 12)]), &[running("a", 12, 12)], None);
    assert_eq!(receivers(&edited), Some(vec!["b".into()]));
}

#[test]
fn the_last_copy_that_serves_is_not_dropped_for_a_broken_one() {
    for (available, expected) in [(0, Some(vec!["b".to_owned()])), (4, None)] {
        let works = [running("a", 4, 4), running("b", 4, available)];
        assert_eq!(receivers(&placed(binding(&[("b", 4)]), &works, None)), expected);
    }
}

#[test]
fn a_second_rebalance_moves_nothing_unless_something_else_has_changed() {
    let mut dynamic = binding(&[("a", 12)]);
    let scheduling = dynamic.spec.placement.as_mut().unwrap().replica_scheduling.as_mut().unwrap();
    scheduling.weight_preference = typed(json!({"dynamicWeight": "AvailableReplicas"}));
    let first = placed(dynamic, &[], Some(&rebalance("1")));

    // The rest of the batch has landed on b since.
    let mut shifted = three();
    shifted[1].status.resource_summary.as_mut().unwrap().allocated = typed(json!({"pods": "90"}));
    let more: Resources = [("pods", Quantity::from_units(90))].into_iter().collect();
    for (seconds, demand, moves) in
        [(5, Resources::default(), false), (5, more, true), (301, Resources::default(), true)]
    {
        let mut second = first.clone();
        let scene = Scene { now: at(seconds), demand, ..Scene::new(&shifted, &[]) };
        scene.place(&mut second, Some(&rebalance("2"))).unwrap();
        assert_eq!(second.spec.clusters != first.spec.clusters, moves, "after {seconds} s");
    }
}

#[test]
fn a_rebalance_of_a_retained_workload_starts_from_the_live_counts() {
    let (shares, works) =
        (binding(&[("a", 3), ("b", 3)]), [autoscaled("a", 3, 9), autoscaled("b", 3, 3)]);
    assert_eq!(placed(shares.clone(), &works, None), shares);

    let moving = placed(shares, &works, Some(&rebalance("1")));
    assert_eq!(moving.spec.clusters, targets(&[("a", 4), ("b", 4), ("c", 4)]));
    assert_eq!(MoveRecord::of(&moving).unwrap().from, targets(&[("a", 9), ("b", 3)]));
    assert_eq!(placed(moving.clone(), &works, None), moving);
}

#[test]
fn following_the_autoscalers_total_removes_none_of_their_copies() {
    let mut skewed = binding(&[("a", 10), ("b", 1)]);
    let weight =
        |name, weight| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
    let scheduling = skewed.spec.placement.as_mut().unwrap().replica_scheduling.as_mut().unwrap();
    scheduling.weight_preference =
        typed(json!({"staticWeightList": [weight("a", 10), weight("b", 1)]}));
    let works = [autoscaled("a", 10, 2), autoscaled("b", 1, 2)];
    let synced = placed(scaled(placed(skewed, &[], None), 4), &works, None);
    assert_eq!(synced.spec.clusters, targets(&[("a", 2), ("b", 2)]));
    assert_eq!(receivers(&synced), None);
}

#[test]
fn following_the_autoscalers_total_starts_no_further_copy() {
    let works = [autoscaled("a", 1, 3), autoscaled("b", 1, 3)];
    let synced = placed(scaled(placed(binding(&[("a", 1), ("b", 1)]), &[], None), 6), &works, None);
    assert_eq!(synced.spec.clusters, targets(&[("a", 3), ("b", 3)]));
}

#[test]
fn taking_the_counts_back_from_the_autoscalers_is_a_move() {
    let (clusters, held) = (three(), holdings(&[autoscaled("a", 4, 7), autoscaled("b", 4, 1)]));
    let mut scene = Scene::new(&clusters, &held);
    scene.copies.retention_ends = true;
    let mut binding = binding(&[("a", 4), ("b", 4)]);
    scene.place(&mut binding, None).unwrap();
    assert_eq!(receivers(&binding), Some(vec!["b".into()]));
}

#[test]
fn a_member_without_room_gives_its_pending_replicas_to_one_with_room() {
    let mut dynamic = binding(&[("a", 6), ("b", 2)]);
    let scheduling = dynamic.spec.placement.as_mut().unwrap().replica_scheduling.as_mut().unwrap();
    scheduling.weight_preference = typed(json!({"dynamicWeight": "AvailableReplicas"}));
    let (dynamic, held) =
        (placed(dynamic, &[], None), holdings(&[running("a", 6, 2), running("b", 2, 2)]));
    for (room, shares) in [(100, [("a", 2), ("b", 6)]), (3, [("a", 6), ("b", 2)])] {
        let (mut binding, order) = (dynamic.clone(), Instruction::GiveUp([("a".into(), 5)].into()));
        Scene::new(&[cluster("a", 100), cluster("b", room)], &held)
            .place(&mut binding, Some(&order))
            .unwrap();
        assert_eq!(binding.spec.clusters, targets(&shares));
    }
}

#[test]
fn the_last_copy_that_serves_is_not_dropped_for_one_that_has_gone_silent() {
    let (clusters, held) = (three(), holdings(&[running("a", 4, 4), running("b", 4, 4)]));
    let (mut scene, silent) = (Scene::new(&clusters, &held), ["b".into()].into());
    scene.copies.silent = &silent;
    let mut binding = binding(&[("b", 4)]);
    scene.place(&mut binding, None).unwrap();
    assert_eq!(receivers(&binding), Some(vec!["b".into()]));
}

#[test]
fn an_abort_leaves_a_policy_edit_that_found_no_place_due() {
    let (clusters, held) = (three(), holdings(&[running("a", 12, 12)]));
    let mut moving = placed(binding(&[("a", 12)]), &[running("a", 12, 12)], Some(&rebalance("1")));
    moving.spec.placement.as_mut().unwrap().cluster_affinity =
        typed(json!({"clusterNames": ["d"]}));
    let (scene, abort) =
        (Scene::new(&clusters, &held), Instruction::Abort { id: id("1"), mover: mover("1") });
    scene.place(&mut moving, Some(&abort)).unwrap();
    assert_eq!(moving.spec.clusters, targets(&[("a", 12)]));
    scene.place(&mut moving, None).unwrap_err();
}

#[test]
fn the_autoscalers_pods_need_no_room_a_second_time() {
    let mut dynamic = binding(&[("a", 2), ("b", 2)]);
    let scheduling = dynamic.spec.placement.as_mut().unwrap().replica_scheduling.as_mut().unwrap();
    scheduling.weight_preference = typed(json!({"dynamicWeight": "AvailableReplicas"}));
    let mut synced = scaled(placed(dynamic, &[], None), 16);
    let held = holdings(&[autoscaled("a", 2, 8), autoscaled("b", 2, 8)]);
    Scene::new(&[cluster("a", 2), cluster("b", 2)], &held).place(&mut synced, None).unwrap();
    assert_eq!(synced.spec.clusters, targets(&[("a", 8), ("b", 8)]));
}

#[test]
fn the_templates_count_holds_again_when_retention_is_over() {
    let shrunk = placed(binding(&[("a", 12)]), &[autoscaled("a", 12, 3)], Some(&rebalance("1")));
    assert_eq!(total(&shrunk.spec.clusters), 3);
    let plain = ["a", "b", "c"].map(|name| running(name, 1, 1));
    assert_eq!(total(&placed(shrunk, &plain, None).spec.clusters), 12);
}

#[test]
fn a_retained_copy_counts_at_the_size_that_it_has_yet_to_take() {
    let mut ordered = autoscaled("a", 4, 12);
    let manifest = &mut ordered.spec.workload.manifests[0];
    let order = MoveRecord::default().resize_order(4).to_string();
    Section::Annotations.set(manifest, annotation::RESIZE, &order);
    let works = [ordered, autoscaled("b", 4, 4), autoscaled("c", 4, 4)];
    let again = placed(binding(&[("a", 4), ("b", 4), ("c", 4)]), &works, Some(&rebalance("2")));
    assert_eq!(total(&again.spec.clusters), 12);
}

#[test]
fn pods_that_are_up_show_that_a_member_suits_them() {
    let mut clusters = [cluster("a", 10), cluster("b", 10)];
    for (cluster, taints) in
        clusters.iter_mut().zip([json!([{"key": "spot", "effect": "NoSchedule"}]), json!([])])
    {
        let class = json!({"nodes": 1, "taints": taints, "size": [10], "room": [{"nodes": 1, "free": [10]}]});
        cluster.status.node_classes = typed(json!({"resources": ["pods"], "classes": [class]}));
    }
    for (available, expected) in [(2, [("a", 4), ("b", 4)]), (0, [("a", 2), ("b", 6)])] {
        let mut binding = binding(&[("a", 2), ("b", 2)]);
        binding.spec.replicas = 8;
        let held = holdings(&[running("a", 2, available), running("b", 2, 2)]);
        Scene::new(&clusters, &held).place(&mut binding, None).unwrap();
        assert_eq!(binding.spec.clusters, targets(&expected));
    }
    // Where room decides, the taint may be newer than the pods, and that member comes last.
    for (replicas, grows_there) in [(8, false), (20, true)] {
        let mut binding = binding(&[("a", 2), ("b", 2)]);
        let rules =
            json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"});
        binding.spec.placement = typed(json!({"replicaScheduling": rules}));
        binding.spec.replicas = replicas;
        let held = holdings(&[running("a", 2, 2), running("b", 2, 2)]);
        Scene::new(&clusters, &held).place(&mut binding, None).unwrap();
        assert_eq!(binding.spec.clusters[0].replicas > 2, grows_there);
    }
}

#[test]
fn pods_that_are_up_keep_their_group_of_clusters_when_they_grow() {
    let mut clusters = [cluster("a", 10), cluster("b", 10)];
    let taints = json!([{"key": "spot", "effect": "NoSchedule"}]);
    let class =
        json!({"nodes": 1, "taints": taints, "size": [10], "room": [{"nodes": 1, "free": [10]}]});
    clusters[0].status.node_classes = typed(json!({"resources": ["pods"], "classes": [class]}));
    let mut binding = binding(&[("a", 2)]);
    binding.spec.placement = typed(json!({
        "clusterAffinities": [
            {"affinityName": "main", "clusterNames": ["a"]},
            {"affinityName": "spare", "clusterNames": ["b"]},
        ],
        "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"},
    }));
    let placement = binding.spec.placement.clone();
    meta::set_json_annotation(&mut binding.metadata, annotation::APPLIED_PLACEMENT, &placement);
    History { term: Some("main".into()), ..History::default() }.store(&mut binding);
    binding.spec.replicas = 4;
    Scene::new(&clusters, &holdings(&[running("a", 2, 2)])).place(&mut binding, None).unwrap();
    assert_eq!(binding.spec.clusters, targets(&[("a", 4)]));
}
