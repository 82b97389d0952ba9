//! A revision: all that it takes to render a workload and its configuration as they once were, for
//! any cluster. Each is stored whole in one immutable Secret in the system namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{KindName, ObjectKey, ObjectMeta, OverridePolicy, names};
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Number;
use crate::interpret::kinds::{self, Dependency, items, references};
use crate::interpret::template::Template;
use crate::object::digest::{self, Digester};
use crate::object::manifest::{self, Identity, at};
use crate::object::meta;
use crate::render::{Payload, overrides};

/// The kinds of a workload's dependencies that its revisions cover.
pub(crate) const CONFIGURATION: [KindName; 2] = [KindName::CONFIG_MAP, KindName::SECRET];
/// JSON, in an LZ4 block that begins with its unpacked length.
const DATA_KEY: &str = "revision.json.lz4";
/// What any Secret can hold.
const MOST_PACKED_BYTES: usize = 1 << 20;
const MOST_BYTES: usize = 16 << 20;
/// On the Secret, where only those who may read the content see it.
const DIGEST: &str = "evenkeel.io/content-digest";
/// On the Secret: `KIND/NAMESPACE/NAME`.
const WORKLOAD: &str = "evenkeel.io/workload";
const MOST_CHANGE_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub(super) template: Value,
    /// Those that may apply to the template or to its configuration.
    #[serde(default)]
    pub(super) overrides: Vec<OverridePolicy>,
    /// Its ConfigMaps and Secrets, by the names of their bindings.
    #[serde(default)]
    pub(super) configuration: BTreeMap<String, Value>,
    /// Those of them that have been deleted from the hub. Their content is kept, so that creating one
    /// again is an edit like any other.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) deleted: BTreeSet<String>,
    /// What the clusters ran when the workload first got a policy, if that was not the template.
    #[serde(default)]
    pub(super) found: BTreeMap<String, Payload>,
}

/// A revision as the hub has it. It is unpacked only when a cluster needs it.
#[derive(Debug)]
pub struct StoredRevision {
    pub metadata: ObjectMeta,
    packed: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "with its ConfigMaps and Secrets it is over the limit of 1 MiB compressed, 16 MiB whole or 127 levels"
)]
pub(crate) struct TooLarge;

/// The ConfigMaps and Secrets among what a workload needs, by the names of their bindings.
pub(crate) fn configuration_of(needs: Vec<Dependency>) -> BTreeMap<String, (KindName, ObjectKey)> {
    let named = needs.into_iter().map(|it| {
        let object =
            (KindName::new(&it.api_version, &it.kind), ObjectKey::new(&it.namespace, &it.name));
        (names::binding(&it.kind, &it.name), object)
    });
    named.filter(|(_, (kind, _))| CONFIGURATION.contains(kind)).collect()
}

impl Revision {
    pub(crate) fn new(template: &Template, found: BTreeMap<String, Payload>) -> Self {
        Self {
            template: kept(template),
            overrides: Vec::new(),
            configuration: BTreeMap::new(),
            deleted: BTreeSet::new(),
            found,
        }
    }

    /// Adds the `configuration` that the hub has, and the overrides that bear on any of it.
    #[must_use]
    pub(crate) fn with(
        mut self,
        template: &Template,
        configuration: &[Template],
        all: &[Arc<OverridePolicy>],
    ) -> Self {
        let objects = || configuration.iter().chain([template]);
        let selects =
            |policy: &OverridePolicy| objects().any(|it| overrides::selects(policy, &it.subject()));
        let is_namespaced = |policy: &OverridePolicy| !meta::namespace(&policy.metadata).is_empty();
        // Namespaced policies select by the labels that the cluster-scoped ones have left.
        let are_labels_changed =
            all.iter().any(|it| !is_namespaced(it) && selects(it) && relabels(it));
        let bearing =
            all.iter().filter(|it| selects(it) || are_labels_changed && is_namespaced(it));
        let reduced = |policy: &Arc<OverridePolicy>| {
            let ObjectMeta { name, namespace, .. } = policy.metadata.clone();
            OverridePolicy {
                metadata: ObjectMeta { name, namespace, ..ObjectMeta::default() },
                spec: policy.spec.clone(),
            }
        };
        self.overrides = bearing.map(reduced).collect();
        self.overrides.sort_by_key(|it| ObjectKey::of(&it.metadata));
        let named =
            |it: &Template| (names::binding(it.identity().kind, it.identity().name), kept(it));
        self.configuration = configuration.iter().map(named).collect();
        self
    }

