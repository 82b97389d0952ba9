//! Evictions: when one begins and ends. The move that it causes is like any other.
//!
//! A task only makes its cluster unfit for the workload. The cluster leaves `spec.clusters` when
//! another placement is found, and not before.

mod application;
pub(crate) mod json_path;
mod stage;
mod state;
mod taints;

use std::time::Duration;

use evenkeel_api::{Binding, Cluster, EvictionTask, PurgeMode, Time, condition};
use jiff::Timestamp;

pub(crate) use self::application::DEFAULT_GRACE_SECONDS;
pub(crate) use self::json_path::check as check_json_path;
use self::stage::Eviction;
pub(crate) use self::state::injected_labels;
pub(crate) use self::taints::has_outstayed;
use crate::cluster::{self, READY, most_are_down};
use crate::object::meta;
use crate::whole_seconds;
use crate::work::holding::Holding;

const TAINTED: &str = "TaintUntolerated";
const UNHEALTHY: &str = "ApplicationFailure";

/// What the control plane's flags say about evictions.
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

/// Begins and ends a binding's evictions, from the state of the clusters and of its copies.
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
        tasks
            .retain_mut(|task| Eviction::of(self, binding, task, is_cornered).goes_on(&mut review));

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

    /// Whether a deadline is over. One that lies ahead is noted as a time to look again.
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
