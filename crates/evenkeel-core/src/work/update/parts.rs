//! What tells the parts of a value apart, so that the hub can own one and the member another.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

pub(super) type Key<'a> = Cow<'a, str>;

const VARIABLE: &str = "env[]";

/// An object's fields, or a list's items if each has an identity. `field` is the value's own name.
/// Any other list is one value: an argument or a rule means nothing by itself.
pub(super) fn parts<'a>(field: &str, value: &'a Value) -> Option<Vec<(Key<'a>, &'a Value)>> {
    match value {
        _ if is_indivisible(field) => None,
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            Some(set.map(|(name, value)| (name.into(), value)).collect())
        }
        Value::Array(items) if !items.is_empty() => {
            let mut seen = HashMap::<String, usize>::new();
            let keyed = |item| {
                let key = identity(field, item)?;
                // Kubernetes allows a variable or a port twice.
                let times = seen.entry(key.clone()).and_modify(|times| *times += 1).or_insert(1);
                Some((if *times == 1 { key } else { format!("{key}#{times}") }.into(), item))
            };
            items.iter().map(keyed).collect()
        }
        _ => None,
    }
}

/// The keys of the earlier items with the same identity.
pub(super) fn namesakes_before(key: &str) -> impl Iterator<Item = Key<'static>> {
    const MOST: usize = 64;
    let numbered = key.rsplit_once('#').and_then(|(name, times)| Some((name, times.parse().ok()?)));
    let (name, times): (_, usize) = numbered.unwrap_or((key, 1));
    let nth = move |times| if times == 1 { name.to_owned() } else { format!("{name}#{times}") };
    (1..times.min(MOST)).map(nth).map(Key::Owned)
}

/// The field name by which a part's own parts are judged. A list's item does not go by its key,
/// which the user chose: a container that is named `selector` is no selector.
pub(super) fn name_of<'a>(key: &'a str, within: &str, is_item: bool) -> &'a str {
    match within {
        _ if !is_item => key,
        "env" => VARIABLE,
        _ => "",
    }
}

/// Whether an addition would change what the rest means.
fn is_indivisible(field: &str) -> bool {
    matches!(field, VARIABLE | "subjects" | "selector")
        || field.ends_with("Selector") && field != "nodeSelector"
}

/// Whether a field may only say which item of a list is meant.
pub(super) fn is_identity(field: &str) -> bool {
    matches!(field, "name" | "containerPort" | "port" | "protocol" | "mountPath")
}

fn identity(list: &str, item: &Value) -> Option<String> {
    let text = |field: &str| item.get(field)?.as_str();
    let pair = |first: Option<&str>, second| {
        format!("{}/{}", first.unwrap_or_default(), text(second).unwrap_or_default())
    };
    let port = item.get("containerPort").or(item.get("port")).and_then(Value::as_i64);
    match (list, port) {
        ("ports", Some(port)) => Some(format!("{port}/{}", text("protocol").unwrap_or("TCP"))),
        ("tolerations", _) => Some(pair(text("key"), "effect")),
        ("topologySpreadConstraints", _) => Some(pair(text("topologyKey"), "whenUnsatisfiable")),
        ("envFrom", _) => ["configMapRef", "secretRef"]
            .into_iter()
            .find_map(|source| Some(format!("{source}/{}", item.get(source)?["name"].as_str()?))),
        ("volumeMounts", _) => text("mountPath").map(Into::into),
        ("volumeDevices", _) => text("devicePath").map(Into::into),
        ("hostAliases", _) => text("ip").map(Into::into),
        ("readinessGates", _) => text("conditionType").map(Into::into),
        _ => text("name").map(Into::into),
    }
}

/// Whether the entries that others add to this object still make sense if the hub removes its own.
/// Labels do. What was added to a probe or a volume does not.
pub(super) fn is_open(field: &str) -> bool {
    matches!(
        field,
        "spec"
            | "metadata"
            | "labels"
            | "annotations"
            | "data"
            | "binaryData"
            | "nodeSelector"
            | "affinity"
            | "securityContext"
            | "resources"
            | "limits"
            | "requests"
    )
}
