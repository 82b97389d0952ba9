//! Evictions: when one begins and ends. The move that it causes is like any other.
//!
//! A task only makes its cluster unfit for the workload. The cluster leaves `spec.clusters` when
//! another placement is found, and not before.

mod application;
pub(crate) mod json_path;
mod state;
mod taints;

use std::time::Duration;

use evenkeel_api::{Binding, Cluster, EvictionTask, Health, PurgeMode, Time, condition};
use jiff::Timestamp;

pub(crate) use self::application::DEFAULT_GRACE_SECONDS;
pub(crate) use self::json_path::check as check_json_path;
pub(crate) use self::state::injected_labels;
pub(crate) use self::taints::has_outstayed;
use crate::binding::record::MoveRecord;
use crate::binding::shape::is_short;
use crate::cluster::{self, READY, most_are_down};
use crate::object::meta;
use crate::whole_seconds;
use crate::work::holding::{Holding, staying};

const TAINTED: &str = "TaintUntolerated";
const UNHEALTHY: &str = "ApplicationFailure";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EvictionSettings {
    /// Whether `NoExecute` taints evict.
    pub by_taints: bool,
    /// For a policy that names no purge mode.
    pub purge_mode: PurgeMode,
    /// After this long, a graceful purge is a stall, and a direct one gives up on a member that is down.
    pub timeout: Duration,
    pub preserves_state: bool,
}

/// What a look at one binding found.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct EvictionReview {
    /// When the next timer runs out.
    pub next: Option<Timestamp>,
    pub begun: Vec<String>,
    pub ended: Vec<String>,
    /// Evictions that are due and held back, and why.
    pub blocked: Vec<String>,
}

pub struct Reviewer<'a> {
    pub settings: EvictionSettings,
    pub clusters: &'a [&'a Cluster],
    pub holdings: &'a [Holding],
    pub now: Timestamp,
}

