//! Placements that would do harm, and moves whose record cannot be trusted.

use evenkeel_api::keys::annotation;
use evenkeel_api::{MoveOptions, Time, Work};
use serde_json::{Value, json};

use super::*;
use crate::binding::shape::total;
use crate::binding::traits::Traits;
use crate::moves::{self, Circumstances};
use crate::object::meta;
use crate::testing::{Scene, at, autoscaled, binding, cluster, holdings, running, targets, typed};
use crate::view::drain::Maintenance;
use crate::work::drift::Notices;
use crate::work::holding::Delivery;
use crate::work::{member, removal};

const CLAIMS: Traits = Traits { has_claims: true, ..NONE };
const SINGLETON: Traits = Traits { singleton: true, ..NONE };
const NONE: Traits = Traits {
    movable: None,
    has_claims: false,
    singleton: false,
    indivisible: false,
    runs_overlap: false,
    restarts: false,
    has_count: false,
};

fn fleet() -> Vec<Cluster> {
    ["east", "north", "west"].map(|name| cluster(name, 100)).into()
}

/// A workload that was placed a while ago.
fn settled(traits: Traits, shares: &[(&str, i32)]) -> (Binding, Vec<Work>) {
    let mut binding = binding(shares);
    traits.store(&mut binding);
    History { at: Some(at(-900)), ..History::default() }.store(&mut binding);
    (binding, shares.iter().map(|&(name, size)| running(name, size, size)).collect())
}

fn place_in(
    clusters: &[Cluster],
    binding: &mut Binding,
    works: &[Work],
    order: Option<&Instruction>,
) -> Option<&'static str> {
    Scene::new(clusters, &holdings(works)).place(binding, order).err().map(|it| it.reason())
}

fn rebalance() -> Instruction {
    let id = RequestId { rebalancer: "even".into(), uid: "1".into(), generation: 1 };
    let mover = Mover { name: "even".into(), uid: "1".into(), options: MoveOptions::default() };
    let workload = typed(json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}));
    Instruction::Rebalance { id, workload, created: at(0), mover }
}

fn confine_to(binding: &mut Binding, names: Value) {
    let placement = binding.spec.placement.as_mut().unwrap();
    placement.cluster_affinity = Some(typed(json!({"clusterNames": names})));
}

fn next_sizes(binding: &Binding, works: &[Work]) -> Value {
    let route = moves::route(binding, &holdings(works), &Circumstances::default());
    route.sizes.into_iter().map(|(name, size)| (name, size.replicas)).collect()
}

#[test]
fn a_rollout_in_mid_release_grows_only_where_it_is() {
    for (stable, is_drained, placed) in
        [("new", false, (3, 6)), ("old", false, (1, 6)), ("old", true, (1, 1))]
    {
        let (mut binding, mut works) = settled(NONE, &[("west", 1)]);
        let (api_version, kind) = ("argoproj.io/v1alpha1", "Rollout");
        (binding.spec.resource.api_version, binding.spec.resource.kind) =
            (api_version.into(), kind.into());
        works[0].status.manifest_statuses[0].status =
            Some(json!({"stableRS": stable, "currentPodHash": "new"}));
        let mut fleet = fleet();
        for cluster in &mut fleet {
            cluster.status.api_enablements = typed(
                json!([{"groupVersion": api_version, "resources": [{"name": "rollouts", "kind": kind}]}]),
            );
        }
        if is_drained {
            Maintenance::Drain.apply(&mut fleet[2], at(0));
        }
        binding.spec.replicas = 6;
        assert_eq!(place_in(&fleet, &mut binding, &works, None), is_drained.then_some("Pinned"));
        assert_eq!((binding.spec.clusters.len(), total(&binding.spec.clusters)), placed);
    }
}

