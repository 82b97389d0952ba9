//! Eviction of a copy that stays unhealthy. Its clocks are an annotation, so a restart keeps them.

use std::collections::BTreeMap;

use evenkeel_api::keys::annotation;
use evenkeel_api::{ApplicationFailover, Binding, EvictionTask, Health, PurgeMode};
use jiff::{SignedDuration, Timestamp};

use super::{Reviewer, UNHEALTHY};
use crate::object::meta;
use crate::whole_seconds;
use crate::work::holding::staying;

const DEFAULT_TOLERATION_SECONDS: i32 = 300;
/// Admission fills this in, so it cannot be told from a value that the user chose. It therefore
/// sets no deadline, and the old copy stays until the new one is up.
pub(crate) const DEFAULT_GRACE_SECONDS: i32 = 600;

/// Updates the clocks, and returns when each unhealthy copy is to be evicted.
pub(super) fn deadlines(binding: &mut Binding, reviewer: &Reviewer) -> BTreeMap<String, Timestamp> {
    let stored = meta::annotation(&binding.metadata, annotation::UNHEALTHY_SINCE);
    let earlier: BTreeMap<String, Timestamp> =
        stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let mut clocks = BTreeMap::new();
    let mut deadlines = BTreeMap::new();
    for (rules, name) in rules(binding)
        .into_iter()
        .flat_map(|rules| binding.spec.clusters.iter().map(move |it| (rules, &it.name)))
    {
        let held = staying(reviewer.holdings, name).filter(|_| !reviewer.is_down(name));
        match (held.map(|held| held.health).unwrap_or_default(), earlier.get(name)) {
            (Health::Unhealthy, since) => {
                let since = since.copied().unwrap_or(whole_seconds(reviewer.now));
                let seconds = rules
                    .decision_conditions
                    .toleration_seconds
                    .unwrap_or(DEFAULT_TOLERATION_SECONDS);
                clocks.insert(name.clone(), since);
                deadlines.extend(after(since, seconds).map(|deadline| (name.clone(), deadline)));
            }
            // While the health is unknown, the clock is kept, since the copy may not have
            // recovered. But it sets no deadline, since the copy may not be failing either.
            (Health::Unknown, Some(since)) => drop(clocks.insert(name.clone(), *since)),
            (Health::Unknown | Health::Healthy, _) => {}
        }
    }
    if clocks.is_empty() {
        meta::set_annotation(&mut binding.metadata, annotation::UNHEALTHY_SINCE, None);
    } else {
        meta::set_json_annotation(&mut binding.metadata, annotation::UNHEALTHY_SINCE, &clocks);
    }
    deadlines
}

pub(super) fn task(binding: &Binding) -> EvictionTask {
    let purge_mode = rules(binding).map(|rules| rules.purge_mode).unwrap_or_default();
    let scope = if binding.metadata.namespace.is_some() { "" } else { "cluster-" };
    EvictionTask {
        purge_mode: Some(purge_mode),
        reason: UNHEALTHY.into(),
        producer: format!("{scope}resource-binding-application-failover-controller"),
        grace_period_seconds: rules(binding)
            .and_then(|rules| rules.grace_period_seconds)
            .filter(|_| purge_mode.is_graceful()),
        suppress_deletion: (purge_mode == PurgeMode::Never).then_some(true),
        ..EvictionTask::default()
    }
}

/// When the user wants the old copy gone, whether or not the new one is up.
pub(super) fn end_of_grace(task: &EvictionTask, began: Timestamp) -> Option<Timestamp> {
    after(began, task.grace_period_seconds.filter(|seconds| *seconds != DEFAULT_GRACE_SECONDS)?)
}

fn rules(binding: &Binding) -> Option<&ApplicationFailover> {
    binding.spec.failover.as_ref()?.application.as_ref()
}

fn after(start: Timestamp, seconds: i32) -> Option<Timestamp> {
    start.checked_add(SignedDuration::from_secs(seconds.into())).ok()
}
