//! The first screen: problems, clusters, and the grid of workloads.

use std::sync::Arc;

use evenkeel_core::report::overview::Count;
use evenkeel_core::view::text::fraction;
use maud::{Markup, html};

use super::clusters::{self, Member};
use super::grid::{self, PROBLEMS};
use super::parts::{badge, class, cluster_link, panel, prose, state, thousands, workload_link};
use super::view::{Content, View};
use crate::address::{Address, Screen};
use crate::live::workload::{Urgency, Workload};

const PROBLEMS_SHOWN: usize = 5;
const CLUSTERS_SHOWN: usize = 8;

pub(super) fn screen(view: &View) -> Content {
    let workloads = view.live.mirror.workloads();
    let members = clusters::members(view, &workloads);
    let mut troubled =
        Vec::from_iter(workloads.iter().filter(|it| it.urgency() == Urgency::Problem));
    troubled.sort_by_cached_key(|it| grid::rank(it));
    let down = Vec::from_iter(members.iter().filter(|it| !it.row.healthy));
    let problems = troubled.len() + down.len();
    let all_clusters = html! {
        @if members.len() > CLUSTERS_SHOWN { a href=(Address::of(Screen::Clusters)) { "All " (thousands(members.len())) } }
        @if !members.is_empty() { span.dim { (clusters::BARS) } }
    };
    let cards = clusters::cards(view, members.get(..CLUSTERS_SHOWN).unwrap_or(&members));
    let body = html! {
        h1.unseen { "Fleet" }
        (totals(view, &workloads, &members, problems))
        @if problems > 0 { (problem_list(view, &down, &troubled)) }
        (panel("clusters", "Clusters", all_clusters, cards))
        (grid::filtered(view, &workloads))
    };
    let title = match problems {
        0 => "Fleet".into(),
        count => format!("({count}) Fleet"),
    };
    Content { title, body }
}

fn only_problems() -> Address {
    Address { state: PROBLEMS.into(), ..Address::default() }
}

fn totals(view: &View, workloads: &[Arc<Workload>], members: &[Member], problems: usize) -> Markup {
    let in_flight = workloads.iter().filter(|it| it.is_in_flight()).count();
    let ready = workloads.iter().filter(|it| it.urgency() == Urgency::Fine).count();
    let healthy = members.iter().filter(|it| it.row.healthy).count();
    // One workload's surge makes up for no other's shortfall.
    let counts = workloads.iter().filter(|it| it.serves_replicas).map(|it| it.row.total);
    let (up, wanted) = counts
        .fold((0, 0), |(up, all), Count { ready, wanted }| (up + ready.min(wanted), all + wanted));
    let grid = |address: Address| format!("{address}#workloads");
    let screen = |screen| Address::of(screen).to_string();
    let alarm = |count: usize, urgency| {
        html! {
            strong.(if count > 0 { class(urgency) } else { "" }) { (thousands(count)) }
        }
    };
    let part = |count: String, all: String| html! { strong { (count) small { " of " (all) } } };
    let tile = |name: &str, link: String, figure: Markup| html! { a.tile href=(link) { span.dim { (name) } (figure) } };
    html! {
        .tiles #totals {
            (tile("Problems", grid(only_problems()), alarm(problems, Urgency::Problem)))
            (tile("In flight", screen(Screen::Moves), alarm(in_flight, Urgency::Busy)))
            (tile("Workloads ready", grid(Address::default()), part(thousands(ready), thousands(workloads.len()))))
            (tile("Replicas ready", grid(Address::default()), part(thousands(up), thousands(wanted))))
            @if view.live.mirror.sees_clusters() {
                (tile("Clusters ready", screen(Screen::Clusters), part(thousands(healthy), thousands(members.len()))))
            }
        }
    }
}

fn problem_list(view: &View, down: &[&Member], troubled: &[&Arc<Workload>]) -> Markup {
    let more = html! {
        @if down.len() > PROBLEMS_SHOWN {
            a href=(Address::of(Screen::Clusters)) { "All " (thousands(down.len())) " clusters" }
        }
        @if troubled.len() > PROBLEMS_SHOWN {
            a href={ (only_problems()) "#workloads" } { "All " (thousands(troubled.len())) " workloads" }
        }
    };
    let list = html! {
        ul.problems {
            @for member in down.iter().take(PROBLEMS_SHOWN) {
                li data-key=(member.row.name) {
                    span { (badge(Urgency::Problem, "NotReady")) }
                    span { span.dim { "cluster/" } (cluster_link(&member.row.name)) }
                    span.count { (fraction(member.row.replicas)) }
                    span.message { (member.ailment(view.now)) }
                }
            }
            @for workload in troubled.iter().take(PROBLEMS_SHOWN) {
                li data-key=(workload.key()) {
                    span { (state(workload)) }
                    span { (workload_link(&workload.row.workload)) }
                    span.count { (fraction(workload.row.total)) }
                    span.message { (prose(&workload.comment())) }
                }
            }
        }
    };
    panel("problems", "Problems", more, list)
}