#[test]
fn a_pinned_workload_moves_only_by_a_policy_edit() {
    let mut drained = fleet();
    Maintenance::Drain.apply(&mut drained[0], at(0));
    let mut unjoined = fleet();
    unjoined[0].metadata.deletion_timestamp = Some(Time(at(0)));
    let cramped = Instruction::GiveUp([("east".into(), 3)].into());
    for (traits, stays) in [
        (NONE, false),
        (CLAIMS, true),
        (Traits { movable: Some(true), ..CLAIMS }, false),
        (Traits { movable: Some(false), ..NONE }, true),
    ] {
        let (before, _) = settled(traits, &[("east", 3)]);
        for (clusters, order, refusal) in [
            (&fleet(), Some(&rebalance()), Some("Pinned")),
            (&drained, None, Some("Pinned")),
            (&unjoined, None, Some("Stranded")),
            (&fleet(), Some(&cramped), None),
        ] {
            let mut after = before.clone();
            let said = place_in(clusters, &mut after, &[running("east", 3, 0)], order);
            assert_eq!(after.spec.clusters == before.spec.clusters, stays, "{traits:?} {order:?}");
            assert_eq!(said, refusal.filter(|_| stays), "{traits:?} {order:?}");
            assert!(!History::of(&after).retry);
        }
        let (mut edited, works) = settled(traits, &[("east", 3)]);
        confine_to(&mut edited, json!(["west"]));
        assert_eq!(place_in(&fleet(), &mut edited, &works, None), None);
        assert_eq!(edited.spec.clusters, targets(&[("west", 3)]));
    }
}

#[test]
fn neither_scaling_nor_another_edit_takes_a_pinned_replica_away() {
    let (mut grown, works) = settled(CLAIMS, &[("east", 3)]);
    grown.spec.replicas = 4;
    place_in(&fleet(), &mut grown, &works, None);
    assert_eq!(grown.spec.clusters[0], targets(&[("east", 3)])[0]);
    assert_eq!(total(&grown.spec.clusters), 4);

    let (mut edited, works) = settled(CLAIMS, &[("east", 1)]);
    let mut drained = fleet();
    Maintenance::Drain.apply(&mut drained[0], at(0));
    confine_to(&mut edited, json!(["east"]));
    place_in(&drained, &mut edited, &works, None);
    assert_eq!(edited.spec.clusters, targets(&[("east", 1)]));
}

#[test]
fn a_stopped_workload_keeps_its_clusters_and_a_pinned_one_starts_there_again() {
    for (traits, restarted) in [(NONE, 3), (CLAIMS, 1)] {
        let (mut binding, works) = settled(traits, &[("west", 3)]);
        binding.spec.replicas = 0;
        for _ in 0..2 {
            place_in(&fleet(), &mut binding, &works, None);
            assert_eq!(next_sizes(&binding, &works), json!({"west": 0}));
        }
        binding.spec.replicas = 3;
        place_in(&fleet(), &mut binding, &[running("west", 0, 0)], None);
        assert_eq!(binding.spec.clusters.len(), restarted);
        assert!(binding.spec.is_placed_on("west"));
    }
}

#[test]
fn a_workload_with_claims_starts_again_with_its_shares_whatever_has_changed() {
    for maintenance in [Maintenance::Cordon, Maintenance::Drain] {
        for (replicas, shares) in [(4, "east=3 west=1"), (2, "east=1 west=1"), (1, "west=1")] {
            let (mut binding, works) = settled(CLAIMS, &[("east", 3), ("west", 1)]);
            binding.spec.replicas = 0;
            place_in(&fleet(), &mut binding, &works, None);
            let mut changed = fleet();
            changed[2] = cluster("west", 0);
            maintenance.apply(&mut changed[0], at(0));
            binding.spec.replicas = replicas;
            place_in(&changed, &mut binding, &[running("east", 0, 0), running("west", 0, 0)], None);
            assert_eq!(shape::Shares(&binding.spec.clusters).to_string(), shares);
            assert_eq!(History::of(&binding).stopped, []);
        }
    }
}

#[test]
fn a_workload_with_claims_that_starts_smaller_takes_the_members_that_are_up() {
    let down = ["west".to_owned()].into();
    for (replicas, shares) in [(1, "east=1"), (3, "east=2 west=1")] {
        let (mut binding, works) = settled(CLAIMS, &[("east", 2), ("west", 2)]);
        binding.spec.replicas = 0;
        place_in(&fleet(), &mut binding, &works, None);
        binding.spec.replicas = replicas;
        let fleet = fleet();
        let mut scene = Scene::new(&fleet, &[]);
        scene.copies.silent = &down;
        scene.place(&mut binding, None).unwrap();
        assert_eq!(shape::Shares(&binding.spec.clusters).to_string(), shares);
    }
}

