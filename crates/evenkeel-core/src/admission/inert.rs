//! Fields that are accepted but do not do what they do in Karmada.
//!
//! When a field gains its behaviour, remove its row here and in `docs/reference/admission.md`.

use evenkeel_api::Kind;
use serde_json::Value;

use super::{FieldPath, Objections};

/// A path below `spec`, in which `[]` stands for every item, and what to say if it is set.
type Row = (&'static str, &'static str);

const NO_EFFECT: &str = "has no effect yet";

const POLICY: &[Row] =
    &[("association", NO_EFFECT), ("placement.spreadConstraints[].spreadByLabel", NO_EFFECT)];

const CLUSTER: &[Row] = &[
    (
        "impersonatorSecretRef",
        "is not needed: the proxy connects with secretRef, and acts as the caller",
    ),
    ("proxyHeader", NO_EFFECT),
];

pub(super) fn warn(kind: Kind, object: &Value, findings: &mut Objections) {
    let rows = match kind {
        Kind::PropagationPolicy | Kind::ClusterPropagationPolicy => POLICY,

        Kind::Cluster => CLUSTER,
        _ => return,
    };
    let Some(spec) = object.get("spec") else { return };
    for (pattern, note) in rows {
        for (path, _) in find(spec, pattern).into_iter().filter(|(_, value)| is_set(value)) {
            findings.warn(path, note);
        }
    }
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Object(fields) => fields.values().any(is_set),
        _ => true,
    }
}

pub(super) fn find<'a>(spec: &'a Value, pattern: &str) -> Vec<(FieldPath, &'a Value)> {
    pattern.split('.').fold(vec![(FieldPath::new("spec"), spec)], |parents, step| {
        let mut found = Vec::new();
        for (at, parent) in parents {
            match step.strip_suffix("[]") {
                None => found.extend(parent.get(step).map(|value| (at.field(step), value))),
                Some(name) => {
                    let list = parent.get(name).and_then(Value::as_array);
                    found.extend(at.field(name).items(list.map_or(&[][..], Vec::as_slice)));
                }
            }
        }
        found
    })
}
