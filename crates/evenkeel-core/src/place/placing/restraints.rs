//! Where the scheduler's answer would do harm, and what is placed or refused instead.

use std::cmp::Reverse;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, Cluster, ClusterAffinity, Placement, TargetCluster};

use crate::binding::shape::share;
use crate::object::{meta, nearest};
use crate::schedule::{Decision, Fitness, Obstacle};

fn fits(decision: &Decision, cluster: &str) -> bool {
    let mut verdicts = decision.verdicts.iter();
    verdicts.any(|it| it.cluster == cluster && !matches!(it.standing, Fitness::Rejected(_)))
}

/// The holders that may stay, at size 0. They keep their copies and dependencies for the next start.
pub(super) fn parked(
    before: &[TargetCluster],
    decision: &Decision,
    is_divided: bool,
) -> Vec<TargetCluster> {
    let staying: Vec<_> = before.iter().filter(|it| fits(decision, &it.name)).collect();
    let chosen = if is_divided && !staying.is_empty() {
        staying
    } else {
        Vec::from_iter(&decision.clusters)
    };
    chosen.into_iter().map(|to| TargetCluster::new(&to.name, 0)).collect()
}

/// All of it in one cluster: the present one if that still has a part, or else the best.
pub(super) fn whole(
    before: &[TargetCluster],
    decision: &Decision,
    replicas: i32,
    may_stay: bool,
) -> Vec<TargetCluster> {
    let stays = |it: &&TargetCluster| {
        share(&decision.clusters, &it.name).is_some() || may_stay && fits(decision, &it.name)
    };
    let best = || decision.clusters.iter().min_by_key(|to| Reverse(to.replicas));
    let chosen = before.iter().find(stays).or_else(best);
    Vec::from_iter(chosen.map(|to| TargetCluster::new(&to.name, replicas)))
}

/// A move starts a job again. So until it is placed anew on purpose, it stays in each cluster that it
/// may, even if that is several, and gets a new one only for one that it loses.
pub(super) fn with_every_copy(
    before: &[TargetCluster],
    decision: &Decision,
    is_redrawn: bool,
) -> Vec<TargetCluster> {
    let mut staying: Vec<_> = before.iter().filter(|it| fits(decision, &it.name)).collect();
    let is_chosen = |it: &&TargetCluster| share(&decision.clusters, &it.name).is_some();
    let Some(whole) =
        decision.clusters.first().filter(|_| !is_redrawn && !staying.iter().all(is_chosen))
    else {
        return decision.clusters.clone();
    };
    let newcomers = decision.clusters.iter().filter(|to| share(before, &to.name).is_none());
    staying.extend(newcomers.take(before.len() - staying.len()));
    staying.sort();
    staying.into_iter().map(|it| TargetCluster { name: it.name.clone(), ..whole.clone() }).collect()
}

/// The decided total, reached by only adding replicas or only removing them.
pub(super) fn without_trades(
    before: &[TargetCluster],
    mut decided: Vec<TargetCluster>,
) -> Vec<TargetCluster> {
    let dropped = before.iter().filter(|from| share(&decided, &from.name).is_none());
    let dropped: Vec<_> =
        dropped.map(|from| TargetCluster { replicas: 0, ..from.clone() }).collect();
    decided.extend(dropped);
    let change =
        |to: &TargetCluster| to.replicas.saturating_sub(share(before, &to.name).unwrap_or(0));
    let sum = |sign: i32| {
        decided.iter().map(|to| (change(to) * sign).max(0)).fold(0, i32::saturating_add)
    };
    let traded = sum(1).min(sum(-1));
    for sign in [1, -1] {
        let mut left = traded;
        for to in &mut decided {
            let undone = (change(to) * sign).clamp(0, left);
            (to.replicas, left) = (to.replicas - undone * sign, left - undone);
        }
    }
    decided.retain(|to| to.replicas > 0);
    decided.sort();
    decided
}

/// Refuses to drop a cluster if the policy's edit has brought in a name that no cluster has. That
/// is probably a typing mistake, which must not remove a copy.
pub(super) fn check_names(
    binding: &Binding,
    fleet: &[&Cluster],
    dropped: &str,
) -> Result<(), Obstacle> {
    let applied = meta::annotation(&binding.metadata, annotation::APPLIED_PLACEMENT);
    let applied = applied.and_then(|text| serde_json::from_str::<Placement>(text).ok());
    let known = || fleet.iter().map(|cluster| meta::name(&cluster.metadata));
    let is_old = |name: &str| applied.iter().flat_map(named).any(|old| old == name);
    let mut names = binding.spec.placement.iter().flat_map(named);
    match names.find(|name| !is_old(name) && known().all(|it| it != *name)) {
        None => Ok(()),
        Some(name) => {
            let hint = nearest::hint(name, known());
            let holder = dropped.into();
            Err(Obstacle::UnknownCluster { name: name.into(), hint, holder })
        }
    }
}

fn named(placement: &Placement) -> impl Iterator<Item = &str> {
    let groups = placement.cluster_affinities.iter().flat_map(|term| {
        term.overflow_affinities.iter().map(|overflow| &overflow.affinity).chain([&term.affinity])
    });
    let preferences = placement.replica_scheduling.iter().flat_map(|it| &it.weight_preference);
    let weighted = preferences.flat_map(|it| &it.static_weight_list).map(|it| &it.target_cluster);
    let all = placement.cluster_affinity.iter().chain(groups).chain(weighted);
    all.flat_map(|affinity: &ClusterAffinity| &affinity.cluster_names).map(String::as_str)
}
