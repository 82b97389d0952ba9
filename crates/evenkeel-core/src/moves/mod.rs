//! Walking the Works to a new placement without losing a ready replica.

mod exceptions;
mod progress;
mod record;
mod route;
mod step;
mod trouble;

pub use exceptions::route;
pub(crate) use exceptions::{kept, required};
pub use progress::{MOVING, Moving, Pace, report};
pub use record::{Mover, Record};
pub(crate) use route::wanted;
pub use route::{Conditions, Route, Size, Wait};
pub use trouble::{pod_trouble, unschedulable, workload_trouble};

#[cfg(test)]
mod interleavings;
