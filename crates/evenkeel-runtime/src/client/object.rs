//! Objects as they arrive: bytes, with an identity.

use std::borrow::Cow;
use std::fmt;

use evenkeel_api::ObjectKey;
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta, Resource};
use serde::de::{Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// An object of any kind, undecoded, so that one malformed object cannot fail a whole list.
/// Its `managedFields` are kept apart. Items of a list may lack `apiVersion` and `kind`.
#[derive(Clone)]
pub struct RawObject {
    identity: ObjectMeta,
    json: String,
    managed_fields: Option<Box<str>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity<'a> {
    name: Option<String>,
    namespace: Option<String>,
    resource_version: Option<String>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl RawObject {
    pub fn parse(json: &str) -> Result<Self, serde_json::Error> {
        let Identity { name, namespace, resource_version, managed_fields } = metadata_of(json)?;
        let around_managed_fields = managed_fields.and_then(|fields| {
            // `fields` borrows from `json`, so the distance between them is its offset.
            let start = fields.get().as_ptr().addr().checked_sub(json.as_ptr().addr())?;
            Some((json.get(..start)?, json.get(start + fields.get().len()..)?))
        });
        let json = match around_managed_fields {
            Some((before, after)) => [before, "null", after].concat(),
            None => json.to_owned(),
        };
        Ok(Self {
            identity: ObjectMeta { name, namespace, resource_version, ..Default::default() },
            json,
            managed_fields: managed_fields.map(|fields| fields.get().into()),
        })
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::of(&self.identity)
    }

    /// Within one resource of one server, a later change has a greater version.
    pub fn version(&self) -> u64 {
        self.identity.resource_version.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    /// The version as the server wrote it.
    pub(crate) fn resource_version(&self) -> Option<&str> {
        self.identity.resource_version.as_deref().filter(|text| !text.is_empty())
    }

    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, serde_json::Error> {
        serde_json::from_str(&self.json)
    }

    /// Decodes the `metadata`, and reads no further.
    pub fn metadata<'a, T: Deserialize<'a>>(&'a self) -> Result<T, serde_json::Error> {
        metadata_of(&self.json)
    }

    /// As JSON.
    pub fn managed_fields(&self) -> Option<&str> {
        self.managed_fields.as_deref()
    }

    /// Without its `managedFields`.
    pub fn json(&self) -> &str {
        &self.json
    }
}

/// Servers put the metadata before the bulk of an object, which is then not even scanned.
fn metadata_of<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, serde_json::Error> {
    struct Finder<'f, T>(&'f mut Option<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Finder<'_, T> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while let Some(name) = fields.next_key::<String>()? {
                if name == "metadata" {
                    *self.0 = Some(fields.next_value()?);
                    break;
                }
                fields.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut found = None;
    // Leaving an object unfinished is an error too.
    let outcome = serde_json::Deserializer::from_str(json).deserialize_map(Finder(&mut found));
    found.ok_or_else(|| {
        outcome.err().unwrap_or_else(|| serde_json::Error::missing_field("metadata"))
    })
}

/// Shows the identity only: the content may be a Secret.
impl fmt::Debug for RawObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.key(), self.version())
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(D::Error::custom)
    }
}

impl Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn managed_fields_are_set_apart_and_nothing_else() {
        let text = r#"{"metadata":{"name":"é","managedFields":[{"manager":"]"}],"resourceVersion":"7"},
            "spec":{"managedFields":[1]}}"#;
        let object = RawObject::parse(text).unwrap();
        assert_eq!((object.key(), object.version()), (ObjectKey::cluster_scoped("é"), 7));
        assert_eq!(object.managed_fields(), Some(r#"[{"manager":"]"}]"#));
        assert_eq!(
            object.decode::<Value>().unwrap(),
            json!({"metadata": {"name": "é", "managedFields": null, "resourceVersion": "7"},
                   "spec": {"managedFields": [1]}})
        );
    }

    #[test]
    fn the_metadata_is_found_wherever_it_stands_and_must_be_there() {
        for text in [
            r#"{"metadata":{"name":"a"},"z":1}"#,
            r#"{"data":{"metadata":{}},"metadata":{"name":"a"}}"#,
        ] {
            assert_eq!(RawObject::parse(text).unwrap().key().name, "a");
        }
        for text in ["{}", "[]", r#"{"metadata":7}"#, r#"{"data":{"metadata":{}}}"#] {
            assert!(RawObject::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_object_too_deep_to_decode_still_has_an_identity() {
        let text = format!(
            r#"{{"metadata":{{"name":"deep"}},"spec":{}{}}}"#,
            "[".repeat(500),
            "]".repeat(500)
        );
        let object: RawObject = serde_json::from_str(&text).unwrap();
        assert_eq!(object.key().name, "deep");
        assert!(object.decode::<Value>().is_err());
    }
}
