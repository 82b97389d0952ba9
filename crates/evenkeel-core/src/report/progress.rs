//! `Reconciling` and `Stalled`, the only conditions that kstatus knows, and so Flux and Helm.
//!
//! Each is present only while it is true. They follow from the rest of a status, and so cost no write.

use evenkeel_api::{Binding, Condition, Health, WorkStatus, condition};
use jiff::Timestamp;

use crate::binding::conditions::{FULLY_APPLIED, SCHEDULED};
use crate::binding::record::MoveRecord;
use crate::interpret::kinds;
use crate::report::overview::{self, WorkloadRow, WorkloadState};
use crate::schedule::WORK_UNDER_WAY;
use crate::work::holding::APPLIED;

pub(crate) const RECONCILING: &str = "Reconciling";
pub(crate) const STALLED: &str = "Stalled";

/// With a reason and a message, unless it is done.
pub(crate) enum Progress<'a> {
    Done,
    Reconciling(&'a str, &'a str),
    /// Waiting longer is unlikely to help.
    Stalled(&'a str, &'a str),
}

impl Progress<'_> {
    pub(crate) fn record(&self, conditions: &mut Vec<Condition>, now: Timestamp) {
        let shown = match *self {
            Self::Done => None,
            Self::Reconciling(reason, message) => Some((RECONCILING, reason, message)),
            Self::Stalled(reason, message) => Some((STALLED, reason, message)),
        };
        for kind in [RECONCILING, STALLED] {
            match shown {
                Some((shown, reason, message)) if shown == kind => {
                    condition::set(conditions, kind, true, reason, message, now);
                }
                _ => condition::remove(conditions, kind),
            }
        }
    }
}

/// Sets `Reconciling` or `Stalled` from the state that `evenkeel get` shows, so that the two agree.
/// Every other part of the status must be filled in first.
pub fn report_binding(binding: &mut Binding, now: Timestamp) {
    let WorkloadRow { state, message, total, .. } = WorkloadRow::of(binding);
    let conditions = &binding.status.conditions;
    let refusal = condition::find(conditions, SCHEDULED).map(|it| it.reason.clone());
    let refusal = refusal.as_deref().unwrap_or_default();
    let counts = format!("{} of {} are ready", total.ready, total.wanted);
    let message = if message.is_empty() { &counts } else { &message };
    let progress = match state {
        WorkloadState::Ready | WorkloadState::Left => Progress::Done,
        WorkloadState::Unmanaged if condition::is_true(conditions, FULLY_APPLIED) => Progress::Done,
        WorkloadState::Unmanaged => Progress::Stalled("Unmanaged", message),
        WorkloadState::NotReady if has_timed_out(binding) => {
            Progress::Stalled("ProgressDeadlineExceeded", message)
        }
        WorkloadState::NotReady if overview::failure(binding).is_some() => {
            Progress::Stalled("Failed", message)
        }
        WorkloadState::NotReady => Progress::Reconciling("NotReady", message),
        WorkloadState::Moving => Progress::Reconciling("Moving", message),
        WorkloadState::Paused => Progress::Reconciling("Paused", message),
        WorkloadState::Deleting => Progress::Reconciling("Deleting", message),
        WorkloadState::RollingOut => Progress::Reconciling("RollingOut", message),
        WorkloadState::Failed => Progress::Stalled("ProgressDeadlineExceeded", message),
        WorkloadState::RolledBack => Progress::Stalled("RolledBack", message),
        WorkloadState::Stalled if MoveRecord::of(binding).is_none() => {
            Progress::Stalled("ReleaseHeld", message)
        }
        WorkloadState::Stalled => Progress::Stalled("MoveStalled", message),
        WorkloadState::Staying if refusal == WORK_UNDER_WAY => {
            Progress::Reconciling(refusal, message)
        }
        WorkloadState::Staying | WorkloadState::Unschedulable => {
            Progress::Stalled(refusal, message)
        }
    };
    progress.record(&mut binding.status.conditions, now);
}

/// Whether a member's rollout has passed its deadline. That counts only once every member has
/// accepted the latest edit, since until then a report may be about the rollout before.
fn has_timed_out(binding: &Binding) -> bool {
    let mut reports = binding.status.aggregated_status.iter().filter_map(|it| it.status.as_ref());
    condition::is_true(&binding.status.conditions, FULLY_APPLIED)
        && reports.any(kinds::has_timed_out)
}

