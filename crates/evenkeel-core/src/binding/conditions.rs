//! The types of a binding's conditions that more than one stage reads.

use evenkeel_api::{Binding, Condition, condition};

pub const SCHEDULED: &str = "Scheduled";
/// Its reason while a FederatedResourceQuota has no room for all that the workload asks.
pub const QUOTA_EXCEEDED: &str = "QuotaExceeded";

pub const FULLY_APPLIED: &str = "FullyApplied";
/// How its message begins while the template, or a policy of it, cannot be read.
pub(crate) const NOTHING_IS_SENT: &str = "Nothing is sent, and any copies stay as they are";

pub const PODS_STARTING: &str = "PodsStarting";

/// The `Scheduled` condition, if it says that the workload cannot be placed anew. What a quota has
/// admitted of a workload can, whatever it has refused.
pub fn failure_to_place(binding: &Binding) -> Option<&Condition> {
    let scheduled = condition::find(&binding.status.conditions, SCHEDULED)?;
    (scheduled.status != "True" && !is_placed_within_quota(binding, &scheduled.reason))
        .then_some(scheduled)
}

/// Whether a refusal for this `reason` leaves the binding's own spec placed.
pub(crate) fn is_placed_within_quota(binding: &Binding, reason: &str) -> bool {
    reason == QUOTA_EXCEEDED && !binding.spec.clusters.is_empty()
}
