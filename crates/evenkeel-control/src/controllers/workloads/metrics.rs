//! How the steps of a pass end and how long they take, under the names of Karmada's controllers.

use std::sync::Arc;
use std::time::Instant;

use evenkeel_core::pass::Output;
use evenkeel_runtime::metrics::{self, Timings};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub(super) struct PassMetrics {
    binding: Timings,
    deciding: Histogram,
    placing: Timings,
    sending: Timings,
}

impl Default for PassMetrics {
    fn default() -> Self {
        Self {
            binding: Timings::default(),
            deciding: Histogram::new(exponential_buckets(0.00001, 4.0, 9)),
            placing: Timings::new("scheduled", || {
                Histogram::new(exponential_buckets(0.001, 2.0, 15))
            }),
            sending: Timings::default(),
        }
    }
}

impl PassMetrics {
    pub(super) fn register(self: Arc<Self>, registry: &mut Registry) {
        let help = "Time to bind a template by its policy, or to fail";
        self.binding.register(registry, "resource_apply_policy_duration_seconds", help);
        let help = "Time to render and write a binding's Works";
        self.sending.register(registry, "binding_sync_work_duration_seconds", help);
        let scheduler = registry.sub_registry_with_prefix("karmada_scheduler");
        let help = "Time to decide a placement";
        scheduler.register("scheduling_algorithm_duration_seconds", help, self.deciding.clone());
        let help = "Time to decide a placement and store the outcome";
        self.placing.register(scheduler, "e2e_scheduling_duration_seconds", help);
        metrics::collect(registry, move |page| {
            let attempts = |timings: &Timings, success| {
                [(success, true), ("error", false)].map(|(result, is_success)| {
                    ([("result", result)], ConstCounter::new(timings.count(is_success)))
                })
            };
            let help = "Bindings written by a policy, or failures to";
            page.family("policy_apply_attempts", help, attempts(&self.binding, "success"))?;
            let placements = attempts(&self.placing, "scheduled");
            page.family(
                "karmada_scheduler_schedule_attempts",
                "Placements made or refused",
                placements,
            )
        });
    }
}

/// Times one pass, and records its last placement when it is dropped.
pub(super) struct Stopwatch<'a> {
    metrics: &'a PassMetrics,
    began: Instant,
    /// Whether the scheduler found a placement, and when it was asked, until that is stored.
    unstored: Option<(bool, Instant)>,
}

impl<'a> Stopwatch<'a> {
    pub(super) fn start(metrics: &'a PassMetrics) -> Self {
        Self { metrics, began: Instant::now(), unstored: None }
    }

    /// Takes in what the pass has done since it was `resumed`.
    pub(super) fn lap(&mut self, out: &mut Output, resumed: Instant) {
        if let Some(is_bound) = out.bound.take() {
            self.metrics.binding.observe(is_bound, resumed.duration_since(self.began));
        }
        if let Some((is_sent, took)) = out.sent.take() {
            self.metrics.sending.observe(is_sent, took);
        }
        if let Some(is_placed) = out.scheduled.take() {
            self.metrics.deciding.observe(resumed.elapsed().as_secs_f64());
            self.stored();
            self.unstored = Some((is_placed, resumed));
        }
    }

    /// The hub has answered the pass's writes.
    pub(super) fn stored(&mut self) {
        if let Some((is_placed, asked)) = self.unstored.take() {
            self.metrics.placing.observe(is_placed, asked.elapsed());
        }
    }
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        self.stored();
    }
}
