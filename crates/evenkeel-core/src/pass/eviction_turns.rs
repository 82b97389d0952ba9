//! The rate and the order of evictions by taint. Only an eviction that begins uses up a turn.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use evenkeel_api::{BindingSpec, ObjectKey};

use crate::binding::shape;
use crate::quota;

/// Karmada evicts in three lanes, each at `--resource-eviction-rate`.
const LANES: u32 = 3;
/// Karmada's default, which serves for so many members.
const USUAL_BETWEEN: Duration = Duration::from_secs(2);
const USUAL_UP_TO: u32 = 100;
/// A taint makes many bindings due at once. Where they have priorities, the first turn waits this
/// long for all of them to get in line.
const GATHERING: Duration = Duration::from_secs(1);
/// A free turn is kept this long for the first in line, which may have stopped asking.
const KEPT_FOR: Duration = Duration::from_secs(3);

/// What decides a binding's place among those that are due.
#[derive(Clone, Copy)]
pub(super) struct Urgency {
    /// It runs pods, and they may be started elsewhere.
    pub(super) needs_replacement: bool,
    pub(super) priority: i32,
}

impl Urgency {
    pub(super) fn of(spec: &BindingSpec) -> Self {
        // A whole copy that is in every cluster that fits has nowhere new to go.
        let chooses = spec.placement.as_ref().is_some_and(|it| {
            !it.spread_constraints.is_empty() || !it.cluster_affinities.is_empty()
        });
        Self {
            needs_replacement: quota::runs_pods(spec) && (shape::is_divided(spec) || chooses),
            priority: shape::priority(spec),
        }
    }
}

/// Pods that must be replaced have a line of their own. They wait behind no Service or ConfigMap,
/// and those, which the new pods may need, wait behind no pods.
#[derive(Default)]
pub(super) struct EvictionTurns {
    replaced: Line,
    others: Line,
    /// These keep their turns until their evictions are stored.
    served: HashSet<ObjectKey>,
}

#[derive(Default)]
struct Line {
    /// The highest priority first, and otherwise in the order in which they became due.
    waiting: Vec<(ObjectKey, i32)>,
    next_turn: Option<Instant>,
}

/// The pace that the flags and the hub's policies set.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) between: Duration,
    pub(super) has_priorities: bool,
}

impl Pace {
    /// The pace spares the members that take the replicas, and a larger fleet has more of those.
    pub(super) fn usual_between(members: usize) -> Duration {
        let members = u32::try_from(members).unwrap_or(u32::MAX);
        USUAL_BETWEEN * USUAL_UP_TO / members.max(USUAL_UP_TO)
    }
}

impl EvictionTurns {
    /// How long the binding has yet to wait, if it is not its turn.
    pub(super) fn wait(
        &mut self,
        key: &ObjectKey,
        urgency: Urgency,
        pace: Pace,
        now: Instant,
    ) -> Option<Duration> {
        if self.served.contains(key) {
            return None;
        }
        let line = if urgency.needs_replacement { &mut self.replaced } else { &mut self.others };
        let wait = line.wait(key, urgency.priority, pace, now);
        self.served.extend(wait.is_none().then(|| key.clone()));
        wait
    }

    /// Returns the bindings that are now first in line, if their turns may have come nearer.
    pub(super) fn leave(&mut self, key: &ObjectKey) -> Vec<ObjectKey> {
        let mut has_left = self.served.remove(key);
        for line in [&mut self.replaced, &mut self.others] {
            has_left |= line.waiting.extract_if(.., |(other, _)| other == key).count() > 0;
        }
        let firsts = [&self.replaced, &self.others].into_iter().filter_map(|it| it.waiting.first());
        firsts.filter(|_| has_left).map(|(key, _)| key.clone()).collect()
    }
}

