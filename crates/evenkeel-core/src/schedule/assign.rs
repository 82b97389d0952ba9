//! How many replicas each selected cluster gets.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use evenkeel_api::{Placement, TargetCluster};

use super::apportion::{TieBreak, apportion};
use super::filter::Group;
use super::{Candidate, Mode, Obstacle, Strategy, Workload, static_weight};

/// Replicas by cluster name.
type Shares<'a> = BTreeMap<&'a str, i64>;

/// The placement, sorted by name.
pub(super) fn assign(
    workload: &Workload,
    group: &Group,
    selected: &[&Candidate],
) -> Result<Vec<TargetCluster>, Obstacle> {
    let spec = workload.spec;
    let has_count = spec.is_workload() && spec.components.len() < 2;
    let shares = if !has_count {
        selected.iter().map(|candidate| (candidate.name, 0)).collect()
    } else if group.overflows() {
        by_tier(workload, selected)?
    } else {
        divide(workload, selected, workload.replicas)?
    };
    Ok((shares.into_iter())
        .filter(|(_, replicas)| *replicas > 0 || !has_count)
        // No share exceeds `spec.replicas`, which is an `i32`.
        .map(|(name, replicas)| TargetCluster::new(name, replicas as i32))
        .collect())
}

/// Fills each tier before it uses the next.
fn by_tier<'a>(workload: &Workload, selected: &[&Candidate<'a>]) -> Result<Shares<'a>, Obstacle> {
    let mut selected = selected.to_vec();
    selected.sort_by_key(|candidate| candidate.tier);
    let mut shares = Shares::new();
    let mut remaining = workload.replicas;
    for tier in selected.chunk_by(|one, other| one.tier == other.tier) {
        let part = remaining.min(tier.iter().map(|candidate| candidate.room()).sum());
        shares.extend(divide(workload, tier, part)?);
        remaining -= part;
    }
    if remaining > 0 {
        let wanted = workload.replicas;
        return Err(Obstacle::LacksRoom { room: wanted - remaining, wanted });
    }
    Ok(shares)
}

fn divide<'a>(
    workload: &Workload,
    clusters: &[&Candidate<'a>],
    replicas: i64,
) -> Result<Shares<'a>, Obstacle> {
    let tie_break = TieBreak::for_template(&workload.spec.resource.uid);
    match workload.strategy {
        Strategy::Duplicated => duplicate(clusters, replicas),
        Strategy::StaticWeight => {
            by_static_weight(clusters, workload.placement, replicas, tie_break)
        }
        Strategy::DynamicWeight | Strategy::Aggregated => {
            by_room(workload, clusters, replicas, tie_break)
        }
    }
}

fn duplicate<'a>(clusters: &[&Candidate<'a>], replicas: i64) -> Result<Shares<'a>, Obstacle> {
    if replicas > 0 && clusters.iter().all(|cluster| cluster.ceiling() == 0) {
        return Err(Obstacle::LacksRoom { room: 0, wanted: replicas });
    }
    Ok(clusters.iter().map(|cluster| (cluster.name, replicas.min(cluster.ceiling()))).collect())
}

fn by_static_weight<'a>(
    clusters: &[&Candidate<'a>],
    placement: &Placement,
    replicas: i64,
    tie_break: TieBreak,
) -> Result<Shares<'a>, Obstacle> {
    let weight_of = |candidate: &Candidate| static_weight(placement, candidate.cluster);
    let mut parties: Vec<_> =
        clusters.iter().filter_map(|&cluster| Some((cluster, weight_of(cluster)?))).collect();
    if parties.is_empty() {
        parties = clusters.iter().map(|&cluster| (cluster, 1)).collect();
    }
    split(replicas, parties, tie_break)
}

/// Dynamic weights and Aggregated.
fn by_room<'a>(
    workload: &Workload,
    clusters: &[&Candidate<'a>],
    replicas: i64,
    tie_break: TieBreak,
) -> Result<Shares<'a>, Obstacle> {
    let room = clusters.iter().map(|cluster| cluster.room()).sum();
    if room < replicas {
        return Err(Obstacle::LacksRoom { room, wanted: replicas });
    }
    let held: i64 = clusters.iter().map(|cluster| cluster.held()).sum();
    let weighed = |weight: fn(&Candidate<'a>) -> i64| -> Vec<(&Candidate<'a>, i64)> {
        clusters.iter().map(|&cluster| (cluster, weight(cluster))).collect()
    };
    // The parties are put in the order in which Aggregated takes them.
    let mut parties;
    let mut kept = Vec::new();
    match (workload.mode, held.cmp(&replicas)) {
        (Mode::Fresh, _) => {
            // A frozen cluster's weight includes the room that it may not use. Otherwise each
            // rebalance would leave it with less than the one before.
            parties = weighed(|cluster| cluster.estimate.free + cluster.held());
            parties.sort_by_key(|(_, weight)| Reverse(*weight));
        }
        (Mode::Steady, Ordering::Greater) => {
            parties = weighed(Candidate::held);
            parties.sort_by_key(|(cluster, held)| {
                (Reverse(*held), cluster.holding.map(|holding| holding.position))
            });
        }
        (Mode::Steady, Ordering::Less | Ordering::Equal) => {
            kept.extend(clusters.iter().filter(|cluster| cluster.held() > 0).copied());
            parties = weighed(Candidate::free);
            parties.sort_by_key(|(cluster, free)| (cluster.held() == 0, Reverse(*free)));
        }
    }
    let amount = replicas - kept.iter().map(|cluster| cluster.held()).sum::<i64>();
    if workload.strategy == Strategy::Aggregated {
        let mut uncovered = amount;
        parties.retain(|&(cluster, weight)| {
            let is_needed = uncovered > 0;
            uncovered -= weight.min(cluster.ceiling());
            is_needed
        });
    }
    let mut shares = split(amount, parties, tie_break)?;
    for cluster in kept {
        *shares.entry(cluster.name).or_default() += cluster.held();
    }
    Ok(shares)
}

/// Apportions by weight. A cluster that would pass its ceiling stays there, and the others divide
/// the rest.
fn split<'a>(
    amount: i64,
    mut parties: Vec<(&Candidate<'a>, i64)>,
    tie_break: TieBreak,
) -> Result<Shares<'a>, Obstacle> {
    let mut shares = Vec::new();
    let mut remaining = amount;
    while remaining > 0 {
        if parties.is_empty() {
            return Err(Obstacle::LacksRoom { room: amount - remaining, wanted: amount });
        }
        let weights: Vec<_> =
            parties.iter().map(|(cluster, weight)| (cluster.name, *weight)).collect();
        let mut dealt: Vec<_> =
            parties.into_iter().zip(apportion(remaining, &weights, tie_break)).collect();
        let mut is_final = true;
        for ((cluster, _), _) in dealt.extract_if(.., |((it, _), share)| *share > it.ceiling()) {
            shares.push((cluster.name, cluster.ceiling()));
            (remaining, is_final) = (remaining - cluster.ceiling(), false);
        }
        if is_final {
            shares.extend(dealt.into_iter().map(|((cluster, _), share)| (cluster.name, share)));
            break;
        }
        parties = dealt.into_iter().map(|(party, _)| party).collect();
    }
    Ok(shares.into_iter().filter(|(_, share)| *share > 0).collect())
}
