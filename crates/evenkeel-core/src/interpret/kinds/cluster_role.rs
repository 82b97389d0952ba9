//! `rbac.authorization.k8s.io` ClusterRole.

use serde_json::Value;

use super::KindRules;
use crate::object::manifest;

pub(super) struct ClusterRole;

impl KindRules for ClusterRole {
    /// Each cluster fills in the rules of an aggregated role from its own roles.
    fn retain(&self, desired: &mut Value, existing: &Value) {
        if desired["aggregationRule"].is_object() {
            manifest::copy(existing, desired, &["rules"]);
        }
    }
}
