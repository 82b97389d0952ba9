//! The hub's fields in a copy that has no note of them: one that Karmada or an earlier release wrote,
//! one that is being taken over, or one with too many to note. The server's `managedFields` know what its authors set.

use evenkeel_api::keys::annotation;
use serde_json::{Value, json};

use super::fields::{Fields, TOO_MANY, body};
use super::parts::{name_of, parts};
use crate::interpret::kinds::items;
use crate::object::manifest::Section;

const HUB_MARKS: [&str; 2] = [
    "/f:metadata/f:labels/f:karmada.io~1managed",
    "/f:metadata/f:annotations/f:evenkeel.io~1managed-fields",
];

impl Fields {
    /// Takes the fields of the copy's authors for the hub's. An author is a writer in
    /// `managedFields` that set something which the manifest sets too. What admission added has no
    /// writer, and a restart or an operator's addition has another one, so those stay the member's.
    pub fn inherited(manifest: &Value, copy: &Value, managed_fields: &Value) -> Self {
        let sent = Self::of(manifest);
        // If the note only says that there are too many fields, the hub has written the copy
        // before. Then the hub is its only author, and any other writer has made an edit in the
        // member.
        let is_changing_over =
            Section::Annotations.get(copy, annotation::MANAGED_FIELDS) != Some(TOO_MANY);
        let is_author = |set: &&Value| {
            let began = |(field, _)| set[format!("f:{field}")].get(".").is_some();
            let is_hub = HUB_MARKS.iter().any(|mark| set.pointer(mark).is_some());
            is_hub
                || is_changing_over
                    && (body(manifest).any(began) || in_body(copy, set).overlaps(&sent))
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
    // An entry with no children means that the writer owns the whole value. These two are the
    // exception: clients write them even when empty, and what is in them may have been filled in
    // since.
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
