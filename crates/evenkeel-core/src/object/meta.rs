//! Single labels and annotations of typed objects.

use std::collections::BTreeMap;

use evenkeel_api::ObjectMeta;
use serde::Serialize;

type Entries = Option<BTreeMap<String, String>>;

pub fn label<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.labels.as_ref()?.get(key).map(String::as_str)
}

pub fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn name(meta: &ObjectMeta) -> &str {
    meta.name.as_deref().unwrap_or_default()
}

/// Empty for cluster scope.
pub fn namespace(meta: &ObjectMeta) -> &str {
    meta.namespace.as_deref().unwrap_or_default()
}

pub fn uid(meta: &ObjectMeta) -> &str {
    meta.uid.as_deref().unwrap_or_default()
}

/// Whether the object was deleted with `--cascade=foreground`, and stays until what it owns has gone.
pub fn awaits_dependents(object: &ObjectMeta) -> bool {
    is_terminating(object) && has_finalizer(object, "foregroundDeletion")
}

pub fn is_terminating(meta: &ObjectMeta) -> bool {
    meta.deletion_timestamp.is_some()
}

pub fn set_label(meta: &mut ObjectMeta, key: &str, value: Option<&str>) {
    set(&mut meta.labels, key, value);
}

pub fn set_annotation(meta: &mut ObjectMeta, key: &str, value: Option<&str>) {
    set(&mut meta.annotations, key, value);
}

pub(crate) fn set_json_annotation(meta: &mut ObjectMeta, key: &str, value: &impl Serialize) {
    set_annotation(meta, key, serde_json::to_string(value).ok().as_deref());
}

pub fn has_finalizer(meta: &ObjectMeta, finalizer: &str) -> bool {
    meta.finalizers.iter().flatten().any(|held| held == finalizer)
}

pub(crate) fn add_finalizer(meta: &mut ObjectMeta, finalizer: &str) {
    let held = meta.finalizers.get_or_insert_default();
    if !held.iter().any(|held| held == finalizer) {
        held.push(finalizer.into());
    }
}

fn set(entries: &mut Entries, key: &str, value: Option<&str>) {
    match (value, entries.as_mut()) {
        (Some(value), Some(entries)) if entries.get(key).is_some_and(|old| old == value) => {}
        (Some(value), _) => drop(entries.get_or_insert_default().insert(key.into(), value.into())),
        (None, Some(entries)) => drop(entries.remove(key)),
        (None, None) => {}
    }
}
