//! Half an hour of random edits, scalings, rebalances and outages, under a drizzle of faults.

use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::rig::Rig;
use super::stories::works;
use super::{Tally, seeded, storm};
use crate::harness::{Fleet, condition, deployment, eventually, eventually_eq};
use crate::staging::{Rebalancer, binding, even_policy, named};

const LENGTH: Duration = Duration::from_secs(30 * 60);
const ACTIONS_PER_ROUND: usize = 12;
const BETWEEN_ACTIONS: Duration = Duration::from_millis(700);
/// These keep their size, so that any dip is a fault.
const STEADY: [&str; 4] = ["steady-1", "steady-2", "steady-3", "steady-4"];
const SCALED: [&str; 3] = ["scaled-1", "scaled-2", "scaled-3"];
const SIZE: u32 = 6;

#[test]
#[ignore = "takes half an hour"]
fn invariants_hold_and_memory_stays_flat() {
    let mut random = seeded(fastrand::u64(..));
    let (rig, tally) = (Rig::new(3), Tally::default());
    let fleet = &rig.fleet;
    fleet.hub.apply(even_policy(named(&[1, 2, 3])));
    for name in STEADY.into_iter().chain(SCALED) {
        fleet.hub.apply(deployment(name, SIZE));
    }
    converge(fleet);

    let (start, mut memory) = (Instant::now(), Vec::new());
    while start.elapsed() < LENGTH {
        let meter = fleet.meter(&format!("app in ({})", STEADY.join(",")));
        rig.plan.set(storm(random.u64(..), 30, &tally));
        for number in 0..ACTIONS_PER_ROUND {
            act(&rig, &mut random, &format!("{}-{number}", memory.len()));
            std::thread::sleep(BETWEEN_ACTIONS);
        }
        rig.reconnect();
        rig.plan.clear();
        converge(fleet);
        rig.settle();
        meter.assert_no_app_below(SIZE as usize);
        memory.push(rig.replica().resident_bytes() >> 10);
        eprintln!("{:.0?}: {:?} KiB", start.elapsed(), memory.last());
    }

    eprintln!("{} rounds. Faults survived: {:?}", memory.len(), tally.lock().unwrap());
    let thirds = memory.chunks(memory.len().div_ceil(3)).map(|it| *it.iter().max().unwrap());
    let [first, _, last] = thirds.collect::<Vec<_>>()[..] else { panic!("too few rounds") };
    assert!(last * 10 <= first * 11, "memory grew from {first} to {last} KiB");
}

fn act(rig: &Rig, random: &mut Rng, id: &str) {
    let fleet = &rig.fleet;
    let any = random.choice([&STEADY[..], &SCALED].concat()).unwrap();
    let edit = |name: &str, patch| fleet.hub.patch(&format!("deployment/{name}"), patch);
    match random.u8(..8) {
        0 => drop(edit(any, json!({"metadata": {"annotations": {"edited": id}}}))),
        1 => drop(edit(
            random.choice(SCALED).unwrap(),
            json!({"spec": {"replicas": random.u8(..10)}}),
        )),
        2 => {
            let pods = json!({"metadata": {"annotations": {"rolled": id}}});
            edit(random.choice(SCALED).unwrap(), json!({"spec": {"template": pods}}));
        }
        3 => {
            let members = random.choice([&[1, 2][..], &[1, 3], &[2, 3], &[1, 2, 3]]).unwrap();
            fleet.hub.apply(even_policy(named(members)));
        }
        4 | 5 => {
            let brief = json!({"ttlSecondsAfterFinished": 0});
            Rebalancer::start(fleet, id, &[&format!("Deployment/{any}")], brief);
        }
        6 => {
            rig.reconnect();
            rig.cut_off(&random.choice(fleet.lab.members()).unwrap());
        }
        _ => {
            let name = random.choice(SCALED).unwrap();
            fleet.hub.delete(&format!("deployment/{name}"));
            fleet.hub.apply(deployment(name, SIZE));
        }
    }
}

/// Every workload runs as its binding says, the hub knows it, and nothing else is left over.
#[track_caller]
fn converge(fleet: &Fleet) {
    eventually("the rebalancers to end", || fleet.hub.list("workloadrebalancers", "").is_empty());
    for name in STEADY.into_iter().chain(SCALED).map(|name| format!("deployment/{name}")) {
        eventually(&format!("{name} to run as it is placed"), || {
            let (template, binding) = (fleet.hub.get(&name), binding(fleet, &name));
            let count = |value: &Value| value.as_u64().unwrap_or(0);
            let share = |member: &String| {
                let mut targets = binding["spec"]["clusters"].as_array().into_iter().flatten();
                targets.find(|it| it["name"] == *member).map(|it| count(&it["replicas"]))
            };
            let shares: Vec<_> = fleet.lab.members().iter().map(share).collect();
            let wanted = count(&template["spec"]["replicas"]);
            fleet.sizes(&name) == shares
                && shares.iter().flatten().sum::<u64>() == wanted
                && count(&template["status"]["availableReplicas"]) == wanted
                && condition(&binding, "Moving")["status"] != "True"
        });
    }
    let copies = || fleet.members.iter().map(|it| it.list("deployments", "").len()).sum::<usize>();
    eventually_eq("Works without a copy", 0, || works(fleet).concat().len().abs_diff(copies()));
}
