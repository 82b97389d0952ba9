//! The reviews that each webhook answers, under the names that Go's controllers use.

use std::sync::LazyLock;
use std::time::Instant;

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labelled<const N: usize, Metric> = Family<[(&'static str, String); N], Metric>;

static REQUESTS: LazyLock<Labelled<2, Counter>> = LazyLock::new(Family::default);
static LATENCY: LazyLock<Labelled<1, Histogram>> = LazyLock::new(|| {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 8)))
});

pub fn register_metrics(registry: &mut Registry) {
    let registry = registry.sub_registry_with_prefix("controller_runtime_webhook");
    registry.register("requests", "Admission reviews", REQUESTS.clone());
    registry.register("latency_seconds", "Time to answer one", LATENCY.clone());
}

/// Only for routed requests, whose paths are few.
pub(super) async fn measure(request: Request, next: Next) -> Response {
    let (began, webhook) = (Instant::now(), ("webhook", request.uri().path().to_owned()));
    let response = next.run(request).await;
    REQUESTS.get_or_create(&[("code", response.status().as_str().into()), webhook.clone()]).inc();
    LATENCY.get_or_create(&[webhook]).observe(began.elapsed().as_secs_f64());
    response
}
