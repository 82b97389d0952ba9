//! The control plane, killed at any write and let down by every server.

mod outages;
mod rig;
mod soak;
mod stories;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use self::rig::Rig;
use self::stories::{Baseline, Story, clear, works};
use crate::harness::{Call, Fault, Verb, WEB, deployment, eventually};
use crate::staging::{binding, even_policy, named};

const SEED: &str = "EVENKEEL_TEST_SEED";
/// How many writes a story takes depends a little on timing, so one run may not reach the last ones.
const TRIES_PER_WRITE: usize = 3;

fn seeded(default: u64) -> Rng {
    let given = |text: String| text.parse().unwrap_or_else(|_| panic!("{SEED} must be a number"));
    let seed = std::env::var(SEED).map_or(default, given);
    eprintln!("{SEED}={seed}");
    Rng::with_seed(seed)
}

/// The story ended before the write that it was to crash after.
struct ShortRun {
    writes: usize,
}

fn crash_after(rig: &Rig, baseline: &Baseline, write: usize) -> Result<(), ShortRun> {
    eprintln!("{:?}: crashing after write {write} of about {}", baseline.story, baseline.writes);
    let (has_crashed, count) = (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
    let (replica, crashed, counted) = (rig.replica.clone(), has_crashed.clone(), count.clone());
    let plan = move |call: &Call| {
        counted.fetch_add(usize::from(call.is_step()), Ordering::SeqCst);
        let writes = counted.load(Ordering::SeqCst);
        if writes < write || crashed.load(Ordering::SeqCst) || call.verb != Verb::Write {
            Fault::None
        } else if writes == write && call.is_step() {
            let (replica, crashed) = (replica.clone(), crashed.clone());
            Fault::Interrupt(Box::new(move || {
                replica.lock().unwrap().restart();
                crashed.store(true, Ordering::SeqCst);
            }))
        } else {
            // It was sent beside the last one, and dies with the process.
            Fault::Refuse(503)
        }
    };
    baseline.replay(rig, || rig.plan.set(plan));
    let writes = count.load(Ordering::SeqCst);
    if writes < write {
        return Err(ShortRun { writes });
    }
    eventually("the crash", || has_crashed.load(Ordering::SeqCst));
    Ok(())
}

#[test]
fn a_crash_after_any_of_a_sample_of_writes_changes_no_outcome() {
    let (mut random, rig) = (seeded(1), Rig::new(2));
    for story in Story::ALL {
        let baseline = story.undisturbed(&rig);
        // The last quarter, where a story cleans up after itself, always gets a crash.
        let late = baseline.writes * 3 / 4;
        for mut write in [random.usize(1..=late), random.usize(late + 1..=baseline.writes)] {
            while let Err(short) = crash_after(&rig, &baseline, write) {
                write = short.writes;
            }
        }
    }
}

#[test]
#[ignore = "takes over half an hour"]
fn a_crash_after_every_write_changes_no_outcome() {
    let rig = Rig::new(2);
    for story in Story::ALL {
        let baseline = story.undisturbed(&rig);
        let crashes_after = |write: &usize| {
            (0..TRIES_PER_WRITE).any(|_| crash_after(&rig, &baseline, *write).is_ok())
        };
        let (reached, missed): (Vec<_>, Vec<_>) = (1..=baseline.writes).partition(crashes_after);
        let crashes = reached.len() + (baseline.writes + 1..).take_while(crashes_after).count();
        eprintln!("{story:?}: {crashes} crashes survived. Writes never reached: {missed:?}");
        assert!(reached.len() > missed.len());
    }
}

/// The faults of each kind that hit a story's own calls.
type Tally = Arc<Mutex<BTreeMap<&'static str, usize>>>;

/// Spoils one call in `one_in`, with each kind of fault in turn.
fn storm(seed: u64, one_in: usize, tally: &Tally) -> impl FnMut(&Call) -> Fault + use<> {
    let (mut random, tally) = (Rng::with_seed(seed), tally.clone());
    move |call| {
        // A failed probe is an outage, which is another story.
        if call.path == "/readyz" || random.usize(..one_in) > 0 {
            return Fault::None;
        }
        let faults = match call.verb {
            Verb::Write => vec![
                ("lost reply", Fault::LoseReply),
                ("409", Fault::Refuse(409)),
                ("429", Fault::Refuse(429)),
                ("500", Fault::Refuse(500)),
            ],
            Verb::Event => vec![
                ("delayed watch", Fault::Delay(Duration::from_millis(random.u64(..1500)))),
                ("expired watch", Fault::Refuse(410)),
            ],
            Verb::Read | Verb::Watch => vec![("503", Fault::Refuse(503))],
        };
        let mut tally = tally.lock().unwrap();
        let (name, fault) =
            faults.into_iter().min_by_key(|(name, _)| tally.get(name).copied()).unwrap();
        if !call.is_bookkeeping() {
            *tally.entry(name).or_default() += 1;
        }
        fault
    }
}

#[test]
fn servers_that_fail_in_every_way_change_no_outcome() {
    let (rig, tally) = (Rig::new(2), Tally::default());
    for (story, seed) in Story::ALL.into_iter().zip(1..) {
        story.undisturbed(&rig).replay(&rig, || rig.plan.set(storm(seed, 4, &tally)));
    }
    eprintln!("Faults survived: {:?}", tally.lock().unwrap());
    assert_eq!(tally.lock().unwrap().len(), 7);

    a_work_whose_creation_was_never_heard_of_is_still_deleted(&rig);
}

fn a_work_whose_creation_was_never_heard_of_is_still_deleted(rig: &Rig) {
    let fleet = &rig.fleet;
    clear(fleet);
    fleet.hub.apply(even_policy(named(&[1])));
    rig.plan.set(|call| match call.verb {
        Verb::Write if call.path.ends_with("/works") => Fault::LoseReply,
        Verb::Event if call.path.ends_with("/works") => Fault::Hang,
        _ => Fault::None,
    });
    fleet.hub.apply(deployment("web", 1));
    eventually("the Work", || !works(fleet).concat().is_empty());
    fleet.hub.delete(WEB);
    eventually("the binding to go", || binding(fleet, WEB).is_null());
    rig.plan.clear();
    clear(fleet);
}
