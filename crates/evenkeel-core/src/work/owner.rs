//! Which template, and which binding or quota, a Work is for.

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{ObjectKey, ObjectMeta, names};

use crate::object::manifest::Identity;
use crate::object::meta;

/// The name of a template's Work in every execution namespace.
pub fn work_name(object: Identity) -> String {
    names::work(object.kind, object.namespace, object.name)
}

/// The namespace and name of the binding that a Work belongs to. A Work outside an execution
/// namespace belongs to none: any tenant may store one in a namespace of their own.
pub fn binding_of(work: &ObjectMeta) -> Option<(&str, &str)> {
    names::cluster_of(meta::namespace(work))?;
    let text = |key| meta::annotation(work, key);
    let namespaced = text(annotation::BINDING_NAMESPACE).zip(text(annotation::BINDING_NAME));
    namespaced.or(text(annotation::CLUSTER_BINDING_NAME).map(|name| ("", name)))
}

/// The FederatedResourceQuota that a Work belongs to, unless a binding has taken it over.
pub fn quota_of(work: &ObjectMeta) -> Option<ObjectKey> {
    let (namespace, name) =
        (meta::label(work, label::QUOTA_NAMESPACE)?, meta::label(work, label::QUOTA_NAME)?);
    names::cluster_of(meta::namespace(work))?;
    binding_of(work).is_none().then(|| ObjectKey::new(namespace, name))
}
