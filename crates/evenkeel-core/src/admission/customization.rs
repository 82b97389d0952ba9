//! A customization's scripts, alone and beside those that the hub already has.

use evenkeel_api::Customization;
use serde_json::Value;

use super::{Denial, FieldPath, Objections, Warning, decode};
use crate::interpret::kinds;
use crate::interpret::rules::{Engine, Operation};
use crate::object::meta;

/// Judges a customization, given all that are `stored`. Its scripts are compiled but not run.
pub fn validate_customization(
    object: &Value,
    old: Option<&Value>,
    stored: &[Customization],
    engine: &dyn Engine,
) -> Result<Vec<Warning>, Denial> {
    if old.is_some_and(|old| old.get("spec") == object.get("spec")) {
        return Ok(Vec::new());
    }
    let new: Customization = decode(object)?;
    let is_sibling = |other: &&Customization| {
        other.spec.target == new.spec.target && other.metadata.name != new.metadata.name
    };
    let siblings: Vec<_> = stored.iter().filter(is_sibling).collect();
    for operation in Operation::ALL {
        let Some(script) = operation.script(&new.spec.customizations) else { continue };
        if operation != Operation::InterpretDependency
            && let Some(rival) = siblings.iter().find(|sibling| has(sibling, operation))
        {
            return Err(Denial::ScriptTaken(operation, meta::name(&rival.metadata).into()));
        }
        if let Err(mut error) = engine.check(script) {
            error.truncate(error.floor_char_boundary(crate::interpret::rules::MESSAGE_BYTES));
            return Err(Denial::ScriptInvalid(operation, error));
        }
    }
    warnings(&new, &siblings).verdict()
}

fn warnings(new: &Customization, siblings: &[&Customization]) -> Objections {
    let mut findings = Objections::default();
    let mut warn = |field, note| {
        findings.warn(FieldPath::new("spec.customizations").field(field), note);
    };
    let target = &new.spec.target;
    if has(new, Operation::InterpretReplica)
        && !kinds::named(&target.api_version, &target.kind).has_replicas()
    {
        let lacks = |operation| !siblings.iter().chain([&new]).any(|it| has(it, operation));
        if lacks(Operation::ReviseReplica) {
            warn("replicaRevision", "is missing, so each chosen cluster runs every replica");
        }
        if lacks(Operation::InterpretHealth) {
            warn("healthInterpretation", "is missing, so a move cannot wait for ready replicas");
        }
    }
    findings
}

fn has(customization: &Customization, operation: Operation) -> bool {
    operation.script(&customization.spec.customizations).is_some()
}
