//! Work that comes to an end, a Job's or a Pod's: it is dealt out once, and not done twice.
//!
//! A member's Job cannot be given other completions. So a copy keeps the part that it was created
//! with, and only a cluster that has no copy can take over the part of one that leaves.

use std::collections::BTreeMap;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, Cluster, TargetCluster, Work, condition, names};
use serde_json::Value;

use crate::binding::conditions::SCHEDULED;
use crate::binding::shape::{self, is_divided};
use crate::binding::traits::{Pin, Traits};
use crate::cluster::is_ready;
use crate::interpret::kinds::{self, Run, items, job};
use crate::object::manifest::at;
use crate::object::meta;
use crate::schedule::apportion::{TieBreak, apportion};
use crate::schedule::{Obstacle, WORK_UNDER_WAY};
use crate::work::holding::{Holding, staying};
use crate::work::removal;

/// The last reports of the copies that finished and have gone, by cluster.
pub(crate) fn retired(binding: &Binding) -> BTreeMap<String, Value> {
    let stored = meta::annotation(&binding.metadata, annotation::FINISHED);
    stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Records the finished copies that are going, in the same write as the placement that drops them.
pub(crate) fn retire(binding: &mut Binding, holdings: &[Holding]) {
    if run(binding, &Value::Null).is_none() {
        return;
    }
    let mut reports = reports(binding, holdings);
    reports.retain(|cluster, report| {
        let stays =
            is_target(&binding.spec.clusters, cluster) && staying(holdings, cluster).is_some();
        !stays && has_finished(binding, report)
    });
    let mut all = retired(binding);
    all.extend(reports);
    if !all.is_empty() {
        meta::set_json_annotation(&mut binding.metadata, annotation::FINISHED, &all);
    }
}

/// Whether every copy has finished, and so the work needs no cluster any more.
pub(crate) fn is_over(binding: &Binding, holdings: &[Holding]) -> bool {
    let reports = reports(binding, holdings);
    !reports.is_empty()
        && reports.values().all(|report| has_finished(binding, report))
        && binding.spec.clusters.iter().all(|to| reports.contains_key(&to.name))
}

/// Why a placement is sought.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// The count has changed, and nothing else.
    Scaling,
    /// The present clusters would still do.
    Rebalancing,
    Other,
}

