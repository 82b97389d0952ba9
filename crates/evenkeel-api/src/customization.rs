//! ResourceInterpreterCustomization: Lua scripts that say how a kind is to be handled.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;

/// Replaces some of the rules for one kind with Lua scripts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Customization {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// The kind, and its scripts.
    pub spec: CustomizationSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CustomizationSpec {
    /// The kind that the scripts are for.
    pub target: CustomizationTarget,
    /// One script for each rule that is replaced.
    pub customizations: Scripts,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomizationTarget {
    /// The group and version. Other versions of the kind are not affected.
    pub api_version: String,
    /// The kind.
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scripts {
    /// Retain(desired, observed) returns the object to write over a member's copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retention: Option<Script>,
    /// GetReplicas(object) returns the number of replicas, and what each of them needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica_resource: Option<Script>,
    /// GetComponents(object) returns the parts of a workload with several pod templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub component_resource: Option<Script>,
    /// ReviseReplica(object, replicas) returns the object with one cluster's share of the replicas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica_revision: Option<Script>,
    /// ReflectStatus(observed) returns what is reported of a member's copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status_reflection: Option<Script>,
    /// AggregateStatus(object, items) returns the object with the members' reports in its status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status_aggregation: Option<Script>,
    /// InterpretHealth(observed) returns whether a member's copy is fully up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_interpretation: Option<Script>,
    /// GetDependencies(object) returns the objects that it cannot run without.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependency_interpretation: Option<Script>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Script {
    /// Lua 5.1 that defines the function.
    pub lua_script: String,
}
