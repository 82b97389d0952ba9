//! The keys that differ between a ResourceBinding and a ClusterResourceBinding.

use evenkeel_api::ObjectMeta;
use evenkeel_api::keys::{annotation, finalizer, label};

use crate::object::meta;

/// The label, annotation and finalizer keys for a binding of one scope.
pub struct ScopeKeys {
    pub id_label: &'static str,
    pub name_annotation: &'static str,
    pub finalizer: &'static str,
}

impl ScopeKeys {
    pub fn of(binding: &ObjectMeta) -> Self {
        if meta::namespace(binding).is_empty() {
            Self {
                id_label: label::CLUSTER_BINDING_ID,
                name_annotation: annotation::CLUSTER_BINDING_NAME,
                finalizer: finalizer::CLUSTER_BINDING,
            }
        } else {
            Self {
                id_label: label::BINDING_ID,
                name_annotation: annotation::BINDING_NAME,
                finalizer: finalizer::BINDING,
            }
        }
    }
}
