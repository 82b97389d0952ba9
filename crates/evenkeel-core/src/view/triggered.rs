//! A rebalance that is asked for on a binding itself, by someone who may create no rebalancer.

use evenkeel_api::Binding;
use jiff::{SignedDuration, Timestamp};

use crate::binding::conditions::failure_to_place;
use crate::binding::history::History;
use crate::binding::record::MoveRecord;
use crate::binding::shape;
use crate::report::overview::WorkloadRow;
use crate::whole_seconds;

#[derive(Debug, PartialEq, Eq)]
pub enum Triggered {
    /// With what it waits for.
    Underway(String),
    Arrived,
    Failed(String),
}

/// A `spec.rescheduleTriggeredAt` that counts as new, even if the caller's clock is behind the hub's.
pub fn next_trigger(binding: &Binding, now: Timestamp) -> Timestamp {
    let asked = binding.spec.reschedule_triggered_at.as_ref().map(|time| time.0);
    let last = History::of(binding).at.max(asked).unwrap_or(now).max(now);
    whole_seconds(last.saturating_add(SignedDuration::from_secs(1)).unwrap_or(last))
}

impl Triggered {
    /// `binding` has the trigger.
    pub fn of(binding: &Binding) -> Self {
        let asked = binding.spec.reschedule_triggered_at.as_ref().map(|time| time.0);
        let is_current =
            Some(binding.status.scheduler_observed_generation) >= binding.metadata.generation;
        let refusal = failure_to_place(binding)
            .filter(|it| it.observed_generation >= binding.metadata.generation);
        match (shape::why_it_stays(binding), refusal) {
            (Some(stays), _) => Self::Failed(stays.message),
            (_, Some(refusal)) => Self::Failed(refusal.message.clone()),
            _ if !is_current => Self::Underway(String::new()),
            _ if History::of(binding).trigger < asked => Self::Underway(String::new()),
            _ if MoveRecord::of(binding).is_some() => {
                Self::Underway(WorkloadRow::of(binding).message)
            }
            _ => Self::Arrived,
        }
    }
}
