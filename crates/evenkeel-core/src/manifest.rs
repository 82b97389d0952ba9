//! Objects of any kind as JSON, on their way to a member.

use evenkeel_api::keys::{annotation, label};
use serde_json::{Map, Value};

use crate::kinds;

/// What only the server that holds an object may set.
const SERVER_METADATA: [&str; 10] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// JSON is read to 127 levels, and a Work and its list or review take the rest.
pub(crate) const MOST_LEVELS: usize = 120;

/// One of the two string maps in an object's metadata.
#[derive(Clone, Copy)]
pub(crate) enum Section {
    Labels,
    Annotations,
}

impl Section {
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

/// The group of an `apiVersion`; empty for the core group.
pub fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Gives an item of a list the `apiVersion` and `kind` that servers leave out.
pub fn set_kind(object: &mut Value, api_version: &str, kind: &str) {
    set(object, &["apiVersion"], api_version.into());
    set(object, &["kind"], kind.into());
}

/// Removes what belongs to the server that the object came from.
pub(crate) fn prune(manifest: &mut Value) {
    remove(manifest, &["status"]);
    for field in SERVER_METADATA {
        remove(manifest, &["metadata", field]);
    }
    kinds::of(manifest).prune(manifest);
}

/// Lists the manifest's own keys in it, so that a later version can tell which ones it has dropped.
pub(crate) fn record_managed_keys(manifest: &mut Value) {
    for section in Section::BOTH {
        Section::Annotations.set(manifest, section.managed_list(), "");
    }
    for section in Section::BOTH {
        let mut keys: Vec<_> = section.entries(manifest).map(|(key, _)| key).collect();
        keys.sort_unstable();
        let list = keys.join(",");
        Section::Annotations.set(manifest, section.managed_list(), &list);
    }
}

/// Whether the member's autoscaler owns the object's replica count.
pub fn retains_replicas(manifest: &Value) -> bool {
    Section::Labels.get(manifest, label::RETAIN_REPLICAS) == Some("true")
        && kinds::of(manifest).is_scalable()
}

pub fn replicas(object: &Value) -> Option<i32> {
    at(object, &["spec", "replicas"]).as_i64()?.try_into().ok()
}

/// Whether a Work or a binding that held the value could not be read back.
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
pub(crate) fn at<'a>(object: &'a Value, path: &[&str]) -> &'a Value {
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
        set(fields.entry(*field).or_insert(Value::Null), rest, value);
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
    fn malformed_objects_are_survived() {
        for mut manifest in [json!(7), json!({"metadata": []}), json!({"metadata": {"labels": 1}})]
        {
            prune(&mut manifest);
            record_managed_keys(&mut manifest);
            assert_eq!(Section::Annotations.get(&manifest, annotation::MANAGED_LABELS), Some(""));
        }
    }
}
