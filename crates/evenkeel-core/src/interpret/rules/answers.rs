//! What each operation's script must return. Anything else is its failure.

use std::collections::BTreeSet;

use evenkeel_api::{Component, Health};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Demand;
use crate::interpret::kinds::Dependency;
use crate::object::manifest::Identity;

type Answer<T> = Result<T, String>;

/// As a binding's schema has it.
const LONGEST_COMPONENT_NAME: usize = 32;
const MOST_COMPONENTS: usize = 256;

pub(super) fn demand([replicas, requirements]: [Value; 2]) -> Answer<Demand> {
    let count = replicas.as_f64().ok_or_else(|| unexpected(&replicas, "a number"))?;
    if !(0.0..=f64::from(i32::MAX)).contains(&count) {
        return Err(format!("it returned {replicas} replicas"));
    }
    let requirements =
        if requirements.is_null() { None } else { Some(typed(fields(requirements)?)?) };
    Ok(Demand { replicas: count as i32, requirements, components: Vec::new() })
}

/// Only what a binding can store.
pub(super) fn components(answer: Value) -> Answer<Vec<Component>> {
    let list: Vec<Component> = if answer.is_null() { Vec::new() } else { list(answer)? };
    if list.len() > MOST_COMPONENTS {
        return Err(format!("it returned more than {MOST_COMPONENTS} components"));
    }
    let mut names = BTreeSet::new();
    for (position, Component { name, replicas, .. }) in (1..).zip(&list) {
        if !(1..=LONGEST_COMPONENT_NAME).contains(&name.chars().count()) {
            return Err(format!(
                "component {position} needs a name of at most {LONGEST_COMPONENT_NAME} characters"
            ));
        }
        if !names.insert(name) {
            return Err(format!("two components are named {name}"));
        }
        if *replicas < 0 {
            return Err(format!("component {name} has {replicas} replicas"));
        }
    }
    Ok(list)
}

/// A script may edit an object, but not turn it into another, which nothing would ever remove.
pub(super) fn same_object(answer: Value, given: &Value) -> Answer<Value> {
    let answer = fields(answer)?;
    if Identity::of(&answer) != Identity::of(given) {
        return Err("it returned another apiVersion, kind, namespace or name".into());
    }
    Ok(answer)
}

pub(super) fn dependencies(answer: Value) -> Answer<Vec<Dependency>> {
    let list: Vec<Dependency> = list(answer)?;
    for (position, dependency) in (1..).zip(&list) {
        if dependency.api_version.is_empty() || dependency.kind.is_empty() {
            return Err(format!("dependency {position} needs an apiVersion and a kind"));
        }
        if dependency.name.is_empty() && dependency.label_selector.is_none() {
            return Err(format!("dependency {position} needs a name or a labelSelector"));
        }
    }
    Ok(list)
}

pub(super) fn health(answer: &Value) -> Answer<Health> {
    let healthy = answer.as_bool().ok_or_else(|| unexpected(answer, "true or false"))?;
    Ok(if healthy { Health::Healthy } else { Health::Unhealthy })
}

pub(super) fn status(answer: Value) -> Answer<Option<Value>> {
    let mut object = fields(answer)?;
    if object.get("kind").is_none() {
        return Err("it must return the whole object, with the status in it".into());
    }
    object.get_mut("status").map(|status| fields(status.take())).transpose()
}

pub(super) fn fields(answer: Value) -> Answer<Value> {
    if answer.is_object() { Ok(answer) } else { Err(unexpected(&answer, "a table of fields")) }
}

fn list<T: DeserializeOwned>(answer: Value) -> Answer<Vec<T>> {
    match answer {
        Value::Object(fields) if fields.is_empty() => Ok(Vec::new()),
        Value::Array(_) => typed(answer),
        _ => Err(unexpected(&answer, "a list")),
    }
}

fn typed<T: DeserializeOwned>(answer: Value) -> Answer<T> {
    serde_path_to_error::deserialize(answer).map_err(|error| format!("in its answer, {error}"))
}

fn unexpected(answer: &Value, expected: &str) -> String {
    let got = match answer {
        Value::Null => "nil",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a table of fields",
    };
    format!("it returned {got}, not {expected}")
}
