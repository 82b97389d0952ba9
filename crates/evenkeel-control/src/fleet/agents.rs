//! Pull members, whose agents write their own status. The hub only listens for their heartbeats.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::{Cluster, names};
use evenkeel_core::cluster;
use evenkeel_runtime::{Client, Task, WatchEvent, WatchFilter, watch};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;

use super::FleetChange;
use super::monitor::Context;
use crate::setup;

pub(super) struct Agents {
    by_name: Arc<Mutex<HashMap<String, Agent>>>,
    context: Context,
    _leases: Task,
}

#[derive(Clone, Copy)]
pub(super) struct Agent {
    /// The last sign of life, by our own clock; before the first, when we began to listen.
    pub(super) heard_at: Instant,
    was_ready: bool,
    pub(super) is_reachable: bool,
}

impl Agents {
    pub(super) fn watch(hub: &Client, context: Context) -> Self {
        let by_name = Arc::<Mutex<HashMap<String, Agent>>>::default();
        let (agents, queue) = (by_name.clone(), context.queue.clone());
        let filter =
            WatchFilter { namespace: Some(names::CLUSTER_NAMESPACE.into()), ..Default::default() };
        let leases = watch(setup::namespaced::<Lease>(hub), filter, move |event| {
            if let WatchEvent::Changed(lease) = event
                && let Some(agent) = agents.lock().get_mut(lease.key().name.as_str())
            {
                agent.heard_at = Instant::now();
                queue.add(lease.key().name.into());
            }
        });
        Self { by_name, context, _leases: Task::spawn(leases) }
    }

    pub(super) fn get(&self, name: &str) -> Option<Agent> {
        self.by_name.lock().get(name).copied()
    }

    /// Returns how long the agent has left to be heard from. `None` means that it is silent.
    pub(super) fn attend(&self, name: &str, cluster: &Cluster) -> Option<Duration> {
        let (is_ready, now) = (cluster::is_ready(cluster), Instant::now());
        let mut by_name = self.by_name.lock();
        let known = by_name.get(name).copied();
        // Only the agent can have made it Ready.
        let heard_at = known.filter(|it| it.was_ready || !is_ready).map_or(now, |it| it.heard_at);
        let left = self.context.options.agent_grace_period.checked_sub(heard_at.elapsed());
        let is_reachable = is_ready && left.is_some();
        by_name.insert(name.into(), Agent { heard_at, was_ready: is_ready, is_reachable });
        drop(by_name);
        if known.map(|it| it.is_reachable) != Some(is_reachable) {
            (self.context.listener)(FleetChange::Reachability { name: name.into() });
        }
        left
    }

    /// Starts every wait afresh: while the hub was away, no agent could be heard.
    pub(super) fn excuse_silence(&self) {
        self.by_name.lock().values_mut().for_each(|agent| agent.heard_at = Instant::now());
    }

    pub(super) fn dismiss(&self, name: &str) {
        self.by_name.lock().remove(name);
    }
}