#[test]
fn a_workload_that_was_stopped_with_no_note_of_its_shares_starts_in_the_members_that_can_take_it() {
    for maintenance in [Maintenance::Cordon, Maintenance::Drain] {
        let (mut binding, works) = settled(CLAIMS, &[("east", 0), ("west", 0)]);
        let mut changed = fleet();
        maintenance.apply(&mut changed[0], at(0));
        binding.spec.replicas = 4;
        place_in(&changed, &mut binding, &works, None);
        assert_eq!(total(&binding.spec.clusters), 4);
        assert!(!binding.spec.is_placed_on("north"), "{:?}", binding.spec.clusters);
    }
}

#[test]
fn an_edit_that_allows_its_cluster_does_not_swap_a_whole_database_for_an_empty_one() {
    for (allowed, holder) in [(json!(["east", "west"]), "west"), (json!(["east"]), "east")] {
        let (mut binding, works) = settled(Traits { indivisible: true, ..CLAIMS }, &[("west", 1)]);
        confine_to(&mut binding, allowed);
        let roomier = [cluster("east", 100), cluster("west", 1)];
        assert_eq!(place_in(&roomier, &mut binding, &works, None), None);
        assert_eq!(binding.spec.clusters, targets(&[(holder, 1)]));
    }
}

#[test]
fn a_new_workload_waits_for_the_cluster_that_has_its_data_unless_its_policy_rules_that_out() {
    let mut cordoned = fleet();
    Maintenance::Cordon.apply(&mut cordoned[2], at(0));
    let homes = ["west".to_owned()].into();
    for (traits, allowed, refusal) in [
        (CLAIMS, json!(["east", "west"]), Some("Pinned")),
        (CLAIMS, json!(["east"]), None),
        (SINGLETON, json!(["east", "west"]), None),
    ] {
        let mut binding = binding(&[]);
        binding.spec.replicas = 2;
        traits.store(&mut binding);
        confine_to(&mut binding, allowed);
        let mut scene = Scene::new(&cordoned, &[]);
        scene.copies.homes = &homes;
        assert_eq!(scene.place(&mut binding, None).err().map(|it| it.reason()), refusal);
        assert_eq!(binding.spec.clusters.is_empty(), refusal.is_some());
    }
}

#[test]
fn an_indivisible_workload_goes_whole_to_one_cluster_and_stays() {
    let (mut binding, _) = settled(Traits { indivisible: true, ..NONE }, &[]);
    binding.spec.replicas = 6;
    place_in(&fleet(), &mut binding, &[], None);
    let [TargetCluster { replicas: 6, .. }] = binding.spec.clusters[..] else {
        panic!("{binding:?}")
    };
    binding.spec.clusters = targets(&[("west", 5)]);
    place_in(&fleet(), &mut binding, &[running("west", 5, 5)], None);
    assert_eq!(binding.spec.clusters, targets(&[("west", 6)]));
}

