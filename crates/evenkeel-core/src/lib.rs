//! Evenkeel's decisions, as pure functions.
//!
//! Internal to the `evenkeel` binary: not an interface for other programs.
#![doc(hidden)]

pub mod activation;
pub mod admission;
pub mod autoscale;
pub mod bind;
pub mod claim;
pub mod cluster;
pub mod companions;
pub mod dependencies;
pub mod drain;
pub mod drift;
pub mod eviction;
pub mod explain;
pub mod family;
#[cfg(test)]
mod fuzz;
pub mod gates;
pub mod holding;
pub mod kinds;
pub mod ledger;
pub mod manifest;
pub mod member;
pub mod meta;
pub mod moves;
mod nearest;
pub mod overrides;
pub mod overview;
pub mod placing;
pub mod plan;
pub mod progress;
mod pull;
pub mod rebalance;
pub mod rebalance_policy;
pub mod removal;
pub mod render;
pub mod rules;
pub mod runs;
pub mod schedule;
pub mod secrecy;
pub mod select;
pub mod status;
pub mod suspension;
mod syntax;
pub mod template;
#[cfg(test)]
mod testing;
pub mod traits;
pub mod update;

use evenkeel_api::condition::whole_seconds;
