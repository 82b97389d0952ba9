//! Moves under seeded random orders of late applies, lagging controllers, slow pods, late reports,
//! crashes and new destinations.
//!
//! The hub's side is the real code: placing records the move, Works carry real statuses, a census
//! counts the pods, and `route` reads them. Only the members and the network are modelled.

use evenkeel_api::{Binding, Budget, MoveOptions, Time};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::{Circumstances, route};
use crate::binding::record::MoveRecord;
use crate::testing::simulated::{SimulatedKind, SimulatedMember};
use crate::testing::{Scene, at, binding, cluster, targets};
use crate::work::holding::Holding;

const CLUSTERS: [&str; 3] = ["a", "b", "c"];
const TOTAL: i32 = 4;

#[derive(Clone, Copy, Debug)]
enum Event {
    /// The control plane takes a step, and crashes before the writes whose bits are clear.
    Step(u8),
    Redirect([i32; 3]),
    /// Back to where the workload began.
    Return,
    In(usize, Local),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Local {
    Apply,
    Sync,
    BeginReplicaSetSync,
    FinishReplicaSetSync,
    StartPod,
    EndPods,
    TakeReport,
    DeliverReport,
}

/// What the hub goes by.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Evidence {
    /// A report on whichever generation of the Work.
    AnyReport,
    Report,
    /// The member's object, read just now.
    Status,
    Pods,
    AgentsReport,
}

#[derive(Clone, Copy, Debug)]
struct Setup {
    start: [i32; 3],
    surge: Option<u32>,
    unavailable: u32,
    /// This cluster starts no pod until the end.
    broken: Option<usize>,
    /// In this one no deletion of a pod is completed until the end.
    slow: Option<usize>,
}

struct World {
    setup: Setup,
    evidence: Evidence,
    binding: Binding,
    members: [SimulatedMember; 3],
}

fn shares(sizes: [i32; 3]) -> Vec<(&'static str, i32)> {
    CLUSTERS.into_iter().zip(sizes).filter(|(_, size)| *size > 0).collect()
}

impl World {
    fn new(setup: Setup, kind: SimulatedKind, evidence: Evidence) -> Self {
        let mut world = Self {
            setup: Setup { broken: None, slow: None, ..setup },
            evidence,
            binding: binding(&shares(setup.start)),
            members: CLUSTERS
                .map(|name| SimulatedMember::new(name, kind, evidence == Evidence::AgentsReport)),
        };
        for (index, size) in setup.start.into_iter().enumerate().filter(|(_, size)| *size > 0) {
            world.members[index].send(size);
            catch_up(index).into_iter().for_each(|event| world.happen(event));
        }
        Self { setup, ..world }
    }

    fn holdings(&self) -> Vec<Holding> {
        let works = self.members.iter().filter_map(|member| member.work.clone());
        let believed = works.map(|mut work| {
            let is_credulous = self.evidence == Evidence::AnyReport;
            for condition in work.status.conditions.iter_mut().filter(|_| is_credulous) {
                condition.observed_generation = work.metadata.generation;
            }
            Holding::of(&work)
        });
        believed.collect()
    }

    fn confirmed(&self, mut holdings: Vec<Holding>) -> Vec<Holding> {
        for (member, held) in self.members.iter().filter(|it| it.work.is_some()).zip(&mut holdings)
        {
            if matches!(self.evidence, Evidence::Status | Evidence::Pods) {
                member.show_copy(held);
            }
            if self.evidence == Evidence::Pods {
                member.show_pods(held);
            }
        }
        holdings
    }

