//! What an object means: its replicas, its pods, its health and what it depends on.
//!
//! Built-in kinds have their rules in `kinds`. A customization's scripts replace some, in `rules`.

pub(crate) mod claims;
pub mod family;
pub mod kinds;
pub mod pods;
pub mod rules;
pub mod template;
