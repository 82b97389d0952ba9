//! WorkloadRebalancers: each entry is placed once, followed to its end, and reported in batches.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_core::facts::{BindingSummary, Facts, RequestError};
use evenkeel_core::rebalance::{Round, RoundMemory};
use evenkeel_runtime::{Error, Next, Queue};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::handles::now;
use super::workloads::Workloads;
use super::{Controller, Handles};
use crate::index::{Change, Observer};
use crate::links::LinkChange;
use crate::writer::request_error;

const WORKERS: usize = 4;
/// Changes to many workloads share one round of their rebalancer.
const WAKE_WITHIN: Duration = Duration::from_millis(100);

pub(super) struct Rebalancers {
    handles: Arc<Handles>,
    queue: Arc<Queue<ObjectKey>>,
    workloads: Arc<Workloads>,
    memories: Mutex<HashMap<ObjectKey, RoundMemory>>,
}

impl Rebalancers {
    pub(super) fn new(handles: &Arc<Handles>, workloads: Arc<Workloads>) -> Arc<Self> {
        Arc::new(Self {
            handles: handles.clone(),
            queue: Queue::new("rebalancer", handles.retries),
            workloads,
            memories: Mutex::default(),
        })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, RequestError> {
        let Handles { index, writer, .. } = &*self.handles;
        let Some(rebalancer) =
            index.rebalancer(&key.name).found().filter(|_| index.settings().controllers.rebalancer)
        else {
            self.memories.lock().remove(&key);
            return Ok(Next::OnChange);
        };
        let mut round = Round::begin(index, rebalancer.clone(), now());
        if round.needs_fresh_clusters() {
            self.list_clusters().await.map_err(|error| request_error(&error))?;
        }
        while let Some((binding, instruction)) = round.next_instruction(now()) {
            let outcome = self.workloads.place(&binding, &instruction).await;
            round.note(index, outcome);
        }
        let conclusion = round.conclude(self.memories.lock().entry(key).or_default(), now());
        let (store, stored) = (&writer.stores.rebalancers, &rebalancer.metadata);
        if let Some(status) = &conclusion.status {
            store
                .update_status(stored, (&rebalancer.status, status))
                .await
                .map_err(|error| request_error(&error))?;
        }
        if conclusion.deletes {
            store.delete(stored).await.map_err(|error| request_error(&error))?;
        }
        conclusion.error.map_or(Ok(conclusion.wake_in.into()), Err)
    }

    async fn list_clusters(&self) -> Result<(), Error> {
        let clusters = &self.handles.writer.stores.clusters;
        clusters.remote().list("").await?.iter().for_each(|cluster| clusters.put_reply(cluster));
        Ok(())
    }

    fn wake_if_unfinished(&self, name: &str) {
        if self
            .handles
            .index
            .rebalancer(name)
            .found()
            .is_some_and(|it| it.status.finish_time.is_none())
        {
            self.queue.add_within(ObjectKey::cluster_scoped(name), WAKE_WITHIN);
        }
    }

    fn wake_for(&self, binding: Option<&BindingSummary>) {
        binding.iter().flat_map(|it| &it.served).for_each(|name| self.wake_if_unfinished(name));
    }
}

impl Observer for Rebalancers {
    fn notice(&self, change: &Change) {
        let index = &self.handles.index;
        match change {
            // A change to the status alone is our own write. Queueing it would cut a retry's delay
            // short.
            Change::Rebalancer(rebalancer)
                if rebalancer.differ_in(|it| {
                    (&it.0.metadata.uid, it.0.metadata.generation, &it.0.metadata.annotations)
                }) =>
            {
                self.queue.add(rebalancer.key.clone());
            }
            Change::Binding(binding) => self.wake_for(binding.latest().map(|it| &*it.summary)),
            Change::Work(work) => {
                let binding = work.latest().and_then(|it| it.summary.binding.as_ref());
                self.wake_for(binding.and_then(|key| index.binding_summary(key)).as_deref());
            }
            Change::Link(_, LinkChange::Contact) => {
                index
                    .rebalancers()
                    .all()
                    .iter()
                    .for_each(|(key, _)| self.wake_if_unfinished(&key.name));
            }
            Change::Everything => {
                index.rebalancers().all().into_iter().for_each(|(key, _)| self.queue.add(key))
            }
            _ => {}
        }
    }
}

impl Controller for Rebalancers {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, WORKERS, |key| self.clone().reconcile(key)).await
        })
    }
}
