//! What a workload's pods need of a node and of a quota.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_api::keys::annotation;
use evenkeel_api::{
    Binding, BindingSpec, Component, ComponentShare, NodeClaim, Quantity, ReplicaRequirements,
    Resources,
};
use serde::{Deserialize, Serialize};

use crate::cluster::{PODS, summable};
use crate::interpret::kinds::PodTraits;
use crate::object::meta;

/// The binding's `evenkeel.io/pods` annotation: what counting room takes, and its spec cannot hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodNotes {
    #[serde(flatten)]
    pub usual: PodFacts,
    /// Where overrides give the pods other needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overridden: Vec<Overridden>,
}

/// The pods of one manifest. The usual ones leave out what the binding's spec has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodFacts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requirements: Option<ReplicaRequirements>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Component>,
    #[serde(flatten)]
    pub traits: PodTraits,
}

impl PodFacts {
    /// With the same requests, and nothing that rules out a node.
    #[must_use]
    pub(crate) fn on_any_node(mut self) -> Self {
        self.requirements.iter_mut().for_each(|it| it.node_claim = None);
        let parts = self.components.iter_mut().flat_map(|it| &mut it.replica_requirements);
        parts.for_each(|it| it.node_claim = None);
        self.traits.is_unseen = true;
        self
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overridden {
    pub clusters: BTreeSet<String>,
    pub pods: PodFacts,
}

impl PodNotes {
    pub fn of(binding: &Binding) -> Self {
        let stored = meta::annotation(&binding.metadata, annotation::PODS);
        stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn store(&self, binding: &mut Binding) {
        let text = (*self != Self::default()).then(|| serde_json::to_string(self).ok()).flatten();
        meta::set_annotation(&mut binding.metadata, annotation::PODS, text.as_deref());
    }

    /// Rules out no node of one cluster.
    pub(crate) fn trust(&mut self, spec: &BindingSpec, cluster: &str) {
        let overridden = self.overridden.iter().find(|it| it.clusters.contains(cluster));
        let usual = || PodFacts {
            requirements: spec.replica_requirements.clone().or(self.usual.requirements.clone()),
            components: spec.components.clone(),
            traits: self.usual.traits.clone(),
        };
        let pods = overridden.map_or_else(usual, |it| it.pods.clone()).on_any_node();
        self.overridden.push(Overridden { clusters: [cluster.into()].into(), pods });
    }

    /// For what runs no pod now, and so suits any node.
    pub(crate) fn unseen() -> Self {
        Self { usual: PodFacts::default().on_any_node(), overridden: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pod {
    /// Its component's name, or empty.
    component: String,
    /// With an entry for the pod itself.
    pub(super) requests: Resources,
    /// `None` if its selectors and tolerations are not known, so that no node is ruled out.
    pub(super) claim: Option<NodeClaim>,
    pub(super) priority_class: String,
    pub(super) traits: PodTraits,
}

/// What is placed as one: a replica, or all the pods of a job that has components.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub(super) namespace: String,
    /// Each shape with its number, the largest first.
    pub(super) pods: Box<[(Pod, i64)]>,
    /// What they request together.
    pub total: Resources,
}

impl Unit {
    fn of(
        namespace: &str,
        requirements: Option<&ReplicaRequirements>,
        components: &[Component],
        traits: &PodTraits,
    ) -> Self {
        let pod = |requests: &Resources, claim: &Option<NodeClaim>, class: &str| {
            let mut requests = summable(requests);
            requests.insert(PODS, Quantity::from_units(1));
            let claim = claim.clone().or_else(|| (!traits.is_unseen).then(NodeClaim::default));
            Pod {
                component: String::new(),
                requests,
                claim,
                priority_class: class.into(),
                traits: traits.clone(),
            }
        };
        let part = |component: &Component| {
            let it = component.replica_requirements.clone().unwrap_or_default();
            let pod = pod(&it.resource_request, &it.node_claim, &it.priority_class_name);
            (Pod { component: component.name.clone(), ..pod }, i64::from(component.replicas))
        };
        let mut pods = Vec::with_capacity(components.len().max(1));
        pods.extend(components.iter().filter(|it| it.replicas > 0).map(part));
        if components.is_empty() {
            let none = ReplicaRequirements::default();
            let it = requirements.unwrap_or(&none);
            pods.push((pod(&it.resource_request, &it.node_claim, &it.priority_class_name), 1));
        }
        pods.sort_by_key(|(pod, _)| std::cmp::Reverse(size(&pod.requests)));
        Self::with(namespace, pods)
    }

    fn with(namespace: &str, pods: Vec<(Pod, i64)>) -> Self {
        let mut total = Resources::default();
        pods.iter().for_each(|(pod, count)| total.add(&pod.requests.scaled(*count)));
        Self { namespace: namespace.into(), pods: pods.into(), total }
    }

    pub(super) fn requests_anything(&self) -> bool {
        self.total.iter().any(|(name, _)| name != PODS)
    }

    /// The pods that a job has gained since it was `placed` with other numbers. Each pod that it
    /// has lost makes room for one that needs no more.
    pub(super) fn growth(&self, asked: &[Component], placed: &[ComponentShare]) -> Self {
        let find = |name: &str| asked.iter().find(|it| it.name == name);
        let now = |name: &str| find(name).map_or(0, |it| i64::from(it.replicas));
        let before = |name: &str| {
            placed.iter().find(|it| it.name == name).map_or(0, |it| i64::from(it.replicas))
        };
        let loss =
            |it: &ComponentShare| (find(&it.name), (before(&it.name) - now(&it.name)).max(0));
        let mut losses: Vec<_> = placed.iter().map(loss).collect();
        let gain = |(pod, _): &(Pod, i64)| {
            let mut added = (now(&pod.component) - before(&pod.component)).max(0);
            let new = find(&pod.component)?;
            for (_, lost) in losses.iter_mut().filter(|(old, _)| makes_room_for(*old, new)) {
                let replacing = added.min(*lost);
                (added, *lost) = (added - replacing, *lost - replacing);
            }
            (added > 0).then(|| (pod.clone(), added))
        };
        Self::with(&self.namespace, self.pods.iter().filter_map(gain).collect())
    }
}

/// Nothing is known of an `old` component that the job no longer names. It may have been renamed, and
/// is taken to stand for any pod that is not choosy about its node.
fn makes_room_for(old: Option<&Component>, new: &Component) -> bool {
    let needs = |it: &Component| it.replica_requirements.clone().unwrap_or_default();
    let new = needs(new);
    let Some(old) = old.map(needs) else {
        return new.node_claim.is_none() && !needs_device(&new.resource_request);
    };
    old.node_claim == new.node_claim
        && new.resource_request.iter().all(|(name, it)| it <= old.resource_request.get(name))
}

fn needs_device(requests: &Resources) -> bool {
    requests.iter().any(|(name, _)| name.contains('/'))
}

/// Orders requests by how hard they are to place.
fn size(requests: &Resources) -> (bool, Quantity, Quantity) {
    (needs_device(requests), requests.get("cpu"), requests.get("memory"))
}

/// A workload's unit in each cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Units {
    usual: Arc<Unit>,
    overridden: BTreeMap<String, Arc<Unit>>,
}

impl Units {
    pub fn of(spec: &BindingSpec, PodNotes { usual, overridden }: &PodNotes) -> Self {
        let namespace = &spec.resource.namespace;
        let requirements = spec.replica_requirements.as_ref().or(usual.requirements.as_ref());
        let mut by_cluster = BTreeMap::new();
        for Overridden { clusters, pods } in overridden {
            let PodFacts { requirements, components, traits } = pods;
            let unit = Arc::new(Unit::of(namespace, requirements.as_ref(), components, traits));
            by_cluster.extend(clusters.iter().map(|name| (name.clone(), unit.clone())));
        }
        let usual = Unit::of(namespace, requirements, &spec.components, &usual.traits).into();
        Self { usual, overridden: by_cluster }
    }

    pub fn usual(&self) -> &Unit {
        &self.usual
    }

    pub fn within(&self, cluster: &str) -> &Arc<Unit> {
        self.overridden.get(cluster).unwrap_or(&self.usual)
    }
}

/// Room in one cluster that is promised, and does not show in its status yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reserved {
    /// With a `pods` entry.
    pub total: Resources,
    /// The largest first.
    pub(super) units: Vec<(Arc<Unit>, i64)>,
}

impl Reserved {
    /// A negative count gives room back.
    pub fn add(&mut self, unit: &Arc<Unit>, count: i64) {
        self.total.add(&summable(&unit.total).scaled(count));
        self.total.remove_zeros();
        match self.units.iter_mut().find(|(listed, _)| listed == unit) {
            Some((_, listed)) => *listed += count,
            None => {
                let own = size(&unit.total);
                let at = self.units.partition_point(|(other, _)| size(&other.total) >= own);
                self.units.insert(at, (unit.clone(), count));
            }
        }
        self.units.retain(|(_, count)| *count != 0);
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_empty()
    }
}

impl From<Resources> for Reserved {
    /// Room that is taken from the cluster's totals, and from no node in particular.
    fn from(total: Resources) -> Self {
        Self { total, units: Vec::new() }
    }
}
