//! When a binding is placed, and what is recorded with its placement.
//!
//! The scheduler gives the answer; this is the policy around it.

mod departure;
mod due;
mod homing;
mod leading;

mod placer;
mod requests;
mod restraints;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use evenkeel_api::{Binding, Cluster, Health, Resources, TargetCluster, WorkloadReference};
use jiff::{SignedDuration, Timestamp};

use self::departure::Transition;
use self::due::Trigger;
use self::placer::Placer;
use crate::binding::history::{History, Refusal, RequestId, Served};
use crate::binding::record::{MoveRecord, Mover};
use crate::binding::shape;
use crate::cluster;
use crate::interpret::rules::SCRIPT_FAILED;
use crate::object::meta;
use crate::place::groups::Groups;
use crate::place::runs;
use crate::schedule::{self, Decision, Failure, PodNotes, Reserved};
use crate::work::holding::Holding;

/// For this long after a placement, its new copies may yet crash. So a further placement that drops
/// a copy becomes a move, which waits for the others to stay available.
const UNPROVEN_FOR: SignedDuration = SignedDuration::from_mins(10);

/// What a placement depends on besides the binding.
pub struct FleetRoom<'a> {
    pub clusters: &'a [&'a Cluster],
    /// Room that is promised but does not show in the clusters' summaries yet.
    pub reserved: &'a BTreeMap<String, Reserved>,
    pub groups: &'a Groups,
    /// The only clusters that the workload may take, if a quota has no room for more copies.
    pub affordable: Option<&'a BTreeSet<String>>,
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
pub enum Instruction {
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
    /// The scheduler lacks something that it must know. A placement that someone else has written
    /// is still reached by a move.
    Stay,
}

/// Whether placing the binding now could take a Job or a Pod away from one of its clusters.
pub fn may_uproot(binding: &Binding, clusters: &[&Cluster]) -> bool {
    let spec = &binding.spec;
    let is_welcome = |holder: &TargetCluster| {
        let eligible = schedule::eligible(spec, clusters);
        eligible
            .iter()
            .any(|it| meta::name(&it.metadata) == holder.name && !cluster::is_draining(it))
    };
    let cause = || due::cause(binding, &History::of(binding), clusters, &BTreeSet::new());
    shape::runs_once(binding)
        && (cause().is_some_and(Trigger::is_explicit) || !spec.clusters.iter().all(is_welcome))
}

/// Decides with what the scheduler is to know of the workload's pods.
///
/// If they are up in a member whose nodes seem not to suit them, either that member's webhooks change
/// them, or its nodes have been tainted since. So its nodes are not ruled out, but where room decides
/// they count only if nothing else will do.
pub(crate) fn with_pod_notes(
    binding: &Binding,
    holdings: &[Holding],
    clusters: &[&Cluster],
    decide: impl Fn(&PodNotes) -> Result<Decision, Failure>,
) -> Result<Decision, Failure> {
    let (plain, mut trusting) = (PodNotes::of(binding), None);
    let is_up = |held: &&Holding| {
        held.health == Health::Healthy && held.current_counts().is_some_and(|it| it.available > 0)
    };
    for held in holdings.iter().filter(is_up) {
        let cluster = clusters.iter().find(|it| meta::name(&it.metadata) == held.cluster);
        if cluster.is_some_and(|it| schedule::is_unsuited(&binding.spec, &plain, it)) {
            trusting.get_or_insert_with(|| plain.clone()).trust(&binding.spec, &held.cluster);
        }
    }
    match trusting {
        None => decide(&plain),
        Some(trusting) if shape::follows_capacity(&binding.spec) => {
            // Passing over a group of clusters would move pods that run.
            let skipped =
                |it: &Result<Decision, _>| it.as_ref().map_or(usize::MAX, |it| it.skipped.len());
            let plain = decide(&plain);
            if skipped(&plain) == 0 {
                return plain;
            }
            let trusting = decide(&trusting);
            if plain.is_ok() && skipped(&plain) <= skipped(&trusting) { plain } else { trusting }
        }
        Some(trusting) => decide(&trusting),
    }
}

