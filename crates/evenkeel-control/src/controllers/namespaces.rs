//! Sends every namespace of the hub to every member.

use std::sync::Arc;

use evenkeel_api::{KindName, ObjectKey};
use evenkeel_core::pass::namespaces;
use evenkeel_runtime::{Error, Next, Queue};
use futures::future::{BoxFuture, join_all};

use super::handles::new_id;
use super::{Controller, Handles};
use crate::index::{Change, Observer};

const WORKERS: usize = 4;

pub(super) struct Namespaces {
    handles: Arc<Handles>,
    queue: Arc<Queue<ObjectKey>>,
}

impl Namespaces {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        Arc::new(Self { handles: handles.clone(), queue: Queue::new("namespace", handles.retries) })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, Error> {
        let Handles { index, writer, .. } = &*self.handles;
        let (writes, events) = namespaces::send(index, &key, &new_id);
        events.into_iter().for_each(|event| writer.tell(event));
        let replies = join_all(writes.into_iter().map(|write| writer.write(write))).await;
        replies.into_iter().try_for_each(|reply| reply.map(drop)).map(|()| Next::OnChange)
    }

    fn queue_all(&self) {
        let all =
            self.handles.index.templates().selected(&KindName::NAMESPACE, &ObjectKey::default());
        all.into_iter().for_each(|(key, _)| self.queue.add(key));
    }
}

impl Observer for Namespaces {
    fn notice(&self, change: &Change) {
        match change {
            Change::Template(kind, namespace) if **kind == KindName::NAMESPACE => {
                self.queue.add(namespace.key.clone())
            }
            Change::Work(work) if work.differ_in(|it| it.summary.orders) => {
                let unbound = work.latest().map(|it| &it.summary).filter(|it| it.binding.is_none());
                if let Some(name) = unbound.and_then(|it| it.namespace.as_ref()) {
                    self.queue.add(ObjectKey::cluster_scoped(name));
                }
            }
            Change::Override(policy) if policy.key.namespace.is_empty() => self.queue_all(),
            Change::Cluster(cluster) if cluster.bear_on_placement() => self.queue_all(),
            Change::Everything => self.queue_all(),
            _ => {}
        }
    }
}

impl Controller for Namespaces {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, WORKERS, |key| self.clone().reconcile(key)).await
        })
    }
}
