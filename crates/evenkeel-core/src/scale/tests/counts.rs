//! The count that one period's metrics ask for.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn count(shares: &[i32], answers: &[Answer]) -> i32 {
    Scene::new(eager(json!({})), shares.iter().sum()).review(divided(shares), answers)
}

#[test]
fn one_member_follows_kubernetes_arithmetic() {
    for (case, answer, expected) in [
        ("twice the target", busy(10, 100.0), 20),
        ("half of it", busy(10, 25.0), 5),
        ("at the edge of the tolerance", busy(10, 55.0), 10),
        ("just past it", busy(10, 56.0), 12),
        ("just below it", busy(10, 44.0), 9),
        ("idle", busy(10, 0.0), 1),
        ("unready pods count as idle in a rise", mixed(6, 100.0, [4, 0]), 12),
        ("and may cancel it", mixed(4, 100.0, [6, 0]), 10),
        ("and keep their part of a lower count", mixed(6, 25.0, [4, 0]), 5),
        ("missing pods count as idle in a rise", mixed(6, 100.0, [0, 4]), 12),
        ("and as fully used in a fall", mixed(9, 10.0, [0, 1]), 4),
        ("which they never turn into a rise", mixed(2, 10.0, [0, 8]), 10),
        ("pods that are yet to be made cause no fall", busy(5, 70.0), 10),
    ] {
        assert_eq!(count(&[10], &[answer]), expected, "{case}");
    }
}

#[test]
fn the_members_pods_are_averaged_as_one_set() {
    let mut scene = Scene::new(eager(json!({})), 10);
    assert_eq!(scene.review(divided(&[8, 2]), &[busy(8, 100.0), busy(2, 0.0)]), 16);
    let level = json!({"averageUtilization": 80, "averageValue": "80m"});
    let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "current": level}});
    assert_eq!(json!(scene.status().current_metrics), json!([cpu]));
    assert_eq!((scene.status().current_replicas, scene.status().desired_replicas), (10, 16));
    scene.assert_says("MetricsComplete", &["True"]);
}

#[test]
fn under_duplicated_the_count_and_its_bounds_are_each_clusters() {
    let mut whole = binding(&[("a", 4), ("b", 4), ("c", 4)]);
    whole.spec.placement = Some(typed(json!({})));
    for (percent, most, expected) in [(50.0, 9, 4), (75.0, 9, 6), (25.0, 9, 2), (150.0, 9, 9)] {
        let mut scene = Scene::new(eager(json!({"maxReplicas": most})), 4);
        assert_eq!(scene.review(footprint(&whole), &[(); 3].map(|()| busy(4, percent))), expected);
    }
    // An override's replicas are no surge.
    let works = [work("a", 4, 4), work("b", 4, 4), work("c", 4, 16)];
    let answers = [busy(4, 25.0), busy(4, 25.0), busy(16, 25.0)];
    let overridden = Footprint::of(&whole, &works, in_service);
    assert_eq!(Scene::new(eager(json!({})), 4).review(overridden, &answers), 2);
}

#[test]
fn a_surge_is_not_load() {
    // All ten move from a to b, which both run them for now.
    let moving = || {
        Footprint::of(&binding(&[("b", 10)]), &[work("a", 10, 10), work("b", 10, 10)], in_service)
    };
    for (case, answers, expected) in [
        ("each pod uses what it did, as with memory", [busy(10, 42.0), busy(10, 42.0)], 10),
        ("the pods share the load that ten had", [busy(10, 25.0), busy(10, 25.0)], 10),
        ("a rise is as large as without it", [busy(10, 60.0), busy(10, 60.0)], 12),
        (
            "new pods that never start hide no overload",
            [busy(10, 100.0), mixed(0, 0.0, [10, 0])],
            20,
        ),
        ("the load has really gone", [busy(10, 5.0), busy(10, 5.0)], 2),
    ] {
        assert_eq!(Scene::new(eager(json!({})), 10).review(moving(), &answers), expected, "{case}");
    }
    assert_eq!(count(&[10], &[busy(13, 60.0)]), 12, "a release's extra pods");
}

