//! Summaries of bindings and Works. The index keeps those objects compressed, and decoding one is
//! costly, so the few fields that other objects' passes ask about are kept ready here.

use std::collections::BTreeSet;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, KindName, ObjectKey, ObjectMeta, Work, condition, names};

use super::{Briefing, Interest};
use crate::binding::conditions::SCHEDULED;
use crate::binding::dependencies::{DEPENDENCIES_FOUND, Parent};
use crate::binding::history::History;
use crate::binding::record::MoveRecord;
use crate::binding::shape;
use crate::claim;
use crate::interpret::kinds;
use crate::moves::Pace;
use crate::object::manifest::{self, Identity};
use crate::object::meta;
use crate::place::companions::Pods;
use crate::place::groups::{GroupId, Mate};
use crate::quota::{self, Usage};
use crate::rollout::{CONFIGURATION, ReleaseRecord};
use crate::schedule;
use crate::traffic;
use crate::work::owner;
use crate::work::removal::RemovalOrder;

#[derive(Debug)]
pub struct BindingSummary {
    /// Of its template.
    pub kind: KindName,
    pub claimant: Option<ObjectKey>,
    /// The names of the rebalancers that it has been placed for.
    pub served: Box<[String]>,
    /// Those of its placement.
    pub clusters: Box<[Box<str>]>,
    pub interest: Interest,
    pub is_moving: bool,
    pub is_stalled: bool,
    is_unplaced: bool,
    lacks_room: bool,
    pub priority: i32,
    /// Present if it is in an affinity group.
    pub grouping: Option<Box<Grouping>>,
    /// Present if it has dependencies.
    pub parent: Option<Box<Parent>>,
    pub misses_dependency: bool,
    /// Present if a Service or a disruption budget may have to follow it.
    pub pods: Option<Box<Pods>>,
    /// Present under a RolloutPolicy.
    pub release: Option<Box<ReleaseRecord>>,
    /// Present if it steers traffic.
    pub traffic: Option<Box<traffic::Request>>,
    /// Present once a quota has charged it.
    pub usage: Option<Box<Usage>>,
    pub runs_pods: bool,
    /// The names of the bindings that depend on it.
    required_by: Box<[String]>,
}

/// What the others of a binding's affinity groups must hear of.
#[derive(Debug, PartialEq)]
pub struct Grouping {
    pub groups: Vec<GroupId>,
    whereabouts: Option<String>,
}

/// What a binding can be found by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BindingTag {
    /// Of its template, of a dependency, or of anything else that it reads.
    Kind(KindName),
    ClaimedBy(ObjectKey),
    /// A dependency's namespace and name. The name is empty for one that is selected by labels.
    Needs(KindName, ObjectKey),
    RequiredBy(ObjectKey),
    /// It has [`Pods`] in this namespace.
    PodsIn(String),
    /// A quota of this namespace has refused it something.
    AwaitsQuota(String),
    Moving,
    /// It follows the RolloutPolicy with this name.
    RollsOutBy(String),
    /// Its revisions cover the ConfigMap or Secret that has, or would have, this binding.
    Configures(ObjectKey),
    /// It keeps this object at its weights.
    Steers(KindName, ObjectKey),
    /// It has a policy, and its last scheduling failed or its first has not been reported.
    Unplaced,
    /// Its last scheduling failed, and more room may help.
    LacksRoom,
    /// Its priority is not 0.
    Prioritized,
    In(GroupId),
}

impl BindingSummary {
    pub fn of(binding: &Binding) -> Self {
        let conditions = &binding.status.conditions;
        Self {
            kind: KindName::of(&binding.spec.resource),
            claimant: claim::claimant(&binding.metadata),
            served: History::of(binding).requests.into_iter().map(|it| it.id.rebalancer).collect(),
            clusters: binding.spec.clusters.iter().map(|it| it.name.as_str().into()).collect(),
            interest: Interest::of(binding),
            is_moving: MoveRecord::of(binding).is_some(),
            is_stalled: Pace::of(&binding.status) == Some(Pace::Stalled),
            is_unplaced: !condition::is_true(conditions, SCHEDULED),
            lacks_room: condition::find(conditions, SCHEDULED)
                .is_some_and(schedule::is_for_lack_of_room),
            priority: shape::priority(&binding.spec),
            grouping: binding.spec.workload_affinity_groups.as_ref().map(|_| {
                let whereabouts =
                    Mate::of(binding, &[], &BTreeSet::new()).map(|it| it.whereabouts());
                Box::new(Grouping { groups: GroupId::all_of(&binding.spec).collect(), whereabouts })
            }),
            parent: Parent::of(binding).map(Box::new),
            misses_dependency: condition::find(conditions, DEPENDENCIES_FOUND).is_some(),
            pods: Pods::of(binding).map(Box::new),
            release: ReleaseRecord::of(binding).map(Box::new),
            traffic: traffic::Request::of(binding).and_then(Result::ok).map(Box::new),
            usage: Usage::of(binding).map(Box::new),
            runs_pods: quota::runs_pods(&binding.spec),
            required_by: binding.spec.required_by.iter().map(|it| it.name.clone()).collect(),
        }
    }

