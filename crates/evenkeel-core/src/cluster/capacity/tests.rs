use proptest::prelude::*;
use serde_json::{Value, from_value, json};

use super::*;
use crate::testing::at;

fn pod(node: &str, cpu: &str, memory: &str) -> PodSpec {
    let resources = json!({"requests": {"cpu": cpu, "memory": memory}});
    from_value(json!({"nodeName": node, "containers": [{"name": "c", "resources": resources}]}))
        .unwrap()
}

fn offer(cpu: &str, memory: &str, pods: u32) -> Offer {
    let allocatable = from_value(json!({"cpu": cpu, "memory": memory, "pods": pods})).unwrap();
    Offer { allocatable, ready: true, ..Offer::default() }
}

fn models() -> Vec<ResourceModel> {
    let model = |grade: i32, cpu: [&str; 2], memory: [&str; 2]| {
        json!({"grade": grade, "ranges": [{"name": "cpu", "min": cpu[0], "max": cpu[1]},
                                          {"name": "memory", "min": memory[0], "max": memory[1]}]})
    };
    from_value(json!([
        model(0, ["0", "1"], ["0", "4Gi"]),
        model(1, ["1", "2"], ["4Gi", "16Gi"]),
        model(2, ["2", "1E"], ["16Gi", "1E"]),
    ]))
    .unwrap()
}

fn status<K>(nodes: &NodeTally, pods: &PodTally<K>, models: &[ResourceModel]) -> Value {
    let mut status = ClusterStatus::default();
    Capacity::of(nodes, pods, &graded(models), at(0)).record(&mut status);
    json!(ClusterStatus { node_classes: None, ..status })
}

fn graded(models: &[ResourceModel]) -> Declared {
    Declared { models: models.to_vec(), ..Declared::default() }
}

#[test]
fn every_node_is_summed_and_pods_count_by_whether_they_have_one() {
    let (mut nodes, mut pods) = (NodeTally::default(), PodTally::default());
    nodes.put("a", offer("4", "8Gi", 10));
    nodes.put("b", Offer { ready: false, ..offer("2", "8Gi", 10) });
    nodes.put("gone", offer("64", "1Ti", 10));
    nodes.remove("gone");
    pods.put(1, &pod("a", "500m", "1Gi"), &[], at(0));
    pods.put(2, &pod("gone", "1", "1Gi"), &[], at(0));
    pods.put(3, &pod("", "3", "0"), &[], at(0));
    assert_eq!(
        status(&nodes, &pods, &[]),
        json!({
            "nodeSummary": {"totalNum": 2, "readyNum": 1},
            "resourceSummary": {
                "allocatable": {"cpu": "6", "memory": "16Gi", "pods": "20"},
                "allocated": {"cpu": "500m", "memory": "1Gi", "pods": "1"},
                "allocating": {"cpu": "3", "pods": "1"},
            },
        })
    );
}

#[test]
fn a_pod_without_a_node_takes_room_only_while_it_may_get_one() {
    let verdict = |reason| json!([{"type": "PodScheduled", "status": "False", "reason": reason}]);
    for (what, cpu, conditions, age, takes_room) in [
        ("new", "3", json!([]), 5, true),
        ("turned down", "3", verdict("Unschedulable"), 5, false),
        ("gated", "3", verdict("SchedulingGated"), 5, false),
        ("larger than every node", "5", json!([]), 5, false),
        ("no scheduler looks at it", "3", json!([]), 60, false),
    ] {
        let (mut nodes, mut pods) = (NodeTally::default(), PodTally::default());
        nodes.put("a", offer("4", "8Gi", 10));
        nodes.put("b", offer("4", "8Gi", 10));
        pods.put(1, &pod("", cpu, "0"), &[], at(0));
        pods.put(1, &pod("", cpu, "0"), &from_value::<Vec<_>>(conditions).unwrap(), at(0));
        let summary = Capacity::of(&nodes, &pods, &graded(&[]), at(age)).resources;
        assert_eq!(!summary.allocating.is_empty(), takes_room, "{what}");
    }
}

#[test]
fn a_node_is_graded_by_its_scarcest_free_resource() {
    for (what, node, expected) in [
        ("plenty of both", offer("3", "17Gi", 9), [0, 0, 1]),
        ("just short of CPU", offer("2999m", "17Gi", 9), [0, 1, 0]),
        ("short of memory", offer("64", "2Gi", 9), [1, 0, 0]),
        ("exactly full", offer("1", "1Gi", 9), [1, 0, 0]),
        ("overcommitted", offer("500m", "64Gi", 9), [0, 0, 0]),
        ("no pod slot", offer("64", "64Gi", 1), [0, 0, 0]),
    ] {
        let (mut nodes, mut pods) = (NodeTally::default(), PodTally::default());
        // A full node that sorts first must not end the count.
        nodes.put("a", offer("64", "64Gi", 0));
        nodes.put("b", node);
        pods.put(1, &pod("b", "1", "1Gi"), &[], at(0));
        let grades =
            Capacity::of(&nodes, &pods, &graded(&models()), at(0)).resources.allocatable_modelings;
        assert_eq!(grades.iter().map(|grade| grade.count).collect::<Vec<_>>(), expected, "{what}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn running_sums_equal_a_fresh_count(changes in prop::collection::vec((
        0..6u8,
        prop::option::of((
            prop::sample::select(&["", "a", "b"][..]),
            prop::sample::select(&["0", "1n", "250m", "2", "9E"][..]),
            prop::sample::select(&["0", "1G", "1Gi", "7Ei"][..]),
        )),
    ), 0..60)) {
        let (mut running, mut live) = (PodTally::default(), BTreeMap::new());
        for (key, change) in changes {
            if let Some((node, cpu, memory)) = change {
                running.put(key, &pod(node, cpu, memory), &[], at(0));
                live.insert(key, pod(node, cpu, memory));
            } else {
                running.remove(&key);
                live.remove(&key);
            }
        }
        let mut fresh = PodTally::default();
        for (key, pod) in &live {
            fresh.put(*key, pod, &[], at(0));
        }
        prop_assert_eq!(&running.by_node, &fresh.by_node);
        prop_assert_eq!(&running.waiting, &fresh.waiting);
        prop_assert_eq!(&running.shapes, &fresh.shapes, "nothing is kept of a pod that has gone");
    }
}
