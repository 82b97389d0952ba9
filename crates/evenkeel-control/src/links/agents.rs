//! Pull members, whose agents write their own status. The hub only listens for their heartbeats.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::{Cluster, names};
use evenkeel_core::cluster;
use evenkeel_core::facts::{Contact, Reachability};
use evenkeel_runtime::{Client, Remote, Task, WatchEvent, WatchFilter, watch};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;

use super::{LinkChange, Listener};

/// How often Karmada's agent surveys its member by default.
const SURVEY_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Agents {
    by_name: Arc<Mutex<HashMap<String, Agent>>>,
    grace_period: Duration,
    listener: Listener,
    _leases: Task,
}

#[derive(Clone, Copy)]
struct Agent {
    /// The last sign of life, by our own clock; before the first, when we began to listen.
    heard_at: Instant,
    was_ready: bool,
    is_reachable: bool,
}

impl Agents {
    pub(super) fn watch(hub: &Client, grace_period: Duration, listener: Listener) -> Self {
        let by_name = Arc::<Mutex<HashMap<String, Agent>>>::default();
        let (agents, tell) = (by_name.clone(), listener.clone());
        let filter =
            WatchFilter { namespace: Some(names::CLUSTER_NAMESPACE.into()), ..Default::default() };
        let leases = watch(Remote::namespaced::<Lease>(hub), filter, move |event| {
            let WatchEvent::Changed(lease) = event else { return };
            let name = lease.key().name;
            let is_known = agents
                .lock()
                .get_mut(name.as_str())
                .map(|agent| agent.heard_at = Instant::now())
                .is_some();
            if is_known {
                tell(&name, LinkChange::News);
            }
        });
        Self { by_name, grace_period, listener, _leases: Task::spawn(leases) }
    }

    pub(super) fn contact(&self, name: &str) -> Option<Contact> {
        let agent = *self.by_name.lock().get(name)?;
        let surveyed_at = agent.heard_at.checked_sub(SURVEY_EVERY);
        Some(Contact {
            reachability: Reachability::of(agent.is_reachable),
            surveyed_at,
            ..Contact::NONE
        })
    }

    /// Returns how long the agent has left to be heard from. `None` means that it is silent.
    pub(crate) fn attend(&self, name: &str, cluster: &Cluster) -> Option<Duration> {
        let (is_ready, now) = (cluster::is_ready(cluster), Instant::now());
        let mut by_name = self.by_name.lock();
        let known = by_name.get(name).copied();
        // A change to Ready counts as a sign of life, since only the agent can have written it.
        let heard_at = known.filter(|it| it.was_ready || !is_ready).map_or(now, |it| it.heard_at);
        let left = self.grace_period.checked_sub(heard_at.elapsed());
        let is_reachable = is_ready && left.is_some();
        by_name.insert(name.into(), Agent { heard_at, was_ready: is_ready, is_reachable });
        drop(by_name);
        if known.map(|it| it.is_reachable) != Some(is_reachable) {
            (self.listener)(name, LinkChange::Contact);
        }
        left
    }

    /// Starts every wait afresh: while the hub was away, no agent could be heard.
    pub(crate) fn excuse_silence(&self) {
        self.by_name.lock().values_mut().for_each(|agent| agent.heard_at = Instant::now());
    }

    pub(crate) fn dismiss(&self, name: &str) {
        self.by_name.lock().remove(name);
    }
}
