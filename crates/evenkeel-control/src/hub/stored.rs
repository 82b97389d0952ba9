//! What is kept of each of the hub's kinds, and what it can be found by.

use std::fmt;

use compact_str::CompactString;
use evenkeel_api::keys::annotation;
use evenkeel_api::{
    Binding, ObjectMeta, OverridePolicy, Policy, RebalancePolicy, Work, WorkloadRebalancer,
    condition,
};
use evenkeel_core::binding::conditions::SCHEDULED;
use evenkeel_core::binding::dependencies::{DEPENDENCIES_FOUND, Parent};
use evenkeel_core::binding::history::History;
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::claim::Claim;
use evenkeel_core::moves::Pace;
use evenkeel_core::object::meta;
use evenkeel_core::place::companions::Pods;
use evenkeel_core::work::owner;
use evenkeel_core::work::removal::RemovalOrder;
use evenkeel_runtime::{Cached, ObjectKey, Packed, Packer, RawObject};
use serde::Deserialize;

type Decoded<T> = Result<T, serde_json::Error>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KindName {
    pub(crate) api_version: CompactString,
    pub(crate) kind: CompactString,
}

impl KindName {
    pub(crate) fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }
}

impl fmt::Display for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}

#[derive(Deserialize)]
pub(crate) struct MetadataOnly {
    pub(crate) metadata: ObjectMeta,
}

/// The key of the policy that claims an object.
pub(crate) fn claimant(object: &ObjectMeta) -> Option<ObjectKey> {
    Claim::on(object).map(|claim| ObjectKey::new(claim.namespace, claim.name))
}

pub(crate) struct StoredPolicy(pub(crate) Policy);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PolicyTag {
    Kind(KindName),
    /// The policy's own namespace, and the name that it selects. Either may be empty.
    Selects(KindName, ObjectKey),
}

impl Cached for StoredPolicy {
    type Tag = PolicyTag;

    fn reduce(object: &RawObject) -> Decoded<Self> {
        object.decode().map(Self)
    }

    fn tags(&self, key: &ObjectKey) -> Vec<PolicyTag> {
        let selectors = self.0.spec.resource_selectors.iter();
        let tags = selectors.flat_map(|selector| {
            let kind = KindName::new(&selector.api_version, &selector.kind);
            let selected = ObjectKey::new(&key.namespace, &selector.name);
            [PolicyTag::Selects(kind.clone(), selected), PolicyTag::Kind(kind)]
        });
        tags.collect()
    }
}

pub(crate) struct StoredOverride(pub(crate) OverridePolicy);

impl Cached for StoredOverride {
    type Tag = ();

    fn reduce(object: &RawObject) -> Decoded<Self> {
        object.decode().map(Self)
    }
}

pub(crate) struct StoredRebalancer(pub(crate) WorkloadRebalancer);

impl Cached for StoredRebalancer {
    type Tag = ();

    fn reduce(object: &RawObject) -> Decoded<Self> {
        object.decode().map(Self)
    }
}

pub(crate) struct StoredRebalancePolicy(pub(crate) RebalancePolicy);

impl Cached for StoredRebalancePolicy {
    type Tag = ();

    fn reduce(object: &RawObject) -> Decoded<Self> {
        object.decode().map(Self)
    }
}

pub(crate) struct StoredBinding {
    pub(crate) packed: Packed<Binding>,
    pub(crate) kind: KindName,
    pub(crate) claimant: Option<ObjectKey>,
    /// The names of the rebalancers that it has served.
    pub(crate) served: Box<[CompactString]>,
    pub(crate) is_moving: bool,
    pub(crate) is_stalled: bool,
    is_unplaced: bool,
    /// Present if it has dependencies.
    pub(crate) parent: Option<Box<Parent>>,
    pub(crate) misses_dependency: bool,
    /// Present if a Service or a disruption budget may have to follow it.
    pub(crate) pods: Option<Box<Pods>>,
    /// The names of the bindings that depend on it.
    required_by: Box<[CompactString]>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BindingTag {
    /// Of its template, or of a dependency.
    Kind(KindName),
    ClaimedBy(ObjectKey),
    /// A dependency's namespace and name; the name is empty for one that is selected by labels.
    Needs(KindName, ObjectKey),
    RequiredBy(ObjectKey),
    /// It has [`Pods`] in this namespace.
    PodsIn(CompactString),
    Moving,
    /// It has a policy, and its last scheduling failed or its first has not been reported.
    Unplaced,
}

impl Cached for StoredBinding {
    type Tag = BindingTag;
    const SETTLES_DOUBTS: bool = true;

