//! Where the safeguards depart from Karmada.

use super::*;

fn troubles() -> [Value; 5] {
    let health = |conditions| json!({"status": {"conditions": conditions}});
    [
        tainted("NoSchedule"),
        tainted("NoExecute"),
        health(ready("False")),
        health(ready("Unknown")),
        health(json!([])),
    ]
}

fn reserving(cluster: &str, resources: Value) -> BTreeMap<String, Reserved> {
    [(cluster.into(), from_value::<Resources>(resources).unwrap().into())].into()
}

#[test]
fn a_troubled_holder_keeps_its_share_and_growth_goes_elsewhere() {
    for trouble in troubles() {
        let clusters = [cluster("a", 20).with(trouble.clone()), cluster("b", 20)];
        for (replicas, strategy, by_karmada, by_us) in [
            (10, json!({}), "a=5 b=5", "a=3 b=7"),
            (10, weights(&[("a", 9), ("b", 1)]), "a=9 b=1", "a=3 b=7"),
            (10, dynamic(), "a=5 b=5", "a=3 b=7"),
            (10, aggregated(), "a=7 b=3", "a=3 b=7"),
            (10, duplicated(), "a=10 b=10", "a=3 b=10"),
            (6, dynamic(), "a=3 b=3", "a=3 b=3"),
            (4, json!({}), "a=2 b=2", "a=2 b=2"),
            (2, duplicated(), "a=2 b=2", "a=2 b=2"),
            (0, duplicated(), "a=0 b=0", "a=0 b=0"),
            (27, dynamic(), "a=14 b=13", "Unschedulable"),
            (4, weights(&[("a", 1)]), "a=4", "Unschedulable"),
        ] {
            let spec = binding(replicas, strategy, "a=3 b=3");
            let case = format!("{trouble} {}", json!(spec));
            assert_eq!(placed(steady(&spec), &clusters, Dialect::Karmada), by_karmada, "{case}");
            assert_eq!(placed(steady(&spec), &clusters, safeguarded()), by_us, "{case}");
        }
    }
}

#[test]
fn a_troubled_cluster_gets_no_first_replica() {
    for trouble in troubles() {
        let clusters = [cluster("a", 20).with(trouble), cluster("b", 20)];
        for held in ["", "a=0"] {
            let spec = binding(4, duplicated(), held);
            assert_eq!(placed(steady(&spec), &clusters, safeguarded()), "b=4");
            assert!(run(steady(&spec), &clusters[..1], safeguarded()).is_err());
        }
    }
}

#[test]
fn a_toleration_lifts_a_taint_but_does_not_feed_a_holder_that_is_down() {
    let tolerant = json!({"placement": {"clusterTolerations": [{"operator": "Exists"}]}});
    let [taint, _, down, ..] = troubles();
    for (trouble, held, expected) in
        [(&taint, "a=1", "a=3 b=3"), (&down, "a=1", "a=1 b=5"), (&down, "", "a=3 b=3")]
    {
        let clusters = [cluster("a", 20).with(trouble.clone()), cluster("b", 20)];
        let spec = binding(6, json!({}), held).with(tolerant.clone());
        assert_eq!(placed(steady(&spec), &clusters, safeguarded()), expected);
    }
}

#[test]
fn a_rebalance_moves_replicas_off_a_frozen_holder_and_says_that_it_is_frozen() {
    let clusters =
        [cluster("a", 20).with(tainted("NoSchedule")), cluster("b", 20), cluster("c", 20)];
    let by_room = binding(12, dynamic(), "a=12");
    assert_eq!(placed(fresh(&by_room), &clusters, safeguarded()), "a=6 b=3 c=3");
    let spec = binding(12, json!({}), "a=12");
    assert_eq!(placed(fresh(&spec), &clusters, safeguarded()), "a=4 b=4 c=4");
    let decision = run(fresh(&spec), &clusters, safeguarded()).unwrap();
    assert_eq!(
        decision.verdicts[0].to_string(),
        "a: frozen at 12, untolerated taint repair:NoSchedule"
    );
}

#[test]
fn a_rebalance_returns_to_the_first_group_or_says_why_not() {
    let spec =
        binding(4, json!({}), "b=4").with(groups(&[("primary", &["a"]), ("backup", &["b"])]));
    let on_backup = |mode| Request { spec: &spec, mode, current_term: Some("backup") };
    let mut clusters = fleet(&[("a", 9), ("b", 9)]);
    assert_eq!(placed(on_backup(Mode::Fresh), &clusters, Dialect::Karmada), "b=4");
    assert_eq!(placed(on_backup(Mode::Steady), &clusters, safeguarded()), "b=4");
    assert_eq!(placed(on_backup(Mode::Fresh), &clusters, safeguarded()), "a=4");

    clusters[0] = clusters[0].with(tainted("NoExecute"));
    let decision = run(on_backup(Mode::Fresh), &clusters, safeguarded()).unwrap();
    assert_eq!((decision.term.as_deref(), &decision.clusters), (Some("backup"), &spec.clusters));
    assert_eq!(
        decision.skipped.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["group primary: no cluster fits (a: untolerated taint repair:NoExecute; \
          b: outside the cluster affinity)"]
    );
}

