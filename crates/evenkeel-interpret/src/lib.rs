//! Runs the scripts of customizations, within limits.
//!
//! What belongs here is whatever executes a user's rules for a kind. Core says what is asked of a
//! script, and what its answer means.
#![doc(hidden)]

mod lua;
mod sharing;

pub use lua::Sandbox;
pub use sharing::SharedSandbox;
