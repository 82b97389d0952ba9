//! WorkloadRebalancers: each entry is placed once, followed to its end, and reported in batches.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_core::facts::{BindingSummary, Facts, RequestError};
use evenkeel_core::rebalance::{News, Round, RoundMemory};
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
    /// By the rebalancer's key: what its next round must look at.
    news: Mutex<HashMap<ObjectKey, News>>,
}

impl Rebalancers {
    pub(super) fn new(handles: &Arc<Handles>, workloads: Arc<Workloads>) -> Arc<Self> {
        Arc::new(Self {
            handles: handles.clone(),
            queue: Queue::new("rebalancer", handles.retries),
            workloads,
            memories: Mutex::default(),
            news: Mutex::default(),
        })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, RequestError> {
        let Handles { index, writer, .. } = &*self.handles;
        let news = self.news.lock().remove(&key).unwrap_or(News::Of(BTreeSet::new()));
        let mut memory = self.memories.lock().remove(&key).unwrap_or_default();
        let Some(rebalancer) =
            index.rebalancer(&key.name).found().filter(|_| index.settings().controllers.rebalancer)
        else {
            return Ok(Next::OnChange);
        };
        let mut round = Round::begin(index, rebalancer.clone(), (&mut memory, news), now());
        if round.needs_fresh_clusters() {
            self.list_clusters().await.map_err(|error| request_error(&error))?;
        }
        while let Some((binding, instruction)) = round.next_instruction(now()) {
            let outcome = self.workloads.place(&binding, &instruction).await;
            round.note(index, outcome);
        }
        let conclusion = round.conclude(&mut memory, now());
        self.memories.lock().insert(key, memory);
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

    /// With no `binding`, the news is about all of them.
    fn wake_if_unfinished(&self, name: &str, binding: Option<&ObjectKey>) {
        let stored = self.handles.index.rebalancer(name).found();
        if stored.is_none_or(|it| it.status.finish_time.is_some()) {
            return;
        }
        let (key, mut all) = (ObjectKey::cluster_scoped(name), self.news.lock());
        match (all.entry(key.clone()).or_insert(News::Of(BTreeSet::new())), binding) {
            (News::Of(bindings), Some(binding)) => _ = bindings.insert(binding.clone()),
            (news, _) => *news = News::Anything,
        }
        self.queue.add_within(key, WAKE_WITHIN);
    }

    fn wake_for(&self, key: &ObjectKey, binding: &BindingSummary) {
        binding.served.iter().for_each(|name| self.wake_if_unfinished(name, Some(key)));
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
            Change::Binding(binding) => {
                binding.both().for_each(|it| self.wake_for(binding.key, &it.summary))
            }
            // While a binding moves, its Works have no say.
            Change::Work(work) => {
                if let Some(key) = work.latest().and_then(|it| it.summary.binding.as_ref())
                    && let Some(binding) = index.binding_summary(key).filter(|it| !it.is_moving)
                {
                    self.wake_for(key, &binding);
                }
            }
            Change::Link(_, LinkChange::Contact) => {
                index
                    .rebalancers()
                    .all()
                    .iter()
                    .for_each(|(key, _)| self.wake_if_unfinished(&key.name, None));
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
