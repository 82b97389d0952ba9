//! Every decision that Evenkeel makes, as pure functions of values and a given time.
//!
//! Nothing here is async, does I/O or reads a clock. The folders are listed from the lowest to the
//! highest, and each imports only from those before it.
#![doc(hidden)]

pub mod object;

pub mod interpret;

pub mod event;

pub mod cluster;

pub mod claim;

pub mod schedule;

pub mod binding;

pub mod work;

pub mod moves;

pub mod place;

pub mod render;

pub mod rollout;

pub mod traffic;

pub mod quota;

pub mod report;

pub mod facts;

pub mod rebalance;

pub mod scale;

pub mod pass;

pub mod view;

pub mod import;

pub mod admission;

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod testing;

use evenkeel_api::condition::whole_seconds;
