//! Cluster: one member of the fleet.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;
use crate::{NodeClasses, NodePool, Quantity, QuotaRoom, Resources, Taint};

/// A member cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// How to reach the cluster, and what may run on it.
    pub spec: ClusterSpec,
    /// The cluster's health, APIs and capacity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: ClusterStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The UID of the cluster's kube-system namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: String,
    /// Push if the hub connects to the cluster; Pull if an agent there connects to the hub.
    pub sync_mode: SyncMode,
    /// The URL of the cluster's API server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_endpoint: String,
    /// The hub Secret with the cluster's token and caBundle.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<SecretReference>,
    /// Not used: proxied requests go with the token of secretRef, as the caller.
    #[serde(default, skip_serializing_if = "is_default")]
    pub impersonator_secret_ref: Option<SecretReference>,
    /// Connects without checking the cluster's certificate.
    #[serde(rename = "insecureSkipTLSVerification", default, skip_serializing_if = "is_default")]
    pub insecure_skip_tls_verification: bool,
    /// An http, https or socks5 proxy to connect through.
    #[serde(rename = "proxyURL", default, skip_serializing_if = "is_default")]
    pub proxy_url: String,
    /// Headers to send to the proxy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proxy_header: BTreeMap<String, String>,
    /// The cluster's cloud provider.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: String,
    /// The cluster's region.
    #[serde(default, skip_serializing_if = "is_default")]
    pub region: String,
    /// Deprecated in favour of zones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zone: String,
    /// The zones that the cluster spans.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zones: Vec<String>,
    /// Keep away the workloads that do not tolerate them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// Grades by which nodes are counted, according to their free resources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_models: Vec<ResourceModel>,
    /// Nodes that the cluster adds on demand. They count as room before they exist.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16))]
    pub node_pools: Vec<NodePool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SyncMode {
    #[default]
    Push,
    Pull,
}

/// A Secret on the hub.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretReference {
    /// The Secret's namespace.
    pub namespace: String,
    /// The Secret's name.
    pub name: String,
}

/// One grade of node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceModel {
    /// The grade's number. Higher grades have more free resources.
    pub grade: i32,
    /// The free amounts that put a node in this grade.
    pub ranges: Vec<ResourceRange>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRange {
    /// The resource's name.
    pub name: String,
    /// The lower bound, included.
    pub min: Quantity,
    /// The upper bound, not included.
    pub max: Quantity,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The version of the cluster's API server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubernetes_version: String,
    /// The APIs that the cluster serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_enablements: Vec<ApiEnablement>,
    /// Ready and CompleteAPIEnablements.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The cluster's nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_summary: Option<NodeSummary>,
    /// The cluster's capacity and its use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_summary: Option<ResourceSummary>,
    /// What the nodes have free, and which pods they take.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_classes: Option<NodeClasses>,
    /// What the ResourceQuotas have left for pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quotas: Vec<QuotaRoom>,
    /// Actions that Remedy objects ask for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remedy_actions: Vec<String>,
}

/// The kinds that are served in one group and version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiEnablement {
    /// The group and version.
    pub group_version: String,
    /// The kinds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<EnabledResource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnabledResource {
    /// The plural name.
    pub name: String,
    /// The kind.
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSummary {
    /// The number of nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub total_num: i32,
    /// The number of ready nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_num: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSummary {
    /// What all nodes offer to pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocatable: Resources,
    /// What pods that wait for a node request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocating: Resources,
    /// What pods on nodes request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocated: Resources,
    /// The number of nodes in each grade of spec.resourceModels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocatable_modelings: Vec<GradeCount>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GradeCount {
    /// The grade.
    pub grade: i32,
    /// The number of nodes in it.
    pub count: i32,
}
