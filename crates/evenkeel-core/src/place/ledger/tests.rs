use evenkeel_api::keys::annotation;
use evenkeel_api::{Work, condition};
use serde_json::json;

use super::*;
use crate::binding::conditions::PODS_STARTING;
use crate::binding::record::MoveRecord;
use crate::interpret::kinds;
use crate::object::meta;
use crate::schedule::{Dialect, Mode, Request, schedule};
use crate::testing::{at, binding, cluster, counters, holdings, reported, running, sent, typed};

fn pods(ledger: &mut Ledger<u8, u8>, surveyed: u8) -> Vec<(String, i64)> {
    ledger.note_surveys(|_| Some(surveyed));
    ledger
        .reserved()
        .iter()
        .map(|(name, room)| (name.clone(), room.total.get("pods").units()))
        .collect()
}

#[test]
fn room_is_reserved_from_the_decision_until_a_survey_has_seen_the_pods() {
    let (mut ledger, placed) = (Ledger::default(), binding(&[("a", 4), ("b", 4)]));
    let a = Holding::of(&running("a", 8, 8));
    ledger.book(&1, &placed, std::slice::from_ref(&a), (10, at(0)));
    ledger.book(&2, &binding(&[("b", 3)]), &[], (10, at(0)));
    assert_eq!(pods(&mut ledger, 20), [("b".into(), 7)]);

    ledger.book(&1, &placed, &[a, Holding::of(&running("b", 4, 0))], (25, at(0)));
    assert_eq!(pods(&mut ledger, 20), [("b".into(), 7)]);
    assert_eq!(pods(&mut ledger, 30), [("b".into(), 3)]);

    ledger.close(&2);
    assert_eq!(pods(&mut ledger, 30), []);
    assert_eq!(ledger.demand.get("pods").units(), 8);
}

#[test]
fn a_kind_that_reports_no_counts_is_owed_nothing_once_it_is_applied() {
    let (mut ledger, mut work) = (Ledger::default(), running("a", 8, 8));
    work.status.manifest_statuses[0].status = None;
    ledger.book(&1, &binding(&[("a", 8)]), &[Holding::of(&work)], (10, at(0)));
    assert_eq!(pods(&mut ledger, 20), []);
}

#[test]
fn a_decision_that_was_never_stored_reserves_nothing() {
    let (mut ledger, a) = (Ledger::default(), [Holding::of(&running("a", 8, 8))]);
    ledger.book(&1, &binding(&[("b", 8)]), &a, (10, at(0)));
    ledger.book(&1, &binding(&[("a", 8)]), &a, (11, at(0)));
    assert_eq!(pods(&mut ledger, 0), []);
}

fn placed_at(second: i64, shares: &[(&str, i32)]) -> Binding {
    let (mut placed, history) = (binding(shares), json!({"at": at(second)}));
    meta::set_json_annotation(&mut placed.metadata, annotation::SCHEDULING, &history);
    placed
}

/// For how many seconds after its placement a binding has room kept, booked again or not.
fn kept_for(placed: &Binding, works: &[Work]) -> i64 {
    let [once, again] = [false, true].map(|is_booked_again| {
        let mut ledger = Ledger::default();
        (0..1000).find(|second| {
            if *second == 0 || is_booked_again {
                ledger.book(&1, placed, &holdings(works), (1, at(*second)));
            }
            ledger.book(&2, &binding(&[]), &[], (1, at(*second)));
            pods(&mut ledger, 2).is_empty()
        })
    });
    assert_eq!(once, again);
    once.unwrap()
}

#[test]
fn room_is_kept_only_while_pods_may_come() {
    let with = |status| vec![reported(sent("a", 8), 8, status)];
    let mut over_quota = counters(2, 1);
    over_quota["conditions"] =
        json!([{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}]);
    let mut refused = running("a", 8, 8);
    refused.status.manifest_statuses.clear();
    refused.status.conditions.iter_mut().for_each(|it| it.status = "False".into());
    for (what, works, seconds) in [
        ("no Work yet", vec![], 300),
        ("no answer yet", vec![sent("a", 8)], 300),
        ("one pod after the other", with(counters(2, 1)), 300),
        ("no pod is made, and no reason given", with(counters(0, 0)), 20),
        ("no further pod is made", with(counters(2, 2)), 20),
        ("a quota", with(over_quota), 0),
        ("a refused Work", vec![refused], 0),
    ] {
        assert_eq!(kept_for(&placed_at(0, &[("a", 8)]), &works), seconds, "{what}");
    }
}

#[test]
fn what_the_binding_knows_shortens_a_promise() {
    let starting = [reported(sent("a", 8), 8, counters(1, 0))];
    type Edit = fn(&mut Binding);
    let cases: [(Edit, &[Work], i64); 5] = [
        (
            |it| {
                condition::set(
                    &mut it.status.conditions,
                    PODS_STARTING,
                    false,
                    "Unschedulable",
                    "",
                    at(0),
                )
            },
            &starting,
            0,
        ),
        (
            |it| {
                it.status.aggregated_status =
                    typed(json!([{"clusterName": "a", "appliedMessage": "bad override"}]))
            },
            &[],
            0,
        ),
        (|it| crate::claim::mark(&mut it.metadata, None), &[], 0),
        (|it| it.spec.suspension = typed(json!({"dispatching": true})), &[], 20),
        (|it| *it = placed_at(1_000_000, &[("a", 8)]), &[], 300),
    ];
    for (edit, works, seconds) in cases {
        let mut placed = placed_at(0, &[("a", 8)]);
        edit(&mut placed);
        assert_eq!(kept_for(&placed, works), seconds, "{}", json!(placed));
    }
}

