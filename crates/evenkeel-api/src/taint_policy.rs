//! ClusterTaintPolicy: taints that follow a cluster's conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;
use crate::{ClusterAffinity, TaintEffect};

/// Adds taints to clusters, and removes them, according to the clusters' conditions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaintPolicy {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// Which taints, on which clusters, and when.
    pub spec: TaintPolicySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaintPolicySpec {
    /// The clusters that it governs. Absent means all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_clusters: Option<ClusterAffinity>,
    /// The taints are added when all of these hold. An empty list never holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub add_on_conditions: Vec<ConditionTest>,
    /// The taints are removed when all of these hold, even if they are to be added too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove_on_conditions: Vec<ConditionTest>,
    /// The taints. They stay when the policy is deleted.
    #[schemars(length(min = 1))]
    pub taints: Vec<PolicyTaint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConditionTest {
    /// The type of one of the cluster's conditions, such as Ready. If it is absent, the test fails.
    pub condition_type: String,
    /// In or NotIn.
    pub operator: String,
    /// Any of True, False and Unknown.
    pub status_values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyTaint {
    /// The taint's name.
    pub key: String,
    /// A value that tolerations can ask for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// NoSchedule or NoExecute.
    pub effect: TaintEffect,
}
