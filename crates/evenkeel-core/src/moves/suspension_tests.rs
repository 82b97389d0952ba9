//! Moves among clusters whose dispatch is suspended.

use evenkeel_api::Binding;
use serde_json::{Value, json};

use crate::binding::record::MoveRecord;
use crate::moves::{self, Circumstances, Route};
use crate::testing::{at, binding, running, targets, typed};
use crate::work::holding::Holding;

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
    moves::route(binding, &holdings, &Circumstances::default())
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
        MoveRecord { from, receivers, since: at(0), ..MoveRecord::default() }.store(&mut binding);
        let route = route(&binding, held);
        assert_eq!(sizes(&route), held);
        assert_eq!(Vec::from_iter(route.waits.iter().map(ToString::to_string)), [wait]);
        assert!(route.remaining > 0 && !route.needs_look);
    }
}
