//! How long a step takes, by its result.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type ByResult = Family<[(&'static str, &'static str); 1], Histogram, fn() -> Histogram>;

pub struct Timings {
    family: ByResult,
    success: (Histogram, Counter),
    error: (Histogram, Counter),
}

/// With the buckets and results of Karmada's controllers, which its objectives name.
impl Default for Timings {
    fn default() -> Self {
        Self::new("success", || Histogram::new(exponential_buckets(0.001, 2.0, 12)))
    }
}

impl Timings {
    /// Both series are there from the start, or `rate` would miss the first error.
    pub fn new(success: &'static str, histogram: fn() -> Histogram) -> Self {
        let family = ByResult::new_with_constructor(histogram);
        let [success, error] = [success, "error"]
            .map(|result| (family.get_or_create_owned(&[("result", result)]), Counter::default()));
        Self { family, success, error }
    }

    pub fn register(&self, registry: &mut Registry, name: &str, help: &str) {
        registry.register(name, help, self.family.clone());
    }

    pub fn observe(&self, is_success: bool, took: Duration) {
        let (seconds, count) = if is_success { &self.success } else { &self.error };
        seconds.observe(took.as_secs_f64());
        count.inc();
    }

    /// How many there have been with this outcome.
    pub fn count(&self, is_success: bool) -> u64 {
        if is_success { &self.success } else { &self.error }.1.get()
    }
}
