//! One workload: its replicas over time and in each cluster, its release, and why it is where it is.

use evenkeel_api::Binding;
use evenkeel_core::report::overview::{ShareRow, WorkloadRow};
use evenkeel_core::rollout::ReleaseRecord;
use evenkeel_core::view::release::history;
use evenkeel_core::view::text::{Section, argument_list, fraction, title};
use maud::{Markup, html};

use super::members::Members;
use super::paging::Paged;
use super::parts::{answered, blocks, class, cluster_link, panel, prose, state};
use super::view::{Content, View};
use super::{chart, events, moves};
use crate::action::Action;
use crate::address::Address;
use crate::live::workload::Workload;

/// Each of these is asked for its pods, events and logs.
const CLUSTERS: usize = 10;
const EXPLAINED_LINES: usize = 100;

pub(super) fn screen(view: &View) -> Content {
    let address = &view.address;
    let Some(workload) = view.live.mirror.workload(&address.binding()) else {
        return view.missing(&format!("propagated {} {:?}", address.kind, address.name));
    };
    let (row, binding) = (&workload.row, workload.binding().unwrap_or_default());
    let object = &row.workload;
    let mut shares = Vec::from_iter(&row.clusters);
    let chosen = shares.iter().find(|it| it.name == address.cluster).copied();
    if shares.len() > CLUSTERS {
        shares.sort_by_key(|it| workload.urgency_in(it));
    }
    // With a cluster chosen, the page's number is that of its pods.
    let unchosen = if chosen.is_some() { Address::workload(object) } else { address.clone() };
    let paged = Paged::of(&shares, CLUSTERS, &unchosen);
    let asked = chosen.map_or_else(|| paged.shown.to_vec(), |it| vec![it]);
    let asked = Vec::from_iter(asked.iter().map(|it| it.name.as_str()));
    let scope = match asked[..] {
        _ if asked.len() == shares.len() => String::new(),
        [only] => format!(" in {only}"),
        _ => format!(" in these {} clusters", asked.len()),
    };
    let members = workload.has_pods.then(|| Members::ask(view, object, &asked, &scope));
    let table = html! { (clusters(&workload, &binding, paged.shown)) (paged.pager(&unchosen)) };
    let flight = moves::flight(view, &workload);
    let is_in_flight = workload.movement.is_some() || workload.release.is_some();
    let body = html! {
        .title {
            h1 {
                span.dim { (object.kind.to_lowercase()) "/" } (object.name)
                @if !object.namespace.is_empty() { " " small.dim { "in " (object.namespace) } }
            }
            (state(&workload))
            span.count { (fraction(row.total)) " ready" }
            (view.actions([Action::Rebalance(object.clone())]))
        }
        #remarks { @for remark in remarks(&workload) { p.message { (prose(remark)) } } }
        .columns {
            @if workload.serves_replicas { (chart::of(view, &workload)) }
            (panel("clusters", "Clusters", html! {}, table))
        }
        @if is_in_flight || binding.status.release.is_some() {
            (panel("flight", "Moves and releases", html! {}, html! {
                (flight)
                @if workload.release.is_none() && binding.status.release.is_some() {
                    (moves::between_releases(view, &workload))
                }
                @if let Some(record) = ReleaseRecord::of(&binding) { (blocks(&[history(&binding, &record)], usize::MAX)) }
            }))
        }
        .columns {
            @if let Some(members) = &members { (members.pods()) }
            (events::of(view, object, &asked, &scope))
        }
        @if let Some(members) = &members { (members.logs()) }
        (explanation(view, row))
    };
    Content { title: title(object), body }
}

/// Those that its move or its release does not give.
fn remarks(workload: &Workload) -> impl Iterator<Item = &str> {
    let by_move = workload.movement.as_ref().map(|_| workload.row.message.as_str());
    let by_release = workload.release.as_ref().map(|it| it.message.as_str());
    workload.row.remarks().filter(move |it| ![by_move, by_release].contains(&Some(it)))
}

fn clusters(workload: &Workload, binding: &Binding, shares: &[&ShareRow]) -> Markup {
    let (has_revisions, has_weights) = (
        shares.iter().any(|it| it.revision.is_some()),
        shares.iter().any(|it| it.weight.is_some()),
    );
    let note = |name: &str| {
        let report = binding.status.aggregated_status.iter().find(|it| it.cluster_name == name);
        let refusal = report.map(|it| &it.applied_message).filter(|it| !it.is_empty());
        let line = workload.release.iter().flat_map(|it| &it.clusters).find(|it| it.name == name);
        refusal.or(line.map(|it| &it.message)).cloned().unwrap_or_default()
    };
    html! {
        @if shares.is_empty() { p.empty { "It is in no cluster." } } @else {
            .scroll { table {
                thead { tr {
                    th scope="col" { "Cluster" } th scope="col" { "Ready" }
                    @if has_revisions { th scope="col" { "Revision" } }
                    @if has_weights { th scope="col" { "Weight" } }
                    th.message scope="col" { span.unseen { "Message" } }
                } }
                tbody { @for share in shares {
                    tr data-key=(share.name) {
                        th scope="row" { (cluster_link(&share.name)) }
                        td { span.cell.(class(workload.urgency_in(share))) { (fraction(share.count)) } }
                        @if has_revisions { td { (share.standing().unwrap_or_default()) } }
                        @if has_weights { td { @if let Some(weight) = share.weight { (weight) } } }
                        td.message { (note(&share.name)) }
                    }
                } }
            } }
        }
    }
}

fn explanation(view: &View, WorkloadRow { workload, .. }: &WorkloadRow) -> Markup {
    let command = view.page.command(&[vec!["explain".into()], argument_list(workload)].concat());
    let sections = |sections: &Vec<Section>| {
        html! { .sections { @for section in sections {
            div { h3 { (section.heading.trim_end_matches(':')) } (blocks(&section.blocks, EXPLAINED_LINES)) }
        } } }
    };
    panel(
        "explain",
        "Why it is where it is",
        html! { code.dim { (command) } },
        answered(&view.live.explanation(workload), sections),
    )
}
