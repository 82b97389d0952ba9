//! Placing workloads afresh on request.
//!
//! This file has a WorkloadRebalancer's entries, one for each workload, and its status. `round`
//! works through them, `plan` predicts the result without changing anything, and `rebalance_policy`
//! decides when to create a rebalancer. The moves themselves are made by each workload's pass.

pub mod plan;
pub mod rebalance_policy;
mod round;
mod standing;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{
    MoveOptions, ObjectReference, ObservedWorkload, RebalanceResult, RebalancerStatus, Time,
    WorkloadRebalancer, condition,
};
use jiff::{SignedDuration, Timestamp};

pub use self::round::{Conclusion, News, Round, RoundMemory};
pub use self::standing::{Standing, standing};
use crate::binding::history::RequestId;
use crate::binding::record::Mover;
use crate::moves::Pace;
use crate::object::manifest::size;
use crate::object::meta;
use crate::report::progress::Progress;
use crate::whole_seconds;

pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";
const DEFAULT_CONCURRENCY: usize = 50;
/// etcd takes 1.5 MiB for the whole object.
const MOST_OBJECT_BYTES: usize = 1_400_000;

pub fn is_paused(rebalancer: &WorkloadRebalancer) -> bool {
    meta::annotation(&rebalancer.metadata, annotation::PAUSED) == Some("true")
        && !is_aborted(rebalancer)
}

pub fn is_aborted(rebalancer: &WorkloadRebalancer) -> bool {
    meta::annotation(&rebalancer.metadata, annotation::ABORTED) == Some("true")
}

pub fn concurrency(rebalancer: &WorkloadRebalancer) -> usize {
    let asked = rebalancer.spec.pacing.max_concurrent.and_then(|count| count.try_into().ok());
    asked.unwrap_or(DEFAULT_CONCURRENCY).max(1)
}

pub fn mover(rebalancer: &WorkloadRebalancer) -> Mover {
    Mover {
        name: meta::name(&rebalancer.metadata).into(),
        uid: meta::uid(&rebalancer.metadata).into(),
        options: MoveOptions::from_pacing(&rebalancer.spec.pacing).unwrap_or_default(),
    }
}

pub fn request_id(rebalancer: &WorkloadRebalancer, entry: &ObservedWorkload) -> RequestId {
    RequestId {
        rebalancer: meta::name(&rebalancer.metadata).into(),
        uid: meta::uid(&rebalancer.metadata).into(),
        generation: entry.requested_generation,
    }
}

/// The sorted entries for the present spec. Those that have left it stay only if they succeeded.
pub fn entries(rebalancer: &WorkloadRebalancer) -> Vec<ObservedWorkload> {
    let asked: BTreeSet<_> = rebalancer.spec.workloads.iter().collect();
    let kept = rebalancer.status.observed_workloads.iter().filter(|entry| {
        asked.contains(&entry.workload) || entry.result == Some(RebalanceResult::Successful)
    });
    let mut entries: BTreeMap<_, _> = kept.map(|entry| (&entry.workload, entry.clone())).collect();
    // This is part of the request's id. The rebalancer's own generation would not do: an edit
    // before the entry is stored would change the id, and the workload would be placed twice.
    let requested_generation = rebalancer.status.observed_generation.saturating_add(1);
    for workload in asked {
        entries.entry(workload).or_insert_with(|| ObservedWorkload {
            workload: workload.clone(),
            requested_generation,
            ..Default::default()
        });
    }
    entries.into_values().collect()
}

/// Whether the rebalancer has yet to store a result for this request.
pub fn awaits(rebalancer: &WorkloadRebalancer, id: &RequestId, workload: &ObjectReference) -> bool {
    let entries = &rebalancer.status.observed_workloads;
    let is_same = |entry: &&ObservedWorkload| {
        let other = &entry.workload;
        (&other.kind, &other.namespace, &other.name)
            == (&workload.kind, &workload.namespace, &workload.name)
    };
    meta::uid(&rebalancer.metadata) == id.uid
        && (id.generation > rebalancer.status.observed_generation
            || entries.iter().filter(is_same).any(|entry| entry.result.is_none()))
}

