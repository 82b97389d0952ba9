//! Taking a copy out of a member. Whatever the cause, every delete passes [`decide`], "the gate",
//! which keeps what holds data, is still in use, or is not the hub's to delete.

mod contents;
mod ending;
mod former;
mod gate;
mod installers;
mod order;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Cluster, Condition, WorkStatus, condition};
use jiff::Timestamp;

pub use self::contents::{Inhabitant, Tenure, tenure};
pub use self::ending::{grace_period, note_pod_owners, outlast_agent, pod_owners};
pub(crate) use self::former::note_renaming;
pub use self::former::{Succession, former_copies, lacks_status, set_former_copies};
pub use self::gate::{Cause, Fate, Findings, GateRequest, KeepReason, Nature, decide, is_bound};
pub use self::installers::superiors;
pub(crate) use self::order::is_spare;
pub use self::order::{RemovalOrder, is_leaving};
use crate::cluster::Link;
use crate::object::meta;

/// A Work's condition while its copy stays although no placement wants it. It says why.
pub const KEPT: &str = "Kept";

/// Whether a cluster that leaves the fleet is to lose its copies, as `unjoin --delete` asks.
pub fn empties(cluster: &Cluster) -> bool {
    meta::annotation(&cluster.metadata, annotation::REMOVE_COPIES) == Some("true")
        && Link::of(cluster) != Link::KarmadaAgent
}

/// Whether a `Kept` condition stands until someone acts.
pub fn is_for_good(kept: &Condition) -> bool {
    kept.reason == KeepReason::HoldsData.word()
}

/// Whether a `Kept` condition is the gate's choice, and not a delete that has yet to take effect.
pub(crate) fn is_on_purpose(kept: &Condition) -> bool {
    let obstacles = [KeepReason::Finalizer, KeepReason::Ending, KeepReason::Failed];
    obstacles.iter().all(|obstacle| kept.reason != obstacle(String::new()).word())
}

pub fn report(status: &mut WorkStatus, kept: Option<&KeepReason>, now: Timestamp) {
    let conditions = &mut status.conditions;
    match kept {
        Some(why) => condition::set(conditions, KEPT, true, why.word(), &why.to_string(), now),
        None => condition::remove(conditions, KEPT),
    }
}

#[cfg(test)]
mod tests;
