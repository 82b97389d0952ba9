//! Room by node and by quota.

use super::*;
use crate::testing::typed;

fn asking(replicas: i32, strategy: Value, cpu: &str, claim: Value) -> BindingSpec {
    let requirements = json!({"resourceRequest": {"cpu": cpu}, "nodeClaim": claim});
    binding(replicas, strategy, "")
        .with(json!({"replicaRequirements": requirements, "resource": {"namespace": "shop"}}))
}

fn on_ssd() -> Value {
    json!({"nodeSelector": {"disk": "ssd"}})
}

/// Only `b` has a node with an SSD.
fn three() -> [Cluster; 3] {
    [("a", "hdd"), ("b", "ssd"), ("c", "hdd")].map(|(name, disk)| {
        with_nodes(name, json!([{"cpu": 8, "labels": {"disk": disk}}, {"cpu": 8}]))
    })
}

/// What is said of one cluster.
fn verdict(
    cluster: &Cluster,
    spec: &BindingSpec,
    notes: Value,
    reserved: &[(&BindingSpec, i64)],
) -> String {
    let mut promised = Reserved::default();
    for (other, replicas) in reserved {
        promised.add(Units::of(other, &PodNotes::default()).within("a"), *replicas);
    }
    let (reserved, notes) = (&[("a".into(), promised)].into(), &typed(notes));
    let rules = Dialect::Safeguarded(Safeguards { reserved, notes, barred: &BTreeMap::new() });
    let verdicts = run(steady(spec), std::slice::from_ref(cluster), rules)
        .map_or_else(|mut failure| failure.attempts.remove(0).verdicts, |it| it.verdicts);
    verdicts[0].standing.to_string()
}

#[test]
fn pods_go_only_where_a_node_suits_them_whatever_the_strategy() {
    for strategy in [dynamic(), aggregated(), weights(&[("a", 1), ("b", 1), ("c", 1)]), json!({})] {
        let spec = asking(6, strategy, "1", on_ssd());
        assert_eq!(placed(steady(&spec), &three(), safeguarded()), "b=6");
    }
    let spec = asking(6, dynamic(), "1", on_ssd());
    assert_eq!(placed(steady(&spec), &three(), Dialect::Karmada), "a=2 b=2 c=2");
}

#[test]
fn static_weights_wait_for_room_and_stand_if_no_weighted_cluster_suits() {
    let nowhere = json!({"nodeSelector": {"disk": "tape"}});
    for (spec, expected) in [
        (asking(30, weights(&[("a", 2), ("b", 1)]), "5", json!({})), "a=20 b=10"),
        (asking(6, json!({}), "1", nowhere), "a=2 b=2 c=2"),
        (asking(6, weights(&[("a", 1), ("c", 1)]), "1", on_ssd()), "a=3 c=3"),
    ] {
        assert_eq!(placed(steady(&spec), &three(), safeguarded()), expected);
    }
}

#[test]
fn an_unsuited_holder_keeps_its_share_until_a_rebalance() {
    let held = binding(6, json!({}), "a=2 b=2 c=2").clusters;
    let spec = BindingSpec { clusters: held, ..asking(9, json!({}), "1", on_ssd()) };
    assert_eq!(placed(steady(&spec), &three(), safeguarded()), "a=2 b=5 c=2");
    assert_eq!(placed(fresh(&spec), &three(), safeguarded()), "b=9");
}

