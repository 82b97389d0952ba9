//! One member: what runs there, and what a drain would do or still waits for.

use evenkeel_core::cluster::is_draining;
use evenkeel_core::view::drain::Maintenance;
use evenkeel_core::view::remainder::Remainder;
use evenkeel_core::view::text::{Block, TAKES_WHOLE_SIGHT, age};
use maud::{Markup, html};

use super::clusters::{self, Member, UNSEEN};
use super::grid::grid;
use super::parts::{answered, badge, blocks, panel, thousands};
use super::view::{Content, View};
use crate::action::Action;
use crate::live::workload::Urgency;

const LINES: usize = 12;

pub(super) fn screen(view: &View) -> Content {
    let (name, workloads) = (&view.address.name, view.live.mirror.workloads());
    let member = clusters::members(view, &workloads).into_iter().find(|it| it.row.name == *name);
    let here = Vec::from_iter(workloads.iter().filter(|it| it.is_on(name)));
    if member.is_none() && here.is_empty() {
        return view.missing(&format!("cluster {name:?}"));
    }
    let count = html! { span.dim { (thousands(here.len())) ", with or without replicas" } };
    let runs = if here.is_empty() { view.empty("No workload is here.") } else { grid(view, here) };
    let body = html! {
        .title {
            h1 { span.dim { "cluster/" } (name) }
            @if let Some((urgency, standing)) = member.as_ref().map(Member::standing) { (badge(urgency, standing)) }
            (view.actions(actions(name, member.as_ref())))
        }
        @match &member {
            Some(member) => { (about(view, member)) (drain(view, member)) },
            None if view.live.mirror.sees_clusters() => p.empty { "It is no longer a member." },
            None => p.empty { (UNSEEN) },
        }
        (panel("workloads", "What runs here", count, runs))
    };
    Content { title: name.clone(), body }
}

fn actions(name: &str, member: Option<&Member>) -> Vec<Action> {
    let maintain = |how| Action::Maintain(name.into(), how);
    match member {
        Some(it) if is_draining(&it.cluster) => vec![maintain(Maintenance::Uncordon)],
        Some(it) if it.is_cordoned() => {
            vec![maintain(Maintenance::Uncordon), maintain(Maintenance::Drain)]
        }
        _ => vec![
            maintain(Maintenance::Cordon),
            maintain(Maintenance::Drain),
            Action::RebalanceAround(name.into()),
        ],
    }
}

fn about(view: &View, member: &Member) -> Markup {
    let (cluster, status) = (&member.cluster, &member.cluster.status);
    let nodes = status
        .node_summary
        .as_ref()
        .map(|it| format!("{} of {} ready", it.ready_num, it.total_num));
    let facts = [
        ("Mode", format!("{:?}", cluster.spec.sync_mode)),
        ("Kubernetes", status.kubernetes_version.clone()),
        ("Region", cluster.spec.region.clone()),
        ("Nodes", nodes.unwrap_or_default()),
        ("Age", age(cluster.metadata.creation_timestamp.as_ref().map(|it| it.0), view.now)),
    ];
    let body = html! {
        @if !member.row.healthy { p.gap { (member.ailment(view.now)) " Its figures are the last that it gave." } }
        .columns {
            .load { (member.facts()) }
            dl.facts { @for (name, fact) in facts.iter().filter(|(_, it)| !it.is_empty()) { div { dt { (name) } dd { (fact) } } } }
        }
    };
    panel("health", "Health and room", html! { span.dim { (clusters::BARS) } }, body)
}

fn drain(view: &View, member: &Member) -> Markup {
    let name = &member.row.name;
    if is_draining(&member.cluster) {
        return panel("drain", "Drain", html! {}, drain_progress(view, name));
    }
    let whole = Action::Maintain(name.clone(), Maintenance::Drain).plan_address();
    let plan = answered(&view.live.drain_plan(name), |plan| blocks(plan, LINES));
    panel(
        "drain",
        "What a drain would do",
        html! { a href=(whole) { "The whole plan" } },
        html! { .preview { (plan) } },
    )
}

pub(super) fn drain_progress(view: &View, name: &str) -> Markup {
    answered(&view.live.drain_remainder(name), |remainder| match remainder {
        Some(remainder) => remaining(name, remainder),
        None => html! { p.empty { "To follow a drain " (TAKES_WHOLE_SIGHT) "." } },
    })
}

fn remaining(name: &str, remainder: &Remainder) -> Markup {
    let objects = remainder.objects();
    let standing = match objects {
        0 => badge(Urgency::Fine, "Drained"),
        _ if remainder.is_stuck() => badge(Urgency::Problem, "Blocked"),
        _ => badge(Urgency::Busy, "Draining"),
    };
    html! {
        p {
            (standing)
            @if objects > 0 { " " (thousands(objects)) " object" @if objects > 1 { "s" } " left on " (name) }
        }
        (blocks(&[Block::Lines(remainder.waits()), Block::Lines(remainder.leftovers(name))], LINES))
    }
}
