use std::collections::BTreeSet;

use evenkeel_api::keys::taint::UNSCHEDULABLE;
use evenkeel_api::{Cluster, Taint};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::binding::shape;
use crate::rebalance::plan::tests::{placed, snapshot};
use crate::testing::{at, cluster, typed};

const WINDOW: i64 = 60;
const COOLDOWN: i64 = 300;

/// A hub with one policy, made at second 1000, and the members a and b.
#[derive(Clone)]
struct World {
    policy: RebalancePolicy,
    clusters: Vec<Cluster>,
    silent: BTreeSet<String>,
    rebalancers: Vec<WorkloadRebalancer>,
    /// Every rebalancer that was ever created, with the second.
    created: Vec<(i64, WorkloadRebalancer)>,
    /// How many workloads are out of balance, whatever has been done about them.
    movers: usize,
    now: i64,
}

impl World {
    fn new(triggers: Value) -> Self {
        let policy = typed(json!({
            "metadata": {"name": "back", "uid": "policy", "generation": 1, "creationTimestamp": at(1000)},
            "spec": {
                "resourceSelectors": [], "triggers": triggers, "pacing": {"maxConcurrent": 2},
                "stabilizationWindowSeconds": WINDOW, "cooldownSeconds": COOLDOWN,
            },
        }));
        let (clusters, silent, rebalancers, created) = Default::default();
        let mut world = Self { policy, clusters, silent, rebalancers, created, movers: 1, now: 0 };
        world.join("a");
        world.join("b");
        world.wait(1000);
        world
    }

    fn join(&mut self, name: &str) {
        let mut new = cluster(name, 100);
        new.metadata.uid = Some(format!("{name}-{}", self.now));
        new.metadata.creation_timestamp = Some(Time(at(self.now)));
        new.status.conditions[0].last_transition_time = Time(at(self.now));
        self.clusters.retain(|old| old.metadata.name != new.metadata.name);
        self.clusters.push(new);
    }

    fn set_ready(&mut self, member: usize, is_ready: bool) {
        let (member, now) = (&mut self.clusters[member], at(self.now));
        condition::set(&mut member.status.conditions, "Ready", is_ready, "Probed", "", now);
    }

    fn outage(&mut self) {
        self.set_ready(0, false);
        self.wait(10);
        self.set_ready(0, true);
    }

    fn decide(&self) -> PolicyDecision {
        let (clusters, rebalancers) =
            (Vec::from_iter(&self.clusters), Vec::from_iter(&self.rebalancers));
        let members = MemberStates { clusters: &clusters, silent: &self.silent };
        let facts = Situation { members, rebalancers: &rebalancers, now: at(self.now) };
        decide(&self.policy, &facts, |after| {
            let named = |n| WorkloadReference { name: format!("{n:05}"), ..Default::default() };
            let movers = (0..self.movers).map(named).filter(|it| Some(it) > after).collect();
            Ok(Candidates { movers, message: "surveyed".into() })
        })
    }

    /// Makes the next write. Returns whether it was a create, after which a pass is still owed.
    fn write(&mut self) -> bool {
        let PolicyDecision { status, create, delete, .. } = self.decide();
        let Some(mut new) = create else {
            self.policy.status = status;
            self.rebalancers.retain(|it| !delete.contains(&it.metadata));
            return false;
        };
        assert!(self.rebalancers.iter().all(has_finished), "two at a time");
        assert!(self.created.iter().all(|(_, old)| old.metadata.name != new.metadata.name));
        new.metadata.generation = Some(1);
        self.created.push((self.now, new.clone()));
        self.rebalancers.push(new);
        true
    }

    fn wait(&mut self, seconds: i64) -> (usize, String) {
        self.now += seconds;
        while self.write() {}
        assert_eq!(self.decide().status, self.policy.status, "a second pass changes nothing");
        (self.created.len(), self.policy.status.conditions[0].reason.clone())
    }

