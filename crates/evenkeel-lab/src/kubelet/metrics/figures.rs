//! What a simulated pod uses: its own figures, and its share of a load.

use std::collections::BTreeMap;

use evenkeel_api::{ObjectKey, Quantity};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::kubelet::status;

/// Pod annotation: what it uses by itself, as `NAME=QUANTITY` joined by commas.
pub const USAGE: &str = "evenkeel.io/lab-usage";
/// Pod annotation: a ConfigMap on the hub, whose quantities the ready pods that name it share.
pub const LOAD: &str = "evenkeel.io/lab-load";

/// By the names of metrics.
pub(super) type Figures = BTreeMap<String, Quantity>;

/// By the key of each ConfigMap.
#[derive(Default)]
pub(super) struct Loads(BTreeMap<ObjectKey, Load>);

struct Load {
    totals: Figures,
    sharers: usize,
}

pub(in crate::kubelet) fn is_measured(pod: &Pod) -> bool {
    [USAGE, LOAD].iter().any(|key| pod.annotations().contains_key(*key))
}

pub(super) fn load_of(pod: &Pod) -> Option<ObjectKey> {
    let name = pod.annotations().get(LOAD).map(|it| it.trim()).filter(|it| !it.is_empty())?;
    Some(ObjectKey::new(pod.metadata.namespace.as_deref()?, name))
}

/// What is not a quantity is left out, so that the metric is missing.
pub(super) fn parse<T: AsRef<str>>(entries: impl Iterator<Item = (T, T)>) -> Figures {
    let read = |(name, amount): (T, T)| {
        Some((name.as_ref().trim().to_owned(), amount.as_ref().trim().parse().ok()?))
    };
    entries.filter_map(read).collect()
}

fn serves(pod: &Pod) -> bool {
    status::is_ready(pod) && pod.metadata.deletion_timestamp.is_none()
}

impl Loads {
    /// `fleet` has the pods of every member.
    pub(super) fn add<'a>(
        &mut self,
        key: ObjectKey,
        totals: Figures,
        fleet: impl Iterator<Item = &'a Pod>,
    ) {
        let sharers =
            fleet.filter(|pod| serves(pod) && load_of(pod).as_ref() == Some(&key)).count();
        self.0.insert(key, Load { totals, sharers });
    }

    /// `None` for a pod that has no figures, or does not run.
    pub(super) fn figures_of(&self, pod: &Pod) -> Option<Figures> {
        let own = pod.annotations().get(USAGE).map_or("", String::as_str);
        let mut figures = parse(own.split(',').filter_map(|item| item.split_once('=')));
        if let Some(Load { totals, sharers }) = load_of(pod).and_then(|key| self.0.get(&key)) {
            let share = if serves(pod) { 1.0 / (*sharers).max(1) as f64 } else { 0.0 };
            for (name, total) in totals {
                let part = format!("{:.3}", total.approximate() * share);
                *figures.entry(name.clone()).or_default() += part.parse().unwrap_or_default();
            }
        }
        (status::runs_any(pod) && !figures.is_empty()).then_some(figures)
    }

    pub(super) fn total(&self, metric: &str) -> Option<Quantity> {
        let totals = self.0.values().filter_map(|load| load.totals.get(metric).copied());
        totals.reduce(|sum, total| sum + total)
    }
}
