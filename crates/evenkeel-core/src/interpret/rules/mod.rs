//! A kind's rules as they are in force. For each operation the first that exists answers: a
//! customization's script, a webhook, the kind's own rule, its `scale` subresource.

mod answers;
mod call;
mod definition;
mod error;
mod hook;
mod operation;
mod origin;
mod replacement;
mod scale;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{
    AggregatedStatus, Component, Condition, Customization, Health, ReplicaRequirements, condition,
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) use self::call::CONTEXT_VERSION;
pub use self::call::{Call, Caller, Reply};
pub use self::definition::{Definition, Definitions};
pub use self::error::{Fault, ScriptError};
pub(crate) use self::hook::{ANY, LONGEST_TIMEOUT_SECONDS};
pub use self::hook::{Address, Hook};
pub use self::operation::Operation;
pub use self::origin::{Origin, origins};
use self::replacement::{By, Replacement};
use self::scale::Scale;
pub(crate) use self::scale::Undivided;
pub use self::scale::note_pods;
pub(crate) use self::scale::{counts as counts_by_scale, last_resize as last_resize_by_scale};
use crate::interpret::kinds::{self, Dependency, KindRules, Summing, references};
use crate::object::manifest::Identity;
use crate::object::meta;

/// A condition that a binding or a Work has, as `False`, only while a script or a webhook fails
/// for it.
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

/// How many replicas an object asks for, and what each needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    pub replicas: i32,
    pub requirements: Option<ReplicaRequirements>,
    /// The shapes of pod of an object that has several. Their names are unique.
    pub components: Vec<Component>,
}

/// The rules in force for one object.
#[derive(Clone)]
pub struct Rules {
    built_in: &'static dyn KindRules,
    /// In the order of their names.
    customizations: Vec<(Arc<Customization>, &'static dyn Engine)>,
    /// The webhook that answers each operation, if any does.
    hooks: Vec<(Operation, Arc<Hook>)>,
    caller: Option<Arc<dyn Caller>>,
    scale: Option<Arc<Scale>>,
    /// That subresource does not divide this object, since it holds data.
    holds_data: bool,
    has_inline_status: bool,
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
        Self {
            built_in: kinds::of(object),
            customizations: Vec::new(),
            hooks: Vec::new(),
            caller: None,
            scale: None,
            holds_data: false,
            has_inline_status: false,
        }
        .scaled(object, Scale::noted_on(object))
    }

    /// For a template, which goes by its CRD and not by any note that it may carry.
    #[must_use]
    pub fn defined_by(self, template: &Value, definition: Definition) -> Self {
        let Definition { has_inline_status, scale } = definition;
        Self { has_inline_status, ..self }.scaled(template, scale).unless_it_holds_data(template)
    }

