//! Where a binding's replicas go.
//!
//! Each affinity group is tried in turn, in four stages: [`filter`] the clusters, [`estimate`] their
//! room, [`spread`] over some of them, and [`assign`] the replicas.

pub(crate) mod apportion;
mod assign;
mod estimate;
mod filter;
mod reasons;
mod regions;
mod spread;
mod strategy;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use evenkeel_api::{BindingSpec, Cluster, Placement, Resources, TargetCluster};

use self::filter::Group;
pub(crate) use self::reasons::holder_name;
pub use self::reasons::{
    Attempt, ClusterVerdict, Crowding, Failure, Fitness, Obstacle, Rejection, Shortage,
};
pub(crate) use self::reasons::{WORK_UNDER_WAY, abridge};
pub use self::strategy::Strategy;
pub(crate) use self::strategy::static_weight;

/// What the scheduler is asked to place.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub spec: &'a BindingSpec,
    pub mode: Mode,
    /// The `clusterAffinities` group in use.
    pub current_term: Option<&'a str>,
}

/// How much the present placement counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Disturbs the present placement as little as the strategy allows.
    Steady,
    /// Divides all the replicas anew, as a rebalance does.
    Fresh,
}

/// Whose rules the scheduler follows.
#[derive(Clone, Copy, Debug)]
pub enum Dialect<'a> {
    /// Karmada's answer, exactly.
    Karmada,
    /// The same, but promised room is not given twice, no new replica goes to a tainted or unready
    /// cluster, a fresh run returns to the first affinity group, a node offers more than its grade's
    /// lower bounds, and `maxGroups` may be left out.
    Safeguarded {
        /// By cluster: what is promised but not yet in its summary, with a `pods` entry.
        reserved: &'a BTreeMap<String, Resources>,
    },
}

/// A placement that was found, and how the scheduler came to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// Sorted by name.
    pub clusters: Vec<TargetCluster>,
    /// The `clusterAffinities` group that was used.
    pub term: Option<String>,
    /// The groups that were tried before it.
    pub skipped: Vec<Attempt>,
    /// One for each cluster, sorted by name.
    pub verdicts: Vec<ClusterVerdict>,
}

/// The answer does not depend on the order of `clusters`, whose names must differ.
pub fn schedule(
    request: &Request,
    clusters: &[&Cluster],
    rules: &Dialect,
) -> Result<Decision, Failure> {
    let workload = Workload::new(request, *rules)?;
    let mut clusters = clusters.to_vec();
    clusters.sort_unstable_by_key(|cluster| name_of(cluster));

    let groups = Group::all(workload.spec, workload.placement);
    let starts_over = request.mode == Mode::Fresh && workload.is_safeguarded();
    let current = groups.iter().position(|group| group.name == request.current_term);
    let mut skipped = Vec::new();
    for group in groups.iter().skip(current.filter(|_| !starts_over).unwrap_or(0)) {
        let term = group.name.map(String::from);
        match attempt(&workload, group, &clusters) {
            (Ok(clusters), verdicts) => return Ok(Decision { clusters, term, skipped, verdicts }),
            (Err(obstacle), verdicts) => {
                let lacks_room = matches!(
                    obstacle,
                    Obstacle::LacksRoom { .. } | Obstacle::SpreadLacksRoom { .. }
                );
                let shortage = lacks_room.then(|| shortage(&workload, &clusters, &verdicts));
                skipped.push(Attempt { term, obstacle, verdicts, shortage });
            }
        }
    }
    Err(Failure { attempts: skipped })
}

/// The clusters that pass the filters for any of the placement's groups, in the order given.
pub fn eligible<'c>(spec: &BindingSpec, clusters: &[&'c Cluster]) -> Vec<&'c Cluster> {
    let request = Request { spec, mode: Mode::Steady, current_term: None };
    let Ok(workload) = Workload::new(&request, Dialect::Karmada) else { return Vec::new() };
    let groups = Group::all(spec, workload.placement);
    (clusters.iter().copied())
        .filter(|cluster| {
            groups.iter().any(|group| filter::admit(&workload, group, cluster).is_ok())
        })
        .collect()
}

