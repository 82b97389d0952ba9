//! Where a workload may run, and how its replicas are divided.
//!
//! The JSON of a placement is stored in an annotation, so fields keep Karmada's order.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;
use crate::{FieldSelector, LabelSelector, Toleration};

/// Rules for choosing clusters and dividing replicas among them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// The candidate clusters. With neither this nor clusterAffinities, all are candidates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_affinity: Option<ClusterAffinity>,
    /// Groups of candidate clusters, tried in order until one fits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_affinities: Vec<AffinityTerm>,
    /// Cluster taints that the workload accepts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_tolerations: Vec<Toleration>,
    /// Bounds on how many clusters, regions, zones or providers are used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spread_constraints: Vec<SpreadConstraint>,
    /// How replicas are shared out. Absent means a full copy on every cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica_scheduling: Option<ReplicaScheduling>,
    /// Places the workload with, or away from, other workloads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload_affinity: Option<WorkloadAffinity>,
}

/// A set of clusters. Every part that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterAffinity {
    /// Labels that a cluster must have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: Option<LabelSelector>,
    /// The providers, regions or zones that a cluster must be in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub field_selector: Option<FieldSelector>,
    /// The only clusters allowed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_names: Vec<String>,
    /// Clusters that are never allowed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
}

/// A named group of candidate clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AffinityTerm {
    /// The group's name, unique within the policy.
    #[schemars(length(min = 1, max = 32))]
    pub affinity_name: String,
    #[serde(flatten)]
    pub affinity: ClusterAffinity,
    /// Further groups, used in order for the replicas that this one has no room for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overflow_affinities: Vec<OverflowAffinity>,
}

/// A named group of clusters that takes the replicas for which earlier groups have no room.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverflowAffinity {
    /// The group's name, unique within its term.
    #[schemars(length(min = 1, max = 32))]
    pub affinity_name: String,
    #[serde(flatten)]
    pub affinity: ClusterAffinity,
}

/// Bounds the number of groups of clusters that a workload is spread over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpreadConstraint {
    /// The field to group clusters by. Defaults to cluster unless spreadByLabel is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spread_by_field: Option<SpreadField>,
    /// The label to group clusters by.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spread_by_label: String,
    /// The most groups to use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_groups: i64,
    /// The fewest groups to use. Defaults to 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_groups: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpreadField {
    Cluster,
    Region,
    Zone,
    Provider,
}

impl SpreadField {
    /// The field as a policy names it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::Region => "region",
            Self::Zone => "zone",
            Self::Provider => "provider",
        }
    }
}

/// How a workload's replicas are shared among the chosen clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaScheduling {
    /// Duplicated gives every cluster the full count; Divided splits it.
    #[serde(default)]
    pub replica_scheduling_type: SchedulingType,
    /// Aggregated uses as few clusters as possible; Weighted follows weightPreference.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica_division_preference: Option<DivisionPreference>,
    /// The weights for a Weighted division. Absent means equal weights.
    #[serde(default, skip_serializing_if = "is_default")]
    pub weight_preference: Option<WeightPreference>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SchedulingType {
    Duplicated,
    #[default]
    Divided,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DivisionPreference {
    Aggregated,
    Weighted,
}

/// The weights by which replicas are divided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WeightPreference {
    /// Fixed weights. Ignored when dynamicWeight is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub static_weight_list: Vec<StaticWeight>,
    /// Weighs each cluster by the replicas that it has room for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dynamic_weight: Option<DynamicWeight>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DynamicWeight {
    AvailableReplicas,
}

/// A fixed weight for some clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaticWeight {
    /// The clusters that each get this weight.
    pub target_cluster: ClusterAffinity,
    /// The weight, relative to the others.
    #[schemars(range(min = 1))]
    pub weight: i64,
}

/// Relates a workload's placement to that of others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadAffinity {
    /// Workloads of the same group go to the same clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub affinity: Option<WorkloadGroup>,
    /// Workloads of the same group go to different clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub anti_affinity: Option<WorkloadGroup>,
}

/// Groups workloads by a label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadGroup {
    /// The label whose value names a workload's group.
    pub group_by_label_key: String,
}
