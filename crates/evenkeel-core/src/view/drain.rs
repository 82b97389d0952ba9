//! Closing a cluster for maintenance, and what is still on it.

use evenkeel_api::keys::annotation;
use evenkeel_api::keys::taint::{DRAINING, UNSCHEDULABLE};
use evenkeel_api::{Binding, Cluster, Taint, TaintEffect, Time, Work};
use jiff::Timestamp;

use crate::binding::conditions::failure_to_place;
use crate::binding::record::MoveRecord;
use crate::binding::shape::{self, workload_of};
use crate::binding::suspension;
use crate::interpret::kinds;
use crate::object::meta;

use crate::rebalance::plan::{
    Placed, Plan, PlannedMove, PlannedRemoval, Planner, Snapshot, removals,
};
use crate::report::overview::{WorkloadRow, WorkloadState};
use crate::whole_seconds;
use crate::work::holding::{Holding, staying};
use crate::work::removal::Cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maintenance {
    Cordon,
    Drain,
    Uncordon,
}

/// What becomes of a copy on a draining cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DrainOutlook {
    /// It is on its way out. The text says what it waits for.
    Underway(String),
    /// It goes after the workloads that may need it.
    Follows,
    /// It stays until someone acts, for this reason.
    Blocked(String),
    /// The removal gate keeps it for this reason, and the drain does not wait for it.
    Left(String),
}

impl Maintenance {
    /// Changes the taints of maintenance, and leaves all others alone.
    pub fn apply(self, cluster: &mut Cluster, now: Timestamp) {
        let taints = &mut cluster.spec.taints;
        let added: &[_] = match self {
            Self::Cordon => &[UNSCHEDULABLE],
            Self::Drain => &[UNSCHEDULABLE, DRAINING],
            Self::Uncordon => {
                return taints.retain(|taint| !is(taint, UNSCHEDULABLE) && taint.key != DRAINING);
            }
        };
        for key in added {
            if !taints.iter().any(|taint| is(taint, key)) {
                taints.push(Taint { time_added: Some(Time(whole_seconds(now))), ..taint(key) });
            }
        }
    }
}

/// Where a drain would take the workloads that are placed on `cluster`.
pub fn plan(mut snapshot: Snapshot, cluster: &str) -> Plan {
    for drained in snapshot.clusters.iter_mut().filter(|it| meta::name(&it.metadata) == cluster) {
        Maintenance::Drain.apply(drained, snapshot.now);
    }
    let steps = departures(&snapshot, cluster);
    Plan::new(&snapshot, removals::after(&snapshot, &steps, Some(cluster)), steps)
}

/// What becomes of a cluster's workloads, and of the copies of its `works`, if it leaves the fleet.
pub fn plan_unjoin(mut snapshot: Snapshot, cluster: &str, works: &[Work], empties: bool) -> Plan {
    for leaving in snapshot.clusters.iter_mut().filter(|it| meta::name(&it.metadata) == cluster) {
        leaving.metadata.deletion_timestamp.get_or_insert(Time(snapshot.now));
        meta::set_annotation(
            &mut leaving.metadata,
            annotation::REMOVE_COPIES,
            empties.then_some("true"),
        );
    }
    let cause = if empties { Cause::Emptied } else { Cause::Unjoined };
    let mut removals: Vec<_> =
        works.iter().flat_map(|work| PlannedRemoval::of_work(work, cause)).collect();
    removals.sort();
    Plan::new(&snapshot, removals, departures(&snapshot, cluster))
}

