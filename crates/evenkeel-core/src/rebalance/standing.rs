//! How far one entry of a rebalancer has come.

use std::collections::BTreeSet;

use evenkeel_api::{Binding, ObservedWorkload, RebalanceResult, condition};

use crate::binding::history::{History, Refusal, RequestId};
use crate::binding::record::MoveRecord;
use crate::binding::shape;
use crate::moves::{MOVING, Pace, kept, wanted};

use crate::work::holding::{Delivery, Holding, staying};

/// How far one workload of a rebalancer has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The workload has not been placed for this request yet.
    Unserved,
    Underway {
        pace: Pace,
        message: String,
    },
    Arrived(String),
    Failed(Refusal),
}

impl Standing {
    pub fn failed(reason: &str, message: impl Into<String>) -> Self {
        Self::Failed(Refusal { reason: reason.into(), message: message.into() })
    }

    pub fn unbound() -> Self {
        Self::failed("ReferencedBindingNotFound", "it does not exist, or no policy selects it")
    }

    pub fn write_to(self, entry: &mut ObservedWorkload) {
        (entry.result, entry.reason, entry.message) = match self {
            Self::Unserved => Default::default(),
            Self::Underway { pace, message } => (None, pace.reason().into(), message),
            Self::Arrived(message) => (Some(RebalanceResult::Successful), String::new(), message),
            Self::Failed(why) => (Some(RebalanceResult::Failed), why.reason, why.message),
        };
        if entry.result.is_some() {
            entry.requested_generation = 0;
        }
    }
}

/// Judges an entry by its binding, and notes its `from` and `to`.
/// Clusters that are `down` cannot confirm a shrink, and are not waited for.
pub fn standing(
    entry: &mut ObservedWorkload,
    id: &RequestId,
    binding: &Binding,
    holdings: &[Holding],
    down: &BTreeSet<String>,
) -> Standing {
    if !shape::is_for(&binding.spec, &entry.workload) {
        let bound = &binding.spec.resource;
        let message = format!("the binding belongs to {} {}", bound.api_version, bound.name);
        return Standing::failed("ReferencedBindingNotFound", message);
    }
    let history = History::of(binding);
    let Some(served) = history.served(id) else {
        return shape::why_it_stays(binding).map_or(Standing::Unserved, Standing::Failed);
    };
    entry.from.clone_from(&served.from);
    entry.to.clone_from(&binding.spec.clusters);
    if let Some(refusal) = &served.refusal {
        return Standing::Failed(refusal.clone());
    }
    if MoveRecord::of(binding).is_some() {
        let moving = condition::find(&binding.status.conditions, MOVING);
        return match Pace::of(&binding.status).zip(moving) {
            Some((pace, moving)) => Standing::Underway { pace, message: moving.message.clone() },
            None => Standing::Underway { pace: Pace::Moving, message: String::new() },
        };
    }
    if let Some(message) = unfinished(binding, holdings, down) {
        return Standing::Underway { pace: Pace::Moving, message };
    }
    let stayed = shape::same_shares(&entry.from, &entry.to);
    Standing::Arrived(match (history.term.as_deref().zip(history.skipped()), stayed) {
        (Some((used, why)), true) => format!("nothing moved: it stays on {used}; {why}"),
        (Some((used, why)), false) => format!("moved, but to {used}; {why}"),
        (None, true) => "nothing moved: it is already where a fresh placement puts it".into(),
        (None, false) => "moved".into(),
    })
}

fn unfinished(binding: &Binding, holdings: &[Holding], down: &BTreeSet<String>) -> Option<String> {
    let wanted = wanted(binding);
    let kept = kept(binding);
    let not_there = wanted.iter().find_map(|(cluster, want)| {
        let held = staying(holdings, cluster).filter(|held| held.retained || held.sent == *want);
        match held.map(|held| &held.delivery) {
            Some(Delivery::Applied) => None,
            Some(_) if down.contains(*cluster) && held?.status.is_some() => None,
            Some(Delivery::Refused(message)) => {
                Some(format!("Waiting: {cluster} refuses: {message}"))
            }
            Some(Delivery::Pending) | None => {
                Some(format!("Waiting: {cluster} is to take its share."))
            }
        }
    });
    not_there.or_else(|| {
        // A copy that the removal gate has decided to keep will not go, so it is not waited for.
        let is_left = |held: &&Holding| held.is_spare && held.kept.is_some();
        let mut left = holdings.iter().filter(|held| !is_left(held)).map(|held| &held.cluster);
        let left = left.find(|name| {
            !wanted.contains_key(name.as_str())
                && !down.contains(*name)
                && !kept.contains(name.as_str())
        })?;
        Some(format!("Waiting: {left} is to delete its copy."))
    })
}