fn attempt(
    workload: &Workload,
    group: &Group,
    clusters: &[&Cluster],
) -> (Result<Vec<TargetCluster>, Obstacle>, Vec<ClusterVerdict>) {
    let admitted: Vec<Result<Candidate, Rejection>> = (clusters.iter())
        .map(|cluster| {
            filter::admit(workload, group, cluster)
                .map(|tier| Candidate::new(workload, cluster, tier))
        })
        .collect();
    let mut ranking: Vec<&Candidate> = admitted.iter().flatten().collect();
    ranking.sort_unstable_by_key(|candidate| candidate.rank());

    let shares = spread::select(workload, ranking)
        .and_then(|selected| assign::assign(workload, group, &selected));
    let verdicts = (clusters.iter().zip(&admitted))
        .map(|(cluster, admitted)| ClusterVerdict {
            cluster: name_of(cluster).into(),
            standing: match admitted {
                Ok(candidate) => candidate.standing(),
                Err(rejection) => Fitness::Rejected(rejection.clone()),
            },
        })
        .collect();
    (shares, verdicts)
}

fn shortage(workload: &Workload, clusters: &[&Cluster], verdicts: &[ClusterVerdict]) -> Shortage {
    let open = (clusters.iter().zip(verdicts))
        .filter(|(_, verdict)| matches!(verdict.standing, Fitness::Feasible { .. }));
    Shortage {
        asker: crate::schedule::holder_name(workload.spec),
        clusters: open.filter_map(|(cluster, _)| estimate::crowding(workload, cluster)).collect(),
    }
}

fn name_of(cluster: &Cluster) -> &str {
    crate::object::meta::name(&cluster.metadata)
}

/// A request, with what every stage needs to know about it.
struct Workload<'a> {
    spec: &'a BindingSpec,
    placement: &'a Placement,
    replicas: i64,
    strategy: Strategy,
    mode: Mode,
    rules: Dialect<'a>,
    holders: BTreeMap<&'a str, Held>,
}

/// An entry of `spec.clusters`.
#[derive(Clone, Copy)]
struct Held {
    position: usize,
    replicas: i64,
}

impl<'a> Workload<'a> {
    fn new(request: &Request<'a>, rules: Dialect<'a>) -> Result<Self, Obstacle> {
        let spec = request.spec;
        let placement = spec.placement.as_ref().ok_or(Obstacle::NoPlacement)?;
        if spec.replicas < 0 {
            return Err(Obstacle::NegativeReplicas);
        }
        let mut holders = BTreeMap::new();
        for (position, target) in spec.clusters.iter().enumerate() {
            let replicas = target.replicas.max(0).into();
            holders.entry(target.name.as_str()).or_insert(Held { position, replicas });
        }
        let replicas = spec.replicas.into();
        let strategy = Strategy::of(placement);
        Ok(Self { spec, placement, replicas, strategy, mode: request.mode, rules, holders })
    }

    fn is_safeguarded(&self) -> bool {
        matches!(self.rules, Dialect::Safeguarded { .. })
    }
}

/// A cluster that has passed the filters.
struct Candidate<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    /// 0 for the affinity group itself, then one for each of its overflow groups.
    tier: usize,
    holding: Option<Held>,
    /// How many more replicas would fit, frozen or not.
    estimate: i64,
    /// Why it may keep what it holds but take no more.
    frozen: Option<Rejection>,
}

impl<'a> Candidate<'a> {
    fn new(workload: &Workload, cluster: &'a Cluster, tier: usize) -> Self {
        let name = name_of(cluster);
        let holding = workload.holders.get(name).copied();
        let frozen = holding.and_then(|_| filter::freeze(workload, cluster));
        Self { cluster, name, tier, holding, estimate: estimate::free(workload, cluster), frozen }
    }

    fn held(&self) -> i64 {
        self.holding.map_or(0, |holding| holding.replicas)
    }

    /// How many more replicas it can be given.
    fn free(&self) -> i64 {
        if self.frozen.is_some() { 0 } else { self.estimate }
    }

    fn room(&self) -> i64 {
        self.free() + self.held()
    }

    /// The most that it may be given, whatever its weight.
    fn ceiling(&self) -> i64 {
        if self.frozen.is_some() { self.held() } else { i64::MAX }
    }

    /// The best candidate has the least rank.
    fn rank(&self) -> impl Ord + use<'a> {
        (self.tier, self.holding.is_none(), Reverse(self.room()), self.name)
    }

    fn standing(&self) -> Fitness {
        let held = self.held();
        match &self.frozen {
            Some(cause) => Fitness::Frozen { held, cause: cause.clone() },
            None => {
                let free = Some(self.estimate).filter(|free| *free < estimate::UNLIMITED);
                Fitness::Feasible { held, free }
            }
        }
    }
}

#[cfg(test)]
mod tests;
