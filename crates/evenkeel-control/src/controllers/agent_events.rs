//! Repeats what agents have to say of templates and of their Clusters. They may write events only in
//! their own execution namespaces.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::keys::label;
use evenkeel_api::{Kind, ObjectKey, names};
use evenkeel_core::cluster::Link;
use evenkeel_core::event::{Event, EventReason, Involved, Recurrence};
use evenkeel_core::facts::Facts;
use evenkeel_member::hub::Events;
use evenkeel_runtime::{RawObject, Remote, WatchEvent, WatchFilter, watch};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Controller, Handles};
use crate::index::{Change, Observer};

/// The last word about a copy may arrive after its Work has gone.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);

pub(super) struct AgentEvents {
    handles: Arc<Handles>,
    has_agents: Notify,
    gone_works: Mutex<HashMap<ObjectKey, Instant>>,
}

impl AgentEvents {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        Arc::new(Self {
            handles: handles.clone(),
            has_agents: Notify::new(),
            gone_works: Mutex::default(),
        })
    }

    /// `None` unless it is about the agent's own Cluster, or a template that it has a Work for.
    fn repeated(&self, stored: &RawObject) -> Option<Event> {
        let (space, index) = (stored.key().namespace, &self.handles.index);
        let cluster = names::cluster_of(&space)?;
        let core::Event { related, reason, message, .. } = stored.decode().ok()?;
        let about = related?;
        let [kind, namespace, name] = [&about.kind, &about.namespace, &about.name]
            .map(|it| it.as_deref().unwrap_or_default());
        let work = ObjectKey::new(&space, &names::work(kind, namespace, name));
        let is_its_own = (kind, namespace, name) == (Kind::Cluster.name(), "", cluster)
            || index.work_summary(&work).found().is_some()
            || self.gone_works.lock().contains_key(&work);
        let reason = EventReason::ALL.iter().find(|it| Some(it.as_str()) == reason.as_deref())?;
        is_its_own.then_some(Event::new(Involved(about), *reason, message?))
    }
}

fn count_of(stored: &RawObject) -> u32 {
    let count = stored.decode::<core::Event>().ok().and_then(|it| it.count?.try_into().ok());
    count.unwrap_or(1)
}

impl Observer for AgentEvents {
    fn notice(&self, change: &Change) {
        let index = &self.handles.index;
        match change {
            Change::Cluster(cluster)
                if cluster.new.is_some_and(|it| Link::of(&it.0) == Link::Agent) =>
            {
                self.has_agents.notify_one();
            }
            Change::Everything if index.clusters().iter().any(|it| Link::of(it) == Link::Agent) => {
                self.has_agents.notify_one();
            }
            Change::Work(work)
                if work.new.is_none()
                    && names::cluster_of(&work.key.namespace)
                        .is_some_and(|it| index.has_agent(it)) =>
            {
                let mut gone = self.gone_works.lock();
                if gone.len() == gone.capacity() {
                    gone.retain(|_, at| at.elapsed() < REMEMBERED_FOR);
                }
                gone.insert(work.key.clone(), Instant::now());
            }
            _ => {}
        }
    }
}

impl Controller for AgentEvents {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.has_agents.notified().await;
            let Handles { index, writer, role, .. } = &*self.handles;
            // A writer of their own, so that a talkative agent crowds out none of the hub's events.
            let events = Events::new(&writer.stores.client, index.settings().events, None);
            let filter =
                WatchFilter { labels: Some(label::RELAY.into()), ..WatchFilter::default() };
            let mut counts = HashMap::new();
            let observe = |change| match change {
                WatchEvent::Listing => counts.clear(),
                WatchEvent::Listed(stored) => _ = counts.insert(stored.key(), count_of(&stored)),
                WatchEvent::Deleted(stored) => _ = counts.remove(&stored.key()),
                WatchEvent::Changed(stored) => {
                    // One write of an agent's may stand for several repeats.
                    let count = count_of(&stored);
                    let new = count.saturating_sub(counts.insert(stored.key(), count).unwrap_or(0));
                    if let Some(event) = self.repeated(&stored).filter(|_| new > 0 && role.leads())
                    {
                        events.publish(Event { recurrence: Recurrence::Happened(new), ..event });
                    }
                }
                WatchEvent::Synced => {}
            };
            watch(Remote::namespaced::<core::Event>(&writer.stores.client), filter, observe).await;
        })
    }
}
