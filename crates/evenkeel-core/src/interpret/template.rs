//! A user's object on the hub, with the rules for its kind.

use std::collections::BTreeMap;

use evenkeel_api::keys::label;
use evenkeel_api::{KindName, ObjectMeta, ObjectReference};
use serde::Deserialize;
use serde_json::Value;

use crate::interpret::kinds;
use crate::interpret::rules::Rules;
use crate::object::manifest::{self, Identity, Section};
use crate::object::meta;
use crate::object::select::Subject;

#[derive(Clone, Debug)]
pub struct Template {
    pub meta: ObjectMeta,
    pub object: Value,
    rules: Rules,
    /// As JSON, which few kinds have a reason to read.
    managed_fields: Option<Box<str>>,
    /// The object is nested too deeply to be read, and `object` has only its kind and metadata.
    pub is_outline: bool,
}

impl Template {
    /// With its kind's built-in rules.
    pub fn new(object: Value) -> Result<Self, serde_json::Error> {
        Self::with_rules(Rules::of(&object), object)
    }

    pub fn with_rules(rules: Rules, object: Value) -> Result<Self, serde_json::Error> {
        let meta = ObjectMeta::deserialize(manifest::at(&object, &["metadata"]))?;
        Ok(Self { meta, object, rules, managed_fields: None, is_outline: false })
    }

    /// With the `managedFields` that the object was read without.
    #[must_use]
    pub fn written_by(self, managed_fields: Option<&str>) -> Self {
        Self { managed_fields: managed_fields.map(Into::into), ..self }
    }

    pub(crate) fn managed_fields(&self) -> Option<Value> {
        serde_json::from_str(self.managed_fields.as_ref()?).ok()
    }

    pub fn identity(&self) -> Identity<'_> {
        Identity::of(&self.object)
    }

    pub fn kind(&self) -> KindName {
        KindName::new(self.identity().api_version, self.identity().kind)
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn subject(&self) -> Subject<'_> {
        static NO_LABELS: BTreeMap<String, String> = BTreeMap::new();
        let Identity { api_version, kind, namespace, name } = self.identity();
        let labels = self.meta.labels.as_ref().unwrap_or(&NO_LABELS);
        Subject { api_version, kind, namespace, name, labels }
    }

    pub fn reference(&self) -> ObjectReference {
        let Identity { api_version, kind, namespace, name } = self.identity();
        ObjectReference {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
            uid: meta::uid(&self.meta).into(),
            resource_version: self.meta.resource_version.clone().unwrap_or_default(),
        }
    }

    /// By the kind's own rules or its `scale` subresource. Zero for a kind that has neither.
    pub fn replicas(&self) -> i32 {
        self.rules.own_replicas(&self.object)
    }

    /// Whether the members' autoscalers own its copies' counts.
    pub(crate) fn retains_replicas(&self) -> bool {
        Section::Labels.get(&self.object, label::RETAIN_REPLICAS) == Some("true")
            && (self.rules.built_in().is_scalable() || self.rules.reports_scaled_size())
    }

    /// The generation, if only a user's edit raises it.
    pub(crate) fn edition(&self) -> Option<i64> {
        self.meta.generation.filter(|it| *it > 0 && !self.rules.writes_status_inline())
    }

    /// The object as a member should get it, before any override.
    pub(crate) fn pruned(&self) -> Value {
        let fields = self.object.as_object().into_iter().flatten();
        let kept = fields.filter(|(name, _)| *name != "status");
        let mut manifest = kept.map(|(name, field)| (name.clone(), field.clone())).collect();
        kinds::prune(&mut manifest);
        manifest
    }
}
