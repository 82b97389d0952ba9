//! `/healthz`, `/readyz` and `/metrics`.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::routing::get;
use evenkeel_core::eviction;
use http::{StatusCode, header};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::hub::{BindingTag, Hub};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Probes {
    registry: Arc<Registry>,
    is_ready: Arc<AtomicBool>,
}

impl Probes {
    pub(crate) fn new(hub: Arc<Hub>, is_ready: Arc<AtomicBool>) -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Moves(hub)));
        Self { registry: Arc::new(registry), is_ready }
    }

    pub async fn serve_health(&self, listener: TcpListener) -> std::io::Result<()> {
        let is_ready = self.is_ready.clone();
        let readiness = move || async move {
            if is_ready.load(Ordering::Relaxed) {
                (StatusCode::OK, "ok")
            } else {
                (StatusCode::SERVICE_UNAVAILABLE, "the caches are not filled yet")
            }
        };
        let routes = Router::new().route("/healthz", get("ok")).route("/readyz", get(readiness));
        axum::serve(listener, routes).await
    }

    pub async fn serve_metrics(&self, listener: TcpListener) -> std::io::Result<()> {
        let registry = self.registry.clone();
        let metrics = move || async move {
            let mut page = String::new();
            text::encode(&mut page, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
            Ok::<_, StatusCode>(([(header::CONTENT_TYPE, OPENMETRICS)], page))
        };
        axum::serve(listener, Router::new().route("/metrics", get(metrics))).await
    }
}

/// Counted from the cache at each scrape, so the numbers are right after a restart too.
struct Moves(Arc<Hub>);

impl fmt::Debug for Moves {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Moves")
    }
}

impl Collector for Moves {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let moving = self.0.bindings.tagged(&BindingTag::Moving);
        let stalled = moving.iter().filter(|(_, binding)| binding.is_stalled).count();
        let clusters = self.0.fleet.clusters();
        let clusters: Vec<_> = clusters.iter().map(AsRef::as_ref).collect();
        let suspended = self.0.options.eviction.by_taints && eviction::most_are_down(&clusters);
        for (name, help, count) in [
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
