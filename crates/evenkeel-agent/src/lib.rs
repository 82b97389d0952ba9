//! The agent: it runs in a member that the hub cannot reach, and connects to the hub instead.
//!
//! What belongs here is its way to the hub. All that it does in the member is `evenkeel-member`'s, as
//! for a Push member. `agent` starts the parts, and is the place to begin reading.
#![doc(hidden)]

mod agent;
mod credential;
mod errands;
mod health;
mod tunnel;
mod view;

pub use agent::{Error, Options, Readiness, run};