    #[track_caller]
    fn expect(&mut self, seconds: i64, created: usize, reason: &str) {
        assert_eq!(self.wait(seconds), (created, reason.into()), "{:#?}", self.policy.status);
    }

    fn finish(&mut self) {
        for running in self.rebalancers.iter_mut().filter(|it| !has_finished(it)) {
            let mut entries = rebalance::entries(running);
            entries.iter_mut().for_each(|it| it.result = Some(RebalanceResult::Successful));
            running.status = rebalance::status(running, entries, at(self.now));
        }
    }

    fn run(&self) -> RebalanceRun {
        self.policy.status.last_run.clone().unwrap()
    }
}

fn on_recovery() -> World {
    World::new(json!({"clusterRecovered": true}))
}

#[test]
fn a_recovery_starts_one_run_after_the_window_and_the_cooldown() {
    let mut world = on_recovery();
    world.expect(0, 0, "Idle");
    world.outage();
    world.expect(WINDOW - 1, 0, "Stabilizing");
    assert_eq!(world.decide().wake_at, Some(at(world.now + 1)));
    world.expect(1, 1, "Rebalancing");
    assert_eq!(world.run().trigger, "a recovered");
    assert_eq!(world.rebalancers[0].spec.pacing, world.policy.spec.pacing);

    world.outage();
    world.expect(10 * WINDOW, 1, "Rebalancing");
    world.finish();
    world.expect(COOLDOWN - 1, 1, "CoolingDown");
    assert_eq!((world.run().successful, world.decide().wake_at), (1, Some(at(world.now + 1))));
    world.expect(1, 2, "Rebalancing");
    world.finish();
    world.expect(10 * COOLDOWN, 2, "Idle");
}

#[test]
fn a_join_and_a_recovery_are_told_apart() {
    let mut world = World::new(json!({"clusterJoined": true}));
    world.outage();
    world.expect(WINDOW, 0, "Idle");
    // Another cluster under a known name.
    world.join("b");
    world.expect(WINDOW, 1, "Rebalancing");
    assert_eq!(world.run().trigger, "b joined");

    let mut world = on_recovery();
    world.join("c");
    world.expect(WINDOW, 0, "Idle");
}

#[test]
fn a_trigger_outlasts_a_cordon_a_silence_and_a_suspension() {
    let mut world = on_recovery();
    world.outage();
    world.clusters[0].spec.taints.push(Taint { key: UNSCHEDULABLE.into(), ..Default::default() });
    world.expect(WINDOW, 0, "Idle");
    world.clusters[0].spec.taints.clear();
    world.silent.insert("b".into());
    world.expect(1, 0, "Stabilizing");
    world.silent.clear();
    world.policy.spec.suspend = true;
    world.expect(1, 0, "Suspended");
    world.policy.spec.suspend = false;
    world.expect(1, 1, "Rebalancing");
}

#[test]
fn a_run_that_moves_nothing_spends_its_trigger_and_starts_no_cooldown() {
    let mut world = World { movers: 0, ..on_recovery() };
    world.outage();
    world.expect(WINDOW, 0, "Idle");
    assert_eq!(
        (world.run().message.as_str(), world.run().finish_time.is_some()),
        ("surveyed", true)
    );
    world.movers = 1;
    world.expect(1, 0, "Idle");
    world.outage();
    world.expect(WINDOW, 1, "Rebalancing");
}

#[test]
fn missed_times_make_one_run_and_old_rebalancers_go() {
    let mut world = World::new(json!({"schedule": "0 * * * *"}));
    assert_eq!(world.decide().wake_at, Some(at(3600)));
    for runs in 1..=5 {
        world.expect(10 * 3600, runs, "Rebalancing");
        world.finish();
        world.expect(COOLDOWN, runs, "Idle");
    }
    let kept: Vec<_> = world.rebalancers.iter().map(|it| meta::name(&it.metadata)).collect();
    assert_eq!(kept, [3, 4, 5].map(|number| nth(&world.policy, number)));

    world.policy.spec.triggers.schedule = "0 0 1 1 *".into();
    world.policy.metadata.generation = Some(2);
    world.expect(0, 5, "Idle");
    world.expect(10 * 3600, 5, "Idle");
}

