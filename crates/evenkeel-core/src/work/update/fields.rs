//! Which of a copy's fields the hub has set. That is noted in an annotation on the copy itself, so
//! that the note and the fields change in one write.

use std::collections::BTreeMap;

use evenkeel_api::keys::annotation;
use serde_json::Value;

use super::parts::{is_identity, name_of, parts};
use crate::object::manifest::{self, Identity, Section};

/// An object's annotations may take 256 KiB in all.
const MOST_BYTES: usize = 16 * 1024;
/// Stands for a note that would be longer. The server's `managedFields` then name the hub's fields.
pub(super) const TOO_MANY: &str = "too-many";

/// A set of fields, by their names only, since a value may be a Secret's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fields {
    /// A value with all that is in it.
    Whole,
    /// These fields of an object, or items of a list.
    Parts(BTreeMap<String, Fields>),
}

/// An object's fields other than its identity, metadata and status.
pub(crate) fn body(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(field, value)| {
        !matches!(field.as_str(), "apiVersion" | "kind" | "metadata" | "status") && !value.is_null()
    })
}

impl Fields {
    const NONE: Self = Self::Parts(BTreeMap::new());

    /// What a manifest sets.
    pub fn of(manifest: &Value) -> Self {
        let each = |(field, value): (&String, _)| {
            (field.clone(), Self::to(field, value, manifest::MOST_LEVELS))
        };
        Self::Parts(body(manifest).map(each).collect()).with_exclusive(manifest)
    }

    fn to(field: &str, value: &Value, levels: usize) -> Self {
        let Some((levels, parts)) = levels.checked_sub(1).zip(parts(field, value)) else {
            return Self::Whole;
        };
        let each = parts.into_iter().map(|(key, part)| {
            let fields = Self::to(name_of(&key, field, value.is_array()), part, levels);
            (key.into_owned(), fields)
        });
        let mut parts: BTreeMap<_, _> = each.collect();
        // A server fills in each of these two from the other.
        if parts.contains_key("serviceAccountName") {
            parts.insert("serviceAccount".into(), Self::Whole);
        }
        Self::Parts(parts)
    }

    /// Adds the fields that the hub owns in this kind even if the manifest leaves them out.
    pub(super) fn with_exclusive(mut self, manifest: &Value) -> Self {
        let Identity { api_version, kind, .. } = Identity::of(manifest);
        // In these kinds an empty list denies access, but a server drops empty lists. If the
        // missing field were left to the member, rules added there would grant what the template
        // denies.
        let exclusive: &[&str] = match (manifest::group(api_version), kind) {
            ("networking.k8s.io", "NetworkPolicy") => &["spec"],
            ("rbac.authorization.k8s.io", _) => &["rules", "aggregationRule", "subjects"],
            _ => &[],
        };
        if let Self::Parts(parts) = &mut self {
            parts.extend(exclusive.iter().map(|field| (field.to_string(), Self::Whole)));
        }
        self
    }

    /// `None` for a copy that was written without a note, by someone else, or with too many fields.
    pub fn noted_on(copy: &Value) -> Option<Self> {
        let note = Section::Annotations.get(copy, annotation::MANAGED_FIELDS)?;
        serde_json::from_str(note).ok().map(Self::from_json)
    }

    pub(super) fn note_on(&self, copy: &mut Value) {
        let note = self.to_json().to_string();
        let note = if note.len() <= MOST_BYTES { &note } else { TOO_MANY };
        Section::Annotations.set(copy, annotation::MANAGED_FIELDS, note);
    }

    pub(crate) fn part(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Whole => Some(self),
            Self::Parts(parts) => parts.get(key),
        }
    }

    /// Whether the two sets have a field in common, apart from those that only name a list's item.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let Self::Parts(parts) = self else { return *other != Self::NONE };
        let mut values = parts.iter().filter(|(key, _)| !is_identity(key));
        values.any(|(key, ours)| other.part(key).is_some_and(|theirs| ours.overlaps(theirs)))
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Whole => 1.into(),
            Self::Parts(parts) => parts.iter().map(|(key, part)| (key, part.to_json())).collect(),
        }
    }

    fn from_json(json: Value) -> Self {
        let Value::Object(parts) = json else { return Self::Whole };
        Self::Parts(parts.into_iter().map(|(key, part)| (key, Self::from_json(part))).collect())
    }
}
