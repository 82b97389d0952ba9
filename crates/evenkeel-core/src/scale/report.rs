//! What a FederatedHPA says of one period, in its status and in events.

use evenkeel_api::{FederatedHpa, FederatedHpaStatus, Kind, Time, condition};
use jiff::Timestamp;

use crate::event::{Event, EventReason, Involved};
use crate::whole_seconds;

pub(super) const ABLE_TO_SCALE: &str = "AbleToScale";
pub(super) const SCALING_ACTIVE: &str = "ScalingActive";
pub(super) const SCALING_LIMITED: &str = "ScalingLimited";
pub(super) const METRICS_COMPLETE: &str = "MetricsComplete";

#[derive(Debug, PartialEq, Eq)]
pub struct Rescale {
    pub to: i32,
    pub(super) why: String,
}

/// The status to write, and the events to send once it is written.
pub struct Report {
    pub status: FederatedHpaStatus,
    pub events: Vec<Event>,
    about: Involved,
    now: Timestamp,
}

impl Report {
    pub(super) fn begin(autoscaler: &FederatedHpa, now: Timestamp) -> Self {
        let observed_generation = autoscaler.metadata.generation.unwrap_or_default();
        Self {
            status: FederatedHpaStatus { observed_generation, ..autoscaler.status.clone() },
            events: Vec::new(),
            about: Involved::ours(Kind::FederatedHpa, &autoscaler.metadata),
            now,
        }
    }

    /// For an autoscaler whose target's count cannot be read.
    pub fn without_target(autoscaler: &FederatedHpa, why: &str, now: Timestamp) -> Self {
        let mut report = Self::begin(autoscaler, now);
        report.forget_metrics();
        report.unset(SCALING_ACTIVE);
        let message = format!("The target's count cannot be read: {why}.");
        report.fail(ABLE_TO_SCALE, "FailedGetScale", EventReason::FailedGetScale, message);
        report
    }

    /// Takes note of how the write of a new count has gone.
    pub fn rescaled(&mut self, Rescale { to, why }: &Rescale, outcome: Result<(), String>) {
        let change = format!("New size: {to}; reason: {why}");
        if let Err(error) = outcome {
            let message = format!("{change}; error: {error}");
            return self.fail(
                ABLE_TO_SCALE,
                "FailedUpdateScale",
                EventReason::FailedRescale,
                message,
            );
        }
        self.status.desired_replicas = *to;
        self.status.last_scale_time = Some(Time(whole_seconds(self.now)));
        self.set(ABLE_TO_SCALE, true, "SucceededRescale", &format!("The count was set to {to}."));
        self.tell(EventReason::SuccessfulRescale, change);
    }

    /// Leaves out what is no news after `before`, so that a lasting failure costs no write: a condition
    /// keeps its time whatever it has passed through, and an event that it already shows is dropped.
    pub fn settle(&mut self, before: &FederatedHpaStatus) {
        for new in &mut self.status.conditions {
            let old = condition::find(&before.conditions, &new.type_);
            if let Some(old) = old.filter(|old| old.status == new.status) {
                new.last_transition_time = old.last_transition_time.clone();
            }
        }
        let was_shown =
            |event: &Event| before.conditions.iter().any(|it| it.message == event.message);
        self.events.retain(|event| !was_shown(event));
    }

    pub(super) fn blocked(&mut self, reason: &str, why: &str) {
        self.forget_metrics();
        self.inactive(reason, why);
    }

    pub(super) fn inactive(&mut self, reason: &str, why: &str) {
        let message = format!("No count can be worked out for the target: {why}.");
        self.fail(SCALING_ACTIVE, reason, EventReason::FailedComputeMetricsReplicas, message);
    }

    pub(super) fn forget_metrics(&mut self) {
        self.status.current_metrics.clear();
        self.unset(METRICS_COMPLETE);
        self.unset(SCALING_LIMITED);
    }

    pub(super) fn unset(&mut self, kind: &str) {
        condition::remove(&mut self.status.conditions, kind);
    }

    fn fail(&mut self, kind: &str, reason: &str, event: EventReason, message: String) {
        self.set(kind, false, reason, &message);
        self.tell(event, message);
    }

    pub(super) fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        condition::set(&mut self.status.conditions, kind, holds, reason, message, self.now);
    }

    pub(super) fn tell(&mut self, reason: EventReason, message: String) {
        self.events.push(Event::new(self.about.clone(), reason, message));
    }
}

/// The message of the first condition that says why the autoscaler cannot do all of its work.
pub(super) fn trouble(status: &FederatedHpaStatus) -> Option<&str> {
    let conditions = [ABLE_TO_SCALE, SCALING_ACTIVE, METRICS_COMPLETE].into_iter();
    let mut found = conditions.filter_map(|kind| condition::find(&status.conditions, kind));
    found.find(|it| it.status == "False").map(|it| it.message.as_str())
}
