//! FederatedHPA: one autoscaler for a workload in all of its members.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{CheckedCondition, is_default};
use crate::{MetricSpec, MetricStatus, NamespacedReference, Quantity};

/// Sets a workload's count on the hub from the metrics of its pods in every member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FederatedHpa {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// What to scale, and by what. The fields are those of a HorizontalPodAutoscaler.
    pub spec: FederatedHpaSpec,
    /// What it last measured and decided.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: FederatedHpaStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FederatedHpaSpec {
    /// The workload. Its kind must have the scale subresource.
    pub scale_target_ref: NamespacedReference,
    /// The least count, for each cluster if the workload is Duplicated. Defaults to 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_replicas: Option<i32>,
    /// The greatest count, for each cluster if the workload is Duplicated.
    pub max_replicas: i32,
    /// Each proposes a count, and the highest is taken. Defaults to 80% of the requested CPU.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metrics: Vec<MetricSpec>,
    /// How soon and how fast the count may change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub behavior: Option<ScalingBehavior>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalingBehavior {
    /// By default the count may double, or rise by 4, every 15 seconds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scale_up: Option<ScalingRules>,
    /// By default the count falls to the highest proposal of the last 5 minutes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scale_down: Option<ScalingRules>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalingRules {
    /// The count changes only as far as every proposal of so many seconds agrees. At most 3600.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stabilization_window_seconds: Option<i32>,
    /// Max takes the policy that allows the most, Min the one that allows the least, and Disabled
    /// allows nothing. Defaults to Max.
    #[serde(default, skip_serializing_if = "is_default")]
    pub select_policy: Option<String>,
    /// Limits on the change within a period.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub policies: Vec<ScalingPolicy>,
    /// How far a metric may be from its target with no change, such as 0.05 for 5%.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Quantity")]
    pub tolerance: Option<Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalingPolicy {
    /// Pods or Percent.
    pub r#type: String,
    /// The most by which the count may change in the period.
    pub value: i32,
    /// The period. At most 1800.
    pub period_seconds: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FederatedHpaStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// When it last changed the count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_scale_time: Option<Time>,
    /// The count that it last found on the hub.
    #[serde(default, skip_serializing_if = "is_default")]
    pub current_replicas: i32,
    /// The count that it last left there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub desired_replicas: i32,
    /// The latest value of each metric that could be read.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub current_metrics: Vec<MetricStatus>,
    /// AbleToScale, ScalingActive, ScalingLimited and MetricsComplete.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<CheckedCondition>")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
