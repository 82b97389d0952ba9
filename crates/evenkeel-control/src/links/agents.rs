//! Pull members, whose agents write their own status. The hub only listens for their heartbeats.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::{Cluster, names};
use evenkeel_core::cluster::{self, Heartbeat};
use evenkeel_core::facts::{Contact, Reachability};
use evenkeel_runtime::{Client, Remote, Task, WatchEvent, WatchFilter, watch};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;

use super::{LinkChange, Listener};

/// How often Karmada's agent surveys its member by default.
const SURVEY_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Agents {
    by_name: Arc<Mutex<HashMap<String, Heartbeat>>>,
    grace_period: Duration,
    listener: Listener,
    _leases: Task,
}

impl Agents {
    pub(super) fn watch(hub: &Client, grace_period: Duration, listener: Listener) -> Self {
        let by_name = Arc::<Mutex<HashMap<String, Heartbeat>>>::default();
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
            reachability: Reachability::of(agent.is_reachable()),
            surveyed_at,
            ..Contact::NONE
        })
    }

    /// Returns how long the agent has left to be heard from. `None` means that it is silent.
    pub(crate) fn attend(&self, name: &str, cluster: &Cluster) -> Option<Duration> {
        let mut by_name = self.by_name.lock();
        let earlier = by_name.get(name).copied();
        let heartbeat = Heartbeat::review(
            earlier,
            cluster::is_ready(cluster),
            self.grace_period,
            Instant::now(),
        );
        by_name.insert(name.into(), heartbeat);
        drop(by_name);
        if earlier.map(Heartbeat::is_reachable) != Some(heartbeat.is_reachable()) {
            (self.listener)(name, LinkChange::Contact);
        }
        heartbeat.left
    }

    /// Starts every wait afresh: while the hub was away, no agent could be heard.
    pub(crate) fn excuse_silence(&self) {
        self.by_name.lock().values_mut().for_each(|agent| agent.heard_at = Instant::now());
    }

    pub(crate) fn dismiss(&self, name: &str) {
        self.by_name.lock().remove(name);
    }
}