    fn redirect(&mut self, sizes: [i32; 3]) {
        let weights = shares(sizes).into_iter().map(
            |(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}),
        );
        let scheduling =
            self.binding.spec.placement.as_mut().unwrap().replica_scheduling.as_mut().unwrap();
        scheduling.weight_preference =
            crate::testing::typed(json!({"staticWeightList": Value::from_iter(weights)}));
        let (clusters, holdings) = (CLUSTERS.map(|name| cluster(name, 100)), self.holdings());
        Scene::new(&clusters, &holdings).place(&mut self.binding, None).unwrap();
        assert_eq!(self.binding.spec.clusters, targets(&shares(sizes)));
    }

    fn step(&mut self, survives: u8) {
        let options = MoveOptions {
            max_surge: self.setup.surge.map(Budget::Count),
            max_unavailable: Some(Budget::Count(self.setup.unavailable)),
            ..MoveOptions::default()
        };
        let (conditions, holdings) =
            (Circumstances { options, ..Circumstances::default() }, self.holdings());
        let mut next = route(&self.binding, &holdings, &conditions);
        if next.needs_look {
            next = route(&self.binding, &self.confirmed(holdings), &conditions);
        }
        for (index, member) in self.members.iter_mut().enumerate() {
            let (sent, size) = (member.size(), next.sizes.get(CLUSTERS[index]));
            match (&mut member.work, size.map(|size| size.replicas)) {
                _ if survives & 1 << index == 0 => {}
                (Some(work), _) if work.metadata.deletion_timestamp.is_some() => {}
                (Some(work), None) => work.metadata.deletion_timestamp = Some(Time(at(0))),
                (_, Some(size)) if size != sent => member.send(size),
                _ => {}
            }
        }
        if next.remaining == 0 && survives == u8::MAX {
            MoveRecord::clear(&mut self.binding);
        }
    }

    fn happen(&mut self, event: Event) {
        let (member, local) = match event {
            Event::Step(survives) => return self.step(survives),
            Event::Redirect(sizes) => return self.redirect(sizes),
            Event::Return => return self.redirect(self.setup.start),
            Event::In(index, Local::StartPod) if self.setup.broken == Some(index) => return,
            Event::In(index, Local::EndPods) if self.setup.slow == Some(index) => return,
            Event::In(index, Local::FinishReplicaSetSync)
                if self.setup.slow == Some(index) && self.members[index].is_deleting() =>
            {
                return;
            }
            Event::In(index, local) => (&mut self.members[index], local),
        };
        match local {
            Local::Apply => member.apply(),
            Local::Sync => member.sync(),
            Local::BeginReplicaSetSync => member.begin_replica_set_sync(),
            Local::FinishReplicaSetSync => member.finish_replica_set_sync(),
            Local::StartPod => member.start_pod(),
            Local::EndPods => member.end_pods(),
            Local::TakeReport => member.take_report(),
            Local::DeliverReport => member.deliver_report(),
        }
    }

    fn undergo(&mut self, event: Event) -> Result<(), TestCaseError> {
        let was_moving = matches!(event, Event::Step(_)) && self.is_moving();
        self.happen(event);
        let Setup { surge, unavailable, .. } = self.setup;
        let ready: i32 = self.members.iter().map(SimulatedMember::serving).sum();
        prop_assert!(ready >= TOTAL - unavailable.cast_signed(), "dip to {ready}");
        let sent: i32 = self.members.iter().map(SimulatedMember::size).sum();
        prop_assert!(
            surge.is_none_or(|surge| sent <= TOTAL + surge.cast_signed()),
            "surge to {sent}"
        );
        if was_moving && !self.is_moving() && self.evidence == Evidence::Pods {
            let running = self.members.each_ref().map(SimulatedMember::running);
            prop_assert_eq!(&targets(&shares(running)), &self.binding.spec.clusters, "early end");
        }
        Ok(())
    }

    fn is_moving(&self) -> bool {
        MoveRecord::of(&self.binding).is_some()
    }
}

fn placements() -> impl Strategy<Value = [i32; 3]> {
    (0..=TOTAL, 0..=TOTAL).prop_map(|(x, y)| [x.min(y), x.max(y) - x.min(y), TOTAL - x.max(y)])
}

/// Events come in bursts, or few runs would get a report all the way to the hub.
fn bursts() -> impl Strategy<Value = Vec<Event>> {
    use Event::*;
    let member = || 0..CLUSTERS.len();
    prop_oneof![
        4 => Just(vec![Step(u8::MAX)]),
        1 => any::<u8>().prop_map(|survives| vec![Step(survives)]),
        2 => placements().prop_map(|sizes| vec![Redirect(sizes), Step(u8::MAX)]),
        1 => placements().prop_map(|sizes| vec![Redirect(sizes)]),
        1 => Just(vec![Return, Step(u8::MAX)]),
        5 => (member(), any::<u32>()).prop_map(|(at, chosen)| {
            let all = catch_up(at).into_iter().zip(0..);
            all.filter(|(_, bit)| chosen & 1 << bit != 0).map(|(event, _)| event).collect()
        }),
        4 => Just(round()),
        1 => placements().prop_map(there_and_straight_back),
        3 => member().prop_map(catch_up),
    ]
}

