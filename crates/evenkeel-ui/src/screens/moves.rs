//! Everything in flight: moves, releases and drains, and the rebalancers behind them.

use std::collections::BTreeSet;

use evenkeel_api::{StageState, TargetCluster};
use evenkeel_core::cluster::is_draining;
use evenkeel_core::object::meta;
use evenkeel_core::rollout::{Phase, Steering};
use evenkeel_core::view::release::ReleaseView;
use evenkeel_core::view::text::{age, fraction};
use maud::{Markup, html};

use super::cluster::drain_progress;
use super::paging::Paged;
use super::parts::{badge, class, cluster_link, panel, prose, state, thousands, workload_link};
use super::view::{Content, View};
use super::{grid, rebalancers};
use crate::action::Action;
use crate::address::{Address, Screen};
use crate::live::workload::{Movement, Urgency, Workload};

const ROWS: usize = 25;
const MOST_DRAINS: usize = 10;
const MOST_CLUSTERS: usize = 12;

pub(super) fn screen(view: &View) -> Content {
    let mut workloads = view.live.mirror.workloads();
    workloads.retain(|it| it.movement.is_some() || it.release.is_some() || it.is_paused);
    workloads.sort_by_key(|it| grid::rank(it));
    let paged = Paged::of(&workloads, ROWS, &view.address);
    let moves = workloads.iter().filter(|it| it.movement.is_some()).count();
    let releases = workloads.iter().filter(|it| it.release.is_some()).count();
    let counts = html! { span.dim { (thousands(moves)) " moving · " (thousands(releases)) " with a release that is not complete" } };
    let list = html! {
        @if workloads.is_empty() { (view.empty("Nothing is moving, and every release is complete.")) }
        ul.flights {
            @for workload in paged.shown {
                li data-key=(workload.key()) {
                    .heading {
                        h3 { (workload_link(&workload.row.workload)) }
                        (state(workload))
                        span.count { (fraction(workload.row.total)) " ready" }
                    }
                    (flight(view, workload))
                    @if workload.is_paused && workload.release.is_none() { (between_releases(view, workload)) }
                }
            }
        }
        (paged.pager(&view.address))
    };
    let body = html! {
        h1.unseen { "Moves and releases" }
        (panel("flights", "Moves and releases", counts, list))
        (drains(view))
        (rebalancers::latest(view))
    };
    Content { title: "Moves and releases".into(), body }
}

fn steering(workload: &Workload) -> Vec<Action> {
    let offered = workload.binding().map(|it| Steering::on_offer(&it)).unwrap_or_default();
    let action = |how| match how {
        Steering::Resume if !workload.is_paused => {
            Action::RetryRelease(workload.row.workload.clone())
        }
        how => Action::SteerRelease(workload.row.workload.clone(), how),
    };
    offered.into_iter().map(action).collect()
}

pub(super) fn between_releases(view: &View, workload: &Workload) -> Markup {
    let revision = workload.row.clusters.iter().find_map(|it| it.revision.as_ref());
    html! {
        .steps {
            strong { "No release is under way" }
            @if workload.is_paused { (badge(Urgency::Held, "The next is paused")) }
            @if let Some(revision) = revision { span.dim { "Every cluster has been sent revision " (revision) "." } }
            (view.actions(steering(workload)))
        }
    }
}

/// Its move and its release, if it has them.
pub(super) fn flight(view: &View, workload: &Workload) -> Markup {
    html! {
        @if let Some(movement) = &workload.movement { (moving(view, workload, movement)) }
        @if let Some(release) = &workload.release { (releasing(view, workload, release)) }
    }
}

