//! The `PodsStarting` condition. A binding has it, as `False`, only while a member gives a reason
//! why its pods do not start.

use std::time::Duration;

use evenkeel_api::{Binding, BindingStatus, Health, condition};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::Deserialize;
use serde_json::Value;

use crate::binding::conditions::PODS_STARTING;
use crate::binding::history::History;
use crate::interpret::kinds::plain;
use crate::interpret::template::Template;
use crate::object::manifest::{Identity, at, group};
use crate::work::holding::{Delivery, Holding};

/// Most pods have started by then, so the members of a healthy workload are never asked for a
/// reason.
const FIRST_LOOK_AFTER: Duration = Duration::from_secs(5);
const LOOK_FOR_REASON_EVERY: Duration = Duration::from_secs(30);
const CONFIRM_REASON_EVERY: Duration = Duration::from_secs(120);

/// A member's own words for why a copy does not come up.
pub struct StartFailure {
    pub cluster: String,
    /// As `Reason: message`.
    pub cause: String,
}

/// How to find the pods of a member's object.
#[derive(Debug, PartialEq)]
pub enum PodSearch {
    Itself,
    Labelled(LabelSelector),
}

impl PodSearch {
    /// `None` for an object that runs no pods, or does not say which.
    pub fn of(object: &Value) -> Option<Self> {
        let Identity { api_version, kind, .. } = Identity::of(object);
        let selector = at(object, &["spec", "selector"]);
        let selector = match (group(api_version), kind) {
            ("", "Pod") => return Some(Self::Itself),
            ("", "ReplicationController") => LabelSelector {
                match_labels: Deserialize::deserialize(selector).ok(),
                match_expressions: None,
            },
            ("batch", "CronJob") => {
                let runs = at(object, &["status", "active"]).as_array()?.iter();
                let names = runs.filter_map(|run| Some(run["name"].as_str()?.to_owned())).collect();
                let runs = LabelSelectorRequirement {
                    key: "job-name".into(),
                    operator: "In".into(),
                    values: Some(names),
                };
                LabelSelector { match_labels: None, match_expressions: Some(vec![runs]) }
            }
            // An object with no pod template may select pods that it does not run, as a disruption
            // budget does.
            _ if at(object, &["spec", "template"]).is_null() => return None,
            _ => LabelSelector::deserialize(selector).ok()?,
        };
        Some(Self::Labelled(selector))
    }
}

/// What an object says of itself, for a kind whose pods we cannot find.
pub fn own_trouble(object: &Value) -> Option<String> {
    let mut conditions = at(object, &["status", "conditions"]).as_array()?.iter();
    let unready = conditions.find(|it| {
        (it["type"] == "Ready" || it["type"] == "Available") && it["status"] == "False"
    })?;
    let words: Vec<_> =
        ["reason", "message"].iter().filter_map(|field| unready[field].as_str()).collect();
    Some(words.join(": ")).filter(|words| !words.is_empty())
}

/// Whether a copy that its member has accepted may lack pods, so that it is worth asking why.
pub fn is_ailing(template: &Template, binding: &Binding, held: &Holding) -> bool {
    if held.leaving || held.is_spare || held.delivery != Delivery::Applied {
        return false;
    }
    let Identity { api_version, kind, .. } = template.identity();
    let report = held.status.as_ref().unwrap_or(&Value::Null);
    let is_short = |counted: &str| {
        report[counted].as_i64() < report["replicas"].as_i64().filter(|all| *all > 0)
    };
    match (group(api_version), kind) {
        // Its status tells nothing of its runs' pods.
        ("batch", "CronJob") => report["active"].as_array().is_some_and(|runs| !runs.is_empty()),
        ("batch", "Job") => held.counts().is_some_and(|counts| counts.available < counts.desired),
        ("", "ReplicationController") => {
            is_short("readyReplicas") || report["conditions"].is_array()
        }
        _ => {
            let runs_pods = binding.spec.is_workload() || PodSearch::of(&template.object).is_some();
            (runs_pods || plain::readiness(report) == Some(false))
                && held.health == Health::Unhealthy
        }
    }
}

/// The time between two looks at a workload's ailing copies. It grows while nothing happens.
pub fn next_look(template: &Template, binding: &Binding, now: Timestamp) -> Duration {
    let ours = binding.status.conditions.iter().map(|it| it.last_transition_time.0);
    let summed = at(&template.object, &["status", "conditions"]).as_array().into_iter().flatten();
    let summed = summed.filter_map(|it| it["lastUpdateTime"].as_str()?.parse().ok());
    let last_news = ours.chain(summed).chain(History::of(binding).at).max();
    let quiet = last_news.and_then(|at| Duration::try_from(now.duration_since(at)).ok());
    let is_known = condition::find(&binding.status.conditions, PODS_STARTING).is_some();
    let longest = if is_known { CONFIRM_REASON_EVERY } else { LOOK_FOR_REASON_EVERY };
    (quiet.unwrap_or_default() / 4).clamp(FIRST_LOOK_AFTER, longest)
}

/// Whether the condition names one of these clusters.
pub fn blames_any<'a>(status: &BindingStatus, mut clusters: impl Iterator<Item = &'a str>) -> bool {
    condition::find(&status.conditions, PODS_STARTING)
        .is_some_and(|shown| clusters.any(|name| shown.message.contains(&heading(name))))
}

/// The reason that the condition gives for one cluster.
pub fn trouble_in(status: &BindingStatus, cluster: &str) -> Option<String> {
    let shown = &condition::find(&status.conditions, PODS_STARTING)?.message;
    let (_, rest) = shown.split_once(&heading(cluster))?;
    rest.split("; in ").next().map(Into::into)
}

fn heading(cluster: &str) -> String {
    format!("in {cluster}: ")
}

pub fn report_troubles(status: &mut BindingStatus, troubles: &[StartFailure], now: Timestamp) {
    let Some(first) = troubles.first() else {
        return condition::remove(&mut status.conditions, PODS_STARTING);
    };
    // The hub refuses a status whose reason is not one word, and a member may say anything.
    let is_word = |text: &&str| {
        (1..100).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let reason = first.cause.split(':').next().filter(is_word).unwrap_or("CannotStart");
    let parts: Vec<_> = troubles.iter().map(|it| heading(&it.cluster) + &it.cause).collect();
    condition::set(&mut status.conditions, PODS_STARTING, false, reason, &parts.join("; "), now);
}
