//! What the hub would change in a copy, field by field. It is the very write that would be made.

use evenkeel_api::Work;
use evenkeel_api::keys::annotation;
use json_patch::PatchOperation;
use serde::Serialize;
use serde_json::Value;

use super::holding::Delivery;
use super::member::{self, Receipt, UpdateError};
use super::update::{self, CopyWrite, Divergence, Fields, Update};
use crate::interpret::rules::Rules;
use crate::object::manifest::{self, Section};
use crate::object::secrecy::{self, REDACTED};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    /// A JSON pointer.
    pub path: String,
    /// `None` where the field is absent.
    pub found: Option<Value>,
    pub wanted: Option<Value>,
}

/// An object as its member has it.
#[derive(Clone)]
pub struct Found {
    pub object: Value,
    pub managed_fields: Value,
}

/// For the Work's manifest with this ordinal. No value of a Secret's is among them.
pub fn changes(
    work: &Work,
    ordinal: usize,
    found: &Found,
    rules: &Rules,
) -> Result<Vec<FieldChange>, UpdateError> {
    let Found { object, managed_fields } = found;
    let manifest =
        member::marked(work.spec.workload.manifests.get(ordinal).unwrap_or(&Value::Null), work);
    let ours = Fields::noted_on(object)
        .unwrap_or_else(|| Fields::inherited(&manifest, object, managed_fields));
    let adjusted = Receipt::of(work, ordinal).and_then(|it| it.adjustments);
    let cause =
        if Delivery::of(work) == Delivery::Applied { Divergence::Drift } else { Divergence::Edit };
    let wanted =
        match Update::new(&manifest, object, rules)?.write(&ours, adjusted.as_ref(), cause)? {
            None => return Ok(Vec::new()),
            Some(CopyWrite::Size(size)) => update::resized(object, size),
            Some(CopyWrite::Object { object, .. } | CopyWrite::Successor(object)) => object,
        };
    let [found, wanted] = [object, &wanted].map(|version| {
        let mut version = member::essence(version);
        manifest::drop_nulls(&mut version);
        // The hub's notes of what it has set only repeat the other differences.
        for key in [
            annotation::MANAGED_FIELDS,
            annotation::MANAGED_LABELS,
            annotation::MANAGED_ANNOTATIONS,
            annotation::TEMPLATE_GENERATION,
        ] {
            Section::Annotations.remove(&mut version, key);
        }
        version
    });
    let hides = secrecy::is_secret(object);
    let change = |operation: PatchOperation| {
        let path = operation.path().to_string();
        // An annotation may hold a snapshot of the whole Secret.
        let shown = |it: &Value| {
            if hides && !path.starts_with("/metadata/labels") {
                REDACTED.into()
            } else {
                it.clone()
            }
        };
        FieldChange {
            found: found.pointer(&path).map(shown),
            wanted: wanted.pointer(&path).map(shown),
            path,
        }
    };
    // An operation's index is that of the moment, so removals from a list all name the same item.
    let mut changes = Vec::from_iter(json_patch::diff(&found, &wanted).0.into_iter().map(change));
    changes.dedup();
    Ok(changes)
}
