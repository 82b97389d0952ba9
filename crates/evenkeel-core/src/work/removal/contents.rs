//! Whose the objects are that would go with a namespace or a CRD.

use evenkeel_api::ObjectMeta;
use evenkeel_api::keys::{annotation, label};

use super::Nature;
use crate::object::manifest::group;
use crate::object::meta;

/// An object that would be deleted with its namespace or its CRD.
pub struct Inhabitant {
    /// `Kind name`
    pub name: String,
    pub tenure: Tenure,
}

/// Whom such an object belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    /// A Work manages it, and may yet remove it.
    Hubs,
    /// The hub did not make it, or has left it there.
    Members,
    /// Kubernetes makes it by itself, or it goes with something else that is judged.
    Incidental,
}

/// `is_judged` says whether owners of a kind are among the contents. `work_keeps` says whether the
/// Work of that name keeps its copy for good, and is `None` if there is no such Work.
pub fn tenure(
    (api_version, kind): (&str, &str),
    object: &ObjectMeta,
    is_judged: impl Fn(&str) -> bool,
    work_keeps: impl Fn(&str) -> Option<bool>,
) -> Tenure {
    let is_data = Nature::named(api_version, kind) == Nature::Claim;
    let mut owners = object.owner_references.iter().flatten().peekable();
    let is_owned = owners.peek().is_some() && owners.all(|owner| is_judged(&owner.kind));
    let is_managed = meta::label(object, label::MANAGED) == Some("true");
    let work = meta::annotation(object, annotation::WORK_NAME).filter(|_| is_managed);
    match work.and_then(work_keeps) {
        _ if meta::is_terminating(object) => Tenure::Incidental,
        Some(true) => Tenure::Members,
        Some(false) => Tenure::Hubs,
        None if is_owned && !is_data || is_automatic(group(api_version), kind, object) => {
            Tenure::Incidental
        }
        None => Tenure::Members,
    }
}

fn is_automatic(group: &str, kind: &str, object: &ObjectMeta) -> bool {
    match (group, kind, meta::name(object)) {
        ("" | "events.k8s.io", "Event", _)
        | ("", "ServiceAccount", "default")
        | ("", "ConfigMap", "kube-root-ca.crt") => true,
        // Endpoints have no owner reference. Those that Kubernetes writes for a Service have its
        // controller's label, or else the label that it copies from the hub's Service.
        ("", "Endpoints", _) => {
            meta::label(object, "endpoints.kubernetes.io/managed-by").is_some()
                || meta::label(object, label::MANAGED).is_some()
        }
        _ => false,
    }
}