#[test]
fn a_holder_is_not_swapped_for_a_name_that_matches_nothing() {
    let (mut binding, works) = settled(NONE, &[("east", 2), ("west", 2)]);
    confine_to(&mut binding, json!(["east", "wset"]));
    let failure = Scene::new(&fleet(), &holdings(&works)).place(&mut binding, None).unwrap_err();
    assert!(failure.to_string().contains(r#"did you mean "west""#), "{failure}");
    assert_eq!(next_sizes(&binding, &works), json!({"east": 2, "west": 2}));

    // A cluster that is yet to join may be named, and keeps no other from being dropped later.
    for (names, clusters) in [(json!(["east", "west", "south"]), 2), (json!(["east", "south"]), 1)]
    {
        confine_to(&mut binding, names);
        assert_eq!(place_in(&fleet(), &mut binding, &works, None), None);
        assert_eq!(binding.spec.clusters.len(), clusters);
    }
}

#[test]
fn a_stalled_move_outlasts_any_edit_of_its_bookkeeping() {
    let (mut moving, _) = settled(NONE, &[("east", 4)]);
    confine_to(&mut moving, json!(["east", "west"]));
    let works = vec![running("east", 4, 4), running("west", 2, 0)];
    place_in(&fleet(), &mut moving, &works[..1], None);
    let edits: [fn(&mut Binding, &mut Work); 4] = [
        |binding, _| MoveRecord::clear(binding),
        |binding, _| {
            MoveRecord { receivers: [].into(), ..MoveRecord::of(binding).unwrap() }.store(binding)
        },
        |binding, _| {
            MoveRecord { from: binding.spec.clusters.clone(), ..MoveRecord::default() }
                .store(binding)
        },
        |_, donor| meta::set_annotation(&mut donor.metadata, annotation::REPLICAS, Some("0")),
    ];
    for (number, edit) in edits.into_iter().enumerate() {
        let (mut binding, mut works) = (moving.clone(), works.clone());
        edit(&mut binding, &mut works[0]);
        place_in(&fleet(), &mut binding, &works, None);
        assert_eq!(next_sizes(&binding, &works), json!({"east": 4, "west": 2}), "edit {number}");
    }
}

#[test]
fn scaling_down_stays_no_move_if_its_first_write_is_lost() {
    let (mut binding, _) = settled(NONE, &[("east", 2), ("north", 2), ("west", 2)]);
    let works = [running("east", 2, 2), running("north", 2, 2), running("west", 2, 0)];
    binding.spec.replicas = 3;
    for _ in 0..2 {
        place_in(&fleet(), &mut binding, &works, None);
        assert_eq!(MoveRecord::of(&binding), None);
    }
}

#[test]
fn a_copy_that_is_found_larger_is_lowered_only_as_the_others_come_up() {
    for (up, size) in [(0, 6), (1, 5), (3, 6)] {
        let (mut binding, _) = settled(NONE, &[("east", 3), ("west", 3)]);
        let mut found = running("east", 6, 6);
        found.spec = running("east", 3, 3).spec;
        Notices { oversized: Some(6), ..Notices::default() }.report(&mut found.status, at(0));
        let works = [found, running("west", 3, up)];
        place_in(&fleet(), &mut binding, &works, None);
        assert_eq!(MoveRecord::of(&binding).unwrap().receivers, ["west".to_owned()].into());
        // Even with nothing to wait for, the Work first takes on the size that was found.
        assert_eq!(next_sizes(&binding, &works), json!({"east": size, "west": 3}));
    }
}

#[test]
fn a_copy_is_dropped_in_a_move_while_those_that_stay_are_new() {
    for (placed_at, is_move) in [(-900, false), (-1, true)] {
        let (mut binding, works) = settled(NONE, &[("east", 2), ("west", 2)]);
        (binding.spec.replicas, binding.spec.placement) = (2, Some(Default::default()));
        History { at: Some(at(placed_at)), ..History::default() }.store(&mut binding);
        confine_to(&mut binding, json!(["west"]));
        place_in(&fleet(), &mut binding, &works, None);
        assert_eq!(MoveRecord::of(&binding).is_some(), is_move, "{placed_at}");
    }
}

#[test]
fn a_pinned_workload_can_grow_after_one_of_its_members_has_left() {
    let (mut binding, works) = settled(CLAIMS, &[("east", 2), ("west", 2)]);
    for (replicas, east) in [(4, 2), (6, 4), (6, 4)] {
        binding.spec.replicas = replicas;
        assert_eq!(place_in(&fleet()[..2], &mut binding, &works[..1], None), Some("Stranded"));
        assert_eq!(binding.spec.clusters, targets(&[("east", east), ("west", 2)]));
    }
}

#[test]
fn a_whole_autoscaled_copy_is_replaced_at_its_live_size() {
    let (mut binding, _) = settled(NONE, &[("east", 2)]);
    (binding.spec.replicas, binding.spec.placement) = (2, Some(Default::default()));
    confine_to(&mut binding, json!(["west"]));
    let old = autoscaled("east", 2, 10);
    for (new, sizes) in [
        (None, json!({"east": 2, "west": 10})),
        (Some(running("west", 10, 2)), json!({"east": 2, "west": 10})),
        (Some(running("west", 10, 10)), json!({"west": 10})),
    ] {
        let works = Vec::from_iter([old.clone()].into_iter().chain(new));
        place_in(&fleet(), &mut binding, &works, None);
        assert_eq!(next_sizes(&binding, &works), sizes);
    }
}

#[test]
fn dividing_whole_copies_waits_for_one_that_is_not_up() {
    let (mut binding, _) = settled(NONE, &[("east", 4), ("west", 4)]);
    binding.spec.replicas = 4;
    confine_to(&mut binding, json!(["east", "west"]));
    let works = [running("east", 4, 4), running("west", 4, 0)];
    place_in(&fleet(), &mut binding, &works, None);
    assert_eq!(next_sizes(&binding, &works), json!({"east": 4, "west": 2}));
}

#[test]
fn a_singleton_starts_elsewhere_only_if_its_member_is_emptied() {
    for (empties, refusal) in [(None, Some("Stranded")), (Some("true"), None)] {
        let ((mut binding, works), mut clusters) = (settled(SINGLETON, &[("east", 1)]), fleet());
        clusters[0].metadata.deletion_timestamp = Some(Time(at(0)));
        meta::set_annotation(&mut clusters[0].metadata, annotation::REMOVE_COPIES, empties);
        assert_eq!(place_in(&clusters, &mut binding, &works, None), refusal);
    }
}

#[test]
fn no_edit_of_its_policy_starts_again_what_runs_on_in_an_unjoined_member() {
    let (movable, mut left) = (Some(true), [cluster("east", 100)]);
    let resources = ["Job", "CronJob"].map(|kind| json!({"name": "", "kind": kind}));
    left[0]
        .status
        .api_enablements
        .push(typed(json!({"groupVersion": "batch/v1", "resources": resources})));
    for (kind, traits, refusal) in [
        ("Job", NONE, Some("Stranded")),
        ("CronJob", NONE, Some("Stranded")),
        ("Deployment", SINGLETON, Some("Stranded")),
        ("Job", Traits { movable, ..NONE }, None),
        ("Deployment", CLAIMS, None),
    ] {
        let (mut binding, _) = settled(traits, &[("west", 1)]);
        if kind != "Deployment" {
            (binding.spec.resource.api_version, binding.spec.resource.kind) =
                ("batch/v1".into(), kind.into());
        }
        confine_to(&mut binding, json!(["east"]));
        assert_eq!(place_in(&left, &mut binding, &[], None), refusal, "{kind}");
        assert_eq!(binding.spec.is_placed_on("east"), refusal.is_none());
    }
}

#[test]
fn a_copy_pins_if_its_members_autoscaler_has_raised_it_or_it_is_not_the_hubs() {
    let mut drained = fleet();
    Maintenance::Drain.apply(&mut drained[0], at(0));
    let raised = |size| {
        let mut held = Holding::of(&autoscaled("east", 1, size));
        held.autoscaled = Some("its own".into());
        held
    };
    let mut foreign = Holding::of(&running("east", 1, 0));
    foreign.delivery = Delivery::Refused(member::UpdateError::NotOurs.to_string());
    for (kind, held, refusal) in [
        ("Deployment", raised(4), Some("Pinned")),
        ("Deployment", raised(1), None),
        ("Deployment", foreign.clone(), None),
        ("CronJob", foreign, Some("Pinned")),
    ] {
        let (mut binding, _) = settled(NONE, &[("east", 1)]);
        if kind == "CronJob" {
            (binding.spec.resource.api_version, binding.spec.resource.kind) =
                ("batch/v1".into(), kind.into());
        }
        let placed = Scene::new(&drained, &[held]).place(&mut binding, None);
        assert_eq!(placed.err().map(|it| it.reason()), refusal, "{kind}");
    }
}

#[test]
fn a_singleton_ends_before_it_starts_elsewhere() {
    let (mut binding, mut works) = settled(SINGLETON, &[("east", 1)]);
    confine_to(&mut binding, json!(["west"]));
    place_in(&fleet(), &mut binding, &works, None);
    let [east, west] = ["east", "west"].map(|name| BTreeSet::from([name.to_owned()]));
    let started_in = |binding: &Binding, works: &[Work], silent| {
        let conditions =
            Circumstances { unreachable: silent, down: silent, ..Circumstances::default() };
        Vec::from_iter(moves::route(binding, &holdings(works), &conditions).sizes.into_keys())
    };
    assert_eq!(started_in(&binding, &works, &west), ["east"], "nothing could start it");
    let barred = [("west".to_owned(), "it is refused".to_owned())].into();
    let conditions = Circumstances { barred: &barred, ..Circumstances::default() };
    let route = moves::route(&binding, &holdings(&works), &conditions);
    assert_eq!(Vec::from_iter(route.sizes.into_keys()), ["east"], "nothing would accept it");
    assert_eq!(next_sizes(&binding, &works), json!({}));

    works[0].metadata.deletion_timestamp = Some(Time(at(0)));
    removal::RemovalOrder::write(Some(removal::RemovalOrder::Unplaced), &mut works[0].metadata);
    assert_eq!(next_sizes(&binding, &works), json!({}));
    assert_eq!(next_sizes(&binding, &[]), json!({"west": 1}));
    MoveRecord::clear(&mut binding);
    assert_eq!(next_sizes(&binding, &works), json!({}), "with its record lost");

    assert_eq!(started_in(&binding, &works, &east), [""; 0], "it may still run");
    Traits { movable: Some(true), ..SINGLETON }.store(&mut binding);
    assert_eq!(started_in(&binding, &works, &east), ["west"]);
}

/// Makes it a workload of a kind that every cluster of the returned fleet serves.
fn of_kind(binding: &mut Binding, api_version: &str, kind: &str) -> Vec<Cluster> {
    let resource = &mut binding.spec.resource;
    (resource.api_version, resource.kind) = (api_version.into(), kind.into());
    let served =
        json!([{"groupVersion": api_version, "resources": [{"name": "things", "kind": kind}]}]);
    let mut clusters = fleet();
    clusters.iter_mut().for_each(|it| it.status.api_enablements = typed(served.clone()));
    clusters
}

#[test]
fn a_stopped_workload_that_only_its_scale_subresource_counts_keeps_its_clusters() {
    let (mut binding, works) = settled(Traits { has_count: true, ..NONE }, &[("west", 3)]);
    let clusters = of_kind(&mut binding, "example.com/v1", "Widget");
    binding.spec.replicas = 0;
    for _ in 0..2 {
        assert_eq!(place_in(&clusters, &mut binding, &works, None), None);
        assert_eq!(binding.spec.clusters, targets(&[("west", 0)]));
    }
}

#[test]
fn what_was_spread_before_its_kind_had_rules_stays_until_the_policy_allows_fewer() {
    let at_most = |most: i32| json!({"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": most}]});
    let among = |names: &[&str]| json!({"clusterAffinity": {"clusterNames": names}});
    for (edit, holders) in [
        (among(&["east", "north", "west"]), 3),
        (among(&["east", "west"]), 2),
        (among(&["west"]), 1),
        (at_most(3), 3),
        (at_most(1), 1),
    ] {
        let (mut binding, _) = settled(NONE, &[("east", 0), ("north", 0), ("west", 0)]);
        let clusters = of_kind(&mut binding, "ray.io/v1", "RayCluster");
        binding.spec.components = typed(json!([{"name": "ray-head", "replicas": 1}]));
        let mut placement = json!(binding.spec.placement);
        json_patch::merge(&mut placement, &edit);
        binding.spec.placement = typed(placement);
        assert_eq!(place_in(&clusters, &mut binding, &[], None), None, "{edit}");
        assert_eq!(binding.spec.clusters.len(), holders, "{edit}");
    }
}
