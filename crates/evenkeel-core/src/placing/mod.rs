//! When a binding is placed, and what is recorded with its placement.
//!
//! The scheduler gives the answer; this is the policy around it.

mod departure;
mod due;
mod history;

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::keys::annotation;
use evenkeel_api::{
    Binding, BindingSpec, Cluster, DEFAULT_SCHEDULER, Resources, SchedulingType, TargetCluster,
    Time, WorkloadReference, names,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use self::due::Cause;
use self::history::{Fresh, LiveTotal};
pub use self::history::{History, Refusal, RequestId, Served};
use crate::holding::{Holding, staying};
use crate::manifest::group;
use crate::moves::{Mover, Record};
use crate::rules::{SCRIPT_FAILED, ScriptError};
use crate::schedule::{self, Failure, Mode, Request, Rules};
use crate::{meta, suspension, whole_seconds};

/// For this long, a second rebalance of an unchanged fleet keeps the first one's answer.
const FRESH_FOR: SignedDuration = SignedDuration::from_mins(5);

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
}

/// What a rebalancer asks of one workload.
#[derive(Clone, Debug)]
pub enum Order {
    Rebalance { id: RequestId, workload: WorkloadReference, created: Timestamp, mover: Mover },
    Abort { id: RequestId, mover: Mover },
}

/// Whether the binding is ours to place now.
pub fn is_ours(spec: &BindingSpec) -> bool {
    ["", DEFAULT_SCHEDULER].contains(&spec.scheduler_name.as_str())
        && !suspension::holds_scheduling(spec)
}

/// Whether a binding is this workload's, and not that of a namesake in another API group.
pub(crate) fn is_for(spec: &BindingSpec, workload: &WorkloadReference) -> bool {
    group(&workload.api_version) == group(&spec.resource.api_version)
        && workload.name == spec.resource.name
}

pub fn is_workload(spec: &BindingSpec) -> bool {
    spec.replicas > 0 || spec.replica_requirements.is_some()
}

pub fn is_divided(spec: &BindingSpec) -> bool {
    let scheduling = spec.placement.as_ref().and_then(|rules| rules.replica_scheduling.as_ref());
    scheduling.is_some_and(|rules| rules.replica_scheduling_type == SchedulingType::Divided)
}

/// Places the binding if that is due or ordered, and records any move that follows from it.
/// On failure the placement stays as it is.
pub fn place(
    binding: &mut Binding,
    copies: Copies,
    fleet: &Fleet,
    order: Option<&Order>,
) -> Result<(), Failure> {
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
        _ => placer.run_if_due(),
    };
    if placer.history != history {
        placer.history.store(placer.binding);
    }
    let mover = order.map(|(Order::Rebalance { mover, .. } | Order::Abort { mover, .. })| mover);
    let cause = outcome.as_ref().ok().copied().flatten();
    let mover = mover.filter(|_| cause == Some(Cause::Asked));
    departure::record(binding, &before, copies, cause, mover, fleet.now);
    outcome.map(drop)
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

struct Placer<'a> {
    binding: &'a mut Binding,
    history: History,
    copies: Copies<'a>,
    fleet: &'a Fleet<'a>,
}

