//! What each work queue holds and does. Karmada's dashboards know its runs under two sets of names.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::time::Instant;

use super::{Page, gauge};

static BY_NAME: Mutex<BTreeMap<&str, Arc<QueueMetrics>>> = Mutex::new(BTreeMap::new());

pub(crate) struct QueueMetrics {
    pub(crate) depth: Gauge,
    pub(crate) adds: Counter,
    pub(crate) successes: Counter,
    pub(crate) retries: Counter,
    pub(crate) waited: Histogram,
    pub(crate) worked: Histogram,
    /// How many of the runs under way began at each instant.
    running: Mutex<BTreeMap<Instant, u32>>,
}

impl QueueMetrics {
    /// Queues of one name share theirs.
    pub(crate) fn of(queue: &'static str) -> Arc<Self> {
        let seconds = || Histogram::new(exponential_buckets(0.0001, 10.0, 8));
        let new = || {
            let (depth, adds, successes, retries, running) = Default::default();
            let (waited, worked) = (seconds(), seconds());
            Arc::new(Self { depth, adds, successes, retries, waited, worked, running })
        };
        BY_NAME.lock().entry(queue).or_insert_with(new).clone()
    }

    pub(crate) fn begin_run(&self, at: Instant) {
        *self.running.lock().entry(at).or_default() += 1;
    }

    pub(crate) fn end_run(&self, began: Instant) {
        let mut running = self.running.lock();
        if let Some(others @ 1..) = running.remove(&began).map(|count| count - 1) {
            running.insert(began, others);
        }
    }

    /// The seconds for which each run under way has lasted, the longest first.
    fn ages(&self) -> Vec<f64> {
        let age = |(began, count): (&Instant, &u32)| {
            std::iter::repeat_n(began.elapsed().as_secs_f64(), *count as usize)
        };
        self.running.lock().iter().flat_map(age).collect()
    }
}

pub(super) fn write(page: &mut Page) -> fmt::Result {
    let queues = BY_NAME.lock().clone();
    let by = |label| queues.iter().map(move |(name, queue)| ([(label, *name)], queue));
    macro_rules! family {
        ($name:literal by $label:literal, $help:literal, $metric:expr) => {
            let metric: fn(&QueueMetrics) -> _ = $metric;
            page.family($name, $help, by($label).map(|(labels, queue)| (labels, metric(queue))))?;
        };
    }
    family!("workqueue_depth" by "name", "Items that wait for a worker", |it| it.depth.clone());
    family!("workqueue_adds" by "name", "Items queued", |it| it.adds.clone());
    family!("workqueue_retries" by "name", "Runs that failed", |it| it.retries.clone());
    family!("workqueue_queue_duration_seconds" by "name", "Waits for a worker",
        |it| it.waited.clone());
    family!("workqueue_work_duration_seconds" by "name", "Runs of an item", |it| it.worked.clone());
    family!("workqueue_unfinished_work_seconds" by "name", "The age of all runs under way",
        |it| ConstGauge::new(it.ages().iter().fold(0.0, |sum, age| sum + age)));
    family!("workqueue_longest_running_processor_seconds" by "name", "The age of the oldest",
        |it| ConstGauge::new(it.ages().first().copied().unwrap_or(0.0)));
    family!("controller_runtime_active_workers" by "controller", "Runs under way",
        |it| gauge(it.ages().len()));
    family!("controller_runtime_reconcile_errors" by "controller", "Runs that failed",
        |it| it.retries.clone());
    family!("controller_runtime_reconcile_time_seconds" by "controller", "Runs of an item",
        |it| it.worked.clone());
    let results = by("controller").flat_map(|([controller], queue)| {
        [("success", &queue.successes), ("error", &queue.retries)]
            .map(|(result, runs)| ([controller, ("result", result)], ConstCounter::new(runs.get())))
    });
    page.family("controller_runtime_reconcile", "Runs that have ended", results)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_run_under_way_has_an_age() {
        let (queue, early) = (QueueMetrics::of("ages"), Instant::now());
        (0..2).for_each(|_| queue.begin_run(early));
        tokio::time::advance(Duration::from_secs(5)).await;
        queue.begin_run(Instant::now());
        for ages in [&[5.0, 5.0, 0.0][..], &[5.0, 0.0], &[0.0]] {
            assert_eq!(queue.ages(), ages);
            queue.end_run(early);
        }
    }
}