#[test]
fn a_node_counts_as_kubernetes_would_count_it() {
    let taint = |key: &str| json!([{"key": key, "value": "yes", "effect": "NoSchedule"}]);
    let cluster = with_nodes(
        "a",
        json!([
            {"cpu": 1, "labels": {"disk": "ssd", "cores": "1"}},
            {"cpu": 2, "labels": {"disk": "hdd", "cores": "2"}},
            {"cpu": 4},
            {"cpu": 8, "taints": taint("dedicated")},
            {"cpu": 16, "cordoned": true},
        ]),
    );
    let either = |terms: &[Value]| {
        let terms: Vec<_> = terms.iter().map(|it| json!({"matchExpressions": it})).collect();
        json!({"hardNodeAffinity": {"nodeSelectorTerms": terms}})
    };
    let test = |key: &str, operator: &str, values: &[&str]| json!([{"key": key, "operator": operator, "values": values}]);
    for (claim, expected) in [
        (json!({}), 7),
        (on_ssd(), 1),
        (json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]}), 15),
        (json!({"tolerations": [{"key": "dedicated", "value": "no"}]}), 7),
        (either(&[test("disk", "In", &["hdd", "ssd"])]), 3),
        (either(&[test("disk", "NotIn", &["hdd"])]), 5),
        (either(&[test("disk", "Exists", &[])]), 3),
        (either(&[test("disk", "DoesNotExist", &[])]), 4),
        (either(&[test("cores", "Gt", &["1"])]), 2),
        (either(&[test("cores", "Lt", &["2"]), test("disk", "DoesNotExist", &[])]), 5),
    ] {
        let said = verdict(&cluster, &asking(1, dynamic(), "1", claim.clone()), json!({}), &[]);
        assert_eq!(said, format!("room for {expected} node by node"), "{claim}");
    }
    for (cpu, claim) in [("1", either(&[json!([])])), ("17", json!({}))] {
        let said = verdict(&cluster, &asking(1, dynamic(), cpu, claim), json!({}), &[]);
        assert_eq!(said, "room for 0 as no node suits its pods");
    }
}

#[test]
fn a_label_of_many_values_still_tells_members_apart() {
    let racks = |first: usize| {
        json!(Vec::from_iter(
            (first..first + 60)
                .map(|rack| json!({"cpu": 1, "labels": {"rack": format!("r{rack}")}}))
        ))
    };
    let clusters = [with_nodes("a", racks(0)), with_nodes("b", racks(60))];
    let spec = asking(1, dynamic(), "1", json!({"nodeSelector": {"rack": "r61"}}));
    assert_eq!(placed(steady(&spec), &clusters, safeguarded()), "b=1");
}

#[test]
fn a_device_is_looked_for_and_its_taint_is_taken_as_tolerated() {
    let taints = json!([{"key": "example.com/gpu", "effect": "NoSchedule"}]);
    let clusters = [
        with_nodes("a", json!([{"cpu": 64}])),
        with_nodes("b", json!([{"cpu": 4, "gpu": 2, "taints": taints}])),
    ];
    for strategy in [dynamic(), json!({})] {
        let spec = binding(2, strategy, "").with(requests(json!({"example.com/gpu": 1})));
        assert_eq!(placed(steady(&spec), &clusters, safeguarded()), "b=2");
    }
}

#[test]
fn pods_that_shun_each_other_get_a_node_each() {
    let cluster = with_nodes("a", json!([{"cpu": 8}, {"cpu": 8}, {"cpu": 8}]));
    let mut spec = asking(1, dynamic(), "1", json!({}));
    let apart = || json!({"onePerNode": true});
    assert_eq!(verdict(&cluster, &spec, apart(), &[]), "room for 3 at one to a node");
    spec.clusters = binding(2, dynamic(), "a=2").clusters;
    assert_eq!(
        verdict(&cluster, &spec, apart(), &[]),
        "holds 2 with room for 1 more at one to a node"
    );
}

#[test]
fn promised_pods_take_the_nodes_that_they_will_get() {
    let cluster =
        with_nodes("a", json!([{"cpu": 8, "labels": {"disk": "ssd"}}, {"cpu": 8}, {"cpu": 8}]));
    let [picky, small, large] = [("2", on_ssd()), ("1", json!({})), ("5", json!({}))]
        .map(|(cpu, claim)| asking(1, dynamic(), cpu, claim));
    for (spec, reserved, expected) in [
        (&picky, (&picky, 3), "room for 1 node by node"),
        (&large, (&large, 2), "room for 1 node by node"),
        (&large, (&small, 9), "room for 3"),
        (&large, (&small, 11), "room for 1 node by node"),
        (&picky, (&small, 1000), "room for 0"),
    ] {
        assert_eq!(verdict(&cluster, spec, json!({}), &[reserved]), expected);
    }
}

