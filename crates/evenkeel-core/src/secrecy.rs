//! Keeping a Secret's content out of messages that others wrote.

use std::cmp::Reverse;

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::Value;

use crate::manifest::Identity;

/// Shorter text hides nothing, and is part of any message.
const SHORTEST: usize = 4;

/// `message` without the values of `object`, encoded or not, if that is a Secret.
pub fn redact(message: &str, object: &Value) -> String {
    let Identity { api_version: "v1", kind: "Secret", .. } = Identity::of(object) else {
        return message.into();
    };
    let fields =
        ["data", "stringData"].into_iter().filter_map(|name| object.get(name)?.as_object());
    let spellings = fields.flatten().flat_map(|(_, value)| {
        let decoded = ByteString::deserialize(value).unwrap_or_default().0;
        [value.as_str().unwrap_or_default().to_owned(), String::from_utf8_lossy(&decoded).into()]
    });
    let spellings: Vec<String> = spellings.collect();
    // Line by line, since quoting changes the line ends.
    let lines = spellings.iter().flat_map(|text| text.lines()).map(str::trim);
    let mut lines: Vec<_> = lines.filter(|line| line.len() >= SHORTEST).collect();
    lines.sort_by_key(|line| Reverse(line.len()));
    lines.into_iter().fold(message.into(), |message, line| message.replace(line, "<redacted>"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_secrets_values_are_taken_out() {
        let mut object = json!({
            "apiVersion": "v1", "kind": "Secret",
            "data": {"password": "aHVudGVyMg==", "empty": "", "odd": 7},
            "stringData": {"key": "line one\nline two\n"},
        });
        let message = r#"password is hunter2 (aHVudGVyMg==), key is "line one\nline two\n""#;
        let redacted = r#"password is <redacted> (<redacted>), key is "<redacted>\n<redacted>\n""#;
        assert_eq!(redact(message, &object), redacted);
        object["kind"] = json!("ConfigMap");
        assert_eq!(redact(message, &object), message);
    }
}