#[test]
fn many_workloads_go_in_turns_each_once_until_someone_steps_in() {
    let mut world = World { movers: 6_000, ..on_recovery() };
    world.outage();
    world.wait(WINDOW);
    let (mut aborted, mut deleted) = (world.clone(), world.clone());
    for turn in 1..=6 {
        world.expect(1, turn, "Rebalancing");
        world.finish();
    }
    world.expect(1, 6, "Idle");
    let asked = world.created.iter().flat_map(|(_, it)| &it.spec.workloads);
    assert_eq!((asked.collect::<BTreeSet<_>>().len(), world.run().successful), (6_000, 6_000));

    meta::set_annotation(&mut aborted.rebalancers[0].metadata, annotation::ABORTED, Some("true"));
    aborted.finish();
    aborted.expect(COOLDOWN, 1, "Idle");
    deleted.rebalancers.clear();
    deleted.expect(COOLDOWN, 1, "Idle");
}

#[test]
fn only_workloads_that_reach_the_threshold_move() {
    let mut foreign = placed("foreign", &[("a", 2)]);
    foreign.binding.spec.scheduler_name = "other".into();
    let split = |name, a, b| placed(name, &[("a", a), ("b", b)]);
    let workloads = vec![split("even", 5, 5), split("tenth", 6, 4), split("fifth", 7, 3), foreign];
    let snapshot = snapshot(&[("a", 50), ("b", 50)], workloads);
    let all = || snapshot.workloads.values().map(|it| shape::workload_of(&it.binding)).collect();
    for (percent, names) in [(0, &["fifth", "tenth"][..]), (20, &["fifth"]), (21, &[])] {
        let movers = survey(&snapshot, all(), percent).movers;
        assert_eq!(Vec::from_iter(movers.iter().map(|it| &it.name)), names, "{percent}%");
    }
    assert_eq!(
        survey(&snapshot, all(), 11).message,
        "1 of 4 to move, 1 already in place, 1 below the threshold of 11%, \
         1 cannot move (Deployment shop/foreign: it is placed by other)"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Members go up and down at random, and the process may die after any write.
    #[test]
    fn flapping_members_do_not_make_workloads_flap(
        is_scheduled: bool,
        steps in prop::collection::vec((1..2 * WINDOW, 0..6_usize, any::<bool>()), 0..60),
    ) {
        let schedule = if is_scheduled { "* * * * *" } else { "" };
        let mut world = World::new(json!({"clusterRecovered": true, "schedule": schedule}));
        let (mut up_since, mut spent) = ([Some(0); 2], [Some(0); 2]);
        let mut last_end = None;
        // In the end every member stays up, and everything has time to happen.
        let calm = [(1, 6, false), (WINDOW + COOLDOWN, 2, false), (COOLDOWN, 2, false)];
        for (seconds, event, dies) in steps.into_iter().chain(calm) {
            world.now += seconds;
            for (member, since) in up_since.iter_mut().enumerate() {
                if event == member || (event == 6 && since.is_none()) {
                    *since = since.xor(Some(world.now));
                    world.set_ready(member, since.is_some());
                }
            }
            if event >= 2 && !world.rebalancers.iter().all(has_finished) {
                world.finish();
                last_end = Some(world.now);
            }
            if world.write() {
                prop_assert!(up_since.iter().flatten().all(|since| world.now - since >= WINDOW));
                prop_assert!(last_end.is_none_or(|end| world.now - end >= COOLDOWN));
                let has_recovered = up_since.iter().zip(spent).any(|(up, spent)| *up > spent);
                prop_assert!(is_scheduled || has_recovered, "a trigger was repeated");
                spent = [0, 1].map(|member| up_since[member].max(spent[member]));
                prop_assert!(dies || !world.write());
            }
        }
        prop_assert_eq!(spent, up_since, "a trigger was lost");
    }
}
