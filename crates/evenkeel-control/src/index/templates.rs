//! Users' objects on the hub. A kind is watched only while something needs it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{KindName, MetadataOnly, ObjectKey, ObjectMeta, names};
use evenkeel_core::claim;
use evenkeel_core::claim::marker::{ScaleTarget, Scaler};
use evenkeel_core::facts::Keyed;
use evenkeel_core::interpret::rules::Rules;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::{manifest, meta};
use evenkeel_runtime::{Cached, Packed, Packer, RawObject, Store};
use futures::future::join_all;
use parking_lot::RwLock;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::stored::MetadataDigest;

const CATCH_UP_WITHIN: Duration = Duration::from_secs(30);

pub(crate) struct StoredTemplate {
    packed: Packed<Value>,
    /// Kept for Services only. They tell the node ports that the user chose from those that the
    /// hub's API server allocated.
    managed_fields: Option<Box<str>>,
    generation: Option<i64>,
    metadata: MetadataDigest,
    /// Its status is about an earlier generation.
    pub(crate) is_behind: bool,
    pub(crate) claimant: Option<ObjectKey>,
    /// For an autoscaler: its target, and the key that the target's binding has or would have.
    pub(crate) scales: Option<Box<(ScaleTarget, ObjectKey)>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TemplateTag {
    ClaimedBy(ObjectKey),
    /// The object's name as binding names spell it, if that differs.
    Spelled(ObjectKey),
    Scales(ObjectKey),
}

impl Cached for StoredTemplate {
    type Tag = TemplateTag;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        static PACKER: Packer = Packer::new();
        #[derive(Default, Deserialize)]
        struct Object<S> {
            spec: Spec,
            #[serde(default)]
            status: S,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Status {
            observed_generation: Option<i64>,
        }
        /// An item of a list does not say its kind. But only an autoscaler has `scaleTargetRef`,
        /// only KEDA's has `triggers`, and only a Service has `ipFamilies`.
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            scale_target_ref: Option<ScaleTarget>,
            triggers: Option<IgnoredAny>,
            ip_families: Option<IgnoredAny>,
        }

        let metadata: ObjectMeta = object.metadata()?;
        // A custom kind's status may have any shape.
        let without_status =
            |Object::<IgnoredAny> { spec, .. }| Object { spec, status: Status::default() };
        let Object { spec, status } =
            object.decode().or_else(|_| object.decode().map(without_status)).unwrap_or_default();
        let scales = spec.scale_target_ref.map(|target| {
            let target =
                spec.triggers.map_or(Scaler::Horizontal, |_| Scaler::ScaledObject).complete(target);
            let binding =
                ObjectKey::new(meta::namespace(&metadata), &target.name).binding(&target.kind);
            Box::new((target, binding))
        });
        Ok(Self {
            packed: PACKER.pack(object),
            managed_fields: spec.ip_families.and(object.managed_fields()).map(Into::into),
            generation: metadata.generation,
            metadata: MetadataDigest::of(&metadata),
            is_behind: status.observed_generation.is_some_and(|it| Some(it) < metadata.generation),
            // A template in a foreground deletion may wait long for a member. It does not count as
            // claimed, so that its policy can be deleted meanwhile.
            claimant: claim::claimant(&metadata).filter(|_| !meta::awaits_dependents(&metadata)),
            scales,
        })
    }

    fn tags(&self, key: &ObjectKey) -> Vec<TemplateTag> {
        let spellings = names::spellings(&key.name).filter(|spelled| *spelled != key.name);
        let spelled = spellings.map(|it| TemplateTag::Spelled(ObjectKey::new(&key.namespace, &it)));
        let tags = [
            self.claimant.clone().map(TemplateTag::ClaimedBy),
            self.scales.as_ref().map(|scales| TemplateTag::Scales(scales.1.clone())),
        ];
        tags.into_iter().flatten().chain(spelled).collect()
    }
}

impl StoredTemplate {
    /// Whether a user has edited the template. For a kind without generations, any change counts.
    /// Our own write of a policy's marks does not, although it may raise the generation.
    pub(crate) fn is_edited_in(&self, newer: &Self) -> bool {
        self.claimant == newer.claimant
            && (self.generation.is_none() || self.generation != newer.generation)
    }