/// The nearest placement to the scheduler's that neither loses work nor repeats any.
pub(crate) fn confine(
    binding: &Binding,
    holdings: &[Holding],
    fleet: &[&Cluster],
    decided: Vec<TargetCluster>,
    occasion: Occasion,
) -> Result<Vec<TargetCluster>, Obstacle> {
    if run(binding, &Value::Null).is_none() {
        return Ok(decided);
    }
    let before = &binding.spec.clusters;
    let reports = reports(binding, holdings);
    if reports.is_empty()
        && !holdings.iter().any(|held| held.is_made_from(&binding.spec.resource.uid))
    {
        return Ok(decided);
    }
    let evicted =
        binding.spec.graceful_eviction_tasks.iter().map(|task| task.from_cluster.as_str());
    let holders: Vec<_> = before.iter().map(|it| it.name.as_str()).chain(evicted).collect();
    if occasion == Occasion::Scaling && holders.len() == before.len() {
        return Ok(shared_among(binding, before.clone(), decided));
    }
    let state = |name: &str| match reports.get(name).and_then(|report| run(binding, report)) {
        told @ (None | Some(Run::NothingDone)) => {
            staying(holdings, name).and_then(Holding::run).or(told)
        }
        told => told,
    };
    let is_finished = |name: &str| state(name) == Some(Run::Finished);
    let registered = |name: &str| fleet.iter().find(|it| meta::name(&it.metadata) == name);
    let member = |name: &str| registered(name).filter(|it| !meta::is_terminating(&it.metadata));
    let leavers = || holders.iter().copied().filter(|it| !is_target(&decided, it));
    // A member that is down may still be doing the work. It is given up only if the user has marked
    // the workload as movable.
    let is_given_up =
        |cluster: &&&Cluster| !is_ready(cluster) && Traits::of(binding).is_movable_by_request();
    let anchor = |name: &str| {
        // A member that is leaving the fleet and losing its copies still counts as present, since
        // it stays until its work is done.
        let host = member(name).or(registered(name).filter(|it| removal::empties(it)));
        let is_there = host.filter(|cluster| !is_given_up(cluster)).is_some();
        let cluster = name.into();
        match state(name)? {
            Run::Finished if occasion == Occasion::Rebalancing => {
                Some(Obstacle::WorkDone { cluster })
            }
            Run::Begun | Run::PartlyDone if host.is_some_and(|it| !is_ready(it)) && is_there => {
                Some(Obstacle::Pinned { why: Pin::OutOfReach.to_string() })
            }
            Run::PartlyDone if is_there => Some(Obstacle::WorkDone { cluster }),
            Run::Begun if is_there => Some(Obstacle::AtWork { cluster }),
            _ => None,
        }
    };
    if let Some(obstacle) = leavers().find_map(anchor) {
        return Err(obstacle);
    }
    let (mut kept, mut newcomers): (Vec<_>, Vec<_>) =
        decided.iter().cloned().partition(|to| is_target(before, &to.name));
    newcomers.retain(|to| !is_finished(&to.name));
    if is_divided(&binding.spec) {
        let mut unfinished = leavers().filter(|name| !is_finished(name)).peekable();
        if unfinished.peek().is_none() {
            newcomers.clear();
        } else if newcomers.is_empty()
            && let Some(name) = unfinished.find(|name| member(name).is_some())
        {
            return Err(Obstacle::NoTaker { cluster: name.into() });
        }
    } else if holders.iter().copied().all(is_finished) {
        newcomers.clear();
    } else {
        // A finished copy that goes is not replaced.
        let gone = reports.keys().filter(|name| is_finished(name) && !is_target(&decided, name));
        newcomers.truncate(newcomers.len().saturating_sub(gone.count()));
    }
    kept.append(&mut newcomers);
    Ok(shared_among(binding, kept, decided))
}

/// Each cluster's part of a divided Job's completions. Empty for anything else.
pub(crate) fn parts(template: &Value, binding: &Binding, works: &[Work]) -> BTreeMap<String, i32> {
    let Some(total) = job::completions(template).filter(|_| is_divided(&binding.spec)) else {
        return BTreeMap::new();
    };
    let part = |work: &Work| {
        let cluster = names::cluster_of(meta::namespace(&work.metadata))?;
        Some((cluster.to_owned(), job::part(work.spec.workload.manifests.first()?)?))
    };
    let retired = retired(binding);
    let done =
        retired.iter().map(|(cluster, report)| (cluster.clone(), job::reported_part(report)));
    let live = works.iter().filter(|work| !removal::is_leaving(&work.metadata));
    let mut parts: BTreeMap<_, _> = done.chain(live.filter_map(part)).collect();

    let targets = &binding.spec.clusters;
    let covered =
        parts.iter().filter(|(name, _)| is_target(targets, name) || retired.contains_key(*name));
    let owed = covered.fold(total, |owed, (_, part)| owed.saturating_sub(*part));
    let takers: Vec<_> =
        targets.iter().filter(|to| !parts.contains_key(&to.name)).cloned().collect();
    parts.extend(divide(binding, owed, &takers).into_iter().map(|to| (to.name, to.replicas)));
    parts
}

