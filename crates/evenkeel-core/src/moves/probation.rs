//! A new replica counts only once it has stayed available for the release delay.
//!
//! A container with no readiness probe is ready from its start, and may crash a moment later. What
//! was seen is kept in memory alone, so a restart makes a move wait longer and never shorter.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_api::Binding;
use jiff::Timestamp;

use crate::interpret::kinds::{self, plain};
use crate::work::holding::Holding;

/// Since when one workload's replicas have been available. Each cluster has a list of counts, in
/// rising order, each with the time since which at least that many have been available.
#[derive(Default)]
pub struct Probation(BTreeMap<String, Vec<(i32, Timestamp)>>);

/// Which of the available replicas have lasted for the release delay.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Proven {
    /// The most replicas that count, in the clusters that have more than that available.
    pub(super) limits: BTreeMap<String, i32>,
    /// When the next ones will count.
    pub next: Option<Timestamp>,
}

impl Probation {
    pub fn observe(
        &mut self,
        binding: &Binding,
        (holdings, unreachable): (&[Holding], &BTreeSet<String>),
        delay: Duration,
        now: Timestamp,
    ) -> Proven {
        let bound = &binding.spec.resource;
        let runs_pods =
            super::has_replicas(binding) || kinds::runs_pods(&bound.api_version, &bound.kind);
        let may_crash = |held: &&Holding| {
            runs_pods || held.status.as_ref().and_then(plain::readiness).is_some()
        };
        let mut earlier = std::mem::take(&mut self.0);
        let mut proven = Proven::default();
        for held in holdings.iter().filter(|held| !held.leaving).filter(may_crash) {
            let counts = held.known_counts().filter(|_| !unreachable.contains(&held.cluster));
            let available = counts.map_or(0, |counts| counts.available);
            let mut levels = earlier.remove(&held.cluster).unwrap_or_default();
            let since = levels.iter().find(|(count, _)| *count >= available).map_or(now, |it| it.1);
            levels.retain(|(count, _)| *count < available);
            levels.push((available, since));
            let due = |since: Timestamp| since.checked_add(delay).unwrap_or(Timestamp::MAX);
            let (served, waiting): (Vec<_>, Vec<_>) =
                levels.iter().partition(|(count, since)| *count == 0 || due(*since) <= now);
            if let Some(&(_, since)) = waiting.first() {
                let limit = served.last().map_or(0, |level: &(i32, Timestamp)| level.0);
                proven.limits.insert(held.cluster.clone(), limit);
                proven.next = proven.next.into_iter().chain([due(since)]).min();
            }
            self.0.insert(held.cluster.clone(), levels);
        }
        proven
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, binding, running};

    #[test]
    fn replicas_count_for_as_long_as_they_have_been_up_without_a_break() {
        let (mut probation, binding) = (Probation::default(), binding(&[("west", 6)]));
        for (second, available, counted, next) in [
            (0, 2, Some(0), Some(10)),
            (4, 6, Some(0), Some(10)),
            (10, 6, Some(2), Some(14)),
            (12, 3, Some(2), Some(14)),
            (13, 6, Some(2), Some(14)),
            (14, 6, Some(3), Some(23)),
            (23, 6, None, None),
            (24, 0, None, None),
            (25, 6, Some(0), Some(35)),
        ] {
            let holdings = [Holding::of(&running("west", 6, available))];
            let seen = (&holdings[..], &BTreeSet::new());
            let proven = probation.observe(&binding, seen, Duration::from_secs(10), at(second));
            assert_eq!(
                (proven.limits.get("west").copied(), proven.next),
                (counted, next.map(at)),
                "at {second}"
            );
        }
    }
}
