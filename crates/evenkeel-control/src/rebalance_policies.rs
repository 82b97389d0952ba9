//! RebalancePolicies: each creates one rebalancer at a time, and clears away its old ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{Binding, Kind, RebalancePolicy, WorkloadRebalancer, WorkloadReference};
use evenkeel_core::binding::shape;
use evenkeel_core::claim::Claim;
use evenkeel_core::moves::Pace;
use evenkeel_core::object::{meta, select};
use evenkeel_core::rebalance::plan::{Placed, Snapshot};
use evenkeel_core::rebalance::rebalance_policy::{
    self, Activity, Candidates, MemberStates, PolicyDecision, Situation,
};
use evenkeel_runtime::{Error, Next, ObjectKey, Severity};
use jiff::Timestamp;

use crate::hub::{BindingTag, Hub, KindName, Subject};
use crate::workload;

/// Timers follow the wall clock, which can jump while we sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// Whether a policy's rebalancer must start no more workloads for now.
pub(crate) fn holds_back(hub: &Hub, rebalancer: &WorkloadRebalancer) -> bool {
    let owner = rebalance_policy::owner(rebalancer).map(|it| ObjectKey::cluster_scoped(&it.name));
    owner.and_then(|key| hub.rebalance_policies.get(&key).found()).is_some_and(|policy| {
        with_members(hub, |members| members.unstable(&policy.0.spec, Timestamp::now()).is_some())
    })
}

pub(crate) async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, Error> {
    let stored = hub.rebalance_policies.get(&key).found();
    let Some(stored) = stored
        .filter(|it| hub.options.controllers.rebalancer && !meta::is_terminating(&it.0.metadata))
    else {
        return Ok(Next::OnChange);
    };
    let old = &stored.0;
    let PolicyDecision { mut status, create, delete, wake_at } = decide(&hub, old);

    let mut outcome = Ok(());
    if let Some(rebalancer) = create {
        let Err(error) = hub.rebalancers.create("", &rebalancer).await else {
            return Ok(Next::After(Duration::ZERO));
        };
        Activity::Retrying(error.to_string()).record(&mut status, Timestamp::now());
        outcome = Err(error);
    }
    let new = RebalancePolicy { status, ..old.clone() };
    hub.rebalance_policies.update_status(&old.metadata, (&old.status, &new.status)).await?;
    announce(&hub, old, &new);
    for rebalancer in &delete {
        outcome = outcome.and(hub.rebalancers.delete(rebalancer).await);
    }
    let left = |time: Timestamp| time.duration_since(Timestamp::now()).try_into();
    let sleep = wake_at.map_or(LONGEST_SLEEP, |time| left(time).unwrap_or_default());
    outcome.map(|()| Next::After(sleep.min(LONGEST_SLEEP)))
}

fn decide(hub: &Hub, policy: &RebalancePolicy) -> PolicyDecision {
    let all = hub.rebalancers.all();
    let is_own = |rebalancer: &&WorkloadRebalancer| {
        rebalance_policy::owner(rebalancer).is_some_and(|it| it.uid == meta::uid(&policy.metadata))
    };
    let own: Vec<_> = all.iter().map(|(_, stored)| &stored.0).filter(is_own).collect();
    with_members(hub, |members| {
        let facts = Situation { members, rebalancers: &own, now: Timestamp::now() };
        // Planning a large fleet takes seconds, in which other tasks must go on.
        rebalance_policy::decide(policy, &facts, |after| {
            tokio::task::block_in_place(|| survey(hub, policy, after))
        })
    })
}

fn with_members<T>(hub: &Hub, decide: impl FnOnce(MemberStates) -> T) -> T {
    let clusters = hub.fleet.clusters();
    let clusters: Vec<_> = clusters.iter().map(AsRef::as_ref).collect();
    let silent = hub.unheard(clusters.iter().filter_map(|it| it.metadata.name.as_ref()));
    decide(MemberStates { clusters: &clusters, silent: &silent })
}

fn survey(
    hub: &Hub,
    policy: &RebalancePolicy,
    after: Option<&WorkloadReference>,
) -> Result<Candidates, Activity> {
    for selector in &policy.spec.resource_selectors {
        let kind = KindName::new(&selector.api_version, &selector.kind);
        let is_listed = hub.templates.store(&kind).is_some_and(|store| store.is_synced());
        if !is_listed && hub.bindings.has_tag(&BindingTag::Kind(kind.clone())) {
            return Err(Activity::WaitingForList { kind: kind.to_string() });
        }
    }
    for (key, stored) in hub.bindings.tagged(&BindingTag::Moving) {
        if let Ok(binding) = stored.packed.unpack()
            && Pace::of(&binding.status).is_none_or(|pace| pace == Pace::Moving)
            && selects(hub, policy, &binding)
        {
            return Err(Activity::WaitingForMove { workload: key.to_string() });
        }
    }

    let (mut workloads, mut selected) = (BTreeMap::new(), BTreeSet::new());
    for (key, stored) in hub.bindings.all() {
        // An unreadable workload is its own controller's to report, and holds up no other.
        let (Ok(binding), Ok(works)) = (stored.packed.unpack(), hub.works_of(&key)) else {
            continue;
        };
        let workload = shape::workload_of(&binding);
        if Some(&workload) > after && selects(hub, policy, &binding) {
            selected.insert(workload);
        }
        let placed = Placed { binding, holdings: workload::holdings(&works) };
        workloads.insert((key.namespace.into(), key.name.into()), placed);
    }
    let clusters = hub.fleet.clusters().into_iter().map(Arc::unwrap_or_clone).collect();
    let snapshot = Snapshot { clusters, workloads, now: Timestamp::now() };
    Ok(rebalance_policy::survey(&snapshot, selected, policy.spec.threshold_percent))
}

fn selects(hub: &Hub, policy: &RebalancePolicy, binding: &Binding) -> bool {
    let (bound, selectors) = (&binding.spec.resource, &policy.spec.resource_selectors);
    let template = || {
        let kind = KindName::new(&bound.api_version, &bound.kind);
        hub.templates.get(&kind, &ObjectKey::new(&bound.namespace, &bound.name)).ok().flatten()
    };
    Claim::on(&binding.metadata).is_some()
        && selectors.iter().any(|selector| selector.kind == bound.kind)
        && template()
            .is_some_and(|it| select::specificity(selectors, &it.template.subject()).is_some())
}

fn announce(hub: &Hub, old: &RebalancePolicy, new: &RebalancePolicy) {
    let Some(run) =
        new.status.last_run.as_ref().filter(|_| old.status.last_run != new.status.last_run)
    else {
        return;
    };
    let counts = format!("{} successful, {} failed", run.successful, run.failed);
    let (severity, reason, message) = match (&run.finish_time, run.rebalancer.as_str()) {
        (_, "") => (Severity::Normal, "NothingToMove", run.message.clone()),
        (None, name) => (Severity::Normal, "RebalanceStarted", format!("{name}: {}", run.message)),
        _ if run.failed > 0 => (Severity::Warning, "RebalanceFailed", counts),
        _ => (Severity::Normal, "RebalanceFinished", counts),
    };
    let about = Subject::new(Kind::RebalancePolicy, &new.metadata);
    hub.tell(about, severity, reason, format!("{message} (trigger: {})", run.trigger));
}
