//! A Work without its manifests' content, and the Secrets beside it that hold that content.
//!
//! A Secret's content is held apart so that a Work's readers cannot see it, and a ConfigMap's text
//! if it would not fit in the Work. A Secret that holds either is called a content Secret.

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{ObjectMeta, Work};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::size::{MOST_WORK_BYTES, stored_size};
use crate::object::digest::Digester;
use crate::object::manifest::{self, Identity, Section};
use crate::object::meta;
use crate::object::secrecy::{CONTENT_FIELDS, is_secret};
use crate::render::overrides;

/// `true` on a Secret that holds content. On a manifest that lacks its content, it names that Secret.
pub const LABEL: &str = annotation::CONTENT;
/// The start of the label's value on a manifest that lacks its content. The spaces make the value
/// invalid on purpose: if Karmada's agent or an earlier release applies such a manifest, the member
/// refuses it, and the member's Secret is not emptied.
const POINTER: &str = "withheld in Secret ";
/// Leaves room in a Work for its record of overrides.
const MOST_INLINE_BYTES: usize = MOST_WORK_BYTES - 250_000;
/// On a Secret that holds content.
const DIGEST: &str = "evenkeel.io/content-digest";

/// What is held apart, as a Secret's `data` and `stringData`.
pub struct Content(Value);

impl Content {
    /// `None` for a manifest that stays whole in its Work.
    pub fn of(manifest: &Value) -> Option<Self> {
        let for_a_secret = |(name, field): (&'static str, &Value)| match field.as_object() {
            Some(texts) if !is_secret(manifest) => {
                let encode =
                    |text: &Value| json!(ByteString(text.as_str().unwrap_or_default().into()));
                (name, texts.iter().map(|(key, text)| (key.clone(), encode(text))).collect())
            }
            _ => (name, field.clone()),
        };
        let fields = Vec::from_iter(fields(manifest).map(for_a_secret));
        (!fields.is_empty()).then(|| Self(Value::from_iter(fields)))
    }

    /// Whether `content_secret` was made from this content. A digest is compared, because the hub
    /// rewrites what it stores, such as `stringData` into `data`.
    pub fn is_held_by(&self, content_secret: &ObjectMeta) -> bool {
        meta::annotation(content_secret, DIGEST) == Some(&self.digest())
    }

    /// The Secret to keep it in for the Work named `work`. New content gets a new one.
    pub fn to_secret(&self, name: &str, work: &str) -> Value {
        let metadata = json!({
            "name": name,
            "labels": {LABEL: "true", label::SYSTEM: "true"},
            "annotations": {annotation::WORK_NAME: work, DIGEST: self.digest()},
        });
        let mut content_secret = self.0.clone();
        manifest::set_kind(&mut content_secret, "v1", "Secret");
        manifest::set(&mut content_secret, &["metadata"], metadata);
        manifest::set(&mut content_secret, &["immutable"], true.into());
        content_secret
    }

    fn digest(&self) -> String {
        format!("{:x}", Digester::default().value(&self.0).finish())
    }
}

/// The fields of a manifest that are held apart for a Push member.
pub(super) fn fields(manifest: &Value) -> impl Iterator<Item = (&'static str, &Value)> {
    let is_text =
        |data: &Value| data.as_object().is_some_and(|it| it.values().all(Value::is_string));
    let is_oversized = is_config_map(manifest)
        && manifest.get("data").is_some_and(is_text)
        && stored_size(manifest) > MOST_INLINE_BYTES;
    let is_filled = |it: &&Value| !it.is_null() && it.as_object().is_none_or(|it| !it.is_empty());
    let names = CONTENT_FIELDS.into_iter().filter(move |_| is_secret(manifest) || is_oversized);
    names.filter_map(move |name| Some((name, manifest.get(name).filter(is_filled)?)))
}

