//! A workload's pods, events and logs, from the members that its screen shows.

use std::cmp::Reverse;

use evenkeel_api::WorkloadReference;
use evenkeel_core::view::text::age;
use evenkeel_ops::reading::events::{EventLine, HUB};
use maud::{Markup, html};

use super::paging::Paged;
use super::parts::{badge, class, panel, thousands};
use super::view::View;
use crate::address::Address;
use crate::live::members::{Local, PODS_LOGGED, Pod};
use crate::live::recent::Answer;
use crate::live::workload::Urgency;

const PODS_OF_EACH: usize = 6;
const PODS_OF_ONE: usize = 50;
const EVENTS: usize = 15;
const LOG_LINES: usize = 200;

pub(super) struct Members<'a> {
    view: &'a View<'a>,
    workload: &'a WorkloadReference,
    answers: Vec<(&'a str, Answer<Local>)>,
}

impl<'a> Members<'a> {
    pub(super) fn ask(
        view: &'a View,
        workload: &'a WorkloadReference,
        names: impl Iterator<Item = &'a str>,
    ) -> Self {
        let answers = names.map(|name| (name, view.live.local(workload, name, &view.address.pod)));
        Self { view, workload, answers: answers.collect() }
    }

    pub(super) fn pods(&self) -> Markup {
        let address = &self.view.address;
        let columns = self.given().map(|(_, it)| &it.columns).find(|it| !it.is_empty());
        let line = |cluster: &str, pod: &Pod| {
            let logs = Address { pod: pod.name.clone(), ..self.in_cluster(cluster) };
            html! {
                tr data-key={ (cluster) "/" (pod.name) } {
                    td { (cluster) }
                    th scope="row" { a.mark.(class(if pod.is_ready { Urgency::Fine } else { Urgency::Held })) href={ (logs) "#logs" } { (pod.name) } }
                    @for cell in pod.cells.iter().skip(1) { td { (cell) } }
                }
            }
        };
        let body = html! {
            @if self.given().any(|(_, it)| !it.pods.is_empty()) {
                .scroll { table {
                    thead { tr { th scope="col" { "Cluster" } @for name in columns.into_iter().flatten() { th scope="col" { (name) } } } }
                    tbody { @for (cluster, Local { pods, .. }) in self.given() {
                        @if cluster == address.cluster {
                            @for pod in Paged::of(pods, PODS_OF_ONE, address).shown { (line(cluster, pod)) }
                        } @else {
                            @for pod in pods.iter().take(PODS_OF_EACH) { (line(cluster, pod)) }
                            @if pods.len() > PODS_OF_EACH {
                                tr { td { (cluster) } td colspan="9" { a href={ (self.in_cluster(cluster)) "#pods" } { "All " (thousands(pods.len())) " pods" } } }
                            }
                        }
                    } }
                } }
                @for (_, local) in self.given().filter(|(name, _)| *name == address.cluster) {
                    (Paged::of(&local.pods, PODS_OF_ONE, address).pager(address))
                }
            } @else if self.is_complete() {
                p.empty { "It has no pod." }
            }
            (self.gaps())
        };
        panel("pods", "Pods", self.scope(), body)
    }

    pub(super) fn events(&self) -> Markup {
        let on_hub = self.view.live.events(self.workload);
        let of_hub = on_hub.as_ref().map(|it| (HUB, it.as_deref()));
        let sources = Vec::from_iter(
            of_hub.into_iter().chain(self.given().map(|(name, it)| (name, it.events.as_ref()))),
        );
        let events = sources.iter().flat_map(|(cluster, all)| {
            all.iter().flat_map(|it| *it).map(|it| (*cluster, EventLine::of(it)))
        });
        let mut events = Vec::from_iter(events);
        events.sort_by_key(|(_, event)| Reverse(event.last_seen));
        let count = html! { @if events.len() > EVENTS { span.dim { "The latest " (EVENTS) " of " (thousands(events.len())) } } };
        let body = html! {
            ul.events {
                @for (cluster, event) in events.iter().take(EVENTS) {
                    li {
                        span.dim { (age(event.last_seen, self.view.now)) }
                        span.dim { (cluster) }
                        span.message {
                            @if event.kind == "Warning" { (badge(Urgency::Problem, event.reason)) } @else { strong { (event.reason) } }
                            @if event.count > 1 { span.dim { " ×" (event.count) } }
                            " " span title=(event.object) { (event.message) }
                        }
                    }
                }
            }
            @if events.is_empty() && self.is_complete() && sources.len() > self.answers.len() && sources.iter().all(|(_, it)| it.is_ok()) {
                p.empty { "It has no event." }
            }
            @for (cluster, all) in &sources { @if let Err(why) = all { p.gap { (cluster) " is left out: " (why) } } }
            (self.gaps())
        };
        panel("events", "Events", count, body)
    }

    pub(super) fn logs(&self) -> Markup {
        let logs = Vec::from_iter(
            self.given().flat_map(|(cluster, it)| it.logs.iter().map(move |log| (cluster, log))),
        );
        let lines = logs.iter().flat_map(|(cluster, log)| {
            log.lines.iter().flatten().map(move |(at, text)| (at, *cluster, &log.source, text))
        });
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_key(|(at, ..)| **at);
        let scope = html! {
            span.dim { @match &*self.view.address.pod {
                "" => { "Of up to " (PODS_LOGGED) " pods in each cluster, the unready first. Choose a pod for more" },
                pod => { "Of " (pod) },
            } }
            (self.scope())
        };
        let body = html! {
            @if !lines.is_empty() {
                .log tabindex="0" role="group" aria-label="Log lines" { div {
                    @for (at, cluster, source, text) in lines.iter().skip(lines.len().saturating_sub(LOG_LINES)) {
                        div {
                            span.dim { @if let Some(at) = at { (at.strftime("%H:%M:%SZ ")) } "[" (cluster) "/" (source) "] " }
                            (text)
                        }
                    }
                } }
            } @else if self.is_complete() && logs.iter().all(|(_, log)| log.lines.is_ok()) {
                p.empty { "There is no line to show." }
            }
            @for (cluster, log) in &logs { @if let Err(why) = &log.lines { p.gap { "[" (cluster) "/" (log.source) "] " (why) } } }
            (self.gaps())
        };
        panel("logs", "Recent logs", scope, body)
    }

    fn given(&self) -> impl Iterator<Item = (&'a str, &Local)> {
        self.answers
            .iter()
            .filter_map(|(name, answer)| Some((*name, &**answer.as_ref()?.as_ref().ok()?)))
    }

    fn is_complete(&self) -> bool {
        self.given().count() == self.answers.len()
    }

    /// The members that have not answered, so that a part is not taken for the whole.
    fn gaps(&self) -> Markup {
        let awaited = Vec::from_iter(
            self.answers.iter().filter(|(_, it)| it.is_none()).map(|(name, _)| *name),
        );
        html! {
            @for (name, answer) in &self.answers { @if let Some(Err(why)) = answer { p.gap { (name) " is left out: " (why) } } }
            @if !awaited.is_empty() { p.empty { "Reading " (awaited.join(", ")) "…" } }
        }
    }

    fn in_cluster(&self, cluster: &str) -> Address {
        Address { cluster: cluster.into(), ..Address::workload(self.workload) }
    }

    fn scope(&self) -> Markup {
        html! { @if !self.view.address.cluster.is_empty() { a href=(Address::workload(self.workload)) { "Show every cluster" } } }
    }
}
