//! FederatedResourceQuota: a namespace's budget across the members.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Resources;
use crate::schema::{CheckedCondition, is_default};

/// Limits what one namespace may use across all members, and in each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FederatedQuota {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// The limits.
    pub spec: QuotaSpec,
    /// What is in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: QuotaStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaSpec {
    /// The most that may be placed in all members together, by the keys of a ResourceQuota.
    pub overall: Resources,
    /// Each named member gets a ResourceQuota of this quota's name. Their sum may not pass overall.
    #[serde(default, skip_serializing_if = "is_default")]
    pub static_assignments: Vec<QuotaAssignment>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaAssignment {
    /// The member's name.
    pub cluster_name: String,
    /// The limits of its ResourceQuota.
    pub hard: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The limits across all members.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overall: Resources,
    /// How much of them is in use. A key of which none is used is left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overall_used: Resources,
    /// What the ResourceQuota in each assigned member reports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aggregated_status: Vec<MemberQuotaStatus>,
    /// Enforced, and Assigned if there are static assignments.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<CheckedCondition>")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberQuotaStatus {
    /// The member's name.
    pub cluster_name: String,
    /// The limits that the member enforces.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hard: Resources,
    /// What the member counts against them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub used: Resources,
}
