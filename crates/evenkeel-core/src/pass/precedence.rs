//! Giving room first to the workloads of higher priority that wait for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use evenkeel_api::{Binding, Cluster, ObjectKey};

use super::Context;
use super::workload::holdings_of;
use crate::binding::shape;
use crate::facts::{BindingTag, Facts};
use crate::place::ledger::Ledger;
use crate::place::placing::{self, Copies};
use crate::schedule;

/// Each costs a decision, made while no other can be.
const MOST_SERVED_FIRST: usize = 32;
/// So that one tenant's workloads that never fit cannot take all those places.
const MOST_OF_ONE_NAMESPACE: usize = 16;

/// Those that wait for room and outrank the binding, the highest first.
pub(super) fn ahead_of(facts: &dyn Facts, binding: &Binding) -> Vec<ObjectKey> {
    if !schedule::goes_by_room(&binding.spec) {
        return Vec::new();
    }
    let mut waiting = facts.bindings_tagged(&BindingTag::LacksRoom);
    waiting.retain(|(_, other)| {
        other.priority > shape::priority(&binding.spec)
            && other.usage.iter().all(|it| !it.is_unaffordable)
    });
    waiting.sort_by_key(|(_, other)| Reverse(other.priority));
    let mut taken = BTreeMap::<_, usize>::new();
    let has_a_place = |key: &ObjectKey| {
        let taken = taken.entry(key.namespace.clone()).or_default();
        *taken += 1;
        *taken <= MOST_OF_ONE_NAMESPACE
    };
    waiting.into_iter().map(|(key, _)| key).filter(has_a_place).take(MOST_SERVED_FIRST).collect()
}

/// Books the room of each that fits now, and wakes it so that its own pass takes that room. One
/// that still does not fit holds none, or a workload that never can would stop all below it.
pub(super) fn serve(
    cx: &mut Context,
    ledger: &mut Ledger<ObjectKey, Instant>,
    waiting: Vec<ObjectKey>,
    clusters: &[&Cluster],
) {
    let (now, none) = ((cx.now.steady, cx.now.wall), &BTreeSet::new());
    for key in waiting {
        let (Some(mut binding), Ok(works)) =
            (cx.facts.binding(&key).found(), cx.facts.works_of(&key))
        else {
            continue;
        };
        let holdings = &holdings_of(&works);
        let copies = Copies { holdings, retention_ends: false, silent: none, homes: none };
        ledger.book(&key, &binding, holdings, now);
        if placing::place(&mut binding, copies, &ledger.room(clusters, now.1), None) == Ok(true) {
            ledger.book(&key, &binding, holdings, now);
            cx.out.woken.push(key);
        }
    }
}
