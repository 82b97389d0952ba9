//! Events, as data: decisions return them, and the control plane writes them.

mod catalogue;

use evenkeel_api::{Binding, Kind, ObjectMeta};
use k8s_openapi::api::core::v1::ObjectReference;

pub use self::catalogue::{EventReason, Importance, Recurrence};
use crate::interpret::template::Template;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub about: Involved,
    pub reason: EventReason,
    pub importance: Importance,
    pub recurrence: Recurrence,
    pub message: String,
}

impl Event {
    pub fn new(about: Involved, reason: EventReason, message: impl Into<String>) -> Self {
        let (importance, recurrence) = (reason.importance(), reason.recurrence());
        Self { about, reason, importance, recurrence, message: message.into() }
    }
}

/// The object that an event is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Involved(pub ObjectReference);

impl Involved {
    pub fn new(api_version: &str, kind: &str, object: &ObjectMeta) -> Self {
        Self(ObjectReference {
            api_version: Some(api_version.into()),
            kind: Some(kind.into()),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            uid: object.uid.clone(),
            ..ObjectReference::default()
        })
    }

    /// An object of a kind that Evenkeel installs.
    pub fn ours(kind: Kind, object: &ObjectMeta) -> Self {
        Self::new(&kind.api_version(), kind.name(), object)
    }

    pub fn binding(binding: &Binding) -> Self {
        Self::ours(Kind::binding(binding.metadata.namespace.is_some()), &binding.metadata)
    }

    pub fn template(template: &Template) -> Self {
        let identity = template.identity();
        Self::new(identity.api_version, identity.kind, &template.meta)
    }
}
