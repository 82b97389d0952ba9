//! A template's status, for a kind of whose status only the counters are understood.
//!
//! It starts as one copy's, which has whatever fields the kind's schema requires.

use std::collections::BTreeSet;

use evenkeel_api::{AggregatedStatus, Health};
use serde_json::Value;

use super::count;
use super::evidence::{Evidence, READING, Reading};
use crate::interpret::kinds::Tally;
use crate::object::manifest::{self, at};

const OBSERVED: &str = "observedGeneration";
const UNAVAILABLE: &str = "unavailableReplicas";
const COUNTERS: [&str; 6] = [
    "replicas",
    "currentReplicas",
    "updatedReplicas",
    "readyReplicas",
    "availableReplicas",
    UNAVAILABLE,
];

impl Evidence<'_> {
    pub(in crate::interpret::rules) fn aggregate(
        self,
        template: &Value,
        members: &[AggregatedStatus],
        tally: Tally,
    ) -> Option<Value> {
        let has_status = |member: &&AggregatedStatus| {
            report(member).as_object().is_some_and(|it| it.keys().any(|name| name != READING))
        };
        let worst = members.iter().filter(has_status).min_by_key(|member| is_up(member));
        let mut status = worst.map(report).or(template.get("status"))?.clone();
        manifest::remove(&mut status, &[READING]);

        let own = self.pods.fields().into_iter().skip(1).collect();
        let counters =
            BTreeSet::from_iter(COUNTERS.map(|name| vec![name]).into_iter().chain([own]));
        for path in counters.iter().filter(|path| !path.is_empty()) {
            let each = || members.iter().map(|member| count(at(report(member), path)));
            if count(at(&status, path)).is_none() && each().all(|it| it.is_none()) {
                continue;
            }
            let each = each().map(Option::unwrap_or_default);
            let total = match tally {
                Tally::Sum => Some(each.fold(0, i32::saturating_add)),
                Tally::LeastAdvanced { .. } if *path == [UNAVAILABLE] => each.max(),
                Tally::LeastAdvanced { .. } => each.min(),
            };
            manifest::set(&mut status, path, total.unwrap_or(0).into());
        }
        show_generation(&mut status, template, members);
        show_conditions(&mut status, members);
        Some(status)
    }
}

fn report(member: &AggregatedStatus) -> &Value {
    member.status.as_ref().unwrap_or(&Value::Null)
}

fn is_up(member: &AggregatedStatus) -> bool {
    member.health == Some(Health::Healthy)
}

/// A copy's generation says nothing about the template's.
fn show_generation(status: &mut Value, template: &Value, members: &[AggregatedStatus]) {
    let Some(in_copy) = status.get(OBSERVED) else { return };
    let generation = at(template, &["metadata", "generation"]).as_i64().unwrap_or(0);
    let is_caught_up = |member| {
        Reading::of(report(member)).is_some_and(|it| {
            it.observed && it.template_generation.is_none_or(|seen| seen >= generation)
        })
    };
    let spelled = |number: i64| -> Value {
        if in_copy.is_string() { number.to_string().into() } else { number.into() }
    };
    let shown = match at(template, &["status", OBSERVED]) {
        _ if members.iter().all(is_caught_up) => spelled(generation),
        Value::Null => spelled(0),
        before => before.clone(),
    };
    manifest::set(status, &[OBSERVED], shown);
}

/// One copy that is ready must not pass for all.
fn show_conditions(status: &mut Value, members: &[AggregatedStatus]) {
    let conditions = status.get_mut("conditions").and_then(Value::as_array_mut);
    for condition in conditions.into_iter().flatten() {
        manifest::remove(condition, &[OBSERVED]);
        let is_claim = matches!(condition["type"].as_str(), Some("Ready" | "Available"))
            && condition["status"] == "True";
        if is_claim && !members.iter().all(is_up) {
            manifest::set(condition, &["status"], "False".into());
            for (field, text) in
                [("reason", "CopiesNotReady"), ("message", "Not every cluster's copy is ready.")]
            {
                if condition.get(field).is_some() {
                    manifest::set(condition, &[field], text.into());
                }
            }
        }
    }
}
