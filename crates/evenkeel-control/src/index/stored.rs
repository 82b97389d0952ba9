//! What is kept of each of the hub's kinds, and what it can be found by.

use std::sync::Arc;

use evenkeel_api::keys::annotation;
use evenkeel_api::{
    Binding, Customization, CustomizationSpec, KindName, MetadataOnly, ObjectKey, ObjectMeta,
    OverridePolicy, Policy, ResourceSelector, Work, names,
};
use evenkeel_core::facts::{BindingSummary, BindingTag, WorkSummary};
use evenkeel_core::interpret::rules::Operation;
use evenkeel_core::object::meta;
use evenkeel_core::rollout::StoredRevision;
use evenkeel_runtime::{Cached, Packed, Packer, RawObject};
use serde::Deserialize;
use serde_json::Value;

type Decoded<T> = Result<T, serde_json::Error>;

pub(crate) struct StoredPolicy {
    pub(crate) policy: Arc<Policy>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PolicyTag {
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
        tags.collect()
    }
}

pub(crate) struct StoredOverride {
    pub(crate) policy: Arc<OverridePolicy>,
    /// Only its metadata and selectors could be decoded. Without selectors it selects everything.
    pub(super) is_outline: bool,
}

impl Cached for StoredOverride {
    type Tag = ();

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

pub(super) struct StoredCustomization(pub(super) Arc<Customization>);

impl StoredCustomization {
    pub(super) fn target(&self) -> KindName {
        KindName::new(&self.0.spec.target.api_version, &self.0.spec.target.kind)
    }
}

impl Cached for StoredCustomization {
    type Tag = KindName;

    fn reduce(object: &RawObject) -> Decoded<Self> {
        object.decode().map(Self)
    }

    fn outline(object: &RawObject) -> Option<Self> {
        let MetadataOnly { metadata } = object.decode().ok()?;
        let target = object.decode::<Value>().ok()?.pointer_mut("/spec/target")?.take();
        let spec = CustomizationSpec {
            target: serde_json::from_value(target).ok()?,
            customizations: Operation::all_failing(),
        };
        Some(Self(Arc::new(Customization { metadata, spec })))
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<KindName> {
        vec![self.target()]
    }
}

pub(crate) struct StoredBinding {
    pub(super) packed: Packed<Binding>,
    pub(crate) summary: Arc<BindingSummary>,
}

impl Cached for StoredBinding {
    type Tag = BindingTag;

    fn reduce(object: &RawObject) -> Decoded<Self> {
        static PACKER: Packer = Packer::new();
        let summary = Arc::new(BindingSummary::of(&object.decode()?));
        Ok(Self { packed: PACKER.pack(object), summary })
    }

    fn tags(&self, key: &ObjectKey) -> Vec<BindingTag> {
        self.summary.tags(key)
    }
}

pub(crate) struct StoredWork {
    pub(crate) packed: Packed<Work>,
    pub(crate) summary: Arc<WorkSummary>,
}

impl Cached for StoredWork {
    /// The key of its binding.
    type Tag = ObjectKey;

    fn reduce(object: &RawObject) -> Decoded<Self> {
        static PACKER: Packer = Packer::new();
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Object {
            metadata: ObjectMeta,
            spec: Spec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            workload: Manifests,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Manifests {
            manifests: Vec<Typed>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Typed {
            api_version: String,
            kind: String,
        }

        let without_spec = |MetadataOnly { metadata }| Object { metadata, spec: Spec::default() };
        let Object { metadata, spec } =
            object.decode().or_else(|_| object.decode().map(without_spec))?;
        let Typed { api_version, kind } =
            spec.workload.manifests.into_iter().next().unwrap_or_default();
        let summary = Arc::new(WorkSummary::of(&metadata, &KindName::new(&api_version, &kind)));
        Ok(Self { packed: PACKER.pack(object), summary })
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<ObjectKey> {
        self.summary.binding.iter().cloned().collect()
    }
}

/// A Secret that holds content for a Work.
pub(crate) struct ContentSecret {
    pub(crate) metadata: ObjectMeta,
    /// `None` outside an execution namespace, where anyone may have used the label.
    pub(crate) work: Option<ObjectKey>,
    pub(crate) packed: Packed<Value>,
}

impl Cached for ContentSecret {
    /// The key of its Work.
    type Tag = ObjectKey;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        static PACKER: Packer = Packer::new();
        let MetadataOnly { metadata } = object.decode()?;
        let namespace = meta::namespace(&metadata);
        let work = meta::annotation(&metadata, annotation::WORK_NAME)
            .filter(|name| !name.is_empty() && names::cluster_of(namespace).is_some())
            .map(|name| ObjectKey::new(namespace, name));
        Ok(Self { metadata, work, packed: PACKER.pack(object) })
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<ObjectKey> {
        self.work.iter().cloned().collect()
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

#[cfg(test)]
mod tests {
    use evenkeel_core::interpret::rules::Rules;
    use evenkeel_interpret::SharedSandbox;
    use serde_json::json;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_kind_whose_customization_cannot_be_decoded_is_not_judged_by_the_built_in_rules() {
        let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget"});
        let spec = json!({"target": widget, "customizations": {"retention": 7}});
        let stored = json!({"metadata": {"name": "widgets", "resourceVersion": "1"}, "spec": spec});
        let stored = RawObject::parse(&stored.to_string()).unwrap();
        assert!(StoredCustomization::reduce(&stored).is_err());
        let outline = StoredCustomization::outline(&stored).unwrap();
        let error = Rules::of(&widget).with(outline.0, &SharedSandbox).demand(&widget).unwrap_err();
        assert!(error.to_string().contains("cannot be decoded"), "{error}");
    }
}
