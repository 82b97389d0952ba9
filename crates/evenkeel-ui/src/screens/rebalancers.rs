//! Rebalancers, under way or finished, with their results.

use std::cmp::Reverse;
use std::sync::Arc;

use evenkeel_api::{RebalanceResult, WorkloadRebalancer};
use evenkeel_core::object::meta;
use evenkeel_core::rebalance::{is_aborted, is_finished, is_paused};
use evenkeel_core::view::rebalancer::results;
use evenkeel_core::view::text::age;
use evenkeel_ops::rebalance::Steering;
use maud::{Markup, html};

use super::paging::Paged;
use super::parts::{badge, blocks, panel, thousands};
use super::view::{Content, View};
use crate::action::Action;
use crate::address::{Address, Screen};
use crate::live::mirror::Rebalancer;
use crate::live::workload::Urgency;

const LATEST: usize = 10;
const FIRST_RESULTS: usize = 5;
const RESULTS: usize = 100;

/// One rebalancer, or all if the address names none.
pub(super) fn screen(view: &View) -> Content {
    let name = &view.address.name;
    if name.is_empty() {
        let all = sorted(view);
        let paged = Paged::of(all.as_deref().unwrap_or_default(), 2 * LATEST, &view.address);
        let body = html! { (list(view, all.is_some().then_some(paged.shown))) (paged.pager(&view.address)) };
        let body = html! { h1.unseen { "Rebalancers" } (panel("rebalancers", "Rebalancers", html! {}, body)) };
        return Content { title: "Rebalancers".into(), body };
    }
    let Some(rebalancer) = view.live.mirror.rebalancer(name) else {
        return view.missing(&format!("rebalancer {name:?}"));
    };
    let paged = Paged::of(&rebalancer.entries, RESULTS, &view.address);
    let table = html! { (blocks(&[results(paged.shown)], RESULTS)) (paged.pager(&view.address)) };
    let body = html! {
        .title { h1 { span.dim { "rebalancer/" } (name) } (summary(view, &rebalancer)) }
        (panel("results", "Results", html! {}, table))
    };
    Content { title: name.clone(), body }
}

pub(super) fn latest(view: &View) -> Markup {
    let all = sorted(view);
    let count = all.as_ref().map_or(0, Vec::len);
    let more = html! { @if count > LATEST { a href=(Address::of(Screen::Rebalancer)) { "All " (thousands(count)) } } };
    panel(
        "rebalancers",
        "Rebalancers",
        more,
        list(view, all.as_ref().map(|all| all.get(..LATEST).unwrap_or(all))),
    )
}

/// Those under way, and then the newest.
fn sorted(view: &View) -> Option<Vec<Arc<Rebalancer>>> {
    let mut all = view.live.mirror.rebalancers()?;
    all.sort_by_key(|it| {
        (is_finished(&it.stored), Reverse(it.stored.metadata.creation_timestamp.clone()))
    });
    Some(all)
}

fn list(view: &View, shown: Option<&[Arc<Rebalancer>]>) -> Markup {
    let Some(shown) = shown else {
        return html! { p.empty { "You may not watch WorkloadRebalancers." } };
    };
    html! {
        @if shown.is_empty() { (view.empty("The hub has no rebalancer.")) }
        ul.flights {
            @for rebalancer in shown {
                @let (name, entries) = (meta::name(&rebalancer.stored.metadata), &rebalancer.entries);
                @let own = Address::named(Screen::Rebalancer, name);
                li data-key=(name) {
                    .heading { h3 { a href=(own) { (name) } } (summary(view, rebalancer)) }
                    (blocks(&[results(entries.get(..FIRST_RESULTS).unwrap_or(entries))], FIRST_RESULTS))
                    @if entries.len() > FIRST_RESULTS { p { a href=(own) { "All " (thousands(entries.len())) " results" } } }
                }
            }
        }
    }
}

fn summary(view: &View, Rebalancer { stored, entries, progress }: &Rebalancer) -> Markup {
    let failed = entries.iter().filter(|it| it.result == Some(RebalanceResult::Failed)).count();
    let (urgency, standing) = match is_finished(stored) {
        true if failed == 0 => (Urgency::Fine, "Successful"),
        true if is_aborted(stored) => (Urgency::Held, "Aborted"),
        true => (Urgency::Problem, "Failed"),
        false if is_aborted(stored) => (Urgency::Busy, "Aborting"),
        false if is_paused(stored) => (Urgency::Held, "Paused"),
        false => (Urgency::Busy, "InProgress"),
    };
    html! {
        (badge(urgency, standing))
        span.dim {
            (progress) @if failed > 0 { ", " (thousands(failed)) " failed" }
            " · began " (age(stored.metadata.creation_timestamp.as_ref().map(|it| it.0), view.now)) " ago"
        }
        (view.actions(steering(stored)))
    }
}

pub(super) fn steering(rebalancer: &WorkloadRebalancer) -> impl Iterator<Item = Action> {
    let offered =
        [if is_paused(rebalancer) { Steering::Resume } else { Steering::Pause }, Steering::Abort];
    let offered =
        offered.into_iter().filter(|_| !is_finished(rebalancer) && !is_aborted(rebalancer));
    offered.map(|how| Action::SteerRebalancer(meta::name(&rebalancer.metadata).into(), how))
}
