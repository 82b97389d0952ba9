//! Metrics of every queue and client in the process, under the names that Go's controllers use, and
//! what other metrics are made with.

mod page;
mod queues;
mod requests;
mod timings;

use prometheus_client::registry::Registry;

pub use self::page::{Page, collect, gauge};
pub(crate) use self::queues::QueueMetrics;
pub(crate) use self::requests::RequestCounts;
pub use self::timings::Timings;

pub fn register(registry: &mut Registry) {
    collect(registry, queues::write);
    collect(registry, requests::write);
}
