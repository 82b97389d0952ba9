//! Takes the finalizer off a deleted policy once no template or binding has its labels and
//! annotations any more.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::keys::finalizer;
use evenkeel_api::{ObjectKey, Policy};
use evenkeel_core::facts::Facts;
use evenkeel_core::object::meta;
use evenkeel_runtime::{Error, Next, Queue};
use futures::future::BoxFuture;

use super::{Controller, Handles};
use crate::index::{Change, Observer};

const WORKERS: usize = 4;
/// A policy's templates lose its marks one by one. Waiting this long lets many of them share one
/// check.
const LOOK_WITHIN: Duration = Duration::from_millis(100);
/// A marked template also leaves the index when the watch on its kind ends. No `Change` is sent for
/// that, so the policy is checked on a timer too.
const RECHECK_AFTER: Duration = Duration::from_secs(30);

pub(super) struct Policies {
    handles: Arc<Handles>,
    queue: Arc<Queue<ObjectKey>>,
}

impl Policies {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        Arc::new(Self { handles: handles.clone(), queue: Queue::new("policy", handles.retries) })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, Error> {
        let Handles { index, writer, .. } = &*self.handles;
        let Some(policy) = self.deleted(&key) else { return Ok(Next::OnChange) };
        if !index.claimed_by(&key).is_empty() {
            return Ok(Next::After(RECHECK_AFTER));
        }
        let ours =
            if key.namespace.is_empty() { finalizer::CLUSTER_POLICY } else { finalizer::POLICY };
        writer.stores.policy_store(&key).release(&policy.metadata, ours).await?;
        Ok(Next::OnChange)
    }

    fn deleted(&self, key: &ObjectKey) -> Option<Arc<Policy>> {
        self.handles
            .index
            .policy(key)
            .found()
            .filter(|policy| meta::is_terminating(&policy.metadata))
    }

    fn queue_if_deleted(&self, key: Option<&ObjectKey>) {
        if let Some(key) = key.filter(|key| self.deleted(key).is_some()) {
            self.queue.add_within(key.clone(), LOOK_WITHIN);
        }
    }
}

impl Observer for Policies {
    fn notice(&self, change: &Change) {
        match change {
            Change::Policy(policy) => self.queue_if_deleted(Some(policy.key)),
            Change::Template(_, template) if template.differ_in(|it| &it.claimant) => {
                self.queue_if_deleted(template.old.and_then(|it| it.claimant.as_ref()));
            }
            Change::Binding(binding) if binding.differ_in(|it| &it.summary.claimant) => {
                self.queue_if_deleted(binding.old.and_then(|it| it.summary.claimant.as_ref()));
            }
            Change::Everything => {
                self.handles
                    .index
                    .policies()
                    .all()
                    .iter()
                    .for_each(|(key, _)| self.queue_if_deleted(Some(key)));
            }
            _ => {}
        }
    }
}

impl Controller for Policies {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, WORKERS, |key| self.clone().reconcile(key)).await
        })
    }
}
