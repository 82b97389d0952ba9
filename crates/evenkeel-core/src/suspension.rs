//! Holding back a binding's scheduling, or its dispatch to some clusters.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, BindingSpec};

use crate::holding::Holding;
use crate::meta;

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

/// A binding is created already placed, and a queueing system's webhook may suspend it on the way
/// in. This is the binding without that placement, if nothing has come of it yet.
pub fn withdrawn(binding: &Binding, holdings: &[Holding]) -> Option<Binding> {
    let is_untried = holdings.is_empty()
        && binding.status.last_scheduled_time.is_none()
        && meta::annotation(&binding.metadata, annotation::SCHEDULING).is_some();
    (holds_scheduling(&binding.spec) && is_untried).then(|| {
        let mut binding = binding.clone();
        binding.spec.clusters.clear();
        for key in [annotation::SCHEDULING, annotation::APPLIED_PLACEMENT] {
            meta::set_annotation(&mut binding.metadata, key, None);
        }
        binding
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::moves::{self, Conditions, Record, Route};
    use crate::testing::{at, binding, running, targets, typed};

    fn suspended(shares: &[(&str, i32)], suspension: Value) -> Binding {
        let mut binding = binding(shares);
        binding.spec.suspension = typed(suspension);
        binding
    }

    fn on(cluster: &str) -> Value {
        json!({"dispatchingOnClusters": {"clusterNames": [cluster]}})
    }

    fn route(binding: &Binding, held: &[(&str, i32)]) -> Route {
        let holding = |&(name, size): &(&str, i32)| Holding::of(&running(name, size, size));
        let holdings: Vec<_> = held.iter().map(holding).collect();
        moves::route(binding, &holdings, &Conditions::default())
    }

    fn sizes(route: &Route) -> Vec<(&str, i32)> {
        route.sizes.iter().map(|(name, size)| (name.as_str(), size.replicas)).collect()
    }

    #[test]
    fn a_suspended_cluster_keeps_its_work_when_its_share_goes() {
        for (suspension, left) in [
            (on("a"), &[("a", 1), ("b", 1)][..]),
            (json!({"dispatching": true}), &[("a", 1), ("b", 1)]),
            (on("b"), &[("b", 1)]),
            (json!({"dispatching": false}), &[("b", 1)]),
        ] {
            let route = route(&suspended(&[("b", 1)], suspension), &[("a", 1), ("b", 2)]);
            assert_eq!(sizes(&route), left);
        }
    }

    #[test]
    fn a_move_waits_for_a_suspended_cluster_and_says_so() {
        for (cluster, held, wait) in [
            ("b", &[("a", 4)][..], "b has 0 of 2 available (dispatch to it is suspended)"),
            ("a", &[("a", 4), ("b", 2)], "a is to shrink (dispatch to it is suspended)"),
        ] {
            let mut binding = suspended(&[("a", 2), ("b", 2)], on(cluster));
            let (from, receivers) = (targets(&[("a", 4)]), ["b".to_owned()].into());
            Record { from, receivers, since: at(0), ..Record::default() }.store(&mut binding);
            let route = route(&binding, held);
            assert_eq!(sizes(&route), held);
            assert_eq!(Vec::from_iter(route.waits.iter().map(ToString::to_string)), [wait]);
            assert!(route.remaining > 0 && !route.needs_look);
        }
    }

    #[test]
    fn only_a_placement_that_reached_no_member_is_withdrawn() {
        let mut binding = suspended(&[("a", 1)], json!({"scheduling": true}));
        meta::set_annotation(&mut binding.metadata, annotation::SCHEDULING, Some("{}"));
        assert_eq!(withdrawn(&binding, &[Holding::of(&running("a", 1, 1))]), None);
        let unplaced = withdrawn(&binding, &[]).unwrap();
        assert_eq!((unplaced.spec.clusters.len(), withdrawn(&unplaced, &[])), (0, None));
        binding.spec.suspension = None;
        assert_eq!(withdrawn(&binding, &[]), None);
    }
}
