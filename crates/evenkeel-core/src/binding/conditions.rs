//! The types of a binding's conditions that more than one stage reads.

pub const SCHEDULED: &str = "Scheduled";

pub const FULLY_APPLIED: &str = "FullyApplied";

pub const PODS_STARTING: &str = "PodsStarting";
