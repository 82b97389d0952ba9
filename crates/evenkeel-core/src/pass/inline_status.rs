//! A template's status, for a kind that has no `status` subresource.
//!
//! Each write of it raises the template's generation. A status that names the generation would so be
//! out of date at once, and be written for ever.

use serde_json::Value;

use super::Context;
use crate::interpret::rules::ScriptError;
use crate::interpret::template::Template;
use crate::object::digest::Digester;
use crate::object::manifest;

/// A status that the hub did not store as it was sent, as when its schema lacks a field.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Altered {
    sent: u64,
    /// Of the template, as the write left it.
    version: Option<String>,
}

/// The status to write, if it is news. `sum` makes it for a template.
pub(super) fn next(
    cx: &Context,
    template: &Template,
    sum: impl Fn(&Template) -> Result<Option<Value>, ScriptError>,
) -> Result<Option<Value>, ScriptError> {
    let summed = sum(template)?.filter(|it| Some(it) != template.object.get("status"));
    let Some(status) = summed.as_ref().filter(|_| template.rules().writes_status_inline()) else {
        return Ok(summed);
    };
    if cx.memory.altered_status == Some(Altered::of(status, template)) {
        return Ok(None);
    }
    let mut written = template.clone();
    written.meta.generation = template.meta.generation.map(|it| it.saturating_add(1));
    manifest::set(&mut written.object, &["metadata", "generation"], written.meta.generation.into());
    sum(&written)
}

/// `stored` is the template as the write of `sent` has left it.
pub(super) fn note_write(cx: &mut Context, sent: &Value, stored: &Template) {
    let is_altered =
        stored.rules().writes_status_inline() && stored.object.get("status") != Some(sent);
    cx.memory.altered_status = is_altered.then(|| Altered::of(sent, stored));
}

impl Altered {
    fn of(sent: &Value, template: &Template) -> Self {
        let version = template.meta.resource_version.clone();
        Self { sent: Digester::default().value(sent).finish(), version }
    }
}
