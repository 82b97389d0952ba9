//! What a binding's status says of its workload's release, and of its traffic.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;

/// The workload's latest revision, and how far it has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseStatus {
    /// The latest revision: a number under a RolloutPolicy, and otherwise a digest.
    pub revision: String,
    /// The generation of the workload that this describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template_generation: i64,
    /// The RolloutPolicy, if there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: String,
    /// The policy's stages, until the release is complete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stages: Vec<StageStatus>,
    /// Each cluster's part. Absent once every cluster has the latest revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Vec<ClusterRelease>,
    /// What the release waits to find in the binding's annotation evenkeel.io/approved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaited_approval: String,
    /// Present while the deadline runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Option<ReleaseProgress>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StageStatus {
    /// The stage's name.
    pub name: String,
    /// How far it has come.
    pub state: StageState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StageState {
    Passed,
    Current,
    Pending,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRelease {
    /// The cluster's name.
    pub name: String,
    /// Its stage, under a RolloutPolicy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: String,
    /// The revision that it has been given.
    pub revision: String,
    /// How it stands with the latest revision.
    pub state: CopyState,
    /// What it waits for, or how far it has come.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CopyState {
    Waiting,
    Skipped,
    Updating,
    Failing,
    Healthy,
}

/// Tells a slow release from one that has failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseProgress {
    /// The most that has been done in this stage. A rise in it is progress.
    pub done: i64,
    /// When the release last made progress.
    pub last_progress_time: Time,
}

/// One cluster's part of a workload's traffic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterWeight {
    /// The cluster's name.
    pub name: String,
    /// Its available replicas, as far as it is to keep them.
    pub weight: i32,
}
