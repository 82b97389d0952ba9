//! A workload's latest events, on the hub and in the members that its screen shows.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use evenkeel_api::WorkloadReference;
use evenkeel_core::object::meta;
use evenkeel_core::view::text::age;
use evenkeel_ops::reading::events::{EventLine, HUB};
use maud::{Markup, html};

use super::parts::{badge, gaps, panel, prose, thousands};
use super::view::View;
use crate::live::workload::Urgency;

const LATEST: usize = 12;

/// `scope` is such as ` in member1`, unless `members` are all that have it.
pub(super) fn of(
    view: &View,
    workload: &WorkloadReference,
    members: &[&str],
    scope: &str,
) -> Markup {
    let answers = Vec::from_iter(
        [&HUB].into_iter().chain(members).map(|&name| (name, view.live.events(workload, name))),
    );
    let given = Vec::from_iter(
        answers.iter().filter_map(|(name, it)| Some((*name, it.as_ref()?.as_ref().ok()?))),
    );
    let events = given.iter().flat_map(|(cluster, all)| {
        all.iter().map(|it| (*cluster, meta::uid(&it.metadata), EventLine::of(it)))
    });
    let mut events = Vec::from_iter(events);
    events.sort_by_key(|(.., event)| Reverse(event.last_seen));
    // The hub tells both a workload and its binding of most things.
    let mut told = BTreeSet::new();
    events.retain(|(cluster, _, it)| *cluster != HUB || told.insert((it.reason, it.message)));
    let count = html! { @if events.len() > LATEST { span.dim { "The latest " (LATEST) " of " (thousands(events.len())) } } };
    let body = html! {
        ul.events {
            @for (cluster, uid, event) in events.iter().take(LATEST) {
                li data-key=(uid) {
                    span.dim { (age(event.last_seen, view.now)) }
                    span.dim { (cluster) }
                    span.message title=(event.object) {
                        @if event.kind == "Warning" { (badge(Urgency::Problem, event.reason)) } @else { strong { (event.reason) } }
                        @if event.count > 1 { span.dim { " ×" (event.count) } }
                        " " (prose(event.message))
                    }
                }
            }
        }
        @if events.is_empty() && given.len() == answers.len() { p.empty { "There is none." } }
        (gaps(&answers))
    };
    let heading =
        if scope.is_empty() { "Events".into() } else { format!("Events on the hub and{scope}") };
    panel("events", &heading, count, body)
}
