//! The pods that an object is made of.

use std::borrow::Cow;

use evenkeel_api::{Component, ComponentRequirements, Quantity};
use serde_json::{Value, json};

use super::paths::text;
use crate::interpret::kinds::{items, pod_template};
use crate::object::manifest;

/// The longest name that a binding's schema allows a component.
const NAME_BYTES: usize = 32;

/// Some pods that are alike.
pub(super) struct Shape<'a> {
    pub(super) name: Cow<'a, str>,
    pub(super) replicas: i32,
    pub(super) pod_spec: Cow<'a, Value>,
}

impl<'a> Shape<'a> {
    /// From what has a pod template in its field `template`.
    pub(super) fn of(name: impl Into<Cow<'a, str>>, replicas: i32, holder: &'a Value) -> Self {
        let pod_spec = Cow::Borrowed(manifest::at(holder, &["template", "spec"]));
        Self { name: name.into(), replicas, pod_spec }
    }
}

/// Each gets a name that the binding accepts, and that no other has.
pub(super) fn components(shapes: &[Shape]) -> Vec<Component> {
    let mut taken = std::collections::BTreeSet::new();
    let component = |(position, shape): (usize, &Shape)| {
        let mut name = shape.name.to_string();
        if name.len() > NAME_BYTES || !taken.insert(name.clone()) {
            let suffix = format!("-{position}");
            name.truncate(name.floor_char_boundary(NAME_BYTES - suffix.len()));
            name.push_str(&suffix);
        }
        let needs = pod_template::requirements(&shape.pod_spec).unwrap_or_default();
        let needs = ComponentRequirements {
            node_claim: needs.node_claim,
            resource_request: needs.resource_request,
            priority_class_name: text(&shape.pod_spec, "priorityClassName").into(),
        };
        let replica_requirements = Some(needs).filter(|it| *it != ComponentRequirements::default());
        Component { name, replicas: shape.replicas, replica_requirements }
    };
    shapes.iter().enumerate().map(component).collect()
}

/// Lays `upper` over a pod spec, as operators do with a role's own template. Lists add up.
pub(super) fn overlay(pod_spec: &mut Value, upper: &Value) {
    for (field, value) in upper.as_object().into_iter().flatten().filter(|it| !it.1.is_null()) {
        let mut merged = pod_spec[field].clone();
        match value {
            Value::Array(more) => merged = items(&merged).chain(more).cloned().collect(),
            _ => json_patch::merge(&mut merged, value),
        }
        manifest::set(pod_spec, &[field], merged);
    }
}

/// Adds the container that an operator sizes itself, and empties the resources that a template gave
/// it under its `name`.
pub(super) fn size_main_container(pod_spec: &mut Value, name: &str, resources: &Value) {
    let containers = pod_spec.get_mut("containers").and_then(Value::as_array_mut);
    for container in containers.into_iter().flatten() {
        if container["name"] == name {
            manifest::remove(container, &["resources"]);
        }
    }
    overlay(pod_spec, &json!({"containers": [{"resources": resources}]}));
}

/// An amount of memory as the JVM's tools write it, in bytes: `2048m` is 2 GiB. A bare number counts
/// in `unit`. Kubernetes' own `2Gi` is taken too.
pub(super) fn jvm_bytes(written: &Value, unit: i64) -> Option<i64> {
    let written = written.as_str().map_or_else(|| written.to_string(), str::to_ascii_lowercase);
    let number = written.trim_end_matches(|it: char| it.is_ascii_alphabetic() || it == ' ');
    let suffix = match written.get(number.len()..)?.trim().chars().next() {
        None => return Some(number.trim().parse::<Quantity>().ok()?.scaled(unit).units()),
        Some('b') => String::new(),
        Some(prefix) => format!("{}i", prefix.to_ascii_uppercase()),
    };
    Some(format!("{}{suffix}", number.trim()).parse::<Quantity>().ok()?.units())
}

pub(super) const MEBIBYTE: i64 = 1 << 20;

pub(super) fn memory(bytes: i64) -> Value {
    if bytes % MEBIBYTE == 0 { format!("{}Mi", bytes / MEBIBYTE) } else { bytes.to_string() }.into()
}
