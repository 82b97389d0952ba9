//! Metrics of every queue and client in the process, under the names that Go's controllers use.

use std::sync::LazyLock;

use http::{Method, StatusCode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type ByQueue<Metric> = Family<[(&'static str, &'static str); 1], Metric, fn() -> Metric>;

struct Metrics {
    depth: ByQueue<Gauge>,
    adds: ByQueue<Counter>,
    retries: ByQueue<Counter>,
    waited: ByQueue<Histogram>,
    worked: ByQueue<Histogram>,
    requests: Family<[(&'static str, String); 3], Counter>,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let seconds = || Histogram::new(exponential_buckets(0.0001, 10.0, 8));
    Metrics {
        depth: Family::default(),
        adds: Family::default(),
        retries: Family::default(),
        waited: Family::new_with_constructor(seconds as fn() -> _),
        worked: Family::new_with_constructor(seconds as fn() -> _),
        requests: Family::default(),
    }
});

pub fn register_metrics(registry: &mut Registry) {
    let Metrics { depth, adds, retries, waited, worked, requests } = &*METRICS;
    registry.register("workqueue_depth", "Items that wait for a worker", depth.clone());
    registry.register("workqueue_adds", "Items queued", adds.clone());
    registry.register("workqueue_retries", "Runs that failed", retries.clone());
    registry.register("workqueue_queue_duration_seconds", "Waits for a worker", waited.clone());
    registry.register("workqueue_work_duration_seconds", "Runs of an item", worked.clone());
    registry.register("rest_client_requests", "Requests other than watches", requests.clone());
}

/// Queues of one name share theirs.
pub(crate) struct QueueMetrics {
    pub(crate) depth: Gauge,
    pub(crate) adds: Counter,
    pub(crate) retries: Counter,
    pub(crate) waited: Histogram,
    pub(crate) worked: Histogram,
}

impl QueueMetrics {
    pub(crate) fn of(queue: &'static str) -> Self {
        let labels = [("name", queue)];
        Self {
            depth: METRICS.depth.get_or_create_owned(&labels),
            adds: METRICS.adds.get_or_create_owned(&labels),
            retries: METRICS.retries.get_or_create_owned(&labels),
            waited: METRICS.waited.get_or_create_owned(&labels),
            worked: METRICS.worked.get_or_create_owned(&labels),
        }
    }
}

pub(crate) fn count_request(host: &str, method: &Method, answer: Option<StatusCode>) {
    let code = answer.as_ref().map_or("<error>", StatusCode::as_str);
    let labels = [("code", code), ("host", host), ("method", method.as_str())];
    METRICS.requests.get_or_create(&labels.map(|(name, value)| (name, value.into()))).inc();
}
