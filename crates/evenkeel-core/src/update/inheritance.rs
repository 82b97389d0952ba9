//! The hub's fields in a copy that has no note of them: one that Karmada or an earlier release wrote,
//! or one that is being taken over. The server's `managedFields` know what its authors set.

use serde_json::{Value, json};

use super::fields::{Fields, body};
use super::parts::{name_of, parts};
use crate::kinds::items;

impl Fields {
    /// An author is whoever set something that the manifest sets. What admission added has none,
    /// and a restart or an operator's addition has another, so those stay.
    pub fn inherited(manifest: &Value, copy: &Value, managed_fields: &Value) -> Self {
        let sent = Self::of(manifest);
        let is_author = |set: &&Value| {
            let began = |(field, _)| set[format!("f:{field}")].get(".").is_some();
            body(manifest).any(began)
                || set.pointer("/f:metadata/f:labels/f:karmada.io~1managed").is_some()
                || in_body(copy, set).overlaps(&sent)
        };
        let writes = items(managed_fields).filter(|write| write["subresource"].is_null());
        let mut all = json!({});
        for set in writes.map(|write| &write["fieldsV1"]).filter(is_author) {
            json_patch::merge(&mut all, set);
        }
        in_body(copy, &all).with_exclusive(manifest)
    }
}

fn in_body(copy: &Value, set: &Value) -> Fields {
    let each = |(field, value): (&String, _)| {
        Some((field.clone(), within(field, value, set.get(format!("f:{field}"))?)))
    };
    Fields::Parts(body(copy).filter_map(each).collect())
}

/// What a server's `set` of fields names in a value.
fn within(field: &str, value: &Value, set: &Value) -> Fields {
    let is_leaf = set.as_object().is_none_or(|entries| entries.is_empty());
    // A leaf is a value that is owned whole, or one of these two, which are written even when empty.
    let may_be_filled_in = matches!(field, "resources" | "securityContext");
    let Some(parts) = parts(field, value).filter(|_| !is_leaf || may_be_filled_in) else {
        return Fields::Whole;
    };
    let each = parts.into_iter().filter_map(|(key, part)| {
        let set = if value.is_array() { item_in(set, part) } else { set.get(format!("f:{key}")) };
        let fields = within(name_of(&key, field, value.is_array()), part, set?);
        Some((key.into_owned(), fields))
    });
    Fields::Parts(each.collect())
}

/// A set names an item by some of its fields, as `k:{"name":"app"}`.
fn item_in<'a>(set: &'a Value, item: &Value) -> Option<&'a Value> {
    let names_item = |entry: &str| {
        let key: serde_json::Map<_, _> = serde_json::from_str(entry.strip_prefix("k:")?).ok()?;
        Some(key.iter().all(|(field, value)| item.get(field) == Some(value)))
    };
    set.as_object()?.iter().find(|(entry, _)| names_item(entry) == Some(true)).map(|(_, set)| set)
}
