//! Evenkeel's controllers and admission server.
//!
//! Internal to the `evenkeel` binary: not an interface for other programs.
#![doc(hidden)]

pub mod adoption;
mod authority;
mod execution;
mod fleet;
mod hub;
pub mod install;
mod leadership;
pub mod membership;
mod metrics;
mod namespaces;
mod options;
mod plane;
mod policies;
mod probes;
mod rebalance_policies;
mod rebalancer;
mod refusals;
mod secrets;
mod setup;
pub mod webhook;
mod workload;
mod works;

pub use fleet::FleetOptions;
pub use leadership::election;
pub use options::{Controllers, EventLevel, InvalidControllers, Options};
pub use plane::ControlPlane;
pub use probes::Probes;
