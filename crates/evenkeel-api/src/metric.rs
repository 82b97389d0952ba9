//! An autoscaler's metrics, shaped as in `autoscaling/v2`. Kubernetes' own types would not do: their
//! schema takes no quantity that is written as a number.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;
use crate::{LabelSelector, Quantity};

/// An object in the autoscaler's own namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespacedReference {
    /// The object's group and version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's name.
    pub name: String,
}

impl NamespacedReference {
    /// As in Kubernetes, none means the core group.
    pub fn api_version(&self) -> &str {
        if self.api_version.is_empty() { "v1" } else { &self.api_version }
    }
}

/// A metric with its target.
pub type MetricSpec = MetricOf<Targeted>;
/// A metric with its latest value.
pub type MetricStatus = MetricOf<Measured>;

/// One metric. Only the field that its type names is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricOf<Level> {
    /// Resource, ContainerResource, Pods, Object or External.
    pub r#type: String,
    /// The pods' use of CPU or memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<ResourceMetric<Level>>,
    /// The same for one container of each pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_resource: Option<ContainerMetric<Level>>,
    /// A custom metric of each pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<NamedMetric<Level>>,
    /// A custom metric of one object in each member. By default the members' values are summed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectMetric<Level>>,
    /// A metric of something outside the clusters. By default the highest member's value is taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<NamedMetric<Level>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceMetric<Level> {
    /// Such as cpu or memory.
    pub name: String,
    #[serde(flatten)]
    pub level: Level,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContainerMetric<Level> {
    /// Such as cpu or memory.
    pub name: String,
    /// The container's name.
    pub container: String,
    #[serde(flatten)]
    pub level: Level,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamedMetric<Level> {
    /// Which metric.
    pub metric: MetricIdentifier,
    #[serde(flatten)]
    pub level: Level,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectMetric<Level> {
    /// The object that the metric is about.
    pub described_object: NamespacedReference,
    /// Which metric.
    pub metric: MetricIdentifier,
    #[serde(flatten)]
    pub level: Level,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricIdentifier {
    /// The metric's name.
    pub name: String,
    /// Narrows it to the series with these labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Targeted {
    /// The level to keep the metric at.
    pub target: MetricTarget,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measured {
    /// Its latest level.
    pub current: MetricLevel,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricTarget {
    /// Utilization, Value or AverageValue.
    pub r#type: String,
    #[serde(flatten)]
    pub level: MetricLevel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricLevel {
    /// The metric's value as a whole.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Quantity")]
    pub value: Option<Quantity>,
    /// Its value for each pod.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Quantity")]
    pub average_value: Option<Quantity>,
    /// The pods' use of a resource, in percent of what they request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub average_utilization: Option<i32>,
}
