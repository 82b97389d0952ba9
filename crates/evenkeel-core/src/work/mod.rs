//! One copy in one member: what its Work says, what to write there, and when it may be removed.
//!
//! A Work is the hub's order to one member to hold a copy of a template, and its status is the
//! member's report. What belongs here concerns a single copy. What compares copies is in `moves`.

pub mod census;
pub mod difference;
pub mod drift;
pub mod holding;
pub mod member;
mod messages;
pub mod owner;
pub mod pull;
pub mod removal;
pub mod repairs;
pub mod sparing;
pub mod state;
pub mod stranded;
pub mod update;
