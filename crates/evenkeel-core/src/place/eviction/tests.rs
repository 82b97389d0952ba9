use std::collections::BTreeSet;

use evenkeel_api::{MoveOptions, Work};
use serde_json::{Value, json};

use super::*;
use crate::binding::record::MoveRecord;
use crate::moves::{Circumstances, route};
use crate::testing::{Scene, at, autoscaled, binding, cluster, holdings, running, targets, typed};

const SETTINGS: EvictionSettings = EvictionSettings {
    by_taints: true,
    purge_mode: PurgeMode::Gracefully,
    timeout: Duration::from_secs(20),
    preserves_state: true,
};

fn tainted(name: &str) -> Cluster {
    let mut cluster = cluster(name, 100);
    cluster.spec.taints =
        typed(json!([{"key": "broken", "effect": "NoExecute", "timeAdded": at(0)}]));
    cluster
}

fn down(name: &str) -> Cluster {
    let mut cluster = tainted(name);
    cluster.status.conditions[0].status = "False".into();
    cluster
}

fn failing_over(application: Value) -> Binding {
    let mut binding = binding(&[("a", 4)]);
    binding.spec.failover = typed(json!({"application": application}));
    binding
}

/// One pass of the controller. Returns what the review found and the Works' next sizes.
fn pass(
    binding: &mut Binding,
    clusters: &[Cluster],
    works: &[Work],
    second: i64,
) -> (EvictionReview, Vec<(String, i32)>) {
    let (holdings, now) = (holdings(works), at(second));
    let reviewer = Reviewer {
        settings: SETTINGS,
        clusters: &clusters.iter().collect::<Vec<_>>(),
        holdings: &holdings,
        now,
    };
    let review = reviewer.review(binding, || true);
    let _fits_or_stays = Scene { now, ..Scene::new(clusters, &holdings) }.place(binding, None);
    let route = route(binding, &holdings, &Circumstances::default());
    if route.remaining == 0 {
        MoveRecord::clear(binding);
    }
    (review, route.sizes.into_iter().map(|(name, size)| (name, size.replicas)).collect())
}

fn sizes(shares: &[(&str, i32)]) -> Vec<(String, i32)> {
    shares.iter().map(|&(name, size)| (name.into(), size)).collect()
}

#[test]
fn the_old_copy_outlasts_the_timeout_and_goes_when_the_new_one_is_up() {
    let (mut binding, clusters) = (binding(&[("a", 4)]), [tainted("a"), cluster("b", 100)]);
    let (review, next) = pass(&mut binding, &clusters, &[running("a", 4, 4)], 0);
    assert_eq!((review.begun, next), (vec!["a".into()], sizes(&[("a", 4), ("b", 4)])));

    let slow = [running("a", 4, 4), running("b", 4, 0)];
    assert_eq!(pass(&mut binding, &clusters, &slow, 9999).1, sizes(&[("a", 4), ("b", 4)]));
    let up = [running("a", 4, 4), running("b", 4, 4)];
    assert_eq!(pass(&mut binding, &clusters, &up, 9999).1, sizes(&[("b", 4)]));
    assert_eq!(pass(&mut binding, &clusters, &up[1..], 9999).0.ended, ["a"]);
}

#[test]
fn the_only_copy_stays_and_its_task_ends_with_the_taint() {
    let (mut binding, works) = (binding(&[("a", 4)]), [running("a", 4, 4)]);
    for second in [0, 9999] {
        assert_eq!(pass(&mut binding, &[tainted("a")], &works, second).1, sizes(&[("a", 4)]));
        assert_eq!(binding.spec.graceful_eviction_tasks.len(), 1);
    }
    pass(&mut binding, &[cluster("a", 100)], &works, 9999);
    assert_eq!(
        (binding.spec.graceful_eviction_tasks, binding.spec.clusters),
        (vec![], targets(&[("a", 4)]))
    );
}

#[test]
fn a_copy_that_stays_behind_does_not_bar_its_cluster_once_the_taint_has_gone() {
    let (mut binding, works) = (binding(&[("a", 4)]), [running("a", 4, 4), running("b", 4, 4)]);
    pass(&mut binding, &[tainted("a"), cluster("b", 100)], &works[..1], 0);
    MoveRecord::clear(&mut binding);
    let ended = |it: &mut Binding, a| pass(it, &[a, cluster("b", 100)], &works, 1).0.ended;
    assert_eq!(ended(&mut binding.clone(), tainted("a")), [""; 0]);
    assert_eq!(ended(&mut binding, cluster("a", 100)), ["a"]);
}

