//! How long this process takes over applies and over a member's status, under Karmada's names.

use std::sync::LazyLock;
use std::time::Duration;

use evenkeel_runtime::metrics::Timings;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

/// The default of Prometheus's clients, which Karmada's objective names.
const SYNC_BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

pub(crate) static APPLIES: LazyLock<Timings> = LazyLock::new(Timings::default);
static STATUS_SYNCS: LazyLock<Family<[(&str, String); 1], Histogram>> =
    LazyLock::new(|| Family::new_with_constructor(|| Histogram::new(SYNC_BUCKETS)));

pub fn register(registry: &mut Registry) {
    let help = "Time to write a Work's objects to its member, or to fail";
    APPLIES.register(registry, "work_sync_workload_duration_seconds", help);
    let help = "Time to probe a member, sum up its capacity and store its status";
    registry.register("cluster_sync_status_duration_seconds", help, STATUS_SYNCS.clone());
}

pub(crate) fn time_status_sync(member: &str, took: Duration) {
    STATUS_SYNCS.get_or_create(&labels(member)).observe(took.as_secs_f64());
}

/// For a member that this process no longer probes.
pub fn forget(member: &str) {
    STATUS_SYNCS.remove(&labels(member));
}

fn labels(member: &str) -> [(&'static str, String); 1] {
    [("member_cluster", member.into())]
}