    /// All that its pods refer to.
    pub(crate) fn needs(&self) -> Vec<Dependency> {
        let found = self.found.values().map(|it| at(&it.fields, &["template", "spec"]));
        let mut needs = kinds::of(&self.template).dependencies(&self.template);
        needs.extend(found.flat_map(|pod| references::of_pod(&self.template, pod)));
        needs
    }

    /// One of its ConfigMaps or Secrets, as it was on the hub.
    pub(crate) fn object(&self, binding: &str) -> Option<Template> {
        Template::new(self.configuration.get(binding)?.clone()).ok()
    }

    /// Whether it has a Secret that has since been deleted and made anew as `live`. That content may
    /// have leaked, and is never sent again.
    pub(crate) fn has_forerunner_of(&self, binding: &str, live: &Template) -> bool {
        self.secret_uid(binding).is_some_and(|uid| uid != meta::uid(&live.meta))
    }

    fn secret_uid(&self, binding: &str) -> Option<&str> {
        let secret = self.configuration.get(binding).filter(|it| it["kind"] == "Secret")?;
        at(secret, &["metadata", "uid"]).as_str().filter(|uid| !uid.is_empty())
    }

    /// It leaves out what takes effect at once: the size, and all metadata but a Secret's UID.
    pub(crate) fn digest(&self) -> String {
        let content = self.configuration.iter().map(|(name, it)| (name, Payload::fields_of(it)));
        let mut governed = json!([
            Payload::fields_of(&self.template),
            self.overrides,
            BTreeMap::from_iter(content),
            self.found
        ]);
        if let Some(parts) = governed.as_array_mut() {
            parts.extend(self.deleted.iter().map(|name| json!(name)));
            parts.extend(
                self.configuration().filter_map(|name| self.secret_uid(name)).map(Value::from),
            );
        }
        governed.sort_all_objects();
        format!("{:x}", Digester::default().value(&governed).finish())
    }

    /// The objects that both have, and whose content or overrides differ.
    pub(crate) fn reconfigured(&self, earlier: &Self) -> Vec<String> {
        let governed = |revision: &Self, name: &str| {
            let object = revision.object(name)?;
            let selecting =
                revision.overrides.iter().filter(|it| overrides::selects(it, &object.subject()));
            Some((Payload::fields_of(&object.object), Vec::from_iter(selecting.cloned())))
        };
        let differs =
            |name: &str| governed(earlier, name).is_some_and(|it| Some(it) != governed(self, name));
        self.configuration
            .iter()
            .filter(|(name, _)| differs(name))
            .map(|(_, it)| manifest::title(it))
            .collect()
    }

    /// Whether it has all that the `undone` revision changed since the `good` one.
    pub(crate) fn keeps_all_of(&self, undone: &Self, good: &Self) -> bool {
        let specs = [self, undone, good].map(|it| Payload::fields_of(&it.template));
        // A restart, or a chart's checksum of a rotated Secret, is no new version of the pods.
        let bare = specs.clone().map(|mut spec| {
            manifest::set(&mut spec, &["template", "metadata", "annotations"], json!({}));
            spec
        });
        let [own, undones, goods] = if bare[1] == bare[2] { specs } else { bare };
        let edited = self.reconfigured(undone);
        (undones == goods || own == undones)
            && (undone.overrides == good.overrides || self.overrides == undone.overrides)
            && undone.reconfigured(good).iter().all(|object| !edited.contains(object))
    }

