//! Objects that go where a workload goes: its dependencies, its Service and its disruption budget.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_api::{Binding, KindName, Lookup, ObjectKey, names};

use super::workload::{Workload, holdings_of};
use super::{Context, pod_source};
use crate::binding::dependencies::{self, Parent};
use crate::claim;
use crate::claim::gates::Gate;
use crate::event::{EventReason, Involved};
use crate::facts::{BindingTag, Facts};
use crate::interpret::kinds::{self, Dependency};
use crate::interpret::rules::ScriptError;
use crate::interpret::template::Template;
use crate::place::companions;
use crate::rollout::Revision;
use crate::work::holding::{Delivery, Holding, staying};

/// A dependency that is suspended or cannot be rendered holds up a new copy for no longer than this.
const ARRIVAL_WITHIN: Duration = Duration::from_secs(15);
const RECHECK_ARRIVAL_AFTER: Duration = Duration::from_secs(1);
/// When a disruption budget allows too few disruptions for each cluster to have one, a cluster with
/// a cordoned node is preferred. A cordon wakes no binding, so it is looked for this often.
const LEND_EVERY: Duration = Duration::from_secs(5);

/// The template's parents: the bindings that depend on it, and so must find a copy of it in each of
/// their clusters. They are sorted by key.
pub(super) fn parents(
    facts: &dyn Facts,
    template: &Template,
    binding: Option<&Binding>,
) -> Vec<(ObjectKey, Parent)> {
    if facts.settings().exclusions.has(template.identity()) {
        return Vec::new();
    }
    let subject = template.subject();
    let tags = [subject.name, ""]
        .map(|name| BindingTag::Needs(template.kind(), ObjectKey::new(subject.namespace, name)));
    let naming =
        tags.iter().flat_map(|tag| facts.bindings_tagged(tag)).filter_map(|(key, summary)| {
            Some((
                key,
                summary.parent.as_deref().filter(|parent| parent.refers_to(&subject))?.clone(),
            ))
        });
    // A parent whose binding is gone, or is being made again, may still have copies.
    let unbound = binding.into_iter().flat_map(|binding| {
        let keys =
            binding.spec.required_by.iter().map(|it| ObjectKey::new(&it.namespace, &it.name));
        let keys = keys.filter(|key| {
            facts.binding_summary(key).is_none() && !facts.work_summaries_of(key).is_empty()
        });
        keys.map(|key| (key.clone(), Parent::remembered(binding, &key.name)))
    });
    let with_holders = |(key, parent): (ObjectKey, Parent)| {
        let works = facts.work_summaries_of(&key);
        (
            key,
            parent.also_on(works.iter().filter_map(|(work, _)| names::cluster_of(&work.namespace))),
        )
    };
    let mut parents: Vec<_> =
        naming.chain(unbound).chain(served_by(facts, template)).map(with_holders).collect();
    parents.sort_by(|(one, _), (other, _)| one.cmp(other));
    parents.dedup_by(|(one, _), (other, _)| one == other);
    parents
}

/// The workloads whose pods a Service selects, among those that have the same policy as it.
fn served_by(facts: &dyn Facts, service: &Template) -> Vec<(ObjectKey, Parent)> {
    if service.kind() != KindName::SERVICE {
        return Vec::new();
    }
    let Some(policy) = claim::claimant(&service.meta) else { return Vec::new() };
    let mut neighbours =
        facts.bindings_tagged(&BindingTag::PodsIn(service.identity().namespace.into()));
    neighbours.retain(|(_, it)| {
        it.claimant.as_ref() == Some(&policy)
            && it.pods.as_ref().is_some_and(|pods| pods.may_stray && pods.serve(&service.object))
    });
    let followed =
        |(key, _)| facts.binding(&key).found().map(|binding| (key, Parent::followed(&binding)));
    neighbours.into_iter().filter_map(followed).collect()
}

/// Records the template's dependencies on its binding. If a script fails, the old list stays.
pub(super) fn declare(
    cx: &mut Context,
    template: &Template,
    binding: &mut Binding,
) -> Result<(), ScriptError> {
    let is_asked =
        binding.spec.propagate_deps && cx.facts.settings().gates.has(Gate::PropagateDeps);
    let needs =
        if is_asked { template.rules().dependencies(&template.object)? } else { Vec::new() };
    if let Err(error) = dependencies::declare(binding, needs) {
        cx.tell(
            Involved::template(template),
            EventReason::GetDependenciesFailed,
            error.to_string(),
        );
    }
    Ok(())
}

