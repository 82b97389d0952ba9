//! The rules of OverridePolicy and ClusterOverridePolicy.

use evenkeel_api::{FieldOverrider, Operator, OverridePolicy, Overriders};

use super::{FieldPath, Objections, placement, policy, syntax};
use crate::object::secrecy;

/// Kubernetes' limit on the annotations of one object.
const ANNOTATION_BYTES: usize = 256 << 10;

pub(super) fn check(policy: &OverridePolicy, findings: &mut Objections) {
    let spec = &policy.spec;
    let at = FieldPath::new("spec");
    let has_rules = !spec.override_rules.is_empty();
    if let Some(target) = &spec.target_cluster {
        placement::check_affinity(target, &at.field("targetCluster"), findings);
        if has_rules {
            let detail = "overrideRules and targetCluster can't co-exist";
            findings.invalid(at.field("targetCluster"), target, detail);
        }
    }
    if has_rules {
        // Karmada overlooks a fieldOverrider here, so files that have one must still apply.
        let others = Overriders { field_overrider: Vec::new(), ..spec.overriders.clone() };
        if others != Overriders::default() {
            let detail = "overrideRules and overriders can't co-exist";
            findings.invalid(at.field("overriders"), &spec.overriders, detail);
        }
    }
    for (at, rule) in at.field("overrideRules").items(&spec.override_rules) {
        if let Some(target) = &rule.target_cluster {
            placement::check_affinity(target, &at.field("targetCluster"), findings);
        }
        check_overriders(&rule.overriders, at.field("overriders"), findings);
    }
    let names_secrets = spec.resource_selectors.iter().any(|it| it.kind == "Secret");
    if names_secrets && policy.metadata.namespace.is_some() && secrecy::sets_content(policy) {
        let detail =
            "holds a Secret's value, so the role view can read no override while this is stored";
        findings.warn(at, detail);
    }
    policy::check_selectors(&policy.metadata, &spec.resource_selectors, findings);
}

fn check_overriders(overriders: &Overriders, at: FieldPath, findings: &mut Objections) {
    for (at, change) in at.field("annotationsOverrider").items(&overriders.annotations_overrider) {
        for key in change.value.keys() {
            findings.spelling(at.field("value"), key, syntax::annotation_key);
        }
        let size: usize = change.value.iter().map(|(key, value)| key.len() + value.len()).sum();
        if size > ANNOTATION_BYTES {
            let detail = format!("may not be more than {ANNOTATION_BYTES} bytes");
            findings.forbidden(at.field("value"), &detail);
        }
    }
    for (at, change) in at.field("labelsOverrider").items(&overriders.labels_overrider) {
        for (key, value) in &change.value {
            findings.spelling(at.field("value"), key, syntax::label_key);
            findings.spelling(at.field("value"), value, syntax::label_value);
        }
    }
    for (at, change) in at.field("imageOverrider").items(&overriders.image_overrider) {
        if let Some(predicate) = &change.predicate {
            findings.spelling(at.field("predicate.path"), &predicate.path, syntax::json_pointer);
        }
    }
    for (at, change) in at.field("fieldOverrider").items(&overriders.field_overrider) {
        check_field_overrider(change, at, findings);
    }
    for (at, change) in at.field("plaintext").items(&overriders.plaintext) {
        // Karmada stores such a path, so it is not refused.
        if let Err(expected) = syntax::json_pointer(&change.path) {
            findings.warn(at.field("path"), &format!("cannot be applied: {expected}"));
        }
    }
}

fn check_field_overrider(change: &FieldOverrider, at: FieldPath, findings: &mut Objections) {
    match (change.json.is_empty(), change.yaml.is_empty()) {
        (true, true) => {
            findings.required(at.clone(), "FieldOverrider must have either JSON or YAML set");
        }
        (false, false) => {
            let detail = "FieldOverrider has both YAML and JSON set. Only one is allowed";
            findings.invalid(at.clone(), change, detail);
        }
        _ => {}
    }
    findings.spelling(at.field("fieldPath"), &change.field_path, syntax::json_pointer);
    let steps = at.field("json").items(&change.json).chain(at.field("yaml").items(&change.yaml));
    for (at, step) in steps {
        findings.spelling(at.field("subPath"), &step.sub_path, syntax::json_pointer);
        let detail = match (step.operator, &step.value) {
            (Operator::Add | Operator::Replace, None) => {
                "value is required for add or replace operation"
            }
            (Operator::Remove, Some(_)) => "value is not allowed for remove operation",
            _ => continue,
        };
        findings.invalid(at.field("value"), &step.value, detail);
    }
}
