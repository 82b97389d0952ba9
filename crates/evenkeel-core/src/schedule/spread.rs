//! Which of the feasible clusters the spread constraints select.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{Placement, SpreadField};

use super::regions::{self, Region, Wanted};
use super::{Candidate, Obstacle, Strategy, Workload};

/// What a cluster that already has the workload adds to its region's merit. It only breaks ties, as
/// room for one replica outweighs it.
const HOLDER_MERIT: i64 = 100;
const REPLICA_MERIT: i64 = 1000;

type Ranking<'a> = Vec<&'a Candidate<'a>>;

#[derive(Clone, Copy, Default)]
struct Bounds {
    min: usize,
    max: usize,
}

impl Bounds {
    /// The last constraint on `field`, read with the defaults that admission fills in.
    fn on(field: SpreadField, placement: &Placement) -> Option<Self> {
        let constraint = placement.spread_constraints.iter().rfind(|constraint| {
            let default = constraint.spread_by_label.is_empty().then_some(SpreadField::Cluster);
            constraint.spread_by_field.or(default) == Some(field)
        })?;
        let count = |groups: i64| usize::try_from(groups).unwrap_or(0);
        Some(Self { min: count(constraint.min_groups).max(1), max: count(constraint.max_groups) })
    }
}

/// The selection is never empty. Aggregated breaks ties by its order.
pub(super) fn select<'a>(
    workload: &Workload,
    ranking: Ranking<'a>,
) -> Result<Ranking<'a>, Obstacle> {
    if ranking.is_empty() {
        return Err(Obstacle::NoFeasibleCluster);
    }
    let placement = workload.placement;
    let weights_decide = workload.strategy == Strategy::StaticWeight
        && !matches!(super::strategy::static_weights(workload.placement), Some([]));
    if placement.spread_constraints.is_empty() || weights_decide {
        return Ok(ranking);
    }
    // No maxGroups is no upper bound. Karmada takes it for a bound of zero.
    let unbounded = if workload.is_safeguarded() { ranking.len() } else { 0 };
    let bounds = |field| {
        let Bounds { min, max } = Bounds::on(field, placement)?;
        Some(Bounds { min, max: if max == 0 { unbounded } else { max } })
    };
    match (bounds(SpreadField::Region), bounds(SpreadField::Cluster)) {
        (Some(regions), clusters) => {
            by_region(workload, ranking, regions, clusters.unwrap_or_default())
        }
        (None, Some(clusters)) => by_cluster(workload, ranking, clusters),
        (None, None) => Err(Obstacle::UnsupportedSpread),
    }
}

fn by_cluster<'a>(
    workload: &Workload,
    mut taken: Ranking<'a>,
    bounds: Bounds,
) -> Result<Ranking<'a>, Obstacle> {
    if taken.len() < bounds.min {
        return Err(Obstacle::TooFewClusters { found: taken.len(), wanted: bounds.min });
    }
    if bounds.max == 0 {
        return Err(Obstacle::NoMaximum(SpreadField::Cluster));
    }
    let mut others = taken.split_off(bounds.max.min(taken.len()));
    if workload.strategy == Strategy::Duplicated || workload.is_job() {
        return Ok(taken);
    }
    // The worst ranked give way to roomier clusters, until the replicas fit.
    let mut room: i64 = taken.iter().map(|candidate| candidate.room()).sum();
    for occupant in taken.iter_mut().rev() {
        if room >= workload.replicas {
            break;
        }
        let roomiest = others.iter_mut().min_by_key(|other| Reverse(other.room()));
        if let Some(other) = roomiest.filter(|other| other.room() > occupant.room()) {
            room += other.room() - occupant.room();
            std::mem::swap(occupant, other);
        }
    }
    if room < workload.replicas {
        let clusters = taken.len();
        let wanted = workload.replicas;
        return Err(Obstacle::SpreadLacksRoom { clusters, room, wanted });
    }
    Ok(taken)
}

fn by_region<'a>(
    workload: &Workload,
    ranking: Ranking<'a>,
    regions: Bounds,
    clusters: Bounds,
) -> Result<Ranking<'a>, Obstacle> {
    if regions.max == 0 {
        return Err(Obstacle::NoMaximum(SpreadField::Region));
    }
    let mut members: BTreeMap<&str, Ranking> = BTreeMap::new();
    for candidate in &ranking {
        members.entry(&candidate.cluster.spec.region).or_default().push(candidate);
    }
    let wanted =
        Wanted { min_regions: regions.min, max_regions: regions.max, min_clusters: clusters.min };
    let on_offer = members.iter().map(|(name, members)| Region {
        name,
        clusters: members.len(),
        merit: merit(workload, members, wanted),
    });
    let chosen = regions::choose(on_offer.collect(), wanted)?;

    // The best cluster of each region, and then the best of their others.
    let chosen = || chosen.iter().filter_map(|region| members.get(region.name)?.split_first());
    let mut selected: Ranking = chosen().map(|(best, _)| *best).collect();
    let others: BTreeSet<&str> =
        chosen().flat_map(|(_, others)| others).map(|other| other.name).collect();
    let places = clusters.max.saturating_sub(selected.len());
    selected.extend(ranking.iter().filter(|other| others.contains(other.name)).take(places));
    Ok(selected)
}

/// How well a region, whose `members` are in ranking order, can carry its part of the workload.
fn merit(workload: &Workload, members: &[&Candidate], wanted: Wanted) -> i64 {
    let mut counted = 0;
    let mut holders = 0;
    let mut room = 0;
    let duplicated = workload.strategy == Strategy::Duplicated;
    let part = workload.replicas.unsigned_abs().div_ceil(wanted.min_regions as u64) as i64;
    for member in members.iter().filter(|member| !duplicated || member.room() >= workload.replicas)
    {
        counted += 1;
        holders += i64::from(member.holding.is_some());
        room += member.room();
        if !duplicated && room >= part && counted >= wanted.min_regions.max(wanted.min_clusters) {
            break;
        }
    }
    let carried = if duplicated { counted as i64 } else { room.min(part) };
    REPLICA_MERIT * carried + (HOLDER_MERIT * holders).checked_div(counted as i64).unwrap_or(0)
}
