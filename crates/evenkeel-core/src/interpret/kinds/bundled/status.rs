//! A copy's status on its way to the hub, and the one status that a template makes of several.
//!
//! The template shows the status of the member that is furthest behind. That is one which the kind's
//! schema accepts and its tools can read, and it is done only when every member is.

use evenkeel_api::AggregatedStatus;
use serde_json::{Map, Value, json};

use super::stage::Stage;
use crate::interpret::kinds::replicated::{self, GENERATION, OBSERVED_GENERATION};
use crate::interpret::kinds::summary::{is_stale, naming, report};
use crate::interpret::kinds::{PodReport, number};
use crate::object::manifest;

/// What a report has beside the copy's status.
const ADDITIONS: [&str; 7] = [
    GENERATION,
    "resourceTemplateGeneration",
    "specReplicas",
    "resized",
    "podsRefused",
    "minimumAvailable",
    "deadlineExceeded",
];
/// The conditions that people and tools wait for.
const AWAITED: [&str; 5] = ["Ready", "Available", "Healthy", "Completed", "HeadPodReady"];
const PENDING: &str = "Pending";

/// The object's status without its `bulky` fields, and with the generations that it speaks of.
pub(super) fn reflect(object: &Value, bulky: &[&str]) -> Value {
    let status = Some(&object["status"]).filter(|it| !manifest::is_too_deep(it));
    let fields = status.and_then(Value::as_object).into_iter().flatten();
    let kept = fields.filter(|(name, _)| !bulky.contains(&name.as_str()));
    let mut reflected = Value::Object(kept.map(|(name, it)| (name.clone(), it.clone())).collect());
    manifest::drop_nulls(&mut reflected);
    PodReport::read(&replicated::reflect(object, &[])).write_onto(&mut reflected);
    reflected
}

/// Whether a member's controller has written any status.
fn has_spoken(member: &AggregatedStatus) -> bool {
    let mut fields = report(member).as_object().into_iter().flat_map(Map::keys);
    fields.any(|name| !ADDITIONS.contains(&name.as_str()))
}

/// The members whose present state is not known, for a message.
pub(super) fn unheard(members: &[AggregatedStatus]) -> Option<String> {
    naming(members, |member| !has_spoken(member) || is_stale(member))
}

/// The stage and the status of the member that is furthest behind, among those that have one.
pub(super) fn furthest_behind(
    members: &[AggregatedStatus],
    stage: impl Fn(&Value) -> Stage,
) -> Option<(Stage, Value)> {
    let heard = members.iter().filter(|member| has_spoken(member));
    let (stage, member) = heard.map(|it| (stage(report(it)), it)).min_by_key(|it| it.0)?;
    let mut status = report(member).clone();
    ADDITIONS.iter().for_each(|field| manifest::remove(&mut status, &[field]));
    if members.len() > 1 && stage < Stage::Running {
        let place = |holder: &mut Value| {
            if let Some(Value::String(text)) = holder.get_mut("message").filter(|it| **it != "") {
                *text = format!("in {}: {text}", member.cluster_name);
            }
        };
        place(&mut status);
        conditions(&mut status).for_each(place);
    }
    Some((stage, status))
}

/// Takes back what `status` says is ready, since nothing is known of these members.
pub(super) fn doubt(status: &mut Value, unheard: &str) {
    let is_claim = |it: &&mut Value| {
        AWAITED.iter().any(|kind| it["type"] == *kind)
            && (it["status"] == "True" || it["status"] == "Unknown" && it["reason"] == PENDING)
    };
    for claim in conditions(status).filter(is_claim) {
        let doubted = json!({"status": "Unknown", "reason": PENDING, "message": waiting(unheard)});
        json_patch::merge(claim, &doubted);
    }
    if status["ready"] == true {
        manifest::set(status, &["ready"], false.into());
    }
}

pub(super) fn waiting(unheard: &str) -> String {
    format!("There is no current report from {unheard}.")
}

/// Puts the template's generation wherever `status` names one of a member's.
pub(super) fn observe(status: &mut Value, generation: i64) {
    let translate = |holder: &mut Value| match holder.get_mut(OBSERVED_GENERATION) {
        Some(Value::String(text)) => *text = generation.to_string(),
        Some(number) => *number = generation.into(),
        None => {}
    };
    translate(status);
    conditions(status).for_each(translate);
}

/// The generation that an object's status speaks of. Argo Rollouts writes it as text.
pub(super) fn observed(object: &Value) -> i64 {
    let status = &object["status"];
    let written = status[OBSERVED_GENERATION].as_str().and_then(|text| text.parse().ok());
    written.unwrap_or_else(|| number(status, OBSERVED_GENERATION))
}

/// Adds to `total` the numbers that `part` has at a path, in which `*` is every field.
pub(super) fn add(total: &mut Value, part: &Value, path: &[&str]) {
    let Some((step, rest)) = path.split_first() else {
        if let Some(more) = part.as_i64() {
            let sum = total.as_i64().unwrap_or(0).saturating_add(more);
            *total = sum.min(i32::MAX.into()).into();
        }
        return;
    };
    let fields = part.as_object().into_iter().flatten();
    for (name, below) in fields.filter(|(name, _)| *step == "*" || name == step) {
        let mut sum = total[name].clone();
        add(&mut sum, below, rest);
        if !sum.is_null() {
            manifest::set(total, &[name], sum);
        }
    }
}

fn conditions(status: &mut Value) -> impl Iterator<Item = &mut Value> {
    status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten()
}