#[test]
fn free_room_is_the_lesser_of_the_models_and_the_unreserved_summary() {
    for (request, reserved, expected) in [
        (json!({"cpu": "1500m"}), json!({}), 6),
        (json!({"cpu": "2500m"}), json!({}), 2),
        (json!({"cpu": "1500m"}), json!({"cpu": 3, "pods": 2}), 4),
        (json!({"cpu": "1500m"}), json!({"cpu": 6, "pods": 4}), 2),
        (json!({"cpu": "1500m"}), json!({"cpu": 60, "pods": 40}), 0),
        (json!({"cpu": "1500m"}), json!({"pods": 199}), 1),
        (json!({"cpu": 1, "example.com/gpu": 1}), json!({}), 3),
        (json!({"cpu": 4, "example.com/gpu": 1}), json!({}), 2),
        (json!({"example.com/gpu": 1}), json!({"example.com/gpu": 2, "pods": 2}), 1),
        (json!({"example.com/tpu": 1}), json!({}), 0),
    ] {
        let promised = reserving("a", reserved.clone());
        let rules = with_reserved(&promised);
        assert_eq!(free(&graded("a"), request.clone(), rules), expected, "{request} {reserved}");
    }
}

#[test]
fn workloads_placed_between_two_reports_do_not_claim_the_same_room() {
    let clusters = fleet(&[("b", 10), ("c", 5)]);
    let spec = binding(1, dynamic(), "");
    let one_pod: Resources = from_value(json!({"pods": 1})).unwrap();
    let mut reserved = BTreeMap::<String, Reserved>::new();
    while let Ok(decision) = run(steady(&spec), &clusters, with_reserved(&reserved)) {
        let total = &mut reserved.entry(decision.clusters[0].name.clone()).or_default().total;
        total.add(&one_pod);
        assert!(total.get("pods").units() <= 10);
    }
    assert_eq!(["b", "c"].map(|name| reserved[name].total.get("pods").units()), [10, 5]);
}

#[test]
fn a_node_has_room_for_what_it_fits_whatever_its_grade() {
    let model = |grade, cpu: [&str; 2], memory: [&str; 2]| {
        let range = |name, [min, max]: [&str; 2]| json!({"name": name, "min": min, "max": max});
        json!({"grade": grade, "ranges": [range("cpu", cpu), range("memory", memory)]})
    };
    let models = [model(0, ["0", "1"], ["0", "4Gi"]), model(1, ["1", "1E"], ["4Gi", "1E"])];
    // Three nodes of 1800m each, with 3Gi in grade 0 and 7Gi in grade 1.
    for (grade, used, request, expected) in [
        (0, "0", json!({"cpu": "200m", "memory": "100Mi"}), 27),
        (0, "0", json!({"cpu": "1500m", "memory": "2Gi"}), 3),
        (0, "0", json!({"cpu": "2"}), 0),
        (0, "0", json!({"memory": "3500Mi"}), 0),
        (0, "3", json!({"cpu": "1500m"}), 1),
        (0, "5", json!({"cpu": "500m"}), 0),
        (1, "0", json!({"cpu": "1700m", "memory": "6Gi"}), 3),
        (1, "0", json!({"memory": "8Gi"}), 0),
    ] {
        let memory = ["9Gi", "21Gi"][grade];
        let small = cluster("a", 300).with(json!({
            "spec": {"resourceModels": models},
            "status": {"resourceSummary": {
                "allocatable": {"cpu": "5400m", "memory": memory},
                "allocated": {"cpu": used},
                "allocatableModelings": [{"grade": grade, "count": 3}],
            }},
        }));
        assert_eq!(
            free(&small, request.clone(), safeguarded()),
            expected,
            "{grade} {used} {request}"
        );
        assert_eq!(free(&small, request, Dialect::Karmada), 0);
    }
}

#[test]
fn a_minimum_of_groups_needs_no_maximum() {
    let within = |name, region| cluster(name, 9).with(json!({"spec": {"region": region}}));
    let clusters = [within("a", "east"), within("b", "east"), within("c", "west")];
    for (constraints, expected) in [
        (vec![("cluster", 2, 0)], "a=1 b=1 c=1"),
        (vec![("cluster", 4, 0)], "SchedulerError"),
        (vec![("region", 2, 0)], "a=1 c=1"),
        (vec![("region", 2, 0), ("cluster", 3, 0)], "a=1 b=1 c=1"),
        (vec![("region", 2, 0), ("cluster", 2, 2)], "a=1 c=1"),
        (vec![("region", 3, 0)], "SchedulerError"),
    ] {
        let spec = binding(1, duplicated(), "").with(spread(&constraints));
        assert_eq!(placed(steady(&spec), &clusters, safeguarded()), expected, "{constraints:?}");
        assert!(run(steady(&spec), &clusters, Dialect::Karmada).is_err());
    }
}

#[test]
fn the_pending_pods_that_an_agent_reports_take_no_room() {
    let pulled = cluster("a", 8).with(json!({
        "spec": {"syncMode": "Pull"},
        "status": {"resourceSummary": {"allocating": {"cpu": 500, "pods": 1}}},
    }));
    let room = |rules| free(&pulled, json!({"cpu": 1}), rules);
    assert_eq!([room(Dialect::Karmada), room(safeguarded())], [0, 8]);
}