#[test]
fn a_move_keeps_its_room_while_it_makes_progress() {
    let mut moving = placed_at(-1000, &[("a", 8)]);
    MoveRecord::default().store(&mut moving);
    assert_eq!(kept_for(&moving, &[running("a", 2, 2)]), 0);
    moving.status.move_progress = typed(json!({"remaining": 6, "lastProgressTime": at(-100)}));
    assert_eq!(kept_for(&moving, &[running("a", 2, 2)]), 200);
}

#[test]
fn pods_that_no_survey_counts_are_let_go_too() {
    let (mut ledger, placed) = (Ledger::default(), binding(&[("a", 8)]));
    ledger.book(&1, &placed, &[], (1, at(0)));
    for (second, reserved) in [(1, vec![("a".into(), 8)]), (301, vec![])] {
        ledger.book(&1, &placed, &holdings(&[running("a", 8, 8)]), (1, at(second)));
        assert_eq!(pods(&mut ledger, 0), reserved);
    }
}

#[test]
fn a_refusal_names_who_holds_the_room() {
    let named = |name: &str, replicas| {
        let mut placed = binding(&[("a", replicas)]);
        placed.spec.resource.name = name.into();
        placed
    };
    let (mut ledger, mut asker) = (Ledger::default(), named("web", 1));
    ledger.book(&1, &asker, &holdings(&[running("a", 1, 1)]), (1, at(0)));
    ledger.book(&2, &named("old", 2), &holdings(&[running("a", 2, 2)]), (1, at(0)));
    ledger.book(&3, &named("new", 5), &[], (1, at(0)));
    let mut full = cluster("a", 6);
    full.status.resource_summary.as_mut().unwrap().allocating = typed(json!({"pods": 1}));
    asker.spec.replicas = 4;
    asker.spec.placement =
        typed(json!({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}));
    let request = Request { spec: &asker.spec, mode: Mode::Steady, current_term: None };
    let (notes, barred) = (&PodNotes::default(), &BTreeMap::new());
    let rules = Dialect::Safeguarded(crate::schedule::Safeguards {
        reserved: ledger.reserved(),
        notes,
        barred,
    });
    let failure = schedule(&request, &[&full], &rules).unwrap_err();
    let holders = "in a, room for pods is held by shop/new-deployment (5 placed, 5 of them reserved \
        with no pod yet), shop/old-deployment (2 placed) and by pending pods (1)";
    assert_eq!(ledger.refusal(&failure).message, format!("{failure}; {holders}"));

    full.status.resource_summary.as_mut().unwrap().allocated = typed(json!({"pods": 10}));
    let failure = schedule(&request, &[&full], &rules).unwrap_err();
    assert!(ledger.refusal(&failure).message.contains("placed) and by other pods (2) and"));
}

#[test]
fn a_job_is_owed_only_the_pods_that_it_has_a_use_for() {
    for (status, owed) in [
        (json!({"active": 1}), vec![("a".into(), 7)]),
        (json!({"active": 1, "succeeded": 7}), vec![("a".into(), 2)]),
        (json!({"conditions": [{"type": "Complete", "status": "True"}]}), vec![]),
    ] {
        let spec = json!({"parallelism": 8, "completions": 10});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": spec, "status": status});
        let (mut ledger, mut work) = (Ledger::default(), running("a", 8, 8));
        work.status.manifest_statuses[0].status = kinds::of(&job).reflect(&job);
        work.spec.workload.manifests = vec![job];
        ledger.book(&1, &binding(&[("a", 8)]), &holdings(&[work]), (1, at(0)));
        assert_eq!(pods(&mut ledger, 2), owed);
    }
}

#[test]
fn an_absurd_request_leaves_no_trace() {
    let asking = |memory: &str| {
        let mut placed = binding(&[("a", 8)]);
        placed.spec.replica_requirements = typed(json!({"resourceRequest": {"memory": memory}}));
        placed
    };
    let mut ledger = Ledger::default();
    ledger.book(&1, &asking("1Gi"), &[], (1, at(0)));
    let before = (ledger.reserved().clone(), ledger.demand.clone());
    ledger.book(&2, &asking("7Ei"), &[], (1, at(0)));
    ledger.close(&2);
    assert_eq!((ledger.reserved().clone(), ledger.demand.clone()), before);
}

#[test]
fn a_replica_that_is_larger_than_its_cluster_takes_no_room() {
    for (pods, takes_room) in [(1, true), (0, false)] {
        let mut ledger = Ledger::default();
        ledger.note_offers(&[&cluster("a", pods)]);
        ledger.book(&1, &binding(&[("a", 8)]), &[], (1, at(0)));
        assert_eq!(!ledger.reserved().is_empty(), takes_room);
    }
}
