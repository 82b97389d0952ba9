//! Holding back a binding's scheduling, or its dispatch to some clusters.

use evenkeel_api::BindingSpec;

/// Why a suspended cluster is behind, wherever that is shown.
pub(crate) const CAUSE: &str = "dispatch to it is suspended";

/// Whether `cluster` is to get no write and no delete.
pub(crate) fn holds_dispatch(spec: &BindingSpec, cluster: &str) -> bool {
    spec.suspension.as_ref().is_some_and(|held| {
        let mut named = held.dispatching_on_clusters.iter().flat_map(|on| &on.cluster_names);
        held.dispatching == Some(true) || named.any(|name| name == cluster)
    })
}

pub fn holds_scheduling(spec: &BindingSpec) -> bool {
    spec.suspension.as_ref().is_some_and(|held| held.scheduling == Some(true))
}