/// The scheduler's own answer if it names the `chosen` clusters. Otherwise each gets at least one
/// pod, without which its part would never be done.
fn shared_among(
    binding: &Binding,
    chosen: Vec<TargetCluster>,
    decided: Vec<TargetCluster>,
) -> Vec<TargetCluster> {
    if chosen.len() == decided.len() && chosen.iter().all(|to| is_target(&decided, &to.name)) {
        return decided;
    }
    if !is_divided(&binding.spec) {
        return chosen;
    }
    let total = binding.spec.replicas;
    let least = binding.spec.replicas.min(1);
    let rest = chosen.iter().fold(total, |rest, _| rest.saturating_sub(least));
    let mut shares = divide(binding, rest, &chosen);
    for share in &mut shares {
        share.replicas += least;
    }
    shares
}

/// Divides `amount` in proportion to the clusters' shares.
fn divide(binding: &Binding, amount: i32, among: &[TargetCluster]) -> Vec<TargetCluster> {
    let weights: Vec<_> =
        among.iter().map(|to| (to.name.as_str(), to.replicas.max(1).into())).collect();
    let tie_break = TieBreak::for_template(&binding.spec.resource.uid);
    let shares = among.iter().zip(apportion(amount.max(0).into(), &weights, tie_break));
    let share = |(to, share): (&TargetCluster, i64)| {
        TargetCluster::new(&to.name, share.try_into().unwrap_or(amount))
    };
    shares.map(share).collect()
}

/// The latest report on each copy. The binding's status outlives a Work by one pass.
fn reports(binding: &Binding, holdings: &[Holding]) -> BTreeMap<String, Value> {
    let listed =
        binding.status.aggregated_status.iter().map(|item| (&item.cluster_name, &item.status));
    let own = holdings.iter().filter(|held| held.is_made_from(&binding.spec.resource.uid));
    let all = listed.chain(own.map(|held| (&held.cluster, &held.status)));
    let known = all.filter_map(|(cluster, report)| Some((cluster.clone(), report.clone()?)));
    known.chain(retired(binding)).collect()
}

/// Whether a pod has done its work, or is doing it. One that only crashes is neither.
pub fn is_at_work(pod: &Value) -> bool {
    let status = &pod["status"];
    let is = |state| move |container: &Value| at(container, &["state", state]).is_object();
    let containers = || items(&status["containerStatuses"]);
    match status["phase"].as_str() {
        Some("Succeeded") => true,
        Some("Running") => containers().next().is_none() || !containers().all(is("waiting")),
        Some("Pending") => items(&status["initContainerStatuses"]).any(is("running")),
        _ => false,
    }
}

/// Whether a copy's work has begun, and the binding has yet to hear of its end.
pub fn is_under_way(binding: &Binding, held: &Holding) -> bool {
    let heard = binding.status.aggregated_status.iter().find(|it| it.cluster_name == held.cluster);
    let heard = heard.and_then(|report| run(binding, report.status.as_ref()?));
    // The work may show only in the copy's pods, and not in its report. Then the scheduler's
    // refusal to move it is the only record that it has begun.
    let is_held_for_it = condition::find(&binding.status.conditions, SCHEDULED)
        .is_some_and(|it| it.reason == WORK_UNDER_WAY);
    shape::runs_once(binding)
        && heard != Some(Run::Finished)
        && (is_held_for_it
            || [heard, held.run()].iter().flatten().any(|it| *it != Run::NothingDone))
}

/// Whether a first copy in `cluster` would do work that is done.
pub fn would_repeat(template: &Value, binding: &Binding, cluster: &str) -> bool {
    shape::runs_once(binding)
        && (has_finished(binding, &template["status"]) || retired(binding).contains_key(cluster))
}

pub(crate) fn has_finished(binding: &Binding, report: &Value) -> bool {
    run(binding, report) == Some(Run::Finished)
}

fn run(binding: &Binding, report: &Value) -> Option<Run> {
    let resource = &binding.spec.resource;
    let run = kinds::named(&resource.api_version, &resource.kind).run(report);
    run.filter(|_| !Traits::of(binding).restarts)
}

fn is_target(targets: &[TargetCluster], cluster: &str) -> bool {
    targets.iter().any(|target| target.name == cluster)
}

#[cfg(test)]
mod tests;
