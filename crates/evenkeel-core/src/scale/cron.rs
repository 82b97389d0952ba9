//! What a CronFederatedHPA has to do now.
//!
//! A rule is due once the next time in its status has passed, so nothing is kept in memory, and a run
//! that fell due during an outage is made afterwards, within a day. The target is written before the
//! status: a process that ends between the two leaves the run to be repeated, and not lost.

use std::fmt;

use evenkeel_api::{
    CronFederatedHpa, CronFederatedHpaStatus, CronRule, ExecutionHistory, FailedExecution, Kind,
    NamespacedReference, SuccessfulExecution, Time,
};
use jiff::{SignedDuration, Timestamp};

use crate::event::{Event, EventReason, Involved};
use crate::object::manifest;
use crate::rebalance::rebalance_policy::{InvalidSchedule, Schedule};
use crate::whole_seconds;

/// Of each outcome, for all rules together. With the next, it keeps a status well within 1 MiB.
const MOST_RUNS_KEPT: usize = 1000;
const LONGEST_MESSAGE_BYTES: usize = 400;
/// Someone may well have set the count since, as on a hub whose rules have not run for months.
const DEADLINE: SignedDuration = SignedDuration::from_hours(24);
const MISSED: &str = "it was due more than 24 hours ago";

/// What to write to the target. A workload gets only the count, and a FederatedHPA only the bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub replicas: Option<i32>,
    pub min_replicas: Option<i32>,
    pub max_replicas: Option<i32>,
}

/// Each rule of one CronFederatedHPA, as it stands at one moment.
pub struct Agenda<'a> {
    cron: &'a CronFederatedHpa,
    entries: Vec<Entry<'a>>,
    now: Timestamp,
}

struct Entry<'a> {
    rule: &'a CronRule,
    history: Option<&'a ExecutionHistory>,
    /// The latest of its times that has passed with no run.
    due: Option<Timestamp>,
    /// That time is past the deadline, so the run is only recorded.
    is_missed: bool,
    next: Result<Option<Timestamp>, InvalidSchedule>,
    /// Its part of the order: what no later run sets as well.
    applied: Order,
}

pub fn targets_autoscaler(target: &NamespacedReference) -> bool {
    manifest::group(&target.api_version) == Kind::FederatedHpa.group()
}

impl<'a> Agenda<'a> {
    pub fn of(cron: &'a CronFederatedHpa, now: Timestamp) -> Self {
        let now = whole_seconds(now);
        let mut entries: Vec<_> =
            cron.spec.rules.iter().map(|it| Entry::of(cron, it, now)).collect();
        // Runs that are due together make one write, so the count passes through no size that is over.
        let mut due: Vec<_> =
            entries.iter_mut().filter(|it| it.due.is_some() && !it.is_missed).collect();
        due.sort_by_key(|entry| entry.due);
        let mut later = Order::default();
        for entry in due.into_iter().rev() {
            entry.applied = Order::of(entry.rule, &cron.spec.scale_target_ref).without(later);
            later = later.with(entry.applied);
        }
        Self { cron, entries, now }
    }

    /// `None` if there is nothing to write.
    pub fn order(&self) -> Option<Order> {
        let order = self.entries.iter().fold(Order::default(), |all, it| all.with(it.applied));
        (order != Order::default()).then_some(order)
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        self.entries.iter().filter_map(|entry| *entry.next.as_ref().ok()?).min()
    }

    /// The status once the order has been carried out, or refused for good.
    pub fn status(&self, outcome: Result<(), &str>) -> CronFederatedHpaStatus {
        let most = (MOST_RUNS_KEPT / self.entries.len().max(1)).max(1);
        let histories = self.entries.iter().map(|entry| entry.record(outcome, most, self.now));
        CronFederatedHpaStatus { execution_histories: histories.collect() }
    }

    pub fn events(&self, outcome: Result<(), &str>) -> Vec<Event> {
        let about = Involved::ours(Kind::CronFederatedHpa, &self.cron.metadata);
        let event = |Entry { rule, applied, next, is_missed, .. }: &Entry| {
            let (reason, what) = match (next, outcome) {
                (Err(why @ InvalidSchedule::Zone), _) => {
                    (EventReason::StartRuleFailed, format!("cannot run: its timeZone {why}"))
                }
                (Err(why), _) => {
                    (EventReason::StartRuleFailed, format!("cannot run: its schedule {why}"))
                }
                _ if *is_missed => {
                    (EventReason::ScaleFailed, format!("has missed a run: {MISSED}"))
                }
                _ if *applied == Order::default() => return None,
                (_, Ok(())) => (EventReason::SuccessfulRescale, format!("has set {applied}")),
                (_, Err(why)) => (EventReason::ScaleFailed, format!("cannot set {applied}: {why}")),
            };
            Some(Event::new(about.clone(), reason, format!("Rule {} {what}.", rule.name)))
        };
        self.entries.iter().filter_map(event).collect()
    }
}

