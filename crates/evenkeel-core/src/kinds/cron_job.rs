//! `batch` CronJob.

use serde_json::Value;

use super::{Dependency, KindRules, references};
use crate::manifest::at;

pub(super) struct CronJob;

impl KindRules for CronJob {
    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(
            template,
            at(template, &["spec", "jobTemplate", "spec", "template", "spec"]),
        )
    }
}
