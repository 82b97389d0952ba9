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
    name: String,
    state: Mutex<State<K>>,
    added: Notify,
}

struct State<K> {
    items: HashMap<K, Item>,
    ready: VecDeque<K>,
    timers: BTreeSet<(Instant, K)>,
    backoff: Backoff,
}

struct Item {
    phase: Phase,
    failures: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Ready,
    Running { changed: bool },
    Waiting(Instant),
}

impl<K: Ord + Hash + Clone + Display + Send + 'static> Queue<K> {
    pub fn new(name: impl Into<String>, limits: RetryLimits) -> Arc<Self> {
        let state = State {
            items: HashMap::new(),
            ready: VecDeque::new(),
            timers: BTreeSet::new(),
            backoff: Backoff::new(limits),
        };
        Arc::new(Self { name: name.into(), state: Mutex::new(state), added: Notify::new() })
    }

    /// Runs the item as soon as possible, cutting short any wait.
    pub fn add(&self, key: K) {
        self.state.lock().make_ready(key);
        self.added.notify_one();
    }

    /// Runs the item within `delay`, so that a stream of changes shares one run.
    pub fn add_within(&self, key: K, delay: Duration) {
        let mut state = self.state.lock();
        let due = Instant::now() + delay;
        match state.items.get(&key).map(|item| item.phase) {
            Some(Phase::Waiting(sooner)) if sooner <= due => {}
            None | Some(Phase::Waiting(_)) => state.wait_until(key, due),
            Some(_) => state.make_ready(key),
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
        let Some(Item { phase, failures }) = state.items.remove(&key) else { return };
        let (next, failures) = match outcome {
            Ok(next) => (next, 0),
            Err(error) => {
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
            (Phase::Running { changed: true }, _) => state.make_ready(key.clone()),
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
    fn make_ready(&mut self, key: K) {
        match self.items.get(&key).map(|item| item.phase) {
            Some(Phase::Ready) => {}
            Some(Phase::Running { .. }) => self.enter(key, Phase::Running { changed: true }),
            None | Some(Phase::Waiting(_)) => {
                self.ready.push_back(key.clone());
                self.enter(key, Phase::Ready);
            }
        }
    }

    fn wait_until(&mut self, key: K, due: Instant) {
        self.enter(key.clone(), Phase::Waiting(due));
        self.timers.insert((due, key));
    }

    fn enter(&mut self, key: K, phase: Phase) {
        let item =
            self.items.entry(key.clone()).or_insert(Item { phase: Phase::Ready, failures: 0 });
        if let Phase::Waiting(due) = std::mem::replace(&mut item.phase, phase) {
            self.timers.remove(&(due, key));
        }
    }

    fn start_next(&mut self) -> Option<K> {
        let now = Instant::now();
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.make_ready(key.clone());
        }
        let key = self.ready.pop_front()?;
        self.enter(key.clone(), Phase::Running { changed: false });
        Some(key)
    }
}

#[cfg(test)]
mod tests;
