//! A binding's status, from its scheduling history and its Works.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{AggregatedStatus, Binding, BindingStatus, Health, Time, condition};
use jiff::Timestamp;
use serde_json::Value;

use crate::holding::{Delivery, Holding, staying};
use crate::moves;
use crate::placing::{History, Refusal};
use crate::rules::{Operation, ScriptError};
use crate::runs;
use crate::suspension;
use crate::template::Template;

pub const SCHEDULED: &str = "Scheduled";
pub(crate) const FULLY_APPLIED: &str = "FullyApplied";
/// Present only while it is true.
const STALE: &str = "StatusStale";

/// Why a cluster's Work could not be written, by cluster.
pub type Obstacles = BTreeMap<String, String>;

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
        None => {
            status.scheduler_observed_generation = binding.metadata.generation.unwrap_or(0);
            ("Success", "Binding has been scheduled successfully.")
        }
    };
    condition::set(&mut status.conditions, SCHEDULED, refusal.is_none(), reason, message, now);
}

/// Fills in what the members report. The health of a cluster that is `down` is not known.
pub fn report_members(
    status: &mut BindingStatus,
    binding: &Binding,
    holdings: &[Holding],
    obstacles: &Obstacles,
    down: &BTreeSet<String>,
    now: Timestamp,
) {
    let holders = holdings.iter().filter(|held| !held.leaving).map(|held| &held.cluster);
    let clusters: BTreeSet<_> = holders.chain(obstacles.keys()).collect();
    let item = |cluster: &&String| {
        let held = staying(holdings, cluster);
        let refusal = held.and_then(|held| match &held.delivery {
            Delivery::Refused(message) => Some(message),
            Delivery::Applied | Delivery::Pending => None,
        });
        let trouble = obstacles.get(*cluster).or(refusal);
        let applied = trouble.is_none() && held.is_some_and(|held| held.accepted);
        let health = held.filter(|_| applied && !down.contains(*cluster)).map(|held| held.health);
        AggregatedStatus {
            cluster_name: (*cluster).clone(),
            status: held.and_then(|held| held.status.clone()),
            applied,
            applied_message: trouble.cloned().unwrap_or_default(),
            health: Some(health.unwrap_or(Health::Unknown)),
        }
    };
    status.aggregated_status = clusters.iter().map(item).collect();

    let has_latest = |cluster: &str| {
        !obstacles.contains_key(cluster)
            && staying(holdings, cluster).is_some_and(|held| held.delivery == Delivery::Applied)
    };
    let targets = binding.spec.clusters.iter().map(|target| target.name.as_str());
    let expected: BTreeSet<_> =
        targets.chain(moves::required(binding).map(|(name, _)| name)).collect();
    let everywhere = expected.iter().copied().chain(clusters.into_iter().map(String::as_str));
    let behind: BTreeSet<_> = everywhere.filter(|name| !has_latest(name)).collect();
    let complete = behind.is_empty() && !expected.is_empty();
    let (reason, message) = match behind.first() {
        _ if complete => ("FullyAppliedSuccess", "Every member has accepted its copy.".into()),
        None => ("FullyAppliedFailed", "The object is placed on no cluster.".into()),
        Some(first) => {
            let item = status.aggregated_status.iter().find(|item| item.cluster_name == **first);
            let cause =
                item.map(|item| item.applied_message.as_str()).filter(|text| !text.is_empty());
            let suspended = suspension::holds_dispatch(&binding.spec, first);
            let cause = cause.or(suspended.then_some(suspension::CAUSE));
            let cause = cause.unwrap_or("it has not answered yet");
            ("FullyAppliedFailed", format!("{first} lacks the latest version: {cause}"))
        }
    };
    condition::set(&mut status.conditions, FULLY_APPLIED, complete, reason, &message, now);

    let holders = status.aggregated_status.iter().map(|item| item.cluster_name.as_str());
    let silent: Vec<_> = holders.filter(|name| down.contains(*name)).collect();
    if silent.is_empty() {
        condition::remove(&mut status.conditions, STALE);
    } else {
        let message = format!("The last report is shown for {}.", silent.join(", "));
        condition::set(&mut status.conditions, STALE, true, "MemberUnreachable", &message, now);
    }
}

/// The template's next status, from the binding's. `None` leaves it alone.
///
/// A copy that is due but does not exist yet counts as one that has not reported, so that the
/// others cannot pass for the whole.
pub fn of_template(
    template: &Template,
    binding: &Binding,
    status: &BindingStatus,
    now: Timestamp,
) -> Result<Option<Value>, ScriptError> {
    let rules = template.rules();
    // Scripts are written for the binding's list as it is.
    if rules.source(Operation::AggregateStatus).is_some() {
        return rules.aggregate(&template.object, &status.aggregated_status, now);
    }
    let (spec, retired) = (&binding.spec, runs::retired(binding));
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
    let all = (spec.clusters.iter().map(|target| silent(&target.name)))
        .chain(status.aggregated_status.iter().cloned())
        .chain(retired.into_iter().map(finished));
    let by_name: BTreeMap<_, _> = all.map(|item| (item.cluster_name.clone(), item)).collect();
    let mut members: Vec<_> = by_name.into_values().collect();
    let is_scaled_away = rules.built_in().is_scalable() && spec.replicas == 0;
    if lacks_a_place || members.is_empty() && !is_scaled_away {
        members.push(silent(""));
    }
    rules.aggregate(&template.object, &members, now)
}

/// Whether nothing more is expected soon, so that holding the status back would save no write.
pub fn is_settled(holdings: &[Holding]) -> bool {
    let mut staying = holdings.iter().filter(|held| !held.leaving);
    staying.all(|held| held.delivery == Delivery::Applied && held.health == Health::Healthy)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, binding, running, stale};

    #[test]
    fn fully_applied_means_the_latest_version_everywhere() {
        let binding = binding(&[("a", 2), ("b", 2)]);
        let obstacle = Obstacles::from([("b".into(), "bad override".into())]);
        for (second, obstacles, message) in [
            (Some(running("b", 2, 0)), Obstacles::new(), "Every member has accepted its copy."),
            (
                Some(stale(running("b", 2, 2))),
                Obstacles::new(),
                "b lacks the latest version: it has not answered yet",
            ),
            (None, Obstacles::new(), "b lacks the latest version: it has not answered yet"),
            (Some(running("b", 2, 2)), obstacle, "b lacks the latest version: bad override"),
        ] {
            let works = [Some(running("a", 2, 2)), second];
            let holdings: Vec<_> = works.iter().flatten().map(Holding::of).collect();
            let mut status = BindingStatus::default();
            report_members(&mut status, &binding, &holdings, &obstacles, &BTreeSet::new(), at(0));
            let condition = condition::find(&status.conditions, FULLY_APPLIED).unwrap();
            assert_eq!(condition.message, message);
            assert_eq!(condition.status == "True", message.starts_with("Every"));
        }
    }

    #[test]
    fn a_cluster_that_is_down_is_not_healthy() {
        let (mut status, holdings) = (BindingStatus::default(), [Holding::of(&running("a", 2, 2))]);
        for (down, health) in [(vec!["a".into()], Health::Unknown), (vec![], Health::Healthy)] {
            let down = down.into_iter().collect();
            report_members(
                &mut status,
                &binding(&[("a", 2)]),
                &holdings,
                &Obstacles::new(),
                &down,
                at(0),
            );
            assert_eq!(status.aggregated_status[0].health, Some(health));
            assert_eq!(condition::find(&status.conditions, STALE).is_some(), !down.is_empty());
        }
    }
}
