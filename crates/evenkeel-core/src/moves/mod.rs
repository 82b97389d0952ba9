//! Walking the Works to a new placement without losing a ready replica.

mod arrival;
mod census;
mod exceptions;
mod exclusive;
mod probation;
mod progress;
mod record;
mod route;
mod step;
mod trouble;

pub use census::Census;
pub use exceptions::route;
pub(crate) use exceptions::{kept, required};
pub use exclusive::{awaiting_their_turn, is_exclusive};
pub use probation::{Probation, Proven};
pub use progress::{MOVING, Moving, Pace, report};
pub use record::{Mover, Record};
pub use route::{Conditions, Route, Size, Wait};
pub(crate) use route::{has_replicas, lacks_status, wanted};
pub use trouble::{pod_trouble, unschedulable, workload_trouble};

#[cfg(test)]
mod interleavings;
