//! How the members' counts of pods become one template's.
//!
//! kubectl, Argo CD and kstatus, which Helm and Flux use, compare those counts with `spec.replicas`.

use evenkeel_api::AggregatedStatus;
use jiff::Timestamp;
use serde_json::Value;

use super::replicated::{GENERATION, OBSERVED_GENERATION, is_caught_up, pod_report};
use super::summary::{Condition, Summary, report};
use super::{count, number};

pub(super) const TIMED_OUT: &str = "ProgressDeadlineExceeded";

/// What a template's next status depends on, beside the members' reports.
#[derive(Clone, Copy, Debug)]
pub struct Summing<'a> {
    pub tally: Tally,
    pub release: Release<'a>,
    pub now: Timestamp,
}

/// What the hub knows of a release, and the members' reports cannot show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release<'a> {
    /// The reports say it all.
    AsReported,
    /// It may yet fail, even if every member has finished.
    Unproven,
    Failed(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    Sum,
    /// For copies that each have all the replicas: the template shows the one that is furthest
    /// behind.
    LeastAdvanced {
        /// Whether a copy that is smaller than the template is meant to be, as by an override.
        sizes_are_final: bool,
    },
}

/// Whether the counts could pass for a finished rollout while some member's is not.
pub(super) fn may_mislead(template: &Value, members: &[AggregatedStatus], tally: Tally) -> bool {
    let asked = count(&template["spec"], "replicas");
    if tally != Tally::Sum {
        return members.iter().any(|member| size(member, asked) != asked);
    }
    // If the members have more replicas than the template asks for, as during a move, one member's
    // extra pods could make up in the sum for those that another lacks.
    let most = |member| {
        let report = pod_report(member);
        let counters = [report.spec_replicas, report.updated_replicas, report.ready_replicas];
        counters.into_iter().map(|counter| i64::from(counter.count())).max()
    };
    members.iter().filter_map(most).sum::<i64>() > asked.into()
}

/// Fills in the counters. `observedGeneration` advances when every member has caught up, if `may_advance`.
pub(super) fn summarize(
    template: &Value,
    members: &[AggregatedStatus],
    counters: &[&str],
    tally: Tally,
    may_advance: bool,
) -> Summary {
    let mut summary = Summary::of(template);
    match tally {
        Tally::Sum => summary.sum(members, counters),
        Tally::LeastAdvanced { sizes_are_final } => counters.iter().for_each(|name| {
            summary.count(name, least_advanced(template, members, name, sizes_are_final));
        }),
    }
    if may_advance && members.iter().all(|member| is_caught_up(&pod_report(member), template)) {
        summary.set(OBSERVED_GENERATION, number(&template["metadata"], GENERATION));
    }
    summary
}

/// Sets `observedGeneration` back by one, which makes every tool wait for the rollout again. It is
/// for when the counters cannot show that a member is behind.
pub(super) fn reopen(summary: &mut Summary, template: &Value) {
    let generation = count(&template["metadata"], GENERATION);
    if *summary.get(OBSERVED_GENERATION) == generation {
        summary.count(OBSERVED_GENERATION, (generation - 1).max(0));
    }
}

/// Keeps an unproven release from looking finished, and lets a failure be read: Argo CD and Flux
/// read nothing else until `observedGeneration` is current.
pub(super) fn show_release(
    summary: &mut Summary,
    template: &Value,
    release: Release,
    looks_done: bool,
) {
    match release {
        Release::Failed(_) => {
            summary.set(OBSERVED_GENERATION, number(&template["metadata"], GENERATION))
        }
        Release::Unproven if looks_done => reopen(summary, template),
        Release::Unproven | Release::AsReported => {}
    }
}

/// Shows a failure on a kind that has no condition of its own for it. kstatus reads this one on any.
pub(super) fn show_stall(summary: &mut Summary, Summing { release, now, .. }: Summing) {
    const STALLED: &str = "Stalled";
    let Release::Failed(why) = release else { return summary.remove_condition(STALLED) };
    let stall =
        Condition { kind: STALLED, holds: Some(true), reason: TIMED_OUT, message: why.into() };
    summary.condition(stall, None, now);
}

/// One counter of the copy that is furthest behind. Each counter is judged by itself, since the
/// tools differ in which they read.
fn least_advanced(
    template: &Value,
    members: &[AggregatedStatus],
    name: &str,
    sizes_are_final: bool,
) -> i32 {
    let asked = count(&template["spec"], "replicas");
    // kstatus takes a missing `observedGeneration` for a current one, so old counts would pass.
    let is_guarded = number(&template["status"], OBSERVED_GENERATION) > 0;
    // A copy that is meant to run nothing is done, but with no pod anywhere nothing is ready.
    let sizes_are_final = sizes_are_final && members.iter().any(|member| size(member, asked) > 0);
    let each = members.iter().filter(|member| !member.cluster_name.is_empty()).map(|member| {
        let reported = pod_report(member);
        let is_old = reported.generation.is_present() && !is_caught_up(&reported, template);
        if member.status.is_none() || is_old && !is_guarded {
            return 0;
        }
        let size = size(member, asked).max(if sizes_are_final { 0 } else { asked });
        rescaled(name, count(report(member), name), size, asked)
    });
    let least = each.clone().min().unwrap_or(0);
    let most = each.max().unwrap_or(0);
    if name == "unavailableReplicas" || name == "replicas" && most > asked { most } else { least }
}

/// The member's own `spec.replicas`.
fn size(member: &AggregatedStatus, asked: i32) -> i32 {
    let size = pod_report(member).spec_replicas;
    if size.is_present() { size.count() } else { asked }
}

/// Scales a count in a copy of `size` to a copy of the size `asked`. It is rounded so that an
/// unfinished rollout never looks finished.
fn rescaled(name: &str, pods: i32, size: i32, asked: i32) -> i32 {
    let rounds_up = name == "unavailableReplicas" || name == "replicas" && pods > size;
    match (name, size) {
        _ if size == asked => pods,
        ("unavailableReplicas", 0) => pods,
        ("replicas", 0) => asked.saturating_add(pods),
        (_, 0) => asked,
        _ => {
            let [pods, size, asked] = [pods, size, asked].map(i64::from);
            let slack = if rounds_up { size - 1 } else { 0 };
            ((pods * asked + slack) / size).try_into().unwrap_or(i32::MAX)
        }
    }
}
