//! A binding's status, from its scheduling history and its Works.

mod delivery;
mod events;
mod notices;
mod outage;
mod starting;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use evenkeel_api::{AggregatedStatus, Binding, BindingStatus, Health, Time, condition};
use jiff::Timestamp;
use serde_json::Value;

pub(crate) use self::delivery::NO_POLICY;
pub use self::delivery::{DeliveryState, report_delivery};
pub use self::events::{event_trouble, first_unready};
pub use self::notices::{Notice, report_last_copies, report_notices};
use crate::binding::conditions::{FULLY_APPLIED, SCHEDULED, is_placed_within_quota};
use crate::binding::history::{History, Refusal};
use crate::binding::record::MoveRecord;
use crate::binding::shape;
use crate::interpret::kinds::{Release, Rolling, Summing, Tally};
use crate::interpret::rules::{Operation, ScriptError};
use crate::interpret::template::Template;
use crate::place::runs;
use crate::rollout::Verdict;
use crate::work::holding::{Delivery, Holding};

pub use self::starting::{
    PodSearch, StartFailure, blames_any, is_ailing, next_look, own_trouble, report_troubles,
    trouble_in,
};

/// Present only while it is true.
pub const STALE: &str = "StatusStale";

/// Why a cluster's Work could not be written, by cluster.
pub type Obstacles = BTreeMap<String, String>;

/// What a template shows of copies that each have all its replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DuplicatedStatus {
    LeastAdvanced,
    /// As in Karmada.
    Sum,
}

impl FromStr for DuplicatedStatus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "leastadvanced" => Ok(Self::LeastAdvanced),
            "sum" => Ok(Self::Sum),
            _ => Err("must be LeastAdvanced or Sum"),
        }
    }
}

/// Fills in the scheduler's part of the status.
pub fn report_scheduling(
    status: &mut BindingStatus,
    binding: &Binding,
    refusal: Option<&Refusal>,
    now: Timestamp,
) {
    let history = History::of(binding);
    status.last_scheduled_time = history.at.map(Time);
    status.scheduler_observing_affinity_name = history.term.unwrap_or_default();
    let (reason, message) = match refusal {
        Some(refusal) => (refusal.reason.as_str(), refusal.message.as_str()),
        None => ("Success", "Binding has been scheduled successfully."),
    };
    if refusal.is_none() || is_placed_within_quota(binding, reason) {
        status.scheduler_observed_generation = binding.metadata.generation.unwrap_or(0);
    }
    condition::set(&mut status.conditions, SCHEDULED, refusal.is_none(), reason, message, now);
    // `schedulerObservedGeneration` does not say which generation was refused.
    for refused in
        status.conditions.iter_mut().filter(|it| it.type_ == SCHEDULED && refusal.is_some())
    {
        refused.observed_generation = binding.metadata.generation;
    }
}

/// Fills in what the members report. A cluster that is `down` has no known health, and nothing ready.
pub fn report_members(
    status: &mut BindingStatus,
    binding: &Binding,
    holdings: &[Holding],
    obstacles: &Obstacles,
    down: &BTreeSet<String>,
    now: Timestamp,
) {
    let holders = wanted(holdings).map(|held| &held.cluster);
    let is_left = |name: &&String| {
        !binding.spec.is_placed_on(name)
            && holdings.iter().any(|held| held.cluster == **name && held.is_spare)
    };
    let clusters: BTreeSet<_> =
        holders.chain(obstacles.keys().filter(|name| !is_left(name))).collect();
    let item = |cluster: &&String| {
        let held = wanted(holdings).find(|held| held.cluster == **cluster);
        let refusal = held.and_then(|held| match &held.delivery {
            Delivery::Refused(message) => Some(message),
            Delivery::Applied | Delivery::Pending => None,
        });
        let trouble = obstacles.get(*cluster).or(refusal);
        let applied = trouble.is_none() && held.is_some_and(|held| held.accepted);
        let health = held.filter(|_| applied && !down.contains(*cluster)).map(|held| held.health);
        let mut report = held.and_then(|held| held.status.clone());
        report.iter_mut().filter(|_| down.contains(*cluster)).for_each(outage::withdraw_readiness);
        AggregatedStatus {
            cluster_name: (*cluster).clone(),
            status: report,
            applied,
            applied_message: trouble.cloned().unwrap_or_default(),
            health: Some(health.unwrap_or(Health::Unknown)),
        }
    };
    status.aggregated_status = clusters.iter().map(item).collect();

    let holders = status.aggregated_status.iter().map(|item| item.cluster_name.as_str());
    let silent: Vec<_> = holders.filter(|name| down.contains(*name)).collect();
    if silent.is_empty() {
        condition::remove(&mut status.conditions, STALE);
    } else {
        let message = format!(
            "The last report is shown for {}, with nothing counted as ready.",
            silent.join(", ")
        );
        condition::set(&mut status.conditions, STALE, true, "MemberUnreachable", &message, now);
    }
}

