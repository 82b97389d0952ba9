//! ResourceBinding and ClusterResourceBinding.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{AnyObject, CheckedCondition, REASON_PATTERN, is_default};
use crate::{
    ClusterWeight, ConflictResolution, Failover, Health, Placement, PurgeMode, ReleaseStatus,
    Requirement, Resources, SuspendedClusters, Toleration,
};

/// Ties one of the hub's objects to the clusters that it is placed on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// The object, its policy's rules and its placement.
    pub spec: BindingSpec,
    /// How scheduling went, and what the members report.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: BindingStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingSpec {
    /// The object that is propagated.
    pub resource: ObjectReference,
    /// Also propagates what the object refers to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub propagate_deps: bool,
    /// What each replica needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica_requirements: Option<ReplicaRequirements>,
    /// The number of replicas that the object asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: i32,
    /// The parts of a workload that has several pod templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: Vec<Component>,
    /// The placement. During a move this is the destination.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Vec<TargetCluster>,
    /// The policy's placement rules.
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Option<Placement>,
    /// Clusters that the workload is being evicted from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub graceful_eviction_tasks: Vec<EvictionTask>,
    /// Bindings that depend on this object, which follows them to their clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub required_by: Vec<BindingSnapshot>,
    /// The scheduler that places the object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler_name: String,
    /// The policy's failover rules.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failover: Option<Failover>,
    /// What to do when a member already has an object of the same name that is not managed from here.
    #[serde(default)]
    pub conflict_resolution: ConflictResolution,
    /// Asks for a fresh placement, if it is later than status.lastScheduledTime.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reschedule_triggered_at: Option<Time>,
    /// Holds back scheduling or dispatching.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspension: Option<BindingSuspension>,
    /// Leaves the members' copies in place when the hub's object is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: Option<bool>,
    /// The order in which waiting bindings are scheduled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule_priority: Option<BindingPriority>,
    /// The groups that the workload is placed with or away from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload_affinity_groups: Option<WorkloadAffinityGroups>,
}

impl BindingSpec {
    pub fn is_workload(&self) -> bool {
        self.replicas > 0 || self.replica_requirements.is_some()
    }

    /// Whether it counts its pods, as replicas or as a job's components.
    pub fn counts_pods(&self) -> bool {
        self.is_workload() || !self.components.is_empty()
    }

    pub fn is_placed_on(&self, cluster: &str) -> bool {
        self.clusters.iter().any(|share| share.name == cluster)
    }

    /// Whether it is placed there, or something that depends on it is.
    pub fn is_wanted_on(&self, cluster: &str) -> bool {
        let mut parents = self.required_by.iter().flat_map(|parent| &parent.clusters);
        self.is_placed_on(cluster) || parents.any(|share| share.name == cluster)
    }
}

/// One of the hub's objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReference {
    /// The object's group and version.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The object's UID.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: String,
    /// The version of the object that the binding was made from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_version: String,
}

/// A cluster and its share of the replicas.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct TargetCluster {
    /// The cluster's name.
    pub name: String,
    /// The cluster's share.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: i32,
    /// Its share of each component, for a workload that has several pod templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: Vec<ComponentShare>,
}

impl TargetCluster {
    pub fn new(name: impl Into<String>, replicas: i32) -> Self {
        Self { name: name.into(), replicas, components: Vec::new() }
    }
}

/// The replicas of one component that a cluster runs.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct ComponentShare {
    /// The component's name.
    pub name: String,
    /// Its number of replicas there.
    pub replicas: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaRequirements {
    /// The nodes that a replica can run on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_claim: Option<NodeClaim>,
    /// The resources that a replica requests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_request: Resources,
    /// The replicas' namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The replicas' priority class.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority_class_name: String,
}

/// One pod template of a workload that has several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    /// The component's name, unique within the workload.
    #[schemars(length(max = 32))]
    pub name: String,
    /// The component's number of replicas.
    pub replicas: i32,
    /// What each of them needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica_requirements: Option<ComponentRequirements>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComponentRequirements {
    /// The nodes that a replica can run on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_claim: Option<NodeClaim>,
    /// The resources that a replica requests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_request: Resources,
    /// The replicas' priority class.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority_class_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeClaim {
    /// The pod's required node affinity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hard_node_affinity: Option<NodeSelector>,
    /// The pod's node selector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    /// The pod's tolerations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct NodeSelector {
    /// A node must match one of these.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct NodeSelectorTerm {
    /// Tests on the node's labels.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub match_expressions: Vec<Requirement>,
    /// Tests on the node's fields.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub match_fields: Vec<Requirement>,
}

/// An eviction from one cluster that has not finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EvictionTask {
    /// The cluster that is being left.
    pub from_cluster: String,
    /// When the old copy is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub purge_mode: Option<PurgeMode>,
    /// The share that the cluster had.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<i32>,
    /// Why, as one CamelCase word.
    #[schemars(length(min = 1, max = 32), pattern(REASON_PATTERN))]
    pub reason: String,
    /// Why, for people.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024))]
    pub message: String,
    /// Who asked for the eviction.
    pub producer: String,
    /// The longest wait for a replacement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace_period_seconds: Option<i32>,
    /// True keeps the old copy until this is set to false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suppress_deletion: Option<bool>,
    /// Labels that carry state to the replacement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserved_label_state: BTreeMap<String, String>,
    /// When the eviction began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub creation_timestamp: Option<Time>,
    /// The clusters that held the workload before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters_before_failover: Vec<String>,
}

/// Another binding and its placement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingSnapshot {
    /// The binding's namespace, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The binding's name.
    pub name: String,
    /// The binding's placement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Vec<TargetCluster>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingSuspension {
    /// Holds back changes from every cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatching: Option<bool>,
    /// Holds back changes from the named clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatching_on_clusters: Option<SuspendedClusters>,
    /// Keeps the scheduler away from this binding.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduling: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingPriority {
    /// Higher goes first.
    #[serde(default)]
    pub priority: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadAffinityGroups {
    /// The group to be placed with, as key=value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub affinity_group: String,
    /// The group to be placed away from, as key=value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub anti_affinity_group: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingStatus {
    /// The generation that was last scheduled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler_observed_generation: i64,
    /// The clusterAffinities group in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler_observing_affinity_name: String,
    /// When scheduling last succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_scheduled_time: Option<Time>,
    /// Scheduled, FullyApplied, Moving and RollingOut, and Reconciling or Stalled while one is true.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<CheckedCondition>")]
    pub conditions: Vec<Condition>,
    /// What each cluster reports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aggregated_status: Vec<AggregatedStatus>,
    /// How far the move under way has come.
    #[serde(default, skip_serializing_if = "is_default")]
    pub move_progress: Option<MoveProgress>,
    /// The latest revision, for a workload whose edits are released cluster by cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<Box<ReleaseStatus>>,
    /// How to divide the workload's traffic. They are never all 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub weights: Vec<ClusterWeight>,
}

/// What one cluster reports about its copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AggregatedStatus {
    /// The cluster's name.
    pub cluster_name: String,
    /// The copy's status.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "AnyObject")]
    pub status: Option<Value>,
    /// Whether the cluster has accepted the copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied: bool,
    /// Why it has not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied_message: String,
    /// Whether the copy is healthy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health: Option<Health>,
}

/// Tells a slow move from a stalled one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MoveProgress {
    /// How much of the move is left. A fall in it is progress.
    pub remaining: i64,
    /// When the move last made progress.
    pub last_progress_time: Time,
}
