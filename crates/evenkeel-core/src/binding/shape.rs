//! What a binding's spec says about its workload and its placement.

use std::collections::BTreeSet;
use std::fmt;

use evenkeel_api::{Binding, BindingSpec, DEFAULT_SCHEDULER, TargetCluster, WorkloadReference};
use serde_json::Value;

use crate::binding::history::Refusal;
use crate::binding::suspension;
use crate::binding::traits::Traits;
use crate::claim::Claim;
use crate::interpret::kinds;
use crate::object::manifest::group;
use crate::schedule::Strategy;

/// Whether the binding is ours to place now.
pub fn is_ours(spec: &BindingSpec) -> bool {
    ["", DEFAULT_SCHEDULER].contains(&spec.scheduler_name.as_str())
        && !suspension::holds_scheduling(spec)
}

/// What keeps a workload where it is, however much room there is elsewhere.
pub fn why_it_stays(binding: &Binding) -> Option<Refusal> {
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

pub fn priority(spec: &BindingSpec) -> i32 {
    spec.schedule_priority.as_ref().map_or(0, |it| it.priority)
}

pub(crate) fn is_divided(spec: &BindingSpec) -> bool {
    spec.placement.as_ref().is_some_and(|rules| Strategy::of(rules) != Strategy::Duplicated)
}

pub fn follows_capacity(spec: &BindingSpec) -> bool {
    spec.placement.as_ref().is_some_and(|rules| Strategy::of(rules).follows_capacity())
}

/// Whether the placement lacks replicas that the workload asks for.
pub(crate) fn is_short(spec: &BindingSpec) -> bool {
    let is_wanted = spec.replicas > 0 || !spec.is_workload();
    is_wanted && (spec.clusters.is_empty() || total(&spec.clusters) < spec.replicas.into())
}

pub(crate) fn total(clusters: &[TargetCluster]) -> i64 {
    clusters.iter().map(|target| i64::from(target.replicas)).sum()
}

pub(crate) fn same_shares(one: &[TargetCluster], other: &[TargetCluster]) -> bool {
    BTreeSet::from_iter(one) == BTreeSet::from_iter(other)
}

pub(crate) fn share(placement: &[TargetCluster], cluster: &str) -> Option<i32> {
    placement.iter().find(|to| to.name == cluster).map(|to| to.replicas)
}

/// The clusters of `one` that `other` gives less, or nothing.
pub fn losers<'a>(
    one: &'a [TargetCluster],
    other: &'a [TargetCluster],
) -> impl Iterator<Item = &'a str> {
    let loses = |from: &&TargetCluster| share(other, &from.name) < Some(from.replicas);
    one.iter().filter(loses).map(|from| from.name.as_str())
}

pub fn workload_of(binding: &Binding) -> WorkloadReference {
    let bound = binding.spec.resource.clone();
    let api_version = bound.api_version;
    let kind = bound.kind;
    WorkloadReference { api_version, kind, namespace: bound.namespace, name: bound.name }
}

/// A placement as people read it: `east=4 west=4`.
pub struct Shares<'a>(pub &'a [TargetCluster]);

impl fmt::Display for Shares<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share = |target: &TargetCluster| match target.replicas {
            0 => target.name.clone(),
            replicas => format!("{}={replicas}", target.name),
        };
        match self.0 {
            [] => f.write_str("nowhere"),
            targets => f.write_str(&targets.iter().map(share).collect::<Vec<_>>().join(" ")),
        }
    }
}

/// Whether the workload's work comes to an end, as a Job's does.
pub(crate) fn runs_once(binding: &Binding) -> bool {
    let resource = &binding.spec.resource;
    kinds::named(&resource.api_version, &resource.kind).run(&Value::Null).is_some()
        && !Traits::of(binding).restarts
}
