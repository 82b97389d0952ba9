//! A keyed work queue: one run at a time per key, bursts coalesced, failures retried for ever.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::backoff::Backoff;
use crate::metrics::QueueMetrics;
use crate::{RetryLimits, describe};

/// Conflicts and races mend themselves within this many attempts, and are not worth a log line.
const QUIET_FAILURES: u32 = 5;
/// Longer waits are cut to this, which keeps the clock arithmetic in range.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 24 * 3600);

/// When to look at an item again, if no change comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    OnChange,
    After(Duration),
}

impl Next {
    #[must_use]
    pub fn or_sooner(self, other: Self) -> Self {
        match (self, other) {
            (Self::After(one), Self::After(two)) => Self::After(one.min(two)),
            (Self::OnChange, next) | (next, Self::OnChange) => next,
        }
    }
}

pub struct Queue<K> {
    name: &'static str,
    state: Mutex<State<K>>,
    added: Notify,
}

struct State<K> {
    items: HashMap<K, Item>,
    /// By [`Lane`]. A key that has changed lanes is left behind in the old one, and skipped there.
    ready: [VecDeque<K>; 2],
    /// The lanes take turns, so that neither starves the other.
    last_lane: Lane,
    timers: BTreeSet<(Instant, K)>,
    backoff: Backoff,
    metrics: QueueMetrics,
}

struct Item {
    phase: Phase,
    since: Instant,
    failures: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Common,
    Express,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Ready(Lane),
    Running { lane: Lane, again: Option<Lane> },
    Waiting(Instant),
}

impl<K: Ord + Hash + Clone + Display + Send + 'static> Queue<K> {
    pub fn new(name: &'static str, limits: RetryLimits) -> Arc<Self> {
        let state = State {
            items: HashMap::new(),
            ready: Default::default(),
            last_lane: Lane::Common,
            timers: BTreeSet::new(),
            backoff: Backoff::new(limits),
            metrics: QueueMetrics::of(name),
        };
        Arc::new(Self { name, state: Mutex::new(state), added: Notify::new() })
    }

    /// Runs the item as soon as possible, cutting short any wait.
    pub fn add(&self, key: K) {
        self.state.lock().make_ready(key, Lane::Common);
        self.added.notify_one();
    }

    /// Runs the item ahead of any backlog of those that were simply added.
    pub fn add_express(&self, key: K) {
        self.state.lock().make_ready(key, Lane::Express);
        self.added.notify_one();
    }

    /// Whether the item is running now after `add_express`, so that what it causes can hurry too.
    pub fn runs_express(&self, key: &K) -> bool {
        matches!(self.state.lock().phase(key), Some(Phase::Running { lane: Lane::Express, .. }))
    }

    /// Runs the item within `delay`, so that a stream of changes shares one run.
    pub fn add_within(&self, key: K, delay: Duration) {
        let mut state = self.state.lock();
        let due = Instant::now() + delay;
        match state.phase(&key) {
            Some(Phase::Waiting(sooner)) if sooner <= due => {}
            None | Some(Phase::Waiting(_)) => state.wait_until(key, due),
            Some(_) => state.make_ready(key, Lane::Common),
        }
        drop(state);
        self.added.notify_one();
    }

    /// Works through the queue, `workers` items at a time, until the future is dropped.
    pub async fn run<F, E>(&self, workers: usize, reconcile: impl Fn(K) -> F)
    where
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: std::error::Error + Send + 'static,
    {
        let mut running = JoinSet::new();
        let mut keys = HashMap::new();
        loop {
            while running.len() < workers {
                let Some(key) = self.state.lock().start_next() else { break };
                keys.insert(running.spawn(reconcile(key.clone())).id(), key);
            }
            let next_timer = self.state.lock().timers.first().map(|(due, _)| *due);
            let wake_at = next_timer.filter(|_| running.len() < workers);
            tokio::select! {
                () = self.added.notified() => {}
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
                Some(joined) = running.join_next_with_id() => {
                    let (id, outcome) = match joined {
                        Ok((id, outcome)) => (id, outcome.map_err(|error| describe(&error))),
                        Err(panicked) => (panicked.id(), Err(panicked.to_string())),
                    };
                    if let Some(key) = keys.remove(&id) {
                        self.finish(key, outcome);
                    }
                }
            }
        }
    }

    fn finish(&self, key: K, outcome: Result<Next, String>) {
        let mut state = self.state.lock();
        let Some(Item { phase, since, failures }) = state.items.remove(&key) else { return };
        state.metrics.worked.observe(since.elapsed().as_secs_f64());
        let (next, failures) = match outcome {
            Ok(next) => (next, 0),
            Err(error) => {
                state.metrics.retries.inc();
                let delay = state.backoff.delay(failures);
                if failures >= QUIET_FAILURES {
                    tracing::warn!("{} {key}: {error}; retrying in {delay:.1?}", self.name);
                } else {
                    tracing::debug!("{} {key}: {error}", self.name);
                }
                (Next::After(delay), failures.saturating_add(1))
            }
        };
        match (phase, next) {
            (Phase::Running { again: Some(lane), .. }, _) => state.make_ready(key.clone(), lane),
            (_, Next::After(delay)) => {
                state.wait_until(key.clone(), Instant::now() + delay.min(LONGEST_WAIT))
            }
            (_, Next::OnChange) => {}
        }
        if let Some(item) = state.items.get_mut(&key) {
            item.failures = failures;
        }
    }
}

