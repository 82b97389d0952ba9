//! One copy in one member: what its Work says, what to write there, and when it may be removed.

pub mod census;
pub mod drift;
pub mod holding;
pub mod member;
mod messages;
pub mod owner;
pub mod pull;
pub mod removal;
pub mod update;
