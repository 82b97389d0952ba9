//! Hands each Work to the executor of its member. An executor lasts while its Cluster exists or
//! any Work is left for it.

mod errands;
mod upstream;

use std::collections::HashMap;
use std::sync::Arc;

use evenkeel_api::{KindName, ObjectKey, names};
use evenkeel_core::cluster::Difference;
use evenkeel_core::facts::Facts;
use evenkeel_core::pass::{Answer, Question};
use evenkeel_member::hub::Asker;
use evenkeel_member::{Executor, Urgency};
use evenkeel_runtime::Turnstile;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use self::errands::Errands;
use self::upstream::MemberUpstream;
use super::{Controller, Handles};
use crate::index::{Change, ContentSecret, Observer, Versions};
use crate::links::LinkChange;

pub(super) struct Works {
    handles: Arc<Handles>,
    /// By the cluster's name.
    executors: Mutex<HashMap<String, Arc<Executor>>>,
    turnstile: Arc<Turnstile>,
    running: Gauge,
    errands: Errands,
}

impl Works {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        Arc::new(Self {
            handles: handles.clone(),
            executors: Mutex::default(),
            turnstile: Turnstile::before(handles.writer.stores.client.clone()).into(),
            running: Gauge::default(),
            errands: Errands::new(&handles.writer.stores.client, handles.retries),
        })
    }

    pub(super) fn send(&self, work: &ObjectKey) {
        self.executor_for(work).inspect(|executor| executor.send(work.clone()));
    }

    pub(super) fn send_express(&self, work: &ObjectKey) {
        self.executor_for(work).inspect(|executor| executor.send_express(work.clone()));
    }

    pub(super) async fn ask(&self, question: &Question, urgency: Urgency) -> Answer {
        match self.executor(&question.cluster) {
            Some(executor) if self.handles.index.has_agent(&question.cluster) => {
                executor.ask_agent(question, urgency, self.errands.ask(question)).await
            }
            Some(executor) => executor.ask(question, urgency).await,
            None => Answer::Failed("it is no longer a member".into()),
        }
    }

    fn executor_for(&self, work: &ObjectKey) -> Option<Arc<Executor>> {
        self.executor(names::cluster_of(&work.namespace)?)
    }

    /// Starts the member's executor if there is none, and ends it if the member has departed.
    fn executor(&self, cluster: &str) -> Option<Arc<Executor>> {
        let Handles { index, retries, .. } = &*self.handles;
        // The index is read under the lock. Otherwise, of two racing calls, the one with the older
        // view could act last.
        let mut executors = self.executors.lock();
        let has_departed =
            index.cluster_objects().get(&ObjectKey::cluster_scoped(cluster)).is_absent()
                && index.find_work(cluster, &mut |_, _| true).is_none();
        if has_departed {
            executors.remove(cluster);
        } else if !executors.contains_key(cluster) {
            let upstream = Arc::new(MemberUpstream::new(self.handles.clone(), cluster));
            let executor = Executor::start(cluster, upstream, *retries, self.turnstile.clone());
            executors.insert(cluster.into(), executor.into());
        }
        self.running.set(executors.len().try_into().unwrap_or(i64::MAX));
        executors.get(cluster).cloned()
    }

    /// An agent's briefing follows the Work's binding and its status.
    fn brief_again(&self, work: &ObjectKey) {
        if names::cluster_of(&work.namespace).is_some_and(|it| self.handles.index.has_agent(it)) {
            self.send(work);
        }
    }

    fn send_all_for(&self, cluster: &str) {
        let Some(executor) = self.executor(cluster) else { return };
        let works = self.handles.index.works().in_namespace(&names::execution_namespace(cluster));
        works.into_iter().for_each(|(key, _)| executor.send(key));
    }

    /// A Work without a binding may hold objects of any kind.
    fn send_all_of(&self, kind: &KindName) {
        let index = &self.handles.index;
        for (key, work) in index.works().all() {
            let binding = work.summary.binding.as_ref();
            if binding
                .is_none_or(|key| index.binding_summary(key).is_some_and(|it| it.kind == *kind))
            {
                self.send(&key);
            }
        }
    }
}

impl Observer for Works {
    fn notice(&self, change: &Change) {
        match change {
            Change::Work(work) if work.differ_in(|it| it.summary.orders) => self.send(work.key),
            Change::Work(work) => self.brief_again(work.key),
            Change::Binding(binding) if self.handles.writer.stores.links.agents.are_any() => {
                let works = self.handles.index.works().tagged(binding.key);
                works.iter().for_each(|(key, _)| self.brief_again(key));
            }
            Change::ContentSecret(Versions {
                old: Some(ContentSecret { work: Some(work), .. }),
                new: None,
                ..
            }) => self.send(work),
            Change::Cluster(cluster) if cluster.difference() == Difference::More => {
                self.send_all_for(&cluster.key.name)
            }
            Change::Link(cluster, LinkChange::Contact) => {
                self.executor(cluster).inspect(|executor| executor.reconnect());
                self.send_all_for(cluster);
            }
            // A standby skips this: it applies nothing, and every Work is sent when it takes over.
            Change::Customized(kind) if self.handles.role.leads() => self.send_all_of(kind),
            Change::Answered(Asker::Work(key)) => self.send(key),
            Change::Everything => {
                self.handles.index.works().all().iter().for_each(|(key, _)| self.send(key))
            }
            _ => {}
        }
    }
}

impl Controller for Works {
    /// Each executor has workers of its own.
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let _keeps_the_executors = self;
            std::future::pending().await
        })
    }

    fn register(self: Arc<Self>, registry: &mut Registry) {
        registry.register(
            "evenkeel_member_queues",
            "Members that have a queue of Works",
            self.running.clone(),
        );
    }
}
