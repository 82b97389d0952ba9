//! The members' health, room and taints.

use std::sync::Arc;

use evenkeel_api::keys::taint::UNSCHEDULABLE;
use evenkeel_api::{Cluster, condition};
use evenkeel_core::cluster::{READY, is_draining};
use evenkeel_core::report::overview::{self, ClusterRow};
use evenkeel_core::view::text::{age, workloads};
use jiff::Timestamp;
use maud::{Markup, html};

use super::paging::Paged;
use super::parts::{badge, class, cluster_link, panel, thousands};
use super::view::{Content, View};
use crate::live::workload::{Urgency, Workload};

const CARDS: usize = 100;
const RESOURCES: [(&str, &str); 3] = [("cpu", "CPU"), ("memory", "Memory"), ("pods", "Pods")];
const NEARLY_FULL: i64 = 85;
pub(super) const BARS: &str = "Bars show what pods request of the nodes";
pub(super) const UNSEEN: &str =
    "You may not watch Clusters, so their health, room and taints are not shown.";

pub(super) struct Member {
    pub(super) cluster: Arc<Cluster>,
    pub(super) row: ClusterRow,
}

impl Member {
    pub(super) fn is_cordoned(&self) -> bool {
        self.cluster.spec.taints.iter().any(|taint| taint.key == UNSCHEDULABLE)
    }

    pub(super) fn standing(&self) -> (Urgency, &'static str) {
        match self.row.healthy {
            false => (Urgency::Problem, "NotReady"),
            true if is_draining(&self.cluster) => (Urgency::Held, "Ready, under drain"),
            true if self.is_cordoned() => (Urgency::Held, "Ready, cordoned"),
            true if !self.row.taints.is_empty() => (Urgency::Held, "Ready, tainted"),
            true => (Urgency::Fine, "Ready"),
        }
    }

    /// Why it is not ready.
    pub(super) fn ailment(&self, now: Timestamp) -> String {
        match condition::find(&self.cluster.status.conditions, READY) {
            Some(it) => {
                format!("For {}: {}", age(Some(it.last_transition_time.0), now), it.message)
            }
            None => "It has not reported yet.".into(),
        }
    }

    /// Its load, its room and its taints.
    pub(super) fn facts(&self) -> Markup {
        let ClusterRow { healthy, taints, remedy_actions, replicas, requested_percent, .. } =
            &self.row;
        html! {
            p.dim {
                (workloads(self.row.workloads)) " · "
                (thousands(replicas.ready)) " ready, " (thousands(replicas.wanted)) " wanted"
            }
            dl.room.unknown[!healthy] {
                @for (resource, name) in RESOURCES {
                    div {
                        dt { (name) }
                        @match requested_percent.get(resource) {
                            Some(percent) => dd {
                                (percent) "%"
                                svg.bar.full[*percent >= NEARLY_FULL] aria-hidden="true" {
                                    rect height="100%" width={ (percent.max(&0)) "%" } {}
                                }
                            },
                            None => dd { "–" },
                        }
                    }
                }
            }
            @if !taints.is_empty() || !remedy_actions.is_empty() {
                ul.taints aria-label="Taints" { @for taint in taints.iter().chain(remedy_actions) { li { (taint) } } }
            }
        }
    }
}

/// The most urgent is first.
pub(super) fn members(view: &View, workloads: &[Arc<Workload>]) -> Vec<Member> {
    let clusters = view.live.mirror.clusters();
    let replicated = workloads.iter().filter(|it| it.has_replicas).map(|it| &it.row);
    let rows = overview::members_with(clusters.iter().map(AsRef::as_ref), replicated);
    let mut members = Vec::from_iter(
        clusters.into_iter().zip(rows).map(|(cluster, row)| Member { cluster, row }),
    );
    members.sort_by_key(|it| it.standing().0);
    members
}

pub(super) fn screen(view: &View) -> Content {
    let members = members(view, &view.live.mirror.workloads());
    let paged = Paged::of(&members, CARDS, &view.address);
    let ready = members.iter().filter(|it| it.row.healthy).count();
    let count = html! {
        @if !members.is_empty() {
            span.dim { (thousands(ready)) " of " (thousands(members.len())) " ready · " (BARS) }
        }
    };
    let body = html! { (cards(view, paged.shown)) (paged.pager(&view.address)) };
    let body = html! { h1.unseen { "Clusters" } (panel("clusters", "Clusters", count, body)) };
    Content { title: "Clusters".into(), body }
}

pub(super) fn cards(view: &View, members: &[Member]) -> Markup {
    html! {
        @if !view.live.mirror.sees_clusters() {
            p.empty { (UNSEEN) }
        } @else if members.is_empty() {
            (view.empty("The hub has no clusters. Add one with `evenkeel join`."))
        } @else {
            ul.cards {
                @for member in members {
                    @let (urgency, standing) = member.standing();
                    li.card.(class(urgency)) data-key=(member.row.name) {
                        .heading { h3 { (cluster_link(&member.row.name)) } (badge(urgency, standing)) }
                        (member.facts())
                        @if !member.row.healthy { p.message { (member.ailment(view.now)) } }
                    }
                }
            }
        }
    }
}
