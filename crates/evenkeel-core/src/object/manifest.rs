//! Objects of any kind as JSON, on their way to a member.

use evenkeel_api::WorkloadReference;
use evenkeel_api::keys::annotation;
use serde_json::{Map, Value};

/// Annotations in which a tool keeps the whole object as it was written, or a digest of it.
const SNAPSHOTS: [&str; 5] = [
    "banzaicloud.com/last-applied",
    "objectset.rio.cattle.io/applied",
    "reconcile.external-secrets.io/data-hash",
    annotation::AWAITS_EDIT,
    LAST_EDIT,
];
/// The prefix of kapp's snapshot annotations.
const SNAPSHOT_PREFIX: &str = "kapp.k14s.io/original";
/// The suffixes of kubectl's and Kopf's, and of the tools that copy them under a prefix of their
/// own.
const SNAPSHOT_SUFFIXES: [&str; 2] = ["/last-applied-configuration", "/last-handled-configuration"];

/// The deepest nesting that a manifest may have. The JSON parser stops at 127 levels, and the Work
/// around a manifest, and the list or admission review around that, take the rest.
pub(crate) const MOST_LEVELS: usize = 120;

/// One of the two string maps in an object's metadata.
#[derive(Clone, Copy)]
pub(crate) enum Section {
    Labels,
    Annotations,
}

impl Section {
    /// Gives an object that is only to be compared an entry in each, so that it differs from another key by
    /// key, and not by a whole map.
    pub(crate) fn ensure_both(object: &mut Value) {
        Self::BOTH.iter().for_each(|section| section.set(object, "", ""));
    }

    pub(crate) const BOTH: [Self; 2] = [Self::Labels, Self::Annotations];

    pub(crate) fn get<'a>(self, object: &'a Value, key: &str) -> Option<&'a str> {
        at(object, &["metadata", self.field(), key]).as_str()
    }

    pub(crate) fn entries(self, object: &Value) -> impl Iterator<Item = (&str, &str)> {
        let entries = at(object, &["metadata", self.field()]).as_object().into_iter().flatten();
        entries.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    pub(crate) fn set(self, object: &mut Value, key: &str, value: &str) {
        set(object, &["metadata", self.field(), key], value.into());
    }

    pub(crate) fn remove(self, object: &mut Value, key: &str) {
        remove(object, &["metadata", self.field(), key]);
    }

    /// The annotation that lists the keys of this section that came from the hub.
    pub(crate) fn managed_list(self) -> &'static str {
        match self {
            Self::Labels => annotation::MANAGED_LABELS,
            Self::Annotations => annotation::MANAGED_ANNOTATIONS,
        }
    }

    fn field(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Annotations => "annotations",
        }
    }
}

/// Which object a manifest is. Absent parts are empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Identity<'a> {
    pub fn of(object: &'a Value) -> Self {
        let text = |value: &'a Value| value.as_str().unwrap_or_default();
        Self {
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            namespace: text(at(object, &["metadata", "namespace"])),
            name: text(at(object, &["metadata", "name"])),
        }
    }
}

impl From<Identity<'_>> for WorkloadReference {
    fn from(Identity { api_version, kind, namespace, name }: Identity) -> Self {
        let [api_version, kind, namespace, name] =
            [api_version, kind, namespace, name].map(String::from);
        Self { api_version, kind, namespace, name }
    }
}

/// The group of an `apiVersion`; empty for the core group.
pub fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Whether a kind is not one of Kubernetes' own.
pub fn is_custom(api_version: &str) -> bool {
    let group = group(api_version);
    group.contains('.') && !group.ends_with(".k8s.io")
}

/// Gives an item of a list the `apiVersion` and `kind` that servers leave out.
pub fn set_kind(object: &mut Value, api_version: &str, kind: &str) {
    set(object, &["apiVersion"], api_version.into());
    set(object, &["kind"], kind.into());
}

/// Whether an annotation holds a snapshot of the object. It would show a member what the object was
/// before its overrides, including a password that an override replaces.
pub fn is_snapshot(key: &str) -> bool {
    SNAPSHOTS.contains(&key)
        || key.starts_with(SNAPSHOT_PREFIX)
        || SNAPSHOT_SUFFIXES.iter().any(|suffix| key.ends_with(suffix))
}

pub(crate) fn has_snapshot(manifest: &Value) -> bool {
    Section::Annotations.entries(manifest).any(|(key, _)| is_snapshot(key))
}

/// Settles which keys the hub sends, and lists them in the manifest, so that a later version can
/// tell which ones it has dropped.
///
/// Snapshots are left out here and not by `kinds::prune`, which also decides what counts as a difference:
/// one in a member's copy must count, so that it is removed.
pub(crate) fn record_managed_keys(manifest: &mut Value) {
    if let Some(Value::Object(annotations)) = manifest.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| !is_snapshot(key));
    }
    for section in Section::BOTH {
        Section::Annotations.set(manifest, section.managed_list(), "");
    }
    for section in Section::BOTH {
        let mut keys: Vec<_> = section.entries(manifest).map(|(key, _)| key).collect();
        keys.retain(|key| *key != annotation::CONTENT);
        keys.sort_unstable();
        let list = keys.join(",");
        Section::Annotations.set(manifest, section.managed_list(), &list);
    }
}

pub fn replicas(object: &Value) -> Option<i32> {
    at(object, &["spec", "replicas"]).as_i64()?.try_into().ok()
}

