//! Sends the hub's namespaces to the members.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use evenkeel_api::{KindName, ObjectKey, names};
use evenkeel_core::cluster::Difference;
use evenkeel_core::facts::Facts;
use evenkeel_core::pass::namespaces;
use evenkeel_runtime::{Error, Next, Queue};
use futures::future::BoxFuture;
use futures::{StreamExt, stream};

use super::handles::new_id;
use super::{Controller, Handles};
use crate::index::{Change, Observer, StoredBinding, StoredWork, Versions};

const WORKERS: usize = 4;
const WRITES_AT_ONCE: usize = 16;

pub(super) struct Namespaces {
    handles: Arc<Handles>,
    queue: Arc<Queue<Due>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Due {
    Namespace(ObjectKey),
    /// Every namespace, for the cluster of this name.
    Member(String),
    Both(ObjectKey, String),
}

impl Due {
    fn both(namespace: &str, cluster: &str) -> Self {
        Self::Both(ObjectKey::cluster_scoped(namespace), cluster.into())
    }
}

impl fmt::Display for Due {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace(key) => write!(f, "{key}"),
            Self::Member(cluster) => write!(f, "for {cluster}"),
            Self::Both(key, cluster) => write!(f, "{key} for {cluster}"),
        }
    }
}

impl Namespaces {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        Arc::new(Self { handles: handles.clone(), queue: Queue::new("namespace", handles.retries) })
    }

    async fn reconcile(self: Arc<Self>, due: Due) -> Result<Next, Error> {
        let Handles { index, writer, .. } = &*self.handles;
        let (keys, only_to) = match due {
            Due::Namespace(key) => (vec![key], None),
            Due::Member(cluster) => (self.all(), Some(cluster)),
            Due::Both(key, cluster) => (vec![key], Some(cluster)),
        };
        let mut writes = Vec::new();
        for key in keys {
            let (due, events) = namespaces::send(index, &key, only_to.as_deref(), &new_id);
            events.into_iter().for_each(|event| writer.tell(event));
            writes.extend(due);
        }
        let writing = stream::iter(writes).map(|write| writer.write(write));
        let replies: Vec<_> = writing.buffer_unordered(WRITES_AT_ONCE).collect().await;
        replies.into_iter().try_for_each(|reply| reply.map(drop)).map(|()| Next::OnChange)
    }

    fn all(&self) -> Vec<ObjectKey> {
        let all =
            self.handles.index.templates().selected(&KindName::NAMESPACE, &ObjectKey::default());
        all.into_iter().map(|(key, _)| key).collect()
    }

    fn queue_all(&self) {
        self.all().into_iter().for_each(|key| self.queue.add(Due::Namespace(key)));
    }

    fn note_need(&self, namespace: &str, cluster: &str) {
        let index = &self.handles.index;
        if !namespace.is_empty()
            && namespaces::goes_by_need(index)
            && !namespaces::has_work(index, namespace, cluster)
        {
            // A copy is waiting for it.
            self.queue.add_express(Due::both(namespace, cluster));
        }
    }

    fn on_placement(&self, binding: &Versions<StoredBinding>) {
        let index = &self.handles.index;
        let Some(new) = binding.new.filter(|_| namespaces::goes_by_need(index)) else { return };
        let works = index.work_summaries_of(binding.key);
        let overridden = works.iter().flat_map(|(_, it)| &it.destinations).map(AsRef::as_ref);
        for namespace in BTreeSet::from_iter(overridden.chain([binding.key.namespace.as_str()])) {
            new.summary.clusters.iter().for_each(|cluster| self.note_need(namespace, cluster));
        }
    }

    fn on_work(&self, work: &Versions<StoredWork>) {
        let (Some(latest), Some(cluster)) = (work.latest(), names::cluster_of(&work.key.namespace))
        else {
            return;
        };
        let destinations = &latest.summary.destinations;
        match (&latest.summary.binding, &latest.summary.namespace) {
            (None, Some(name)) if work.differ_in(|it| it.summary.orders) => {
                self.queue.add(Due::both(name, cluster))
            }
            _ if work.differ_in(|it| &it.summary.destinations) => {
                destinations.iter().for_each(|namespace| self.note_need(namespace, cluster))
            }
            _ => {}
        }
    }
}

impl Observer for Namespaces {
    fn notice(&self, change: &Change) {
        match change {
            _ if !self.handles.role.leads() => {}
            Change::Template(kind, namespace) if **kind == KindName::NAMESPACE => {
                self.queue.add(Due::Namespace(namespace.key.clone()))
            }
            Change::Work(work) => self.on_work(work),
            Change::Binding(binding) if binding.differ_in(|it| &it.summary.clusters) => {
                self.on_placement(binding)
            }
            Change::Override(policy) if policy.key.namespace.is_empty() => self.queue_all(),
            // The fleet may have become small enough for every member to have every namespace.
            Change::Cluster(Versions { new: None, .. })
                if !namespaces::goes_by_need(&self.handles.index) =>
            {
                self.queue_all()
            }
            Change::Cluster(cluster) if cluster.difference() != Difference::None => {
                self.queue.add(Due::Member(cluster.key.name.to_string()))
            }
            Change::Everything => self.queue_all(),
            _ => {}
        }
    }
}

impl Controller for Namespaces {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, WORKERS, |due| self.clone().reconcile(due)).await
        })
    }
}
