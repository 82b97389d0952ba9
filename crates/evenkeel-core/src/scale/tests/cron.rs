//! Runs by the clock.

use evenkeel_api::CronFederatedHpa;
use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::scale::cron::Agenda;

fn rule(name: &str, schedule: &str, replicas: i32) -> Value {
    json!({"name": name, "schedule": schedule, "targetReplicas": replicas})
}

fn cron(rules: Value) -> CronFederatedHpa {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    typed(json!({"spec": {"scaleTargetRef": target, "rules": rules}}))
}

fn office_hours() -> CronFederatedHpa {
    let mut cron = cron(json!([rule("open", "0 8 * * *", 10), rule("close", "0 20 * * *", 0)]));
    assert_eq!(run(&mut cron, "01-04T07:00:00"), "");
    cron
}

fn time(text: &str) -> Timestamp {
    format!("2027-{text}Z").parse().unwrap()
}

/// What is written at that time.
fn run(cron: &mut CronFederatedHpa, now: &str) -> String {
    run_at(cron, time(now), Ok(()))
}

fn run_at(cron: &mut CronFederatedHpa, now: Timestamp, outcome: Result<(), &str>) -> String {
    let agenda = Agenda::of(cron, now);
    let (order, status) = (agenda.order(), agenda.status(outcome));
    cron.status = status;
    order.map(|order| order.to_string()).unwrap_or_default()
}

#[test]
fn each_run_is_made_once_at_its_time() {
    let mut cron = office_hours();
    for (now, expected) in [
        ("01-04T07:59:59.9", ""),
        ("01-04T08:00:00", "replicas to 10"),
        ("01-04T08:00:00", ""),
        // A new leader's clock is behind.
        ("01-04T07:59:57", ""),
        ("01-04T08:00:01", ""),
        ("01-04T20:00:03", "replicas to 0"),
    ] {
        assert_eq!(run(&mut cron, now), expected, "at {now}");
    }
    assert_eq!(Agenda::of(&cron, time("01-04T21:00:00")).next_time(), Some(time("01-05T08:00:00")));
}

#[test]
fn after_an_outage_only_the_last_word_is_written() {
    for (back, expected) in [("01-04T09:00:00", 10), ("01-04T21:00:00", 0), ("06-09T12:00:00", 10)]
    {
        let mut cron = office_hours();
        assert_eq!(run(&mut cron, back), format!("replicas to {expected}"));
        assert_eq!(run(&mut cron, back), "");
    }
    let mut cron = office_hours();
    run(&mut cron, "06-09T12:00:00");
    let runs = cron.status.execution_histories.iter().map(|it| json!(it.successful_executions));
    let made = "2027-06-09T12:00:00Z";
    assert_eq!(
        Value::from_iter(runs),
        json!([
            [{"scheduleTime": "2027-06-09T08:00:00Z", "executionTime": made, "appliedReplicas": 10}],
            [{"scheduleTime": "2027-06-08T20:00:00Z", "executionTime": made}],
        ])
    );
}

#[test]
fn bounds_that_are_due_together_are_merged() {
    let mut cron = cron(json!([
        {"name": "b", "schedule": "0 9 * * *", "targetMinReplicas": 5},
        {"name": "a", "schedule": "0 8 * * *", "targetMinReplicas": 2, "targetMaxReplicas": 50},
    ]));
    cron.spec.scale_target_ref.api_version = "autoscaling.karmada.io/v1alpha1".into();
    run(&mut cron, "01-04T07:00:00");
    assert_eq!(run(&mut cron, "01-04T10:00:00"), "minReplicas to 5 and maxReplicas to 50");
}

#[test]
fn an_edit_or_a_suspension_leaves_no_run_behind() {
    let mut edited = office_hours();
    edited.spec.rules[0].schedule = "30 9 * * *".into();
    assert_eq!(run(&mut edited, "01-04T08:00:00"), "");
    edited.spec.rules[0].target_replicas = Some(7);
    assert_eq!(run(&mut edited, "01-04T09:30:00"), "replicas to 7");

    let mut paused = office_hours();
    paused.spec.rules[0].suspend = true;
    assert_eq!(run(&mut paused, "01-04T08:00:00"), "");
    paused.spec.rules[0].suspend = false;
    assert_eq!(run(&mut paused, "01-04T09:00:00"), "");
    assert_eq!(run(&mut paused, "01-05T08:00:00"), "replicas to 10");
}

#[test]
fn a_change_of_the_clocks_neither_skips_nor_repeats_a_run() {
    for night in ["03-27T22:00:00", "10-30T22:00:00"] {
        let mut cron = cron(json!([rule("night", "30 2 * * *", 1)]));
        cron.spec.rules[0].time_zone = "Europe/Oslo".into();
        let minutes = (0..360).map(|minute| time(night) + SignedDuration::from_mins(minute));
        let runs = minutes.filter(|now| !run_at(&mut cron, *now, Ok(())).is_empty());
        assert_eq!(runs.count(), 1, "{night}");
    }
}

#[test]
fn histories_keep_their_limits_and_a_bad_rule_stops_no_other() {
    let mut cron = cron(json!([rule("often", "* * * * *", 1), rule("bad", "soon", 2)]));
    cron.spec.rules[0].failed_history_limit = 1;
    for minute in 0..12 {
        run_at(&mut cron, at(minute * 60), if minute % 2 == 0 { Ok(()) } else { Err("no") });
    }
    let often = &cron.status.execution_histories[0];
    assert_eq!((often.successful_executions.len(), often.failed_executions.len()), (3, 1));
    assert_eq!(often.failed_executions[0].schedule_time.0, at(660));
    let events = Agenda::of(&cron, at(720)).events(Err("no"));
    let reasons = Vec::from_iter(events.iter().map(|event| event.reason));
    assert_eq!(reasons, [EventReason::ScaleFailed, EventReason::StartRuleFailed]);
}

#[test]
fn a_run_that_is_over_a_day_late_is_recorded_as_missed() {
    for (back, expected, missed) in
        [("02-02T08:00:00", "replicas to 0", 0), ("06-09T12:00:00", "", 1)]
    {
        let mut cron = cron(json!([rule("yearly", "0 8 1 2 *", 0)]));
        run(&mut cron, "01-04T07:00:00");
        assert_eq!(Agenda::of(&cron, time(back)).events(Ok(())).len(), 1);
        assert_eq!(run(&mut cron, back), expected);
        assert_eq!(run(&mut cron, back), "");
        assert_eq!(cron.status.execution_histories[0].failed_executions.len(), missed);
    }
}