#[test]
fn a_toleration_delays_the_eviction_and_does_not_invite_the_workload_back() {
    let (mut binding, clusters) = (binding(&[("a", 4)]), [tainted("a"), cluster("b", 100)]);
    let placement = binding.spec.placement.as_mut().unwrap();
    placement.cluster_tolerations = typed(json!([{"operator": "Exists", "tolerationSeconds": 30}]));
    placement.replica_scheduling = None;
    let both = [running("a", 4, 4), running("b", 4, 4)];
    let (review, next) = pass(&mut binding, &clusters, &both, 29);
    assert_eq!((review.next, next.len()), (Some(at(30)), 2));

    pass(&mut binding, &clusters, &both, 30);
    for second in [31, 32] {
        assert_eq!(pass(&mut binding, &clusters, &both[1..], second).1, sizes(&[("b", 4)]));
    }
    assert_eq!(binding.spec.graceful_eviction_tasks, []);
}

#[test]
fn nothing_is_evicted_when_most_members_are_down() {
    let mut binding = binding(&[("a", 4)]);
    let (review, _) = pass(&mut binding, &[down("a"), down("b"), cluster("c", 100)], &[], 0);
    assert_eq!((review.begun.len(), review.blocked.len()), (0, 1));
    let (review, _) =
        pass(&mut binding, &[down("a"), cluster("b", 100), cluster("c", 100)], &[], 0);
    assert_eq!(review.begun, ["a"]);
}

#[test]
fn unknown_health_keeps_the_clock_and_good_health_resets_it() {
    let clusters = [cluster("a", 100), cluster("b", 100)];
    let (sick, mut unknown) = (running("a", 4, 0), running("a", 4, 0));
    unknown.status.manifest_statuses.clear();
    for (between, evicted) in [(unknown, true), (running("a", 4, 4), false)] {
        let mut binding = failing_over(json!({"decisionConditions": {"tolerationSeconds": 30}}));
        for (work, second) in [(&sick, 0), (&between, 20), (&sick, 22), (&sick, 30)] {
            pass(&mut binding, &clusters, std::slice::from_ref(work), second);
        }
        assert_eq!(binding.spec.clusters == targets(&[("b", 4)]), evicted);
    }
}

#[test]
fn each_purge_mode_decides_when_the_old_copy_goes() {
    let clusters = [cluster("a", 100), cluster("b", 100)];
    let (both, only_new) = (sizes(&[("a", 4), ("b", 4)]), sizes(&[("b", 4)]));
    for (mode, grace, new_is_up, later) in [
        ("Gracefully", json!(600), 0, &both),
        ("Gracefully", json!(60), 0, &only_new),
        ("Gracefully", json!(600), 4, &only_new),
        ("Never", json!(null), 4, &both),
    ] {
        let rules = json!({"decisionConditions": {"tolerationSeconds": 0}, "purgeMode": mode, "gracePeriodSeconds": grace});
        let mut binding = failing_over(rules);
        assert_eq!(pass(&mut binding, &clusters, &[running("a", 4, 3)], 0).1, both);
        binding.spec.failover = None;
        let works = [running("a", 4, 3), running("b", 4, new_is_up)];
        assert_eq!(&pass(&mut binding, &clusters, &works, 700).1, later, "{mode} {grace}");
    }
}

#[test]
fn only_what_may_run_pods_is_purged_directly() {
    for (api_version, kind, mode) in [
        ("apps/v1", "Deployment", PurgeMode::Directly),
        ("example.com/v1", "Database", PurgeMode::Directly),
        ("v1", "Secret", PurgeMode::Gracefully),
        ("v1", "PersistentVolumeClaim", PurgeMode::Gracefully),
    ] {
        let mut binding = binding(&[("a", 4)]);
        binding.spec.resource.api_version = api_version.into();
        binding.spec.resource.kind = kind.into();
        let settings = EvictionSettings { purge_mode: PurgeMode::Directly, ..SETTINGS };
        assert_eq!(taints::task(&binding, settings).purge_mode, Some(mode), "{kind}");
    }
}

