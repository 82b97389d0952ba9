//! Workloads by clusters, ready over wanted, with search and filters.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_core::report::overview::{Count, ShareRow};
use evenkeel_core::view::text::{fraction, name};
use maud::{Markup, html};

use super::paging::Paged;
use super::parts::{class, cluster_link, panel, prose, state, thousands, workload_link};
use super::view::View;
use crate::address::Address;
use crate::live::workload::{Urgency, Workload};

/// A filter for every state that is one.
pub(super) const PROBLEMS: &str = "Problems";
const ROWS: usize = 50;
/// With more, most cells would be empty, so each row names its own clusters.
const MOST_COLUMNS: usize = 10;
const MOST_CHIPS: usize = 6;

/// The most urgent is first. Then those with replicas, and of problems the one that lacks the largest
/// part of them.
pub(super) fn rank(workload: &Workload) -> (Urgency, bool, i64) {
    let (urgency, Count { ready, wanted }) = (workload.urgency(), workload.row.total);
    let percent = (ready * 100).checked_div(wanted).filter(|_| urgency == Urgency::Problem);
    (urgency, !workload.has_replicas, percent.unwrap_or(100))
}

pub(super) fn filtered(view: &View, workloads: &[Arc<Workload>]) -> Markup {
    let (address, words) = (&view.address, view.address.search.to_lowercase());
    let words = Vec::from_iter(words.split_whitespace().flat_map(|word| word.split('/')));
    let found = Vec::from_iter(workloads.iter().filter(|it| matches(it, address, &words)));
    let count = html! { span.dim {
        (thousands(found.len())) @if found.len() < workloads.len() { " of " (thousands(workloads.len())) }
    } };
    let body = html! {
        (filters(address, workloads))
        @if workloads.is_empty() {
            (view.empty("Nothing is propagated yet. Apply a workload to the hub, with a PropagationPolicy that selects it."))
        } @else if found.is_empty() {
            (view.empty("No workload matches."))
        } @else {
            (grid(view, found))
        }
    };
    panel("workloads", "Workloads", count, body)
}

/// Each word must be in its name, its state, its message or the name of one of its clusters.
fn matches(workload: &Workload, address: &Address, words: &[&str]) -> bool {
    let (row, object) = (&workload.row, &workload.row.workload);
    let is = |asked: &str, own: &str| asked.is_empty() || asked.eq_ignore_ascii_case(own);
    let has_state = || match &*address.state {
        "" => true,
        asked if asked.eq_ignore_ascii_case(PROBLEMS) => workload.urgency() == Urgency::Problem,
        asked => is(asked, &format!("{:?}", row.state)),
    };
    let has_words = || {
        let clusters = Vec::from_iter(row.clusters.iter().map(|it| it.name.as_str())).join(" ");
        let (namespace, own) = (&object.namespace, &object.name);
        let text = format!(
            "{} {namespace}/{own} {:?} {} {clusters}",
            name(object),
            row.state,
            row.comment()
        );
        let text = text.to_lowercase();
        words.iter().all(|word| text.contains(word))
    };
    is(&address.namespace, &object.namespace)
        && is(&address.kind, &object.kind)
        && (address.cluster.is_empty() || workload.is_on(&address.cluster))
        && has_state()
        && (words.is_empty() || has_words())
}

fn filters(address: &Address, workloads: &[Arc<Workload>]) -> Markup {
    let rows = || workloads.iter().map(|it| &it.row);
    let mut states = Vec::new();
    for row in rows() {
        if !states.contains(&row.state) {
            states.push(row.state);
        }
    }
    let states = Vec::from_iter(states.iter().map(|it| format!("{it:?}")));
    let choice = |field: &str, all: &str, chosen: &str, options: &mut dyn Iterator<Item = &str>| {
        let mut known = BTreeSet::new();
        known.extend(options.filter(|it| !it.is_empty()));
        let is_chosen = |option: &str| option.eq_ignore_ascii_case(chosen);
        html! {
            select name=(field) aria-label=(field) {
                option value="" { (all) }
                @if !chosen.is_empty() && !known.iter().any(|it| is_chosen(it)) { option selected data-key=(chosen) { (chosen) } }
                @for option in known { option selected[is_chosen(option)] data-key=(option) { (option) } }
            }
        }
    };
    html! {
        form.filters role="search" action="./" {
            input type="search" name="q" value=(address.search) aria-label="Search" autocomplete="off"
                placeholder="Search names, messages and clusters ( / )";
            (choice("state", "Every state", &address.state, &mut states.iter().map(String::as_str).chain([PROBLEMS])))
            (choice("namespace", "Every namespace", &address.namespace, &mut rows().map(|it| &*it.workload.namespace)))
            (choice("kind", "Every kind", &address.kind, &mut rows().map(|it| &*it.workload.kind)))
            (choice("cluster", "Every cluster", &address.cluster, &mut rows().flat_map(|it| &it.clusters).map(|it| &*it.name)))
        }
    }
}

/// One page of them, the most urgent first.
pub(super) fn grid(view: &View, mut workloads: Vec<&Arc<Workload>>) -> Markup {
    workloads.sort_by_cached_key(|it| rank(it));
    let paged = Paged::of(&workloads, ROWS, &view.address);
    let shares = paged.shown.iter().flat_map(|it| &it.row.clusters);
    let columns = BTreeSet::from_iter(shares.map(|it| it.name.as_str()));
    let columns = (columns.len() <= MOST_COLUMNS).then_some(&columns);
    html! {
        .scroll #grid { table.grid {
            thead { tr {
                th scope="col" { "Workload" } th scope="col" { "State" } th.count scope="col" { "Ready" }
                @match columns {
                    Some(names) => @for name in names { th.share scope="col" { (cluster_link(name)) } },
                    None => th scope="col" { "Clusters" },
                }
                th.message scope="col" { "Message" }
            } }
            tbody { @for workload in paged.shown { (line(workload, columns)) } }
        } }
        (paged.pager(&view.address))
    }
}

fn line(workload: &Workload, columns: Option<&BTreeSet<&str>>) -> Markup {
    let (row, comment) = (&workload.row, workload.comment());
    let urgency = |share: &ShareRow| workload.urgency_in(share);
    let cell = |share: &ShareRow| {
        html! { span.cell.(class(urgency(share))) title=[share.standing().map(|it| format!("Revision {it}"))] {
            span.where { (share.name) " " } (fraction(share.count))
        } }
    };
    let mut shares = Vec::from_iter(&row.clusters);
    shares.sort_by_key(|it| urgency(it));
    html! {
        tr data-key=(workload.key()) {
            th scope="row" { (workload_link(&row.workload)) }
            td { (state(workload)) }
            td.count { (fraction(row.total)) }
            @match columns {
                Some(names) => @for name in names {
                    td.share { @if let Some(share) = shares.iter().find(|it| it.name == *name) { (cell(share)) } }
                },
                None => td.chips {
                    @for share in shares.iter().take(MOST_CHIPS) { (cell(share)) }
                    @if shares.len() > MOST_CHIPS { span.dim { "+" (shares.len() - MOST_CHIPS) } }
                },
            }
            td.message title=(comment) { (prose(&comment)) }
        }
    }
}
