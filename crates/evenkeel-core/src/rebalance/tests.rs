use evenkeel_api::RebalanceResult::{Failed, Successful};
use serde_json::{Value, json};

use super::*;
use crate::report::progress::tests::shown;
use crate::testing::{at, targets, typed};

fn reference(name: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": name})
}

fn rebalancer(generation: i64, names: &[&str]) -> WorkloadRebalancer {
    let workloads: Vec<_> = names.iter().map(|name| reference(name)).collect();
    typed(json!({"metadata": {"generation": generation}, "spec": {"workloads": workloads}}))
}

fn with_results(
    mut rebalancer: WorkloadRebalancer,
    results: &[Option<RebalanceResult>],
    second: i64,
) -> WorkloadRebalancer {
    let mut entries = entries(&rebalancer);
    entries.iter_mut().zip(results).for_each(|(entry, result)| entry.result = *result);
    rebalancer.status = status(&rebalancer, entries, at(second));
    rebalancer
}

#[test]
fn an_edit_keeps_successes_and_asks_anew_for_what_was_added() {
    let before = with_results(
        rebalancer(1, &["d", "c", "b", "a", "a"]),
        &[Some(Successful), Some(Failed), None, None],
        0,
    );
    let edited = WorkloadRebalancer { status: before.status, ..rebalancer(3, &["e", "d"]) };
    let entries = entries(&edited);
    let seen: Vec<_> = entries
        .iter()
        .map(|it| (it.workload.name.as_str(), it.result, it.requested_generation))
        .collect();
    assert_eq!(seen, [("a", Some(Successful), 1), ("d", None, 1), ("e", None, 2)]);
}

#[test]
fn a_result_that_changes_in_place_is_a_new_status() {
    let pending = with_results(rebalancer(1, &["a", "b"]), &[Some(Successful), None], 0);
    let done = with_results(pending.clone(), &[Some(Successful), Some(Successful)], 0);
    assert_ne!(done.status.observed_workloads, pending.status.observed_workloads);
    assert_eq!(with_results(done.clone(), &[], 60), done);
}

#[test]
fn the_conditions_wait_for_the_last_result() {
    for (results, complete, failed, progress) in [
        ([Some(Successful), None], false, false, "Reconciling InProgress"),
        ([Some(Failed), None], false, false, "Reconciling InProgress"),
        ([Some(Successful), Some(Failed)], false, true, "Stalled WorkloadsFailed"),
        ([Some(Successful), Some(Successful)], true, false, ""),
    ] {
        let status = with_results(rebalancer(1, &["a", "b"]), &results, 0).status;
        let holds = |type_| condition::is_true(&status.conditions, type_);
        assert_eq!((holds(COMPLETE), holds(FAILED)), (complete, failed), "{results:?}");
        assert_eq!(status.finish_time.is_some(), complete || failed);
        assert_eq!(shown(&status.conditions), progress);
    }
}

#[test]
fn one_stalled_move_stalls_the_rebalancer() {
    let rebalancer = rebalancer(1, &["a", "b"]);
    let mut entries = entries(&rebalancer);
    Standing::Underway { pace: Pace::Stalled, message: "why".into() }.write_to(&mut entries[1]);
    let conditions = status(&rebalancer, entries, at(0)).conditions;
    assert_eq!(shown(&conditions), "Stalled MoveStalled");
    assert!(conditions.iter().any(|it| it.message.ends_with("b: why")));
}

#[test]
fn the_time_to_live_runs_from_the_finish_and_an_edit_restarts_it() {
    let mut expiring = rebalancer(1, &["a"]);
    expiring.spec.ttl_seconds_after_finished = Some(60);
    assert_eq!(time_to_live(&with_results(expiring.clone(), &[None], 0), at(999)), None);

    let mut finished = with_results(expiring, &[Some(Successful)], 10);
    assert_eq!(time_to_live(&finished, at(30)), Some(Duration::from_secs(40)));
    assert_eq!(time_to_live(&finished, at(999)), Some(Duration::ZERO));
    finished.metadata.generation = Some(2);
    assert_eq!(
        time_to_live(&with_results(finished, &[], 50), at(70)),
        Some(Duration::from_secs(40))
    );
}

#[test]
fn five_thousand_results_fit_and_failures_keep_their_details() {
    let names: Vec<_> = (0..5000).map(|number| format!("a-service-of-the-shop-{number}")).collect();
    let mut large = rebalancer(1, &names.iter().map(String::as_str).collect::<Vec<_>>());
    let mut entries = entries(&large);
    for (index, entry) in entries.iter_mut().enumerate() {
        (entry.from, entry.to) =
            (targets(&[("east", 12)]), targets(&[("east", 4), ("west", 4), ("north", 4)]));
        let failed = Standing::failed("NoClusterFit", "why");
        if index % 100 == 0 { failed } else { Standing::Arrived("moved".into()) }.write_to(entry);
    }
    large.status = status(&large, entries, at(0));
    assert!(size(&large) < 1_450_000, "{} bytes", size(&large));
    let failures = large.status.observed_workloads.iter().filter(|entry| entry.message == "why");
    assert_eq!((large.status.observed_workloads.len(), failures.count()), (5000, 50));
}