#[test]
fn a_direct_purge_comes_first_and_hands_its_state_on() {
    let preservation =
        json!({"rules": [{"aliasLabelName": "was", "jsonPath": "{.availableReplicas}"}]});
    let rules = json!({"decisionConditions": {"tolerationSeconds": 0}, "purgeMode": "Directly", "statePreservation": preservation});
    let (mut binding, clusters) = (failing_over(rules), [cluster("a", 100), cluster("b", 100)]);
    let (review, _) = pass(&mut binding, &clusters, &[running("a", 4, 0)], 0);
    assert!(review.blocked[0].contains("no such value"), "{review:?}");

    let mut old = running("a", 4, 3);
    assert_eq!(pass(&mut binding, &clusters, std::slice::from_ref(&old), 1).1, []);
    old.metadata.deletion_timestamp = Some(Time(at(1)));
    assert_eq!(pass(&mut binding, &clusters, &[old], 2).1, []);
    assert_eq!(pass(&mut binding, &clusters, &[], 3).1, sizes(&[("b", 4)]));
    assert_eq!(injected_labels(&binding, "b").unwrap()["was"], "3");
}

#[test]
fn a_direct_purge_of_a_dead_member_is_awaited_for_the_timeout_and_still_hands_its_state_on() {
    let rules = json!({"rules": [{"aliasLabelName": "was", "jsonPath": "{.availableReplicas}"}]});
    let mut binding = binding(&[("a", 4)]);
    binding.spec.failover =
        typed(json!({"cluster": {"purgeMode": "Directly", "statePreservation": rules}}));
    let mut works = [running("a", 4, 4)];
    assert_eq!(pass(&mut binding, &[down("a")], &works, 0).1, sizes(&[("a", 4)]));

    let clusters = [down("a"), cluster("b", 100)];
    assert_eq!(pass(&mut binding, &clusters, &works, 100).1, []);
    works[0].metadata.deletion_timestamp = Some(Time(at(100)));
    assert_eq!(pass(&mut binding, &clusters, &works, 119).1, []);
    assert_eq!(pass(&mut binding, &clusters, &works, 120).1, sizes(&[("b", 4)]));
    assert_eq!(injected_labels(&binding, "b").unwrap()["was"], "4");
}

#[test]
fn a_direct_purge_waits_for_as_long_as_its_member_answers() {
    let mut binding = binding(&[("a", 4)]);
    binding.spec.failover = typed(json!({"cluster": {"purgeMode": "Directly"}}));
    let (mut works, mut clusters) = ([running("a", 4, 4)], [tainted("a"), cluster("b", 100)]);
    assert_eq!(pass(&mut binding, &clusters, &works, 0).1, []);
    works[0].metadata.deletion_timestamp = Some(Time(at(0)));
    assert_eq!(pass(&mut binding, &clusters, &works, 900).1, []);

    let mut overruled = binding.clone();
    overruled.spec.graceful_eviction_tasks[0].suppress_deletion = Some(false);
    assert_eq!(pass(&mut overruled, &clusters, &works, 901).1, sizes(&[("b", 4)]));

    clusters[0] = down("a");
    clusters[0].status.conditions[0].last_transition_time = Time(at(1000));
    assert_eq!(pass(&mut binding, &clusters, &works, 1019).1, []);
    assert_eq!(pass(&mut binding, &clusters, &works, 1020).1, sizes(&[("b", 4)]));
}

#[test]
fn a_copy_that_recovers_is_returned_to_when_its_replacement_fails_too() {
    let clusters = [cluster("a", 100), cluster("b", 100)];
    let mut binding = failing_over(json!({"decisionConditions": {"tolerationSeconds": 10}}));
    for second in [0, 10] {
        pass(&mut binding, &clusters, &[running("a", 4, 0)], second);
    }
    let works = [running("a", 4, 4), running("b", 4, 0)];
    assert_eq!(pass(&mut binding, &clusters, &works, 11).1, sizes(&[("a", 4), ("b", 4)]));
    pass(&mut binding, &clusters, &works, 21);
    assert_eq!(pass(&mut binding, &clusters, &works, 21).1, sizes(&[("a", 4)]));
}

#[test]
fn each_task_keeps_its_own_grace_period() {
    let mut binding = binding(&[("a", 2), ("b", 2)]);
    binding.spec.graceful_eviction_tasks = typed(json!([
        {"fromCluster": "a", "reason": "ByHand", "producer": "user", "gracePeriodSeconds": 5},
        {"fromCluster": "b", "reason": "ByHand", "producer": "user"},
    ]));
    let clusters = ["a", "b", "c"].map(|name| cluster(name, 100));
    let works = [running("a", 2, 2), running("b", 2, 2), running("c", 4, 0)];
    let all = sizes(&[("a", 2), ("b", 2), ("c", 4)]);
    for (second, expected) in [(0, &all[..]), (4, &all[..]), (5, &all[1..]), (9999, &all[1..])] {
        assert_eq!(pass(&mut binding, &clusters, &works, second).1, expected, "at {second}");
    }
}

