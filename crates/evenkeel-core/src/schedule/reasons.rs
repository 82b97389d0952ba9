//! Why the scheduler decided as it did, as data and as text.

use std::fmt;

use evenkeel_api::{BindingSpec, Condition, Quantity, SpreadField, TaintEffect, names};

pub(crate) const WORK_UNDER_WAY: &str = "WorkUnderWay";
pub(crate) const OUTGROWN: &str = "Outgrown";
const UNSCHEDULABLE: &str = "Unschedulable";
const SCHEDULER_ERROR: &str = "SchedulerError";
const HAVE_ROOM: &str = "of the clusters have room";

/// These keep a message to one readable line, whatever the size of the fleet.
const MAX_GROUPS_SHOWN: usize = 3;
const MAX_REASONS_SHOWN: usize = 5;
const MAX_NAMES_SHOWN: usize = 3;

/// No placement was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Each group that was tried, in order.
    pub attempts: Vec<Attempt>,
}

/// An affinity group that the workload did not fit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// The group's name in `clusterAffinities`.
    pub term: Option<String>,
    pub obstacle: Obstacle,
    /// One for each cluster, sorted by name.
    pub verdicts: Vec<ClusterVerdict>,
    /// Present if it failed for lack of room.
    pub shortage: Option<Shortage>,
}

/// What it takes to find out who has the room that a workload lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    /// The binding that was refused, as [`crate::place::ledger`] names it.
    pub asker: String,
    /// The clusters that could have taken more of it, sorted by name.
    pub clusters: Vec<Crowding>,
}

/// What one cluster lacks, when a workload does not fit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crowding {
    pub cluster: String,
    /// What it runs out of first.
    pub resource: String,
    /// The pods there that have no node yet, and may get one.
    pub pending_pods: i64,
    /// How much of the resource the pods on its nodes request.
    pub allocated: Quantity,
}

/// Why a workload could not be placed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("no cluster fits")]
    NoFeasibleCluster,
    #[error("there is room for {room} of {wanted} replicas")]
    LacksRoom { room: i64, wanted: i64 },
    #[error("the best {clusters} {HAVE_ROOM} for {room} of {wanted} replicas")]
    SpreadLacksRoom { clusters: usize, room: i64, wanted: i64 },
    #[error("no cluster has room for all of its pods")]
    NoRoomForJob,
    #[error("none of the {tries} best choices of clusters has room for its whole affinity group")]
    NoRoomForGroup { tries: usize },
    #[error(
        "{cluster} has no room for the added pods, so its copy stays as it is; a rebalance moves it \
         if another has room"
    )]
    Outgrown { cluster: String },
    #[error("minGroups asks for {wanted} clusters, more than the {found} that fit")]
    TooFewClusters { found: usize, wanted: usize },
    #[error("minGroups asks for {wanted} regions, more than the {found} that fit")]
    TooFewRegions { found: usize, wanted: usize },
    #[error("no choice of at most {max_regions} regions has {min_clusters} clusters that fit")]
    NoRegionSet { max_regions: usize, min_clusters: usize },
    #[error("{found} regions are too many to choose from under these spread constraints")]
    TooManyRegions { found: usize },
    #[error("its copy in {cluster} has done work that a move would repeat")]
    WorkDone { cluster: String },
    #[error("its copy in {cluster} is unfinished, and only a cluster with no copy can take over")]
    NoTaker { cluster: String },
    #[error("its copy in {cluster} is at work, and finishes there")]
    AtWork { cluster: String },
    #[error("it stays where it is: {why}")]
    Pinned { why: String },
    #[error(
        "its data is in {cluster}, which cannot take it now; to start it on empty disks elsewhere, \
         annotate it with evenkeel.io/movable=true"
    )]
    AwaitsData { cluster: String },
    #[error("its cluster leaves the fleet, and it is started in no other: {why}")]
    Stranded { why: String },
    #[error(
        "its policy names the cluster {name:?}, which does not exist{hint}; {holder} keeps its copy"
    )]
    UnknownCluster { name: String, hint: String, holder: String },
    #[error("the spread constraint on {} needs maxGroups", .0.as_str())]
    NoMaximum(SpreadField),
    #[error("spread constraints need one on cluster or region")]
    UnsupportedSpread,
    #[error("the binding has no placement")]
    NoPlacement,
    #[error("the number of replicas is negative")]
    NegativeReplicas,
}

/// What the scheduler made of one cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterVerdict {
    pub cluster: String,
    pub standing: Fitness,
}

/// Whether a cluster can take replicas of a workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fitness {
    /// `free` is how many more replicas fit, or `None` for an object that takes no room.
    Feasible {
        held: i64,
        free: Option<i64>,
        limit: Option<Limit>,
    },
    /// It may keep what it holds, but gets no more.
    Frozen {
        held: i64,
        cause: Rejection,
    },
    Rejected(Rejection),
}

/// Why a cluster has less room than its totals suggest.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("as no node suits its pods")]
    NoSuitableNode,
    #[error("node by node")]
    Nodes,
    #[error("at one to a node")]
    OnePerNode,
    #[error("under the quota {0}")]
    Quota(String),
}

