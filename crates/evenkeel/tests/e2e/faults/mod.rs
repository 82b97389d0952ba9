//! The control plane, killed at any write and let down by every server.

mod rig;
mod soak;
mod stories;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evenkeel_lab::HUB;
use fastrand::Rng;
use serde_json::json;

use self::rig::Rig;
use self::stories::{Baseline, REPLICAS, Story, WEB, clear, works};
use crate::harness::{Call, Fault, Verb, deployment, eventually, eventually_eq, stays};
use crate::staging::{
    Rebalancer, await_condition, await_sizes, binding, bring_up, copies, crowd_member1,
    even_policy, gated, named,
};

/// Says whether the story came to that write.
fn crash_after(rig: &Rig, baseline: &Baseline, write: usize) -> bool {
    eprintln!("{:?}: crashing after write {write} of about {}", baseline.story, baseline.writes);
    let has_crashed = Arc::new(AtomicBool::new(false));
    let (replica, crashed, mut writes) = (rig.replica.clone(), has_crashed.clone(), 0);
    let plan = move |call: &Call| {
        writes += usize::from(call.is_step());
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
    has_crashed.load(Ordering::SeqCst)
}

#[test]
fn a_crash_after_any_of_a_sample_of_writes_changes_no_outcome() {
    let (rig, mut random) = (Rig::new(2), Rng::with_seed(1));
    for story in Story::ALL {
        let baseline = story.undisturbed(&rig);
        // How many writes a story takes depends a little on timing.
        let (early, late) = (baseline.writes / 3, baseline.writes * 3 / 4);
        assert!(crash_after(&rig, &baseline, random.usize(1..=early)));
        crash_after(&rig, &baseline, random.usize(early + 1..=late));
    }
}

#[test]
#[ignore = "takes a quarter of an hour"]
fn a_crash_after_every_write_changes_no_outcome() {
    let rig = Rig::new(2);
    for story in Story::ALL {
        let baseline = story.undisturbed(&rig);
        let crashes = (1..).take_while(|write| crash_after(&rig, &baseline, *write)).count();
        eprintln!("{story:?}: {crashes} crashes survived");
        assert!(crashes > baseline.writes / 2);
    }
}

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
        *tally.entry(name).or_default() += 1;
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
    a_move_outlasts_a_member_that_hangs_and_a_restart_of_the_hub(&rig);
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

fn a_move_outlasts_a_member_that_hangs_and_a_restart_of_the_hub(rig: &Rig) {
    let fleet = &rig.fleet;
    crowd_member1(fleet, &[gated("web", REPLICAS)]);
    let meter = fleet.meter("app=web");
    let rebalancer = Rebalancer::start(fleet, "spread", &["Deployment/web"], json!({}));
    await_sizes(fleet, WEB, &[4, 2]);

    // Its reports still arrive, but nothing is released on a report alone.
    rig.plan.set(|call| match call.verb {
        Verb::Read if call.server == "member2" && call.path != "/readyz" => Fault::Hang,
        _ => Fault::None,
    });
    bring_up(fleet.member(2), "web", 1);
    await_condition(fleet, WEB, ["Moving", "Moving", "it is unreachable"]);
    stays("the sizes", copies(&[4, 2]), 1, || fleet.sizes(WEB));
    rig.plan.clear();
    await_sizes(fleet, WEB, &[3, 2]);

    fleet.kill(HUB);
    rig.replica().await_leading(false);
    bring_up(fleet.member(2), "web", 1);
    fleet.start(HUB);
    rebalancer.await_results(&["web Successful"]);
    eventually_eq("the ready pods", [2, 2], || meter.ready());
    meter.assert_never_below(REPLICAS as usize);
}
