//! Services and configuration leave a cluster after the pods that may use them. The copy at the
//! destination does not wait.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_api::{Binding, names};
use evenkeel_core::binding::shape;
use evenkeel_core::cluster;
use evenkeel_core::object::manifest;
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::removal::Nature;
use evenkeel_runtime::ObjectKey;

use crate::hub::{Hub, KindName, StoredWork, Templates, claimant};

pub(super) const RECHECK_AFTER: Duration = Duration::from_secs(2);

/// The clusters whose copy stays for now, although it is to leave them.
pub(crate) fn clusters(
    hub: &Hub,
    key: &ObjectKey,
    binding: &Binding,
    holdings: &[Holding],
) -> BTreeSet<String> {
    // A schedule must stop at once, and its runs have the gate to wait for them.
    let bound = &binding.spec.resource;
    if shape::is_workload(&binding.spec)
        || Nature::named(&bound.api_version, &bound.kind) == Nature::Schedule
    {
        return BTreeSet::new();
    }
    let lingers = |held: &&Holding| {
        let is_draining =
            hub.fleet.cluster(&held.cluster).is_some_and(|it| cluster::is_draining(&it));
        let neighbours = || hub.works.in_namespace(&names::execution_namespace(&held.cluster));
        !held.leaving
            && !held.is_spare
            && (is_draining || !binding.spec.is_placed_on(&held.cluster))
            && neighbours().iter().any(|(_, work)| waits_for(hub, key, binding, work, is_draining))
    };
    holdings.iter().filter(lingers).map(|held| held.cluster.clone()).collect()
}

fn waits_for(
    hub: &Hub,
    key: &ObjectKey,
    binding: &Binding,
    neighbour: &StoredWork,
    is_draining: bool,
) -> bool {
    let Some(owner) = neighbour.binding.as_ref().filter(|it| *it != key) else {
        return false;
    };
    let bound = &binding.spec.resource;
    // DaemonSets may serve workloads, but must not wait for one another.
    let is_custom = |key| {
        hub.bindings.get(key).found().is_some_and(|it| manifest::is_custom(&it.kind.api_version))
    };
    // Nor must custom resources, any of which may run pods.
    let runs_pods = neighbour.has_replicas
        || !hub.runs_pods(key) && (hub.runs_pods(owner) || is_custom(owner) && !is_custom(key));
    let may_use_it = runs_pods && (key.namespace.is_empty() || owner.namespace == key.namespace);
    // The member would delete the neighbour with it.
    let holds_it = || {
        KindName::new(&bound.api_version, &bound.kind) == Templates::namespaces()
            && owner.namespace == bound.name
    };
    let shares_policy = || {
        let theirs = hub.bindings.get(owner).found().and_then(|it| it.claimant.clone());
        theirs.is_some() && theirs == claimant(&binding.metadata)
    };
    may_use_it && (is_draining || shares_policy()) || !neighbour.is_unwanted() && holds_it()
}