/// The template's next status, from the binding's. `None` leaves it alone.
///
/// A copy that is due but does not exist yet counts as one that has not reported, so that the
/// others cannot pass for the whole.
pub(crate) fn of_template(
    template: &Template,
    binding: &Binding,
    status: &BindingStatus,
    release: &Verdict,
    duplicated: DuplicatedStatus,
    now: Timestamp,
) -> Result<Option<Value>, ScriptError> {
    let rules = template.rules();
    let is_divided =
        (rules.built_in().has_replicas() || rules.is_scaled()) && shape::is_divided(&binding.spec);
    let tally = if is_divided || duplicated == DuplicatedStatus::Sum {
        Tally::Sum
    } else {
        Tally::LeastAdvanced { sizes_are_final: are_sizes_final(binding, status) }
    };
    let summing = Summing { tally, release: release.release(), now };
    let reports = as_of_latest_revision(template, &status.aggregated_status, release);
    // A script gets the binding's list without the placeholders below, since that is
    // what scripts written for Karmada expect.
    if rules.source(Operation::AggregateStatus).is_some() {
        return rules.aggregate(&template.object, &reports, summing);
    }
    let spec = &binding.spec;
    let retired = runs::retired(binding);
    let placed: i64 = spec.clusters.iter().map(|target| i64::from(target.replicas)).sum();
    let lacks_a_place = placed < i64::from(spec.replicas)
        && retired.is_empty()
        && !condition::is_true(&status.conditions, SCHEDULED);

    let silent = |name: &str| AggregatedStatus { cluster_name: name.into(), ..Default::default() };
    let finished = |(name, report): (String, Value)| AggregatedStatus {
        status: Some(report),
        applied: true,
        health: Some(Health::Healthy),
        ..silent(&name)
    };
    // A failed copy that is kept for inspection would have the workload look down for good.
    let is_set_aside = |cluster: &str| {
        let mut tasks = spec.graceful_eviction_tasks.iter();
        rules.built_in().is_scalable()
            && !spec.is_wanted_on(cluster)
            && tasks
                .any(|task| task.from_cluster == cluster && task.suppress_deletion == Some(true))
    };
    let counted = reports.iter().filter(|it| !is_set_aside(&it.cluster_name));
    let all = (spec.clusters.iter().map(|target| silent(&target.name)))
        .chain(counted.cloned())
        .chain(retired.into_iter().map(finished));
    let by_name: BTreeMap<_, _> = all.map(|item| (item.cluster_name.clone(), item)).collect();
    let mut members: Vec<_> = by_name.into_values().collect();
    let is_scaled_away = rules.built_in().is_scalable() && spec.replicas == 0;
    if lacks_a_place || members.is_empty() && !is_scaled_away {
        members.push(silent(""));
    }
    rules.aggregate(&template.object, &members, summing)
}

/// A copy that waits for its turn has no updated pod, whatever its own controller says.
fn as_of_latest_revision<'a>(
    template: &Template,
    reports: &'a [AggregatedStatus],
    release: &Verdict,
) -> Cow<'a, [AggregatedStatus]> {
    let mut reports = Cow::Borrowed(reports);
    let object = template.identity();
    if let Some(rolling) = Rolling::named(object.api_version, object.kind)
        .filter(|_| release.release() != Release::AsReported)
    {
        let behind = reports.to_mut().iter_mut().filter(|it| release.is_outdated(&it.cluster_name));
        behind.filter_map(|it| it.status.as_mut()).for_each(|report| rolling.mark_behind(report));
    }
    reports
}

/// Whether each member reports the size that it is to keep.
pub(crate) fn are_sizes_final(binding: &Binding, status: &BindingStatus) -> bool {
    condition::is_true(&status.conditions, FULLY_APPLIED)
        && !condition::is_true(&status.conditions, crate::work::holding::CONTESTED)
        && MoveRecord::of(binding).is_none()
}

/// What to write in place of a template's status that the hub has refused as invalid.
pub fn for_older_hub(template: &Template, refused: &Value) -> Option<Value> {
    template.rules().built_in().for_older_hub(refused)
}

/// Whether nothing more is expected soon, so that holding the status back would save no write.
pub fn is_settled(holdings: &[Holding]) -> bool {
    wanted(holdings)
        .all(|held| held.delivery == Delivery::Applied && held.health == Health::Healthy)
}

/// The copies that count: neither on their way out, nor left behind by the placement.
fn wanted(holdings: &[Holding]) -> impl Iterator<Item = &Holding> {
    holdings.iter().filter(|held| !held.leaving && !held.is_spare)
}

#[cfg(test)]
mod tests;
