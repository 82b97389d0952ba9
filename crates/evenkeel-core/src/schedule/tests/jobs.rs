//! Jobs with several shapes of pod.

use super::*;

/// One manager of 6 cores, and workers of 2.
fn job(workers: i32, strategy: Value) -> BindingSpec {
    let part = |name: &str, replicas: i32, cpu: i32| json!({"name": name, "replicas": replicas, "replicaRequirements": {"resourceRequest": {"cpu": cpu}}});
    binding(0, strategy, "")
        .with(json!({"components": [part("workers", workers, 2), part("manager", 1, 6)]}))
}

/// `a` has the most cores, but no node for the manager.
fn members() -> [Cluster; 3] {
    [
        with_nodes("a", json!(vec![json!({"cpu": 4}); 20])),
        with_nodes("b", json!([{"cpu": 7}, {"cpu": 7}])),
        with_nodes("c", json!([{"cpu": 8}, {"cpu": 8}])),
    ]
}

fn placed_in(cluster: &str, spec: BindingSpec, workers: i32) -> BindingSpec {
    let components =
        json!([{"name": "workers", "replicas": workers}, {"name": "manager", "replicas": 1}]);
    spec.with(json!({"clusters": [{"name": cluster, "components": components}]}))
}

#[test]
fn a_job_goes_whole_to_one_cluster_that_fits_every_pod() {
    let one = spread(&[("cluster", 1, 1)]);
    for spec in
        [job(4, dynamic()), job(4, aggregated()), job(4, json!({})), job(4, duplicated()).with(one)]
    {
        let decision = run(steady(&spec), &members(), safeguarded()).unwrap();
        assert_eq!(decision.clusters, placed_in("c", spec, 4).clusters);
    }
    assert_eq!(
        placed(
            steady(&job(3, weights(&[("a", 9), ("b", 2), ("c", 1)]))),
            &members(),
            safeguarded()
        ),
        "b=0"
    );
    assert_eq!(placed(steady(&job(6, dynamic())), &members(), safeguarded()), "Unschedulable");
    assert_eq!(placed(steady(&job(6, duplicated())), &members(), safeguarded()), "a=0 b=0 c=0");
}

#[test]
fn a_job_stays_where_it_is_however_full_that_cluster_has_become() {
    let spec = placed_in("a", job(4, dynamic()), 4);
    assert_eq!(
        [steady(&spec), fresh(&spec)].map(|it| placed(it, &members(), safeguarded())),
        ["a=0", "a=0"]
    );
}

#[test]
fn only_the_added_pods_must_fit_and_only_a_rebalance_moves_a_job_that_has_outgrown_its_cluster() {
    let summary = json!({"allocatable": {"cpu": 18}, "allocated": {"cpu": 14}});
    let busy =
        with_nodes("a", json!([{"cpu": 4}])).with(json!({"status": {"resourceSummary": summary}}));
    let clusters = [busy, with_nodes("b", json!([{"cpu": 32}]))];
    for (workers, expected) in [(1, ["a=0", "a=0"]), (6, ["a=0", "a=0"]), (7, ["Outgrown", "b=0"])]
    {
        let spec = placed_in("a", job(workers, dynamic()), 4);
        assert_eq!(
            [steady(&spec), fresh(&spec)].map(|it| placed(it, &clusters, safeguarded())),
            expected
        );
    }
}

#[test]
fn a_job_whose_pods_do_not_exist_yet_cannot_grow_past_its_whole_cluster() {
    for (workers, expected) in [(5, "c=0"), (6, "Outgrown")] {
        let spec = placed_in("c", job(workers, dynamic()), 4);
        assert_eq!(placed(steady(&spec), &members(), safeguarded()), expected);
    }
}

#[test]
fn an_outgrown_job_tries_no_further_group_and_a_renamed_component_is_no_growth() {
    let clusters = [with_nodes("a", json!([{"cpu": 1}])), with_nodes("b", json!([{"cpu": 32}]))];
    let grown = placed_in("a", job(5, dynamic()), 4)
        .with(groups(&[("primary", &["a"]), ("backup", &["b"])]));
    assert_eq!(placed(steady(&grown), &clusters, safeguarded()), "Outgrown");
    let mut renamed = placed_in("a", job(4, dynamic()), 4);
    renamed.components[0].name = "crew".into();
    assert_eq!(placed(steady(&renamed), &clusters, safeguarded()), "a=0");
}

#[test]
fn the_pods_that_a_job_loses_make_no_room_for_needier_ones() {
    let clusters = [with_nodes("a", json!([{"cpu": 1}]))];
    for (request, keeps_old, expected) in [
        (json!({"cpu": "1m"}), true, "a=0"),
        (json!({"cpu": "64"}), true, "Outgrown"),
        (json!({"example.com/gpu": "1"}), true, "Outgrown"),
        (json!({"example.com/gpu": "1"}), false, "Outgrown"),
    ] {
        let mut spec = placed_in("a", job(0, dynamic()), 4);
        let needs = json!({"resourceRequest": request});
        let added = json!({"name": "new", "replicas": 4, "replicaRequirements": needs});
        spec.components.retain(|it| keeps_old || it.replicas > 0);
        spec.components.push(serde_json::from_value(added).unwrap());
        assert_eq!(placed(steady(&spec), &clusters, safeguarded()), expected, "{request}");
    }
}