    /// What is new in it, for its history. It quotes no content.
    pub(crate) fn change(&self, earlier: Option<&Self>) -> String {
        let before = earlier.map(Self::images).unwrap_or_default();
        let mut parts =
            Vec::from_iter(self.images().difference(&before).map(|image| format!("image {image}")));
        if let Some(earlier) = earlier {
            let is_edited =
                Payload::fields_of(&self.template) != Payload::fields_of(&earlier.template);
            parts.extend((parts.is_empty() && is_edited).then(|| "spec".into()));
            parts.extend(self.reconfigured(earlier));
            parts.extend((self.overrides != earlier.overrides).then(|| "overrides".into()));
            let is_renamed = !self.configuration.keys().eq(earlier.configuration.keys())
                || self.deleted != earlier.deleted;
            parts.extend(
                (parts.is_empty() && is_renamed).then(|| "configuration added or removed".into()),
            );
        }
        parts.join(", ").chars().take(MOST_CHANGE_CHARS).collect()
    }

    pub(crate) fn to_secret(&self, number: Number) -> Result<Value, TooLarge> {
        let json =
            serde_json::to_vec(self).ok().filter(|it| it.len() <= MOST_BYTES).ok_or(TooLarge)?;
        let packed = lz4_flex::block::compress_prepend_size(&json);
        if packed.len() > MOST_PACKED_BYTES || serde_json::from_slice::<Value>(&json).is_err() {
            return Err(TooLarge);
        }
        let Identity { kind, namespace, name, .. } = Identity::of(&self.template);
        let workload = format!("{kind}/{namespace}/{name}");
        let metadata = json!({
            "namespace": names::SYSTEM_NAMESPACE,
            "name": format!("{}{:016x}-{number}", names::REVISION_PREFIX, digest::of_text(&workload)),
            "labels": {label::REVISION: number.to_string(), label::SYSTEM: "true"},
            "annotations": {WORKLOAD: workload, DIGEST: self.digest()},
        });
        let data = json!({DATA_KEY: ByteString(packed)});
        Ok(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "data": data}),
        )
    }

    fn images(&self) -> BTreeSet<&str> {
        let specs = self.found.values().map(|it| &it.fields);
        let specs = specs.chain(self.found.is_empty().then_some(at(&self.template, &["spec"])));
        let containers =
            specs.flat_map(|spec| items(at(spec, &["template", "spec", "containers"])));
        containers.filter_map(|it| it["image"].as_str()).collect()
    }
}

/// An object without what its server added, and without tools' snapshots of it.
fn kept(object: &Template) -> Value {
    let mut kept = object.pruned();
    if let Some(Value::Object(annotations)) = kept.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| !manifest::is_snapshot(key) && key != annotation::CONTENT);
    }
    manifest::set(&mut kept, &["metadata", "uid"], meta::uid(&object.meta).into());
    kept
}

fn relabels(policy: &OverridePolicy) -> bool {
    let rules = policy.spec.override_rules.iter().map(|rule| &rule.overriders);
    rules.chain([&policy.spec.overriders]).any(|it| {
        !it.labels_overrider.is_empty()
            || it.plaintext.iter().any(|it| it.path.starts_with("/metadata/labels"))
    })
}

impl StoredRevision {
    pub fn of_secret(secret: &Value) -> Result<Self, serde_json::Error> {
        let packed = ByteString::deserialize(at(secret, &["data", DATA_KEY])).unwrap_or_default().0;
        Ok(Self { metadata: ObjectMeta::deserialize(&secret["metadata"])?, packed })
    }

    pub(crate) fn number(&self) -> Option<Number> {
        meta::label(&self.metadata, label::REVISION)?.parse().ok()
    }

    pub(crate) fn digest(&self) -> &str {
        meta::annotation(&self.metadata, DIGEST).unwrap_or_default()
    }

