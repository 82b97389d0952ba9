//! Karmada's rules, by example.

use super::*;

fn karmada(request: Request, clusters: &[Cluster]) -> String {
    placed(request, clusters, Dialect::Karmada)
}

#[test]
fn each_strategy_divides_in_its_own_way() {
    let clusters = fleet(&[("a", 10), ("b", 6), ("c", 4)]);
    // Replicas, strategy, what is held, and the steady and fresh results.
    for (replicas, strategy, held, when_steady, when_fresh) in [
        (50, duplicated(), "a=1", "a=50 b=50 c=50", "a=50 b=50 c=50"),
        (2, Value::Null, "", "a=2 b=2 c=2", "a=2 b=2 c=2"),
        (90, json!({}), "a=90", "a=30 b=30 c=30", "a=30 b=30 c=30"),
        (2, weights(&[("a", 3), ("b", 1)]), "", "a=1 b=1", "a=1 b=1"),
        (6, weights(&[("a", 1), ("a", 2), ("c", 1)]), "", "a=4 c=2", "a=4 c=2"),
        (3, weights(&[("gone", 1)]), "", "a=1 b=1 c=1", "a=1 b=1 c=1"),
        (12, dynamic(), "", "a=6 b=4 c=2", "a=6 b=4 c=2"),
        (5, dynamic(), "c=5", "c=5", "a=2 b=1 c=2"),
        (5, dynamic(), "a=6 b=3", "a=3 b=2", "a=3 b=1 c=1"),
        (12, dynamic(), "c=2 gone=10", "a=5 b=3 c=4", "a=6 b=3 c=3"),
        (21, dynamic(), "", "Unschedulable", "Unschedulable"),
        (12, aggregated(), "", "a=7 b=5", "a=7 b=5"),
        (6, aggregated(), "c=3", "c=6", "a=6"),
        (5, aggregated(), "b=3 a=6", "a=5", "a=5"),
        (2, aggregated(), "c=3 b=3", "c=2", "a=2"),
    ] {
        let spec = binding(replicas, strategy, held);
        assert_eq!(karmada(steady(&spec), &clusters), when_steady, "{}", json!(spec));
        assert_eq!(karmada(fresh(&spec), &clusters), when_fresh, "{}", json!(spec));
    }
}

#[test]
fn objects_without_a_count_go_everywhere_and_empty_workloads_nowhere() {
    let clusters = fleet(&[("a", 0), ("b", 5)]);
    let spec = binding(0, dynamic(), "");
    assert_eq!(karmada(steady(&spec), &clusters), "a=0 b=0");
    assert_eq!(karmada(fresh(&spec.with(requests(json!({"cpu": 1})))), &clusters), "");
    let parts = json!([{"name": "x", "replicas": 1}, {"name": "y", "replicas": 1}]);
    let spec = spec.with(json!({"replicas": 2, "components": parts}));
    assert_eq!(karmada(steady(&spec), &clusters), "a=0 b=0");
}

#[test]
fn nonsense_is_an_error_and_never_a_placement() {
    let clusters = fleet(&[("a", 5)]);
    for patch in [json!({"placement": null}), json!({"replicas": -1})] {
        let spec = binding(1, duplicated(), "").with(patch);
        assert_eq!(karmada(steady(&spec), &clusters), "SchedulerError");
        assert!(eligible(&spec, &[&clusters[0]]).is_empty());
    }
}

#[test]
fn only_taints_and_missing_apis_spare_a_holder() {
    let none = || json!({});
    let tolerant =
        json!({"placement": {"clusterTolerations": [{"key": "repair", "operator": "Exists"}]}});
    let evicted =
        json!({"gracefulEvictionTasks": [{"fromCluster": "a", "reason": "R", "producer": "p"}]});
    // Changes to the cluster and the binding, and whether a newcomer and a holder pass.
    for (of_cluster, of_binding, passes) in [
        (tainted("NoSchedule"), none(), [false, true]),
        (tainted("NoExecute"), none(), [false, true]),
        (tainted("PreferNoSchedule"), none(), [true, true]),
        (tainted("NoExecute"), tolerant, [true, true]),
        (json!({"status": {"conditions": ready("False")}}), none(), [true, true]),
        (none(), json!({"resource": {"apiVersion": "apps/v2"}}), [false, true]),
        (none(), json!({"resource": {"kind": "DaemonSet"}}), [false, true]),
        (
            json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
            none(),
            [false, false],
        ),
        (none(), json!({"placement": {"clusterAffinity": {"exclude": ["a"]}}}), [false, false]),
        (none(), spread(&[("cluster", 1, 1), ("zone", 1, 1)]), [false, false]),
        (none(), evicted, [false, false]),
    ] {
        let clusters = [cluster("a", 5).with(of_cluster.clone())];
        for (held, passes) in ["", "a=0"].into_iter().zip(passes) {
            let spec = binding(1, duplicated(), held).with(of_binding.clone());
            let expected = if passes { "a=1" } else { "NoClusterFit" };
            assert_eq!(
                karmada(steady(&spec), &clusters),
                expected,
                "{of_cluster} {of_binding} {held}"
            );
            assert_eq!(eligible(&spec, &[&clusters[0]]).len(), usize::from(passes));
        }
    }
}

