//! Applies, as the Works show them. So a member with an agent is measured like any other.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Instant;

use evenkeel_api::{Cluster, ObjectKey, names};
use evenkeel_core::object::meta;
use evenkeel_core::work::state::{ApplyNews, WorkState};
use evenkeel_runtime::metrics::{Page, gauge};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

use crate::index::{Index, StoredWork, Versions};

const APPLY_BUCKETS: [f64; 11] = [0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0];

#[derive(Default)]
pub(super) struct Deliveries {
    pending_since: Mutex<HashMap<ObjectKey, Instant>>,
    /// By the member's name.
    outcomes: Mutex<HashMap<String, Outcomes>>,
}

#[derive(Clone)]
struct Outcomes {
    seconds: Histogram,
    failures: Counter,
}

impl Default for Outcomes {
    fn default() -> Self {
        Self { seconds: Histogram::new(APPLY_BUCKETS), failures: Counter::default() }
    }
}

impl Deliveries {
    pub(super) fn notice(&self, Versions { key, old, new }: &Versions<StoredWork>) {
        let news = WorkState::news(old.map(|it| it.state), new.map(|it| it.state));
        let Some((news, member)) = news.zip(names::cluster_of(&key.namespace)) else { return };
        let began = self.pending_since.lock().remove(*key);
        match (news, began) {
            (ApplyNews::Began, _) => {
                self.pending_since.lock().insert((*key).clone(), Instant::now());
            }
            (ApplyNews::Succeeded, Some(began)) => {
                self.of(member).seconds.observe(began.elapsed().as_secs_f64());
            }
            (ApplyNews::Failed, _) => _ = self.of(member).failures.inc(),
            (ApplyNews::Succeeded | ApplyNews::CalledOff, _) => {}
        }
    }

    fn of(&self, member: &str) -> Outcomes {
        self.outcomes.lock().entry(member.into()).or_default().clone()
    }

    pub(super) fn write(
        &self,
        page: &mut Page,
        index: &Index,
        clusters: &[&Cluster],
    ) -> fmt::Result {
        let members = clusters.iter().map(|it| meta::name(&it.metadata));
        let members: BTreeMap<_, _> = members.map(|name| (name, self.of(name))).collect();
        self.outcomes.lock().retain(|name, _| members.contains_key(name.as_str()));
        let each = || members.iter().map(|(name, it)| ([("member_cluster", *name)], it.clone()));
        let help = "Time from a change to a Work to the report that its member has accepted it";
        let seconds = each().map(|(labels, it)| (labels, it.seconds));
        page.family("evenkeel_apply_duration_seconds", help, seconds)?;
        let failures = each().map(|(labels, it)| (labels, it.failures));
        page.family("evenkeel_apply_failures", "Times that a Work has become Refused", failures)?;

        let mut counts = BTreeMap::<_, usize>::new();
        index.works().visit(|key, work| {
            let member = names::cluster_of(&key.namespace).and_then(|it| members.get_key_value(it));
            member.inspect(|(name, _)| *counts.entry((**name, work.state)).or_default() += 1);
        });
        let states = WorkState::ALL.map(|state| (state, format!("{state:?}")));
        let series = members.keys().flat_map(|member| {
            states.iter().map(|(state, name)| {
                let count = counts.get(&(*member, *state)).copied().unwrap_or(0);
                ([("member_cluster", *member), ("state", name.as_str())], gauge(count))
            })
        });
        page.family("evenkeel_works", "Works, by how they stand with their member", series)
    }
}