    pub(crate) fn has_same_metadata(&self, other: &Self) -> bool {
        self.metadata == other.metadata
    }

    pub(crate) fn labels(&self) -> Option<BTreeMap<String, String>> {
        Some(self.packed.unpack_as::<MetadataOnly>().ok()?.metadata.labels.unwrap_or_default())
    }

    /// A template that is nested too deeply to be decoded comes back as an outline, with only its
    /// metadata.
    pub(crate) fn unpack(
        &self,
        kind: &KindName,
        rules_of: impl Fn(&Value) -> Rules,
    ) -> Option<Template> {
        let whole = self.packed.unpack().ok();
        let is_outline = whole.is_none();
        let outline =
            || Some(json!({"metadata": self.packed.unpack_as::<MetadataOnly>().ok()?.metadata}));
        let mut object = whole.or_else(outline)?;
        manifest::set_kind(&mut object, &kind.api_version, &kind.kind);
        let mut template = Template::with_rules(rules_of(&object), object).ok()?;
        template.is_outline = is_outline;
        Some(template.written_by(self.managed_fields.as_deref()))
    }
}

type Watched = Arc<Store<StoredTemplate>>;

#[derive(Default)]
pub(crate) struct Templates(RwLock<BTreeMap<KindName, Watched>>);

impl Templates {
    /// The watch starts under the lock. A pass that its first events cause then waits for the lock,
    /// and so finds the store.
    pub(super) fn add(&self, kind: &KindName, watch: impl FnOnce() -> Store<StoredTemplate>) {
        self.0.write().entry(kind.clone()).or_insert_with(|| Arc::new(watch()));
    }

    pub(super) fn remove(&self, kind: &KindName) {
        self.0.write().remove(kind);
    }

    pub(super) fn store(&self, kind: &KindName) -> Option<Watched> {
        self.0.read().get(kind).cloned()
    }

    /// A kind that can no longer be listed must not hold up all the others.
    pub(super) async fn catch_up(&self, moment: Option<tokio::time::Instant>) {
        let listed: Vec<_> =
            self.0.read().values().filter(|store| store.is_synced()).cloned().collect();
        join_all(listed.iter().map(|store| timeout(CATCH_UP_WITHIN, store.catch_up(moment)))).await;
    }

    pub(crate) fn kinds(&self) -> Vec<KindName> {
        self.0.read().keys().cloned().collect()
    }

    /// The objects of a kind with this namespace and name, either of which may be empty for any.
    pub(crate) fn selected(&self, kind: &KindName, by: &ObjectKey) -> Keyed<StoredTemplate> {
        let Some(store) = self.store(kind) else { return Vec::new() };
        let mut found = match (by.namespace.as_str(), by.name.as_str()) {
            ("", _) => store.all(),
            (namespace, "") => store.in_namespace(namespace),
            _ => store.get(by).found().map(|stored| (by.clone(), stored)).into_iter().collect(),
        };
        found.retain(|(key, _)| by.name.is_empty() || by.name == key.name);
        found
    }

    /// Every object whose binding would have this key.
    pub(super) fn named_by(&self, binding: &ObjectKey) -> Vec<(KindName, Arc<StoredTemplate>)> {
        let mut named = Vec::new();
        for (kind, store) in self.0.read().iter() {
            let stem = binding.name.strip_suffix(kind.kind.to_ascii_lowercase().as_str());
            let Some(name) = stem.and_then(|it| it.strip_suffix('-')) else { continue };
            let key = ObjectKey::new(&binding.namespace, name);
            let respelled = store.tagged(&TemplateTag::Spelled(key.clone()));
            let found =
                store.get(&key).found().map(|stored| (key, stored)).into_iter().chain(respelled);
            let bound = found.filter(|(key, _)| key.binding(&kind.kind) == *binding);
            named.extend(bound.map(|(_, stored)| (kind.clone(), stored)));
        }
        named
    }

    /// The binding keys of the templates that a policy claims.
    pub(super) fn claimed_by(&self, policy: &ObjectKey) -> Vec<ObjectKey> {
        let (stores, tag) = (self.0.read(), TemplateTag::ClaimedBy(policy.clone()));
        let claimed = stores.iter().flat_map(|(kind, store)| {
            store.tagged(&tag).into_iter().map(|(key, _)| key.binding(&kind.kind))
        });
        claimed.collect()
    }
}
