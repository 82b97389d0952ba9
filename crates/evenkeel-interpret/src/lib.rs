//! Runs the scripts of customizations and calls interpreter webhooks, within limits.
//!
//! What belongs here is whatever executes a user's rules for a kind. Core says what is asked of a
//! script, and what its answer means.
#![doc(hidden)]

mod lua;
mod sharing;
mod webhooks;

pub use lua::Sandbox;
pub use sharing::SharedSandbox;
pub use webhooks::{Asker, Webhooks};
