//! What the scheduler makes of each cluster now, and how it divides the replicas.

use std::collections::BTreeMap;

use evenkeel_api::{BindingSpec, Cluster, EvictionTask, TargetCluster};
use serde::Serialize;

use crate::binding::history::History;
use crate::binding::shape::{same_shares, workload_of};
use crate::cluster;
use crate::object::meta;
use crate::place::placing;
use crate::rebalance::plan::{Placed, PlannedMove, Planner, Snapshot};
use crate::schedule::apportion::{TieBreak, apportion};
use crate::schedule::{
    self, Attempt, ClusterVerdict, Decision, Dialect, Fitness, Mode, Request, Safeguards, Strategy,
};

/// A fresh placement on the fleet as it is.
#[derive(Debug)]
pub(super) struct Reasoning {
    pub strategy: Strategy,
    /// The `clusterAffinities` group that fits.
    pub term: Option<String>,
    /// The groups that do not.
    pub skipped: Vec<Attempt>,
    pub verdicts: Vec<ClusterVerdict>,
    /// Absent unless weights alone give the shares.
    pub arithmetic: Option<Arithmetic>,
    /// What a rebalance would do.
    pub step: PlannedMove,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Arithmetic {
    /// What is left to divide, once the clusters that can take no new replicas have kept their shares.
    pub replicas: i64,
    pub parts: Vec<WeightedShare>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct WeightedShare {
    pub cluster: String,
    pub weight: i64,
    pub share: i64,
}

/// Whether other workloads have a say in where this one goes, by their room or their groups.
pub fn depends_on_others(spec: &BindingSpec) -> bool {
    schedule::goes_by_room(spec) || spec.workload_affinity_groups.is_some()
}

pub(super) fn reasoning(snapshot: &Snapshot, placed: &Placed) -> Reasoning {
    let (mut spec, history) = (placed.binding.spec.clone(), History::of(&placed.binding));
    let draining = snapshot.clusters.iter().filter(|cluster| cluster::is_draining(cluster));
    spec.graceful_eviction_tasks.extend(draining.map(|cluster| EvictionTask {
        from_cluster: meta::name(&cluster.metadata).into(),
        ..EvictionTask::default()
    }));
    let spec = &spec;
    let mut planner = Planner::new(snapshot);
    let request = Request { spec, mode: Mode::Fresh, current_term: history.term.as_deref() };
    let decided = planner.with_fleet(|fleet| {
        let barred = &fleet.groups.barred(&placed.binding, fleet.clusters);
        placing::with_pod_notes(&placed.binding, &placed.holdings, fleet.clusters, |notes| {
            let rules =
                Dialect::Safeguarded(Safeguards { reserved: fleet.reserved, notes, barred });
            schedule::schedule(&request, fleet.clusters, &rules)
        })
    });
    let (strategy, step) = (strategy(spec), planner.rebalance(&workload_of(&placed.binding)));
    match decided {
        Ok(decision) => {
            // A rebalance may answer otherwise, as for a workload that members scale themselves.
            let arithmetic = arithmetic(spec, &snapshot.clusters, &decision)
                .filter(|_| same_shares(&decision.clusters, &step.to));
            let Decision { term, skipped, verdicts, .. } = decision;
            Reasoning { strategy, term, skipped, verdicts, arithmetic, step }
        }
        Err(failure) => {
            let skipped = failure.attempts;
            let verdicts = skipped.first().map(|first| first.verdicts.clone()).unwrap_or_default();
            Reasoning { strategy, term: None, skipped, verdicts, arithmetic: None, step }
        }
    }
}

fn strategy(spec: &BindingSpec) -> Strategy {
    let placement = spec.placement.as_ref().filter(|_| spec.is_workload());
    placement.map_or(Strategy::Duplicated, Strategy::of)
}

/// Repeats the division by weights, so that it can be shown. It is `None` unless the result is the
/// scheduler's own.
fn arithmetic(spec: &BindingSpec, clusters: &[Cluster], decision: &Decision) -> Option<Arithmetic> {
    let standings: BTreeMap<_, _> =
        decision.verdicts.iter().map(|verdict| (&verdict.cluster, &verdict.standing)).collect();
    let is_open = |share: &&TargetCluster| match standings.get(&share.name) {
        Some(Fitness::Frozen { held, .. }) => *held > share.replicas.into(),
        _ => true,
    };
    let part = |share: &TargetCluster| {
        let weight = match (strategy(spec), standings.get(&share.name)?) {
            (Strategy::Duplicated, _) => return None,
            (Strategy::StaticWeight, _) => {
                let cluster = clusters.iter().find(|it| meta::name(&it.metadata) == share.name)?;
                schedule::static_weight(spec.placement.as_ref()?, cluster).unwrap_or(1)
            }
            (_, Fitness::Feasible { held, free, .. }) => held + (*free)?,
            _ => return None,
        };
        Some(WeightedShare { cluster: share.name.clone(), weight, share: share.replicas.into() })
    };
    let parts: Vec<_> =
        decision.clusters.iter().filter(is_open).map(part).collect::<Option<_>>()?;
    let replicas = parts.iter().map(|part| part.share).sum();
    let weights: Vec<_> = parts.iter().map(|part| (part.cluster.as_str(), part.weight)).collect();
    let shares = apportion(replicas, &weights, TieBreak::for_template(&spec.resource.uid));
    let agrees = parts.iter().map(|part| part.share).eq(shares);
    (agrees && replicas > 0).then_some(Arithmetic { replicas, parts })
}