impl<K: Ord + Hash + Clone> State<K> {
    fn phase(&self, key: &K) -> Option<Phase> {
        self.items.get(key).map(|item| item.phase)
    }

    fn lane(&mut self, lane: Lane) -> &mut VecDeque<K> {
        let [common, express] = &mut self.ready;
        if lane == Lane::Express { express } else { common }
    }

    fn make_ready(&mut self, key: K, asked: Lane) {
        match self.phase(&key) {
            Some(Phase::Ready(lane)) if lane >= asked => return,
            Some(Phase::Ready(_)) => {}
            Some(Phase::Running { lane, again }) => {
                let phase = Phase::Running { lane, again: again.max(Some(asked)) };
                self.items.entry(key).and_modify(|item| item.phase = phase);
                return;
            }
            None | Some(Phase::Waiting(_)) => {
                self.metrics.adds.inc();
                self.metrics.depth.inc();
            }
        }
        self.lane(asked).push_back(key.clone());
        self.enter(key, Phase::Ready(asked));
    }

    fn wait_until(&mut self, key: K, due: Instant) {
        self.enter(key.clone(), Phase::Waiting(due));
        self.timers.insert((due, key));
    }

    /// Returns how long the item was in its earlier phase.
    fn enter(&mut self, key: K, phase: Phase) -> Duration {
        let failures = self.items.get(&key).map_or(0, |item| item.failures);
        let earlier =
            self.items.insert(key.clone(), Item { phase, since: Instant::now(), failures });
        if let Some(Item { phase: Phase::Waiting(due), .. }) = earlier {
            self.timers.remove(&(due, key));
        }
        earlier.map(|item| item.since.elapsed()).unwrap_or_default()
    }

    fn start_next(&mut self) -> Option<K> {
        let now = Instant::now();
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.make_ready(key.clone(), Lane::Common);
        }
        let lanes = match self.last_lane {
            Lane::Common => [Lane::Express, Lane::Common],
            Lane::Express => [Lane::Common, Lane::Express],
        };
        for lane in lanes {
            while let Some(key) = self.lane(lane).pop_front() {
                if self.phase(&key) == Some(Phase::Ready(lane)) {
                    let waited = self.enter(key.clone(), Phase::Running { lane, again: None });
                    self.metrics.waited.observe(waited.as_secs_f64());
                    self.metrics.depth.dec();
                    self.last_lane = lane;
                    return Some(key);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests;
