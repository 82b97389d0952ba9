//! A kind's rules as they are in force: the built-in ones, and the scripts that replace some.

mod answers;
mod operation;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{
    AggregatedStatus, Component, Condition, Customization, Health, ReplicaRequirements, condition,
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub use self::operation::Operation;
use crate::interpret::kinds::{self, Dependency, KindRules, Summing};
use crate::object::{meta, secrecy};

/// A condition that a binding or a Work has, as `False`, only while a script fails for it.
const INTERPRETED: &str = "Interpreted";
/// The reason of that condition, and of the events about it.
pub const SCRIPT_FAILED: &str = "ScriptFailed";
/// How much of a script's error is shown.
pub(crate) const MESSAGE_BYTES: usize = 300;
/// A script that has failed for an object is run again this often, and on any change.
pub const RERUN_AFTER: Duration = Duration::from_secs(30);

/// What runs scripts.
pub trait Engine: Sync {
    /// Compiles a script without running it.
    fn check(&self, script: &str) -> Result<(), String>;

    /// The first two values that the operation's function returns. An empty table is `{}`.
    fn run(
        &self,
        operation: Operation,
        script: &str,
        arguments: &[&Value],
    ) -> Result<[Value; 2], String>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} of the customization {customization} failed: {cause}", operation.function())]
pub struct ScriptError {
    pub operation: Operation,
    pub customization: String,
    pub cause: String,
}

/// How many replicas an object asks for, and what each needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    pub replicas: i32,
    pub requirements: Option<ReplicaRequirements>,
    /// The shapes of pod of an object that has several. Their names are unique.
    pub components: Vec<Component>,
}

/// The rules in force for one kind. Each method runs a script if there is one, or else the built-in
/// rule.
#[derive(Clone)]
pub struct Rules {
    built_in: &'static dyn KindRules,
    /// In the order of their names.
    customizations: Vec<(Arc<Customization>, &'static dyn Engine)>,
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.customizations.iter().map(|(it, _)| meta::name(&it.metadata));
        f.debug_list().entries(names).finish()
    }
}

impl Rules {
    /// The rules of an object's kind when nothing customizes it.
    pub fn of(object: &Value) -> Self {
        Self { built_in: kinds::of(object), customizations: Vec::new() }
    }

    /// Adds the scripts of a customization that targets this kind.
    #[must_use]
    pub fn with(mut self, customization: Arc<Customization>, engine: &'static dyn Engine) -> Self {
        self.customizations.push((customization, engine));
        self.customizations.sort_by(|(a, _), (b, _)| a.metadata.name.cmp(&b.metadata.name));
        self
    }

