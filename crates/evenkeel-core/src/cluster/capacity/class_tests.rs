use evenkeel_api::{NodeClass, ObjectKey};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::testing::{at, typed};

fn node(labels: Value) -> Offer {
    let allocatable = typed(json!({"cpu": 8, "memory": "32Gi", "pods": 110}));
    Offer { allocatable, labels: typed(labels), ready: true, ..Offer::default() }
}

fn tainted(key: &str, value: &str, effect: &str) -> Offer {
    let taints = typed(json!([{"key": key, "value": value, "effect": effect}]));
    Offer { taints, ..node(json!({})) }
}

fn tally(nodes: impl IntoIterator<Item = Offer>) -> NodeTally {
    let mut tally = NodeTally::default();
    for (number, node) in nodes.into_iter().enumerate() {
        tally.put(&format!("n{number}"), node);
    }
    tally
}

/// `used` has the millicores that the pods of each node request.
fn classes(nodes: &NodeTally, used: &[i64], pools: Value) -> NodeClasses {
    let mut pods = PodTally::default();
    for (number, millis) in used.iter().enumerate() {
        let container =
            json!({"name": "c", "resources": {"requests": {"cpu": format!("{millis}m")}}});
        let pod = typed(json!({"nodeName": format!("n{number}"), "containers": [container]}));
        pods.put(number, &pod, &[], at(0));
    }
    let declared = Declared { pools: typed(pools), ..Declared::default() };
    Capacity::of(nodes, &pods, &declared, at(0)).classes
}

fn open_nodes(class: &NodeClass) -> i32 {
    class.room.iter().map(|group| group.nodes).sum()
}

#[test]
fn a_small_member_is_published_exactly() {
    let disks = ["ssd", "hdd", "ssd"].map(|disk| node(json!({"os": "linux", "disk": disk})));
    let size = json!([8000, 32_i64 << 30, 110]);
    let free = |cpu: i64| json!({"nodes": 1, "free": [cpu, 32_i64 << 30, 109]});
    assert_eq!(
        json!(classes(&tally(disks), &[500, 1000, 9000], json!([]))),
        json!({"resources": ["cpu", "memory", "pods"], "labels": {"os": "linux"}, "classes": [
            {"nodes": 2, "labels": {"disk": "ssd"}, "size": size, "room": [free(7500), free(0)]},
            {"nodes": 1, "labels": {"disk": "hdd"}, "size": size, "room": [free(7000)]},
        ]})
    );
}

#[test]
fn a_node_that_is_out_of_service_keeps_its_class_and_offers_nothing() {
    let nodes = tally([
        tainted("soft", "", "PreferNoSchedule"),
        Offer { cordoned: true, ..node(json!({})) },
        Offer { ready: false, ..node(json!({})) },
        tainted("node.kubernetes.io/disk-pressure", "", "NoSchedule"),
        tainted("ToBeDeletedByClusterAutoscaler", "1700000000", "NoSchedule"),
        tainted("dedicated", "db", "NoExecute"),
    ]);
    let published = classes(&nodes, &[], json!([])).classes;
    let shapes: Vec<_> =
        published.iter().map(|it| (it.nodes, open_nodes(it), it.taints.len())).collect();
    assert_eq!(shapes, [(5, 1, 0), (1, 1, 1)]);
}

#[test]
fn five_thousand_nodes_take_a_few_kilobytes() {
    let nodes = tally((0..5000).map(|number| {
        let mut node = node(json!({
            "kubernetes.io/hostname": format!("ip-10-0-{number}.internal"),
            "kubernetes.io/os": "linux",
            "topology.kubernetes.io/zone": format!("zone-{}", number % 3),
            "pool": format!("pool-{}", number % 40),
            format!("own-{number}"): "yes",
        }));
        node.taints = tainted("team", &(number % 8).to_string(), "NoSchedule").taints;
        node
    }));
    let used: Vec<_> = (0..5000).map(|number| number * 7919 % 8000).collect();
    let published = classes(&nodes, &used, json!([]));
    assert!(json!(published).to_string().len() < 20 << 10);
    assert_eq!(published.classes.iter().map(open_nodes).sum::<i32>(), 5000);
    assert_eq!(published.unlisted_labels, ["kubernetes.io/hostname", "*"]);
    assert!(published.classes.iter().all(|class| class.mixed_labels["pool"].len() == 5));
}

#[test]
fn a_pool_offers_the_nodes_that_it_has_yet_to_add() {
    let nodes = tally(["gpu", "gpu", "web"].map(|pool| node(json!({"pool": pool}))));
    let pool = |name: &str, most: i32| json!({"labels": {"pool": name}, "allocatable": {"cpu": 4, "example.com/gpu": 1}, "maxNodes": most});
    let published = classes(&nodes, &[], json!([pool("gpu", 5), pool("web", 1)]));
    assert_eq!(published.resources, ["cpu", "memory", "pods", "example.com/gpu"]);
    let addable: Vec<_> =
        published.classes.iter().filter(|it| it.addable).map(|it| json!(it.room)).collect();
    assert_eq!(addable, [json!([{"nodes": 3, "free": [4000, 0, 110, 1]}])]);
}

