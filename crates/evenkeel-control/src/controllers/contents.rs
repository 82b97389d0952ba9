//! Looks after content Secrets, which hold what a Work must not or cannot: a Secret's
//! data, or a very large ConfigMap's. It deletes those that no Work names.
//!
//! A pass moves the content out of each Work that it renders. This controller does so for the other
//! Works: those that an earlier release, Karmada or a person wrote, and those whose member has
//! gained or lost Karmada's agent.

use std::sync::Arc;

use evenkeel_api::{KindName, Lookup, ObjectKey, Work, names};
use evenkeel_core::claim::activation;
use evenkeel_core::cluster::Link;
use evenkeel_core::facts::{Facts, Keyed};
use evenkeel_core::object::secrecy;
use evenkeel_core::render::content;
use evenkeel_runtime::{Error, Next, Queue};
use futures::future::BoxFuture;

use super::{Controller, Handles};
use crate::index::{Change, Observer, StoredWork};

const WORKERS: usize = 4;

pub(super) struct Contents {
    handles: Arc<Handles>,
    queue: Arc<Queue<ObjectKey>>,
}

impl Contents {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        Arc::new(Self { handles: handles.clone(), queue: Queue::new("content", handles.retries) })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, Error> {
        let _lock = self.handles.writer.lock_content(&key).await;
        let needed = match self.handles.index.works().get(&key) {
            Lookup::Unknown => return Ok(Next::OnChange),
            Lookup::Absent => Vec::new(),
            Lookup::Found(stored) => {
                let needed = self.reform(&stored.packed.unpack()?).await?;
                if let Some(binding) = &stored.summary.binding {
                    self.drop_stale_hash(binding).await?;
                }
                needed
            }
        };
        self.delete_spares(&key, &needed).await.map(|()| Next::OnChange)
    }

    /// Moves the Work's content out to Secrets, or back in for Karmada's agent. Returns the names of
    /// the Secrets that the Work needs afterwards.
    async fn reform(&self, stored: &Work) -> Result<Vec<String>, Error> {
        let writer = &self.handles.writer;
        let mut work = stored.clone();
        content::drop_quotations(&mut work);
        let work = match writer.without_content(work).await {
            // The Work is about to go with its namespace.
            Err(error) if error.is_namespace_terminating() => stored.clone(),
            work => work?,
        };
        let written = writer.stores.works.update(&stored.metadata, (stored, &work)).await;
        written.map_err(|error| error.reworded(secrecy::hide(&stored.spec.workload.manifests)))?;
        Ok(content::secrets_of(&work).map(Into::into).collect())
    }

    async fn drop_stale_hash(&self, key: &ObjectKey) -> Result<(), Error> {
        let Handles { index, writer, .. } = &*self.handles;
        if index.binding_summary(key).is_some_and(|it| it.kind == KindName::SECRET)
            && let Some(old) = index.binding(key).found()
            && let Some(new) = activation::without_stale_hash(&old)
        {
            writer.stores.binding_store(key).update(&old.metadata, (&old, &new)).await?;
        }
        Ok(())
    }

    async fn delete_spares(&self, key: &ObjectKey, needed: &[String]) -> Result<(), Error> {
        let Handles { index, writer, .. } = &*self.handles;
        let mut spares = index.content_secrets().tagged(key);
        spares.retain(|(content_secret, _)| !needed.iter().any(|name| content_secret.name == name));
        if spares.is_empty() {
            return Ok(());
        }
        // The Work is read from the hub first. If the reply to its last write was lost, the cached
        // Work is out of date, and a Secret that seems unused may be the only copy of its content.
        let work: Option<Work> = writer.stores.works.remote().read(key).await?;
        for (content_secret, spare) in spares {
            if !work.iter().flat_map(content::secrets_of).any(|name| content_secret.name == name) {
                writer.stores.content_secrets.delete(&spare.metadata).await?;
            }
        }
        Ok(())
    }

    fn queue_those_with_content(&self, works: Keyed<StoredWork>) {
        self.queue(works.into_iter().filter(|(_, it)| it.may_hold_content).map(|(key, _)| key));
    }

    /// Anyone may store a Work in a namespace of their own, where it means nothing.
    fn queue(&self, works: impl IntoIterator<Item = ObjectKey>) {
        let executed =
            works.into_iter().filter(|work| names::cluster_of(&work.namespace).is_some());
        executed.for_each(|work| self.queue.add(work));
    }
}

impl Observer for Contents {
    fn notice(&self, change: &Change) {
        let index = &self.handles.index;
        match change {
            Change::Work(work)
                if work.differ_in(|it| it.summary.orders)
                    && work.both().any(|it| it.may_hold_content) =>
            {
                self.queue([work.key.clone()])
            }
            Change::ContentSecret(content_secret) => {
                self.queue(content_secret.both().filter_map(|it| it.work.clone()))
            }
            // Works keep their content only for Karmada's agent.
            Change::Cluster(cluster) if cluster.differ_in(|it| Link::of(&it.0)) => {
                let works =
                    index.works().in_namespace(&names::execution_namespace(&cluster.key.name));
                self.queue_those_with_content(works);
            }
            Change::Everything => {
                self.queue_those_with_content(index.works().all());
                self.queue(
                    index.content_secrets().all().into_iter().filter_map(|(_, it)| it.work.clone()),
                );
            }
            _ => {}
        }
    }
}

impl Controller for Contents {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, WORKERS, |key| self.clone().reconcile(key)).await
        })
    }
}
