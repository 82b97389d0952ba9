//! What is kept of each of the hub's kinds, and what it can be found by.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use evenkeel_api::{
    Binding, KindName, MetadataOnly, ObjectKey, ObjectMeta, OverridePolicy, Policy,
    ResourceSelector,
};
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::facts::{BindingSummary, BindingTag};
use evenkeel_core::render::overrides;
use evenkeel_core::report::vitals::Vitals;
use evenkeel_core::rollout::StoredRevision;
use evenkeel_runtime::{Cached, Packed, Packer, RawObject};
use jiff::Timestamp;
use serde::Deserialize;

type Decoded<T> = Result<T, serde_json::Error>;

pub(crate) struct StoredPolicy {
    pub(crate) policy: Arc<Policy>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PolicyTag {
    /// It names a PriorityClass.
    Prioritizes,
    Kind(KindName),
    /// The policy's own namespace, and the name that it selects. Either may be empty.
    Selects(KindName, ObjectKey),
}

impl Cached for StoredPolicy {
    type Tag = PolicyTag;

    fn reduce(object: &RawObject) -> Decoded<Self> {
        Ok(Self { policy: object.decode()? })
    }

    fn outline(object: &RawObject) -> Option<Self> {
        let (metadata, Reach { resource_selectors, priority }) = Reach::of(object)?;
        let mut policy = Policy { metadata, ..Policy::default() };
        (policy.spec.resource_selectors, policy.spec.priority) = (resource_selectors, priority);
        Some(Self { policy: Arc::new(policy) })
    }

    fn tags(&self, key: &ObjectKey) -> Vec<PolicyTag> {
        let tags = self.policy.spec.resource_selectors.iter().flat_map(|selector| {
            let kind = KindName::new(&selector.api_version, &selector.kind);
            let selected = ObjectKey::new(&key.namespace, &selector.name);
            [PolicyTag::Selects(kind.clone(), selected), PolicyTag::Kind(kind)]
        });
        let has_priority = self.policy.spec.schedule_priority.is_some();
        tags.chain(has_priority.then_some(PolicyTag::Prioritizes)).collect()
    }
}

pub(crate) struct StoredOverride {
    pub(crate) policy: Arc<OverridePolicy>,
    /// Only its metadata and selectors could be decoded. Without selectors it selects everything.
    pub(crate) is_outline: bool,
}

impl Cached for StoredOverride {
    type Tag = overrides::Reach;

    fn tags(&self, _key: &ObjectKey) -> Vec<Self::Tag> {
        overrides::Reach::of_policy(&self.policy)
    }

    fn reduce(object: &RawObject) -> Decoded<Self> {
        Ok(Self { policy: object.decode()?, is_outline: false })
    }

    fn outline(object: &RawObject) -> Option<Self> {
        let (metadata, reach) = Reach::of(object)?;
        let mut policy = OverridePolicy { metadata, ..OverridePolicy::default() };
        policy.spec.resource_selectors = reach.resource_selectors;
        Some(Self { policy: Arc::new(policy), is_outline: true })
    }
}

/// The part of a policy's spec that says which objects it is about.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reach {
    resource_selectors: Vec<ResourceSelector>,
    priority: i32,
}

impl Reach {
    fn of(object: &RawObject) -> Option<(ObjectMeta, Self)> {
        #[derive(Default, Deserialize)]
        struct Object {
            spec: Reach,
        }
        let MetadataOnly { metadata } = object.decode().ok()?;
        Some((metadata, object.decode::<Object>().unwrap_or_default().spec))
    }
}

pub(crate) struct StoredBinding {
    pub(super) packed: Packed<Binding>,
    pub(crate) summary: Arc<BindingSummary>,
    /// Kept ready, so that a scrape decodes nothing.
    pub(crate) vitals: Vitals,
    metadata: MetadataDigest,
}

/// Changes with every write but one of the status alone, if the kind has generations.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct MetadataDigest(u64);

impl MetadataDigest {
    pub(super) fn of(it: &ObjectMeta) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let owners = Vec::from_iter(it.owner_references.iter().flatten().map(|owner| &owner.uid));
        let life =
            (&it.uid, it.generation, it.deletion_timestamp.is_some(), &it.finalizers, owners);
        Self(HASHER.hash_one((life, &it.labels, &it.annotations)))
    }
}

impl StoredBinding {
    pub(crate) fn has_same_metadata(&self, other: &Self) -> bool {
        self.metadata == other.metadata
    }

    pub(crate) fn moving_since(&self) -> Option<Timestamp> {
        let binding = self.summary.is_moving.then(|| self.packed.unpack().ok())??;
        // A record that has been mangled has no start.
        Some(MoveRecord::of(&binding)?.since).filter(|since| *since != Timestamp::UNIX_EPOCH)
    }
}

impl Cached for StoredBinding {
    type Tag = BindingTag;

    fn reduce(object: &RawObject) -> Decoded<Self> {
        static PACKER: Packer = Packer::new();
        let binding: Binding = object.decode()?;
        Ok(Self {
            packed: PACKER.pack(object),
            summary: Arc::new(BindingSummary::of(&binding)),
            vitals: Vitals::of(&binding),
            metadata: MetadataDigest::of(&binding.metadata),
        })
    }

    fn tags(&self, key: &ObjectKey) -> Vec<BindingTag> {
        self.summary.tags(key)
    }
}

/// A Secret that holds one revision of a workload.
pub(crate) struct RevisionSecret(pub(crate) Arc<StoredRevision>);

impl Cached for RevisionSecret {
    /// The key of the workload's binding.
    type Tag = ObjectKey;

    fn reduce(object: &RawObject) -> Decoded<Self> {
        Ok(Self(StoredRevision::of_secret(&object.decode()?)?.into()))
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<ObjectKey> {
        Vec::from_iter(self.0.binding())
    }
}
