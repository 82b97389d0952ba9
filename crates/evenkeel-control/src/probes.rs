//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::routing::get;
use http::{StatusCode, header};
use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::hub::Hub;
use crate::metrics;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Probes {
    registry: Arc<Registry>,
    is_ready: Arc<AtomicBool>,
}

impl Probes {
    pub(crate) fn new(hub: Arc<Hub>, is_ready: Arc<AtomicBool>) -> Self {
        Self { registry: Arc::new(metrics::registry(hub)), is_ready }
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
