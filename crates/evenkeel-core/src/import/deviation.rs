//! The override that makes a member's version from the template. It must still mean the same after the
//! template is edited, and hide no edit of a field that it does not set.

use std::collections::BTreeSet;

use evenkeel_api::{Operator, PlaintextOverrider};
use serde_json::{Value, json};

use crate::interpret::kinds::items;
use crate::object::manifest::Section;

/// The parts that are compared entry by entry, even with a version that has none.
#[derive(Clone, Copy, PartialEq)]
enum Collection {
    Annotations,
    Containers,
    InitContainers,
}

impl Collection {
    fn at(path: &str) -> Option<Self> {
        let ends = [
            ("/metadata/annotations", Self::Annotations),
            ("/containers", Self::Containers),
            ("/initContainers", Self::InitContainers),
        ];
        ends.into_iter().find(|(end, _)| path.ends_with(end)).map(|(_, it)| it)
    }
}

/// Takes from the template the annotations and containers that a version lacks. An override that
/// removed them would fail once the template had lost them too.
pub(super) fn keep_shared(path: &str, template: &mut Value, versions: &[&Value]) {
    let is_shared = |container: &Value| versions.iter().all(|it| namesake(container, it).is_some());
    match (Collection::at(path), template) {
        (Some(Collection::Annotations), Value::Object(fields)) => {
            fields.retain(|key, _| versions.iter().all(|it| it.get(key).is_some()));
        }
        // A pod needs one.
        (Some(Collection::Containers), Value::Array(list)) if !list.iter().any(is_shared) => {}
        (Some(_), Value::Array(list)) => list.retain(is_shared),
        (_, Value::Object(fields)) => fields.retain(|key, field| {
            let (path, was_empty) = (below(path, key), is_empty(field));
            keep_shared(&path, field, &Vec::from_iter(versions.iter().map(|it| &it[key])));
            was_empty || Collection::at(&path).is_none() || !is_empty(field)
        }),
        _ => {}
    }
}

pub(super) fn overriders(template: &Value, version: &Value) -> Vec<PlaintextOverrider> {
    // On the hub a template gains labels and annotations, so an override must not take a map as a whole.
    let [template, version] = [template, version].map(|object| {
        let mut object = object.clone();
        Section::ensure_both(&mut object);
        object
    });
    let mut steps = Vec::new();
    compare(String::new(), &template, &version, &mut steps);
    steps
}

/// Any other list than one of containers is set as a whole, since its entries may shift.
fn compare(path: String, ours: &Value, theirs: &Value, steps: &mut Vec<PlaintextOverrider>) {
    let (operator, value) = match (Collection::at(&path), ours, theirs) {
        _ if ours == theirs => return,
        (_, Value::Object(fields), Value::Object(others)) => {
            for key in BTreeSet::from_iter(fields.keys().chain(others.keys())) {
                compare(below(&path, key), &ours[key], &theirs[key], steps);
            }
            return;
        }
        (Some(Collection::Annotations), Value::Null, Value::Object(_)) => {
            return compare(path, &json!({}), theirs, steps);
        }
        (Some(Collection::InitContainers), Value::Null, Value::Array(_))
        | (Some(_), Value::Array(_), Value::Array(_))
            if only_gains(ours, theirs) =>
        {
            return compare_containers(&path, ours, theirs, steps);
        }
        (_, _, Value::Null) => (Operator::Remove, None),
        (_, Value::Null, _) => (Operator::Add, Some(theirs.clone())),
        _ => (Operator::Replace, Some(theirs.clone())),
    };
    steps.push(PlaintextOverrider { path, operator, value });
}

/// By name, since `kubectl patch` puts a new container first.
fn compare_containers(
    path: &str,
    ours: &Value,
    theirs: &Value,
    steps: &mut Vec<PlaintextOverrider>,
) {
    let place =
        |container: &Value| below(path, &format!("name={}", name(container).unwrap_or_default()));
    for (at, other) in items(theirs).enumerate() {
        if let Some(own) = namesake(other, ours) {
            compare(place(own), own, other, steps);
        } else {
            let next = items(theirs).skip(at).find_map(|it| namesake(it, ours));
            compare(next.map_or_else(|| below(path, "-"), place), &Value::Null, other, steps);
        }
    }
}

/// Whether `theirs` has each of our containers, in our order.
fn only_gains(ours: &Value, theirs: &Value) -> bool {
    let mut rest = items(theirs);
    items(ours).all(|own| name(own).is_some() && rest.any(|it| name(it) == name(own)))
}

fn namesake<'a>(container: &Value, among: &'a Value) -> Option<&'a Value> {
    items(among).find(|it| name(it) == name(container))
}

fn name(container: &Value) -> Option<&str> {
    container.get("name")?.as_str()
}

fn is_empty(value: &Value) -> bool {
    *value == json!({}) || *value == json!([])
}

fn below(path: &str, key: &str) -> String {
    format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"))
}
