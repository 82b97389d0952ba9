//! A job with several shapes of pod, which goes whole to a cluster that fits all of them.

use std::cmp::Reverse;

use evenkeel_api::{ComponentShare, TargetCluster};

use super::{Candidate, Mode, Obstacle, Strategy, Workload, estimate, spread, static_weight};

pub(super) fn place(
    workload: &Workload,
    mut ranking: Vec<&Candidate>,
) -> Result<Vec<TargetCluster>, Obstacle> {
    if ranking.is_empty() {
        return Err(Obstacle::NoFeasibleCluster);
    }
    if workload.goes_by_room {
        keep_those_with_room(workload, &mut ranking)?;
    }
    // A move starts the job again, so it stays in a later tier until it is rebalanced.
    ranking.sort_by_key(|it| workload.mode == Mode::Fresh || it.holding.is_none());
    let mut selected = spread::select(workload, ranking)?;
    if workload.strategy != Strategy::Duplicated {
        let weight = |it: &Candidate| static_weight(workload.placement, it.cluster);
        let stays = |it: &Candidate| it.holding.is_some() && workload.mode == Mode::Steady;
        selected.sort_by_key(|it| (weight(it).is_none(), !stays(it), Reverse(weight(it))));
        selected.truncate(1);
    }
    selected.sort_by_key(|it| it.name);
    let shares = workload.spec.components.iter();
    let components: Vec<_> =
        shares.map(|it| ComponentShare { name: it.name.clone(), replicas: it.replicas }).collect();
    let whole = |it: &Candidate| TargetCluster {
        components: components.clone(),
        ..TargetCluster::new(it.name, 0)
    };
    Ok(selected.into_iter().map(whole).collect())
}

fn keep_those_with_room(
    workload: &Workload,
    ranking: &mut Vec<&Candidate>,
) -> Result<(), Obstacle> {
    let is_outgrown = |candidate: &Candidate| {
        let share = candidate.holding.and_then(|it| workload.spec.clusters.get(it.position));
        let placed = share.map(|it| &it.components).filter(|it| !it.is_empty());
        let unit = workload.unit_in(candidate.cluster);
        let growth =
            unit.zip(placed).map(|(unit, placed)| unit.growth(&workload.spec.components, placed));
        growth.is_some_and(|it| {
            !it.pods.is_empty() && !estimate::fits(workload, candidate.cluster, &it)
        })
    };
    if let Some(holder) = ranking.iter().find(|it| workload.mode == Mode::Steady && is_outgrown(it))
    {
        return Err(Obstacle::Outgrown { cluster: holder.name.into() });
    }
    ranking.retain(|it| if it.holding.is_some() { !is_outgrown(it) } else { it.free() > 0 });
    if ranking.is_empty() { Err(Obstacle::NoRoomForJob) } else { Ok(()) }
}
