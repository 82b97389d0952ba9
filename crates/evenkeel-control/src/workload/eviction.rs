//! The controller's side of evictions: their rate, their events, and members that lack room.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use evenkeel_api::{Binding, Cluster, Work, names};
use evenkeel_core::eviction::{self, Review, Reviewer};
use evenkeel_core::holding::Holding;
use evenkeel_core::moves;
use evenkeel_core::placing::{self, Order};
use evenkeel_core::template::Template;
use evenkeel_runtime::{Next, ObjectKey, Severity};
use jiff::Timestamp;

use super::diagnosis;
use crate::hub::{Delay, Hub, Subject};

/// Karmada evicts in three lanes, each at `--resource-eviction-rate`.
const LANES: u32 = 3;
const RECHECK_DRAIN_AFTER: Duration = Duration::from_secs(2);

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
) -> (Review, Next) {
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

pub(super) fn announce(hub: &Hub, template: &Template, binding: &Binding, review: &Review) {
    let begun = review
        .begun
        .iter()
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

/// The draining clusters whose copy stays for now: services and configuration leave after the pods
/// that may use them. The copy at the destination does not wait.
pub(super) fn lingering(
    hub: &Hub,
    key: &ObjectKey,
    binding: &Binding,
    holdings: &[Holding],
) -> (BTreeSet<String>, Next) {
    let may_use_it =
        |owner: &ObjectKey| key.namespace.is_empty() || owner.namespace == key.namespace;
    let lingers = |held: &&Holding| {
        let neighbours = || hub.works.in_namespace(&names::execution_namespace(&held.cluster));
        !held.leaving
            && !placing::is_workload(&binding.spec)
            && hub.fleet.cluster(&held.cluster).is_some_and(|it| eviction::is_draining(&it))
            && neighbours().iter().any(|(_, work)| {
                work.has_replicas
                    && work.binding.as_ref().is_some_and(|it| it != key && may_use_it(it))
            })
    };
    let clusters: BTreeSet<_> =
        holdings.iter().filter(lingers).map(|it| it.cluster.clone()).collect();
    let next = if clusters.is_empty() { Next::OnChange } else { Next::After(RECHECK_DRAIN_AFTER) };
    (clusters, next)
}

/// Asks the members that stay short of their share, once per interval, what they have no room for.
pub(super) async fn cramped(
    hub: &Hub,
    key: &ObjectKey,
    binding: &Binding,
    works: &[Work],
    holdings: &[Holding],
) -> (Option<Order>, Next) {
    let is_short = |(_, held): &(&Work, &Holding)| {
        held.current_counts().is_some_and(|counts| counts.available < held.sent) && !held.retained
    };
    let short: Vec<_> = works.iter().zip(holdings).filter(is_short).collect();
    let (delay, every) = ((Delay::Descheduling, key.clone()), hub.options.descheduling_interval);
    if short.is_empty() || !placing::follows_capacity(&binding.spec) {
        hub.delays.clear(&delay);
        return (None, Next::OnChange);
    }
    if let Some(left) = hub.delays.wait(&delay, every) {
        return (None, Next::After(left));
    }
    hub.delays.clear(&delay);
    hub.delays.wait(&delay, every);
    let mut unplaced = BTreeMap::new();
    for (work, held) in short.into_iter().filter(|(_, held)| hub.fleet.is_reachable(&held.cluster))
    {
        let pods = diagnosis::pods(hub, &held.cluster, work).await.unwrap_or_default();
        let count =
            moves::unschedulable(&pods, hub.options.unschedulable_threshold, Timestamp::now());
        unplaced.extend((count > 0).then(|| (held.cluster.clone(), count)));
    }
    ((!unplaced.is_empty()).then_some(Order::GiveUp(unplaced)), Next::After(every))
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
