//! Sends each FederatedResourceQuota's static assignments to their members, and writes its status.
//! What a quota admits is decided in each workload's own pass.

use std::sync::Arc;

use evenkeel_api::{Lookup, ObjectKey};
use evenkeel_core::cluster::Difference;
use evenkeel_core::facts::Facts;
use evenkeel_core::pass::quotas;
use evenkeel_runtime::{Error, Next, Queue, Tenant};
use futures::future::{BoxFuture, join_all};

use super::handles::{new_id, now};
use super::{Controller, Handles};
use crate::index::{Change, Observer};

const WORKERS: usize = 4;

pub(super) struct Quotas {
    handles: Arc<Handles>,
    /// By the quota's key, whether or not the quota exists.
    queue: Arc<Queue<ObjectKey>>,
}

impl Quotas {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        let queue = Queue::shared("quota", handles.retries, WORKERS, |key: &ObjectKey| {
            Tenant::of(&key.namespace)
        });
        Arc::new(Self { handles: handles.clone(), queue })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, Error> {
        let Handles { index, writer, .. } = &*self.handles;
        let quota = match index.quota_objects().get(&key) {
            Lookup::Found(stored) => Some(stored.0.clone()),
            Lookup::Absent => None,
            Lookup::Unknown => return Ok(Next::OnChange),
        };
        let switches = index.settings().controllers;
        let mut sent = Ok(());
        if switches.quota_sync {
            let writes = quotas::assign(index, &key, quota.as_deref(), &new_id);
            let replies = join_all(writes.into_iter().map(|write| writer.write(write))).await;
            sent = replies.into_iter().try_for_each(|reply| reply.map(drop));
        }
        if let Some(quota) = quota.filter(|_| switches.quota_status) {
            let (status, events) = quotas::report(index, &quota, now().wall);
            writer.stores.quotas.update_status(&quota.metadata, (&quota.status, &status)).await?;
            events.into_iter().for_each(|event| writer.tell(event));
        }
        sent.map(|()| Next::OnChange)
    }

    fn queue_all(&self) {
        self.handles
            .index
            .quota_objects()
            .all()
            .into_iter()
            .for_each(|(key, _)| self.queue.add(key));
    }
}

impl Observer for Quotas {
    fn notice(&self, change: &Change) {
        let index = &self.handles.index;
        match change {
            Change::Quota(quota) => self.queue.add(quota.key.clone()),
            Change::Work(work) => {
                let owners = work.both().filter_map(|it| it.summary.quota.as_deref());
                owners.for_each(|key| self.queue.add(key.clone()));
            }
            Change::Binding(binding) if binding.changes_usage() => {
                let quotas = index.quota_objects().in_namespace(&binding.key.namespace);
                quotas.into_iter().for_each(|(key, _)| self.queue.add(key));
            }
            Change::Cluster(cluster) if cluster.difference() == Difference::More => {
                self.queue_all()
            }
            Change::Everything => {
                self.queue_all();
                // A quota may have been deleted while no control plane ran.
                let works = index.works().all();
                let owners = works.iter().filter_map(|(_, it)| it.summary.quota.as_deref());
                owners.for_each(|key| self.queue.add(key.clone()));
            }
            _ => {}
        }
    }
}

impl Controller for Quotas {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, WORKERS, |key| self.clone().reconcile(key)).await
        })
    }
}
