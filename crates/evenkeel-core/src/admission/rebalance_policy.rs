//! The rules of RebalancePolicy.

use evenkeel_api::RebalancePolicy;

use super::{FieldPath, Objections, policy, rebalancer};
use crate::rebalance::rebalance_policy::{InvalidSchedule, Schedule};

pub(super) fn check(
    RebalancePolicy { metadata, spec, .. }: &RebalancePolicy,
    findings: &mut Objections,
) {
    policy::check_selectors(metadata, &spec.resource_selectors, findings);
    rebalancer::check_pacing(&spec.pacing, findings);

    let triggers = &spec.triggers;
    let at = FieldPath::new("spec.triggers");
    match Schedule::of(triggers) {
        Ok(Some(_)) => {}
        Ok(None) if !triggers.time_zone.is_empty() => {
            findings.required(at.field("schedule"), "timeZone is set");
        }
        Ok(None) if triggers.cluster_recovered || triggers.cluster_joined => {}
        Ok(None) => findings.required(at, "set clusterRecovered, clusterJoined or schedule"),
        Err(why @ InvalidSchedule::Zone) => {
            findings.invalid(at.field("timeZone"), &triggers.time_zone, &why.to_string());
        }
        Err(why) => findings.invalid(at.field("schedule"), &triggers.schedule, &why.to_string()),
    }
}
