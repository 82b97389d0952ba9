//! Evenkeel's controllers and admission server.
//!
//! Internal to the `evenkeel` binary: not an interface for other programs.
#![doc(hidden)]

#[allow(dead_code)]
mod fleet;
pub mod install;
pub mod membership;
mod setup;
pub mod webhook;

pub use fleet::FleetOptions;