    /// The kind's built-in rules, for the questions that no script can answer.
    pub(crate) fn built_in(&self) -> &'static dyn KindRules {
        self.built_in
    }

    /// The text of the script that replaces an operation.
    pub fn source(&self, operation: Operation) -> Option<&str> {
        self.script(operation).map(|script| script.source)
    }

    pub fn demand(&self, object: &Value) -> Result<Demand, ScriptError> {
        let counted = self.count(object)?;
        let components = match self.script(Operation::InterpretComponent) {
            Some(script) => script.ask(&[object], |[list, _]| answers::components(list))?,
            None => self.built_in.components(object),
        };
        Ok(Demand { components, ..counted })
    }

    pub fn replicas(&self, object: &Value) -> Result<i32, ScriptError> {
        self.count(object).map(|demand| demand.replicas)
    }

    /// The demand without its components.
    fn count(&self, object: &Value) -> Result<Demand, ScriptError> {
        match self.script(Operation::InterpretReplica) {
            Some(script) => script.ask(&[object], answers::demand),
            None => Ok(Demand {
                replicas: self.built_in.replicas(object).unwrap_or(0),
                requirements: self.built_in.requirements(object),
                components: Vec::new(),
            }),
        }
    }

    /// Gives a manifest one cluster's share of the replicas.
    pub fn resize(&self, manifest: &mut Value, replicas: i32) -> Result<(), ScriptError> {
        if let Some(script) = self.script(Operation::ReviseReplica) {
            let read = |[revised, _]: [Value; 2]| answers::same_object(revised, manifest);
            *manifest = script.ask(&[manifest, &replicas.into()], read)?;
        } else if self.built_in.has_replicas() {
            self.built_in.resize(manifest, replicas);
        }
        Ok(())
    }

    /// What the object cannot run without. Several scripts add up, and one failure fails them all.
    pub fn dependencies(&self, template: &Value) -> Result<Vec<Dependency>, ScriptError> {
        let mut scripts = self.scripts(Operation::InterpretDependency).peekable();
        if scripts.peek().is_none() {
            return Ok(self.built_in.dependencies(template));
        }
        let mut all = Vec::new();
        for script in scripts {
            all.extend(script.ask(&[template], |[list, _]| answers::dependencies(list))?);
        }
        all.sort_by_cached_key(|dependency| json!(dependency).to_string());
        all.dedup();
        Ok(all)
    }

    /// Carries over to `desired` what the member owns in its `existing` object.
    pub fn retain(&self, desired: &mut Value, existing: &Value) -> Result<(), ScriptError> {
        if let Some(script) = self.script(Operation::Retain) {
            let read = |[retained, _]: [Value; 2]| answers::same_object(retained, desired);
            *desired = script.ask(&[desired, existing], read)?;
        } else {
            self.built_in.retain(desired, existing);
        }
        Ok(())
    }

    /// The part of a member's object that is reported to the hub.
    pub fn reflect(&self, object: &Value) -> Result<Option<Value>, ScriptError> {
        match self.script(Operation::InterpretStatus) {
            Some(script) => script.ask(&[object], |[status, _]| answers::fields(status)).map(Some),
            None => Ok(self.built_in.reflect(object)),
        }
    }

    /// A script's "healthy" is believed only of a status that was made for the present spec.
    pub fn health(&self, object: &Value) -> Result<Health, ScriptError> {
        let health = match self.script(Operation::InterpretHealth) {
            Some(script) => script.ask(&[object], |[verdict, _]| answers::health(&verdict))?,
            None if self.script(Operation::InterpretReplica).is_some() => {
                self.built_in.health(object)
            }
            None => return Ok(self.built_in.health(object)),
        };
        Ok(if health == Health::Healthy && is_behind(object) { Health::Unknown } else { health })
    }

    /// The template's next status. `None` leaves it alone.
    pub fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        summing: Summing,
    ) -> Result<Option<Value>, ScriptError> {
        let Some(script) = self.script(Operation::AggregateStatus) else {
            return Ok(self.built_in.aggregate(template, members, summing));
        };
        // Scripts are written to expect nil, not an empty list, before any member has a copy.
        let members = if members.is_empty() { Value::Null } else { json!(members) };
        script.ask(&[template, &members], |[object, _]| answers::status(object))
    }

    /// Admission allows one script for an operation. Should two get past it, the last name wins.
    fn script(&self, operation: Operation) -> Option<Script<'_>> {
        self.scripts(operation).last()
    }

    fn scripts(&self, operation: Operation) -> impl Iterator<Item = Script<'_>> {
        self.customizations.iter().filter_map(move |(owner, engine)| {
            let source = operation.script(&owner.spec.customizations)?;
            Some(Script { operation, source, owner, engine: *engine })
        })
    }
}

struct Script<'a> {
    operation: Operation,
    source: &'a str,
    owner: &'a Customization,
    engine: &'static dyn Engine,
}

impl Script<'_> {
    fn ask<T>(
        &self,
        arguments: &[&Value],
        read: impl FnOnce([Value; 2]) -> Result<T, String>,
    ) -> Result<T, ScriptError> {
        let Self { operation, source, owner, engine } = *self;
        engine.run(operation, source, arguments).and_then(read).map_err(|cause| ScriptError {
            operation,
            customization: meta::name(&owner.metadata).into(),
            cause: secrecy::redact(&cause, arguments, MESSAGE_BYTES),
        })
    }
}

/// Whether the object's controller says that it has yet to see the present spec.
pub(crate) fn is_behind(object: &Value) -> bool {
    let observed = |part: &Value| {
        let generation = part.get("observedGeneration")?;
        generation.as_i64().or_else(|| generation.as_str()?.parse().ok())
    };
    let status = &object["status"];
    let by_conditions = || status["conditions"].as_array()?.iter().filter_map(observed).max();
    let seen = observed(status).or_else(by_conditions);
    let generation = object.pointer("/metadata/generation").and_then(Value::as_i64);
    seen.zip(generation).is_some_and(|(seen, now)| seen < now)
}

/// Shows a script's failure among `conditions`, or that there is none any more.
pub fn report(conditions: &mut Vec<Condition>, failure: Option<&str>, now: Timestamp) {
    match failure {
        Some(message) => {
            condition::set(conditions, INTERPRETED, false, SCRIPT_FAILED, message, now)
        }
        None => condition::remove(conditions, INTERPRETED),
    }
}

/// The failure that [`report`] has shown.
pub fn failure(conditions: &[Condition]) -> Option<&str> {
    condition::find(conditions, INTERPRETED).map(|failed| failed.message.as_str())
}
