//! Where an eviction that has begun stands, and whether its task is still needed.
//!
//! A task's `suppressDeletion` is all the state that is stored. Unset, the old copy goes as the
//! purge mode says. `true` keeps it. `false` means that the wait is over: the old copy goes whether
//! or not the new one is up, and the new one starts whether or not the old one has gone.

use evenkeel_api::{Binding, EvictionTask, Health, PurgeMode, Time};
use jiff::Timestamp;

use super::{EvictionReview, Reviewer, TAINTED, UNHEALTHY, application};
use crate::binding::record::MoveRecord;
use crate::binding::shape::is_short;
use crate::cluster::is_draining;
use crate::place::runs;
use crate::whole_seconds;
use crate::work::holding::{Holding, staying};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// No other placement has been found, so the workload is still placed on the cluster.
    SeekingPlace,
    /// The old copy is kept until someone lifts `suppressDeletion`, as with `purgeMode: Never`.
    CopyKept,
    /// The old copy must be gone before the new one starts.
    PurgingDirectly,
    /// The old copy serves until the new one is up.
    AwaitingReplacement,
    /// After a graceful purge, the old copy has gone or is being deleted.
    CopyReleased,
}

/// One eviction task, with the facts that decide its fate.
pub(super) struct Eviction<'a> {
    reviewer: &'a Reviewer<'a>,
    binding: &'a Binding,
    task: &'a mut EvictionTask,
    /// The copy in the cluster that is being left.
    copy: Option<&'a Holding>,
    began: Timestamp,
    /// When the move that is under way began.
    moving_since: Option<Timestamp>,
    /// A cluster that the workload is placed on has a task as well, so it has nowhere good to run.
    is_cornered: bool,
}

impl<'a> Eviction<'a> {
    /// A task that has no creation time is given the present one.
    pub(super) fn of(
        reviewer: &'a Reviewer<'a>,
        binding: &'a Binding,
        task: &'a mut EvictionTask,
        is_cornered: bool,
    ) -> Self {
        let began = task.creation_timestamp.get_or_insert(Time(whole_seconds(reviewer.now))).0;
        let copy = reviewer.holdings.iter().find(|held| held.cluster == task.from_cluster);
        let moving_since = MoveRecord::of(binding).map(|record| record.since);
        Self { reviewer, binding, task, copy, began, moving_since, is_cornered }
    }

    /// Advances the task, and returns whether the binding keeps it.
    pub(super) fn goes_on(mut self, review: &mut EvictionReview) -> bool {
        let stage = self.stage();
        let goes_on = match stage {
            Stage::SeekingPlace => self.is_still_called_for(),
            Stage::CopyKept => true,
            Stage::PurgingDirectly => self.purge_directly(review),
            Stage::AwaitingReplacement => self.await_replacement(review),
            Stage::CopyReleased => self.bars_return(review),
        };
        // One that is called off before the workload has left has evicted nothing.
        if !goes_on && stage != Stage::SeekingPlace {
            review.ended.push(self.task.from_cluster.clone());
        }
        goes_on
    }

    fn stage(&self) -> Stage {
        if self.binding.spec.is_placed_on(&self.task.from_cluster) {
            Stage::SeekingPlace
        } else if self.task.suppress_deletion == Some(true) {
            Stage::CopyKept
        } else if self.task.purge_mode.is_some_and(PurgeMode::is_direct) {
            Stage::PurgingDirectly
        } else if self.copy.is_some_and(|held| !held.leaving) {
            Stage::AwaitingReplacement
        } else {
            Stage::CopyReleased
        }
    }

    /// It is called off if its cause has gone, or the policy no longer asks for such evictions.
    fn is_still_called_for(&self) -> bool {
        let rules = self.binding.spec.failover.as_ref().and_then(|it| it.application.as_ref());
        !self.cause_is_gone() && (self.task.reason != UNHEALTHY || rules.is_some())
    }

    /// Waits for the old copy to end, and gives up on a member that is down for the whole timeout.
    fn purge_directly(&mut self, review: &mut EvictionReview) -> bool {
        let is_told_to_go = self.copy.is_none_or(|held| held.leaving || held.is_spare);
        if is_told_to_go && self.reviewer.has_passed(self.end_of_patience(), review) {
            self.task.suppress_deletion = Some(false);
        }
        // The task lasts as long as the move, since it holds the state that the new copy is given.
        if is_told_to_go && self.task.suppress_deletion == Some(false) {
            self.is_moving() && !self.is_cornered
        } else {
            self.copy.is_some() || self.is_moving()
        }
    }

    /// Keeps the old copy until its grace period ends, unless the workload may return to it.
    fn await_replacement(&mut self, review: &mut EvictionReview) -> bool {
        // Work that is done gets no replacement, and a drain would wait for one for ever.
        let name = &self.task.from_cluster;
        if self.reviewer.cluster(name).is_some_and(is_draining)
            && runs::retired(self.binding).contains_key(name)
        {
            return false;
        }
        let end_of_grace = application::end_of_grace(self.task, self.departed());
        if self.task.suppress_deletion.is_none() && self.reviewer.has_passed(end_of_grace, review) {
            self.task.suppress_deletion = Some(false);
        }
        let is_grace_over = self.task.suppress_deletion.is_some();
        // Ending the task makes the cluster eligible again, and the move's record carries the move
        // on. A copy that failed may look healthy only because the move has shrunk it, so the
        // workload returns to such a copy only if it has nowhere else to run.
        let may_return = self.cause_is_gone() && (self.task.reason == TAINTED || self.is_cornered);
        // With no record, only the task keeps a copy that a short placement cannot replace.
        let keeps_the_copy = !self.is_moving() && is_short(&self.binding.spec);
        keeps_the_copy || !may_return || is_grace_over
    }

    /// Keeps the workload out of the cluster where it failed until the move ends. If it is failing
    /// in its new place too, the cluster is opened again after the timeout.
    fn bars_return(&self, review: &mut EvictionReview) -> bool {
        let reopens = self.began.checked_add(self.reviewer.settings.timeout).ok();
        self.is_moving()
            && self.task.reason == UNHEALTHY
            && !(self.is_cornered && self.reviewer.has_passed(reopens, review))
    }

    fn cause_is_gone(&self) -> bool {
        let name = &self.task.from_cluster;
        match self.task.reason.as_str() {
            TAINTED => {
                let deadline = self.reviewer.taint_deadline(self.binding, name);
                deadline.is_none_or(|due| due > self.reviewer.now)
            }
            UNHEALTHY => staying(self.reviewer.holdings, name)
                .is_some_and(|held| held.health == Health::Healthy),
            _ => false,
        }
    }

    /// When a direct purge stops waiting for a member that is down. One that answers is waited for,
    /// however long its pods take to end.
    fn end_of_patience(&self) -> Option<Timestamp> {
        let silent_since = self.reviewer.down_since(&self.task.from_cluster)?.max(self.departed());
        silent_since.checked_add(self.reviewer.settings.timeout).ok()
    }

    /// When the workload got another placement. That may be long after the task began, and the
    /// grace period and a direct purge's timeout count from then.
    fn departed(&self) -> Timestamp {
        self.moving_since.unwrap_or(self.began).max(self.began)
    }

    fn is_moving(&self) -> bool {
        self.moving_since.is_some()
    }
}