pub fn report_work(status: &mut WorkStatus, now: Timestamp) {
    let ailing = status.manifest_statuses.iter().find(|it| it.health != Some(Health::Healthy));
    let ailing =
        ailing.map(|it| format!("{} {} is not up", it.identifier.kind, it.identifier.name));
    let applied = condition::find(&status.conditions, APPLIED).cloned();
    let progress = match (&applied, &ailing) {
        (Some(it), _) if it.status == "False" => Progress::Stalled(&it.reason, &it.message),
        (_, Some(message)) => Progress::Reconciling("NotReady", message),
        (Some(it), None) if it.observed_generation.is_some() => Progress::Done,
        _ => Progress::Reconciling("Paused", "A write is held back"),
    };
    progress.record(&mut status.conditions, now);
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;
    use crate::moves::MOVING;
    use crate::testing::{at, binding, running, set_condition as set, with_reports};

    /// The one of the two conditions that is present, as `TYPE REASON`.
    pub(crate) fn shown(conditions: &[Condition]) -> String {
        let ours = conditions.iter().filter(|it| [RECONCILING, STALLED].contains(&&*it.type_));
        ours.map(|it| format!("{} {}", it.type_, it.reason)).collect()
    }

    fn start_move(binding: &mut Binding, pace: &str) {
        MoveRecord::default().store(binding);
        set(binding, MOVING, true, pace);
    }

    fn time_out(binding: &mut Binding) {
        binding.status.aggregated_status[0].status.as_mut().unwrap()["deadlineExceeded"] =
            json!(true);
    }

    type Edit = fn(&mut Binding);

    #[test]
    fn a_binding_is_current_only_when_it_is_up_where_it_belongs() {
        let cases: [(i32, Edit, &str); 12] = [
            (2, |_| {}, ""),
            (1, |_| {}, "Reconciling NotReady"),
            (1, time_out, "Stalled ProgressDeadlineExceeded"),
            (2, |it| set(it, FULLY_APPLIED, false, "Failed"), "Reconciling NotReady"),
            (2, |it| start_move(it, "Moving"), "Reconciling Moving"),
            (2, |it| start_move(it, "Paused"), "Reconciling Paused"),
            (2, |it| start_move(it, "Stalled"), "Stalled MoveStalled"),
            (2, |it| set(it, SCHEDULED, false, "NoClusterFit"), "Stalled NoClusterFit"),
            (2, |it| set(it, SCHEDULED, false, "Pinned"), "Stalled Pinned"),
            (2, |it| set(it, SCHEDULED, false, WORK_UNDER_WAY), "Reconciling WorkUnderWay"),
            (2, |it| crate::claim::mark(&mut it.metadata, None), ""),
            (
                2,
                |it| {
                    crate::claim::mark(&mut it.metadata, None);
                    set(it, FULLY_APPLIED, false, "Failed");
                },
                "Stalled Unmanaged",
            ),
        ];
        // Each case begins with what the one before it has left.
        let mut conditions = Vec::new();
        for (available, edit, expected) in cases {
            let mut binding =
                with_reports(binding(&[("a", 2)]), &[running("a", 2, available)], &[]);
            conditions.retain(|it: &Condition| [RECONCILING, STALLED].contains(&&*it.type_));
            binding.status.conditions = conditions;
            set(&mut binding, FULLY_APPLIED, true, "Success");
            edit(&mut binding);
            report_binding(&mut binding, at(0));
            assert_eq!(shown(&binding.status.conditions), expected);

            conditions = binding.status.conditions.clone();
            report_binding(&mut binding, at(9));
            assert_eq!(binding.status.conditions, conditions, "that would be a write");
        }
    }

    #[test]
    fn a_work_is_current_when_its_copy_is_accepted_and_up() {
        for (available, is_accepted, expected) in
            [(2, true, ""), (1, true, "Reconciling NotReady"), (2, false, "Stalled Answered")]
        {
            let mut status = running("a", 2, available).status;
            condition::set(&mut status.conditions, APPLIED, is_accepted, "Answered", "", at(0));
            status.conditions.iter_mut().for_each(|it| it.observed_generation = Some(1));
            report_work(&mut status, at(0));
            assert_eq!(shown(&status.conditions), expected);
        }
        let mut unsent = WorkStatus::default();
        report_work(&mut unsent, at(0));
        assert_eq!(shown(&unsent.conditions), "Reconciling Paused");
    }
}
