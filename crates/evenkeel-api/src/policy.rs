//! PropagationPolicy and ClusterPropagationPolicy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;
use crate::{Placement, ResourceSelector};

/// The scheduler that a policy names unless it says otherwise.
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// Says which of the hub's objects go to which clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// What to propagate, and where.
    pub spec: PolicySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicySpec {
    /// The objects to propagate.
    #[schemars(length(min = 1))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// Deprecated in favour of propagateDeps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub association: bool,
    /// Also propagates what the objects refer to, such as ConfigMaps and Secrets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub propagate_deps: bool,
    /// Where the objects go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// Among policies that select the same unclaimed object, the highest wins.
    #[serde(default)]
    pub priority: i32,
    /// Whether this policy may take an object from one of lower priority.
    #[serde(default)]
    pub preemption: Preemption,
    /// Override policies that must exist before anything is propagated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependent_overrides: Vec<String>,
    /// The scheduler that places the objects. It cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = DEFAULT_SCHEDULER))]
    pub scheduler_name: String,
    /// What to do when the application or its cluster fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failover: Option<Failover>,
    /// What to do when a member already has an object of the same name that is not managed from here.
    #[serde(default)]
    pub conflict_resolution: ConflictResolution,
    /// Lazy defers edits of this policy until the object itself next changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub activation_preference: Option<ActivationPreference>,
    /// Holds back changes from some or all clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspension: Option<Suspension>,
    /// Leaves the members' copies in place when the hub's object is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: Option<bool>,
    /// The order in which waiting workloads are scheduled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule_priority: Option<SchedulePriority>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Preemption {
    Always,
    #[default]
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConflictResolution {
    #[default]
    Abort,
    Overwrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ActivationPreference {
    Lazy,
}

/// Holds back changes from members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suspension {
    /// Holds back changes from every cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatching: Option<bool>,
    /// Holds back changes from the named clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatching_on_clusters: Option<SuspendedClusters>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SuspendedClusters {
    /// The clusters that get no changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_names: Vec<String>,
}

/// Takes a scheduling priority from a priority class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SchedulePriority {
    /// The kind of priority class.
    pub priority_class_source: PriorityClassSource,
    /// The class's name.
    pub priority_class_name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassSource {
    #[default]
    KubePriorityClass,
}

/// What to do about failures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failover {
    /// Moves a workload that stays unhealthy on a cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub application: Option<ApplicationFailover>,
    /// How a workload leaves a cluster that has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<ClusterFailover>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationFailover {
    /// When a workload counts as failed.
    pub decision_conditions: DecisionConditions,
    /// When the failed copy is deleted: Directly, Gracefully (once it is replaced) or Never.
    #[serde(default)]
    pub purge_mode: PurgeMode,
    /// The longest wait for a replacement when the purge is graceful. Defaults to 600.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace_period_seconds: Option<i32>,
    /// State to carry over to the replacement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state_preservation: Option<StatePreservation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFailover {
    /// When the old copy is deleted: Directly, or Gracefully (once it is replaced).
    #[serde(default)]
    #[schemars(extend("enum" = ["Directly", "Gracefully"]))]
    pub purge_mode: PurgeMode,
    /// State to carry over to the replacement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state_preservation: Option<StatePreservation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecisionConditions {
    /// How long a workload may be unhealthy.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = 300))]
    pub toleration_seconds: Option<i32>,
}

/// When an evicted copy is deleted. Immediately and Graciously are old names for Directly and Gracefully.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PurgeMode {
    Directly,
    #[default]
    Gracefully,
    Never,
    Immediately,
    Graciously,
}

impl PurgeMode {
    /// Whether the old copy stays until it is replaced.
    pub fn is_graceful(self) -> bool {
        matches!(self, Self::Gracefully | Self::Graciously)
    }

    /// Whether the old copy goes before the new one starts.
    pub fn is_direct(self) -> bool {
        matches!(self, Self::Directly | Self::Immediately)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatePreservation {
    /// The values to carry over.
    pub rules: Vec<StatePreservationRule>,
}

/// Copies a value from the old copy's status to a label of the new one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatePreservationRule {
    /// The label to set.
    pub alias_label_name: String,
    /// A JSONPath template over the status.
    pub json_path: String,
}
