//! How soon a change brings on its binding's pass. Most changes are a pass's own writes, or one of
//! several members' reports, and those can share a later pass.

use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_core::facts::Facts;
use evenkeel_core::work::state::WorkState;

use super::Workloads;
use crate::index::{StoredBinding, StoredTemplate, StoredWork, Versions};

/// What a pass costs for each copy, many times over. So reports keep no wide binding's pass running.
const PER_COPY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Haste {
    /// A person is probably waiting, so it goes ahead of any backlog.
    Express,
    Now,
    /// More news is probably a moment behind.
    Soon,
    /// A member's report, while others are still to come.
    Gathering,
    /// Almost surely what a pass has just written.
    Echo,
}

impl Haste {
    pub(super) fn for_template(template: &Versions<StoredTemplate>) -> Self {
        match template.old.zip(template.new) {
            Some((old, new)) if old.is_edited_in(new) => Self::Express,
            Some((old, new)) if old.claimant.is_none() && new.claimant.is_some() => Self::Gathering,
            Some((old, new)) if old.has_same_metadata(new) => Self::Echo,
            _ => Self::Now,
        }
    }

    pub(super) fn for_binding(binding: &Versions<StoredBinding>) -> Self {
        match (binding.old, binding.new) {
            (None, Some(_)) => Self::Gathering,
            (Some(old), Some(new)) if old.has_same_metadata(new) => Self::Echo,
            _ => Self::Now,
        }
    }

    pub(super) fn for_work(work: &Versions<StoredWork>, all_are_up: impl FnOnce() -> bool) -> Self {
        let Some(new) = work.new else { return Self::Now };
        let was_up = work.old.is_some_and(|it| it.is_up);
        match new.state {
            WorkState::Applied if new.is_up && !was_up && all_are_up() => Self::Now,
            WorkState::Applied if !was_up => Self::Gathering,
            WorkState::Pending if work.old.is_none() => Self::Gathering,
            _ => Self::Soon,
        }
    }
}

impl Workloads {
    pub(super) fn queue_with(&self, haste: Haste, binding: ObjectKey) {
        let summary = self.handles.index.binding_summary(&binding);
        let is_waiting = summary.as_ref().is_some_and(|it| it.interest.is_waiting);
        let milliseconds = match haste {
            Haste::Express => return self.queue.add_express(binding),
            Haste::Now => return self.queue.add(binding),
            Haste::Soon => 100,
            Haste::Gathering | Haste::Echo if is_waiting => 500,
            Haste::Gathering => 1000,
            Haste::Echo => 5000,
        };
        let copies = summary.map_or(0, |it| it.clusters.len()).try_into().unwrap_or(u32::MAX);
        let delay = Duration::from_millis(milliseconds).max(PER_COPY.saturating_mul(copies));
        self.queue.add_within(binding, delay);
    }
}
