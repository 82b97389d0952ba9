//! What a person asks of a hub once: installing it, adopting it from Karmada, adding and removing
//! members, and reading it.
//!
//! What belongs here talks to servers with that person's credentials, and ends. It parses no flags
//! and prints nothing.
#![doc(hidden)]

pub mod adoption;
pub mod diff;
pub mod drain;
pub mod explain;
mod handover_note;
pub mod import;
pub mod install;

pub mod membership;
pub mod reading;
pub mod rebalance;
pub mod rollout;