#[test]
fn room_is_estimated_by_models_or_else_by_the_summary() {
    let summary = |patch| json!({"status": {"resourceSummary": patch}});
    let ungraded = || json!({"spec": {"resourceModels": []}});
    let usual = || json!({"cpu": "1500m", "memory": "2Gi"});
    for (patch, request, expected) in [
        (json!({}), usual(), 4),
        (json!({}), json!({"cpu": "1m"}), 200),
        (summary(json!({"allocatable": {"pods": 999}})), json!({"cpu": "1m"}), 330),
        (json!({}), json!({"cpu": 1, "example.com/gpu": 1}), 0),
        (json!({}), json!({"cpu": 1, "example.com/gpu": 0, "storage": 1}), 9),
        (summary(json!({"allocated": {"cpu": 16}})), usual(), 4),
        (summary(json!({"allocating": {"pods": 197}})), usual(), 3),
        (summary(json!({"allocatableModelings": [{"grade": 7, "count": 9}]})), usual(), 0),
        (summary(json!({"allocatableModelings": [{"grade": 3, "count": -1}]})), usual(), 6),
        (ungraded(), usual(), 6),
        (ungraded(), json!({"example.com/gpu": 1}), 3),
        (ungraded(), json!({"example.com/tpu": 1}), 0),
        (summary(json!({"allocated": {"pods": 300}})), json!({}), 0),
        (summary(Value::Null), json!({}), 0),
    ] {
        let cluster = graded("a").with(patch.clone());
        assert_eq!(
            free(&cluster, request.clone(), Dialect::Karmada),
            expected,
            "{patch} {request}"
        );
    }
}

#[test]
fn holders_give_way_only_when_the_replicas_do_not_fit() {
    let clusters = fleet(&[("a", 3), ("b", 2), ("c", 9), ("d", 6)]);
    for (replicas, strategy, bounds, expected) in [
        (7, dynamic(), (1, 2), "a=4 b=3"),
        (13, dynamic(), (1, 2), "a=4 c=9"),
        (15, dynamic(), (1, 2), "c=9 d=6"),
        (16, dynamic(), (1, 2), "SchedulerError"),
        (16, duplicated(), (1, 3), "a=16 b=16 c=16"),
        (1, duplicated(), (5, 5), "SchedulerError"),
        (1, duplicated(), (1, 0), "SchedulerError"),
        (4, json!({}), (1, 1), "a=1 b=1 c=1 d=1"),
        (4, weights(&[("c", 1), ("d", 1)]), (1, 1), "c=2 d=2"),
        (4, weights(&[]), (1, 1), "a=4"),
    ] {
        let spec =
            binding(replicas, strategy, "a=1 b=1").with(spread(&[("cluster", bounds.0, bounds.1)]));
        assert_eq!(karmada(steady(&spec), &clusters), expected, "{}", json!(spec));
    }
}

#[test]
fn regions_are_chosen_by_merit() {
    let clusters = [("e1", 8, "east"), ("e2", 2, "east"), ("w1", 6, "west"), ("n1", 3, "north")]
        .map(|(name, pods, region)| cluster(name, pods).with(json!({"spec": {"region": region}})));
    for (replicas, held, constraints, expected) in [
        (10, "", &[("region", 2, 2), ("cluster", 2, 3)][..], "e1=5 e2=1 w1=4"),
        (10, "", &[("region", 2, 2)], "e1=6 w1=4"),
        (6, "n1=1", &[("region", 1, 3)], "e1=6"),
        (4, "n1=1", &[("region", 1, 3)], "n1=4"),
        (19, "", &[("region", 1, 3), ("cluster", 4, 4)], "e1=8 e2=2 n1=3 w1=6"),
        (9, "", &[("region", 1, 3)], "Unschedulable"),
        (1, "", &[("region", 1, 2), ("cluster", 4, 4)], "SchedulerError"),
        (1, "", &[("region", 4, 4)], "SchedulerError"),
    ] {
        let spec = binding(replicas, dynamic(), held).with(spread(constraints));
        assert_eq!(karmada(steady(&spec), &clusters), expected, "{replicas} {constraints:?}");
    }
}

