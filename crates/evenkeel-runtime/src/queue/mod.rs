//! A keyed work queue: one run at a time per key, bursts coalesced, failures retried for ever.
//!
//! No tenant can hold up another. Tenants take turns, each may have only so many items running,
//! and runs that hang stop counting as workers.

pub(crate) mod backoff;
pub(crate) mod debounce;
mod lines;
pub(crate) mod lock;
mod state;
#[cfg(test)]
mod tests;
pub(crate) mod turnstile;
mod workers;

use std::fmt::Display;
use std::hash::Hash;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use self::backoff::RetryLimits;
use self::lines::Lane;
pub use self::lines::Tenant;
use self::state::{PASSING_FAILURES, QueueState};
pub use self::workers::Crew;
use self::workers::Workers;
use crate::{describe, urgently};

const MOST_FOR_SOLE_TENANT: usize = 64;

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

impl From<Option<Duration>> for Next {
    fn from(delay: Option<Duration>) -> Self {
        delay.map_or(Self::OnChange, Self::After)
    }
}

pub struct Queue<K> {
    name: &'static str,
    tenant_of: Box<dyn Fn(&K) -> Tenant + Send + Sync>,
    state: Mutex<QueueState<K>>,
    added: Notify,
}

impl<K: Ord + Hash + Clone + Display + Send + 'static> Queue<K> {
    /// A queue whose items all belong to one tenant.
    pub fn new(name: &'static str, limits: RetryLimits) -> Arc<Self> {
        Self::shared(name, limits, MOST_FOR_SOLE_TENANT, |_| Tenant::default())
    }

    /// A queue that several tenants share. With `most_per_tenant` equal to its workers, runs that are
    /// set aside make room for other tenants only, and one busy tenant takes no more memory.
    pub fn shared(
        name: &'static str,
        limits: RetryLimits,
        most_per_tenant: usize,
        tenant_of: impl Fn(&K) -> Tenant + Send + Sync + 'static,
    ) -> Arc<Self> {
        let state = Mutex::new(QueueState::new(name, limits, most_per_tenant));
        Arc::new(Self { name, tenant_of: Box::new(tenant_of), state, added: Notify::new() })
    }

    /// Runs the item as soon as possible, cutting short any wait.
    pub fn add(&self, key: K) {
        self.add_to(Lane::Common, key);
    }

    /// Runs the item ahead of any backlog of those that were simply added.
    pub fn add_express(&self, key: K) {
        self.add_to(Lane::Express, key);
    }

    /// Runs the item within `delay`, so that a stream of changes shares one run.
    pub fn add_within(&self, key: K, delay: Duration) {
        let tenant = (self.tenant_of)(&key);
        self.state.lock().run_within(key, tenant, delay);
        self.added.notify_one();
    }

    /// Whether the item is running now after `add_express`, so that what it causes can hurry too.
    pub fn runs_express(&self, key: &K) -> bool {
        self.state.lock().runs_in(key) == Some(Lane::Express)
    }

    /// Works through the queue until the future is dropped. Express items have a second crew, and
    /// their writes go first.
    pub async fn run<F, E>(&self, crew: impl Into<Crew>, reconcile: impl Fn(K) -> F)
    where
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: std::error::Error + Send + 'static,
    {
        let (crew, mut tasks) = (crew.into(), JoinSet::new());
        let [mut common, mut express] = [&crew; 2].map(Workers::new);
        let run = |key: &K| {
            let span = tracing::debug_span!("reconcile", queue = self.name, %key);
            Box::pin(reconcile(key.clone()).instrument(span))
        };
        let mut turn = pin!(Fuse::terminated());
        loop {
            common.set_aside_overdue();
            express.set_aside_overdue();
            while express.has_room() {
                let Some(key) = self.state.lock().start_express() else { break };
                express.start(tasks.spawn(urgently(run(&key))).id(), key);
            }
            if turn.is_terminated() && common.has_room() && self.state.lock().has_backlog() {
                turn.set(crew.turnstile.pass().fuse());
            }
            let is_idle = turn.is_terminated() && common.has_room();
            let timer = is_idle.then(|| self.state.lock().next_timer()).flatten();
            let wake_at = [timer, common.next_overdue(), express.next_overdue()];
            let wake_at = wake_at.into_iter().flatten().min();
            tokio::select! {
                () = &mut turn => {
                    let next = self.state.lock().start_next();
                    next.into_iter().for_each(|key| common.start(tasks.spawn(run(&key)).id(), key));
                }
                () = self.added.notified() => {}
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
                Some(joined) = tasks.join_next_with_id() => {
                    let (id, outcome) = match joined {
                        Ok((id, outcome)) => (id, outcome.map_err(|error| describe(&error))),
                        Err(panicked) => (panicked.id(), Err(panicked.to_string())),
                    };
                    if let Some(key) = common.end(id).or_else(|| express.end(id)) {
                        self.finish(&key, outcome);
                    }
                }
            }
        }
    }

    fn add_to(&self, lane: Lane, key: K) {
        let tenant = (self.tenant_of)(&key);
        self.state.lock().make_ready(key, tenant, lane);
        self.added.notify_one();
    }

    fn finish(&self, key: &K, outcome: Result<Next, String>) {
        match outcome {
            Ok(next) => self.state.lock().succeed(key, next),
            Err(error) => match self.state.lock().fail(key) {
                Some((PASSING_FAILURES.., delay)) => {
                    tracing::warn!("{} {key}: {error}; retrying in {delay:.1?}", self.name);
                }
                _ => tracing::debug!("{} {key}: {error}", self.name),
            },
        }
    }
}
