//! Remedy: actions that a cluster's conditions call for.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;

/// The action that steers traffic away from a cluster.
pub const TRAFFIC_CONTROL: &str = "TrafficControl";

/// Lists actions in the status.remedyActions of each cluster whose conditions call for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Remedy {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// Which actions, for which clusters, and when.
    pub spec: RemedySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemedySpec {
    /// The clusters that it governs. Absent means all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_affinity: Option<RemedyClusters>,
    /// The actions apply while any of these holds. Absent means always, and an empty list never.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decision_matches: Option<Vec<RemedyMatch>>,
    /// TrafficControl sets the cluster's traffic weights to 0. Any other is only listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub actions: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemedyClusters {
    /// The clusters' names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemedyMatch {
    /// A test on one of the cluster's conditions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_condition_match: Option<RemedyTest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemedyTest {
    /// The type of one of the cluster's conditions. If it is absent, the test fails.
    pub condition_type: String,
    /// Equal or NotEqual.
    pub operator: RemedyOperator,
    /// True, False or Unknown.
    pub condition_status: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RemedyOperator {
    Equal,
    NotEqual,
}