/// The donors have begun to shrink, and have not reported on that.
fn there_and_straight_back(sizes: [i32; 3]) -> Vec<Event> {
    use Event::*;
    let beginnings = [Local::Apply, Local::Sync, Local::BeginReplicaSetSync];
    let begun = (0..CLUSTERS.len()).flat_map(|at| beginnings.map(|local| In(at, local)));
    let there = [Redirect(sizes), Step(u8::MAX)].into_iter().chain(round());
    there.chain(begun).chain([Return, Step(u8::MAX), Step(u8::MAX)]).collect()
}

fn round() -> Vec<Event> {
    (0..CLUSTERS.len()).flat_map(catch_up).chain([Event::Step(u8::MAX)]).collect()
}

fn catch_up(at: usize) -> Vec<Event> {
    use Local::*;
    let controllers = [Sync, BeginReplicaSetSync, FinishReplicaSetSync];
    let pods = [StartPod; TOTAL as usize];
    let report = [EndPods, Sync, TakeReport, DeliverReport];
    let all = [&[Apply][..], &controllers, &pods, &controllers, &report].concat();
    all.into_iter().map(|local| Event::In(at, local)).collect()
}

fn run(kind: SimulatedKind, evidence: Evidence) -> Result<(), String> {
    run_with(kind, evidence, Config { cases: 120, max_shrink_iters: 300, ..Config::default() })
}

fn run_with(kind: SimulatedKind, evidence: Evidence, effort: Config) -> Result<(), String> {
    let budgets = prop_oneof![3 => Just((None, 0)), 1 => Just((Some(1), 0)), 1 => Just((Some(0), 1)), 1 => Just((Some(2), 1))];
    let ailing = |chance| proptest::option::weighted(chance, 0..CLUSTERS.len());
    let setups = (placements(), budgets, ailing(0.3), ailing(0.6)).prop_map(
        |(start, (surge, unavailable), broken, slow)| Setup {
            start,
            surge,
            unavailable,
            broken,
            slow,
        },
    );
    let config = Config { rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..effort };
    let stories = (setups, proptest::collection::vec(bursts(), 8..40));
    let outcome = TestRunner::new(config).run(&stories, |(setup, bursts)| {
        let mut world = World::new(setup, kind, evidence);
        bursts.into_iter().flatten().try_for_each(|event| world.undergo(event))?;
        // Once nothing is late or broken, every move must end.
        (world.setup.broken, world.setup.slow) = (None, None);
        for _ in 0..4 * TOTAL {
            round().into_iter().try_for_each(|event| world.undergo(event))?;
            if !world.is_moving() {
                break;
            }
        }
        prop_assert!(!world.is_moving(), "deadlock");
        let sizes = world.members.each_ref().map(SimulatedMember::size);
        prop_assert_eq!(targets(&shares(sizes)), world.binding.spec.clusters);
        Ok(())
    });
    outcome.map_err(|failure| format!("{kind:?} by {evidence:?}: {failure}"))
}

#[track_caller]
fn assert_dips(kind: SimulatedKind, evidence: Evidence) {
    let until_it_fails = Config { cases: 1000, max_shrink_iters: 0, ..Config::default() };
    let failure = run_with(kind, evidence, until_it_fails).unwrap_err();
    assert!(failure.contains("dip to"), "{failure}");
}

#[test]
fn no_order_of_events_dips_exceeds_the_surge_ends_early_or_deadlocks() {
    run(SimulatedKind::Deployment, Evidence::Pods).unwrap();
    run(SimulatedKind::StatefulSet, Evidence::Pods).unwrap();
}

#[test]
fn no_order_of_events_dips_in_pull_members() {
    run(SimulatedKind::Deployment, Evidence::AgentsReport).unwrap();
    run(SimulatedKind::StatefulSet, Evidence::AgentsReport).unwrap();
}

#[test]
fn trusting_a_report_of_an_earlier_generation_loses_replicas() {
    run(SimulatedKind::Ideal, Evidence::Report).unwrap();
    assert_dips(SimulatedKind::Ideal, Evidence::AnyReport);
}

#[test]
fn trusting_a_current_status_over_the_pods_loses_replicas() {
    assert_dips(SimulatedKind::Deployment, Evidence::Status);
    assert_dips(SimulatedKind::StatefulSet, Evidence::Status);
}
