//! Selectors, taints and tolerations, shaped as in Kubernetes, with its field order and without an `Option` on every field.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;

/// Selects objects by label. Every part must hold; an empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LabelSelector {
    /// Labels that must have exactly these values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_labels: BTreeMap<String, String>,
    /// Further tests on labels.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub match_expressions: Vec<Requirement>,
}

/// One test on a label or a field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Requirement {
    /// The label or field to test.
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist; on nodes also Gt or Lt.
    pub operator: String,
    /// The values to compare with.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Vec<String>,
}

/// Selects clusters by provider, region or zone, with In or NotIn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldSelector {
    /// Tests that must all hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_expressions: Vec<Requirement>,
}

/// Selects the hub's objects of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSelector {
    /// The objects' group and version.
    pub api_version: String,
    /// The objects' kind.
    pub kind: String,
    /// The objects' namespace. A namespaced policy can select only in its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// One object's name. When it is set, labelSelector is ignored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Labels that the objects must have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: Option<LabelSelector>,
}

/// Keeps workloads off a cluster unless they tolerate it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    /// The taint's name.
    pub key: String,
    /// A value that tolerations can ask for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// What happens to workloads that do not tolerate it.
    pub effect: TaintEffect,
    /// When the taint was added.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_added: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoExecute,
    #[default]
    NoSchedule,
    PreferNoSchedule,
}

impl TaintEffect {
    /// The effect as a toleration names it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoExecute => "NoExecute",
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
        }
    }
}

/// Lets a workload ignore the taints that it matches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Toleration {
    /// The taint's key. Empty matches every key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
    /// Equal (the default) compares the value; Exists accepts any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub operator: String,
    /// The taint's value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// The taint's effect. Empty matches every effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effect: String,
    /// How long a NoExecute taint is tolerated. Absent means for ever.
    #[serde(default, skip_serializing_if = "is_default")]
    pub toleration_seconds: Option<i64>,
}