/// The bytes of the values in a ConfigMap's or a Secret's `data`. 0 for any other kind.
pub(super) fn data_size(manifest: &Value) -> usize {
    let values = manifest::at(manifest, &["data"]).as_object().into_iter().flatten();
    let texts = values.filter_map(|(_, value)| value.as_str());
    if is_secret(manifest) {
        texts.map(|base64| base64.trim_end_matches('=').len() * 3 / 4).sum()
    } else if is_config_map(manifest) {
        texts.map(str::len).sum()
    } else {
        0
    }
}

/// Drops a Secret's content, and a ConfigMap's if that is large. A question needs neither, and may have
/// to travel to an agent.
pub(crate) fn lighten(object: &mut Value) {
    const MOST_BYTES: usize = 256 << 10;
    if is_secret(object) || is_config_map(object) && stored_size(object) > MOST_BYTES {
        ["data", "stringData", "binaryData"].iter().for_each(|it| manifest::remove(object, &[it]));
    }
}

/// Whether a Work has content to be held apart, or names a Secret that holds some.
pub fn is_involved(work: &Work) -> bool {
    let mut manifests = work.spec.workload.manifests.iter();
    manifests.any(|it| is_secret(it) || secret_of(it).is_some() || fields(it).next().is_some())
}

fn is_config_map(manifest: &Value) -> bool {
    matches!(Identity::of(manifest), Identity { api_version: "v1", kind: "ConfigMap", .. })
}

/// The name of the Secret with the content that a manifest lacks.
pub fn secret_of(manifest: &Value) -> Option<&str> {
    Section::Labels
        .get(manifest, LABEL)?
        .strip_prefix(POINTER)
        .filter(|_| is_secret(manifest) || is_config_map(manifest))
}

/// The names of the Secrets that a Work needs.
pub fn secrets_of(work: &Work) -> impl Iterator<Item = &str> {
    work.spec.workload.manifests.iter().filter_map(secret_of)
}

/// Replaces a manifest's content with the name of its Secret. New content has a new name, so it
/// changes the Work's spec and raises its generation.
pub fn withhold(manifest: &mut Value, content_secret: &str) {
    CONTENT_FIELDS.into_iter().for_each(|field| manifest::remove(manifest, &[field]));
    Section::Labels.set(manifest, LABEL, &format!("{POINTER}{content_secret}"));
}

/// Puts the content back. A key that was since added to the manifest by hand wins.
pub fn restore(manifest: &mut Value, content_secret: &Value) {
    for (key, value) in manifest::at(content_secret, &["data"]).as_object().into_iter().flatten() {
        if manifest::at(manifest, &["data", key]).is_null() {
            let text = || {
                String::from_utf8_lossy(&ByteString::deserialize(value).unwrap_or_default().0)
                    .into()
            };
            let value = if is_secret(manifest) { value.clone() } else { text() };
            manifest::set(manifest, &["data", key], value);
        }
    }
    Section::Labels.remove(manifest, LABEL);
}

/// Makes the Work's annotation name the Secrets that its manifests do.
pub fn note_secrets(work: &mut Work) {
    let names = Vec::from_iter(secrets_of(work)).join(",");
    let names = Some(names.as_str()).filter(|names| !names.is_empty());
    meta::set_annotation(&mut work.metadata, annotation::CONTENT, names);
}

/// Removes the copies of a Secret's content that an earlier release, Karmada or kubectl left in a
/// Work's annotations, such as `last-applied-configuration`.
pub fn drop_quotations(work: &mut Work) {
    let manifests = &mut work.spec.workload.manifests;
    for manifest in manifests.iter_mut().filter(|it| manifest::has_snapshot(it)) {
        manifest::record_managed_keys(manifest);
    }
    if manifests.iter().any(is_secret) {
        overrides::redact_record(&mut work.metadata);
        if let Some(annotations) = &mut work.metadata.annotations {
            annotations.retain(|key, _| !manifest::is_snapshot(key));
        }
    }
}