/// Why a cluster is ruled out, or may take no more.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("outside the cluster affinity")]
    OutsideAffinity,
    #[error("being deleted")]
    Deleting,
    #[error("the workload is being evicted from it")]
    Evicting,
    #[error("no {} to spread by", .0.as_str())]
    MissingField(SpreadField),
    #[error("untolerated taint {}:{}", .key.escape_debug(), .effect.as_str())]
    Tainted { key: String, effect: TaintEffect },
    #[error("not ready")]
    NotReady,
    #[error("the object's API is not served")]
    ApiMissing,
    #[error("no node suits its pods")]
    NoSuitableNode,

    #[error("no quota for another copy")]
    OverQuota,
    #[error("{0}")]
    Group(String),
}

impl Failure {
    /// The reason of the `Scheduled` condition. As in Karmada, the first group tried decides it.
    pub fn reason(&self) -> &'static str {
        match self.attempts.first().map(|attempt| &attempt.obstacle) {
            Some(Obstacle::NoFeasibleCluster) => "NoClusterFit",
            Some(
                Obstacle::LacksRoom { .. }
                | Obstacle::NoRoomForJob
                | Obstacle::NoRoomForGroup { .. },
            ) => UNSCHEDULABLE,
            Some(Obstacle::Outgrown { .. }) => OUTGROWN,
            Some(
                Obstacle::WorkDone { .. } | Obstacle::AtWork { .. } | Obstacle::NoTaker { .. },
            ) => WORK_UNDER_WAY,
            Some(Obstacle::Pinned { .. } | Obstacle::AwaitsData { .. }) => "Pinned",
            Some(Obstacle::Stranded { .. }) => "Stranded",
            Some(Obstacle::UnknownCluster { .. }) => "UnknownCluster",
            _ => SCHEDULER_ERROR,
        }
    }
}

/// Whether a `Scheduled` condition tells of a failure that more room may mend.
pub(crate) fn is_for_lack_of_room(Condition { reason, message, .. }: &Condition) -> bool {
    [UNSCHEDULABLE, OUTGROWN].contains(&reason.as_str())
        || reason == SCHEDULER_ERROR && message.contains(HAVE_ROOM)
}

impl From<Obstacle> for Failure {
    fn from(obstacle: Obstacle) -> Self {
        Self {
            attempts: vec![Attempt { term: None, obstacle, verdicts: Vec::new(), shortage: None }],
        }
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&abridge(&self.attempts, MAX_GROUPS_SHOWN, "; "))
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(term) = &self.term {
            write!(f, "group {}: ", term.escape_debug())?;
        }
        write!(f, "{}", self.obstacle)?;
        if self.verdicts.is_empty() {
            let is_fleet_empty = self.obstacle == Obstacle::NoFeasibleCluster;
            return if is_fleet_empty { f.write_str(" (there are none)") } else { Ok(()) };
        }
        // Clusters outside the policy's affinity explain the least, so they come last and are cut
        // first.
        let mut verdicts: Vec<&ClusterVerdict> = self.verdicts.iter().collect();
        verdicts.sort_by_cached_key(|verdict| match &verdict.standing {
            Fitness::Rejected(Rejection::OutsideAffinity) => (2, String::new()),
            standing @ Fitness::Feasible { .. } => (1, standing.to_string()),
            standing => (0, standing.to_string()),
        });
        let reasons: Vec<String> = (verdicts.chunk_by(|one, other| one.standing == other.standing))
            .filter_map(|alike| {
                let names: Vec<_> = alike.iter().map(|one| one.cluster.escape_debug()).collect();
                let names = abridge(&names, MAX_NAMES_SHOWN, ", ");
                Some(format!("{names}: {}", alike.first()?.standing))
            })
            .collect();
        write!(f, " ({})", abridge(&reasons, MAX_REASONS_SHOWN, "; "))
    }
}

impl fmt::Display for ClusterVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cluster, self.standing)
    }
}

impl fmt::Display for Fitness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Feasible { free: None, .. } => f.write_str("fits"),
            Self::Feasible { held, free: Some(free), limit } => {
                match held {
                    0 => write!(f, "room for {free}")?,
                    _ => write!(f, "holds {held} with room for {free} more")?,
                }
                limit.iter().try_for_each(|limit| write!(f, " {limit}"))
            }
            Self::Frozen { held, cause } => write!(f, "frozen at {held}, {cause}"),
            Self::Rejected(rejection) => rejection.fmt(f),
        }
    }
}

/// The first `most` items, and how many are left out.
pub(crate) fn abridge(items: &[impl fmt::Display], most: usize, separator: &str) -> String {
    let mut shown: Vec<String> = items.iter().take(most).map(ToString::to_string).collect();
    if items.len() > most {
        shown.push(format!("and {} more", items.len() - most));
    }
    shown.join(separator)
}

/// A binding's namespace and name.
pub(crate) fn holder_name(spec: &BindingSpec) -> String {
    let name = names::binding(&spec.resource.kind, &spec.resource.name);
    match spec.resource.namespace.as_str() {
        "" => name,
        namespace => format!("{namespace}/{name}"),
    }
}
