//! The objects that a workload refers to, such as its ConfigMaps. Each is sent to a cluster before
//! the workload's copy, and stays until that copy has gone.

use std::collections::BTreeMap;

use evenkeel_api::keys::{annotation, finalizer, label};
use evenkeel_api::{
    Binding, BindingSnapshot, BindingStatus, ConflictResolution, TargetCluster, condition, names,
};
use jiff::Timestamp;

use crate::binding::scope::ScopeKeys;
use crate::interpret::kinds::Dependency;
use crate::object::meta;
use crate::object::select::{Subject, labels_match};

pub const DEPENDENCIES_FOUND: &str = "DependenciesFound";
const MOST_DEPENDENCIES: usize = 500;

/// A workload refers to more objects than its binding can list.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it has more than {MOST_DEPENDENCIES} dependencies")]
pub struct TooMany;

/// What a dependency needs to know of a binding that depends on something.
#[derive(Clone, Debug, PartialEq)]
pub struct Parent {
    pub needs: Vec<Dependency>,
    pub clusters: Vec<TargetCluster>,
    name: String,
    id: String,
    overwrites: bool,
    preserves: bool,
}

impl Parent {
    pub fn of(binding: &Binding) -> Option<Self> {
        let needs = meta::annotation(&binding.metadata, annotation::DEPENDENCIES)?;
        Some(Self { needs: serde_json::from_str(needs).ok()?, ..Self::followed(binding) })
    }

    /// A parent that names no dependencies, for an object that follows it all the same, as a
    /// Service follows the workload whose pods it selects.
    pub fn followed(Binding { metadata, spec, .. }: &Binding) -> Self {
        Self {
            needs: Vec::new(),
            clusters: spec.clusters.clone(),
            name: meta::name(metadata).into(),
            id: meta::label(metadata, ScopeKeys::of(metadata).id_label).unwrap_or_default().into(),
            overwrites: spec.conflict_resolution == ConflictResolution::Overwrite,
            preserves: spec.preserve_resources_on_deletion == Some(true),
        }
    }

    /// A parent whose binding is gone, as its `dependency` remembers it. It is in no cluster.
    pub fn remembered(dependency: &Binding, name: &str) -> Self {
        let key = names::depended_by(meta::namespace(&dependency.metadata), name);
        let id = meta::label(&dependency.metadata, &key).unwrap_or_default().into();
        Self { name: name.into(), id, clusters: Vec::new(), ..Self::followed(dependency) }
    }

    pub fn refers_to(&self, object: &Subject) -> bool {
        self.needs.iter().any(|needed| {
            (needed.api_version.as_str(), needed.kind.as_str()) == (object.api_version, object.kind)
                && match &needed.label_selector {
                    Some(selector) if needed.name.is_empty() => {
                        labels_match(selector, object.labels)
                    }
                    _ => needed.name == object.name,
                }
        })
    }

    /// Adds the clusters that still hold a copy of the parent, although its placement has left them.
    #[must_use]
    pub fn also_on<'a>(mut self, holders: impl Iterator<Item = &'a str>) -> Self {
        for name in holders {
            if self.clusters.iter().all(|target| target.name != name) {
                self.clusters.push(TargetCluster::new(name, 0));
            }
        }
        self.clusters.sort();
        self
    }
}

/// Notes on a binding what its template needs. Nothing outside its own namespace can be needed.
pub fn declare(binding: &mut Binding, needs: Vec<Dependency>) -> Result<(), TooMany> {
    let namespace = meta::namespace(&binding.metadata).to_owned();
    let local = needs.into_iter().filter(|needed| {
        !namespace.is_empty() && (needed.namespace.is_empty() || needed.namespace == namespace)
    });
    let local = local.map(|needed| Dependency { namespace: namespace.clone(), ..needed });
    let sorted: BTreeMap<_, _> =
        local.map(|needed| (serde_json::to_string(&needed).unwrap_or_default(), needed)).collect();
    match sorted.len() {
        0 => meta::set_annotation(&mut binding.metadata, annotation::DEPENDENCIES, None),
        1..=MOST_DEPENDENCIES => {
            let needs: Vec<_> = sorted.into_values().collect();
            meta::set_json_annotation(&mut binding.metadata, annotation::DEPENDENCIES, &needs);
        }
        _ => return Err(TooMany),
    }
    // Karmada puts this finalizer on a parent to clean up after it. We work everything out from the
    // parents that exist, so an adopted binding must lose it, or it could never be deleted.
    binding
        .metadata
        .finalizers
        .iter_mut()
        .for_each(|held| held.retain(|it| it != finalizer::DEPENDENCIES));
    Ok(())
}

/// Makes a dependency's binding follow its `parents`. Returns what they disagree on, if that matters.
///
/// `is_bound` says whether a binding of that name exists.
pub fn attach(
    binding: &mut Binding,
    parents: &[Parent],
    is_bound: impl Fn(&str) -> bool,
) -> Option<String> {
    let Binding { metadata, spec, .. } = binding;
    if parents.is_empty() && spec.required_by.is_empty() {
        return None;
    }
    let namespace = meta::namespace(metadata).to_owned();
    metadata
        .labels
        .iter_mut()
        .for_each(|labels| labels.retain(|key, _| !key.starts_with(label::DEPENDED_BY_PREFIX)));
    for parent in parents {
        meta::set_label(metadata, &names::depended_by(&namespace, &parent.name), Some(&parent.id));
    }
    let snapshot = |parent: &Parent| BindingSnapshot {
        namespace: namespace.clone(),
        name: parent.name.clone(),
        clusters: parent.clusters.clone(),
    };
    let earlier = std::mem::replace(&mut spec.required_by, parents.iter().map(snapshot).collect());
    if spec.placement.is_some() {
        return None;
    }

    let some = |says: fn(&Parent) -> bool| parents.iter().any(says);
    let overwrites = some(|it| it.overwrites);
    let preserves = some(|it| it.preserves);
    spec.conflict_resolution =
        if overwrites { ConflictResolution::Overwrite } else { ConflictResolution::Abort };
    // If the last parent was deleted, the dependency keeps that parent's setting, so that copies
    // which are preserved keep what they need. If the parent only stopped using it, the setting is
    // cleared.
    if !parents.is_empty() || earlier.iter().all(|parent| is_bound(&parent.name)) {
        spec.preserve_resources_on_deletion = (!parents.is_empty()).then_some(preserves);
    }
    let disputes = [
        (
            overwrites && some(|it| !it.overwrites),
            "ConflictResolution conflicted (Overwrite vs Abort)",
        ),
        (
            preserves && some(|it| !it.preserves),
            "PreserveResourcesOnDeletion conflicted (true vs false)",
        ),
    ];
    let disputes: Vec<_> =
        disputes.into_iter().filter(|(holds, _)| *holds).map(|(_, what)| what).collect();
    (!disputes.is_empty())
        .then(|| format!("Dependency policy conflict detected: {}.", disputes.join("; ")))
}

/// Names the dependencies that the hub lacks. With none, there is no condition.
pub fn report(status: &mut BindingStatus, missing: &[Dependency], now: Timestamp) {
    if missing.is_empty() {
        return condition::remove(&mut status.conditions, DEPENDENCIES_FOUND);
    }
    let names: Vec<_> =
        missing.iter().map(|needed| format!("{} {}", needed.kind, needed.name)).collect();
    let message = format!("Not on the hub, and propagated as soon as it is: {}.", names.join(", "));
    condition::set(&mut status.conditions, DEPENDENCIES_FOUND, false, "Missing", &message, now);
}

#[cfg(test)]
mod tests;
