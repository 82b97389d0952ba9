//! Both sides of `propagateDeps`: a dependency finds its parents, and a parent waits for its dependencies.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_api::{Binding, names};
use evenkeel_core::binding::dependencies::{self, Parent};
use evenkeel_core::claim::gates::Gate;
use evenkeel_core::interpret::kinds::Dependency;
use evenkeel_core::interpret::rules::ScriptError;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::work::holding::{Delivery, Holding, staying};
use evenkeel_runtime::{Lookup, Next, ObjectKey, Severity};

use super::{Pass, companions, holdings};
use crate::hub::{BindingTag, Delay, Hub, KindName, Subject, binding_key};

/// A dependency that is suspended or cannot be rendered holds up a new copy for no longer than this.
const ARRIVAL_WITHIN: Duration = Duration::from_secs(15);
const RECHECK_AFTER: Duration = Duration::from_secs(1);

/// The bindings that depend on a template, with the keys that they have, in order of name.
pub(super) fn parents(
    hub: &Hub,
    template: &Template,
    binding: Option<&Binding>,
) -> Vec<(ObjectKey, Parent)> {
    let subject = template.subject();
    if hub.options.exclusions.has(template.identity()) {
        return Vec::new();
    }
    let kind = KindName::new(subject.api_version, subject.kind);
    let tags = [subject.name, ""]
        .map(|name| BindingTag::Needs(kind.clone(), ObjectKey::new(subject.namespace, name)));
    let naming =
        tags.iter().flat_map(|tag| hub.bindings.tagged(tag)).filter_map(|(key, stored)| {
            Some((
                key,
                stored.parent.as_deref().filter(|parent| parent.refers_to(&subject))?.clone(),
            ))
        });
    // A parent whose binding is gone, or is being made again, may still have copies.
    let unbound = binding.iter().flat_map(|binding| {
        let keys =
            binding.spec.required_by.iter().map(|it| ObjectKey::new(&it.namespace, &it.name));
        let keys =
            keys.filter(|key| hub.bindings.get(key).found().is_none() && hub.works.has_tag(key));
        keys.map(|key| (key.clone(), Parent::remembered(binding, &key.name)))
    });
    let with_holders = |(key, parent): (ObjectKey, Parent)| {
        let works = hub.works.tagged(&key);
        let holders = works.iter().filter_map(|(work, _)| names::cluster_of(&work.namespace));
        (key, parent.also_on(holders))
    };
    let mut parents: Vec<_> =
        naming.chain(unbound).chain(companions::served(hub, template)).map(with_holders).collect();
    parents.sort_by(|(one, _), (other, _)| one.cmp(other));
    parents.dedup_by(|(one, _), (other, _)| one == other);
    parents
}

/// Notes on a claimed template's binding what it needs. On a failure the old list stands.
pub(super) fn declare(
    hub: &Hub,
    template: &Template,
    binding: &mut Binding,
) -> Result<(), ScriptError> {
    let is_asked = binding.spec.propagate_deps && hub.options.gates.has(Gate::PropagateDeps);
    let needs =
        if is_asked { template.rules().dependencies(&template.object)? } else { Vec::new() };
    if let Err(error) = dependencies::declare(binding, needs) {
        hub.tell(
            Subject::template(template),
            Severity::Warning,
            "GetDependenciesFailed",
            error.to_string(),
        );
    }
    Ok(())
}

/// Lets the parents that still lack a copy somewhere see whether it can be made now.
pub(super) fn wake_parents(hub: &Hub, parents: &[(ObjectKey, Parent)]) {
    for (key, parent) in parents {
        let is_missing_one =
            hub.bindings.get(key).found().is_some_and(|stored| stored.misses_dependency);
        if is_missing_one || hub.works.tagged(key).len() < parent.clusters.len() {
            hub.queues.workloads.add(key.clone());
        }
    }
}

impl Pass<'_> {
    /// The dependencies, named one by one, that the hub does not have.
    pub(super) fn missing_dependencies(&self) -> Vec<Dependency> {
        let needs = Parent::of(&self.binding).into_iter().flat_map(|parent| parent.needs);
        needs.filter(|needed| matches!(self.find(needed), Lookup::Absent)).collect()
    }

    /// The clusters whose first copy must wait, because a dependency is still on its way there.
    pub(super) fn awaiting_dependencies(&self) -> (BTreeSet<String>, Next) {
        let targets = self.binding.spec.clusters.iter().map(|target| &target.name);
        let new: Vec<_> = targets.filter(|name| staying(&self.holdings, name).is_none()).collect();
        let needs = Parent::of(&self.binding)
            .filter(|_| !new.is_empty())
            .into_iter()
            .flat_map(|it| it.needs);
        let mut waiting = BTreeSet::new();
        for needed in needs.filter(|needed| !needed.name.is_empty()) {
            let copies = match self.find(&needed) {
                Lookup::Absent => continue,
                Lookup::Unknown => Vec::new(),
                Lookup::Found(key) => holdings(&self.hub.works_of(&key).unwrap_or_default()),
            };
            let has_answered = |name: &str| {
                staying(&copies, name)
                    .is_some_and(|held| held.accepted || held.delivery != Delivery::Pending)
            };
            waiting
                .extend(new.iter().filter(|name| !has_answered(name)).map(|name| (*name).clone()));
        }
        let delay = (Delay::Dependencies, self.key.clone());
        if waiting.is_empty() {
            self.hub.delays.clear(&delay);
        } else if let Some(left) = self.hub.delays.wait(&delay, ARRIVAL_WITHIN) {
            return (waiting, Next::After(left.min(RECHECK_AFTER)));
        }
        (BTreeSet::new(), Next::OnChange)
    }

    /// What the workload names, each with its binding's key and its copies.
    pub(super) fn named_dependencies(&self) -> Vec<(Dependency, ObjectKey, Vec<Holding>)> {
        let needs = Parent::of(&self.binding).into_iter().flat_map(|it| it.needs);
        let with_copies = |needed: Dependency| {
            let key = self.find(&needed).found()?;
            let copies = holdings(&self.hub.works_of(&key).ok()?);
            Some((needed, key, copies))
        };
        needs.filter_map(with_copies).collect()
    }

    /// The key of a dependency's binding. Those selected by labels may be any number, so are unknown.
    fn find(&self, needed: &Dependency) -> Lookup<ObjectKey> {
        let key = ObjectKey::new(&needed.namespace, &needed.name);
        let store = self.hub.templates.store(&KindName::new(&needed.api_version, &needed.kind));
        match store.filter(|_| !needed.name.is_empty()).map(|store| store.get(&key)) {
            Some(Lookup::Found(_)) => Lookup::Found(binding_key(&needed.kind, &key)),
            Some(Lookup::Absent) => Lookup::Absent,
            Some(Lookup::Unknown) | None => Lookup::Unknown,
        }
    }
}
