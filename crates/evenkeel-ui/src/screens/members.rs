//! A workload's pods and logs, from the members that its screen shows.

use evenkeel_api::WorkloadReference;
use maud::{Markup, html};

use super::paging::Paged;
use super::parts::{class, gaps, panel, thousands};
use super::view::View;
use crate::address::Address;
use crate::live::members::{Local, PODS_LOGGED, Pod};
use crate::live::recent::Answer;
use crate::live::workload::Urgency;

const PODS_OF_EACH: usize = 6;
const PODS_OF_ONE: usize = 50;

pub(super) struct Members<'a> {
    view: &'a View<'a>,
    workload: &'a WorkloadReference,
    /// Such as ` in member1`, unless every cluster was asked.
    scope: &'a str,
    answers: Vec<(&'a str, Answer<Local>)>,
}

impl<'a> Members<'a> {
    pub(super) fn ask(
        view: &'a View,
        workload: &'a WorkloadReference,
        names: &[&'a str],
        scope: &'a str,
    ) -> Self {
        let answers =
            names.iter().map(|&name| (name, view.live.local(workload, name, &view.address.pod)));
        Self { view, workload, scope, answers: answers.collect() }
    }

    pub(super) fn pods(&self) -> Markup {
        let address = &self.view.address;
        let columns = self.given().map(|(_, it)| &it.columns).find(|it| !it.is_empty());
        let line = |cluster: &str, pod: &Pod| {
            let urgency = if pod.is_ready { Urgency::Fine } else { Urgency::Held };
            let logs = Address { pod: pod.name.clone(), ..self.in_cluster(cluster) };
            html! {
                tr data-key={ (cluster) "/" (pod.name) } {
                    td { (cluster) }
                    th scope="row" { a.mark.(class(urgency)) href={ (logs) "#logs" } { (pod.name) } }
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
                                tr {
                                    td { (cluster) }
                                    td colspan="9" {
                                        a href={ (self.in_cluster(cluster)) "#pods" } { "All " (thousands(pods.len())) " pods" }
                                    }
                                }
                            }
                        }
                    } }
                } }
                @for (_, local) in self.given().filter(|(name, _)| *name == address.cluster) {
                    (Paged::of(&local.pods, PODS_OF_ONE, address).pager(address))
                }
            } @else if self.is_complete() {
                p.empty { "It has no pod" (self.scope) "." }
            }
            (gaps(&self.answers))
        };
        panel("pods", &format!("Pods{}", self.scope), self.way_back(), body)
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
            (self.way_back())
        };
        let body = html! {
            @if !lines.is_empty() {
                .log tabindex="0" role="group" aria-label="Log lines" { div {
                    @for (at, cluster, source, text) in lines.iter() {
                        div data-key={ (cluster) (source) @if let Some(at) = at { (at) } } {
                            span.dim { @if let Some(at) = at { (at.strftime("%H:%M:%SZ ")) } "[" (cluster) "/" (source) "] " }
                            (text)
                        }
                    }
                } }
            } @else if self.is_complete() && logs.iter().all(|(_, log)| log.lines.is_ok()) {
                p.empty { "There is no line to show." }
            }
            @for (cluster, log) in &logs { @if let Err(why) = &log.lines { p.gap { "[" (cluster) "/" (log.source) "] " (why) } } }
            (gaps(&self.answers))
        };
        panel("logs", &format!("Recent logs{}", self.scope), scope, body)
    }

    fn given(&self) -> impl Iterator<Item = (&'a str, &Local)> {
        self.answers
            .iter()
            .filter_map(|(name, answer)| Some((*name, &**answer.as_ref()?.as_ref().ok()?)))
    }

    fn is_complete(&self) -> bool {
        self.given().count() == self.answers.len()
    }

    fn in_cluster(&self, cluster: &str) -> Address {
        Address { cluster: cluster.into(), ..Address::workload(self.workload) }
    }

    fn way_back(&self) -> Markup {
        html! { @if !self.view.address.cluster.is_empty() { a href=(Address::workload(self.workload)) { "Show every cluster" } } }
    }
}
