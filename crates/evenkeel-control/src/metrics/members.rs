//! Each member's health and capacity, as its Cluster shows them.

use std::fmt;

use evenkeel_api::{Cluster, Quantity, ResourceSummary};
use evenkeel_core::cluster;
use evenkeel_core::object::meta;
use evenkeel_runtime::metrics::Page;
use prometheus_client::metrics::gauge::ConstGauge;

pub(super) fn write(page: &mut Page, clusters: &[&Cluster]) -> fmt::Result {
    let mut gauge = |name: &str, help, value: &dyn Fn(&Cluster) -> Option<f64>| {
        let series = clusters.iter().filter_map(|it| {
            Some(([("member_cluster", meta::name(&it.metadata))], ConstGauge::new(value(it)?)))
        });
        page.family(name, help, series)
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
