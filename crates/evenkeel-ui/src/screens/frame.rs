//! What is around every screen: the way to the others, and whether it is current.

use evenkeel_core::view::text::age;
use maud::{DOCTYPE, Markup, html};

use super::parts::{badge, prose, thousands};
use super::view::{Content, View};
use crate::address::{Address, Screen};
use crate::live::pulse::Freshness;
use crate::live::workload::Urgency;

pub(super) fn around(view: &View, Content { title, body }: Content) -> Markup {
    let (config, mirror) = (view.live.hub.client.config(), &view.live.mirror);
    let warning = warning(view);
    let is_stale = warning.is_some() && view.freshness != Freshness::Loading;
    let tab = |screen, name: &str, also| {
        let is_current = view.address.screen == screen || view.address.screen == also;
        html! { a href=(Address::of(screen)) aria-current=[is_current.then_some("page")] { (name) } }
    };
    html! {
        (DOCTYPE)
        html lang="en" data-opened=(view.now) data-live[view.address.screen != Screen::Plan] {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { @if is_stale { "Stale · " } (title) " · Evenkeel" }
                link rel="icon" href="./icon.svg";
                link rel="stylesheet" href="./page.css";
                script type="module" src="./page.js" {}
            }
            body.stale[is_stale] {
                a.skip href="#main" { "Skip to the content" }
                header {
                    a.brand href=(Address::of(Screen::Fleet)) { img src="./icon.svg" alt=""; "Evenkeel" }
                    nav aria-label="Screens" {
                        (tab(Screen::Fleet, "Fleet", Screen::Workload))
                        (tab(Screen::Moves, "Moves and releases", Screen::Rebalancer))
                        (tab(Screen::Clusters, "Clusters", Screen::Cluster))
                    }
                    .session {
                        span title="The hub" { (config.cluster_url.authority().map_or("", |it| it.as_str())) }
                        @if let Some(user) = &config.auth_info.impersonate { span { "as " (user) } }
                        @if let Some(namespace) = &mirror.namespace { span { "only " (namespace) } }
                        @if !is_stale && !view.live.pulse.sees_leader() {
                            (badge(Urgency::Held, "Cannot tell whether a control plane runs"))
                        }
                    }
                    #pulse {
                        @match view.freshness {
                            _ if view.address.screen == Screen::Plan => {},
                            Freshness::Current => (badge(Urgency::Fine, "Live")),
                            Freshness::Loading => (badge(Urgency::Busy, "Loading")),
                            _ => (badge(Urgency::Problem, "Stale")),
                        }
                    }
                }
                #banners role="status" {
                    @if let Some(warning) = warning { p.banner.alarm[is_stale] { (prose(&warning)) } }
                    @if let Some(caption) = &*view.page.caption.lock() { p.banner.caption { (caption) } }
                    @if let Some(news) = view.page.news() { p.banner.news { (news) } }
                }
                main #main { (body) }
            }
        }
    }
}

fn warning(view: &View) -> Option<String> {
    Some(match &view.freshness {
        Freshness::Current => return None,
        Freshness::Loading => {
            let count = thousands(view.live.mirror.workloads().len());
            format!("Reading the hub: {count} workloads so far. The counts are not complete yet.")
        }
        Freshness::HubLost { since, why } => {
            format!(
                "This page is stale: it last read the hub {} ago ({why}). It recovers by itself.",
                age(Some(*since), view.now)
            )
        }
        Freshness::CatchingUp => "This page is stale: the hub is being read again.".into(),
        Freshness::Leaderless => {
            "This page is stale: no control plane leads this hub, so statuses are not kept current \
            and no edit is carried out. See that `evenkeel run` is running."
                .into()
        }
    })
}
