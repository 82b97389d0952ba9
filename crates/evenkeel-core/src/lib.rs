//! Evenkeel's decisions, as pure functions.
//!
//! Internal to the `evenkeel` binary: not an interface for other programs.
#![doc(hidden)]

pub mod admission;
pub mod cluster;
pub mod kinds;
pub mod manifest;
pub mod meta;
pub mod overrides;
pub mod schedule;
pub mod select;
