//! Whether an object keeps data on volumes, which stay in their cluster.

use serde_json::Value;

use crate::object::manifest::{self, Identity};

/// Custom kinds embed pod and claim templates under the same names, at any depth.
pub(crate) fn has_claims(object: &Value) -> bool {
    fn within(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(within),
            Value::Object(fields) => fields.iter().any(|(name, value)| match name.as_str() {
                // An ephemeral volume's claim is deleted with its pod, and a CRD's schema only
                // describes claims. Neither holds data that a move would leave behind.
                "ephemeral" | "openAPIV3Schema" => false,
                "persistentVolumeClaim" | "volumeClaimTemplate" | "volumeClaim" => {
                    value.is_object()
                }
                "volumeClaimName" => value.is_string(),
                "volumeClaimTemplates" => value.get(0).is_some(),
                _ => within(value),
            }),
            _ => false,
        }
    }
    within(&object["spec"])
        || manifest::is_custom(Identity::of(object).api_version) && asks_for_disks(&object["spec"])
}

/// Whether a custom resource asks its operator to make claims, by one of the common field names.
fn asks_for_disks(spec: &Value) -> bool {
    match spec {
        Value::Array(items) => items.iter().any(asks_for_disks),
        Value::Object(fields) => fields.iter().any(|(name, value)| match name.as_str() {
            "ephemeral" => false,
            "storageClass" | "storageClassName" => value.is_string(),
            "storage" | "volume" | "persistence"
                if value["size"].is_string() || value["storage"].is_string() =>
            {
                true
            }
            _ => asks_for_disks(value),
        }),
        _ => false,
    }
}
