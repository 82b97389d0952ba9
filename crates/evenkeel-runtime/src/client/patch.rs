//! Making a JSON merge patch, which the json-patch crate can only apply.

use serde_json::{Map, Value};

/// The patch that turns the object `old` into `new`, naming only what differs.
pub(crate) fn merge_patch(old: &Value, new: &Value) -> Map<String, Value> {
    let empty = Map::new();
    let (old, new) = (old.as_object().unwrap_or(&empty), new.as_object().unwrap_or(&empty));
    let removed =
        old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter_map(|(key, value)| match old.get(key) {
        Some(before) if before == value => None,
        Some(before) if before.is_object() && value.is_object() => {
            Some((key.clone(), Value::Object(merge_patch(before, value))))
        }
        _ => Some((key.clone(), value.clone())),
    });
    removed.chain(changed).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_differences_are_named() {
        let old = json!({"same": 1, "gone": 2, "nested": {"same": 1, "edited": 1}, "list": [{"a": 1}, {"b": 1}]});
        let new = json!({"same": 1, "added": {}, "nested": {"same": 1, "edited": 2}, "list": [{"a": 1}, {"b": 2}]});
        assert_eq!(
            Value::Object(merge_patch(&old, &new)),
            json!({"gone": null, "added": {}, "nested": {"edited": 2}, "list": [{"a": 1}, {"b": 2}]})
        );
        assert!(merge_patch(&old, &old).is_empty());
    }
}