impl<'a> Entry<'a> {
    fn of(cron: &'a CronFederatedHpa, rule: &'a CronRule, now: Timestamp) -> Self {
        let history = cron.status.execution_histories.iter().find(|it| it.rule_name == rule.name);
        let mut entry = Self {
            rule,
            history,
            due: None,
            is_missed: false,
            next: Ok(None),
            applied: Order::default(),
        };
        match Schedule::new(&rule.schedule, &rule.time_zone) {
            _ if rule.suspend => {}
            Err(why) => entry.next = Err(why),
            Ok(schedule) => {
                let awaited = history.and_then(|it| it.next_execution_time.as_ref());
                entry.due = awaited.and_then(|time| latest_due(&schedule, time.0, now));
                entry.is_missed = entry.due.is_some_and(|due| now.duration_since(due) > DEADLINE);
                // The clock of a new leader may be behind that of the one that made the last run.
                let last = history.and_then(|it| it.successful_executions.first());
                let since = last.map_or(now, |run| run.schedule_time.0.max(now));
                entry.next = Ok(schedule.after(since));
            }
        }
        entry
    }

    fn record(&self, outcome: Result<(), &str>, most: usize, now: Timestamp) -> ExecutionHistory {
        let mut history = self.history.cloned().unwrap_or_default();
        history.rule_name.clone_from(&self.rule.name);
        history.next_execution_time = self.next.as_ref().ok().and_then(|next| next.map(Time));
        let (successes, failures) =
            (&mut history.successful_executions, &mut history.failed_executions);
        let outcome = if self.is_missed { Err(MISSED) } else { outcome };
        match (self.due.map(Time), outcome) {
            (None, _) => {}
            (Some(schedule_time), Ok(())) => {
                let run = SuccessfulExecution {
                    schedule_time,
                    execution_time: Time(now),
                    applied_replicas: self.applied.replicas,
                    applied_min_replicas: self.applied.min_replicas,
                    applied_max_replicas: self.applied.max_replicas,
                };
                successes.insert(0, run);
            }
            (Some(schedule_time), Err(why)) => {
                let message = why.split_at(why.floor_char_boundary(LONGEST_MESSAGE_BYTES)).0.into();
                let run = FailedExecution { schedule_time, execution_time: Time(now), message };
                failures.insert(0, run);
            }
        }
        let kept = |limit: i32| usize::try_from(limit).unwrap_or_default().min(most);
        successes.truncate(kept(self.rule.successful_history_limit));
        failures.truncate(kept(self.rule.failed_history_limit));
        history
    }
}

/// The last of the schedule's times from `awaited` up to `now`. There is none if `awaited` is not one
/// of its times, since the schedule has then been edited.
fn latest_due(schedule: &Schedule, awaited: Timestamp, now: Timestamp) -> Option<Timestamp> {
    let before = awaited.checked_sub(SignedDuration::from_secs(1)).ok()?;
    if awaited > now || schedule.after(before) != Some(awaited) {
        return None;
    }
    // By halving, since an outage may have lasted for any number of runs.
    let after = |second| schedule.after(Timestamp::from_second(second).ok()?);
    let (mut low, mut high) = (before.as_second(), now.as_second());
    while high - low > 1 {
        let middle = low.midpoint(high);
        if after(middle).is_some_and(|time| time <= now) {
            low = middle;
        } else {
            high = middle;
        }
    }
    after(low)
}

impl Order {
    fn of(rule: &CronRule, target: &NamespacedReference) -> Self {
        let is_bounds = targets_autoscaler(target);
        Self {
            replicas: rule.target_replicas.filter(|_| !is_bounds),
            min_replicas: rule.target_min_replicas.filter(|_| is_bounds),
            max_replicas: rule.target_max_replicas.filter(|_| is_bounds),
        }
    }

    fn with(self, other: Self) -> Self {
        self.combine(other, Option::or)
    }

    fn without(self, other: Self) -> Self {
        self.combine(other, |own, other| own.filter(|_| other.is_none()))
    }

    fn combine(self, other: Self, pick: fn(Option<i32>, Option<i32>) -> Option<i32>) -> Self {
        Self {
            replicas: pick(self.replicas, other.replicas),
            min_replicas: pick(self.min_replicas, other.min_replicas),
            max_replicas: pick(self.max_replicas, other.max_replicas),
        }
    }

    /// Each field of the target's spec that it sets.
    pub fn fields(self) -> impl Iterator<Item = (&'static str, i32)> {
        let fields = [
            ("replicas", self.replicas),
            ("minReplicas", self.min_replicas),
            ("maxReplicas", self.max_replicas),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.fields().map(|(name, value)| format!("{name} to {value}"));
        f.write_str(&fields.collect::<Vec<_>>().join(" and "))
    }
}
