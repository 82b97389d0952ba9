//! What is read for a decision follows what has changed.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use evenkeel_api::{ObjectKey, WorkloadRebalancer};
use jiff::SignedDuration;
use serde_json::json;

use super::{lift_taint, placed_on, start_rebalancer, taint};
use crate::facts::Now;
use crate::place::ledger::depends_on_copies;
use crate::rebalance::{News, Round, RoundMemory};
use crate::testing::typed;

#[test]
fn a_rebalancers_round_looks_only_at_the_entries_that_have_news() {
    let (world, mut memory) = (placed_on(&["east"]), RoundMemory::default());
    let entry = |number| json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": format!("app-{number}")});
    let workloads: Vec<_> = (0..500).map(entry).collect();
    let rebalancer: Arc<WorkloadRebalancer> = Arc::new(typed(
        json!({"metadata": {"name": "all", "generation": 1}, "spec": {"workloads": workloads}}),
    ));
    let mut entries_looked_at = |news, seconds_later| {
        let Now { wall, steady } = world.now();
        let now = Now { wall, steady: steady + std::time::Duration::from_secs(seconds_later) };
        world.hub.summaries_read.store(0, Ordering::Relaxed);
        Round::begin(&world.hub, rebalancer.clone(), (&mut memory, news), now)
            .conclude(&mut memory, now);
        world.hub.summaries_read.load(Ordering::Relaxed)
    };
    let of = |names: &[&str]| News::Of(names.iter().map(|it| ObjectKey::new("shop", it)).collect());
    assert_eq!(entries_looked_at(of(&[]), 0), 500);
    assert_eq!(entries_looked_at(of(&[]), 1), 0);
    assert_eq!(entries_looked_at(of(&["app-7-deployment", "another-deployment"]), 2), 1);
    assert_eq!(entries_looked_at(News::Anything, 3), 500);
    assert_eq!(entries_looked_at(of(&[]), 60), 500, "what no news tells of is found in time");
}

#[test]
fn the_copies_of_a_binding_bear_on_others_only_while_room_is_kept_for_it() {
    let mut world = placed_on(&["east", "west"]);
    let depends = |world: &super::World, minutes_later| {
        let binding = world.hub.bindings.values().next().unwrap();
        depends_on_copies(binding, world.now().wall + SignedDuration::from_mins(minutes_later))
    };
    assert!(!depends(&world, 0));
    taint(&mut world, "east");
    world.settle();
    lift_taint(&mut world, "east");
    start_rebalancer(&mut world);
    world.run_until(|world| depends(world, 60));
    world.settle();
    assert!(!depends(&world, 0));

    world.hub.bindings.values_mut().for_each(|it| it.status.aggregated_status[0].health = None);
    assert_eq!([0, 60].map(|minutes| depends(&world, minutes)), [true, false]);
}