/// There are 10²⁹ such choices, so this ends only if they are not tried one by one.
#[test]
fn half_of_a_hundred_regions_are_chosen_from_a_thousand_clusters() {
    let clusters: Vec<_> = (0..1000)
        .map(|index| {
            let region = json!({"spec": {"region": format!("r{}", index % 100)}});
            cluster(&format!("c{index:03}"), index % 100).with(region)
        })
        .collect();
    let constraints = spread(&[("region", 50, 50), ("cluster", 500, 500)]);
    let spec = binding(50, duplicated(), "").with(constraints);
    let decision = run(steady(&spec), &clusters, Dialect::Karmada).unwrap();
    let roomy = (0..1000).filter(|index| index % 100 >= 50).map(|index| format!("c{index:03}"));
    assert!(decision.clusters.into_iter().map(|target| target.name).eq(roomy));
}

#[test]
fn groups_are_tried_from_the_current_one_onwards() {
    let clusters = fleet(&[("a", 2), ("b", 5), ("c", 9)]);
    let order = groups(&[("first", &["a"]), ("gone", &["x"]), ("third", &["b"])]);
    for (replicas, current_term, expected) in [
        (2, None, Ok("first")),
        (2, Some("renamed"), Ok("first")),
        (2, Some("gone"), Ok("third")),
        (3, None, Ok("third")),
        (6, None, Err("Unschedulable")),
        (6, Some("gone"), Err("NoClusterFit")),
    ] {
        let spec = binding(replicas, dynamic(), "").with(order.clone());
        let result = run(Request { current_term, ..fresh(&spec) }, &clusters, Dialect::Karmada);
        let term = result.as_ref().map(|decision| decision.term.as_deref().unwrap());
        assert_eq!(term.map_err(Failure::reason), expected, "{replicas} from {current_term:?}");
    }
    let spec = binding(1, dynamic(), "").with(order);
    let all: Vec<_> = clusters.iter().collect();
    assert_eq!(eligible(&spec, &all), &all[..2]);
}

#[test]
fn overflow_takes_only_what_the_group_has_no_room_for() {
    let clusters = fleet(&[("a", 2), ("b", 50)]);
    let overflow = json!({"placement": {"clusterAffinities": [{
        "affinityName": "own",
        "clusterNames": ["a"],
        "overflowAffinities": [{"affinityName": "rented", "clusterNames": ["b"]}],
    }]}});
    for (replicas, expected) in [(8, "a=6 b=2"), (5, "a=5"), (60, "Unschedulable"), (0, "a=0")] {
        let spec = binding(replicas, dynamic(), "a=4 b=3").with(overflow.clone());
        assert_eq!(karmada(steady(&spec), &clusters), expected);
    }
}

#[test]
fn a_failure_names_each_cluster_s_reason() {
    let mut clusters = fleet(&[("d", 1), ("c", 1), ("b", 1)]);
    clusters.push(cluster("a", 9).with(tainted("NoSchedule")));
    let spec = binding(3, dynamic(), "").with(groups(&[("main", &["a", "b"]), ("spare", &["x"])]));
    assert_eq!(
        run(steady(&spec), &clusters, Dialect::Karmada).unwrap_err().to_string(),
        "group main: there is room for 1 of 3 replicas (a: untolerated taint repair:NoSchedule; \
         b: room for 1; c, d: outside the cluster affinity); \
         group spare: no cluster fits (a, b, c, and 1 more: outside the cluster affinity)"
    );
    let failure = run(steady(&binding(3, dynamic(), "")), &[], Dialect::Karmada).unwrap_err();
    assert_eq!(failure.to_string(), "no cluster fits (there are none)");
}

#[test]
fn a_failure_stays_short_in_a_large_fleet() {
    let clusters: Vec<_> =
        (0..1000).map(|index| cluster(&format!("c{index}"), index / 4)).collect();
    let spec = binding(i32::MAX, dynamic(), "").with(groups(&[("any", &[][..]); 20]));
    let message = run(steady(&spec), &clusters, Dialect::Karmada).unwrap_err().to_string();
    assert!(message.len() < 1000 && message.ends_with("; and 17 more"), "{message}");
}
