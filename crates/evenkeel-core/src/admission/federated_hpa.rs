//! The defaults and rules of FederatedHPA, which are a HorizontalPodAutoscaler's.

use evenkeel_api::keys::annotation::METRIC_AGGREGATION;
use evenkeel_api::{
    FederatedHpa, MetricIdentifier, MetricLevel, MetricSpec, MetricTarget, NamespacedReference,
    Quantity, ScalingRules,
};
use serde_json::{Map, Value, json};

use super::{FieldPath, Objections};
use crate::object::{meta, syntax};
use crate::scale::{Aggregation, Direction, LONGEST_PERIOD_SECONDS, Metric, default_metric};

/// Each is a request to every member in every period.
const MOST_METRICS: usize = 32;
const LONGEST_WINDOW_SECONDS: i32 = 3600;
/// Each type of metric, with the field that it uses.
const SOURCES: [(&str, &str); 5] = [
    ("ContainerResource", "containerResource"),
    ("External", "external"),
    ("Object", "object"),
    ("Pods", "pods"),
    ("Resource", "resource"),
];

pub(super) fn apply_defaults(object: &mut Value) {
    let Some(Value::Object(spec)) = object.get_mut("spec") else { return };
    fill(spec, "minReplicas", json!(1));
    if spec.get("metrics").is_none_or(|it| it.is_null() || *it == json!([])) {
        spec.insert("metrics".into(), json!([default_metric()]));
    }
    let Some(Value::Object(behavior)) = spec.get_mut("behavior") else { return };
    for (name, direction) in [("scaleUp", Direction::Up), ("scaleDown", Direction::Down)] {
        let Value::Object(rules) = fill(behavior, name, json!({})) else { continue };
        fill(rules, "selectPolicy", json!("Max"));
        fill(rules, "policies", json!(direction.default_policies()));
        // The other window's default is a flag of the control plane.
        if direction == Direction::Up {
            fill(rules, "stabilizationWindowSeconds", json!(0));
        }
    }
}

/// A 0 or an empty list is the user's own, and stays to be judged.
fn fill<'a>(fields: &'a mut Map<String, Value>, name: &str, default: Value) -> &'a mut Value {
    let value = fields.entry(name).or_insert(Value::Null);
    if value.is_null() {
        *value = default;
    }
    value
}

pub(super) fn check(FederatedHpa { spec, .. }: &FederatedHpa, findings: &mut Objections) {
    let at = FieldPath::new("spec");
    check_reference(at.field("scaleTargetRef"), &spec.scale_target_ref, findings);
    let (least, most) = (spec.min_replicas.unwrap_or(1), spec.max_replicas);
    if least < 1 {
        findings.invalid(at.field("minReplicas"), least, "must be greater than or equal to 1");
    }
    if most < 1 {
        findings.invalid(at.field("maxReplicas"), most, "must be greater than 0");
    } else if most < least {
        let detail = "must be greater than or equal to `minReplicas`";
        findings.invalid(at.field("maxReplicas"), most, detail);
    }
    if spec.metrics.len() > MOST_METRICS {
        findings.too_many(at.field("metrics"), spec.metrics.len(), MOST_METRICS);
    }
    for (at, metric) in at.field("metrics").items(&spec.metrics).take(MOST_METRICS) {
        check_metric(&at, metric, findings);
    }
    let behavior = spec.behavior.iter();
    let directions =
        behavior.flat_map(|it| [("scaleUp", &it.scale_up), ("scaleDown", &it.scale_down)]);
    for (name, rules) in directions {
        rules.iter().for_each(|it| check_rules(&at.field("behavior").field(name), it, findings));
    }
}

/// A misspelt name would leave a metric combined in the wrong way, with no sign of it.
pub(super) fn check_aggregation(autoscaler: &FederatedHpa, findings: &mut Objections) {
    let at = FieldPath::annotation(METRIC_AGGREGATION);
    let text = meta::annotation(&autoscaler.metadata, METRIC_AGGREGATION);
    let metrics: Vec<_> = autoscaler.spec.metrics.iter().filter_map(Metric::of).collect();
    let is_unknown = |name: &&str| metrics.iter().all(|it| it.whole_name() != Some(name));
    match Aggregation::chosen(&autoscaler.metadata).map(|it| it.into_keys().find(is_unknown)) {
        Ok(None) => {}
        Ok(Some(name)) => findings.invalid(at, name, "is not an Object or External metric here"),
        Err(detail) => findings.invalid(at, text, detail),
    }
}

pub(super) fn check_reference(
    at: FieldPath,
    object: &NamespacedReference,
    findings: &mut Objections,
) {
    check_segment(at.field("kind"), &object.kind, findings);
    check_segment(at.field("name"), &object.name, findings);
    let is_built_in = ["Deployment", "StatefulSet", "ReplicaSet"].contains(&object.kind.as_str());
    if object.api_version.is_empty() && is_built_in {
        findings.warn(at.field("apiVersion"), "is empty, which means v1; this kind is in apps/v1");
    }
}

/// The name becomes a part of a URL.
fn check_segment(at: FieldPath, name: &str, findings: &mut Objections) {
    if name.is_empty() {
        findings.required(at, "must not be empty");
    } else if matches!(name, "." | "..") || name.contains(['/', '%']) {
        findings.invalid(at, name, "may not be '.' or '..', or contain '/' or '%'");
    }
}

