//! The rules of CronFederatedHPA.

use std::collections::BTreeSet;

use evenkeel_api::{CronFederatedHpa, CronRule, Kind};

use super::federated_hpa::check_reference;
use super::{FieldPath, Objections};
use crate::rebalance::rebalance_policy::{InvalidSchedule, Schedule};
use crate::scale::cron::targets_autoscaler;

/// Enough for one in every hour of the week.
const MOST_RULES: usize = 200;
const LONGEST_SCHEDULE_BYTES: usize = 1000;

pub(super) fn check(CronFederatedHpa { spec, .. }: &CronFederatedHpa, findings: &mut Objections) {
    let (at, target) = (FieldPath::new("spec"), &spec.scale_target_ref);
    let (sets_bounds, autoscaler) = (targets_autoscaler(target), Kind::FederatedHpa.name());
    if sets_bounds && target.kind != autoscaler {
        return findings.unsupported(at.field("scaleTargetRef.kind"), &target.kind, &[autoscaler]);
    }
    check_reference(at.field("scaleTargetRef"), target, findings);
    if spec.rules.len() > MOST_RULES {
        return findings.too_many(at.field("rules"), spec.rules.len(), MOST_RULES);
    }
    let mut names = BTreeSet::new();
    for (at, rule) in at.field("rules").items(&spec.rules) {
        if !names.insert(&rule.name) {
            findings.duplicate(at.field("name"), &rule.name);
        }
        check_schedule(&at, rule, findings);
        if sets_bounds {
            check_bounds(&at, rule, findings);
        } else {
            check_count(&at, rule, findings);
        }
    }
}

fn check_schedule(at: &FieldPath, rule: &CronRule, findings: &mut Objections) {
    if rule.schedule.len() > LONGEST_SCHEDULE_BYTES {
        let detail = format!("may not be more than {LONGEST_SCHEDULE_BYTES} bytes");
        return findings.invalid(at.field("schedule"), &rule.schedule, &detail);
    }
    match Schedule::new(&rule.schedule, &rule.time_zone) {
        Ok(_) => {}
        Err(why @ InvalidSchedule::Zone) => {
            findings.invalid(at.field("timeZone"), &rule.time_zone, &why.to_string());
        }
        // Karmada takes it, and some park a rule in this way.
        Err(why @ InvalidSchedule::Never) => findings.warn(at.field("schedule"), &why.to_string()),
        Err(why) => findings.invalid(at.field("schedule"), &rule.schedule, &why.to_string()),
    }
}

fn check_bounds(at: &FieldPath, rule: &CronRule, findings: &mut Objections) {
    let (least, most) = (rule.target_min_replicas, rule.target_max_replicas);
    if least.or(most).is_none() {
        let detail = "a FederatedHPA needs targetMinReplicas or targetMaxReplicas";
        findings.required(at.field("targetMaxReplicas"), detail);
    }
    for (field, bound) in [("targetMinReplicas", least), ("targetMaxReplicas", most)] {
        if bound.is_some_and(|bound| bound < 1) {
            findings.invalid(at.field(field), bound, "must be greater than 0");
        }
    }
    if least.zip(most).is_some_and(|(least, most)| least > most) {
        findings.invalid(at.field("targetMinReplicas"), least, "must not exceed targetMaxReplicas");
    }
    if rule.target_replicas.is_some() {
        findings.warn(at.field("targetReplicas"), "has no effect on a FederatedHPA");
    }
}

fn check_count(at: &FieldPath, rule: &CronRule, findings: &mut Objections) {
    match rule.target_replicas {
        None => findings.required(at.field("targetReplicas"), "a workload needs it"),
        Some(count @ ..0) => {
            findings.invalid(at.field("targetReplicas"), count, "must not be negative")
        }
        Some(_) => {}
    }
    let bounds = [
        ("targetMinReplicas", rule.target_min_replicas),
        ("targetMaxReplicas", rule.target_max_replicas),
    ];
    for (field, _) in bounds.into_iter().filter(|(_, bound)| bound.is_some()) {
        findings.warn(at.field(field), "has an effect only on a FederatedHPA");
    }
}