#[test]
fn an_override_changes_which_nodes_count_in_its_clusters() {
    let on_hdd = json!({"requirements": {"resourceRequest": {"cpu": 2}, "nodeClaim": {"nodeSelector": {"disk": "hdd"}}}});
    let notes = |cluster: &str| json!({"overridden": [{"clusters": [cluster], "pods": on_hdd}]});
    let (cluster, spec) = (&three()[0], asking(1, dynamic(), "1", on_ssd()));
    assert_eq!(verdict(cluster, &spec, notes("a"), &[]), "room for 4 node by node");
    assert_eq!(verdict(cluster, &spec, notes("c"), &[]), "room for 0 as no node suits its pods");
}

#[test]
fn a_member_with_no_nodes_has_the_room_that_it_declares() {
    let pool = json!({"labels": {"disk": "ssd"}, "allocatable": {"cpu": "3500m"}, "maxNodes": 4});
    let cluster = surveyed(cluster("a", 0).with(json!({"spec": {"nodePools": [pool]}})), json!([]));
    assert_eq!(
        verdict(&cluster, &asking(1, dynamic(), "1", on_ssd()), json!({}), &[]),
        "room for 12 node by node"
    );
}

#[test]
fn the_namespaces_quotas_cap_the_room() {
    let urgent = json!([{"key": "PriorityClass", "operator": "In", "values": ["urgent"]}]);
    let spec = asking(1, dynamic(), "500m", json!({}));
    let elsewhere = spec.with(json!({"resource": {"namespace": "other"}}));
    let prioritized = spec.with(json!({"replicaRequirements": {"priorityClassName": "urgent"}}));
    for (quota, spec, reserved, expected) in [
        (json!({"left": {"requests.cpu": "1700m"}}), &spec, None, Some(3)),
        (json!({"left": {"requests.cpu": "1700m"}}), &spec, Some(&spec), Some(1)),
        (json!({"left": {"requests.cpu": "1700m"}}), &spec, Some(&elsewhere), Some(3)),
        (json!({"left": {"requests.cpu": "1700m"}}), &elsewhere, None, None),
        (json!({"left": {"limits.cpu": 5, "pods": 9}}), &spec, None, Some(2)),
        (json!({"left": {"requests.memory": 0, "pods": 9}}), &spec, None, Some(9)),
        (json!({"left": {"pods": 0}, "scopes": urgent}), &spec, None, None),
        (json!({"left": {"pods": 0}, "scopes": urgent}), &prioritized, None, Some(0)),
        (
            json!({"left": {"pods": 0}, "scopes": [{"key": "BestEffort", "operator": "Exists"}]}),
            &spec,
            None,
            None,
        ),
    ] {
        let mut cluster = with_nodes("a", json!([{"cpu": 8}]));
        cluster.status.quotas = vec![evenkeel_api::QuotaRoom {
            namespace: "shop".into(),
            name: "cap".into(),
            ..typed(quota.clone())
        }];
        let reserved = Vec::from_iter(reserved.map(|other| (other, 2)));
        let expected = expected
            .map_or("room for 16".into(), |it| format!("room for {it} under the quota cap"));
        assert_eq!(
            verdict(&cluster, spec, json!({"limits": {"cpu": 2}}), &reserved),
            expected,
            "{quota}"
        );
    }
}

#[test]
fn a_member_that_publishes_no_classes_is_counted_by_its_totals_beside_those_that_do() {
    let clusters = [
        cluster("a", 4),
        with_nodes("b", json!([{"cpu": 8, "labels": {"disk": "ssd"}}, {"cpu": 64}])),
    ];
    assert_eq!(
        placed(steady(&asking(6, dynamic(), "1", on_ssd())), &clusters, safeguarded()),
        "a=2 b=4"
    );
}