fn moving(view: &View, workload: &Workload, Movement { record, to }: &Movement) -> Markup {
    let share = |shares: &[TargetCluster], name: &str| {
        shares
            .iter()
            .find(|it| it.name == name)
            .map_or(0, |it| if workload.has_replicas { it.replicas } else { 1 })
    };
    let mut names = Vec::from_iter(BTreeSet::from_iter(
        record.from.iter().chain(to).map(|it| it.name.as_str()),
    ));
    names.sort_by_key(|name| share(&record.from, name) == share(to, name));
    let (first, second) = if record.is_released {
        (StageState::Passed, StageState::Current)
    } else {
        (StageState::Current, StageState::Pending)
    };
    html! {
        .flight {
            .steps {
                strong { "Move" }
                (stages([("New replicas come up", first), ("Old pods end", second)]))
                span.dim {
                    "for " (age(Some(record.since), view.now))
                    @if let Some(by) = &record.by { ", by " a href=(Address::named(Screen::Rebalancer, &by.name)) { (by.name) } }
                }
                @if let Some(rebalancer) = record.by.as_ref().and_then(|by| view.live.mirror.rebalancer(&by.name)) {
                    (view.actions(rebalancers::steering(&rebalancer.stored)))
                }
            }
            .chips {
                @for name in names.iter().take(MOST_CLUSTERS) {
                    @let now = workload.row.clusters.iter().find(|it| it.name == *name);
                    span.cell.(class(now.map_or(Urgency::Fine, |it| workload.urgency_in(it)))) {
                        span.where { (name) " " } (share(&record.from, name)) " → " (share(to, name))
                        span.where { " · " (now.map_or(0, |it| it.count.ready)) " ready" }
                    }
                }
                @if names.len() > MOST_CLUSTERS { span.dim { "+" (names.len() - MOST_CLUSTERS) } }
            }
            p.message { (prose(&workload.row.message)) }
        }
    }
}

fn releasing(view: &View, workload: &Workload, release: &ReleaseView) -> Markup {
    use evenkeel_api::CopyState::*;
    let urgency = match release.phase {
        Phase::Failed | Phase::RolledBack | Phase::Held => Urgency::Problem,
        Phase::AwaitingApproval | Phase::Paused => Urgency::Held,
        Phase::Progressing | Phase::Soaking => Urgency::Busy,
        Phase::Complete => Urgency::Fine,
    };
    let share = |name: &str| workload.row.clusters.iter().find(|it| it.name == name);
    let is_short =
        |name: &str| share(name).is_some_and(|it| workload.urgency_in(it) == Urgency::Problem);
    let mut lines = Vec::from_iter(release.clusters.iter().map(|line| match line.state {
        _ if is_short(&line.name) => (Urgency::Problem, line),
        Failing => (Urgency::Problem, line),
        Updating => (Urgency::Busy, line),
        Waiting => (Urgency::Held, line),
        Healthy | Skipped => (Urgency::Fine, line),
    }));
    if lines.len() > MOST_CLUSTERS {
        lines.sort_by_key(|(urgency, line)| (line.state == Waiting, *urgency));
    }
    html! {
        .flight {
            .steps {
                strong { "Release of revision " (release.revision) }
                (badge(urgency, &format!("{:?}", release.phase)))
                @if workload.is_paused && release.phase != Phase::Paused { (badge(Urgency::Held, "Paused")) }
                (stages(release.stages.iter().map(|it| (it.name.as_str(), it.state))))
                (view.actions(steering(workload)))
            }
            .chips {
                @for (urgency, line) in lines.iter().take(MOST_CLUSTERS) {
                    span.cell.(class(*urgency)) title=(line.message) {
                        span.where { (line.name) " " } (format!("{:?}", line.state)) span.where {
                            " on " (line.revision) @if let Some(share) = share(&line.name) { " · " (fraction(share.count)) }
                        }
                    }
                }
                @if lines.len() > MOST_CLUSTERS { span.dim { "+" (lines.len() - MOST_CLUSTERS) } }
            }
            p.message { (prose(&release.message)) }
        }
    }
}

fn stages<'a>(all: impl IntoIterator<Item = (&'a str, StageState)>) -> Markup {
    html! {
        ol.stages aria-label="Stages" {
            @for (name, state) in all {
                li.passed[state == StageState::Passed] aria-current=[(state == StageState::Current).then_some("step")] { (name) }
            }
        }
    }
}

fn drains(view: &View) -> Markup {
    let mut clusters = view.live.mirror.clusters();
    clusters.retain(|it| is_draining(it));
    let more = html! { @if clusters.len() > MOST_DRAINS { a href=(Address::of(Screen::Clusters)) { "All " (clusters.len()) } } };
    let list = html! {
        ul.flights {
            @for name in clusters.iter().take(MOST_DRAINS).map(|it| meta::name(&it.metadata)) {
                li data-key=(name) { h3 { span.dim { "cluster/" } (cluster_link(name)) } (drain_progress(view, name)) }
            }
        }
    };
    html! { @if !clusters.is_empty() { (panel("drains", "Drains", more, list)) } }
}