fn check_metric(at: &FieldPath, metric: &MetricSpec, findings: &mut Objections) {
    let Some((_, own)) = SOURCES.into_iter().find(|(name, _)| *name == metric.r#type) else {
        return findings.unsupported(at.field("type"), &metric.r#type, &SOURCES.map(|it| it.0));
    };
    let written = json!(metric);
    for (_, field) in SOURCES {
        match (field == own, written.get(field).is_some()) {
            (true, false) => findings
                .required(at.field(field), "must populate information for the given metric source"),
            (false, true) => {
                findings.forbidden(at.field(field), "must populate the given metric source only")
            }
            _ => {}
        }
    }
    let at = at.field(own);
    match (own, metric) {
        ("resource", MetricSpec { resource: Some(it), .. }) => {
            check_resource(&at, &it.name, &it.level.target, findings);
        }
        ("containerResource", MetricSpec { container_resource: Some(it), .. }) => {
            check_resource(&at, &it.name, &it.level.target, findings);
            if !it.name.is_empty() {
                findings.spelling(at.field("name"), &it.name, syntax::container_resource);
            }
            findings.spelling(at.field("container"), &it.container, syntax::dns_label);
        }
        ("pods", MetricSpec { pods: Some(it), .. }) => {
            check_custom(&at, &it.metric, &it.level.target, false, findings);
        }
        ("object", MetricSpec { object: Some(it), .. }) => {
            check_reference(at.field("describedObject"), &it.described_object, findings);
            check_custom(&at, &it.metric, &it.level.target, true, findings);
        }
        ("external", MetricSpec { external: Some(it), .. }) => {
            check_custom(&at, &it.metric, &it.level.target, true, findings);
        }
        _ => {}
    }
}

fn check_resource(at: &FieldPath, name: &str, target: &MetricTarget, findings: &mut Objections) {
    if name.is_empty() {
        findings.required(at.field("name"), "must specify a resource name");
    }
    let at = at.field("target");
    check_target(&at, target, findings);
    match (target.level.average_utilization, target.level.average_value) {
        (None, None) => findings.required(
            at.field("averageUtilization"),
            "must set either a target raw value or a target utilization",
        ),
        (Some(_), Some(_)) => findings.forbidden(
            at.field("averageValue"),
            "may not set both a target raw value and a target utilization",
        ),
        _ => {}
    }
}

fn check_custom(
    at: &FieldPath,
    metric: &MetricIdentifier,
    target: &MetricTarget,
    takes_value: bool,
    findings: &mut Objections,
) {
    check_segment(at.field("metric").field("name"), &metric.name, findings);
    let at = at.field("target");
    check_target(&at, target, findings);
    if target.level.average_value.is_none() && !(takes_value && target.level.value.is_some()) {
        let detail = if takes_value {
            "must set either a target value or averageValue"
        } else {
            "must specify a positive target averageValue"
        };
        findings.required(at.field("averageValue"), detail);
    }
}

fn check_target(at: &FieldPath, target: &MetricTarget, findings: &mut Objections) {
    if !["Utilization", "Value", "AverageValue"].contains(&target.r#type.as_str()) {
        let detail = "must be either Utilization, Value, or AverageValue";
        findings.invalid(at.field("type"), &target.r#type, detail);
    }
    let MetricLevel { value, average_value, average_utilization } = target.level;
    for (field, amount) in [("value", value), ("averageValue", average_value)] {
        if amount.is_some_and(|amount| amount <= Quantity::ZERO) {
            findings.invalid(at.field(field), amount, "must be positive");
        }
    }
    if average_utilization.is_some_and(|percent| percent < 1) {
        findings.invalid(
            at.field("averageUtilization"),
            average_utilization,
            "must be greater than 0",
        );
    }
}

fn check_rules(at: &FieldPath, rules: &ScalingRules, findings: &mut Objections) {
    const SELECTIONS: [&str; 3] = ["Disabled", "Max", "Min"];
    const POLICIES: [&str; 2] = ["Percent", "Pods"];
    let check_range = |findings: &mut Objections, at, value: i32, least, most| {
        if !(least..=most).contains(&value) {
            findings.invalid(at, value, &format!("must be from {least} to {most}"));
        }
    };
    if let Some(window) = rules.stabilization_window_seconds {
        check_range(
            findings,
            at.field("stabilizationWindowSeconds"),
            window,
            0,
            LONGEST_WINDOW_SECONDS,
        );
    }
    if let Some(selection) = rules.select_policy.as_deref().filter(|it| !SELECTIONS.contains(it)) {
        findings.unsupported(at.field("selectPolicy"), selection, &SELECTIONS);
    }
    if rules.tolerance.is_some_and(|tolerance| tolerance < Quantity::ZERO) {
        findings.invalid(at.field("tolerance"), rules.tolerance, "must not be negative");
    }
    if rules.policies.is_empty() {
        findings.required(at.field("policies"), "must specify at least one Policy");
    }
    for (at, policy) in at.field("policies").items(&rules.policies) {
        if !POLICIES.contains(&policy.r#type.as_str()) {
            findings.unsupported(at.field("type"), &policy.r#type, &POLICIES);
        }
        if policy.value < 1 {
            findings.invalid(at.field("value"), policy.value, "must be greater than zero");
        }
        check_range(
            findings,
            at.field("periodSeconds"),
            policy.period_seconds,
            1,
            LONGEST_PERIOD_SECONDS,
        );
    }
}
