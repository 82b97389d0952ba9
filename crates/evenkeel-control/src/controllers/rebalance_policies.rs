//! RebalancePolicies: each creates one rebalancer at a time, and clears away its old ones.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{ObjectKey, RebalancePolicy};
use evenkeel_core::facts::Facts;
use evenkeel_core::object::meta;
use evenkeel_core::rebalance::rebalance_policy::{self, Activity, PolicyDecision};
use evenkeel_runtime::{Error, Next, Queue};
use futures::future::BoxFuture;
use tokio::sync::Semaphore;

use super::handles::now;
use super::{Controller, Handles};
use crate::index::{Change, Observer};
use crate::links::LinkChange;

/// Timers follow the wall clock, which can jump while we sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(super) struct RebalancePolicies {
    handles: Arc<Handles>,
    queue: Arc<Queue<ObjectKey>>,
    /// A plan holds the whole fleet in memory, so only one is made at a time.
    planning: Semaphore,
}

impl RebalancePolicies {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        Arc::new(Self {
            handles: handles.clone(),
            queue: Queue::new("rebalance-policy", handles.retries),
            planning: Semaphore::new(1),
        })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, Error> {
        let Handles { index, writer, .. } = &*self.handles;
        let _only_plan = self.planning.acquire().await;
        let is_active = |it: &Arc<RebalancePolicy>| {
            index.settings().controllers.rebalancer && !meta::is_terminating(&it.metadata)
        };
        let Some(policy) = index.rebalance_policy(&key.name).found().filter(is_active) else {
            return Ok(Next::OnChange);
        };
        let rebalancers: Vec<_> =
            index.rebalancers().all().into_iter().map(|(_, it)| it.0.clone()).collect();
        // Planning a large fleet takes seconds, in which other tasks must go on.
        let PolicyDecision { mut status, create, delete, wake_at } =
            tokio::task::block_in_place(|| {
                rebalance_policy::review(index, &policy, &rebalancers, now().wall)
            });
        let mut outcome = Ok(());
        if let Some(rebalancer) = create {
            let Err(error) = writer.stores.rebalancers.create("", &rebalancer).await else {
                return Ok(Next::After(Duration::ZERO));
            };
            Activity::Retrying(error.to_string()).record(&mut status, now().wall);
            outcome = Err(error);
        }
        writer
            .stores
            .rebalance_policies
            .update_status(&policy.metadata, (&policy.status, &status))
            .await?;
        rebalance_policy::news(&policy, &status).into_iter().for_each(|event| writer.tell(event));
        for rebalancer in &delete {
            outcome = outcome.and(writer.stores.rebalancers.delete(rebalancer).await);
        }
        let sleep = wake_at.map_or(LONGEST_SLEEP, |time| now().until(time));
        outcome.map(|()| Next::After(sleep.min(LONGEST_SLEEP)))
    }
}

impl Observer for RebalancePolicies {
    fn notice(&self, change: &Change) {
        match change {
            Change::RebalancePolicy(policy)
                if policy.differ_in(|it| (&it.0.metadata.uid, it.0.metadata.generation)) =>
            {
                self.queue.add(policy.key.clone());
            }
            Change::Rebalancer(rebalancer) => {
                if let Some(policy) =
                    rebalancer.latest().and_then(|it| rebalance_policy::owner(&it.0))
                {
                    self.queue.add(ObjectKey::cluster_scoped(&policy.name));
                }
            }
            Change::Cluster(_) | Change::Link(_, LinkChange::Contact) | Change::Everything => {
                self.handles
                    .index
                    .rebalance_policies()
                    .all()
                    .into_iter()
                    .for_each(|(key, _)| self.queue.add(key));
            }
            _ => {}
        }
    }
}

impl Controller for RebalancePolicies {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, 1, |key| self.clone().reconcile(key)).await
        })
    }
}
