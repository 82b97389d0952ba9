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
pub use failover::{FailoverState, most_are_down};
pub(crate) use health::READY;
pub use health::{ProbeResult, SteadyHealth, Thresholds, is_ready, ready_since, record_silence};
pub(crate) use requests::summable;
pub use taints::{describe_taints, is_draining, taint};
