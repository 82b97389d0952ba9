//! Pod.

use serde_json::Value;

use super::{Dependency, KindRules, references};

pub(super) struct Pod;

impl KindRules for Pod {
    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(template, &template["spec"])
    }
}
