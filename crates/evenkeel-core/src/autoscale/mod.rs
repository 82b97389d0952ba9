//! Leaving replica counts to the members' autoscalers, and keeping the hub's total true.

mod marker;
mod syncer;

pub use marker::{ScaleTarget, mark};
pub use syncer::{Hold, REPLICAS_SYNCED, Verdict, overruled, report, verdict};
