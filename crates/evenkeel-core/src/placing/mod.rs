//! When a binding is placed, and what is recorded with its placement.
//!
//! The scheduler gives the answer; this is the policy around it.

mod departure;
mod due;
mod history;
mod placer;
mod requests;
mod restraints;

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{
    Binding, BindingSpec, Cluster, DEFAULT_SCHEDULER, Resources, TargetCluster, WorkloadReference,
};
use jiff::{SignedDuration, Timestamp};

use self::departure::Departure;
use self::due::Cause;
pub use self::history::{History, Refusal, RequestId, Served};
use self::placer::Placer;
use crate::claim::Claim;
use crate::holding::Holding;
use crate::manifest::group;
use crate::moves::{Mover, Record};
use crate::rules::{SCRIPT_FAILED, ScriptError};
use crate::schedule::{Failure, Strategy};
use crate::{eviction, meta, schedule};
use crate::{runs, suspension};

/// For this long after a placement, its copies must prove themselves before another is dropped.
const UNPROVEN_FOR: SignedDuration = SignedDuration::from_mins(10);

/// What a placement depends on besides the binding.
pub struct Fleet<'a> {
    pub clusters: &'a [&'a Cluster],
    /// Room that is promised but does not show in the clusters' summaries yet.
    pub reserved: &'a BTreeMap<String, Resources>,
    /// What all workloads ask for together. Moving them does not change it.
    pub demand: &'a Resources,
    pub now: Timestamp,
}

/// A workload's copies.
#[derive(Clone, Copy)]
pub struct Copies<'a> {
    pub holdings: &'a [Holding],
    /// The autoscalers are about to lose the counts that they own.
    pub retention_ends: bool,
    /// The clusters whose last report says nothing about the present.
    pub silent: &'a BTreeSet<String>,
    /// Where a pinned workload was before its first placement, or its data still is.
    pub homes: &'a BTreeSet<String>,
}

/// What is asked of one workload from outside its binding.
#[derive(Clone, Debug)]
pub enum Order {
    Rebalance {
        id: RequestId,
        workload: WorkloadReference,
        created: Timestamp,
        mover: Mover,
    },
    Abort {
        id: RequestId,
        mover: Mover,
    },
    /// These clusters have no room for so many of their replicas.
    GiveUp(BTreeMap<String, i32>),
}

/// Whether the binding is ours to place now.
pub fn is_ours(spec: &BindingSpec) -> bool {
    ["", DEFAULT_SCHEDULER].contains(&spec.scheduler_name.as_str())
        && !suspension::holds_scheduling(spec)
}

/// What keeps a workload where it is, however much room there is elsewhere.
pub fn tie(binding: &Binding) -> Option<Refusal> {
    let spec = &binding.spec;
    let (reason, message) = if Claim::on(&binding.metadata).is_none() {
        ("NoPolicy", "no policy selects it any more".into())
    } else if suspension::holds_scheduling(spec) {
        ("SchedulingSuspended", "its binding has suspension.scheduling set".into())
    } else if !is_ours(spec) {
        ("OtherScheduler", format!("it is placed by {}", spec.scheduler_name))
    } else {
        return None;
    };
    Some(Refusal { reason: reason.into(), message })
}

/// Whether a binding is this workload's, and not that of a namesake in another API group.
pub(crate) fn is_for(spec: &BindingSpec, workload: &WorkloadReference) -> bool {
    group(&workload.api_version) == group(&spec.resource.api_version)
        && workload.name == spec.resource.name
}

pub fn is_workload(spec: &BindingSpec) -> bool {
    spec.replicas > 0 || spec.replica_requirements.is_some()
}

pub(crate) fn is_divided(spec: &BindingSpec) -> bool {
    spec.placement.as_ref().is_some_and(|rules| Strategy::of(rules) != Strategy::Duplicated)
}

pub fn follows_capacity(spec: &BindingSpec) -> bool {
    spec.placement.as_ref().is_some_and(|rules| Strategy::of(rules).follows_capacity())
}

/// Whether the placement lacks replicas that the workload asks for.
pub(crate) fn is_short(spec: &BindingSpec) -> bool {
    let is_wanted = spec.replicas > 0 || !is_workload(spec);
    is_wanted && (spec.clusters.is_empty() || total(&spec.clusters) < spec.replicas.into())
}