#[test]
fn partial_data_can_raise_the_count_and_never_lowers_it() {
    let unserved = Ok(Load { ready_pods: 5, readings: vec![Err("no adapter".into())] });
    for (gap, words) in
        [(silent(), "b has given no metrics: it has not"), (unserved, "b has no cpu: no adapter")]
    {
        let mut scene = Scene::new(eager(json!({})), 10);
        assert_eq!(scene.review(divided(&[5, 5]), &[busy(5, 1.0), gap.clone()]), 10);
        scene.assert_says("MetricsComplete", &["False PartialData", words]);
        // Half of what is added goes to b, so a gets the ten that it needs.
        assert_eq!(scene.review(divided(&[5, 5]), &[busy(5, 100.0), gap]), 20);
    }
    let unmeasured = || mixed(0, 0.0, [0, 1]);
    assert_eq!(count(&[9, 1], &[busy(9, 1.0), unmeasured()]), 10);
    assert_eq!(count(&[1, 1], &[busy(1, 100.0), unmeasured()]), 4, "a gets the two that it needs");

    let mut scene = Scene::new(eager(json!({})), 10);
    for _ in 0..3 {
        assert_eq!(scene.review(divided(&[5, 5]), &[silent(), silent()]), 10);
    }
    scene.assert_says("ScalingActive", &["False FailedGetResourceMetric", "a has given no"]);
    assert_eq!(scene.events, [EventReason::FailedComputeMetricsReplicas]);
}

#[test]
fn a_member_whose_pods_do_not_start_forbids_a_fall_and_damps_no_rise() {
    for stalled in [mixed(0, 0.0, [10, 0]), busy(0, 0.0)] {
        let mut scene = Scene::new(eager(json!({})), 20);
        assert_eq!(scene.review(divided(&[10, 10]), &[busy(10, 40.0), stalled.clone()]), 20);
        scene.assert_says("MetricsComplete", &["False PartialData", "b has no cpu"]);
        assert_eq!(scene.review(divided(&[10, 10]), &[busy(10, 75.0), stalled]), 30);
    }
    assert_eq!(count(&[10, 10], &[busy(10, 40.0), mixed(1, 40.0, [9, 0])]), 16);

    let source = json!({"metric": {"name": "jobs"}, "target": {"type": "Value", "value": 10}});
    let by_queue = eager(json!({"metrics": [{"type": "External", "external": source}]}));
    for (ready_in_b, jobs, expected) in [(0, 8.0, 20), (1, 8.0, 16), (0, 15.0, 30)] {
        let readings = || vec![Ok(Reading::Whole(jobs * 1000.0))];
        let answers =
            [10, ready_in_b].map(|ready_pods| Ok(Load { ready_pods, readings: readings() }));
        assert_eq!(Scene::new(by_queue.clone(), 20).review(divided(&[10, 10]), &answers), expected);
    }
}

#[test]
fn a_rise_that_spills_into_a_starting_member_is_not_made_again() {
    let by_room = |shares: &[(&str, i32)]| {
        let mut binding = binding(shares);
        let rules =
            json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"});
        binding.spec.placement = Some(typed(json!({"replicaScheduling": rules})));
        footprint(&binding)
    };
    let mut scene = Scene::new(eager(json!({})), 10);
    assert_eq!(scene.review(by_room(&[("a", 10)]), &[busy(10, 65.0)]), 13);
    for _ in 0..3 {
        let answers = [busy(10, 65.0), mixed(0, 0.0, [3, 0])];
        assert_eq!(scene.review(by_room(&[("a", 10), ("b", 3)]), &answers), 13);
    }
    let answers = [busy(10, 100.0), mixed(0, 0.0, [3, 0])];
    assert_eq!(scene.review(by_room(&[("a", 10), ("b", 3)]), &answers), 20, "the load has grown");
}

#[test]
fn a_quota_that_holds_the_count_back_is_named() {
    let mut held = binding(&[("a", 16)]);
    let why = "the FederatedResourceQuota team has too little cpu";
    condition::set(&mut held.status.conditions, "Scheduled", false, "QuotaExceeded", why, at(0));
    let mut scene = Scene::new(eager(json!({})), 20);
    assert_eq!(scene.review(footprint(&held), &[busy(16, 60.0)]), 20);
    scene.assert_says("ScalingLimited", &["True QuotaExceeded", "Only 16 of 20", why]);
    assert_eq!(scene.review(footprint(&held), &[busy(16, 25.0)]), 10);
    scene.assert_says("ScalingLimited", &["False"]);
}

#[test]
fn a_member_that_is_down_holds_the_count_only_while_it_has_a_share() {
    let member = |name: &str| MemberView {
        cluster: in_service(name).cluster.filter(|_| name == "a"),
        ..in_service(name)
    };
    let works = [work("a", 10, 10), work("b", 5, 5)];
    let asked = |shares| {
        Vec::from_iter(
            Footprint::of(&binding(shares), &works, member).hosts.into_iter().map(|it| it.cluster),
        )
    };
    assert_eq!(asked(&[("a", 5), ("b", 5)]), ["a", "b"]);
    assert_eq!(asked(&[("a", 10)]), ["a"]);
}

