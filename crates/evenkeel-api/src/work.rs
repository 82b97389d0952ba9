//! Work: what one member should hold for one object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{AnyObject, CheckedCondition, is_default};

/// Objects to apply to the member whose execution namespace holds this Work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// What to apply.
    pub spec: WorkSpec,
    /// What the member reports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: WorkStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkSpec {
    /// The objects to apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload: Workload,
    /// Holds back changes from the member.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend_dispatching: Option<bool>,
    /// Leaves the objects on the member when this Work is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    /// Whole Kubernetes objects.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<AnyObject>")]
    pub manifests: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkStatus {
    /// Applied says whether the member accepted the objects.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<CheckedCondition>")]
    pub conditions: Vec<Condition>,
    /// The state of each object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub manifest_statuses: Vec<ManifestStatus>,
}

/// The state of one object on the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManifestStatus {
    /// Which object this is.
    pub identifier: ResourceIdentifier,
    /// The object's status.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "AnyObject")]
    pub status: Option<Value>,
    /// Whether the object is healthy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health: Option<Health>,
    /// Digests of the object as the member stores it, and of each value that the member adjusted, so that these are not taken for drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceIdentifier {
    /// The object's index in spec.workload.manifests.
    pub ordinal: i64,
    /// The object's API group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: String,
    /// The object's API version.
    pub version: String,
    /// The object's kind.
    pub kind: String,
    /// The kind's plural name.
    pub resource: String,
    /// The object's namespace, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    Healthy,
    Unhealthy,
    #[default]
    Unknown,
}