    pub fn tags(&self, key: &ObjectKey) -> Vec<BindingTag> {
        let own = [
            self.claimant.clone().map(BindingTag::ClaimedBy),
            self.pods.as_ref().map(|_| BindingTag::PodsIn(key.namespace.to_string())),
            self.usage
                .as_ref()
                .filter(|it| !it.wanted.is_empty())
                .map(|_| BindingTag::AwaitsQuota(key.namespace.to_string())),
            self.is_moving.then_some(BindingTag::Moving),
            (self.is_unplaced && self.claimant.is_some()).then_some(BindingTag::Unplaced),
            (self.lacks_room && self.claimant.is_some()).then_some(BindingTag::LacksRoom),
            (self.priority != 0).then_some(BindingTag::Prioritized),
            self.release.as_ref().map(|it| BindingTag::RollsOutBy(it.policy.clone())),
        ];
        let mut tags: Vec<_> = own.into_iter().flatten().collect();
        tags.extend(self.kinds().into_iter().map(BindingTag::Kind));
        tags.extend(self.needs().map(|(kind, key)| BindingTag::Needs(kind, key)));
        tags.extend(
            self.required_by
                .iter()
                .map(|name| BindingTag::RequiredBy(ObjectKey::new(&key.namespace, name))),
        );
        tags.extend(self.configuration(key).map(BindingTag::Configures));
        tags.extend(self.grouping.iter().flat_map(|it| &it.groups).cloned().map(BindingTag::In));
        let steered = self.traffic.iter().flat_map(|it| it.objects());
        tags.extend(steered.map(|(kind, key)| BindingTag::Steers(kind.clone(), key.clone())));
        tags
    }

    pub fn is_placed_on(&self, cluster: &str) -> bool {
        self.clusters.iter().any(|name| **name == *cluster)
    }

    /// The kinds that must be watched for it.
    pub fn kinds(&self) -> Vec<KindName> {
        let mut kinds: Vec<_> =
            self.needs().map(|(kind, _)| kind).chain([self.kind.clone()]).collect();
        if self.release.as_ref().is_some_and(|it| !it.configuration.is_empty()) {
            kinds.extend(CONFIGURATION);
        }
        kinds.extend(self.traffic.iter().flat_map(|it| it.objects()).map(|(kind, _)| kind.clone()));
        kinds.sort();
        kinds.dedup();
        kinds
    }

    /// The keys of the bindings of the ConfigMaps and Secrets that its revisions cover. `key` is its own.
    pub fn configuration(&self, key: &ObjectKey) -> impl Iterator<Item = ObjectKey> {
        let names = self.release.iter().flat_map(|it| &it.configuration);
        names.map(|name| ObjectKey::new(&key.namespace, name))
    }

    /// The kind and key of each dependency.
    pub fn needs(&self) -> impl Iterator<Item = (KindName, ObjectKey)> {
        self.parent.iter().flat_map(|parent| &parent.needs).map(|needed| {
            (
                KindName::new(&needed.api_version, &needed.kind),
                ObjectKey::new(&needed.namespace, &needed.name),
            )
        })
    }
}

#[derive(Debug)]
pub struct WorkSummary {
    version: u64,
    pub binding: Option<ObjectKey>,
    /// The name of the namespace that the Work propagates without a binding.
    pub namespace: Option<Box<str>>,
    /// The namespaces that its objects are in.
    pub destinations: Box<[Box<str>]>,
    /// The quota whose static assignment it carries.
    pub quota: Option<Box<ObjectKey>>,
    pub has_replicas: bool,
    /// Its object is of a built-in kind that runs pods.
    pub runs_pods: bool,
    /// Its object is a custom resource, which may run pods for all that the hub knows.
    pub is_custom: bool,
    pub orders: Orders,
    pub is_noted_as_orphan: bool,
}

/// The parts of a Work that its member must act on. They are compared to tell a new order from a
/// write of the Work's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orders {
    generation: Option<i64>,
    is_terminating: bool,
    removal: Option<RemovalOrder>,
    /// A hash of the noted [`Briefing`].
    briefing: u32,
}

impl Orders {
    pub fn on(work: &ObjectMeta) -> Self {
        Self {
            generation: work.generation,
            is_terminating: meta::is_terminating(work),
            removal: RemovalOrder::on(work),
            briefing: meta::annotation(work, annotation::BRIEFING).map_or(0, names::fnv1a32),
        }
    }
}

impl WorkSummary {
    pub fn of(work: &ObjectMeta, objects: &[Identity]) -> Self {
        let (api_version, kind) = objects.first().map_or(("", ""), |it| (it.api_version, it.kind));
        let mut owners = work.owner_references.iter().flatten();
        Self {
            version: version(work),
            binding: owner::binding_of(work)
                .map(|(namespace, name)| ObjectKey::new(namespace, name)),
            namespace: owners.find(|it| it.kind == "Namespace").map(|it| it.name.as_str().into()),
            destinations: objects.iter().map(|it| it.namespace.into()).collect(),
            quota: owner::quota_of(work).map(Box::new),
            has_replicas: meta::annotation(work, annotation::REPLICAS).is_some(),
            runs_pods: kinds::runs_pods(api_version, kind),
            is_custom: manifest::is_custom(api_version),
            orders: Orders::on(work),
            is_noted_as_orphan: Briefing::on(work).is_orphan,
        }
    }

    pub fn needs(&self, namespace: &str) -> bool {
        self.destinations.iter().any(|it| **it == *namespace)
    }

    /// Whether no placement wants its copy any more.
    pub fn is_unwanted(&self) -> bool {
        self.orders.removal.is_some()
    }

    /// Whether it was made from this version of the Work. No two Works have the same version.
    pub fn describes(&self, work: &Work) -> bool {
        version(&work.metadata) == self.version
    }

    pub fn is_bound_in(&self, namespace: &str) -> bool {
        self.binding.as_ref().is_some_and(|binding| binding.namespace == namespace)
    }
}

fn version(object: &ObjectMeta) -> u64 {
    object.resource_version.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0)
}
