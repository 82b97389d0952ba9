//! Where each item of a queue stands: ready, running, or waiting for its time.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Next;
use super::backoff::{Backoff, RetryLimits};
use super::lines::{Lane, Lines, Tenant};
use crate::metrics::QueueMetrics;

/// Longer waits are cut to this, which keeps the clock arithmetic in range.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 24 * 3600);
/// Conflicts and races mend themselves within this many attempts.
pub(super) const PASSING_FAILURES: u32 = 5;
/// An item that keeps failing may change itself, as by storing an error whose text is new each time.
/// So a change during its run does not end its wait, but only cuts it to this.
const LONGEST_WAIT_IF_CHANGED: Duration = Duration::from_secs(30);

pub(super) struct QueueState<K> {
    items: HashMap<K, Item>,
    lines: Lines<K>,
    timers: BTreeSet<(Instant, K)>,
    /// The common lane and the retries take turns.
    next_lanes: [Lane; 2],
    backoff: Backoff,
    metrics: Arc<QueueMetrics>,
}

#[derive(Clone, Copy)]
struct Item {
    tenant: Tenant,
    phase: Phase,
    since: Instant,
    failures: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Ready(Lane),
    Running {
        lane: Lane,
        /// Present if it was added while it runs.
        again: Option<Lane>,
        /// Present if it was asked to run within some time.
        again_by: Option<Instant>,
    },
    Waiting(Instant),
}

impl<K: Ord + Hash + Clone> QueueState<K> {
    pub(super) fn new(name: &'static str, limits: RetryLimits, most_per_tenant: usize) -> Self {
        Self {
            items: HashMap::new(),
            lines: Lines::new(most_per_tenant),
            timers: BTreeSet::new(),
            next_lanes: [Lane::Retry, Lane::Common],
            backoff: Backoff::new(limits),
            metrics: QueueMetrics::of(name),
        }
    }

    pub(super) fn runs_in(&self, key: &K) -> Option<Lane> {
        match self.items.get(key)?.phase {
            Phase::Running { lane, .. } => Some(lane),
            Phase::Ready(_) | Phase::Waiting(_) => None,
        }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub(super) fn make_ready(&mut self, key: K, tenant: Tenant, asked: Lane) {
        match self.items.get_mut(&key).map(|item| &mut item.phase) {
            Some(Phase::Ready(lane)) if *lane >= asked => return,
            Some(Phase::Ready(_)) => {}
            Some(Phase::Running { again, .. }) => return *again = (*again).max(Some(asked)),
            None | Some(Phase::Waiting(_)) => {
                self.metrics.adds.inc();
                self.metrics.depth.inc();
            }
        }
        let item = self.enter(key.clone(), tenant, Phase::Ready(asked));
        self.lines.join(asked, item.tenant, key);
    }

    pub(super) fn run_within(&mut self, key: K, tenant: Tenant, delay: Duration) {
        let due = Instant::now() + delay.min(LONGEST_WAIT);
        match self.items.get_mut(&key).map(|item| &mut item.phase) {
            Some(Phase::Waiting(sooner)) if *sooner <= due => {}
            None | Some(Phase::Waiting(_)) => {
                self.enter(key.clone(), tenant, Phase::Waiting(due));
                self.timers.insert((due, key));
            }
            Some(Phase::Running { again_by, .. }) => {
                *again_by = Some(again_by.map_or(due, |sooner| sooner.min(due)));
            }
            Some(Phase::Ready(_)) => self.make_ready(key, tenant, Lane::Common),
        }
    }

    /// Whether [`Self::start_next`] may find an item.
    pub(super) fn has_backlog(&mut self) -> bool {
        let now = Instant::now();
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            let Some(&Item { tenant, failures, .. }) = self.items.get(&key) else { break };
            self.make_ready(key, tenant, if failures > 0 { Lane::Retry } else { Lane::Common });
        }
        self.next_lanes.iter().any(|lane| self.lines.has_open_line(*lane))
    }

    pub(super) fn start_express(&mut self) -> Option<K> {
        self.start_in(Lane::Express)
    }

    pub(super) fn start_next(&mut self) -> Option<K> {
        let [first, second] = self.next_lanes;
        let started = self.start_in(first).inspect(|_| self.next_lanes = [second, first]);
        started.or_else(|| self.start_in(second))
    }

    fn start_in(&mut self, lane: Lane) -> Option<K> {
        let items = &self.items;
        let is_waiting = |key: &K, tenant| {
            items.get(key).is_some_and(|it| it.phase == Phase::Ready(lane) && it.tenant == tenant)
        };
        let key = self.lines.serve(lane, is_waiting)?;
        let (item, now) = (self.items.get_mut(&key)?, Instant::now());
        self.metrics.waited.observe(item.since.elapsed().as_secs_f64());
        self.metrics.depth.dec();
        self.metrics.begin_run(now);
        (item.phase, item.since) = (Phase::Running { lane, again: None, again_by: None }, now);
        Some(key)
    }

    pub(super) fn succeed(&mut self, key: &K, next: Next) {
        self.metrics.successes.inc();
        self.finish(key, next, 0);
    }

    /// Returns how often the item had failed before, and how long it now waits.
    pub(super) fn fail(&mut self, key: &K) -> Option<(u32, Duration)> {
        let item = self.items.get_mut(key)?;
        let failures = item.failures;
        let mut delay = self.backoff.delay(item.tenant, failures);
        if let Phase::Running { again, again_by, .. } = &mut item.phase
            && failures >= PASSING_FAILURES
            && again.take_if(|lane| *lane != Lane::Express).is_some() | again_by.take().is_some()
        {
            delay = delay.min(LONGEST_WAIT_IF_CHANGED);
        }
        self.metrics.retries.inc();
        self.finish(key, Next::After(delay), failures.saturating_add(1));
        Some((failures, delay))
    }

    fn finish(&mut self, key: &K, next: Next, failures: u32) {
        let Some(Item { tenant, phase: Phase::Running { lane, again, again_by }, since, .. }) =
            self.items.remove(key)
        else {
            return;
        };
        self.metrics.worked.observe(since.elapsed().as_secs_f64());
        self.metrics.end_run(since);
        self.lines.leave(lane, tenant);
        let asked = again_by.map(|due| due.saturating_duration_since(Instant::now()));
        match (again, next.or_sooner(asked.into())) {
            (Some(lane), _) => self.make_ready(key.clone(), tenant, lane),
            (None, Next::After(delay)) => self.run_within(key.clone(), tenant, delay),
            (None, Next::OnChange) => {}
        }
        if let Some(item) = self.items.get_mut(key) {
            item.failures = failures;
        }
    }

    /// An item keeps its first tenant for as long as the queue knows it.
    fn enter(&mut self, key: K, tenant: Tenant, phase: Phase) -> Item {
        let earlier = self.items.get(&key).copied();
        let (tenant, failures) = earlier.map_or((tenant, 0), |it| (it.tenant, it.failures));
        if let Some(Item { phase: Phase::Waiting(due), .. }) = earlier {
            self.timers.remove(&(due, key.clone()));
        }
        let item = Item { tenant, phase, since: Instant::now(), failures };
        self.items.insert(key, item);
        item
    }
}

/// Queues of one name share their gauges, which outlive them.
impl<K> Drop for QueueState<K> {
    fn drop(&mut self) {
        for item in self.items.values() {
            match item.phase {
                Phase::Ready(_) => _ = self.metrics.depth.dec(),
                Phase::Running { .. } => self.metrics.end_run(item.since),
                Phase::Waiting(_) => {}
            }
        }
    }
}
