//! What `/metrics` says of the fleet. Names are Karmada's where it has one.
//!
//! The gauges are counted from the caches at each scrape, so they are right after a restart, and no
//! series outlives its namespace or member. Only the leader gives them, so that sums are true.

mod deliveries;
mod members;
mod workloads;

use std::sync::Arc;

use evenkeel_core::cluster;
use evenkeel_core::facts::Facts;
use evenkeel_runtime::metrics::{self, Page, gauge};
use prometheus_client::registry::Registry;

use self::deliveries::Deliveries;
use self::workloads::Moves;
use crate::controllers::{Controller, Handles};
use crate::index::{Change, Observer};

/// It hears of changes to time what takes several of them.
pub(crate) struct FleetMetrics {
    handles: Arc<Handles>,
    deliveries: Deliveries,
    moves: Moves,
}

impl FleetMetrics {
    pub(crate) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        let (deliveries, moves) = Default::default();
        Arc::new(Self { handles: handles.clone(), deliveries, moves })
    }

    pub(crate) fn registry(self: Arc<Self>, controllers: &[Arc<dyn Controller>]) -> Registry {
        let mut registry = Registry::default();
        controllers.iter().for_each(|controller| controller.clone().register(&mut registry));
        metrics::collect(&mut registry, move |page| self.write(page));
        registry
    }

    fn write(&self, page: &mut Page) -> std::fmt::Result {
        let Handles { index, role, writer, .. } = &*self.handles;
        let leads = role.leads() && writer.stores.client.fence().is_none_or(|it| it.is_open());
        page.single("leader_election_master_status", "1 while this replica leads", gauge(leads))?;
        if !leads {
            return Ok(());
        }
        let clusters = index.clusters();
        let clusters: Vec<_> = clusters.iter().map(AsRef::as_ref).collect();
        let is_suspended = index.settings().eviction.by_taints && cluster::most_are_down(&clusters);
        let help = "1 while most members are down, so none is evacuated";
        page.single("evenkeel_failover_suspended", help, gauge(is_suspended))?;
        members::write(page, &clusters)?;
        workloads::write(page, index)?;
        self.moves.write(page)?;
        self.deliveries.write(page, index, &clusters)
    }
}

impl Observer for FleetMetrics {
    fn notice(&self, change: &Change) {
        match change {
            _ if !self.handles.role.leads() => {}
            Change::Binding(binding) => self.moves.notice(binding),
            Change::Work(work) => self.deliveries.notice(work),
            _ => {}
        }
    }
}
