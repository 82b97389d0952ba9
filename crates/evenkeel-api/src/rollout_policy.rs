//! RolloutPolicy: the stages by which an edit of a workload reaches the fleet.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ClusterAffinity;
use crate::schema::is_default;

/// Releases each edit of a workload stage by stage. A workload, or its propagation policy, chooses
/// it with the annotation evenkeel.io/rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicy {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// The stages, the budget, and what to do when a release fails.
    pub spec: RolloutPolicySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicySpec {
    /// In their order. A cluster is in the first that selects it, and the rest form a last stage.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 50))]
    pub stages: Vec<RolloutStage>,
    /// The replicas that may be unavailable over the whole fleet: a number, or a percentage rounded
    /// down. Defaults to the workload's own maxUnavailable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_unavailable: Option<IntOrString>,
    /// A release fails after this long without progress. Defaults to a Deployment's own, or 600.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub progress_deadline_seconds: Option<i32>,
    /// Pause leaves a failed release as it is. Rollback restores the last good revision.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// Replaces the pods when a ConfigMap or a Secret that they name has changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart_on_config_change: bool,
}

/// Some of the clusters, and the terms on which they get a new revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStage {
    /// The stage's name, unique within the policy.
    pub name: String,
    /// The stage's clusters. Absent means all that no earlier stage has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Option<ClusterAffinity>,
    /// How long its clusters must be healthy, without a break, before the next stage opens.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub soak_seconds: i32,
    /// Keeps the stage shut until it is approved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: bool,
    /// The clusters that may be updating at once: a number, or a percentage of the stage's, rounded
    /// down to no less than 1. Defaults to 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_concurrent: Option<IntOrString>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Pause,
    Rollback,
}
