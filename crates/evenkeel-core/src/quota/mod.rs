//! A namespace's budget across the members: what a workload is charged, and whether it may have more.
//!
//! A workload is charged for its placement, and never for its pods. So the overlap of a move, a
//! failover or a release costs nothing, and cannot be refused.

mod budget;
mod charge;
mod excess;
pub mod keys;
mod price;
mod status;
#[cfg(test)]
mod tests;

pub(crate) use self::budget::{Budget, Shortfall};
pub use self::charge::Usage;
pub(crate) use self::charge::{Charge, Version, one_for_one};
pub use self::excess::excess;
pub use self::price::runs_pods;
pub(crate) use self::price::{Price, applied_placement};
pub(crate) use self::status::{ASSIGNED, Assignment, status};
