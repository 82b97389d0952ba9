//! Services and configuration leave a cluster after the pods that may use them. The copy at the
//! destination does not wait.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_api::{Binding, names};
use evenkeel_core::holding::Holding;
use evenkeel_core::{eviction, placing};
use evenkeel_runtime::ObjectKey;

use crate::hub::{Hub, KindName, StoredWork, Templates, claimant};

pub(super) const RECHECK_AFTER: Duration = Duration::from_secs(2);

/// The clusters whose copy stays for now, although it is to leave them.
pub(super) fn clusters(
    hub: &Hub,
    key: &ObjectKey,
    binding: &Binding,
    holdings: &[Holding],
) -> BTreeSet<String> {
    if placing::is_workload(&binding.spec) {
        return BTreeSet::new();
    }
    let lingers = |held: &&Holding| {
        let is_draining =
            hub.fleet.cluster(&held.cluster).is_some_and(|it| eviction::is_draining(&it));
        let neighbours = || hub.works.in_namespace(&names::execution_namespace(&held.cluster));
        !held.leaving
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
    let may_use_it =
        neighbour.has_replicas && (key.namespace.is_empty() || owner.namespace == key.namespace);
    // The member would delete the neighbour with it.
    let holds_it = || {
        KindName::new(&bound.api_version, &bound.kind) == Templates::namespaces()
            && owner.namespace == bound.name
    };
    let shares_policy = || {
        let theirs = hub.bindings.get(owner).found().and_then(|it| it.claimant.clone());
        theirs.is_some() && theirs == claimant(&binding.metadata)
    };
    may_use_it && is_draining
        || !neighbour.is_leaving() && (holds_it() || may_use_it && shares_policy())
}
