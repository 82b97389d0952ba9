//! Edits, moves, outages, orders and crashes in seeded orders, among passes and members that run late.
//! The budget always holds, no unproven revision passes its stage, the hub shows no success too
//! soon, and everything ends.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};

use super::super::world::Mishap;
use super::super::{lift_taint, taint};
use super::*;
use crate::binding::record::MoveRecord;
use crate::rollout::Outcome;

#[derive(Clone, Debug)]
enum Act {
    Ship { is_bad: bool },
    Scale(i32),
    Place(Vec<&'static str>),
    Outage { member: &'static str, fails_over: bool },
    Recover,
    Steer(Steering),
    Mishap(usize, Mishap),
}

#[derive(Clone, Debug)]
struct Setting {
    strategy: Value,
    /// The replicas that the strategy lets a workload of 12 or fewer lose.
    budget: i32,
    policy: Option<Value>,
}

/// What the test knows, and the control plane does not.
#[derive(Default)]
struct Referee {
    /// The replicas that are to serve, less those that outages and growth excuse.
    owed: i32,
    shipped: u32,
    /// Since when the canary has run an image with all its pods ready.
    canary: Option<(String, u32)>,
    proven: BTreeSet<String>,
    approved: BTreeSet<String>,
    /// The images during whose release the canary was not in the placement.
    lent: BTreeSet<String>,
    by_revision: BTreeMap<String, String>,
}

fn act() -> impl Strategy<Value = Act> {
    let member = || prop::sample::select(&MEMBERS[..]);
    let order = [Steering::Pause, Steering::Resume, Steering::Abort, Steering::Undo(None)];
    prop_oneof![
        4 => any::<bool>().prop_map(|is_bad| Act::Ship { is_bad }),
        1 => (3..=12).prop_map(Act::Scale),
        2 => prop::sample::subsequence(&MEMBERS[..], 1..=3).prop_map(Act::Place),
        1 => (member(), any::<bool>()).prop_map(|(member, fails_over)| Act::Outage { member, fails_over }),
        1 => Just(Act::Recover),
        2 => Just(Act::Steer(Steering::Approve(None))),
        1 => prop::sample::select(order.to_vec()).prop_map(Act::Steer),
        2 => (1..8_usize, prop::sample::select(&[Mishap::Crash, Mishap::LostReply][..])).prop_map(|(at, it)| Act::Mishap(at, it)),
    ]
}

fn setting() -> impl Strategy<Value = Setting> {
    let two = json!({"rollingUpdate": {"maxUnavailable": 2, "maxSurge": 1}});
    let strategies = vec![(one_at_a_time(), 1), (two, 2), (json!({}), 3)];
    let policy = (any::<bool>(), prop::sample::select(&["Pause", "Rollback"][..])).prop_map(
        |(approval, on_failure)| {
            let mut policy = with_approval();
            policy["stages"][1] = json!({"name": "rest", "approval": approval, "maxConcurrent": 2});
            (policy["onFailure"], policy["progressDeadlineSeconds"]) =
                (json!(on_failure), json!(25));
            policy
        },
    );
    (prop::sample::select(strategies), prop::option::weighted(0.6, policy))
        .prop_map(|((strategy, budget), policy)| Setting { strategy, budget, policy })
}

impl Referee {
    fn act(&mut self, world: &mut Fleet, act: &Act) {
        match act {
            Act::Ship { is_bad } => {
                self.shipped += 1;
                ship(world, &format!("{}-{}", if *is_bad { "bad" } else { "good" }, self.shipped));
            }
            Act::Scale(replicas) => {
                // A shrink takes its replicas from clusters that serve as well as from those that do not.
                self.owed -= (world.hub.templates[&web()].replicas() - replicas).max(0);
                edit_web(world, json!({"spec": {"replicas": replicas}}));
            }
            Act::Place(clusters) => set_policy(world, clusters),
            Act::Outage { member, fails_over } if world.hub.unreachable.is_empty() => {
                self.owed -= binding(world)
                    .spec
                    .clusters
                    .iter()
                    .find(|it| it.name == *member)
                    .map_or(0, |it| it.replicas)
                    .max(world.members[*member].count(|_| true));
                set_down(world, member, true);
                fails_over.then(|| taint(world, member));
            }
            Act::Outage { .. } => {}
            Act::Recover => {
                for name in MEMBERS {
                    set_down(world, name, false);
                    lift_taint(world, name);
                }
            }
            Act::Steer(steering) => {
                let status = binding(world).status.release.clone().unwrap_or_default();
                if matches!(steering, Steering::Approve(_)) && !status.awaited_approval.is_empty() {
                    self.approved.extend(self.by_revision.get(&status.revision).cloned());
                }
                steer(world, steering.clone());
            }
            Act::Mishap(after, mishap) => world.mishap = Some((*after, *mishap)),
        }
    }

    fn tick(&mut self, world: &mut Fleet, setting: &Setting) {
        world.bounds = self.owed - setting.budget..=i32::MAX;
        let had_succeeded = kubectl(world) == "succeeds";
        world.tick();
        if !had_succeeded && kubectl(world) == "succeeds" {
            let latest = &world.hub.templates[&web()].object["spec"]["template"];
            let placed = binding(world).spec.clusters.iter().map(|it| &world.members[&it.name]);
            assert!(
                placed.flat_map(|it| &it.pods).all(|pod| pod.template == *latest),
                "success came too soon"
            );
        }
        // Whenever every member that answers has all that it is to have, that much is owed again.
        let shares = &binding(world).spec.clusters;
        let reachable = || shares.iter().filter(|it| !world.hub.unreachable.contains(&it.name));
        let is_whole = reachable().all(|it| {
            world.members[&it.name].runs().is_some()
                && world.members[&it.name].count(|_| true) == it.replicas
        });
        let is_placed = binding(world).spec.replicas == world.hub.templates[&web()].replicas();
        if is_whole
            && is_placed
            && MoveRecord::of(binding(world)).is_none()
            && world.hub.unreachable.is_empty()
        {
            self.owed = reachable().map(|it| it.replicas).sum();
        }
        if let Some(policy) = &setting.policy {
            self.check_stages(world, policy["stages"][1]["approval"] == true);
        }
    }

    fn check_stages(&mut self, world: &Fleet, needs_approval: bool) {
        let record = record(world);
        for entry in &record.history {
            let image = entry.change.strip_prefix("image ").unwrap();
            self.by_revision.insert(entry.revision.to_string(), image.into());
            assert!(
                entry.outcome != Outcome::Complete || !image.starts_with("bad"),
                "{image} has passed every stage"
            );
        }
        let runs = world.members["east"].runs().map(String::from);
        self.canary = runs.map(|image| {
            self.canary.take().filter(|it| it.0 == image).unwrap_or((image, world.seconds))
        });
        // A soak counts from the first report, and any later one may be a second old.
        self.proven.extend(
            self.canary
                .clone()
                .filter(|(_, since)| world.seconds + 1 >= since + SOAK)
                .map(|it| it.0),
        );
        let is_canary_placed = binding(world).spec.is_placed_on("east") && images(world)[0] != "-";
        let latest = self.by_revision[&record.latest().unwrap().revision.to_string()].clone();
        self.lent.extend(
            (!is_canary_placed || MoveRecord::of(binding(world)).is_some()).then_some(latest),
        );
        for image in images(world).into_iter().skip(1).filter(|it| !["-", "v1"].contains(it)) {
            assert!(
                self.proven.contains(image) || self.lent.contains(image),
                "{image} has left the canary unproven"
            );
            assert!(
                self.approved.contains(image) || !needs_approval,
                "{image} has left the canary unapproved"
            );
        }
    }
}

/// Each takes a third of a second. `PROPTEST_CASES` asks for more.
fn cases() -> u32 {
    std::env::var("PROPTEST_CASES").map_or(64, |it| it.parse().unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: cases(), rng_seed: RngSeed::Fixed(1), max_shrink_iters: 200, failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_promise_holds(setting in setting(), acts in prop::collection::vec((act(), 0..14_u32), 1..12), seed: [u8; 32]) {
        let mut world = running(&MEMBERS, 6, setting.strategy.clone());
        setting.policy.iter().for_each(|policy| follow_policy(&mut world, policy.clone()));
        world.settle();
        let (mut dice, mut referee) = (TestRng::from_seed(RngAlgorithm::ChaCha, &seed), Referee { owed: 6, ..Referee::default() });
        world.is_late = Box::new(move || dice.next_u32() % 4 == 0);
        for (act, seconds) in &acts {
            referee.act(&mut world, act);
            (0..*seconds).for_each(|_| referee.tick(&mut world, &setting));
        }

        for act in [Act::Recover, Act::Place(MEMBERS.into()), Act::Ship { is_bad: false }] {
            referee.act(&mut world, &act);
        }
        let (last, began) = (format!("good-{}", referee.shipped), world.seconds);
        let is_over = |world: &Fleet| {
            world.members.values().all(|it| it.runs() == Some(&last) || it.pods.is_empty())
                && (phase(world), kubectl(world)) == (Some(Phase::Complete), "succeeds")
                && MoveRecord::of(binding(world)).is_none()
        };
        while !is_over(&world) {
            referee.tick(&mut world, &setting);
            let order = if phase(&world) == Some(Phase::Paused) { Steering::Resume } else { Steering::Approve(None) };
            referee.act(&mut world, &Act::Steer(order));
            let status = json!(binding(&world).status);
            assert!(world.seconds - began < 300, "it never ends: {:?} {:?}\n{status}", images(&world), world.serving());
        }
    }
}
