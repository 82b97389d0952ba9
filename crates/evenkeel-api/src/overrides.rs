//! OverridePolicy and ClusterOverridePolicy.
//!
//! The JSON of the overriders is stored in an annotation, so fields keep Karmada's order.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::schema::{AnyValue, is_default};
use crate::{ClusterAffinity, ResourceSelector};

/// Changes objects on their way to particular clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverridePolicy {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// What to change, and where.
    pub spec: OverrideSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideSpec {
    /// The objects to change. Empty means all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_selectors: Vec<ResourceSelector>,
    /// The changes, applied in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub override_rules: Vec<OverrideRule>,
    /// Deprecated in favour of overrideRules.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_cluster: Option<ClusterAffinity>,
    /// Deprecated in favour of overrideRules.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overriders: Overriders,
}

/// Changes for some clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideRule {
    /// The clusters that get the changes. Absent means all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_cluster: Option<ClusterAffinity>,
    /// The changes.
    pub overriders: Overriders,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overriders {
    /// JSON patch operations on the object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plaintext: Vec<PlaintextOverrider>,
    /// Changes to container images.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_overrider: Vec<ImageOverrider>,
    /// Changes to a container's command.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command_overrider: Vec<CommandOverrider>,
    /// Changes to a container's arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args_overrider: Vec<CommandOverrider>,
    /// Changes to the object's labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels_overrider: Vec<MetadataOverrider>,
    /// Changes to the object's annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations_overrider: Vec<MetadataOverrider>,
    /// Changes inside a string field that holds JSON or YAML.
    #[serde(default, skip_serializing_if = "is_default")]
    pub field_overrider: Vec<FieldOverrider>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operator {
    #[default]
    Add,
    Remove,
    Replace,
}

/// One JSON patch operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlaintextOverrider {
    /// A JSON pointer to the field.
    pub path: String,
    /// What to do to the field.
    pub operator: Operator,
    /// The new value, for add and replace.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "present")]
    #[schemars(with = "AnyValue", extend("nullable" = true))]
    pub value: Option<Value>,
}

/// Reads `null` as a value, where `Option` would take it for an absent field.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// Changes one part of an image reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageOverrider {
    /// The image to change. Absent means every container of a built-in workload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub predicate: Option<ImagePredicate>,
    /// The part to change.
    pub component: ImageComponent,
    /// Whether to append to, remove or replace the part.
    pub operator: Operator,
    /// The text, for add and replace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImagePredicate {
    /// A JSON pointer to the image field.
    pub path: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ImageComponent {
    #[default]
    Registry,
    Repository,
    Tag,
}

/// Adds words to, or removes them from, a container's command or arguments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandOverrider {
    /// The container to change.
    pub container_name: String,
    /// Whether to append or remove the words.
    pub operator: ListOperator,
    /// The words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ListOperator {
    #[default]
    Add,
    Remove,
}

/// Changes labels or annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetadataOverrider {
    /// What to do to each key.
    pub operator: Operator,
    /// The keys and their values.
    pub value: BTreeMap<String, String>,
}

/// Patches a document that is held in a string field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldOverrider {
    /// A JSON pointer to the string field.
    pub field_path: String,
    /// Operations on a JSON document.
    #[serde(default, skip_serializing_if = "is_default")]
    pub json: Vec<FieldOperation>,
    /// Operations on a YAML document.
    #[serde(default, skip_serializing_if = "is_default")]
    pub yaml: Vec<FieldOperation>,
}

/// One patch operation within an embedded document.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldOperation {
    /// A JSON pointer within the document.
    pub sub_path: String,
    /// What to do there.
    pub operator: Operator,
    /// The new value, for add and replace.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "AnyValue")]
    pub value: Option<Value>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_null_value_differs_from_an_absent_one() {
        for (source, value) in [
            (json!({"path": "/a", "operator": "add", "value": null}), Some(Value::Null)),
            (json!({"path": "/a", "operator": "remove"}), None),
        ] {
            let overrider = PlaintextOverrider::deserialize(&source).unwrap();
            assert_eq!(overrider.value, value);
            assert_eq!(serde_json::to_value(overrider).unwrap(), source);
        }
    }
}