#[test]
fn a_drain_needs_no_task_and_heeds_no_toleration() {
    let mut draining = cluster("a", 100);
    draining.spec.taints = typed(json!([{"key": "evenkeel.io/draining", "effect": "NoSchedule"}]));
    let mut binding = binding(&[("a", 4)]);
    binding.spec.placement.as_mut().unwrap().cluster_tolerations =
        typed(json!([{"operator": "Exists"}]));
    let (review, next) =
        pass(&mut binding, &[draining, cluster("b", 100)], &[running("a", 4, 4)], 0);
    assert_eq!((review, next), (EvictionReview::default(), sizes(&[("a", 4), ("b", 4)])));
    assert_eq!(binding.spec.clusters, targets(&[("b", 4)]));
}

#[test]
fn a_workload_with_nowhere_to_go_can_be_scaled_and_its_failover_withdrawn() {
    let mut binding = failing_over(json!({"decisionConditions": {"tolerationSeconds": 0}}));
    let (clusters, works) = ([cluster("a", 100)], [running("a", 4, 2)]);
    assert_eq!(pass(&mut binding, &clusters, &works, 0).0.begun, ["a"]);
    binding.spec.replicas = 2;
    assert_eq!(pass(&mut binding, &clusters, &works, 1).1, sizes(&[("a", 2)]));
    binding.spec.failover = None;
    pass(&mut binding, &clusters, &works, 2);
    assert_eq!(binding.spec.graceful_eviction_tasks, []);
}

#[test]
fn a_grace_period_starts_when_there_is_somewhere_to_go() {
    let rules = json!({"decisionConditions": {"tolerationSeconds": 0}, "gracePeriodSeconds": 120});
    let (mut binding, clusters) = (failing_over(rules), [cluster("a", 100), cluster("b", 100)]);
    let works = [running("a", 4, 3)];
    pass(&mut binding, &clusters[..1], &works, 0);
    for (second, copies) in [(900, 2), (1019, 2), (1020, 1)] {
        assert_eq!(pass(&mut binding, &clusters, &works, second).1.len(), copies, "at {second}");
    }
}

#[test]
fn state_that_is_no_label_value_blocks_the_eviction() {
    let state = json!({"rules": [{"aliasLabelName": "was", "jsonPath": "s3://{.replicas}"}]});
    let rules = json!({"decisionConditions": {"tolerationSeconds": 0}, "purgeMode": "Directly", "statePreservation": state});
    let clusters = [cluster("a", 100), cluster("b", 100)];
    let (review, next) = pass(&mut failing_over(rules), &clusters, &[running("a", 4, 3)], 0);
    assert!(review.blocked[0].contains("cannot be kept as a label"), "{review:?}");
    assert_eq!(next, sizes(&[("a", 4)]));
}

#[test]
fn no_purge_reaches_a_member_whose_dispatch_is_suspended() {
    let mut binding = binding(&[("a", 4)]);
    binding.spec.failover = typed(json!({"cluster": {"purgeMode": "Directly"}}));
    binding.spec.suspension = typed(json!({"dispatchingOnClusters": {"clusterNames": ["a"]}}));
    for second in [0, 9999] {
        let (_, next) =
            pass(&mut binding, &[tainted("a"), cluster("b", 100)], &[running("a", 4, 4)], second);
        assert_eq!(next, sizes(&[("a", 4)]));
    }
}

#[test]
fn a_whole_retained_copy_is_created_at_full_size_whatever_the_surge() {
    let mut binding = binding(&[("a", 4)]);
    binding.spec.placement.as_mut().unwrap().replica_scheduling = None;
    let works = [autoscaled("a", 4, 4)];
    pass(&mut binding, &[tainted("a"), cluster("b", 100)], &works, 0);
    let options =
        MoveOptions::from_annotations(&[("evenkeel.io/max-surge".into(), "1".into())].into())
            .unwrap();
    let conditions = Circumstances { options, ..Circumstances::default() };
    assert_eq!(route(&binding, &holdings(&works), &conditions).sizes["b"].replicas, 4);
}

#[test]
fn a_lingering_copy_stays_as_it_is_until_it_is_let_go() {
    let (binding, works) = (binding(&[("b", 4)]), [running("a", 4, 4), running("b", 4, 4)]);
    let holders = |lingering: &BTreeSet<String>| {
        let conditions = Circumstances { lingering, ..Circumstances::default() };
        Vec::from_iter(route(&binding, &holdings(&works), &conditions).sizes.into_keys())
    };
    assert_eq!(holders(&["a".into()].into()), ["a", "b"]);
    assert_eq!(holders(&BTreeSet::new()), ["b"]);
}
