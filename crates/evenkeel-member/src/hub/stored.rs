//! What is cached of the hub's Works, their content and its customizations.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_api::keys::annotation;
use evenkeel_api::{
    Condition, Customization, CustomizationSpec, Health, KindName, MetadataOnly, ObjectKey,
    ObjectMeta, Work, names,
};
use evenkeel_core::facts::WorkSummary;
use evenkeel_core::interpret::rules::Operation;
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::object::meta;
use evenkeel_core::object::secrecy;
use evenkeel_core::render::content;
use evenkeel_core::work::state::WorkState;
use evenkeel_runtime::{Cached, Packed, Packer, RawObject, Tenant};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

pub struct StoredWork {
    pub packed: Packed<Work>,
    pub summary: Arc<WorkSummary>,
    /// Whether a Secret's content is in the Work itself.
    pub shows_secret: bool,
    /// Whether it has an object whose content, or a snapshot of that, may have to be taken out.
    pub may_hold_content: bool,
    pub state: WorkState,
    /// Its member has accepted it as it is, and its objects are healthy.
    pub is_up: bool,
}

impl Cached for StoredWork {
    /// The key of its binding.
    type Tag = ObjectKey;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        static PACKER: Packer = Packer::new();
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Object {
            metadata: ObjectMeta,
            spec: Spec,
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            conditions: Vec<Condition>,
            manifest_statuses: Vec<Report>,
        }
        #[derive(Deserialize)]
        struct Report {
            health: Option<Health>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            workload: Manifests,
            suspend_dispatching: Option<bool>,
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
            metadata: Option<Notes>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Notes {
            namespace: Option<String>,
            annotations: Option<BTreeMap<String, IgnoredAny>>,
        }
        // A status that cannot be read must not hide what the spec says.
        #[derive(Deserialize)]
        struct Unreported {
            metadata: ObjectMeta,
            spec: Spec,
        }

        let without_status =
            |Unreported { metadata, spec }| Object { metadata, spec, ..Object::default() };
        let without_spec = |MetadataOnly { metadata }| Object { metadata, ..Object::default() };
        let Object { metadata, spec, status } = object
            .decode()
            .or_else(|_| object.decode().map(without_status))
            .or_else(|_| object.decode().map(without_spec))?;
        let shows = |it: &Value| secrecy::is_secret(it) && content::Content::of(it).is_some();
        let shows_secret = spec.workload.manifests.iter().any(|it| it.kind == "Secret")
            && object.decode().is_ok_and(|it: Work| it.spec.workload.manifests.iter().any(shows));
        let is_plain = |it: &Typed| {
            let mut notes = it.metadata.iter().flat_map(|it| &it.annotations).flatten();
            !matches!(it.kind.as_str(), "Secret" | "ConfigMap")
                && !notes.any(|(key, _)| manifest::is_snapshot(key))
        };
        let manifests = spec.workload.manifests;
        let may_hold_content = manifests.is_empty() || !manifests.iter().all(is_plain);
        let objects = manifests.iter().map(|Typed { api_version, kind, metadata }| {
            let namespace = metadata.as_ref().and_then(|it| it.namespace.as_deref());
            Identity { api_version, kind, namespace: namespace.unwrap_or_default(), name: "" }
        });
        let summary = Arc::new(WorkSummary::of(&metadata, &Vec::from_iter(objects)));
        let are_healthy =
            status.manifest_statuses.iter().all(|it| it.health == Some(Health::Healthy));
        let mut work = Work { metadata, ..Work::default() };
        (work.spec.suspend_dispatching, work.status.conditions) =
            (spec.suspend_dispatching, status.conditions);
        if WorkState::needs_manifests(&work) {
            work = object.decode().unwrap_or(work);
        }
        let state = WorkState::of(&work);
        let is_up = state == WorkState::Applied && are_healthy;
        Ok(Self {
            packed: PACKER.pack_twin(object, meta::name(&work.metadata)),
            summary,
            shows_secret,
            may_hold_content,
            state,
            is_up,
        })
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<ObjectKey> {
        self.summary.binding.iter().cloned().collect()
    }
}

/// A Secret that holds content for a Work.
pub struct ContentSecret {
    pub metadata: ObjectMeta,
    /// `None` outside an execution namespace, where anyone may have used the label.
    pub work: Option<ObjectKey>,
    pub packed: Packed<Value>,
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

pub struct StoredCustomization(pub Arc<Customization>);

impl StoredCustomization {
    pub fn target(&self) -> KindName {
        KindName::new(&self.0.spec.target.api_version, &self.0.spec.target.kind)
    }
}

impl Cached for StoredCustomization {
    type Tag = KindName;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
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

/// A binding's tenant in a queue: its template's kind, in its namespace. Such bindings tend to fail
/// or hang together, as they pass the same webhooks. A binding's name ends with the kind.
pub fn tenant_of(binding: &ObjectKey) -> Tenant {
    Tenant::of((&binding.namespace, binding.name.rsplit('-').next()))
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