/// Whether the value is nested so deeply that a Work or a binding that held it could not be parsed.
pub(crate) fn is_too_deep(value: &Value) -> bool {
    fn levels(value: &Value) -> usize {
        match value {
            Value::Object(fields) => 1 + fields.values().map(levels).max().unwrap_or(0),
            Value::Array(items) => 1 + items.iter().map(levels).max().unwrap_or(0),
            _ => 0,
        }
    }
    levels(value) > MOST_LEVELS
}

/// The length of a value's JSON.
pub(crate) fn size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// A nested field, or null.
pub fn at<'a>(object: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().try_fold(object, |value, field| value.get(field)).unwrap_or(&Value::Null)
}

/// Sets a nested field, making objects of whatever lies on the way.
pub(crate) fn set(object: &mut Value, path: &[&str], value: Value) {
    let Some((field, rest)) = path.split_first() else {
        *object = value;
        return;
    };
    if !object.is_object() {
        *object = Value::Object(Map::new());
    }
    if let Some(fields) = object.as_object_mut() {
        // An entry would copy each name on the way, and nearly all of them are there.
        match fields.get_mut(*field) {
            Some(inner) => set(inner, rest, value),
            None => set(fields.entry(*field).or_insert(Value::Null), rest, value),
        }
    }
}

pub(crate) fn remove(object: &mut Value, path: &[&str]) {
    let Some((last, parents)) = path.split_last() else { return };
    let parent = parents.iter().try_fold(object, |value, field| value.get_mut(field));
    if let Some(fields) = parent.and_then(Value::as_object_mut) {
        fields.remove(*last);
    }
}

/// Makes a nested field of `to` equal that of `from`, present or not.
pub(crate) fn copy(from: &Value, to: &mut Value, path: &[&str]) {
    match path.iter().try_fold(from, |value, field| value.get(field)) {
        Some(value) => set(to, path, value.clone()),
        None => remove(to, path),
    }
}

/// On a Secret: `HASH@VERSION`, its hash and the `resourceVersion` at which it first had that.
pub(crate) const LAST_EDIT: &str = "evenkeel.io/last-edit";

/// A hub before Kubernetes 1.34 serves `creationTimestamp: null` in a pod template, and a patch of a
/// Work loses that. So a null field must make no difference.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, it| !it.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Whether two values would be equal after [`drop_nulls`].
pub(crate) fn are_alike(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(ones), Value::Object(others)) => {
            ones.iter().all(|(name, it)| are_alike(it, &other[name]))
                && others.iter().all(|(name, it)| it.is_null() || ones.contains_key(name))
        }
        (Value::Array(ones), Value::Array(others)) => {
            ones.len() == others.len() && ones.iter().zip(others).all(|(a, b)| are_alike(a, b))
        }
        _ => one == other,
    }
}

/// An object as people name it: `Deployment web`.
pub fn title(object: &Value) -> String {
    let Identity { kind, name, .. } = Identity::of(object);
    format!("{kind} {name}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::interpret::kinds::prune;

    #[test]
    fn pruning_leaves_only_what_the_user_wrote() {
        let mut manifest = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 1}, "status": {},
            "metadata": {"name": "web", "uid": "u", "finalizers": ["f"], "managedFields": null,
                         "annotations": {"deployment.kubernetes.io/revision": "3", "team": "a"}},
        });
        prune(&mut manifest);
        assert_eq!(
            manifest,
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 1},
                   "metadata": {"name": "web", "annotations": {"team": "a"}}})
        );
    }

    #[test]
    fn the_list_of_annotations_names_both_lists() {
        let mut manifest = json!({"metadata": {"labels": {"b": "", "a": ""}}});
        record_managed_keys(&mut manifest);
        let list = |section: Section| Section::Annotations.get(&manifest, section.managed_list());
        assert_eq!(list(Section::Labels), Some("a,b"));
        let both = [annotation::MANAGED_ANNOTATIONS, annotation::MANAGED_LABELS].join(",");
        assert_eq!(list(Section::Annotations), Some(both.as_str()));
    }

    #[test]
    fn no_snapshot_is_sent_and_one_that_was_is_a_difference() {
        for (key, is_sent) in [
            ("kubectl.kubernetes.io/last-applied-configuration", false),
            ("kopf.zalando.org/last-handled-configuration", false),
            ("kapp.k14s.io/original", false),
            ("kapp.k14s.io/original-diff-md5", false),
            ("objectset.rio.cattle.io/applied", false),
            (LAST_EDIT, false),
            ("kapp.k14s.io/change-group", true),
            ("example.com/last-applied", true),
        ] {
            let mut manifest = json!({"metadata": {"annotations": {key: "x"}}});
            prune(&mut manifest);
            assert!(Section::Annotations.get(&manifest, key).is_some(), "{key}");
            record_managed_keys(&mut manifest);
            assert_eq!(manifest.to_string().contains(key), is_sent, "{key}");
        }
    }

    #[test]
    fn malformed_objects_are_survived() {
        for mut manifest in [json!(7), json!({"metadata": []}), json!({"metadata": {"labels": 1}})]
        {
            prune(&mut manifest);
            record_managed_keys(&mut manifest);
            assert_eq!(Section::Annotations.get(&manifest, annotation::MANAGED_LABELS), Some(""));
        }
    }
}
