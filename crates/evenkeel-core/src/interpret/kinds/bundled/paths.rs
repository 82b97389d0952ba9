//! Paths into an object, for tables: `spec/tasks/*/name`, where `*` is every item or field.

use serde_json::Value;

use crate::interpret::kinds::{Dependency, items};
use crate::object::manifest::Identity;

/// The `apiVersion` and `kind` of what an object may refer to, and the paths to such names.
pub(super) type Reference = (&'static str, &'static str, &'static [&'static str]);

/// Every value that the path leads to, nulls apart.
pub(super) fn each<'a>(root: &'a Value, path: &str) -> Vec<&'a Value> {
    let mut found = vec![root];
    for step in path.split('/') {
        let below = |value: &'a Value| match (step, value) {
            ("*", Value::Object(fields)) => fields.values().collect(),
            ("*", list) => items(list).collect(),
            (field, _) => vec![&value[field]],
        };
        found = found.into_iter().flat_map(below).filter(|it| !it.is_null()).collect();
    }
    found
}

/// The value at a path that has no `*`, or null.
pub(super) fn one<'a>(root: &'a Value, path: &str) -> &'a Value {
    path.split('/').fold(root, |value, field| &value[field])
}

pub(super) fn text<'a>(root: &'a Value, path: &str) -> &'a str {
    one(root, path).as_str().unwrap_or_default()
}

/// A count, which configuration maps write as text.
pub(super) fn amount(value: &Value) -> Option<i32> {
    let number = value.as_i64().or_else(|| value.as_str()?.trim().parse().ok())?;
    Some(number.max(0).try_into().unwrap_or(i32::MAX))
}

/// The object of this name in the namespace of `owner`.
pub(super) fn named(
    owner: &Value,
    api_version: &str,
    kind: &str,
    name: &Value,
) -> Option<Dependency> {
    // Every namespace has that account already.
    let is_given = |name: &str| kind == "ServiceAccount" && name == "default";
    let name = name.as_str().filter(|name| !name.is_empty() && !is_given(name))?;
    Some(Dependency {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: Identity::of(owner).namespace.into(),
        name: name.into(),
        label_selector: None,
    })
}

pub(super) fn follow(owner: &Value, references: &[Reference]) -> Vec<Dependency> {
    let followed = references.iter().flat_map(|(api_version, kind, paths)| {
        let names = paths.iter().flat_map(|path| each(owner, path));
        names.filter_map(|name| named(owner, api_version, kind, name))
    });
    followed.collect()
}

pub(super) fn sorted(mut needs: Vec<Dependency>) -> Vec<Dependency> {
    needs.sort_by(|one, other| (&one.kind, &one.name).cmp(&(&other.kind, &other.name)));
    needs.dedup();
    needs
}
