//! Sweeps: searches for the bindings that a broad change touches, such as an edit of a policy. They
//! have a queue of their own, so no search holds up a watch, and a burst of equal changes costs one
//! search.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use evenkeel_api::{KindName, ObjectKey, ResourceSelector, names};
use evenkeel_core::claim;
use evenkeel_core::facts::{BindingTag, Facts, Keyed};
use evenkeel_core::render::overrides;
use evenkeel_runtime::Next;

use super::Workloads;
use crate::index::{Index, PolicyTag};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Sweep {
    /// The bindings of one namespace, or all of them if it is empty.
    Namespace(String),
    /// The templates that a selector names. The namespace and the name may be empty.
    Selected(KindName, ObjectKey),
    /// Those of them that an override may find to have these labels.
    Labelled(KindName, ObjectKey, BTreeMap<String, String>),
    Tagged(BindingTag),
    /// The templates that a policy claims, or could claim.
    Policy(ObjectKey),
    /// What waits for this override policy, because its own policy's `dependentOverrides` names it.
    DependentOn(ObjectKey),
    /// The workloads that have revisions, in one namespace or, if it is empty, in all. An override
    /// of a ConfigMap is an edit of those that name it.
    Revised(String),
    /// What a binding depends on.
    Dependencies(ObjectKey),
    /// The bindings that have a Work for this cluster.
    Member(String),
    /// The templates whose policies name a PriorityClass.
    Prioritized,
    Everything,
}

impl Sweep {
    /// For a selector of an override in the namespace `scope`, which is empty for a cluster-scoped one.
    pub(super) fn overridden(scope: &str, selector: &ResourceSelector) -> Self {
        let (kind, by) = reach(scope, selector);
        match selector.label_selector.as_ref().filter(|_| selector.name.is_empty()) {
            Some(wanted) => Self::Labelled(kind, by, wanted.match_labels.clone()),
            None => Self::Selected(kind, by),
        }
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Workloads {
    pub(super) async fn sweep(self: Arc<Self>, sweep: Sweep) -> Result<Next, Infallible> {
        if sweep == Sweep::Everything {
            edited_meanwhile(&self.handles.index)
                .into_iter()
                .for_each(|it| self.queue.add_express(it));
        }
        touched(&self.handles.index, sweep).into_iter().for_each(|binding| self.queue.add(binding));
        Ok(Next::OnChange)
    }
}

fn touched(index: &Index, sweep: Sweep) -> Vec<ObjectKey> {
    match sweep {
        Sweep::Namespace(name) if name.is_empty() => index.binding_keys(),
        Sweep::Namespace(name) => keys(index.bindings().in_namespace(&name)),
        Sweep::Selected(kind, by) => selected(index, &kind, &by),
        Sweep::Labelled(kind, by, labels) => labelled(index, &kind, &by, &labels),
        Sweep::Tagged(tag) => keys(index.bindings().tagged(&tag)),
        Sweep::Policy(key) => [index.claimed_by(&key), claimable_by(index, &key)].concat(),
        Sweep::DependentOn(awaited) => {
            let mut policies = index.policies().in_namespace(&awaited.namespace);
            policies.retain(|(_, it)| {
                it.policy.spec.dependent_overrides.iter().any(|name| awaited.name == name)
            });
            policies.iter().flat_map(|(key, _)| index.claimed_by(key)).collect()
        }
        Sweep::Prioritized => {
            let policies = index.policies().tagged(&PolicyTag::Prioritizes);
            policies.iter().flat_map(|(key, _)| index.claimed_by(key)).collect()
        }
        Sweep::Revised(name) => {
            let revised = index.revisions().all().into_iter().filter_map(|(_, it)| it.0.binding());
            revised.filter(|binding| name.is_empty() || binding.namespace == name).collect()
        }
        Sweep::Dependencies(parent) => {
            let summary = index.binding_summary(&parent);
            let needed = summary
                .iter()
                .flat_map(|it| it.needs())
                .flat_map(|(kind, by)| selected(index, &kind, &by));
            needed.chain(keys(index.bindings().tagged(&BindingTag::RequiredBy(parent)))).collect()
        }
        Sweep::Member(name) => {
            let works = index.works().in_namespace(&names::execution_namespace(&name));
            works.iter().filter_map(|(_, work)| work.summary.binding.clone()).collect()
        }
        Sweep::Everything => {
            let kinds = index.templates().kinds();
            let templates =
                kinds.iter().flat_map(|kind| selected(index, kind, &ObjectKey::default()));
            // A Work may have outlived both its binding and its template.
            let owners = index
                .works()
                .all()
                .into_iter()
                .filter_map(|(_, work)| work.summary.binding.clone());
            let revised = touched(index, Sweep::Revised(String::new()));
            index.binding_keys().into_iter().chain(templates).chain(owners).chain(revised).collect()
        }
    }
}

fn keys<T>(found: Keyed<T>) -> Vec<ObjectKey> {
    found.into_iter().map(|(key, _)| key).collect()
}

fn selected(index: &Index, kind: &KindName, by: &ObjectKey) -> Vec<ObjectKey> {
    index.templates().selected(kind, by).iter().map(|(key, _)| key.binding(&kind.kind)).collect()
}

fn labelled(
    index: &Index,
    kind: &KindName,
    by: &ObjectKey,
    wanted: &BTreeMap<String, String>,
) -> Vec<ObjectKey> {
    let cluster_wide = index.override_policies().in_namespace("");
    if index.is_customized(kind)
        || cluster_wide.iter().any(|(_, it)| overrides::may_disguise(&it.policy))
    {
        return selected(index, kind, by);
    }
    let has_all = |own: BTreeMap<_, _>| wanted.iter().all(|(key, it)| own.get(key) == Some(it));
    let all = index.templates().selected(kind, by).into_iter();
    all.filter(|(_, it)| it.labels().is_none_or(has_all))
        .map(|(key, _)| key.binding(&kind.kind))
        .collect()
}

/// The workloads whose latest edit may have come while nobody led.
fn edited_meanwhile(index: &Index) -> Vec<ObjectKey> {
    let of_kind = |kind: KindName| {
        let all = index.templates().selected(&kind, &ObjectKey::default()).into_iter();
        all.filter(|(_, it)| it.is_behind).map(move |(key, _)| key.binding(&kind.kind))
    };
    index.templates().kinds().into_iter().flat_map(of_kind).collect()
}

fn claimable_by(index: &Index, key: &ObjectKey) -> Vec<ObjectKey> {
    let Some(stored) = index.policies().listed(key) else { return Vec::new() };
    let preempts = claim::preempts(&stored.policy, index.settings().gates);
    let mut claimable = Vec::new();
    for (kind, by) in
        stored.policy.spec.resource_selectors.iter().map(|it| reach(&key.namespace, it))
    {
        let free = index
            .templates()
            .selected(&kind, &by)
            .into_iter()
            .filter(|(_, it)| preempts || it.claimant.is_none());
        claimable.extend(free.map(|(template, _)| template.binding(&kind.kind)));
    }
    claimable
}

fn reach(scope: &str, selector: &ResourceSelector) -> (KindName, ObjectKey) {
    let namespace = if scope.is_empty() { &selector.namespace } else { scope };
    (
        KindName::new(&selector.api_version, &selector.kind),
        ObjectKey::new(namespace, &selector.name),
    )
}
