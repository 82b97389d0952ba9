//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use evenkeel_api::{ObjectKey, names};
use evenkeel_runtime::{Client, Error, Remote, describe};
use http::{StatusCode, header};
use k8s_openapi::api::coordination::v1::Lease;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::process;

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
/// `/readyz` does not ask the hub if any request has succeeded within this time. The election's
/// requests normally see to that, so a brief failure takes no replica out of the webhook's Service.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
const ANSWER_WITHIN: Duration = Duration::from_secs(3);

/// `obstacle` says why the process is not ready, if it is not.
pub async fn serve_health<F: Future<Output = Option<String>> + Send>(
    listener: TcpListener,
    obstacle: impl Fn() -> F + Clone + Send + Sync + 'static,
) -> std::io::Result<()> {
    let readiness = move || async move {
        obstacle()
            .await
            .map_or(Ok("ok"), |obstacle| Err((StatusCode::SERVICE_UNAVAILABLE, obstacle)))
    };
    let routes = Router::new().route("/healthz", get("ok")).route("/readyz", get(readiness));
    axum::serve(listener, routes).await
}

/// Serves `registry`, and what any of our processes has to say of itself and of its members.
pub async fn serve_metrics(listener: TcpListener, mut registry: Registry) -> std::io::Result<()> {
    evenkeel_runtime::metrics::register(&mut registry);
    evenkeel_member::metrics::register(&mut registry);
    evenkeel_runtime::metrics::collect(&mut registry, process::write);
    let registry = Arc::new(Mutex::new(registry));
    let metrics = move || async move {
        // A scrape walks the caches, and this thread answers admission reviews. The lock keeps
        // many scrapes from taking many threads.
        let registry = registry.lock_owned().await;
        let page = spawn_blocking(move || {
            let mut page = String::new();
            prometheus_text::encode(&mut page, &registry).ok().map(|()| page)
        });
        let page = page.await.ok().flatten().ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok::<_, StatusCode>(([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], page))
    };
    axum::serve(listener, Router::new().route("/metrics", get(metrics))).await
}

/// Why a replica of the control plane is not ready. `is_filled` is about its caches.
pub async fn replicas_obstacle(hub: Client, is_filled: Arc<AtomicBool>) -> Option<String> {
    match hubs_objection(&hub).await {
        None if is_filled.load(Ordering::Relaxed) => None,
        None => Some("the caches are not filled yet".into()),
        Some(objection) => Some(format!("the hub does not serve this replica: {objection}")),
    }
}

/// Why the hub does not serve this replica, if it does not. Filled caches are no proof of
/// readiness: they stay filled, and go stale, when the credentials run out or the hub is cut off.
async fn hubs_objection(hub: &Client) -> Option<String> {
    if hub.was_served_within(TRUSTED_FOR) {
        return None;
    }
    let (leases, key) = (
        Remote::namespaced::<Lease>(hub),
        ObjectKey::new(names::SYSTEM_NAMESPACE, names::LEADER_LEASE),
    );
    match timeout(ANSWER_WITHIN, leases.get(&key)).await {
        Ok(Ok(_) | Err(Error::Refused { code: 429, .. })) => None,
        Ok(Err(error)) => Some(describe(&error)),
        Err(_) => Some(format!("no answer in {ANSWER_WITHIN:?}")),
    }
}
