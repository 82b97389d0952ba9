//! Gathering what a RebalancePolicy decides on, and telling of what it has done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_api::{
    Binding, Kind, KindName, Lookup, ObjectKey, RebalancePolicy, RebalancePolicyStatus,
    WorkloadRebalancer, WorkloadReference,
};
use jiff::Timestamp;

use super::{Activity, Candidates, MemberStates, PolicyDecision, Situation};
use crate::binding::shape;
use crate::claim::Claim;
use crate::event::{Event, EventReason, Involved};
use crate::facts::{self, BindingTag, Facts};
use crate::moves::Pace;
use crate::object::{meta, select};
use crate::rebalance::plan::{Placed, Snapshot};
use crate::work::holding::Holding;

/// What the policy is to do now. `rebalancers` may include those of others. Planning a large fleet
/// takes seconds.
pub fn review(
    facts: &dyn Facts,
    policy: &RebalancePolicy,
    rebalancers: &[Arc<WorkloadRebalancer>],
    now: Timestamp,
) -> PolicyDecision {
    let is_own = |it: &&WorkloadRebalancer| {
        super::owner(it).is_some_and(|it| it.uid == meta::uid(&policy.metadata))
    };
    let own: Vec<_> = rebalancers.iter().map(AsRef::as_ref).filter(is_own).collect();
    with_members(facts, |members| {
        let situation = Situation { members, rebalancers: &own, now };
        super::decide(policy, &situation, |after| candidates(facts, policy, after, now))
    })
}

/// Whether a policy's rebalancer must start no more workloads for now.
pub fn holds_back(facts: &dyn Facts, rebalancer: &WorkloadRebalancer, now: Timestamp) -> bool {
    match super::owner(rebalancer).map(|it| facts.rebalance_policy(&it.name)) {
        Some(Lookup::Found(policy)) => {
            with_members(facts, |members| members.unstable(&policy.spec, now).is_some())
        }
        Some(Lookup::Unknown) => true,
        Some(Lookup::Absent) | None => false,
    }
}

/// The event for a run that has begun or ended, now that the policy has this `status`.
pub fn news(policy: &RebalancePolicy, status: &RebalancePolicyStatus) -> Option<Event> {
    let run = status.last_run.as_ref().filter(|_| policy.status.last_run != status.last_run)?;
    let counts = format!("{} successful, {} failed", run.successful, run.failed);
    let (reason, message) = match (&run.finish_time, run.rebalancer.as_str()) {
        (_, "") => (EventReason::NothingToMove, run.message.clone()),
        (None, name) => (EventReason::RebalanceStarted, format!("{name}: {}", run.message)),
        _ if run.failed > 0 => (EventReason::RebalanceFailed, counts),
        _ => (EventReason::RebalanceFinished, counts),
    };
    let about = Involved::ours(Kind::RebalancePolicy, &policy.metadata);
    Some(Event::new(about, reason, format!("{message} (trigger: {})", run.trigger)))
}

fn with_members<T>(facts: &dyn Facts, decide: impl FnOnce(MemberStates) -> T) -> T {
    let clusters = facts.clusters();
    let clusters: Vec<_> = clusters.iter().map(AsRef::as_ref).collect();
    let names = clusters.iter().filter_map(|it| it.metadata.name.as_ref());
    let silent = facts::clusters_where(facts, names, |member| !member.is_reachable());
    decide(MemberStates { clusters: &clusters, silent: &silent })
}

/// The workloads that are worth moving, among those that sort `after` this one.
fn candidates(
    facts: &dyn Facts,
    policy: &RebalancePolicy,
    after: Option<&WorkloadReference>,
    now: Timestamp,
) -> Result<Candidates, Activity> {
    for selector in &policy.spec.resource_selectors {
        let kind = KindName::new(&selector.api_version, &selector.kind);
        if !facts.is_listed(&kind) && facts.has_binding_tagged(&BindingTag::Kind(kind.clone())) {
            return Err(Activity::WaitingForList { kind: kind.to_string() });
        }
    }
    for (key, _) in facts.bindings_tagged(&BindingTag::Moving) {
        if let Some(binding) = facts.binding(&key).found()
            && Pace::of(&binding.status).is_none_or(|pace| pace == Pace::Moving)
            && selects(facts, policy, &binding)
        {
            return Err(Activity::WaitingForMove { workload: key.to_string() });
        }
    }
    let (mut workloads, mut selected) = (BTreeMap::new(), BTreeSet::new());
    for key in facts.binding_keys() {
        // An unreadable workload is for its own pass to report, and holds up no other.
        let (Some(binding), Ok(works)) = (facts.binding(&key).found(), facts.works_of(&key)) else {
            continue;
        };
        let workload = shape::workload_of(&binding);
        if Some(&workload) > after && selects(facts, policy, &binding) {
            selected.insert(workload);
        }
        let placed = Placed { binding, holdings: works.iter().map(Holding::of).collect() };
        workloads.insert((key.namespace.into(), key.name.into()), placed);
    }
    let clusters = facts.clusters().into_iter().map(Arc::unwrap_or_clone).collect();
    Ok(super::survey(
        &Snapshot { clusters, workloads, at_rest: Vec::new(), now },
        selected,
        policy.spec.threshold_percent,
    ))
}

fn selects(facts: &dyn Facts, policy: &RebalancePolicy, binding: &Binding) -> bool {
    let (bound, selectors) = (&binding.spec.resource, &policy.spec.resource_selectors);
    let template =
        || facts.template(&KindName::of(bound), &ObjectKey::new(&bound.namespace, &bound.name));
    Claim::on(&binding.metadata).is_some()
        && selectors.iter().any(|selector| selector.kind == bound.kind)
        && template().is_some_and(|it| select::specificity(selectors, &it.subject()).is_some())
}
