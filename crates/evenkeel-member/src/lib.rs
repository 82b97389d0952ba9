//! All that is done in one member cluster: applying Works, removing copies, reporting on them,
//! answering questions, and probing its health and capacity.
//!
//! What belongs here talks to that one member. It knows no binding, no policy and no other member,
//! and reaches the hub only through [`hub::Upstream`]. An [`Executor`] runs `deliver::reconcile` for
//! each Work, which is the place to begin reading.
#![doc(hidden)]

mod apply;
mod deliver;
mod error;
mod executor;
mod family;
pub mod hub;
mod member;
pub mod metrics;
mod oversee;
pub mod probe;
mod questions;
mod readiness;
mod remove;
mod report;
mod store;

pub use executor::{Executor, Urgency};

pub use questions::time_allowed;
