//! Moves under seeded random orders of late applies, late reports, crashes and new destinations.
//!
//! The hub's side is the real code: placing records the move, Works carry real statuses, and
//! `route` reads them. Only the members and the network are modelled.

use evenkeel_api::{Binding, Budget, MoveOptions, Time, Work};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use serde_json::{Value, json};

use super::{Conditions, Record, route};
use crate::holding::Holding;
use crate::testing::{Scene, at, binding, cluster, counters, reported, running, sent, targets};

const CLUSTERS: [&str; 3] = ["a", "b", "c"];
const TOTAL: i32 = 4;

#[derive(Clone, Copy, Debug)]
enum Event {
    /// The control plane takes a step, and crashes before the writes whose bits are clear.
    Step(u8),
    Apply(usize),
    /// The member's controller sees the spec, and removes unavailable pods first.
    Sync(usize),
    PodReady(usize),
    TakeReport(usize),
    DeliverReport(usize),
    Redirect([i32; 3]),
}

#[derive(Clone, Copy, Debug)]
struct Setup {
    start: [i32; 3],
    surge: Option<u32>,
    unavailable: u32,
    /// This cluster starts no pod until the end.
    broken: Option<usize>,
}

#[derive(Default)]
struct Member {
    work: Option<Work>,
    /// The Work as it was last applied.
    applied: Option<Work>,
    observed: bool,
    pods: i32,
    ready: i32,
    in_flight: Option<Work>,
}

struct World {
    binding: Binding,
    members: [Member; 3],
    options: MoveOptions,
    broken: Option<usize>,
    /// Takes every report for current, as if the freshness check were not there.
    credulous: bool,
}

fn shares(sizes: [i32; 3]) -> Vec<(&'static str, i32)> {
    CLUSTERS.into_iter().zip(sizes).filter(|(_, size)| *size > 0).collect()
}

fn size(work: Option<&Work>) -> i32 {
    work.map(Holding::of).filter(|held| !held.leaving).map_or(0, |held| held.sent)
}

impl World {
    fn new(setup: Setup, credulous: bool) -> Self {
        let members = std::array::from_fn(|index| {
            let pods = setup.start[index];
            let work = (pods > 0).then(|| running(CLUSTERS[index], pods, pods));
            Member {
                applied: work.clone(),
                work,
                observed: true,
                pods,
                ready: pods,
                in_flight: None,
            }
        });
        let options = MoveOptions {
            release_delay: None,
            strategy: None,
            max_surge: setup.surge.map(Budget::Count),
            max_unavailable: Some(Budget::Count(setup.unavailable)),
        };
        Self {
            binding: binding(&shares(setup.start)),
            members,
            options,
            broken: setup.broken,
            credulous,
        }
    }

    fn holdings(&self) -> Vec<Holding> {
        let works = self.members.iter().filter_map(|member| member.work.clone());
        let believed = works.map(|mut work| {
            for condition in work.status.conditions.iter_mut().filter(|_| self.credulous) {
                condition.observed_generation = work.metadata.generation;
            }
            Holding::of(&work)
        });
        believed.collect()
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
        let conditions = Conditions { options: self.options, ..Conditions::default() };
        let route = route(&self.binding, &self.holdings(), &conditions);
        for (index, member) in self.members.iter_mut().enumerate() {
            let next = route.sizes.get(CLUSTERS[index]).map(|size| size.replicas);
            match (&mut member.work, next) {
                _ if survives & 1 << index == 0 => {}
                (Some(work), _) if work.metadata.deletion_timestamp.is_some() => {}
                (Some(work), None) => work.metadata.deletion_timestamp = Some(Time(at(0))),
                (Some(work), Some(next)) if next != size(Some(work)) => {
                    work.spec = sent(CLUSTERS[index], next).spec;
                    work.metadata.generation = work.metadata.generation.map(|number| number + 1);
                }
                (work @ None, Some(next)) => *work = Some(sent(CLUSTERS[index], next)),
                _ => {}
            }
        }
        if route.remaining == 0 && survives == u8::MAX {
            Record::clear(&mut self.binding);
        }
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Step(survives) => self.step(survives),
            Event::Redirect(sizes) => self.redirect(sizes),
            Event::Apply(index) => self.members[index].apply(),
            Event::Sync(index) => self.members[index].sync(),
            Event::PodReady(index) if self.broken == Some(index) => {}
            Event::PodReady(index) => {
                let member = &mut self.members[index];
                member.ready = member.pods.min(member.ready + 1);
            }
            Event::TakeReport(index) => self.members[index].take_report(),
            Event::DeliverReport(index) => self.members[index].deliver_report(),
        }
    }

    fn check(&self, setup: Setup) -> Result<(), TestCaseError> {
        let ready: i32 = self.members.iter().map(|member| member.ready).sum();
        prop_assert!(ready >= TOTAL - setup.unavailable.cast_signed(), "dip to {ready}");
        let sent: i32 = self.members.iter().map(|member| size(member.work.as_ref())).sum();
        prop_assert!(
            setup.surge.is_none_or(|surge| sent <= TOTAL + surge.cast_signed()),
            "surge to {sent}"
        );
        Ok(())
    }
}

