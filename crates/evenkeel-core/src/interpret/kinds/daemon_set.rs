//! `apps` DaemonSet.

use evenkeel_api::{AggregatedStatus, Health};
use serde_json::Value;

use super::replicated::pod_report;
use super::{
    Counts, Dependency, KindRules, PodReport, Summing, Tally, healthy_if, pod_template, references,
    replicated, tally,
};
use crate::object::manifest::Section;

pub(super) const COUNTERS: [&str; 7] = [
    "currentNumberScheduled",
    "desiredNumberScheduled",
    "updatedNumberScheduled",
    "numberMisscheduled",
    "numberReady",
    "numberAvailable",
    "numberUnavailable",
];

pub(super) struct DaemonSet;

impl KindRules for DaemonSet {
    fn runs_pods(&self) -> bool {
        true
    }

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(template, pod_template::spec(template))
    }

    fn prune(&self, manifest: &mut Value) {
        Section::Annotations.remove(manifest, "deprecated.daemonset.template.generation");
    }

    fn reflect(&self, object: &Value) -> Option<Value> {
        Some(replicated::reflect(object, &COUNTERS))
    }

    fn health(&self, object: &Value) -> Health {
        // A status names its counters as a report does.
        let status = PodReport::read(&object["status"]);
        healthy_if(replicated::is_current(object) && covers_its_nodes(&status))
    }

    /// The whole copy is one replica. A copy that fits no node is healthy, but replaces nothing.
    fn counts(&self, reflected: &Value) -> Option<Counts> {
        let report = PodReport::read(reflected);
        let runs = report.number_available.or_zero() > 0;
        Some(Counts {
            desired: 1,
            pods: 1,
            available: (runs && covers_its_nodes(&report)).into(),
            observed: report.is_observed(),
            shrinks_blindly: runs,
            shrink_margin: 0,
        })
    }

    /// Always sums: they are compared with the sum of the nodes, so no member hides behind another.
    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        summing: Summing,
    ) -> Option<Value> {
        let mut summary = tally::summarize(template, members, &COUNTERS, Tally::Sum, true);
        // A member that has not reported yet has no nodes in the sums, so they could look complete.
        if members.iter().any(|member| pod_report(member).observed_generation.or_zero() == 0) {
            tally::reopen(&mut summary, template);
        }
        let looks_done = members.iter().all(|member| covers_its_nodes(&pod_report(member)));
        tally::show_release(&mut summary, template, summing.release, looks_done);
        tally::show_stall(&mut summary, summing);
        Some(summary.finish())
    }
}

fn covers_its_nodes(report: &PodReport) -> bool {
    let updated = report.updated_number_scheduled.or_zero();
    updated >= report.desired_number_scheduled.or_zero()
        && report.number_available.or_zero() >= updated
}
