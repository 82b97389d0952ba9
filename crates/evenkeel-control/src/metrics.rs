//! What `/metrics` says of moves and members. Names are Karmada's where it has one.

use std::fmt;
use std::sync::Arc;

use evenkeel_api::{Cluster, Quantity, ResourceSummary};
use evenkeel_core::cluster;
use evenkeel_core::facts::{BindingTag, Facts};
use evenkeel_core::object::meta;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::controllers::{Controller, Handles};

pub(crate) fn registry(handles: Arc<Handles>, controllers: &[Arc<dyn Controller>]) -> Registry {
    let mut registry = Registry::default();
    evenkeel_runtime::register_metrics(&mut registry);
    controllers.iter().for_each(|controller| controller.clone().register(&mut registry));
    registry.register_collector(Box::new(Gauges(handles)));
    registry
}

/// Counted from the caches at each scrape, so the numbers are right after a restart too.
struct Gauges(Arc<Handles>);

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let clusters = self.0.index.clusters();
        let clusters: Vec<_> = clusters.iter().map(AsRef::as_ref).collect();
        self.states(&clusters, &mut encoder)?;
        members(&clusters, &mut encoder)
    }
}

impl Gauges {
    fn states(&self, clusters: &[&Cluster], encoder: &mut DescriptorEncoder) -> fmt::Result {
        let moving = self.0.index.bindings_tagged(&BindingTag::Moving);
        let stalled = moving.iter().filter(|(_, binding)| binding.is_stalled).count();
        let suspended =
            self.0.index.settings().eviction.by_taints && cluster::most_are_down(clusters);
        let leads = self.0.role.leads()
            && self.0.writer.stores.client.fence().is_none_or(|it| it.is_open());
        for (name, help, count) in [
            ("leader_election_master_status", "1 while this replica leads", leads.into()),
            ("evenkeel_moves_in_flight", "Workloads on their way to a new placement", moving.len()),
            ("evenkeel_moves_stalled", "Moves with no progress for the move deadline", stalled),
            (
                "evenkeel_failover_suspended",
                "1 while most members are down, so none is evacuated",
                suspended.into(),
            ),
        ] {
            let gauge = ConstGauge::new(i64::try_from(count).unwrap_or(i64::MAX));
            gauge.encode(encoder.encode_descriptor(name, help, None, gauge.metric_type())?)?;
        }
        Ok(())
    }
}

fn members(clusters: &[&Cluster], encoder: &mut DescriptorEncoder) -> fmt::Result {
    let mut gauge = |name: &str, help, value: &dyn Fn(&Cluster) -> Option<f64>| {
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        clusters.iter().try_for_each(|cluster| {
            let labels = [("member_cluster", meta::name(&cluster.metadata))];
            value(cluster)
                .map_or(Ok(()), |it| ConstGauge::new(it).encode(family.encode_family(&labels)?))
        })
    };
    gauge("cluster_ready_state", "1 if it is Ready", &|it| Some(cluster::is_ready(it).into()))?;
    gauge("cluster_node_number", "Its nodes", &|it| {
        Some(it.status.node_summary.as_ref()?.total_num.into())
    })?;
    gauge("cluster_ready_node_number", "Its ready nodes", &|it| {
        Some(it.status.node_summary.as_ref()?.ready_num.into())
    })?;
    for (resource, word, unit) in
        [("cpu", "cpu", "number"), ("memory", "memory", "bytes"), ("pods", "pod", "number")]
    {
        let amount = |it: &Cluster, part: &dyn Fn(&ResourceSummary) -> Quantity| {
            Some(part(it.status.resource_summary.as_ref()?).millis() as f64 / 1000.0)
        };
        gauge(&format!("cluster_{word}_allocatable_{unit}"), "What its nodes offer", &|it| {
            amount(it, &|summary| summary.allocatable.get(resource))
        })?;
        gauge(&format!("cluster_{word}_allocated_{unit}"), "What its pods request", &|it| {
            amount(it, &|summary| summary.allocated.get(resource))
        })?;
    }
    Ok(())
}