impl Member {
    fn apply(&mut self) {
        if self.work.as_ref().is_some_and(|work| work.metadata.deletion_timestamp.is_some()) {
            *self = Self::default();
        } else if self.applied.as_ref().map(|work| &work.metadata)
            != self.work.as_ref().map(|work| &work.metadata)
        {
            (self.applied, self.observed) = (self.work.clone(), false);
        }
    }

    fn sync(&mut self) {
        self.pods = size(self.applied.as_ref());
        self.ready = self.ready.min(self.pods);
        self.observed = true;
    }

    fn take_report(&mut self) {
        let mut status = counters(self.pods, self.ready);
        status["observedGeneration"] = json!(i32::from(self.observed));
        self.in_flight =
            self.applied.clone().map(|work| reported(work, size(self.applied.as_ref()), status));
    }

    fn deliver_report(&mut self) {
        if let Some((work, report)) = self.work.as_mut().zip(self.in_flight.take()) {
            work.status = report.status;
        }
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
        5 => (member(), 0..64_u8).prop_map(|(at, chosen)| {
            let steps = [Apply(at), Sync(at), PodReady(at), PodReady(at), TakeReport(at), DeliverReport(at)];
            (0..6).filter(|bit| chosen & 1 << bit != 0).map(|bit| steps[bit]).collect()
        }),
        3 => member().prop_map(catch_up),
    ]
}

fn catch_up(at: usize) -> Vec<Event> {
    let ready = [Event::PodReady(at); TOTAL as usize];
    [
        &[Event::Apply(at), Event::Sync(at)][..],
        &ready,
        &[Event::TakeReport(at), Event::DeliverReport(at)],
    ]
    .concat()
}

fn run(credulous: bool) -> Result<(), TestError<impl std::fmt::Debug>> {
    let budgets = prop_oneof![3 => Just((None, 0)), 1 => Just((Some(1), 0)), 1 => Just((Some(0), 1)), 1 => Just((Some(2), 1))];
    let setups =
        (placements(), budgets, proptest::option::weighted(0.3, 0..CLUSTERS.len())).prop_map(
            |(start, (surge, unavailable), broken)| Setup { start, surge, unavailable, broken },
        );
    let config = Config {
        cases: 600,
        rng_seed: RngSeed::Fixed(12),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    };
    TestRunner::new(config).run(
        &(setups, proptest::collection::vec(bursts(), 10..60)),
        |(setup, bursts)| {
            let mut world = World::new(setup, credulous);
            for event in bursts.into_iter().flatten() {
                world.happen(event);
                world.check(setup)?;
            }
            // Once nothing is late or broken, every move must end.
            world.broken = None;
            for _ in 0..4 * TOTAL {
                if Record::of(&world.binding).is_none() {
                    break;
                }
                for event in (0..CLUSTERS.len()).flat_map(catch_up).chain([Event::Step(u8::MAX)]) {
                    world.happen(event);
                    world.check(setup)?;
                }
            }
            prop_assert!(Record::of(&world.binding).is_none(), "deadlock");
            let sizes = world.members.each_ref().map(|member| size(member.work.as_ref()));
            prop_assert_eq!(targets(&shares(sizes)), world.binding.spec.clusters);
            Ok(())
        },
    )
}

#[test]
fn no_order_of_events_dips_exceeds_the_surge_or_deadlocks() {
    run(false).unwrap();
}

#[test]
fn trusting_a_report_of_an_earlier_generation_loses_replicas() {
    let failure = run(true).unwrap_err().to_string();
    assert!(failure.contains("dip to"), "{failure}");
}
