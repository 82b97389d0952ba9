//! The rules of RolloutPolicy.

use std::collections::BTreeSet;

use evenkeel_api::{Budget, RolloutPolicy};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{FieldPath, Objections, placement, syntax};
use crate::rollout::stages::REMAINING;

pub(super) fn check(RolloutPolicy { spec, .. }: &RolloutPolicy, findings: &mut Objections) {
    check_amount(spec.max_unavailable.as_ref(), FieldPath::new("spec.maxUnavailable"), findings);
    let (mut names, mut has_all) = (BTreeSet::new(), false);
    for (at, stage) in FieldPath::new("spec.stages").items(&spec.stages) {
        if stage.name.is_empty() {
            findings.required(at.field("name"), "a stage is approved by its name");
        } else if stage.name == REMAINING && stage.clusters.is_some() {
            findings.invalid(
                at.field("name"),
                &stage.name,
                "is the name of the clusters that no stage selects",
            );
        } else if !names.insert(&stage.name) {
            findings.duplicate(at.field("name"), &stage.name);
        }
        findings.spelling(at.field("name"), &stage.name, syntax::label_value);
        if has_all {
            findings.forbidden(
                at.clone(),
                "an earlier stage has no `clusters`, and so takes all that are left",
            );
        }
        match &stage.clusters {
            Some(affinity) => placement::check_affinity(affinity, &at.field("clusters"), findings),
            None => has_all = true,
        }
        if check_amount(stage.max_concurrent.as_ref(), at.field("maxConcurrent"), findings)
            .is_some_and(Budget::is_zero)
        {
            findings.invalid(
                at.field("maxConcurrent"),
                &stage.max_concurrent,
                "may not be 0, because no cluster could start",
            );
        }
    }
}

fn check_amount(
    amount: Option<&IntOrString>,
    at: FieldPath,
    findings: &mut Objections,
) -> Option<Budget> {
    Budget::try_from(amount?)
        .inspect_err(|problem| findings.invalid(at, amount, &problem.to_string()))
        .ok()
}