/// Places the binding if that is due or ordered, and records any move that follows from it.
/// Returns whether it was placed. On failure the workload stays on the clusters that it has.
pub fn place(
    binding: &mut Binding,
    copies: Copies,
    fleet: &FleetRoom,
    order: Option<&Instruction>,
) -> Result<bool, Failure> {
    let history = History::of(binding);
    let before = binding.spec.clusters.clone();
    let (company, barred) =
        (fleet.groups.around(binding), fleet.groups.barred(binding, fleet.clusters));
    let mut placer = Placer { binding, history: history.clone(), copies, fleet, company, barred };
    let outcome = match order {
        _ if !shape::is_ours(&placer.binding.spec) => Ok(None),
        Some(Instruction::Rebalance { id, workload, created, .. })
            if history.served(id).is_none() && shape::is_for(&placer.binding.spec, workload) =>
        {
            placer.rebalance(id, *created).map(Some)
        }
        Some(Instruction::Stay) => Ok(None),
        Some(Instruction::Abort { id, .. }) => Ok(placer.abort(id)),
        Some(Instruction::GiveUp(unplaced)) if placer.due().is_none() => {
            Ok(placer.give_up(unplaced))
        }
        _ => placer.run_if_due(),
    };
    let Placer { history: mut next, company, binding: placed, .. } = placer;
    let cause = outcome.as_ref().ok().copied().flatten();
    let has_other_clusters =
        !before.iter().map(|it| &it.name).eq(placed.spec.clusters.iter().map(|it| &it.name));
    let may_lead = has_other_clusters || cause == Some(Trigger::Asked);
    next.regrouped = company.regrouping(&placed.spec, may_lead, fleet.now).or(next.regrouped);
    let mover = match order {
        Some(Instruction::Rebalance { mover, .. } | Instruction::Abort { mover, .. }) => {
            Some(mover)
        }
        Some(Instruction::GiveUp(_) | Instruction::Stay) | None => None,
    };
    let mover = mover.filter(|_| cause == Some(Trigger::Asked));
    runs::retire(binding, copies.holdings);
    let is_new = !shape::same_shares(&before, &binding.spec.clusters);

    // Copies above their shares are expected only if we lowered the shares ourselves, from a
    // placement that we knew. Otherwise the copies were there first, or a move's record was lost.
    let is_explained = !shape::is_ours(&binding.spec)
        || if is_new { history.at.is_some() } else { history.shrinks };
    let is_hasty = history.at.is_some_and(|at| fleet.now.duration_since(at) < UNPROVEN_FOR);
    let departure = Transition { before: &before, cause, mover, is_explained, is_hasty };
    let lowers = departure::record(binding, &departure, copies, fleet.now);
    next.shrinks =
        MoveRecord::of(binding).is_none() && if is_new { lowers } else { history.shrinks };
    next.rearranges = next.shrinks
        && if is_new { cause.is_some_and(Trigger::is_explicit) } else { history.rearranges };
    if next != history {
        next.store(binding);
    }
    outcome.map(|cause| cause.is_some())
}

/// Leaves the placement as it is, since the replicas could not be counted. A rebalancer is told so.
pub fn refuse(binding: &mut Binding, error: &dyn Display, order: Option<&Instruction>) -> Refusal {
    let refusal = Refusal { reason: SCRIPT_FAILED.into(), message: error.to_string() };
    let mut history = History::of(binding);
    if let Some(Instruction::Rebalance { id, .. }) = order
        && history.served(id).is_none()
    {
        let from = binding.spec.clusters.clone();
        let term = history.term.clone();
        history.remember(Served { id: id.clone(), from, term, refusal: Some(refusal.clone()) });
        history.store(binding);
    }
    refusal
}

#[cfg(test)]
mod group_tests;
#[cfg(test)]
mod restraint_tests;
#[cfg(test)]
mod tests;
