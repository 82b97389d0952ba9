//! Where a binding's replicas go.
//!
//! Each affinity group is tried in turn, in four stages: [`filter`] the clusters, [`estimate`] their
//! room, [`spread`] over some of them, and [`assign`] the replicas.

pub(crate) mod apportion;
mod assign;
mod estimate;
mod filter;
mod grades;
mod jobs;
mod node_match;
mod nodes;
mod pods;
mod quotas;
mod reasons;
mod regions;
mod spread;
mod strategy;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use evenkeel_api::{BindingSpec, Cluster, Placement, TargetCluster, Toleration};

use self::estimate::Estimate;
use self::filter::Group;
pub use self::pods::{Overridden, PodFacts, PodNotes, Reserved, Unit, Units};
pub(crate) use self::reasons::holder_name;
pub use self::reasons::{
    Attempt, ClusterVerdict, Crowding, Failure, Fitness, Limit, Obstacle, Rejection, Shortage,
};
pub(crate) use self::reasons::{OUTGROWN, WORK_UNDER_WAY, abridge, is_for_lack_of_room};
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
    /// The same, but room is counted node by node and not promised twice, no new replica goes to a
    /// tainted or unready cluster, a fresh run returns to the first affinity group, and `maxGroups`
    /// may be left out.
    Safeguarded(Safeguards<'a>),
}

/// What the scheduler knows besides the binding's spec and the Clusters.
#[derive(Clone, Copy, Debug)]
pub struct Safeguards<'a> {
    /// By cluster.
    pub reserved: &'a BTreeMap<String, Reserved>,
    pub notes: &'a PodNotes,
    /// The clusters that are ruled out by where other workloads are, or by what has happened there.
    pub barred: &'a BTreeMap<String, Rejection>,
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
                    Obstacle::LacksRoom { .. }
                        | Obstacle::SpreadLacksRoom { .. }
                        | Obstacle::NoRoomForJob
                );
                let shortage = lacks_room.then(|| shortage(&workload, &clusters, &verdicts));
                // A running job is not moved to another group for having grown.
                let is_final = matches!(obstacle, Obstacle::Outgrown { .. });
                skipped.push(Attempt { term, obstacle, verdicts, shortage });
                if is_final {
                    break;
                }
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

/// The clusters that would be eligible if none had a taint.
pub(crate) fn allowed<'c>(spec: &BindingSpec, clusters: &[&'c Cluster]) -> Vec<&'c Cluster> {
    let mut spec = spec.clone();
    let any = Toleration { operator: "Exists".into(), ..Toleration::default() };
    spec.placement.iter_mut().for_each(|it| it.cluster_tolerations = vec![any.clone()]);
    spec.graceful_eviction_tasks.clear();
    eligible(&spec, clusters)
}

/// Whether the clusters' free room can decide where the workload goes.
pub(crate) fn goes_by_room(spec: &BindingSpec) -> bool {
    spec.placement.as_ref().is_some_and(|placement| {
        let strategy = Strategy::of(placement);
        let has_a_choice =
            strategy != Strategy::Duplicated || !placement.cluster_affinities.is_empty();
        strategy.follows_capacity()
            || !placement.spread_constraints.is_empty()
            || has_a_choice && !spec.components.is_empty()
    })
}

/// Whether no node of the cluster could run the workload's pods, however empty it was.
pub(crate) fn is_unsuited(spec: &BindingSpec, notes: &PodNotes, cluster: &Cluster) -> bool {
    let request = Request { spec, mode: Mode::Steady, current_term: None };
    let safeguards = Safeguards { reserved: &BTreeMap::new(), notes, barred: &BTreeMap::new() };
    Workload::new(&request, Dialect::Safeguarded(safeguards))
        .is_ok_and(|workload| estimate::is_unsuited(&workload, cluster))
}

fn attempt(
    workload: &Workload,
    group: &Group,
    clusters: &[&Cluster],
) -> (Result<Vec<TargetCluster>, Obstacle>, Vec<ClusterVerdict>) {
    let mut admitted: Vec<Result<Candidate, Rejection>> = (clusters.iter())
        .map(|cluster| {
            filter::admit(workload, group, cluster)
                .map(|tier| Candidate::new(workload, cluster, tier))
        })
        .collect();
    filter::pass_over_unsuited(workload, &mut admitted);
    let mut ranking: Vec<&Candidate> = admitted.iter().flatten().collect();
    ranking.sort_unstable_by_key(|candidate| candidate.rank());

    let shares = if workload.is_job() {
        jobs::place(workload, ranking)
    } else {
        spread::select(workload, ranking)
            .and_then(|selected| assign::assign(workload, group, &selected))
    };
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
    let open = (clusters.iter().zip(verdicts)).filter(|(_, verdict)| {
        matches!(verdict.standing, Fitness::Feasible { limit: None | Some(Limit::Nodes), .. })
    });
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
    /// Absent for what takes no room.
    units: Option<Units>,
    goes_by_room: bool,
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
        let units = (replicas > 0 || !spec.components.is_empty()).then(|| match rules {
            Dialect::Karmada => Units::of(spec, &PodNotes::default()),
            Dialect::Safeguarded(safeguards) => Units::of(spec, safeguards.notes),
        });
        let (mode, goes_by_room) = (request.mode, goes_by_room(spec));
        Ok(Self { spec, placement, replicas, strategy, mode, rules, holders, units, goes_by_room })
    }

    fn unit_in(&self, cluster: &Cluster) -> Option<&Unit> {
        Some(self.units.as_ref()?.within(name_of(cluster)))
    }

    fn held_in(&self, cluster: &Cluster) -> i64 {
        self.holders.get(name_of(cluster)).map_or(0, |held| held.replicas)
    }

    fn is_job(&self) -> bool {
        self.is_safeguarded() && !self.spec.components.is_empty()
    }

    fn is_safeguarded(&self) -> bool {
        matches!(self.rules, Dialect::Safeguarded(_))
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
    estimate: Estimate,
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
        if self.frozen.is_some() { 0 } else { self.estimate.free }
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
                let free = Some(self.estimate.free).filter(|free| *free < estimate::UNLIMITED);
                Fitness::Feasible { held, free, limit: self.estimate.limit.clone() }
            }
        }
    }
}

#[cfg(test)]
mod tests;