impl Placer<'_> {
    fn run_if_due(&mut self) -> Result<Option<Cause>, Failure> {
        self.history.live_total.take_if(|total| total.asked != self.binding.spec.replicas);
        let Some(cause) = due::cause(self.binding, &self.history, self.fleet.clusters) else {
            return Ok(None);
        };
        let (mut clusters, term) = self.decide(cause)?;
        if cause == Cause::Routine && same_shares(&clusters, &self.binding.spec.clusters) {
            return Ok(None);
        }
        // Following the autoscalers' total must not remove a copy that one of them runs.
        let live = self.live().filter(|live| total(live) == i64::from(self.binding.spec.replicas));
        if let Some(live) = live.filter(|_| cause == Cause::Scaled)
            && live.iter().any(|held| clusters.iter().all(|to| to.name != held.name))
        {
            clusters = live;
        }
        self.settle(clusters, term);
        Ok(Some(cause))
    }

    fn rebalance(&mut self, id: &RequestId, created: Timestamp) -> Result<Cause, Failure> {
        let trigger = &mut self.binding.spec.reschedule_triggered_at;
        *trigger = trigger.take().max(Some(Time(created)));
        self.history.trigger = trigger.as_ref().map(|time| time.0);

        let from = self.live().unwrap_or_else(|| self.binding.spec.clusters.clone());
        let just_placed = self.history.fresh.as_ref().is_some_and(|fresh| {
            self.fleet.now.duration_since(fresh.at) < FRESH_FOR
                && fresh.inputs == self.fingerprint(&from)
        });
        let term = self.history.term.clone();
        let decided =
            if just_placed { Ok((from.clone(), term.clone())) } else { self.decide(Cause::Asked) };
        let refusal = decided.as_ref().err().map(Refusal::from);
        self.history.retry = refusal.is_some();
        self.history.remember(Served { id: id.clone(), from, term, refusal });

        let (clusters, term) = decided?;
        if !just_placed {
            let (at, inputs) = (whole_seconds(self.fleet.now), self.fingerprint(&clusters));
            self.history.fresh = Some(Fresh { at, inputs });
        }
        self.settle(clusters, term);
        Ok(Cause::Asked)
    }

    fn abort(&mut self, id: &RequestId) -> Option<Cause> {
        let served = self.history.served(id).filter(|served| served.refusal.is_none())?.clone();
        // What has been placed since for another reason is not this rebalancer's to undo.
        let mover = Record::of(self.binding).and_then(|record| record.by);
        let goes_back = mover.is_some_and(|mover| mover.uid == id.uid);
        let message = if goes_back { "aborted; it moves back" } else { "aborted" }.into();
        let refusal = Some(Refusal { reason: Refusal::ABORTED.into(), message });
        self.history.remember(Served { refusal, ..served.clone() });
        goes_back.then(|| {
            self.settle(served.from, served.term);
            Cause::Asked
        })
    }

    fn decide(&self, cause: Cause) -> Result<(Vec<TargetCluster>, Option<String>), Failure> {
        let from_live = self.live().filter(|_| cause.is_explicit()).map(|live| BindingSpec {
            replicas: total(&live).try_into().unwrap_or(i32::MAX),
            clusters: live,
            ..self.binding.spec.clone()
        });
        let request = Request {
            spec: from_live.as_ref().unwrap_or(&self.binding.spec),
            mode: if cause == Cause::Asked { Mode::Fresh } else { Mode::Steady },
            current_term: self.history.term.as_deref(),
        };
        let rules = Rules::Safeguarded { reserved: self.fleet.reserved };
        let decision = schedule::schedule(&request, self.fleet.clusters, &rules)?;
        Ok((decision.clusters, decision.term))
    }

    fn settle(&mut self, clusters: Vec<TargetCluster>, term: Option<String>) {
        let (asked, placed) = (self.binding.spec.replicas, total(&clusters));
        let follows_members = placed != i64::from(asked) && self.live().is_some();
        self.history.live_total = follows_members.then_some(LiveTotal { asked, placed });
        self.history.at = Some(whole_seconds(self.fleet.now));
        self.history.term = term;
        self.history.retry = false;
        let Binding { metadata, spec, .. } = self.binding;
        self.history.trigger = spec.reschedule_triggered_at.as_ref().map(|time| time.0);
        meta::set_json_annotation(metadata, annotation::APPLIED_PLACEMENT, &spec.placement);
        spec.clusters = clusters;
    }

    /// The members' own counts of a Divided workload that is retained, unless they are all 0.
    /// A move under way has started from those, so its destination stands for them.
    fn live(&self) -> Option<Vec<TargetCluster>> {
        let (spec, holdings) = (&self.binding.spec, self.copies.holdings);
        if !is_divided(spec) || !holdings.iter().any(|held| held.retained) {
            return None;
        }
        let at_rest = Record::of(self.binding).is_none();
        let size = |target: &TargetCluster| {
            let held = staying(holdings, &target.name).filter(|held| held.retained && at_rest);
            let replicas = held.map_or(target.replicas, Holding::live_size);
            TargetCluster { name: target.name.clone(), replicas }
        };
        let live = spec.clusters.iter().map(size).filter(|held| held.replicas > 0);
        Some(live.collect::<Vec<_>>()).filter(|live| !live.is_empty())
    }

    /// Everything that a fresh placement depends on, except the load that rebalancing itself shifts.
    fn fingerprint(&self, placed: &[TargetCluster]) -> u32 {
        let spec = &self.binding.spec;
        let eligible = schedule::eligible(spec, self.fleet.clusters).into_iter().map(|cluster| {
            let capacity = cluster.status.resource_summary.as_ref().map(|sum| &sum.allocatable);
            let Cluster { metadata, spec, .. } = cluster;
            json!([metadata.name, metadata.labels, spec, capacity])
        });
        let eligible: Vec<_> = eligible.collect();
        let workload = json!([spec.placement, spec.replicas, spec.replica_requirements, placed]);
        names::fnv1a32(&json!([workload, eligible, self.fleet.demand]).to_string())
    }
}

fn total(clusters: &[TargetCluster]) -> i64 {
    clusters.iter().map(|target| i64::from(target.replicas)).sum()
}

pub(crate) fn same_shares(one: &[TargetCluster], other: &[TargetCluster]) -> bool {
    BTreeSet::from_iter(one) == BTreeSet::from_iter(other)
}

#[cfg(test)]
mod tests;
