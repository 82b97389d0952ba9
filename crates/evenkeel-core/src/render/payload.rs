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
/// `immutable` would freeze the old content if it came before the new.
const CONTENT: [&str; 4] = ["data", "binaryData", "stringData", "immutable"];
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
        let mut fields =
            Value::Object(Map::from_iter(governed.map(|(name, it)| (name.clone(), it.clone()))));
        manifest::drop_nulls(&mut fields);
        fields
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
        Rolling::restarts(&self.fields, &next.fields)
    }

    /// The first of other clusters' payloads that would suit this one's cluster too, because the same
    /// overrides went into it.
    pub(crate) fn sibling<'a>(
        &self,
        others: impl IntoIterator<Item = &'a Self>,
    ) -> Option<&'a Self> {
        others.into_iter().find(|other| other.overrides == self.overrides)
    }

    /// This without an edit, given another cluster's payloads from `before` and `after` it. `None` if
    /// the edit and the two clusters' differences touch the same field.
    pub(crate) fn without_edit(&self, before: &Self, after: &Self) -> Option<Self> {
        if before.overrides == self.overrides {
            return Some(before.clone());
        }
        // Otherwise what was that cluster's own could pass for part of the edit.
        let fields = undo(&self.fields, &before.fields, &after.fields)
            .filter(|_| before.overrides == after.overrides)?;
        Some(Self { fields, overrides: self.overrides.clone() })
    }
}

fn undo(own: &Value, before: &Value, after: &Value) -> Option<Value> {
    match (own, before, after) {
        _ if before == after => Some(own.clone()),
        _ if own == after => Some(before.clone()),
        (Value::Object(fields), Value::Object(earlier), Value::Object(_)) => {
            let undone = |name: &String| {
                Some((name.clone(), undo(&own[name], &before[name], &after[name])?))
            };
            let mut fields: Map<_, _> =
                fields.keys().chain(earlier.keys()).map(undone).collect::<Option<_>>()?;
            fields.retain(|_, value| !value.is_null());
            Some(Value::Object(fields))
        }
        (Value::Array(own), Value::Array(before), Value::Array(after))
            if own.len() == after.len() && own.len() == before.len() =>
        {
            own.iter()
                .zip(before)
                .zip(after)
                .map(|((own, before), after)| undo(own, before, after))
                .collect()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_null_field_is_no_edit() {
        let spec = |metadata| json!({"template": {"metadata": metadata}});
        let (served, patched) = (spec(json!({"creationTimestamp": null})), spec(json!({})));
        assert!(!Rolling::restarts(&served, &patched) && !Rolling::restarts(&patched, &served));
        assert!(Rolling::restarts(&served, &spec(json!({"name": "web"}))));
        assert_eq!(Payload::fields_of(&json!({"spec": served})), patched);
    }

    #[test]
    fn an_edit_is_undone_around_a_clusters_own_overrides() {
        let payload = |image, region: &str| Payload {
            fields: json!({"containers": [{"image": image, "region": region}]}),
            overrides: [("rules".into(), region.into())].into(),
        };
        let (before, after) = (payload("app:1", "east"), payload("app:2", "east"));
        assert_eq!(
            payload("app:2", "west").without_edit(&before, &after),
            Some(payload("app:1", "west"))
        );
        assert_eq!(payload("mirror/app:2", "west").without_edit(&before, &after), None);
        assert_eq!(payload("app:1", "").without_edit(&before, &payload("app:1", "")), None);
    }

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