    pub(crate) fn workload(&self) -> Option<(KindName, ObjectKey)> {
        let (kind, key) = meta::annotation(&self.metadata, WORKLOAD)?.split_once('/')?;
        let (namespace, name) = key.split_once('/')?;
        Some((KindName::new("apps/v1", kind), ObjectKey::new(namespace, name)))
    }

    /// The key of its workload's binding.
    pub fn binding(&self) -> Option<ObjectKey> {
        self.workload().map(|(kind, key)| key.binding(&kind.kind))
    }

    pub(crate) fn open(&self) -> Option<Revision> {
        let (length, block) = lz4_flex::block::uncompressed_size(&self.packed).ok()?;
        let json = lz4_flex::block::decompress(block, length.min(MOST_BYTES)).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::deployment;

    fn revision(edit: Value, password: &str) -> Revision {
        let mut object = deployment(3).object;
        json_patch::merge(&mut object, &edit);
        let (template, metadata) = (Template::new(object).unwrap(), json!({"name": "keys"}));
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"a": password}});
        Revision::new(&template, BTreeMap::new()).with(
            &template,
            &[Template::new(secret).unwrap()],
            &[],
        )
    }

    #[test]
    fn the_size_and_the_metadata_make_no_new_revision() {
        let first = revision(json!({}), "one");
        for (edit, password, change) in [
            (json!({"spec": {"replicas": 9, "paused": true}}), "one", ""),
            (json!({"metadata": {"labels": {"team": "a"}}}), "one", ""),
            (json!({"spec": {"minReadySeconds": 3}}), "one", "spec"),
            (
                json!({"spec": {"template": {"spec": {"containers": [{"image": "v2"}]}}}}),
                "one",
                "image v2",
            ),
            (json!({}), "two", "Secret keys"),
        ] {
            let next = revision(edit, password);
            assert_eq!(next.change(Some(&first)), change);
            assert_eq!(next.digest() == first.digest(), change.is_empty(), "{change}");
        }
    }

    #[test]
    fn a_revision_comes_back_whole_or_is_refused() {
        let first = revision(json!({}), "one");
        let stored =
            StoredRevision::of_secret(&first.to_secret(Number::default()).unwrap()).unwrap();
        assert_eq!(stored.open(), Some(first));
        assert_eq!(stored.binding(), Some(ObjectKey::new("shop", "web-deployment")));

        let noise: String =
            (0..100_000).map(|it| format!("{:x}", digest::of_text(&it.to_string()))).collect();
        assert_eq!(revision(json!({}), &noise).to_secret(Number::default()), Err(TooLarge));
    }

    /// Hubs hold these. With another digest, an upgrade would begin a release of every workload.
    #[test]
    fn a_stored_revision_opens_with_the_digest_that_it_had() {
        let data = json!({DATA_KEY: concat!(
        "IQEAAPAyeyJ0ZW1wbGF0ZSI6eyJhcGlWZXJzaW9uIjoiYXBwcy92MSIsImtpbmQiOiJEZXBsb3ltZW50IiwibWV0YWRhdGE3AMFuYW1lIjoid2ViIiwN",
        "AEBzcGFjEgCic2hvcCIsInVpZB8AEC0KAHB9LCJzcGVjOQDxGXJlcGxpY2FzIjozfX0sIm92ZXJyaWRlcyI6W10sImNvbmZpZ3VyYXSRANB7ImtleXMt",
        "c2VjcmV0DwAJrgABqQAEkQCVYSI6Im9uZSJ9vAASUzYAD7gAAgBXAAWmACAifYoAoGZvdW5kIjp7fX0=",
        )});
        let stored = StoredRevision::of_secret(&json!({"metadata": {}, "data": data})).unwrap();

        assert_eq!(stored.open().unwrap().digest(), "818d9f4128c5b6");
        assert_eq!(revision(json!({}), "one").digest(), "818d9f4128c5b6");
    }
}
