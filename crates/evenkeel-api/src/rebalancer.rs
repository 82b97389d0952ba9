//! WorkloadRebalancer: a request to place workloads afresh.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TargetCluster;
use crate::schema::{CheckedCondition, is_default};

/// Places workloads afresh and moves them there without losing a ready replica.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRebalancer {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// What to rebalance, and how fast.
    pub spec: RebalancerSpec,
    /// How far each workload has come.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: RebalancerStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalancerSpec {
    /// The workloads to rebalance.
    #[schemars(length(min = 1))]
    pub workloads: Vec<WorkloadReference>,
    /// Deletes this object so long after it has finished. Absent means never.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ttl_seconds_after_finished: Option<i32>,
    /// Limits on how much moves at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pacing: Pacing,
}

/// A workload on the hub. The order of the fields is the order of a rebalancer's results.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadReference {
    /// The workload's group and version.
    pub api_version: String,
    /// The workload's kind.
    pub kind: String,
    /// The workload's namespace, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The workload's name.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pacing {
    /// The most workloads that move at once. Defaults to 50.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub max_concurrent: Option<i32>,
    /// The most extra replicas per workload, as a number or a percentage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_surge: Option<IntOrString>,
    /// The most replicas per workload that may go before they are replaced, as a number or a percentage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_unavailable: Option<IntOrString>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalancerStatus {
    /// One entry per workload, sorted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_workloads: Vec<ObservedWorkload>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// When the last workload got its result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finish_time: Option<Time>,
    /// Complete and Failed, and Reconciling or Stalled while one is true.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<CheckedCondition>")]
    pub conditions: Vec<Condition>,
}

/// How far one workload has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObservedWorkload {
    /// The workload.
    pub workload: WorkloadReference,
    /// Absent until the workload is at its destination or has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Option<RebalanceResult>,
    /// Why it failed or waits, as one CamelCase word.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// What happened, or what it waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The placement before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Vec<TargetCluster>,
    /// The placement after.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: Vec<TargetCluster>,
    /// The generation of this rebalancer that asked for the workload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requested_generation: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum RebalanceResult {
    Successful,
    Failed,
}
