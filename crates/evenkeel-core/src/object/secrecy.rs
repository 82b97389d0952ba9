//! Keeping a Secret's content out of messages that others wrote, and out of Works.

use std::collections::BTreeSet;

use evenkeel_api::{OverridePolicy, Overriders};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::Value;

use crate::object::manifest::Identity;

/// Shorter values are not redacted: they would match parts of ordinary words in any message.
const SHORTEST: usize = 4;
/// How much of a server's refusal is shown.
const REFUSAL_BYTES: usize = 4096;
pub(crate) const CONTENT_FIELDS: [&str; 2] = ["data", "stringData"];
/// What is shown in place of a value.
pub(crate) const REDACTED: &str = "<redacted>";

pub fn is_secret(object: &Value) -> bool {
    matches!(Identity::of(object), Identity { api_version: "v1", kind: "Secret", .. })
}

/// Whether an override may give a Secret a value, and so holds that itself.
pub fn sets_content(policy: &OverridePolicy) -> bool {
    let spec = &policy.spec;
    let is_content =
        |path: &str| path.split('/').nth(1).is_some_and(|it| CONTENT_FIELDS.contains(&it));
    let sets = |it: &Overriders| {
        it.plaintext.iter().any(|step| step.value.is_some() && is_content(&step.path))
            || it.field_overrider.iter().any(|step| is_content(&step.field_path))
    };
    let selectors = &spec.resource_selectors;
    (selectors.is_empty()
        || selectors.iter().any(|it| it.api_version == "v1" && it.kind == "Secret"))
        && spec
            .override_rules
            .iter()
            .map(|rule| &rule.overriders)
            .chain([&spec.overriders])
            .any(sets)
}

/// The first `most_bytes` of `message`, without the values, encoded or not, of any Secret among
/// `objects`. A value that the cut would split is still recognised.
pub fn redact(message: &str, objects: &[&Value], most_bytes: usize) -> String {
    let start = |bytes| message.get(..message.floor_char_boundary(bytes)).unwrap_or_default();
    let spellings: Vec<String> = objects.iter().flat_map(|object| spellings(object)).collect();
    // A value is searched for line by line, since a message that quotes it may escape its line
    // ends.
    let lines: BTreeSet<_> = spellings.iter().flat_map(|it| it.lines()).map(str::trim).collect();
    let mut is_secret = vec![false; start(most_bytes).len()];
    for line in lines.into_iter().filter(|line| line.len() >= SHORTEST) {
        for (at, _) in start(most_bytes + line.len()).match_indices(line) {
            is_secret.iter_mut().skip(at).take(line.len()).for_each(|byte| *byte = true);
        }
    }
    let mut redacted = String::new();
    let mut was_secret = false;
    for (at, character) in start(most_bytes).char_indices() {
        let is_secret = is_secret.get(at) == Some(&true);
        match (was_secret, is_secret) {
            (_, false) => redacted.push(character),
            (false, true) => redacted.push_str(REDACTED),
            (true, true) => {}
        }
        was_secret = is_secret;
    }
    redacted
}

fn spellings(object: &Value) -> impl Iterator<Item = String> {
    let fields = CONTENT_FIELDS.into_iter().filter(|_| is_secret(object));
    fields.filter_map(|name| object.get(name)?.as_object()).flatten().flat_map(|(_, value)| {
        let decoded = ByteString::deserialize(value).unwrap_or_default().0;
        [value.as_str().unwrap_or_default().to_owned(), String::from_utf8_lossy(&decoded).into()]
    })
}

/// Rewords a server's refusal of `objects`. Its admission rules may quote what they refuse.
pub fn hide<'a>(objects: impl IntoIterator<Item = &'a Value>) -> impl FnOnce(&str) -> String {
    |message| redact(message, &Vec::from_iter(objects), REFUSAL_BYTES)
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
        assert_eq!(redact(message, &[&object], 100), redacted);
        object["kind"] = json!("ConfigMap");
        assert_eq!(redact(message, &[&object], 100), message);
    }

    #[test]
    fn a_cut_shows_no_part_of_a_value_and_the_mark_is_not_redacted_again() {
        let values = json!({"a": "hunter2", "b": "reda", "c": "cted", "d": "éééé"});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": values});
        for (message, most_bytes, expected) in [
            ("it is hunter2, or so", 9, "it is <redacted>"),
            ("it is hunter2, or so", 100, "it is <redacted>, or so"),
            ("ö éééé", 6, "ö <redacted>"),
            ("öö", 3, "ö"),
        ] {
            assert_eq!(redact(message, &[&secret, &secret], most_bytes), expected);
        }
    }
}
