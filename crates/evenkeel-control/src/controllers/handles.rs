//! What a controller is, and what it is given.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_core::cluster::AgentSettings;
use evenkeel_core::facts::Now;
use evenkeel_core::scale::ScaleSettings;
use evenkeel_runtime::{Crew, Next, Queue, RetryLimits};
use futures::future::BoxFuture;
use jiff::Timestamp;
use prometheus_client::registry::Registry;

use crate::index::{Index, Observer};
use crate::leadership::Role;
use crate::writer::Writer;

pub(crate) trait Controller: Observer {
    /// Works through its queue until it is dropped, which is safe at any instant.
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()>;

    /// Adds its own metrics, if it has any.
    fn register(self: Arc<Self>, _registry: &mut Registry) {}
}

pub(crate) struct Handles {
    pub(crate) index: Index,
    pub(crate) writer: Writer,
    pub(crate) role: Role,
    pub(crate) retries: RetryLimits,
    pub(crate) failover_after: Option<Duration>,
    pub(crate) agent_settings: AgentSettings,
    pub(crate) scaling: ScaleSettings,
}

impl Handles {
    /// Runs a queue. A standby drops what is queued, since a takeover queues everything.
    pub(crate) async fn lead<K, F, E>(
        &self,
        queue: &Queue<K>,
        crew: impl Into<Crew>,
        reconcile: impl Fn(K) -> F,
    ) where
        K: Ord + std::hash::Hash + Clone + fmt::Display + Send + 'static,
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: std::error::Error + Send + 'static,
    {
        let while_leading = |key| {
            let run = self.role.leads().then(|| reconcile(key));
            async { if let Some(run) = run { run.await } else { Ok(Next::OnChange) } }
        };
        queue.run(crew, while_leading).await;
    }
}

/// The clock that decisions are given.
pub(crate) fn now() -> Now {
    Now { wall: Timestamp::now(), steady: Instant::now() }
}

/// The permanent ID of a new binding or Work.
pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
