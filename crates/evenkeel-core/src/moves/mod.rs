//! Taking a workload's copies to a new placement, step by step, without losing a ready replica.
//!
//! `place` decides where the workload should be. What belongs here decides what size each Work has
//! next on the way there. A receiver is a cluster whose share has grown, and a donor one that gives
//! replicas up. A copy is retained if an autoscaler in its member owns its count.

mod arrival;

mod exceptions;
mod exclusive;
mod probation;
mod progress;

mod route;
mod step;
mod trouble;

pub use exceptions::route;
pub(crate) use exceptions::{kept, required};
pub use exclusive::{awaiting_their_turn, is_exclusive};
pub use probation::{Probation, Proven};
pub use progress::{MOVING, Moving, Pace, report};

pub use route::{Circumstances, Route, Size, Wait};
pub(crate) use route::{budget, has_replicas, lacks_status, wanted};
pub use trouble::{pod_trouble, unschedulable, workload_trouble};

#[cfg(test)]
mod interleavings;
#[cfg(test)]
mod suspension_tests;
