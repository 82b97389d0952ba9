//! Warnings about a Remedy that can never do what it seems to. None is refused.

use evenkeel_api::Remedy;

use super::{FieldPath, Objections};

pub(super) fn check(Remedy { spec, .. }: &Remedy, findings: &mut Objections) {
    if spec.cluster_affinity.as_ref().is_some_and(|it| it.cluster_names.is_empty()) {
        let note = "selects no cluster; leave it out to select all";
        findings.warn(FieldPath::new("spec.clusterAffinity"), note);
    }
    let at = FieldPath::new("spec.decisionMatches");
    let Some(matches) = &spec.decision_matches else { return };
    if matches.is_empty() {
        findings.warn(
            at.clone(),
            "an empty list never holds; leave it out to apply the actions always",
        );
    }
    for (at, decision) in at.items(matches) {
        let at = at.field("clusterConditionMatch");
        match &decision.cluster_condition_match {
            None => findings.warn(at, "is missing, so this never holds"),
            Some(test)
                if !["True", "False", "Unknown"].contains(&test.condition_status.as_str()) =>
            {
                findings.warn(at.field("conditionStatus"), "a condition is True, False or Unknown");
            }
            Some(_) => {}
        }
    }
}
