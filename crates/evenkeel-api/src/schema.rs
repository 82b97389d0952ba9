//! What the types need, beyond their derives, to become Kubernetes structural schemas.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

pub(crate) const REASON_PATTERN: &str = "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$";
const CONDITION_TYPE_PATTERN: &str = r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";

/// Go's `omitempty`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The schema of a whole object of type `T`.
pub(crate) fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
        settings.transforms = vec![Box::new(RecursiveTransform(forbid_null))];
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        // The API server has its own schema for these, and refuses a second one.
        properties.insert("apiVersion".into(), json!({"type": "string"}));
        properties.insert("kind".into(), json!({"type": "string"}));
        properties.insert("metadata".into(), json!({"type": "object"}));
    }
    schema.to_value()
}

/// An `Option` is a field that may be absent, not one that may be null.
fn forbid_null(schema: &mut Schema) {
    if let Some(types) = schema.get_mut("type")
        && let Some(only) =
            types.as_array().and_then(|types| types.iter().find(|name| *name != "null"))
    {
        *types = only.clone();
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

/// Declares a type that exists only to stand for a schema in `#[schemars(with = ..)]`.
macro_rules! stand_in {
    ($name:ident, $schema:tt) => {
        pub(crate) enum $name {}

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

stand_in!(AnyValue, {"x-kubernetes-preserve-unknown-fields": true});
stand_in!(AnyObject, {"type": "object", "x-kubernetes-preserve-unknown-fields": true});
stand_in!(CheckedCondition, {
    "description": "One aspect of the object's state.",
    "type": "object",
    "required": ["lastTransitionTime", "message", "reason", "status", "type"],
    "properties": {
        "lastTransitionTime": {"description": "When the status last changed.", "type": "string", "format": "date-time"},
        "message": {"description": "Why, for people.", "type": "string", "maxLength": 32768},
        "observedGeneration": {
            "description": "The generation that the condition describes.",
            "type": "integer", "format": "int64", "minimum": 0,
        },
        "reason": {
            "description": "Why, as one CamelCase word.",
            "type": "string", "minLength": 1, "maxLength": 1024, "pattern": REASON_PATTERN,
        },
        "status": {"description": "Whether the condition holds.", "type": "string", "enum": ["True", "False", "Unknown"]},
        "type": {"description": "The condition's name.", "type": "string", "maxLength": 316, "pattern": CONDITION_TYPE_PATTERN},
    },
});
