//! How a member sums its pods up.

use std::collections::HashMap;

use super::*;

const NOW: i64 = 1000;

fn pod(patch: Value) -> Pod {
    let container = |name, cpu| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
    let mut pod = json!({
        "metadata": {"name": "p"},
        "spec": {"containers": [container("app", "100m"), container("log", "20m")]},
        "status": started(0, "True", 5),
    });
    json_patch::merge(&mut pod, &patch);
    typed(pod)
}

fn started(start: i64, ready: &str, since: i64) -> Value {
    let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": at(since)});
    json!({"phase": "Running", "startTime": at(start), "conditions": [condition]})
}

fn tally(pod: Pod, resource: &str, container: Option<&str>, usage: Value) -> Tally {
    let usage: PodUsage = typed(
        json!({"metadata": {"name": "p"}, "timestamp": at(NOW), "window": "30s", "containers": usage}),
    );
    let samples = HashMap::from_iter(usage.sample(resource, container));
    let source = Source::Resource { name: resource.into(), container: container.map(Into::into) };
    Tally::of(&[pod], &source, &samples, SETTINGS.warmup, at(NOW))
}

fn usage() -> Value {
    json!([
        {"name": "app", "usage": {"cpu": "49000001n", "memory": "1Ki"}},
        {"name": "log", "usage": {"cpu": "10m", "memory": "1Ki"}},
    ])
}

#[test]
fn pods_are_grouped_as_kubernetes_groups_them() {
    let [measured, unready, ignored] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0; 3]];
    for (case, status, resource, expected) in [
        ("long ready", json!({}), "cpu", measured),
        ("pending", json!({"phase": "Pending"}), "memory", unready),
        ("failed", json!({"phase": "Failed"}), "cpu", ignored),
        ("starting", started(900, "False", 900), "cpu", unready),
        ("starting, by memory", started(900, "False", 900), "memory", measured),
        ("ready for a part of the sample", started(900, "True", 980), "cpu", unready),
        ("ready for all of it", started(900, "True", 960), "cpu", measured),
        ("never ready", started(0, "False", 10), "cpu", unready),
        ("overloaded until unready", started(0, "False", 990), "cpu", measured),
        ("not measured", json!({}), "other", [0.0, 0.0, 1.0]),
    ] {
        let it = tally(pod(json!({"status": status})), resource, None, usage());
        assert_eq!([it.measured.pods, it.unready.pods, it.missing.pods], expected, "{case}");
    }
    let deleted = pod(json!({"metadata": {"deletionTimestamp": at(NOW)}}));
    assert_eq!(tally(deleted, "cpu", None, usage()), Tally::default());
}

#[test]
fn usage_and_requests_are_of_the_containers_that_count() {
    let init = |policy| json!({"name": "mesh", "restartPolicy": policy, "resources": {"requests": {"cpu": 1}}});
    for (spec, container, expected) in [
        (json!({}), None, (60.0, 120.0)),
        (json!({}), Some("app"), (50.0, 100.0)),
        (json!({"initContainers": [init("Always"), init("")]}), None, (60.0, 1120.0)),
        (json!({"resources": {"requests": {"cpu": 2}}}), None, (60.0, 2000.0)),
    ] {
        let it = tally(pod(json!({"spec": spec})), "cpu", container, usage());
        assert_eq!((it.usage, it.measured.requests), expected, "{spec}");
    }
    let half = json!([{"name": "app", "usage": {"cpu": "1"}}, {"name": "log", "usage": null}]);
    assert!(tally(pod(json!({})), "cpu", None, half).is_blind());
}

#[test]
fn a_utilization_needs_requests_and_names_the_container_without_one() {
    let unrequested =
        tally(pod(json!({"spec": {"containers": [{"name": "app"}]}})), "cpu", None, usage());
    let answer = Ok(Load { ready_pods: 1, readings: vec![Ok(Reading::Pods(unrequested))] });
    let mut scene = Scene::new(eager(json!({})), 1);
    assert_eq!(scene.review(divided(&[1]), &[answer]), 1);
    scene.assert_says("ScalingActive", &["False", "container app does not request it"]);
}
