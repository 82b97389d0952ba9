//! Building a template's status in the form that its server returns, so that no write repeats.

use evenkeel_api::{AggregatedStatus, Health};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{count, items};
use crate::object::manifest::{self, at};

/// A template's next status. It starts as the stored one, so fields that are not set stay the same.
pub(super) struct Summary(Map<String, Value>);

pub(super) struct Condition {
    pub(super) kind: &'static str,
    /// `None` if it cannot be known.
    pub(super) holds: Option<bool>,
    pub(super) reason: &'static str,
    pub(super) message: String,
}

impl Summary {
    pub(super) fn of(template: &Value) -> Self {
        Self(template["status"].as_object().cloned().unwrap_or_default())
    }

    pub(super) fn get(&self, field: &str) -> &Value {
        self.0.get(field).unwrap_or(&Value::Null)
    }

    /// Servers leave out what is empty.
    pub(super) fn set(&mut self, field: &str, value: impl Into<Value>) {
        let value = value.into();
        if value.is_null() || value == json!([]) {
            self.0.remove(field);
        } else {
            self.0.insert(field.into(), value);
        }
    }

    /// Servers return some counters as 0 and leave others out, so an equal one is not touched.
    pub(super) fn count(&mut self, field: &str, total: i32) {
        if self.get(field).as_i64().unwrap_or(0) != i64::from(total) {
            self.set(field, total);
        }
    }

    pub(super) fn sum(&mut self, members: &[AggregatedStatus], counters: &[&str]) {
        counters.iter().for_each(|name| self.count(name, sum(members, name)));
    }

    /// `touched` is the kind's name for the time of a condition's last change of any sort, if it has one.
    pub(super) fn condition(&mut self, new: Condition, touched: Option<&str>, now: Timestamp) {
        let Condition { kind, holds, reason, message } = new;
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let mut all: Vec<_> = items(self.get("conditions")).cloned().collect();
        let old = all.iter_mut().find(|old| at(old, &["type"]) == kind);
        let earlier = old.as_deref().unwrap_or(&Value::Null);
        if earlier["status"] == status
            && earlier["reason"] == reason
            && earlier["message"] == message
        {
            return;
        }
        let now = time(now);
        let since = if earlier["status"] == status { &earlier["lastTransitionTime"] } else { &now };
        let mut new = json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "lastTransitionTime": since,
        });
        if let Some(touched) = touched {
            manifest::set(&mut new, &[touched], now);
        }
        match old {
            Some(old) => *old = new,
            None => all.push(new),
        }
        self.set("conditions", all);
    }

    pub(super) fn remove_condition(&mut self, kind: &str) {
        let others = items(self.get("conditions")).filter(|it| at(it, &["type"]) != kind);
        self.set("conditions", Vec::from_iter(others.cloned()));
    }

    pub(super) fn finish(self) -> Value {
        Value::Object(self.0)
    }
}

pub(super) fn time(now: Timestamp) -> Value {
    crate::whole_seconds(now).to_string().into()
}

/// What a member has reported, or null.
pub(super) fn report(member: &AggregatedStatus) -> &Value {
    member.status.as_ref().unwrap_or(&Value::Null)
}

/// Whether a report may be out of date, as that of a cluster that is down.
pub(super) fn is_stale(member: &AggregatedStatus) -> bool {
    member.status.is_some() && member.health == Some(Health::Unknown)
}

/// Counters are 32-bit in every Kubernetes status.
pub(super) fn sum(members: &[AggregatedStatus], name: &str) -> i32 {
    members.iter().map(|member| count(report(member), name)).fold(0, i32::saturating_add)
}

/// The members' times in a field. Servers write them in UTC, so they are ordered as text.
pub(super) fn times<'a>(
    members: &'a [AggregatedStatus],
    field: &'a str,
) -> impl Iterator<Item = &'a str> {
    members.iter().filter_map(move |member| report(member)[field].as_str())
}

/// The first of `phases` that some member is in. One that has not reported is `Pending`.
pub(super) fn first_phase(members: &[AggregatedStatus], phases: &[&'static str]) -> &'static str {
    let phase_of = |member| report(member)["phase"].as_str().unwrap_or("Pending");
    let is_present = |phase: &&str| members.iter().any(|member| phase_of(member) == *phase);
    phases.iter().copied().find(is_present).unwrap_or("Pending")
}

/// The members for which `test` holds, for a message. `None` if there are none.
pub(super) fn naming(
    members: &[AggregatedStatus],
    test: impl Fn(&AggregatedStatus) -> bool,
) -> Option<String> {
    let names = members.iter().filter(|member| test(member)).map(|member| {
        if member.cluster_name.is_empty() {
            "a cluster yet to be found"
        } else {
            &member.cluster_name
        }
    });
    Some(names.collect::<Vec<_>>().join(",")).filter(|names| !names.is_empty())
}