pub fn status(
    rebalancer: &WorkloadRebalancer,
    mut entries: Vec<ObservedWorkload>,
    now: Timestamp,
) -> RebalancerStatus {
    fit(
        &mut entries,
        MOST_OBJECT_BYTES.saturating_sub(size(&(&rebalancer.metadata, &rebalancer.spec))),
    );
    let count = |result| entries.iter().filter(|entry| entry.result == result).count();
    let (pending, failed) = (count(None), count(Some(RebalanceResult::Failed)));
    let moved = count(Some(RebalanceResult::Successful));
    let message = format!("{moved} successful, {failed} failed, {pending} pending");
    let reason = match (pending, failed) {
        (0, 0) => "Successful",
        (0, _) if is_aborted(rebalancer) => "Aborted",
        (0, _) => "WorkloadsFailed",
        _ if is_paused(rebalancer) => "Paused",
        _ => "InProgress",
    };
    let mut conditions = rebalancer.status.conditions.clone();
    condition::set(&mut conditions, COMPLETE, pending + failed == 0, reason, &message, now);
    condition::set(&mut conditions, FAILED, pending == 0 && failed > 0, reason, &message, now);
    let is_stalled =
        |it: &&ObservedWorkload| it.result.is_none() && it.reason == Pace::Stalled.reason();
    let stall = entries.iter().find(is_stalled).filter(|_| !is_paused(rebalancer));
    let stall = stall.map(|it| format!("{message}; {}: {}", it.workload.name, it.message));
    let progress = match (pending, failed, &stall) {
        (0, 0, _) => Progress::Done,
        (0, ..) => Progress::Stalled(reason, &message),
        (.., Some(stall)) => Progress::Stalled("MoveStalled", stall),
        _ => Progress::Reconciling(reason, &message),
    };
    progress.record(&mut conditions, now);

    let observed_generation = rebalancer.metadata.generation.unwrap_or(0);
    for condition in &mut conditions {
        condition.observed_generation = Some(observed_generation);
    }
    let unedited = observed_generation == rebalancer.status.observed_generation;
    let finished = rebalancer.status.finish_time.clone().filter(|_| unedited);
    let finish_time = (pending == 0).then(|| finished.unwrap_or(Time(whole_seconds(now))));
    RebalancerStatus { observed_workloads: entries, observed_generation, finish_time, conditions }
}

/// How long a finished rebalancer has left. `None` means for ever.
pub fn time_to_live(rebalancer: &WorkloadRebalancer, now: Timestamp) -> Option<Duration> {
    let ttl = SignedDuration::from_secs(rebalancer.spec.ttl_seconds_after_finished?.into());
    let age = now.duration_since(rebalancer.status.finish_time.as_ref()?.0);
    Some(ttl.saturating_sub(age).try_into().unwrap_or_default())
}

/// Gives up details until the entries fit in `room` bytes, those of successes first.
fn fit(entries: &mut [ObservedWorkload], room: usize) {
    let mut total = size(&entries);
    for result in [Some(RebalanceResult::Successful), Some(RebalanceResult::Failed), None] {
        for entry in entries.iter_mut().filter(|entry| entry.result == result) {
            if total <= room {
                return;
            }
            let before = size(entry);
            (entry.from, entry.to, entry.message) = Default::default();
            total -= before - size(entry);
        }
    }
}

pub fn is_finished(rebalancer: &WorkloadRebalancer) -> bool {
    is_answered(rebalancer) && rebalancer.status.finish_time.is_some()
}

/// Whether the status is about the present spec.
pub fn is_answered(rebalancer: &WorkloadRebalancer) -> bool {
    rebalancer.metadata.generation == Some(rebalancer.status.observed_generation)
}

#[cfg(test)]
mod tests;
