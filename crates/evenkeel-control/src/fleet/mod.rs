//! The members of the fleet: their Cluster objects, and a connection to each Push member.
//!
//! A [`monitor`] per member talks to that member alone and leaves a report. The [`controller`]
//! talks to the hub alone and makes every write, so a sick member holds up nothing else.

mod access;
mod agents;
mod controller;
mod discovery;
mod execution_space;
mod member;
mod monitor;
mod survey;
mod tainting;

use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::{Cluster, SyncMode};
use evenkeel_core::cluster;
use evenkeel_core::object::meta;
use evenkeel_runtime::{Client, Error, Events, Lookup, ObjectKey, Task};

use self::controller::Controller;
use crate::Options;
use crate::leadership::Role;

/// Karmada's default.
const AGENTS_SURVEY_EVERY: Duration = Duration::from_secs(10);

/// How members are probed and tainted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FleetOptions {
    /// The time between probes of a member, and between updates of its capacity.
    pub status_update_frequency: Duration,
    /// How long a member that is not Ready must pass its probes to become Ready.
    pub success_threshold: Duration,
    /// How long a Ready member must fail its probes to stop being Ready.
    pub failure_threshold: Duration,
    /// How long a member may be not Ready before it is evacuated. `None` means for ever.
    pub failover_after: Option<Duration>,
    pub follows_taint_policies: bool,
    /// How long a Pull member's agent may be silent.
    pub agent_grace_period: Duration,
}

pub(crate) enum FleetChange {
    /// A Cluster object was added, changed or removed.
    Cluster { old: Option<Arc<Cluster>>, new: Option<Arc<Cluster>> },
    /// `connection(name)` now gives another client, or none.
    Connection { name: String },
    /// `is_reachable(name)` or `is_unreachable(name)` changed.
    Reachability { name: String },
}

type Listener = Arc<dyn Fn(FleetChange) + Send + Sync>;

pub(crate) struct Fleet {
    controller: Arc<Controller>,
    _workers: Task,
}

impl Fleet {
    /// The listener is called with no lock held and must not block. Dropping the Fleet ends its tasks.
    pub(crate) fn start(
        hub: &Client,
        options: &Options,
        role: Role,
        events: Events,
        listener: impl Fn(FleetChange) + Send + Sync + 'static,
    ) -> Self {
        let controller = Arc::new(Controller::new(hub, options, role, events, Arc::new(listener)));
        Self { _workers: Task::spawn(controller.clone().run()), controller }
    }

    /// Waits until the Clusters have been listed. Their members may not have been probed yet.
    pub(crate) async fn synced(&self) {
        self.controller.clusters.synced().await;
    }

    pub(crate) async fn catch_up(&self, moment: tokio::time::Instant) {
        self.controller.clusters.catch_up(moment).await;
    }

    pub(crate) fn queue_all(&self) {
        self.controller.queue_all();
    }

    /// Whether an agent in the member applies its Works.
    pub(crate) fn is_pulled(&self, name: &str) -> bool {
        self.cluster(name).is_some_and(|cluster| cluster.spec.sync_mode == SyncMode::Pull)
    }

    /// Sorted by name.
    pub(crate) fn clusters(&self) -> Vec<Arc<Cluster>> {
        self.controller.all()
    }

    pub(crate) fn cluster(&self, name: &str) -> Option<Arc<Cluster>> {
        Some(self.controller.clusters.last_readable(&ObjectKey::cluster_scoped(name))?.0.clone())
    }

    /// Whether the Cluster is being deleted, or is known to have been.
    pub(crate) fn is_leaving(&self, name: &str) -> bool {
        match self.controller.clusters.get(&ObjectKey::cluster_scoped(name)) {
            Lookup::Found(stored) => meta::is_terminating(&stored.0.metadata),
            Lookup::Absent => true,
            Lookup::Unknown => false,
        }
    }

    pub(crate) fn connection(&self, name: &str) -> Option<Client> {
        self.controller.members.get(name)?.connection()
    }

    /// Whether the latest probe was answered, with no threshold applied. False until the first probe.
    pub(crate) fn is_reachable(&self, name: &str) -> bool {
        self.reachable(name) == Some(true)
    }

    /// Whether the latest probe went unanswered. Unlike `!is_reachable`, false until the first probe.
    pub(crate) fn is_unreachable(&self, name: &str) -> bool {
        self.reachable(name) == Some(false)
    }

    /// Whether the Cluster is not Ready, and no probe has shown it to be back. So one that was down
    /// before a restart stays so, and so does one that answers only that it is not ready.
    pub(crate) fn is_out_of_service(&self, name: &str) -> bool {
        let is_failing = self.controller.members.get(name).is_none_or(|it| it.is_failing());
        self.cluster(name).is_none_or(|it| !cluster::is_ready(&it))
            && (is_failing || !self.is_reachable(name))
    }

    fn reachable(&self, name: &str) -> Option<bool> {
        match self.controller.members.get(name) {
            Some(member) => member.reachable(),
            None => Some(self.controller.agents.get(name)?.is_reachable),
        }
    }

    /// When the member's pod and node sums that the cached Cluster status reflects were taken.
    /// It advances every period, also when nothing needed writing.
    pub(crate) fn surveyed_at(&self, name: &str) -> Option<Instant> {
        match self.controller.members.get(name) {
            Some(member) => member.surveyed_at(),
            None => self.controller.agents.get(name)?.heard_at.checked_sub(AGENTS_SURVEY_EVERY),
        }
    }

    /// Whether the member's last survey found a node with `spec.unschedulable`. Pull members have
    /// no survey.
    pub(crate) fn has_cordoned_node(&self, name: &str) -> bool {
        let report = self.controller.members.get(name).and_then(|member| member.report());
        report.is_some_and(|report| report.has_cordoned_node)
    }

    /// Lists the Clusters from the hub into the cache, so that a taint lifted a moment ago is seen.
    pub(crate) async fn refresh(&self) -> Result<(), Error> {
        let clusters = &self.controller.clusters;
        for cluster in clusters.remote().list("").await? {
            clusters.put_reply(&cluster);
        }
        Ok(())
    }
}