/// Whether the hub could store a Work that has had its content put back.
pub fn fits_whole(work: &Work) -> bool {
    stored_size(&(&work.metadata, &work.spec)) <= MOST_WORK_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::typed;

    const KUBECTL: &str = "kubectl.kubernetes.io/last-applied-configuration";

    fn secret(fields: Value) -> Value {
        let metadata = json!({"name": "keys", "labels": {"team": "a"}});
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        json_patch::merge(&mut secret, &fields);
        secret
    }

    #[test]
    fn only_a_secret_with_something_in_it_has_content() {
        for (fields, has_content) in [
            (json!({"data": {"a": "YQ=="}}), true),
            (json!({"stringData": {"a": ""}}), true),
            (json!({"data": "misshapen"}), true),
            (json!({"data": {}}), false),
            (json!({}), false),
            (json!({"kind": "ConfigMap", "data": {"a": "a"}}), false),
            (json!({"apiVersion": "example.com/v1", "data": {"a": "a"}}), false),
        ] {
            assert_eq!(Content::of(&secret(fields.clone())).is_some(), has_content, "{fields}");
        }
    }

    #[test]
    fn what_is_withheld_comes_back_whole_and_no_member_takes_it_meanwhile() {
        let mut whole = secret(json!({"type": "kubernetes.io/tls", "data": {"a": "YQ=="}}));
        manifest::record_managed_keys(&mut whole);
        let (mut manifest, content) = (whole.clone(), Content::of(&whole).unwrap());
        let content_secret = content.to_secret("it", "work");
        withhold(&mut manifest, "it");
        assert_eq!((secret_of(&manifest), manifest.get("data")), (Some("it"), None));
        assert!(Section::Labels.get(&manifest, LABEL).unwrap().contains(' '));

        // As admission does, if the control plane's writes pass through it.
        manifest::record_managed_keys(&mut manifest);
        restore(&mut manifest, &content_secret);
        assert_eq!(manifest, whole);

        let content_secret = typed(content_secret["metadata"].clone());
        let other = Content::of(&secret(json!({"data": {"a": "Yg=="}}))).unwrap();
        assert!(content.is_held_by(&content_secret) && !other.is_held_by(&content_secret));
    }

    #[test]
    fn a_key_that_is_added_by_hand_costs_no_other() {
        let mut manifest = secret(json!({"data": {"b": "new"}}));
        restore(&mut manifest, &json!({"data": {"a": "old", "b": "old"}}));
        assert_eq!(manifest["data"], json!({"a": "old", "b": "new"}));
    }

    #[test]
    fn a_stored_work_loses_every_quotation_once() {
        let patch = json!({"path": "/data/a", "operator": "replace", "value": "hunter2"});
        let rules = json!([{"policyName": "p", "overriders": {"plaintext": [patch]}}]).to_string();
        let manifest = secret(json!({"metadata": {"annotations": {KUBECTL: "hunter2"}}}));
        let mut work: Work = typed(json!({
            "metadata": {"annotations": {annotation::APPLIED_OVERRIDES: rules, KUBECTL: "hunter2"}},
            "spec": {"workload": {"manifests": [manifest]}},
        }));
        drop_quotations(&mut work);
        let once = work.clone();
        assert!(!json!(once).to_string().contains("hunter2"));
        assert_eq!(crate::render::overridden_by(&once), ["p"]);
        drop_quotations(&mut work);
        assert_eq!(work, once);
    }

    #[test]
    fn a_config_map_that_would_not_fit_has_its_text_held_apart() {
        let data = json!({"index.html": "<p>é</p>".repeat(70_000), "empty": ""});
        let whole = secret(json!({"kind": "ConfigMap", "data": data, "binaryData": {"a": "YQ=="}}));
        let (mut manifest, content_secret) =
            (whole.clone(), Content::of(&whole).unwrap().to_secret("it", "work"));
        withhold(&mut manifest, "it");
        assert!(secret_of(&manifest) == Some("it") && stored_size(&manifest) < 1000);
        restore(&mut manifest, &content_secret);
        assert!(manifest == whole);
    }
}