fn departures(snapshot: &Snapshot, cluster: &str) -> Vec<PlannedMove> {
    let mut planner = Planner::new(snapshot);
    let concerned =
        snapshot.workloads.iter().filter(|(_, it)| it.binding.spec.is_placed_on(cluster));
    let steps = concerned.map(|(key, placed)| {
        let (after, failure) = planner.place(key, placed, None);
        let why = || failure.or_else(|| Some(shape::why_it_stays(&after)?.message));
        PlannedMove {
            workload: workload_of(&after),
            obstacle: after.spec.is_placed_on(cluster).then(why).flatten(),
            from: placed.binding.spec.clusters.clone(),
            to: after.spec.clusters.clone(),
        }
        .at_real_sizes(placed)
    });
    let mut steps = steps.collect();
    planner.add_followers(&mut steps);
    steps.extend(snapshot.workloads.values().filter_map(|it| under_way(it, cluster)));
    steps
}

/// A move that has begun, and has yet to take its copy out of `cluster`.
fn under_way(Placed { binding, holdings }: &Placed, cluster: &str) -> Option<PlannedMove> {
    let MoveRecord { from, .. } = MoveRecord::of(binding)?;
    let is_leaving = !binding.spec.is_placed_on(cluster) && staying(holdings, cluster).is_some();
    let (workload, to) = (workload_of(binding), binding.spec.clusters.clone());
    is_leaving.then_some(PlannedMove { workload, from, to, obstacle: None })
}

/// Judges a copy that no placement wants in its cluster any more.
pub fn removal(binding: &Binding, held: &Holding) -> DrainOutlook {
    let bound = &binding.spec.resource;
    match &held.kept {
        Some(why) if held.is_spare && !kinds::runs_pods(&bound.api_version, &bound.kind) => {
            DrainOutlook::Left(why.clone())
        }
        Some(why) => DrainOutlook::Underway(format!("Waiting: {why}.")),
        None => DrainOutlook::Underway(format!("Waiting: {} is to delete its copy.", held.cluster)),
    }
}

/// Judges a binding that still has a Work on `cluster`.
pub fn departure(binding: &Binding, cluster: &str) -> DrainOutlook {
    if binding.spec.is_placed_on(cluster) {
        let refusal = failure_to_place(binding).map(|it| it.message.clone());
        return match refusal.or_else(|| Some(shape::why_it_stays(binding)?.message)) {
            Some(reason) => DrainOutlook::Blocked(reason),
            None => DrainOutlook::Underway("Waiting: the control plane is to place it.".into()),
        };
    }
    let mut tasks = binding.spec.graceful_eviction_tasks.iter();
    if tasks.any(|task| task.from_cluster == cluster && task.suppress_deletion == Some(true)) {
        return DrainOutlook::Blocked("its eviction task has suppressDeletion set".into());
    }
    if suspension::holds_dispatch(&binding.spec, cluster) {
        return DrainOutlook::Blocked(suspension::CAUSE.into());
    }
    let WorkloadRow { state, message, .. } = WorkloadRow::of(binding);
    match state {
        WorkloadState::Stalled | WorkloadState::Paused | WorkloadState::Unmanaged => {
            DrainOutlook::Blocked(message)
        }
        WorkloadState::Moving => DrainOutlook::Underway(message),
        _ if !binding.spec.is_workload() || !binding.spec.required_by.is_empty() => {
            DrainOutlook::Follows
        }
        _ => DrainOutlook::Underway(String::new()),
    }
}

fn taint(key: &str) -> Taint {
    Taint { key: key.into(), effect: TaintEffect::NoSchedule, ..Taint::default() }
}

fn is(taint: &Taint, key: &str) -> bool {
    taint.key == key && taint.effect == TaintEffect::NoSchedule
}

#[cfg(test)]
mod tests {
    use evenkeel_api::condition;
    use serde_json::json;

    use super::*;
    use crate::binding::conditions::SCHEDULED;
    use crate::moves::MOVING;
    use crate::rebalance::plan::tests::{placed, snapshot};
    use crate::testing::{at, binding, cluster, targets, typed};