    /// Adds those of the `hooks` that are for the object's kind.
    #[must_use]
    pub fn with_hooks(
        mut self,
        object: &Value,
        hooks: impl IntoIterator<Item = Arc<Hook>>,
        caller: impl FnOnce() -> Arc<dyn Caller>,
    ) -> Self {
        let object = Identity::of(object);
        let hooks: Vec<_> = hooks.into_iter().filter(|hook| hook.is_for(object)).collect();
        let first = |operation| {
            let answering = hooks.iter().filter(|hook| hook.answers(operation, object));
            Some((operation, answering.min_by_key(|hook| &hook.name)?.clone()))
        };
        self.hooks = Operation::ALL.into_iter().filter_map(first).collect();
        self.caller = (!self.hooks.is_empty()).then(caller);
        self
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

    /// What replaces an operation: a script's text, or a webhook's version.
    pub fn source(&self, operation: Operation) -> Option<&str> {
        self.replacement(operation).map(Replacement::source)
    }

    pub fn demand(&self, object: &Value) -> Result<Demand, ScriptError> {
        let counted = self.count(object)?;
        let components = match self.replacement(Operation::InterpretComponent) {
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
        match self.replacement(Operation::InterpretReplica) {
            Some(script) => script.ask(&[object], answers::demand),
            None => Ok(Demand {
                replicas: self.own_replicas(object),
                requirements: match self.scaled_pod(object) {
                    Some(pod) => kinds::requirements(pod),
                    None => self.built_in.requirements(object),
                },
                components: Vec::new(),
            }),
        }
    }

    /// What no script or webhook is needed to count. Zero for a kind that has no replicas.
    pub(crate) fn own_replicas(&self, object: &Value) -> i32 {
        let scaled = self.scale().and_then(|scale| scale.size(object));
        scaled.or_else(|| self.built_in.replicas(object)).unwrap_or(0)
    }

    /// Whether the size of a copy is read by other rules than the kind's own.
    pub(crate) fn counts_otherwise(&self) -> bool {
        self.is_scaled() || self.replacement(Operation::InterpretReplica).is_some()
    }

    /// Whether [`Self::resize`] does anything.
    pub(crate) fn resizes(&self) -> bool {
        self.built_in.has_replicas()
            || self.is_scaled()
            || self.replacement(Operation::ReviseReplica).is_some()
    }

    /// Gives a manifest one cluster's share of the replicas.
    pub fn resize(&self, manifest: &mut Value, replicas: i32) -> Result<(), ScriptError> {
        if let Some(script) = self.replacement(Operation::ReviseReplica) {
            let read = |[revised, _]: [Value; 2]| answers::same_object(revised, manifest);
            *manifest = script.ask(&[manifest, &replicas.into()], read)?;
        } else if let Some(scale) = self.scale() {
            scale.resize(manifest, replicas);
        } else if self.built_in.has_replicas() {
            self.built_in.resize(manifest, replicas);
        }
        Ok(())
    }

    /// Counts a manifest that [`Self::resize`] has given `replicas`. A script may round its share,
    /// but one that leaves no replica would stop the copy.
    pub(crate) fn check_resized(&self, manifest: &Value, replicas: i32) -> Result<(), ScriptError> {
        let operation = Operation::ReviseReplica;
        let Some(reviser) = self.replacement(operation).filter(|_| self.counts_otherwise()) else {
            return Ok(());
        };
        let found = match self.replicas(manifest) {
            Err(ScriptError { cause: Fault::Failed(_), .. }) => return Ok(()),
            counted => counted?,
        };
        let is_excused = found > 0 && matches!(reviser.by, By::Script { .. }) || replicas == 0;
        if found == replicas || is_excused {
            return Ok(());
        }
        let cause =
            Fault::Failed(format!("it was asked for {replicas} replicas, and gave {found}"));
        Err(ScriptError { operation, origin: reviser.origin(), cause })
    }

    /// What the object cannot run without. Several scripts add up, and one failure fails them all.
    pub fn dependencies(&self, template: &Value) -> Result<Vec<Dependency>, ScriptError> {
        let mut scripts = self.replacements(Operation::InterpretDependency).peekable();
        if scripts.peek().is_none() {
            return Ok(match self.pod_with_needs(template) {
                Some(pod) => references::of_pod(template, pod),
                None => self.built_in.dependencies(template),
            });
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
        if let Some(script) = self.replacement(Operation::Retain) {
            let read = |[retained, _]: [Value; 2]| answers::same_object(retained, desired);
            *desired = script.ask(&[desired, existing], read)?;
        } else {
            self.built_in.retain(desired, existing);
        }
        Ok(())
    }

    /// The part of a member's object that is reported to the hub.
    pub fn reflect(&self, object: &Value) -> Result<Option<Value>, ScriptError> {
        match self.replacement(Operation::InterpretStatus) {
            Some(script) => script.ask(&[object], |[status, _]| answers::fields(status)).map(Some),
            None => Ok(match self.counted_evidence() {
                Some(evidence) => Some(evidence.reflect(object)),
                None => self.built_in.reflect(object),
            }),
        }
    }

    /// A script's "healthy" is believed only of a status that was made for the present spec.
    pub fn health(&self, object: &Value) -> Result<Health, ScriptError> {
        let health = match self.replacement(Operation::InterpretHealth) {
            Some(script) => script.ask(&[object], |[verdict, _]| answers::health(&verdict))?,
            None => {
                // What is not divided by the subresource need not be proved ready by it.
                let evidence = self.evidence();
                let by_scale = evidence.map(|it| match it.health(object) {
                    _ if !self.is_scaled() && it.is_up_but_uncounted(object) => Health::Unknown,
                    health => health,
                });
                match by_scale.filter(|it| *it != Health::Unknown || self.is_scaled()) {
                    Some(health) => return Ok(health),
                    None if by_scale.is_none() && !self.counts_otherwise() => {
                        return Ok(self.built_in.health(object));
                    }
                    None => self.built_in.health(object),
                }
            }
        };
        Ok(if health == Health::Healthy && is_behind(object) { Health::Unknown } else { health })
    }

    /// Whether a webhook has yet to say what is to be reported of a copy. Both are asked at once.
    pub fn awaits_report(&self, copy: &Value) -> bool {
        let is_hooked = |operation| self.hooks.iter().any(|(it, _)| *it == operation);
        let is_pending = |error: ScriptError| error.is_pending();
        let status =
            is_hooked(Operation::InterpretStatus) && self.reflect(copy).is_err_and(is_pending);
        let health =
            is_hooked(Operation::InterpretHealth) && self.health(copy).is_err_and(is_pending);
        status || health
    }

    /// Whether the hub writes the template's status, and by that raises its generation.
    pub(crate) fn writes_status_inline(&self) -> bool {
        self.has_inline_status
            && (!self.built_in.is_plain()
                || self.sums_by_scale()
                || self.replacement(Operation::AggregateStatus).is_some())
    }

    /// The template's next status. `None` leaves it alone.
    pub fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        summing: Summing,
    ) -> Result<Option<Value>, ScriptError> {
        let Some(script) = self.replacement(Operation::AggregateStatus) else {
            return Ok(match self.evidence().filter(|_| self.sums_by_scale()) {
                Some(evidence) => evidence.aggregate(template, members, summing.tally),
                None => self.built_in.aggregate(template, members, summing),
            });
        };
        // Scripts are written to expect nil, not an empty list, before any member has a copy.
        let members = if members.is_empty() { Value::Null } else { json!(members) };
        script.ask(&[template, &members], |[object, _]| answers::status(object))
    }

    /// Admission allows one script for an operation. Should two get past it, the last name wins.
    fn replacement(&self, operation: Operation) -> Option<Replacement<'_>> {
        self.replacements(operation).last()
    }

    /// The operation's scripts, or if it has none, its webhook.
    fn replacements(&self, operation: Operation) -> impl Iterator<Item = Replacement<'_>> {
        let scripts = self.customizations.iter().filter_map(move |(owner, engine)| {
            let source = operation.script(&owner.spec.customizations)?;
            Some(By::Script { source, owner, engine: *engine })
        });
        let hook = self.hooks.iter().find(|(it, _)| *it == operation);
        let hook = hook.zip(self.caller.as_deref()).filter(|_| scripts.clone().next().is_none());
        let hook = hook.map(|((_, hook), caller)| By::Webhook { hook, caller });
        scripts.chain(hook).map(move |by| Replacement { operation, by })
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