/// An earlier revision's dependencies go on following the workload while any cluster may run it.
pub(super) fn keep_needs(cx: &Context, workload: &mut Workload, stored: Option<&Binding>) {
    let Workload { binding, works, revisions, .. } = workload;
    if !binding.spec.propagate_deps || !cx.facts.settings().gates.has(Gate::PropagateDeps) {
        return;
    }
    let needs_of = |binding: &Binding| Parent::of(binding).map(|it| it.needs).unwrap_or_default();
    let (declared, mut earlier) = (needs_of(binding), stored.map(needs_of).unwrap_or_default());
    let manifests = || works.iter().flat_map(|work| &work.spec.workload.manifests);
    earlier.retain(|it| {
        !declared.contains(it)
            && manifests().any(|sent| kinds::of(sent).dependencies(sent).contains(it))
    });
    earlier
        .extend(revisions.iter().flat_map(|it| it.catalogue.revisions()).flat_map(Revision::needs));
    if earlier.iter().any(|it| !declared.contains(it)) {
        // With too many, the template's own list stands.
        let _too_many = dependencies::declare(binding, [declared, earlier].concat());
    }
}

/// Wakes each parent that may be waiting for this dependency before it makes a copy, or that may
/// take its pods from it.
pub(super) fn wake_parents(cx: &mut Context, Workload { template, parents, .. }: &Workload) {
    for (key, parent) in parents {
        let misses_one = cx.facts.binding_summary(key).is_some_and(|it| it.misses_dependency);
        if misses_one
            || pod_source::is_one(template)
            || cx.facts.work_summaries_of(key).len() < parent.clusters.len()
        {
            cx.out.woken.push(key.clone());
        }
    }
}

/// The dependencies, named one by one, that the hub does not have.
pub(super) fn missing(facts: &dyn Facts, binding: &Binding) -> Vec<Dependency> {
    needs(binding).filter(|needed| binding_of(facts, needed).is_absent()).collect()
}

/// The clusters whose first copy must wait, because a dependency is still on its way there.
pub(super) fn awaiting_dependencies(cx: &mut Context, workload: &Workload) -> BTreeSet<String> {
    let targets = workload.binding.spec.clusters.iter().map(|target| &target.name);
    let new: Vec<_> = targets.filter(|name| staying(&workload.holdings, name).is_none()).collect();
    let mut waiting = BTreeSet::new();
    for needed in
        needs(&workload.binding).filter(|needed| !new.is_empty() && !needed.name.is_empty())
    {
        let copies = match binding_of(cx.facts, &needed) {
            Lookup::Absent => continue,
            Lookup::Unknown => Vec::new(),
            Lookup::Found(key) => holdings_of(&cx.facts.works_of(&key).unwrap_or_default()),
        };
        let has_answered = |name: &str| {
            staying(&copies, name)
                .is_some_and(|held| held.accepted || held.delivery != Delivery::Pending)
        };
        waiting.extend(new.iter().filter(|name| !has_answered(name)).map(|name| (*name).clone()));
    }
    if waiting.is_empty() {
        cx.memory.dependencies_awaited.stop();
    } else if let Some(left) = cx.memory.dependencies_awaited.left(ARRIVAL_WITHIN, cx.now) {
        cx.wake_in(left.min(RECHECK_ARRIVAL_AFTER));
        return waiting;
    }
    BTreeSet::new()
}

/// A dependency that a workload names, and that the hub has.
pub(super) struct NamedDependency {
    pub(super) needed: Dependency,
    pub(super) binding: ObjectKey,
    pub(super) copies: Vec<Holding>,
}

pub(super) fn named(facts: &dyn Facts, binding: &Binding) -> Vec<NamedDependency> {
    let with_copies = |needed: Dependency| {
        let binding = binding_of(facts, &needed).found()?;
        let copies = holdings_of(&facts.works_of(&binding).ok()?);
        Some(NamedDependency { needed, binding, copies })
    };
    needs(binding).filter_map(with_copies).collect()
}

/// Each cluster's part of a disruption budget's `minAvailable`. `None` for any other object.
pub(super) fn minimums(cx: &mut Context, budget: &Template) -> Option<BTreeMap<String, i32>> {
    companions::minimum(&budget.object)?;
    let neighbours =
        cx.facts.bindings_tagged(&BindingTag::PodsIn(budget.identity().namespace.into()));
    let workloads = neighbours.iter().filter_map(|(_, summary)| summary.pods.as_deref());
    let has_cordoned_node = |name: &str| cx.facts.member(name).contact.has_cordoned_node;
    let divided = companions::divide(&budget.object, workloads, has_cordoned_node)?;
    if divided.is_scarce {
        cx.wake_in(LEND_EVERY);
    }
    Some(divided.by_cluster)
}

fn needs(binding: &Binding) -> impl Iterator<Item = Dependency> + use<> {
    Parent::of(binding).into_iter().flat_map(|parent| parent.needs)
}

/// The key of a dependency's binding. It is `Unknown` for a dependency that is given by labels,
/// since those may match any number of objects.
fn binding_of(facts: &dyn Facts, needed: &Dependency) -> Lookup<ObjectKey> {
    if needed.name.is_empty() {
        return Lookup::Unknown;
    }
    let key = ObjectKey::new(&needed.namespace, &needed.name);
    facts
        .has_template(&KindName::new(&needed.api_version, &needed.kind), &key)
        .map(|()| key.binding(&needed.kind))
}
