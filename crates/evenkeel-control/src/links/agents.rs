//! Pull members, whose agents write their own status. The hub only listens to their Leases.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::{Cluster, ObjectKey, names};
use evenkeel_core::cluster::{self, AgentNote, Heartbeat, Link};
use evenkeel_core::facts::{Contact, Reachability};
use evenkeel_core::object::meta;
use evenkeel_runtime::{CacheChange, Cached, Client, Error, RawObject, Remote, Store, WatchFilter};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use serde_json::json;

use super::{LinkChange, Listener};

/// How often Karmada's agent surveys its member by default.
const SURVEY_EVERY: Duration = Duration::from_secs(10);
/// Evenkeel's agent tells of a survey with its next renewal, which comes within this.
const TOLD_WITHIN: Duration = Duration::from_secs(5);

pub(crate) struct Agents {
    by_name: Arc<Mutex<HashMap<String, Agent>>>,
    grace_period: Duration,
    listener: Listener,
    leases: Store<AgentLease>,
}

struct Agent {
    heartbeat: Heartbeat,
    is_ours: bool,
    /// Whether its Lease has been renewed since this process began to listen.
    has_spoken: bool,
    surveyed_at: Option<Instant>,
    /// As the listener was last told.
    reachability: Reachability,
}

/// The note is present while Evenkeel's agent holds the Lease.
struct AgentLease(Option<AgentNote>);

impl Cached for AgentLease {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        Ok(Self(AgentNote::on(&object.decode()?)))
    }
}

impl Agent {
    fn contact(&self, note: Option<&AgentNote>) -> Contact {
        let Self { heartbeat, .. } = self;
        if !self.is_ours {
            return Contact {
                reachability: Reachability::of(heartbeat.is_reachable()),
                is_failing: !heartbeat.was_ready,
                surveyed_at: heartbeat.heard_at.checked_sub(SURVEY_EVERY),
                has_cordoned_node: false,
            };
        }
        let is_alive = heartbeat.left.is_some() && (heartbeat.was_ready || self.has_spoken);
        let note = note.filter(|_| is_alive);
        Contact {
            reachability: Reachability::of(note.is_some_and(|it| it.is_reachable)),
            is_failing: !heartbeat.was_ready && note.is_none_or(|it| it.is_failing),
            surveyed_at: self.surveyed_at,
            has_cordoned_node: note.is_some_and(|it| it.has_cordoned_node),
        }
    }
}

impl Agents {
    pub(super) fn watch(hub: &Client, grace_period: Duration, listener: Listener) -> Self {
        let by_name = Arc::<Mutex<HashMap<String, Agent>>>::default();
        let (agents, tell) = (by_name.clone(), listener.clone());
        let filter =
            WatchFilter { namespace: Some(names::CLUSTER_NAMESPACE.into()), ..Default::default() };
        let hear = move |change: CacheChange<AgentLease>| {
            let CacheChange::Object { key, old, new } = change else { return };
            let mut agents = agents.lock();
            let Some(agent) = agents.get_mut(key.name.as_str()) else { return };
            if let Some((old, new)) = old.zip(new) {
                (agent.heartbeat.heard_at, agent.has_spoken) = (Instant::now(), true);
                let [before, now] =
                    [old, new].map(|it| it.0.as_ref().map_or(0, |note| note.surveys));
                if now != before && now > 0 {
                    agent.surveyed_at = Instant::now().checked_sub(TOLD_WITHIN);
                }
            }
            drop(agents);
            tell(&key.name, LinkChange::News);
        };
        let leases = Store::watch(Remote::namespaced::<Lease>(hub), filter, hear);
        Self { by_name, grace_period, listener, leases }
    }

    pub(crate) async fn synced(&self) {
        self.leases.synced().await;
    }

    pub(crate) fn are_any(&self) -> bool {
        !self.by_name.lock().is_empty()
    }

    pub(crate) fn note(&self, name: &str) -> Option<AgentNote> {
        self.leases.get(&lease(name)).found()?.0.clone()
    }

    pub(super) fn contact(&self, name: &str) -> Option<Contact> {
        let note = self.note(name);
        Some(self.by_name.lock().get(name)?.contact(note.as_ref()))
    }

    /// Returns how long the agent has left to be heard from. `None` means that it is silent.
    pub(crate) fn attend(&self, name: &str, cluster: &Cluster) -> Option<Duration> {
        let note = self.note(name);
        let mut by_name = self.by_name.lock();
        let earlier = by_name.get(name).map(|agent| agent.heartbeat);
        let heartbeat = Heartbeat::review(
            earlier,
            cluster::is_ready(cluster),
            self.grace_period,
            Instant::now(),
        );
        let is_ours = Link::of(cluster) == Link::Agent;
        let agent = by_name.entry(name.into()).or_insert(Agent {
            heartbeat,
            is_ours,
            has_spoken: false,
            surveyed_at: None,
            reachability: Reachability::Unprobed,
        });
        (agent.heartbeat, agent.is_ours) = (heartbeat, is_ours);
        let reachability = agent.contact(note.as_ref()).reachability;
        let is_news = std::mem::replace(&mut agent.reachability, reachability) != reachability;
        drop(by_name);
        if is_news {
            (self.listener)(name, LinkChange::Contact);
        }
        heartbeat.left
    }

    /// An agent may renew its own Lease, but RBAC cannot let it create only that one.
    pub(crate) async fn ensure_lease(&self, cluster: &Cluster) -> Result<(), Error> {
        let key = lease(meta::name(&cluster.metadata));
        if !self.leases.get(&key).is_absent() {
            return Ok(());
        }
        let metadata = json!({"name": key.name.as_str(), "ownerReferences": [cluster::as_owner(&cluster.metadata)]});
        match self.leases.create(&key.namespace, &json!({"metadata": metadata})).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    /// Starts every wait afresh: while the hub was away, no agent could be heard.
    pub(crate) fn excuse_silence(&self) {
        self.by_name
            .lock()
            .values_mut()
            .for_each(|agent| agent.heartbeat.heard_at = Instant::now());
    }

    pub(crate) fn dismiss(&self, name: &str) {
        self.by_name.lock().remove(name);
    }
}

fn lease(cluster: &str) -> ObjectKey {
    ObjectKey::new(names::CLUSTER_NAMESPACE, cluster)
}
