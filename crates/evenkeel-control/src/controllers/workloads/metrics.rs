//! The scheduler's metrics, under Karmada's names.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub(super) struct SchedulerMetrics {
    attempts: Family<[(&'static str, &'static str); 1], Counter>,
    seconds: Histogram,
}

impl Default for SchedulerMetrics {
    fn default() -> Self {
        let seconds = Histogram::new(exponential_buckets(0.00001, 4.0, 9));
        Self { attempts: Family::default(), seconds }
    }
}

impl SchedulerMetrics {
    pub(super) fn register(&self, registry: &mut Registry) {
        let scheduler = registry.sub_registry_with_prefix("karmada_scheduler");
        scheduler.register(
            "schedule_attempts",
            "Placements made or refused",
            self.attempts.clone(),
        );
        scheduler.register(
            "scheduling_algorithm_duration_seconds",
            "Time to decide one",
            self.seconds.clone(),
        );
    }

    pub(super) fn record(&self, is_placed: bool, took: Duration) {
        let result = if is_placed { "scheduled" } else { "error" };
        self.attempts.get_or_create(&[("result", result)]).inc();
        self.seconds.observe(took.as_secs_f64());
    }
}
