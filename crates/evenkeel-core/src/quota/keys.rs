//! The keys of a quota, and which of them the hub counts.

use evenkeel_api::QuotaSpec;

use crate::cluster::PODS;

/// The one name under which the hub counts what `key` limits, if it does. It counts pods and what
/// they ask of nodes. Objects and storage also follow a workload as its dependencies, which must
/// never be refused, so only a member can limit those.
pub(crate) fn counted_as(key: &str) -> Option<String> {
    if key == PODS || key == "count/pods" {
        return Some(PODS.into());
    }
    let (side, resource) = match key.split_once('.') {
        Some((side @ ("requests" | "limits"), resource)) => (side, resource),
        _ => ("requests", key),
    };
    let is_of_a_node = match resource.split_once('/') {
        Some((domain, _)) => {
            domain != "count"
                && !domain.ends_with(".storageclass.storage.k8s.io")
                && !domain.ends_with(".deviceclass.resource.k8s.io")
        }
        None => {
            ["cpu", "memory", "ephemeral-storage"].contains(&resource)
                || resource.starts_with("hugepages-")
        }
    };
    is_of_a_node.then(|| format!("{side}.{resource}"))
}

/// The keys of `overall` that neither the hub nor any member would enforce.
pub fn limiting_nothing(spec: &QuotaSpec) -> impl Iterator<Item = &str> {
    let is_assigned = |key: &str| spec.static_assignments.iter().any(|it| it.hard.contains(key));
    uncounted(spec).filter(move |key| !is_assigned(key))
}

pub(super) fn uncounted(spec: &QuotaSpec) -> impl Iterator<Item = &str> {
    spec.overall.iter().map(|(key, _)| key).filter(|key| counted_as(key).is_none())
}