impl Line {
    /// Among equals, whoever asks when a turn is free gets it.
    fn wait(
        &mut self,
        key: &ObjectKey,
        priority: i32,
        pace: Pace,
        now: Instant,
    ) -> Option<Duration> {
        let gap = pace.between / LANES;
        if self.waiting.is_empty() {
            let gathered = now + if pace.has_priorities { GATHERING } else { Duration::ZERO };
            self.next_turn = self.next_turn.max(Some(gathered));
        }
        self.waiting.retain(|(other, rank)| other != key || *rank == priority);
        let ahead = self.waiting.iter().position(|(other, _)| other == key).unwrap_or_else(|| {
            let ahead = self.waiting.partition_point(|(_, rank)| *rank >= priority);
            self.waiting.insert(ahead, (key.clone(), priority));
            ahead
        });
        let is_outranked = self.waiting.first().is_some_and(|(_, rank)| *rank > priority);
        let free_at = self.next_turn.unwrap_or(now);
        let open_at = if is_outranked { free_at + KEPT_FOR } else { free_at };
        if now < open_at {
            let queued = gap.saturating_mul(ahead.try_into().unwrap_or(u32::MAX));
            let turn = free_at.saturating_duration_since(now).saturating_add(queued);
            return Some(turn.max(open_at - now));
        }
        self.waiting.remove(ahead);
        self.next_turn = now.checked_add(gap);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACE: Pace = Pace { between: Duration::from_secs(21), has_priorities: false };
    const PODS: Urgency = Urgency { needs_replacement: true, priority: 0 };

    fn key(number: u64) -> ObjectKey {
        ObjectKey::cluster_scoped(&number.to_string())
    }

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn turns_come_at_the_rate_and_in_order() {
        let (mut turns, start) = (EvictionTurns::default(), Instant::now());
        let waits = [0, 1, 2, 0, 2].map(|number| turns.wait(&key(number), PODS, PACE, start));
        assert_eq!(waits, [None, Some(7), Some(14), None, Some(14)].map(|it| it.map(seconds)));
        assert_eq!(turns.wait(&key(1), PODS, PACE, start + seconds(7)), None);
        assert_eq!(turns.wait(&key(2), PODS, PACE, start + seconds(8)), Some(seconds(6)));
    }

    #[test]
    fn the_usual_rate_grows_with_a_fleet_of_more_than_a_hundred() {
        let between =
            [0, 3, 100, 200, 1000].map(|members| Pace::usual_between(members).as_millis());
        assert_eq!(between, [2000, 2000, 2000, 1000, 200]);
    }

    #[test]
    fn turns_that_were_given_up_delay_nobody() {
        let (mut turns, start) = (EvictionTurns::default(), Instant::now());
        let waits: Vec<_> =
            (0..13).map(|number| turns.wait(&key(number), PODS, PACE, start)).collect();
        assert_eq!(waits[12], Some(seconds(84)));
        let woken: Vec<_> = (0..12).map(|number| turns.leave(&key(number))).collect();
        assert_eq!((&woken[11], turns.leave(&key(0))), (&vec![key(12)], vec![]));
        assert_eq!(turns.wait(&key(12), PODS, PACE, start + seconds(2)), Some(seconds(5)));
    }

    #[test]
    fn pods_wait_behind_nothing_that_needs_no_replacement() {
        let (mut turns, start) = (EvictionTurns::default(), Instant::now());
        let service = Urgency { needs_replacement: false, ..PODS };
        let waits: Vec<_> =
            (0..9).map(|number| turns.wait(&key(number), service, PACE, start)).collect();
        assert_eq!((waits[8], turns.wait(&key(9), PODS, PACE, start)), (Some(seconds(56)), None));
    }

    #[test]
    fn the_highest_priority_goes_first_even_if_it_is_due_last() {
        let (mut turns, start) = (EvictionTurns::default(), Instant::now());
        let pace = Pace { has_priorities: true, ..PACE };
        let mut ask = |number, priority, second| {
            turns.wait(&key(number), Urgency { priority, ..PODS }, pace, start + seconds(second))
        };
        assert_eq!(
            [ask(0, 0, 0), ask(1, 9, 0), ask(2, 5, 0)],
            [1, 1, 8].map(|it| Some(seconds(it)))
        );
        assert_eq!([ask(0, 0, 1), ask(1, 9, 1)], [Some(seconds(14)), None]);
        // The one of priority 5 has stopped asking.
        assert_eq!([ask(0, 0, 8), ask(0, 0, 11)], [Some(seconds(7)), None]);
    }
}
