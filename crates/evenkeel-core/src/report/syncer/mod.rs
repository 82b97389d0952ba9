//! Where the members' autoscalers own a workload's counts, their total is written back to the
//! template's `spec.replicas`. This decides when that total can be trusted.

use std::collections::BTreeSet;

use evenkeel_api::{Binding, BindingStatus, condition};
use jiff::Timestamp;
use serde_json::Value;

use crate::binding::record::MoveRecord;
use crate::binding::shape::is_divided;
use crate::interpret::kinds::{self, Counts};
use crate::interpret::rules::counts_by_scale;
use crate::interpret::template::Template;
use crate::object::manifest;
use crate::work::holding::{Holding, staying};

pub const REPLICAS_SYNCED: &str = "ReplicasSynced";

/// What to do about a template's count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncDecision {
    Write(i32),
    NothingToDo,
    Wait(Hold),
}

/// Why the members' total cannot be trusted yet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hold {
    #[error("the template's count has not been scheduled yet")]
    Scheduling,
    #[error("a move is under way")]
    Move,
    #[error("{0} is unreachable")]
    Unreachable(String),
    #[error("the status of {0} has not been collected")]
    Uncollected(String),
    #[error("the template's status.replicas is {template}, but its members report {members}")]
    TemplateStatus { template: i64, members: i64 },
    #[error("every member is at 0, which is never written; scale a member up")]
    AllZero,
}

/// Decides whether to write the total. The Works, the binding's status and the template's status
/// must all agree on it first, so that a count that is still on its way is never written.
pub fn verdict(
    template: &Template,
    binding: &Binding,
    holdings: &[Holding],
    unreachable: &BTreeSet<String>,
) -> SyncDecision {
    let is_synced = template.retains_replicas() && is_divided(&binding.spec);
    // A count of 0 is an order to stop, which members that have yet to obey must not undo.
    if !is_synced || template.replicas() == 0 {
        return SyncDecision::NothingToDo;
    }
    match members_total(template, binding, holdings, unreachable) {
        Ok(total) if total == template.replicas() => SyncDecision::NothingToDo,
        Ok(total) => SyncDecision::Write(total),
        Err(hold) => SyncDecision::Wait(hold),
    }
}

fn members_total(
    template: &Template,
    binding: &Binding,
    holdings: &[Holding],
    unreachable: &BTreeSet<String>,
) -> Result<i32, Hold> {
    if binding.spec.replicas != template.replicas()
        || binding.metadata.generation != Some(binding.status.scheduler_observed_generation)
    {
        return Err(Hold::Scheduling);
    }
    let items = &binding.status.aggregated_status;
    if MoveRecord::resizing(binding).is_some()
        || items.iter().any(|item| !binding.spec.is_placed_on(&item.cluster_name))
    {
        return Err(Hold::Move);
    }
    let mut desired = 0_i32;
    let mut pods = 0_i64;
    for cluster in binding.spec.clusters.iter().map(|target| &target.name) {
        if unreachable.contains(cluster) {
            return Err(Hold::Unreachable(cluster.clone()));
        }
        let item = items.iter().find(|item| item.cluster_name == *cluster);
        let collected = item.and_then(|item| counts_in(binding, item.status.as_ref()?));
        let held = staying(holdings, cluster);
        let current = held.and_then(Holding::current_counts);
        let counts = collected
            .filter(|counts| current == Some(*counts) && (counts.pods > 0 || counts.desired == 0))
            .ok_or_else(|| Hold::Uncollected(cluster.clone()))?;
        desired = desired.saturating_add(held.map_or(0, |held| held.share_at(counts.desired)));
        pods += i64::from(counts.pods);
    }
    match manifest::at(&template.object, &["status", "replicas"]).as_i64().unwrap_or(0) {
        // A kind that has only its `scale` subresource need not have that field.
        summed if summed != pods && !template.rules().is_scaled() => {
            Err(Hold::TemplateStatus { template: summed, members: pods })
        }
        _ if desired == 0 && template.replicas() > 0 => Err(Hold::AllZero),
        _ => Ok(desired),
    }
}

fn counts_in(binding: &Binding, report: &Value) -> Option<Counts> {
    let bound = &binding.spec.resource;
    counts_by_scale(report).or_else(|| kinds::named(&bound.api_version, &bound.kind).counts(report))
}

/// Shows a wait that has lasted, or else a member that no autoscaler will raise.
pub fn report(
    status: &mut BindingStatus,
    long_wait: Option<&Hold>,
    holdings: &[Holding],
    now: Timestamp,
) {
    let conditions = &mut status.conditions;
    let mut retained = holdings.iter().filter(|held| is_retained(held) && held.sent > 0);
    if let Some(hold) = long_wait {
        let message = format!("The members' total is not written to the template: {hold}.");
        condition::set(conditions, REPLICAS_SYNCED, false, "Waiting", &message, now);
    } else if let Some(held) = retained.find(|held| held.live_size() == 0 && !held.may_idle) {
        let message = format!(
            "{} was scaled to 0 in the member, where no autoscaler raises it and the hub's count \
             does not reach it. Scale it there, or rebalance.",
            held.cluster
        );
        condition::set(conditions, REPLICAS_SYNCED, true, "MemberAtZero", &message, now);
    } else {
        condition::remove(conditions, REPLICAS_SYNCED);
    }
}

fn is_retained(held: &Holding) -> bool {
    held.retained && !held.leaving && !held.is_spare
}

/// What to tell a user whose change of the count on the hub will not resize the existing copies.
pub fn overruled(before: &Binding, after: &Binding, holdings: &[Holding]) -> Option<String> {
    let retained = || holdings.iter().filter(|held| is_retained(held));
    let asked = after.spec.replicas;
    // A change that only repeats the members' total is the syncer's own write, and needs no
    // warning. It is compared with the stored total as well as the live one, since a member may
    // have scaled since.
    let stored = before.status.aggregated_status.iter();
    let stored = stored.filter_map(|item| counts_in(after, item.status.as_ref()?));
    let totals: [i64; 2] = [
        stored.map(|counts| i64::from(counts.desired)).sum(),
        retained().map(|held| i64::from(held.share_at(held.live_size()))).sum(),
    ];
    let is_their_total = is_divided(&after.spec) && totals.contains(&i64::from(asked));
    let has_share = |held: &&Holding| asked > 0 && after.spec.is_placed_on(&held.cluster);
    let (kept, removed): (Vec<_>, Vec<_>) = retained().partition(has_share);
    let sizes = |copies: &[&Holding]| {
        let size = |held: &&Holding| format!("{}={}", held.cluster, held.live_size());
        copies.iter().map(size).collect::<Vec<_>>().join(" ")
    };
    let is_restart = before.spec.replicas == 0;
    (asked != before.spec.replicas && !is_restart && retained().next().is_some() && !is_their_total).then(|| {
        if kept.is_empty() {
            return format!(
                "spec.replicas was changed to {asked}, which stops every copy ({}) although the \
                 members' autoscalers own the count. Raise it to bring them back.",
                sizes(&removed)
            );
        }
        let loss = match sizes(&removed).as_str() {
            "" => String::new(),
            lost => format!(", except that those left without a share are removed ({lost})"),
        };
        format!(
            "spec.replicas was changed to {asked}, but the members' autoscalers own the count and \
             existing copies keep their sizes ({}){loss}. Change the autoscaler's minReplicas or \
             maxReplicas instead, or remove the autoscaler and the retain-replicas label.",
            sizes(&kept)
        )
    })
}

#[cfg(test)]
mod tests;
