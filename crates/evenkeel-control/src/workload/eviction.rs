//! The controller's side of evictions: their rate and their events.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use evenkeel_api::{Binding, Cluster};
use evenkeel_core::binding::traits::Traits;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::place::eviction::{EvictionReview, Reviewer};
use evenkeel_core::work::holding::Holding;
use evenkeel_runtime::{Next, ObjectKey, Severity};
use jiff::Timestamp;

use crate::hub::{Hub, Subject};

/// Karmada evicts in three lanes, each at `--resource-eviction-rate`.
const LANES: u32 = 3;

/// Gives each workload that is due for eviction a moment of its own.
#[derive(Default)]
pub(crate) struct Turns {
    given: HashMap<ObjectKey, Instant>,
    next_free: Option<Instant>,
}

impl Turns {
    /// How long the workload has yet to wait.
    fn wait(&mut self, key: &ObjectKey, between: Duration, now: Instant) -> Duration {
        let turn = *self.given.entry(key.clone()).or_insert_with(|| {
            let turn = self.next_free.map_or(now, |free| free.max(now));
            self.next_free = turn.checked_add(between / LANES);
            turn
        });
        turn.saturating_duration_since(now)
    }

    pub(super) fn end(&mut self, key: &ObjectKey) {
        self.given.remove(key);
    }
}

/// Begins and ends the binding's evictions, and says when to look again.
pub(super) fn review(
    hub: &Hub,
    key: &ObjectKey,
    binding: &mut Binding,
    holdings: &[Holding],
    clusters: &[&Cluster],
) -> (EvictionReview, Next) {
    let (now, mut wait) = (Timestamp::now(), None);
    let reviewer = Reviewer { settings: hub.options.eviction, clusters, holdings, now };
    let review = reviewer.review(binding, || {
        wait.insert(hub.turns.lock().wait(key, hub.options.between_evictions, Instant::now()))
            .is_zero()
    });
    if wait.is_none() {
        hub.turns.lock().end(key);
    }
    let timer = review.next.map(|due| due.duration_since(now).unsigned_abs());
    let soonest = timer.into_iter().chain(wait.filter(|wait| !wait.is_zero())).min();
    (review, soonest.map_or(Next::OnChange, Next::After))
}

pub(super) fn announce(hub: &Hub, template: &Template, binding: &Binding, review: &EvictionReview) {
    // A pinned workload goes nowhere, and its refusal says so.
    let begun = review
        .begun
        .iter()
        .filter(|_| Traits::of(binding).pin().is_none())
        .map(|from| (Severity::Warning, "EvictionStarted", format!("Leaving {from}.")));
    let ended = review.ended.iter().map(|from| {
        (
            Severity::Normal,
            "EvictWorkloadFromClusterSucceed",
            format!("Evict from cluster {from} succeed."),
        )
    });
    let blocked = review
        .blocked
        .iter()
        .map(|why| (Severity::Warning, "EvictWorkloadFromClusterFailed", why.clone()));
    for (severity, reason, message) in begun.chain(ended).chain(blocked) {
        hub.tell(Subject::binding(&binding.metadata), severity, reason, message.clone());
        hub.tell(Subject::template(template), severity, reason, message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_are_spread_out_and_kept() {
        let (mut turns, now, second) = (Turns::default(), Instant::now(), Duration::from_secs(1));
        let mut wait = |name, at| turns.wait(&ObjectKey::cluster_scoped(name), 3 * second, at);
        assert_eq!(
            [wait("a", now), wait("b", now), wait("c", now)],
            [Duration::ZERO, second, 2 * second]
        );
        assert_eq!([wait("b", now + second), wait("c", now + second)], [Duration::ZERO, second]);
        assert_eq!(wait("d", now + 9 * second), Duration::ZERO);
    }
}