    #[test]
    fn actions_add_and_lift_only_their_own_taints() {
        let mut cluster = cluster("a", 1);
        cluster.spec.taints.push(taint("theirs"));
        for (action, keys) in [
            (Maintenance::Cordon, vec!["theirs", UNSCHEDULABLE]),
            (Maintenance::Drain, vec!["theirs", UNSCHEDULABLE, DRAINING]),
            (Maintenance::Cordon, vec!["theirs", UNSCHEDULABLE, DRAINING]),
            (Maintenance::Uncordon, vec!["theirs"]),
        ] {
            action.apply(&mut cluster, at(0));
            assert_eq!(Vec::from_iter(cluster.spec.taints.iter().map(|it| &it.key)), keys);
        }
    }

    #[test]
    fn a_drains_plan_moves_what_it_can_and_names_the_rest() {
        let mut pinned = placed("pinned", &[("a", 1)]);
        pinned.binding.spec.placement = typed(json!({"clusterAffinity": {"clusterNames": ["a"]}}));
        let workloads =
            vec![pinned, placed("web", &[("a", 2), ("b", 2)]), placed("far", &[("b", 1)])];
        let steps = plan(snapshot(&[("a", 9), ("b", 9)], workloads), "a").steps;
        let [pinned, web] = steps.as_slice() else { panic!("{steps:?}") };
        assert!(pinned.obstacle.as_ref().unwrap().starts_with("no cluster fits"), "{pinned:?}");
        assert_eq!((&web.to, &web.obstacle), (&targets(&[("b", 4)]), &None));
    }

    #[test]
    fn a_drains_plan_has_the_moves_that_have_begun() {
        let mut web = placed("web", &[("a", 2), ("b", 2)]);
        let from = std::mem::replace(&mut web.binding.spec.clusters, targets(&[("b", 4)]));
        MoveRecord { from: from.clone(), ..MoveRecord::default() }.store(&mut web.binding);
        let Plan { steps, removals, .. } = plan(snapshot(&[("a", 9), ("b", 9)], vec![web]), "a");
        let [step] = steps.as_slice() else { panic!("{steps:?}") };
        assert_eq!((&step.from, &step.to), (&from, &targets(&[("b", 4)])));
        assert_eq!(Vec::from_iter(removals.iter().map(|it| &it.cluster)), ["a"]);
    }

    #[test]
    fn only_what_needs_a_person_blocks_a_drain() {
        let with = |on, type_, holds, reason| {
            let mut binding = binding(&[(on, 2)]);
            condition::set(&mut binding.status.conditions, type_, holds, reason, "why", at(0));
            if type_ == MOVING {
                MoveRecord::default().store(&mut binding);
            }
            binding
        };
        let mut foreign = binding(&[("a", 2)]);
        foreign.spec.scheduler_name = "other".into();
        let mut needed = binding(&[]);
        needed.spec.required_by = typed(json!([{"name": "web-deployment"}]));
        let mut service = binding(&[("b", 0)]);
        service.spec.resource.kind = "Service".into();
        let (mut suspended, mut kept) = (binding(&[("b", 2)]), binding(&[("b", 2)]));
        suspended.spec.suspension = typed(json!({"dispatching": true}));
        kept.spec.graceful_eviction_tasks = typed(json!([
            {"fromCluster": "a", "reason": "ByHand", "producer": "user", "suppressDeletion": true},
        ]));
        let blocked = |why: &str| DrainOutlook::Blocked(why.into());
        let unplaced = DrainOutlook::Underway("Waiting: the control plane is to place it.".into());
        for (binding, expected) in [
            (with("a", SCHEDULED, true, "Success"), unplaced),
            (with("a", SCHEDULED, false, "NoClusterFit"), blocked("why")),
            (with("b", MOVING, true, "Moving"), DrainOutlook::Underway("why".into())),
            (with("b", MOVING, true, "Stalled"), blocked("why")),
            (foreign, blocked("it is placed by other")),
            (suspended, blocked(suspension::CAUSE)),
            (kept, blocked("its eviction task has suppressDeletion set")),
            (needed, DrainOutlook::Follows),
            (service, DrainOutlook::Follows),
        ] {
            assert_eq!(departure(&binding, "a"), expected);
        }
    }
}
