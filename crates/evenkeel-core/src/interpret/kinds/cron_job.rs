//! `batch` CronJob. Every cluster that has a copy runs the schedule.

use evenkeel_api::AggregatedStatus;
use serde_json::Value;

use super::summary::{Summary, report, times};
use super::{Dependency, KindRules, Summing, items, pod_template, references};
use crate::object::manifest::{self, Identity, at};

const ADVANCED: (&str, &str) = ("apps.kruise.io", "AdvancedCronJob");

pub(super) struct CronJob;

impl KindRules for CronJob {
    fn runs_pods(&self) -> bool {
        true
    }

    fn pod<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        object.pointer("/spec/jobTemplate/spec/template")
    }

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(template, pod_template::spec(at(template, &["spec", "jobTemplate"])))
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        _: Summing,
    ) -> Option<Value> {
        let mut summary = Summary::of(template);
        let active = members.iter().flat_map(|member| items(&report(member)["active"]));
        summary.set("active", active.cloned().collect::<Value>());
        for field in ["lastScheduleTime", "lastSuccessfulTime"] {
            let earlier = at(template, &["status", field]).as_str();
            summary.set(field, times(members, field).max().max(earlier));
        }
        Some(summary.finish())
    }
}

/// OpenKruise's AdvancedCronJob is moved and removed as a CronJob is.
pub(crate) fn is_one(api_version: &str, kind: &str) -> bool {
    [("batch", "CronJob"), ADVANCED].contains(&(manifest::group(api_version), kind))
}

/// The field that keeps it from starting runs.
fn switch(object: &Value) -> [&'static str; 2] {
    let Identity { api_version, kind, .. } = Identity::of(object);
    ["spec", if (manifest::group(api_version), kind) == ADVANCED { "paused" } else { "suspend" }]
}

pub(crate) fn is_suspended(object: &Value) -> bool {
    at(object, &switch(object)) == true
}

pub(crate) fn suspend(manifest: &mut Value) {
    manifest::set(manifest, &switch(manifest), true.into());
}
