//! Walking the Works to a new placement without losing a ready replica.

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
pub(crate) use route::{has_replicas, lacks_status, wanted};
pub use trouble::{pod_trouble, unschedulable, workload_trouble};

#[cfg(test)]
mod interleavings;
#[cfg(test)]
mod suspension_tests;
