//! Telling users what has happened to an object.

use evenkeel_api::{Kind, ObjectMeta};
use evenkeel_core::interpret::template::Template;
use evenkeel_runtime::Severity;
use k8s_openapi::api::core::v1::ObjectReference;

use super::Hub;

impl Hub {
    /// Tells of a routine success, if the operator has asked for those.
    pub(crate) fn note(&self, about: Subject, reason: &'static str, message: String) {
        if let Some(successes) = &self.successes {
            successes.publish(about.reference(), Severity::Normal, reason, message);
        }
    }

    pub(crate) fn tell(
        &self,
        about: Subject,
        severity: Severity,
        reason: &'static str,
        message: String,
    ) {
        self.events.publish(about.reference(), severity, reason, message);
    }
}

/// The object that an event is about.
pub(crate) struct Subject<'a> {
    api_version: String,
    kind: String,
    meta: &'a ObjectMeta,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(kind: Kind, meta: &'a ObjectMeta) -> Self {
        Self { api_version: kind.api_version(), kind: kind.name().into(), meta }
    }

    pub(crate) fn other(api_version: &str, kind: &str, meta: &'a ObjectMeta) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), meta }
    }

    pub(crate) fn binding(meta: &'a ObjectMeta) -> Self {
        Self::new(Kind::binding(meta.namespace.is_some()), meta)
    }

    pub(crate) fn template(template: &'a Template) -> Self {
        let identity = template.identity();
        Self::other(identity.api_version, identity.kind, &template.meta)
    }

    pub(crate) fn reference(self) -> ObjectReference {
        let Self { api_version, kind, meta } = self;
        ObjectReference {
            api_version: Some(api_version),
            kind: Some(kind),
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            ..Default::default()
        }
    }
}
