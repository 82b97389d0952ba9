//! What keeps a workload in the clusters that it has: its own nature, or the state of a copy.

use std::collections::BTreeSet;

use evenkeel_api::Binding;

use crate::binding::traits::{Pin, Traits};
use crate::interpret::kinds;
use crate::moves;
use crate::work::holding::{Holding, staying};

/// The last reports of the `silent` clusters say nothing about the present.
pub(super) fn of(
    binding: &Binding,
    holdings: &[Holding],
    silent: &BTreeSet<String>,
) -> Option<Pin> {
    Traits::of(binding).pin().or_else(|| by_copies(binding, holdings, silent))
}

pub(super) fn by_copies(
    binding: &Binding,
    holdings: &[Holding],
    silent: &BTreeSet<String>,
) -> Option<Pin> {
    if Traits::of(binding).is_movable_by_request() {
        return None;
    }
    let placed = binding.spec.clusters.iter();
    let is_all_heard = placed.clone().all(|it| !silent.contains(&it.name));
    let bound = &binding.spec.resource;
    let rules = kinds::named(&bound.api_version, &bound.kind);
    let mut copies = placed.filter_map(|it| Some((it, staying(holdings, &it.name)?)));
    copies.find_map(|(share, held)| {
        if held.is_unmanaged() && moves::is_exclusive(binding) {
            return Some(Pin::Unmanaged);
        }
        // Replicas that are lost with a cluster are replaced, at whatever revision.
        if is_all_heard && held.status.as_ref().is_some_and(|it| rules.is_mid_release(it)) {
            return Some(Pin::MidRelease);
        }
        // A copy that its own autoscaler has enlarged pins the workload, unless its cluster is
        // silent: then it may serve nobody, and a smaller copy elsewhere is better.
        let is_serving = held.autoscaled.is_some() && !silent.contains(&held.cluster);
        (is_serving && held.live_size() > share.replicas).then_some(Pin::Autoscaled)
    })
}