impl Reviewer<'_> {
    /// Adds and ends the binding's tasks. `is_its_turn` is the rate limit of evictions by taint.
    pub fn review(
        &self,
        binding: &mut Binding,
        mut is_its_turn: impl FnMut() -> bool,
    ) -> EvictionReview {
        let mut review = EvictionReview::default();
        let mut tasks = std::mem::take(&mut binding.spec.graceful_eviction_tasks);
        let is_cornered = tasks.iter().any(|task| binding.spec.is_placed_on(&task.from_cluster));
        tasks.retain_mut(|task| self.goes_on(task, binding, is_cornered, &mut review));

        let unhealthy = application::deadlines(binding, self);
        for holder in binding
            .spec
            .clusters
            .iter()
            .filter(|it| tasks.iter().all(|task| task.from_cluster != it.name))
            .collect::<Vec<_>>()
        {
            let name = &holder.name;
            let task = if self.has_passed(self.taint_deadline(binding, name), &mut review) {
                if self.is_down(name) && most_are_down(self.clusters) {
                    review.blocked.push(format!("It is not evicted from {name}: most members are down at once, so the fault may be the hub's own network."));
                    continue;
                }
                if !is_its_turn() {
                    continue;
                }
                taints::task(binding, self.settings)
            } else if self.has_passed(unhealthy.get(name).copied(), &mut review) {
                application::task(binding)
            } else {
                continue;
            };
            let mut task = EvictionTask {
                from_cluster: name.clone(),
                replicas: Some(holder.replicas).filter(|share| *share > 0),
                creation_timestamp: Some(Time(whole_seconds(self.now))),
                ..task
            };
            let preserved = self
                .settings
                .preserves_state
                .then(|| state::preserve(&mut task, binding, self.holdings));
            if let Some(Err(why)) = preserved {
                review.blocked.push(format!("It is not evicted from {name}: {why}."));
                continue;
            }
            review.begun.push(name.clone());
            tasks.push(task);
        }
        binding.spec.graceful_eviction_tasks = tasks;
        review
    }

    /// `is_cornered` says that a cluster which the workload is placed on has a task as well.
    fn goes_on(
        &self,
        task: &mut EvictionTask,
        binding: &Binding,
        is_cornered: bool,
        review: &mut EvictionReview,
    ) -> bool {
        let began = task.creation_timestamp.get_or_insert(Time(whole_seconds(self.now))).0;
        let name = task.from_cluster.as_str();
        let cause_is_gone = match task.reason.as_str() {
            TAINTED => self.taint_deadline(binding, name).is_none_or(|due| due > self.now),
            UNHEALTHY => {
                staying(self.holdings, name).is_some_and(|held| held.health == Health::Healthy)
            }
            _ => false,
        };
        if binding.spec.is_placed_on(name) {
            let rules = binding.spec.failover.as_ref().and_then(|it| it.application.as_ref());
            return !cause_is_gone && (task.reason != UNHEALTHY || rules.is_some());
        }
        if task.suppress_deletion == Some(true) {
            return true;
        }
        let copy = self.holdings.iter().find(|held| held.cluster == name);
        let stays = copy.is_some_and(|held| !held.leaving);
        let moving_since = MoveRecord::of(binding).map(|record| record.since);
        let is_moving = moving_since.is_some();
        // Another placement may be found long after the task began, and the clocks wait for it.
        let departed = moving_since.unwrap_or(began).max(began);
        let goes_on = if task.purge_mode.is_some_and(PurgeMode::is_direct) {
            let stays = stays && !copy.is_some_and(|held| held.is_spare);
            // A member that answers is waited for, however long its pods take to end.
            let silent_since = self.down_since(name).map(|since| since.max(departed));
            let deadline = silent_since.and_then(|it| it.checked_add(self.settings.timeout).ok());
            if !stays && self.has_passed(deadline, review) {
                task.suppress_deletion = Some(false);
            }
            // The task outlives the wait, to hand its state to the new copy.
            let is_overdue = !stays && task.suppress_deletion == Some(false);
            if is_overdue { is_moving && !is_cornered } else { copy.is_some() || is_moving }
        } else if stays {
            if task.suppress_deletion.is_none()
                && self.has_passed(application::end_of_grace(task, departed), review)
            {
                task.suppress_deletion = Some(false);
            }
            // Its record carries a move on, while the cluster becomes eligible again. A copy may
            // be healthy only because it has shrunk, so it is a last resort.
            let may_return = cause_is_gone && (task.reason == TAINTED || is_cornered);
            // With no record, only the task keeps a copy that a short placement cannot replace.
            let keeps_the_copy = !is_moving && is_short(&binding.spec);
            keeps_the_copy || !may_return || task.suppress_deletion.is_some()
        } else {
            is_moving
                && task.reason == UNHEALTHY
                && (!is_cornered
                    || !self.has_passed(began.checked_add(self.settings.timeout).ok(), review))
        };
        if !goes_on {
            review.ended.push(task.from_cluster.clone());
        }
        goes_on
    }

    fn has_passed(&self, deadline: Option<Timestamp>, review: &mut EvictionReview) -> bool {
        let ahead = deadline.filter(|deadline| *deadline > self.now);
        review.next = review.next.into_iter().chain(ahead).min();
        deadline.is_some() && ahead.is_none()
    }

    fn taint_deadline(&self, binding: &Binding, name: &str) -> Option<Timestamp> {
        taints::deadline(&binding.spec, self.cluster(name).filter(|_| self.settings.by_taints)?)
    }

    fn is_down(&self, name: &str) -> bool {
        !self.cluster(name).is_some_and(cluster::is_ready)
    }

    fn down_since(&self, name: &str) -> Option<Timestamp> {
        let ready = self.cluster(name).and_then(|it| condition::find(&it.status.conditions, READY));
        self.is_down(name).then(|| ready.map_or(Timestamp::MIN, |it| it.last_transition_time.0))
    }

    fn cluster(&self, name: &str) -> Option<&Cluster> {
        self.clusters.iter().copied().find(|cluster| meta::name(&cluster.metadata) == name)
    }
}

#[cfg(test)]
mod tests;