#[test]
fn a_pool_does_not_offer_the_nodes_that_it_is_adding_for_waiting_pods() {
    let pools =
        typed(json!([{"labels": {"pool": "big"}, "allocatable": {"cpu": 4}, "maxNodes": 9}]));
    let (declared, mut pods) = (Declared { pools, ..Declared::default() }, PodTally::default());
    let refused =
        [typed(json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}))];
    for (number, (pool, cpu)) in
        [("big", 3), ("big", 3), ("big", 5), ("other", 3)].into_iter().enumerate()
    {
        let container = json!({"name": "c", "resources": {"requests": {"cpu": cpu.to_string()}}});
        pods.put(
            number,
            &typed(json!({"nodeSelector": {"pool": pool}, "containers": [container]})),
            &refused,
            at(0),
        );
    }
    let offered =
        |second| Capacity::of(&tally([]), &pods, &declared, at(second)).classes.classes[0].nodes;
    assert_eq!([offered(60), offered(3600)], [7, 9]);
}

#[test]
fn a_heartbeat_is_no_change_and_a_label_goes_with_its_last_node() {
    let mut nodes = NodeTally::default();
    let changes = [("a", "1"), ("a", "1"), ("b", "1"), ("a", "2"), ("b", "3")]
        .map(|(name, rack)| nodes.put(name, node(json!({"os": "linux", "rack": rack}))));
    assert_eq!((changes, nodes.distinct_labels()), ([true, false, true, true, true], 3));
    ["a", "b"].iter().for_each(|name| nodes.remove(name));
    assert_eq!(nodes.distinct_labels(), 0);
}

#[test]
fn quotas_are_published_by_what_they_leave_for_pods() {
    let mut quotas = QuotaTally::default();
    let mut put = |name: &str, quota: Value| quotas.put(ObjectKey::new("shop", name), typed(quota));
    let hard = json!({"cpu": 4, "requests.cpu": 3, "limits.memory": "1Gi", "count/pods": 5, "services": 1});
    let spec = json!({"hard": hard, "scopes": ["NotTerminating"]});
    assert!(!put("objects", json!({"spec": {"hard": {"secrets": 9, "requests.storage": "1Gi"}}})));
    assert!(put("compute", json!({"spec": spec})));
    let used = json!({"cpu": 1, "requests.cpu": 1, "limits.memory": "2Gi"});
    assert!(!put("compute", json!({"spec": spec, "status": {"used": used}})));
    // A limit that has been raised counts only once the member enforces it.
    assert!(put(
        "compute",
        json!({"spec": spec, "status": {"used": used, "hard": {"count/pods": 4}}})
    ));
    assert_eq!(
        json!(quotas.room()),
        json!([{
            "namespace": "shop", "name": "compute",
            "scopes": [{"key": "NotTerminating", "operator": "Exists"}],
            "left": {"limits.memory": "0", "pods": "4", "requests.cpu": "2"},
        }])
    );
}

#[test]
fn of_too_many_quotas_the_fullest_are_published() {
    let mut quotas = QuotaTally::default();
    for used in 0..300 {
        let quota = json!({"spec": {"hard": {"pods": 300}}, "status": {"used": {"pods": used}}});
        quotas.put(ObjectKey::new(&format!("n{used:03}"), "cap"), typed(quota));
    }
    let room = quotas.room();
    assert_eq!((room.len(), room[0].namespace.as_str()), (quotas::MOST_QUOTAS, "n044"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn groups_tell_nearly_what_the_nodes_would(
        used in prop::collection::vec(0..8000_i64, 1..400),
        pools in 1..30_usize,
        request in 100..4000_i64,
    ) {
        let nodes = tally((0..used.len()).map(|it| tainted("pool", &(it % pools).to_string(), "NoSchedule")));
        let published = classes(&nodes, &used, json!([])).classes;
        let groups: Vec<_> = published.iter().flat_map(|class| &class.room).collect();
        prop_assert!(published.len() <= layout::MOST_CLASSES && groups.len() <= grouping::MOST_GROUPS);
        let most_free = used.iter().map(|used| 8000 - used).max();
        prop_assert_eq!(groups.iter().map(|it| it.free[0]).max(), most_free);

        let exact: i64 = used.iter().map(|used| (8000 - used) / request).sum();
        let told: i64 = groups.iter().map(|it| it.free[0] / request * i64::from(it.nodes)).sum();
        let allowed = if used.len() <= grouping::MOST_GROUPS { 0 } else { used.len() as i64 / 2 };
        prop_assert!((told - exact).abs() <= allowed, "{told} for {exact}");
    }
}
