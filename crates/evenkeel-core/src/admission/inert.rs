//! Fields that are accepted but do not do what they do in Karmada, or are unsafe.
//!
//! When a field gains its behaviour, remove its row here and in `docs/admission.md`.

use evenkeel_api::Kind;
use serde_json::Value;

use self::When::{Is, Set};
use super::{FieldPath, Findings};

/// A path below `spec`, in which `[]` stands for every item; when to warn; and what to say.
type Row = (&'static str, When, &'static str);

enum When {
    /// The field is present, and neither false nor empty.
    Set,
    Is(&'static str),
}

const NO_EFFECT: &str = "has no effect yet";

const POLICY: &[Row] = &[
    ("association", Set, NO_EFFECT),
    ("schedulePriority", Set, NO_EFFECT),
    ("placement.workloadAffinity", Set, NO_EFFECT),
    ("placement.spreadConstraints[].spreadByLabel", Set, NO_EFFECT),
];

const BINDING: &[Row] = &[
    ("components", Set, NO_EFFECT),
    ("schedulePriority", Set, NO_EFFECT),
    ("workloadAffinityGroups", Set, NO_EFFECT),
];

const CLUSTER: &[Row] = &[
    ("syncMode", Is("Pull"), "Pull has no effect yet: there is no agent, so nothing is applied"),
    ("impersonatorSecretRef", Set, NO_EFFECT),
    ("proxyHeader", Set, NO_EFFECT),
    (
        "insecureSkipTLSVerification",
        Set,
        "the cluster's certificate is not checked, so its token can be intercepted",
    ),
];

pub(super) fn warn(kind: Kind, object: &Value, findings: &mut Findings) {
    let rows = match kind {
        Kind::PropagationPolicy | Kind::ClusterPropagationPolicy => POLICY,
        Kind::ResourceBinding | Kind::ClusterResourceBinding => BINDING,
        Kind::Cluster => CLUSTER,
        _ => return,
    };
    let Some(spec) = object.get("spec") else { return };
    for (pattern, when, note) in rows {
        for (path, _) in find(spec, pattern).into_iter().filter(|(_, value)| when.holds(value)) {
            findings.warn(path, note);
        }
    }
}

impl When {
    fn holds(&self, value: &Value) -> bool {
        match *self {
            Set => match value {
                Value::Null | Value::Bool(false) => false,
                Value::String(text) => !text.is_empty(),
                Value::Object(fields) => fields.values().any(|field| Set.holds(field)),
                _ => true,
            },
            Is(text) => value == text,
        }
    }
}

fn find<'a>(spec: &'a Value, pattern: &str) -> Vec<(FieldPath, &'a Value)> {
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
