//! `batch` Job.

use serde_json::Value;

use super::{Dependency, KindRules, references};
use crate::manifest::at;

pub(super) struct Job;

impl KindRules for Job {
    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(template, at(template, &["spec", "template", "spec"]))
    }
}
