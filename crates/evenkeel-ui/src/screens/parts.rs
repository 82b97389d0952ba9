//! Pieces that several screens have.

use evenkeel_api::WorkloadReference;
use evenkeel_core::view::text::Block;
use maud::{Markup, html};

use crate::address::{Address, Screen};
use crate::live::recent::Answer;
use crate::live::workload::{Urgency, Workload};

/// A longer one may be wrapped, and on a phone a longer row is stacked.
const LONG_CELL: usize = 40;

pub(super) fn class(urgency: Urgency) -> &'static str {
    match urgency {
        Urgency::Problem => "problem",
        Urgency::Held => "held",
        Urgency::Busy => "busy",
        Urgency::Fine => "fine",
    }
}

/// The style sheet gives each urgency a shape of its own, as well as a colour.
pub(super) fn badge(urgency: Urgency, text: &str) -> Markup {
    html! { span.badge.(class(urgency)) { (text) } }
}

pub(super) fn state(workload: &Workload) -> Markup {
    badge(workload.urgency(), &format!("{:?}", workload.row.state))
}

/// A message, with what it quotes in backticks set as code.
pub(super) fn prose(text: &str) -> Markup {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } }
        } @else { (text) }
    }
}

pub(super) fn workload_link(workload: &WorkloadReference) -> Markup {
    html! {
        a.workload href=(Address::workload(workload)) {
            span.dim { (workload.kind.to_lowercase()) "/" } (workload.name)
        }
        @if !workload.namespace.is_empty() { " " span.dim.namespace { "in " (workload.namespace) } }
    }
}

pub(super) fn cluster_link(name: &str) -> Markup {
    html! { a href=(Address::named(Screen::Cluster, name)) { (name) } }
}

/// `id` keeps its place in the page as others come and go.
pub(super) fn panel(id: &str, heading: &str, aside: Markup, body: Markup) -> Markup {
    html! { section.panel id=(id) { .heading { h2 { (heading) } (aside) } (body) } }
}

/// What a command prints. A table or a list is cut after `most` lines, and says so.
pub(super) fn blocks(blocks: &[Block], most: usize) -> Markup {
    let rest = |count: usize| html! { @if count > most { p.dim { "and " (thousands(count - most)) " more" } } };
    html! {
        @for block in blocks {
            @match block {
                Block::Lines(lines) => {
                    @for line in lines.iter().take(most) { p { (prose(line)) } }
                    (rest(lines.len()))
                }
                Block::Table { header, rows } => {
                    (table(header, rows.get(..most).unwrap_or(rows)))
                    (rest(rows.len()))
                }
            }
        }
    }
}

fn table(header: &[String], rows: &[Vec<String>]) -> Markup {
    let is_wide = !header.is_empty() && rows.iter().any(|row| row.concat().len() > LONG_CELL);
    html! {
        .scroll { table.printed.wide[is_wide] {
            @if !header.is_empty() { thead { tr { @for name in header { th scope="col" { (name) } } } } }
            tbody { @for row in rows {
                tr { @for (at, cell) in row.iter().enumerate() {
                    td.long[cell.len() > LONG_CELL] data-name=[header.get(at)] { (cell) }
                } }
            } }
        } }
    }
}

pub(super) fn answered<V>(answer: &Answer<V>, show: impl FnOnce(&V) -> Markup) -> Markup {
    match answer {
        None => html! { p.empty { "Reading…" } },
        Some(Err(why)) => html! { p.gap { "Not shown: " (prose(why)) } },
        Some(Ok(value)) => show(value),
    }
}

/// The clusters that have not answered, so that a part is not taken for the whole.
pub(super) fn gaps<V>(answers: &[(&str, Answer<V>)]) -> Markup {
    let awaited =
        Vec::from_iter(answers.iter().filter(|(_, it)| it.is_none()).map(|(name, _)| *name));
    let failed = Vec::from_iter(
        answers.iter().filter_map(|(name, it)| Some((*name, it.as_ref()?.as_ref().err()?))),
    );
    let alike = failed
        .chunk_by(|(one, why), (other, also)| why.replace(one, "") == also.replace(other, ""));
    html! {
        @for group in alike {
            @let names = Vec::from_iter(group.iter().map(|(name, _)| *name)).join(", ");
            @if let Some((_, why)) = group.first() {
                p.gap { (names) @if group.len() == 1 { " is" } @else { " are" } " left out: " (prose(why)) }
            }
        }
        @if !awaited.is_empty() { p.empty { "Reading " (awaited.join(", ")) "…" } }
    }
}

pub(super) fn thousands(count: impl ToString) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}