    fn reduce(object: &RawObject) -> Decoded<Self> {
        static PACKER: Packer = Packer::new();
        let binding: Binding = object.decode()?;
        let served = History::of(&binding).requests.into_iter();
        Ok(Self {
            packed: PACKER.pack(object),
            kind: KindName::new(&binding.spec.resource.api_version, &binding.spec.resource.kind),
            claimant: claimant(&binding.metadata),
            served: served.map(|served| served.id.rebalancer.into()).collect(),
            parent: Parent::of(&binding).map(Box::new),
            misses_dependency: condition::find(&binding.status.conditions, DEPENDENCIES_FOUND)
                .is_some(),
            pods: Pods::of(&binding).map(Box::new),
            required_by: binding
                .spec
                .required_by
                .iter()
                .map(|it| it.name.as_str().into())
                .collect(),
            is_moving: MoveRecord::of(&binding).is_some(),
            is_stalled: Pace::of(&binding.status) == Some(Pace::Stalled),
            is_unplaced: !condition::is_true(&binding.status.conditions, SCHEDULED),
        })
    }

    fn tags(&self, key: &ObjectKey) -> Vec<BindingTag> {
        let tags = [
            Some(BindingTag::Kind(self.kind.clone())),
            self.claimant.clone().map(BindingTag::ClaimedBy),
            self.pods.as_ref().map(|_| BindingTag::PodsIn(key.namespace.clone())),
            self.is_moving.then_some(BindingTag::Moving),
            (self.is_unplaced && self.claimant.is_some()).then_some(BindingTag::Unplaced),
        ];
        let needs = self
            .needs()
            .flat_map(|(kind, key)| [BindingTag::Kind(kind.clone()), BindingTag::Needs(kind, key)]);
        let parents = self.required_by.iter().map(|name| ObjectKey::new(&key.namespace, name));
        tags.into_iter().flatten().chain(needs).chain(parents.map(BindingTag::RequiredBy)).collect()
    }
}

impl StoredBinding {
    pub(super) fn needs(&self) -> impl Iterator<Item = (KindName, ObjectKey)> {
        self.parent.iter().flat_map(|parent| &parent.needs).map(|needed| {
            (
                KindName::new(&needed.api_version, &needed.kind),
                ObjectKey::new(&needed.namespace, &needed.name),
            )
        })
    }
}

pub(crate) struct StoredWork {
    pub(crate) packed: Packed<Work>,
    version: u64,
    pub(crate) binding: Option<ObjectKey>,
    /// The name of the namespace that the Work propagates without a binding.
    pub(super) namespace: Option<CompactString>,
    pub(crate) has_replicas: bool,
    /// Changes whenever the member has something new to do.
    pub(super) orders: (Option<i64>, bool, Option<RemovalOrder>),
}

impl StoredWork {
    /// Whether no placement wants its copy any more.
    pub(crate) fn is_unwanted(&self) -> bool {
        self.orders.2.is_some()
    }

    /// Whether `work` is this, already unpacked. No two Works have the same version.
    pub(crate) fn is(&self, work: &Work) -> bool {
        work.metadata.resource_version.as_ref().and_then(|it| it.parse().ok()) == Some(self.version)
    }
}

impl Cached for StoredWork {
    /// The key of its binding.
    type Tag = ObjectKey;
    const SETTLES_DOUBTS: bool = true;

    fn reduce(object: &RawObject) -> Decoded<Self> {
        static PACKER: Packer = Packer::new();
        let MetadataOnly { metadata } = object.decode()?;
        let mut owners = metadata.owner_references.iter().flatten();
        Ok(Self {
            packed: PACKER.pack(object),
            version: object.version(),
            binding: owner::binding_of(&metadata)
                .map(|(namespace, name)| ObjectKey::new(namespace, name)),
            namespace: owners
                .find(|owner| owner.kind == "Namespace")
                .map(|owner| owner.name.as_str().into()),
            has_replicas: meta::annotation(&metadata, annotation::REPLICAS).is_some(),
            orders: (
                metadata.generation,
                meta::is_terminating(&metadata),
                RemovalOrder::on(&metadata),
            ),
        })
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<ObjectKey> {
        self.binding.iter().cloned().collect()
    }
}
