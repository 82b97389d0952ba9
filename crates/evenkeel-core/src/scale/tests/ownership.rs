//! Whose the count is.

use super::*;
use crate::testing::{autoscaled, deployment};

#[test]
fn the_bounds_hold_with_no_metrics_and_a_target_at_zero_stays_there() {
    for (replicas, expected) in [(1, 3), (9, 5), (0, 0)] {
        let mut scene =
            Scene::new(autoscaler(json!({"minReplicas": 3, "maxReplicas": 5})), replicas);
        assert_eq!(scene.review(divided(&[replicas]), &[silent()]), expected);
        assert_eq!(scene.condition("ScalingActive").contains("ScalingDisabled"), replicas == 0);
    }
}

#[test]
fn the_oldest_autoscaler_of_a_target_owns_it() {
    let named = |name: &str, second, target: Value| {
        let mut it = autoscaler(json!({"scaleTargetRef": target}));
        it.metadata = typed(json!({"name": name, "creationTimestamp": at(second)}));
        it
    };
    let all = [
        named("namesake", 0, json!({"apiVersion": "example.com/v1"})),
        named("young", 2, json!({})),
        named("old", 1, json!({"apiVersion": "apps/v1beta2"})),
    ];
    let said = remark(&all, deployment(1).identity());
    assert_eq!(said.unwrap(), "The FederatedHPA old sets the count, from 1 to 1000.");
    assert_eq!(remark(&all[..1], deployment(1).identity()), None);

    let mut young =
        Scene { elder: Some("old".into()), ..Scene::new(eager(json!({"maxReplicas": 2})), 4) };
    assert_eq!(young.serve(1), 4);
    young.assert_says("ScalingActive", &["False AmbiguousSelector", "old"]);
}

#[test]
fn copies_that_members_size_are_left_to_them() {
    let with = |b: Work| {
        Footprint::of(&binding(&[("a", 2), ("b", 2)]), &[autoscaled("a", 2, 2), b], in_service)
    };
    let mut scene = Scene::new(eager(json!({"minReplicas": 9})), 4);
    assert_eq!(scene.review(with(autoscaled("b", 2, 2)), &[busy(2, 99.0), busy(2, 99.0)]), 4);
    scene.assert_says("ScalingActive", &["False MemberAutoscaler"]);

    let mut scene = Scene::new(eager(json!({})), 4);
    assert_eq!(scene.review(with(work("b", 2, 2)), &[busy(2, 1.0), busy(2, 1.0)]), 4);
    scene.assert_says("MetricsComplete", &["False", "a leaves its copy's size"]);
    assert_eq!(scene.review(with(work("b", 2, 2)), &[busy(2, 100.0), busy(2, 100.0)]), 8);
}
