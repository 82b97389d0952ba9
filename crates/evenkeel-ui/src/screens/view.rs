//! What one screen is made from.

use std::sync::Arc;

use jiff::Timestamp;
use maud::{Markup, html};

use super::parts::prose;
use crate::action::Action;
use crate::address::{Address, Screen};
use crate::live::Live;
use crate::live::pulse::Freshness;
use crate::page::Page;

pub(crate) struct View<'a> {
    pub(crate) page: &'a Page,
    pub(crate) address: Address,
    pub(super) live: &'a Arc<Live>,
    pub(super) freshness: Freshness,
    pub(super) opened: Timestamp,
    pub(super) now: Timestamp,
}

pub(super) struct Content {
    pub(super) title: String,
    pub(super) body: Markup,
}

impl<'a> View<'a> {
    pub(crate) fn new(page: &'a Page, address: Address, opened: Timestamp, now: Timestamp) -> Self {
        Self {
            page,
            address,
            live: &page.live,
            freshness: page.live.pulse.freshness(),
            opened,
            now,
        }
    }

    /// That there is nothing to show, which only a page that has listed the hub can know.
    pub(super) fn empty(&self, text: &str) -> Markup {
        html! { p.empty { @if self.freshness == Freshness::Loading { "Reading the hub…" } @else { (prose(text)) } } }
    }

    pub(super) fn missing(&self, what: &str) -> Content {
        let body = html! {
            h1 { "Not found" }
            (self.empty(&format!("There is no {what}, as far as you may see.")))
            p { a href=(Address::of(Screen::Fleet)) { "Back to the fleet" } }
        };
        Content { title: "Not found".into(), body }
    }

    /// A link to each one's plan. Those that cannot be taken are disabled, with the reason beside them.
    pub(super) fn actions(&self, actions: impl IntoIterator<Item = Action>) -> Markup {
        let offers = Vec::from_iter(actions.into_iter().map(|it| (self.page.obstacle(&it), it)));
        html! {
            .actions {
                @for group in offers.chunk_by(|one, other| one.0 == other.0) {
                    @for (obstacle, action) in group {
                        @match obstacle {
                            None => a.button href=(action.plan_address()) aria-label=(action.title()) { (action.button()) },
                            Some(why) => button type="button" disabled aria-label={ (action.title()) ": " (why) } { (action.button()) },
                        }
                    }
                    @if let Some((Some(why), _)) = group.first() { span.why { "Disabled: " (why) "." } }
                }
            }
        }
    }
}
