//! Releasing an edit of a workload cluster by cluster, within one budget for the whole fleet.
//!
//! `moves` gives each copy its next size. What belongs here gives it its revision, knowing that size,
//! and both go into one Work. `plain` is the default, which stores nothing. `staged` follows a
//! RolloutPolicy, and keeps a `record` and `revision`s. Both hand out turns by the rule in `turns`.

pub(crate) mod budget;
mod catalogue;
mod deadline;
mod orders;
pub(crate) mod plain;
mod record;
mod revision;
mod site;
pub(crate) mod staged;
pub(crate) mod stages;
mod turns;
mod verdict;

pub(crate) use self::catalogue::Catalogue;
pub(crate) use self::orders::Orders;
pub use self::orders::{Approval, Steering, SteeringError};
pub use self::record::{Entry, Number, Outcome, ReleaseRecord};
pub use self::revision::StoredRevision;
pub(crate) use self::revision::{CONFIGURATION, Revision, configuration_of};
pub(crate) use self::site::{Access, Site};
pub use self::verdict::{COMES_WITH_RELEASE, Phase, ROLLING_OUT};
pub(crate) use self::verdict::{Situation, Verdict};
