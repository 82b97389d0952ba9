//! What a Cluster object should say about its member: health, APIs, capacity and taints.

mod apis;
mod capacity;
mod failover;
mod health;
mod requests;
mod taint_policies;
mod taints;

pub use apis::ApiList;
pub use capacity::{Capacity, NodeTally, Offer, PodTally};
pub use failover::Failover;
pub(crate) use health::READY;
pub use health::{Health, Thresholds, Verdict, is_ready, ready_since, record_silence};
pub(crate) use requests::summable;
pub use taints::{describe_taints, taint};
