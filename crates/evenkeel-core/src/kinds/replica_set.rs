//! `apps` ReplicaSet.

use serde_json::Value;

use super::{Dependency, KindRules, references};
use crate::manifest::at;

pub(super) struct ReplicaSet;

impl KindRules for ReplicaSet {
    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(template, at(template, &["spec", "template", "spec"]))
    }
}
