//! The part of a manifest that a release governs. A cluster whose turn has not come is rendered like
//! any other, and then given the payload of its own revision, so it is still resized and repaired.

use std::collections::BTreeMap;

use evenkeel_api::keys::annotation;
use evenkeel_api::{ObjectMeta, Work};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::interpret::kinds::Rolling;
use crate::object::{manifest, meta};

/// The fields of a workload's spec that no release holds back. The last decides whether a shrink
/// deletes data, so it must arrive with the size.
const AT_ONCE: [&str; 3] = ["replicas", "paused", "persistentVolumeClaimRetentionPolicy"];
const CONTENT: [&str; 3] = ["data", "binaryData", "stringData"];
pub(super) const OVERRIDE_RECORDS: [&str; 2] =
    [annotation::APPLIED_OVERRIDES, annotation::APPLIED_CLUSTER_OVERRIDES];

/// A workload's spec, or the content of a ConfigMap or a Secret, after its overrides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Payload {
    pub(crate) fields: Value,
    /// The Work's annotations that say which overrides went into it.
    #[serde(default)]
    overrides: BTreeMap<String, String>,
}

impl Payload {
    pub(crate) fn of(manifest: &Value, work: &ObjectMeta) -> Self {
        let record = |key: &str| Some((key.into(), meta::annotation(work, key)?.into()));
        Self {
            fields: Self::fields_of(manifest),
            overrides: OVERRIDE_RECORDS.into_iter().filter_map(record).collect(),
        }
    }

    pub(crate) fn of_work(work: &Work) -> Option<Self> {
        Some(Self::of(work.spec.workload.manifests.first()?, &work.metadata))
    }

    pub(crate) fn fields_of(manifest: &Value) -> Value {
        let spec = manifest.get("spec");
        let is_governed = |name: &str| match spec {
            Some(_) => !AT_ONCE.contains(&name),
            None => CONTENT.contains(&name),
        };
        let fields = spec.unwrap_or(manifest).as_object().into_iter().flatten();
        let governed = fields.filter(|(name, _)| is_governed(name));
        Value::Object(Map::from_iter(governed.map(|(name, it)| (name.clone(), it.clone()))))
    }

    pub(crate) fn put_into(&self, manifest: &mut Value, work: &mut ObjectMeta) {
        if let Some(spec) = manifest.get_mut("spec") {
            let latest = std::mem::replace(spec, self.fields.clone());
            AT_ONCE.into_iter().for_each(|name| manifest::copy(&latest, spec, &[name]));
        } else {
            CONTENT.into_iter().for_each(|name| manifest::copy(&self.fields, manifest, &[name]));
        }
        for key in OVERRIDE_RECORDS {
            meta::set_annotation(work, key, self.overrides.get(key).map(String::as_str));
        }
    }

    /// Whether a copy that goes from this to `next` replaces its pods.
    pub(crate) fn restarts_for(&self, next: &Self) -> bool {
        Rolling::triggers(&self.fields) != Rolling::triggers(&next.fields)
    }

    /// The first of other clusters' payloads that would suit this one's cluster too, because the same
    /// overrides went into it.
    pub(crate) fn sibling<'a>(
        &self,
        others: impl IntoIterator<Item = &'a Self>,
    ) -> Option<&'a Self> {
        others.into_iter().find(|other| other.overrides == self.overrides)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_earlier_payload_leaves_the_size_and_the_fate_of_claims_as_they_are_now() {
        let claims = "persistentVolumeClaimRetentionPolicy";
        let earlier = json!({"spec": {"replicas": 4, "template": "old", claims: "Delete"}});
        let mut manifest = json!({"spec": {"replicas": 2, "template": "new", "minReadySeconds": 5, claims: "Retain"}});
        Payload::of(&earlier, &ObjectMeta::default())
            .put_into(&mut manifest, &mut ObjectMeta::default());
        assert_eq!(manifest, json!({"spec": {"replicas": 2, "template": "old", claims: "Retain"}}));
    }
}