/// Whether placing the binding now could take a Job or a Pod away from one of its clusters.
pub fn may_uproot(binding: &Binding, clusters: &[&Cluster]) -> bool {
    let spec = &binding.spec;
    let is_welcome = |holder: &TargetCluster| {
        let eligible = schedule::eligible(spec, clusters);
        eligible
            .iter()
            .any(|it| meta::name(&it.metadata) == holder.name && !eviction::is_draining(it))
    };
    let cause = || due::cause(binding, &History::of(binding), clusters, &BTreeSet::new());
    runs::is_one(binding)
        && (cause().is_some_and(Cause::is_explicit) || !spec.clusters.iter().all(is_welcome))
}

/// Places the binding if that is due or ordered, and records any move that follows from it.
/// Returns whether it was placed. On failure the workload stays on the clusters that it has.
pub fn place(
    binding: &mut Binding,
    copies: Copies,
    fleet: &Fleet,
    order: Option<&Order>,
) -> Result<bool, Failure> {
    let history = History::of(binding);
    let before = binding.spec.clusters.clone();
    let mut placer = Placer { binding, history: history.clone(), copies, fleet };
    let outcome = match order {
        _ if !is_ours(&placer.binding.spec) => Ok(None),
        Some(Order::Rebalance { id, workload, created, .. })
            if history.served(id).is_none() && is_for(&placer.binding.spec, workload) =>
        {
            placer.rebalance(id, *created).map(Some)
        }
        Some(Order::Abort { id, .. }) => Ok(placer.abort(id)),
        Some(Order::GiveUp(unplaced)) if placer.due().is_none() => Ok(placer.give_up(unplaced)),
        _ => placer.run_if_due(),
    };
    let mut next = placer.history;
    let mover = match order {
        Some(Order::Rebalance { mover, .. } | Order::Abort { mover, .. }) => Some(mover),
        Some(Order::GiveUp(_)) | None => None,
    };
    let cause = outcome.as_ref().ok().copied().flatten();
    let mover = mover.filter(|_| cause == Some(Cause::Asked));
    runs::retire(binding, copies.holdings);
    let is_new = !same_shares(&before, &binding.spec.clusters);
    // Only a placement that we have just made, from one that we knew, explains a surplus.
    let is_explained =
        !is_ours(&binding.spec) || if is_new { history.at.is_some() } else { history.shrinks };
    let is_hasty = history.at.is_some_and(|at| fleet.now.duration_since(at) < UNPROVEN_FOR);
    let departure = Departure { before: &before, cause, mover, is_explained, is_hasty };
    let lowers = departure::record(binding, &departure, copies, fleet.now);
    next.shrinks = Record::of(binding).is_none() && if is_new { lowers } else { history.shrinks };
    next.rearranges = next.shrinks
        && if is_new { cause.is_some_and(Cause::is_explicit) } else { history.rearranges };
    if next != history {
        next.store(binding);
    }
    outcome.map(|cause| cause.is_some())
}

/// Leaves the placement as it is, since the replicas could not be counted. A rebalancer is told so.
pub fn refuse(binding: &mut Binding, error: &ScriptError, order: Option<&Order>) -> Refusal {
    let refusal = Refusal { reason: SCRIPT_FAILED.into(), message: error.to_string() };
    let mut history = History::of(binding);
    if let Some(Order::Rebalance { id, .. }) = order
        && history.served(id).is_none()
    {
        let (from, term) = (binding.spec.clusters.clone(), history.term.clone());
        history.remember(Served { id: id.clone(), from, term, refusal: Some(refusal.clone()) });
        history.store(binding);
    }
    refusal
}

fn total(clusters: &[TargetCluster]) -> i64 {
    clusters.iter().map(|target| i64::from(target.replicas)).sum()
}

pub(crate) fn same_shares(one: &[TargetCluster], other: &[TargetCluster]) -> bool {
    BTreeSet::from_iter(one) == BTreeSet::from_iter(other)
}

#[cfg(test)]
mod restraint_tests;
#[cfg(test)]
mod tests;