#[test]
fn the_highest_metric_wins_and_one_that_fails_forbids_a_fall() {
    let pods = |name| json!({"type": "Pods", "pods": {"metric": {"name": name}, "target": {"type": "AverageValue", "averageValue": "50m"}}});
    let reading = |percent| busy(10, percent).unwrap().readings.remove(0);
    for (readings, expected) in [
        ([reading(10.0), reading(30.0)], 6),
        ([reading(100.0), reading(30.0)], 20),
        ([reading(10.0), Err("gone".into())], 10),
        ([reading(100.0), Err("gone".into())], 20),
    ] {
        let mut scene = Scene::new(eager(json!({"metrics": [pods("one"), pods("two")]})), 10);
        let answer = Ok(Load { ready_pods: 10, readings: readings.into() });
        assert_eq!(scene.review(divided(&[10]), &[answer]), expected);
    }
}

#[test]
fn a_shared_queue_is_counted_once_and_each_members_object_is_summed() {
    let whole =
        |units: f64| Ok(Load { ready_pods: 2, readings: vec![Ok(Reading::Whole(units * 1000.0))] });
    let average = json!({"type": "AverageValue", "averageValue": 10});
    let value = json!({"type": "Value", "value": 45});
    let heard = || [whole(90.0), whole(88.0), whole(90.0)];
    for (kind, target, chosen, answers, expected) in [
        ("External", &average, "", heard(), 9),
        ("External", &average, "jobs=Sum", heard(), 27),
        ("External", &average, "", [whole(90.0), silent(), silent()], 9),
        ("External", &average, "", [whole(10.0), silent(), whole(10.0)], 6),
        ("External", &value, "", heard(), 12),
        ("Object", &average, "", heard(), 27),
        ("Object", &average, "", [whole(30.0), whole(30.0), silent()], 9),
        ("Object", &value, "jobs=Max", heard(), 12),
    ] {
        let source = json!({"metric": {"name": "jobs"}, "target": target, "describedObject": {"kind": "Service", "name": "web"}});
        let mut autoscaler =
            eager(json!({"metrics": [{"type": kind, kind.to_lowercase(): source}]}));
        meta::set_annotation(
            &mut autoscaler.metadata,
            annotation::METRIC_AGGREGATION,
            Some(chosen),
        );
        let count = Scene::new(autoscaler, 6).review(divided(&[2, 2, 2]), &answers);
        assert_eq!(count, expected, "{kind} {target} {chosen} {answers:?}");
    }
}

#[test]
fn an_autoscaler_that_was_stored_without_admission_gets_defaults_or_a_reason() {
    let mut bare = Scene::new(autoscaler(json!({"metrics": null, "behavior": {"scaleUp": {}}})), 2);
    assert_eq!(bare.review(divided(&[2]), &[busy(2, 160.0)]), 4);
    let no_target =
        json!({"type": "Pods", "pods": {"metric": {"name": "a"}, "target": {"type": "Value"}}});
    for metric in [json!({"type": "Pods"}), json!({"type": "Other"}), no_target] {
        let mut scene = Scene::new(eager(json!({"metrics": [metric]})), 2);
        assert_eq!(scene.review(divided(&[2]), &[busy(2, 1.0)]), 2);
        scene.assert_says("ScalingActive", &["False InvalidMetricSourceType", "spec.metrics[0]"]);
    }
}

fn any_answer() -> impl Strategy<Value = Answer> {
    let percent = prop_oneof![0.0..400.0, Just(-5.0), Just(1e30)];
    let heard = (0..30, percent, 0..9, 0..9).prop_map(|(a, b, c, d)| mixed(a, b, [c, d]));
    prop_oneof![5 => heard, 1 => Just(silent())]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn whatever_members_say_the_count_moves_only_as_their_pods_justify(
        shares in [1..20, 1..20, 1..20],
        answers in [any_answer(), any_answer(), any_answer()],
    ) {
        let (before, after) = (shares.iter().sum::<i32>(), count(&shares, &answers));
        let readings = answers.iter().flatten().flat_map(|load| load.readings.iter().flatten());
        let all = readings.fold(Tally::default(), |all, it| match it {
            Reading::Pods(tally) => all + tally,
            Reading::Whole(_) => all,
        });
        let ratio = all.usage / all.measured.pods / 50.0;
        prop_assert!((1..=1000).contains(&after));
        prop_assert!(after >= before || (ratio < 1.0 && answers.iter().all(Result::is_ok)));
        prop_assert!(after <= before || f64::from(after) <= (ratio * f64::from(before)).ceil());
    }
}
