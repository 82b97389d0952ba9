//! Who made a member's object, and so whether it is the user's to import.

use serde_json::Value;

use super::Copies;
use crate::interpret::family::owners;
use crate::interpret::kinds::items;
use crate::object::manifest::{Identity, Section, at, group};
use crate::work::difference::Found;
use crate::work::member;
use crate::work::update::{RESTARTED_AT, body};

/// The names under which Kubernetes' own programs write.
const KUBERNETES: [&str; 5] =
    ["kube-controller-manager", "kube-apiserver", "kube-scheduler", "kubelet", "k3s"];
/// Controllers that keep an object up without owning it, by a key that they put on it.
const KEEPERS: [(&str, &str); 4] = [
    ("cert-manager.io/certificate-name", "cert-manager"),
    ("reconcile.external-secrets.io/data-hash", "External Secrets"),
    ("endpointslice.kubernetes.io/managed-by", "a controller"),
    ("istio.io/config", "Istio"),
];

/// What made the object, if a person did not.
pub(super) fn maker(found: &Found) -> Option<String> {
    let object = &found.object;
    if let Some(owner) = owners(object).next() {
        let [kind, name] = ["kind", "name"].map(|field| owner[field].as_str().unwrap_or_default());
        return Some(format!("{kind} {name}"));
    }
    let has = |key| Section::BOTH.iter().any(|section| section.get(object, key).is_some());
    let Identity { api_version, kind, name, .. } = Identity::of(object);
    let is_built_in = match (group(api_version), kind, name) {
        ("", "ServiceAccount", "default")
        | ("", "ConfigMap", "kube-root-ca.crt" | "openshift-service-ca.crt") => true,
        ("", "Secret", _) if object["type"] == "helm.sh/release.v1" => return Some("Helm".into()),
        ("", "Secret", _) => object["type"] == "kubernetes.io/service-account-token",
        _ => false,
    };
    let mut writers = authors(found).peekable();
    if is_built_in || writers.peek().is_some() && writers.all(|it| KUBERNETES.contains(&it)) {
        return Some("Kubernetes".into());
    }
    KEEPERS.iter().find(|(key, _)| has(key)).map(|(_, keeper)| (*keeper).into())
}

/// Why an object that a person has made cannot be imported.
pub(super) fn obstacle(Found { object, .. }: &Found) -> Option<&'static str> {
    let Identity { api_version, kind, .. } = Identity::of(object);
    if member::is_managed(object) {
        Some("a hub manages it already")
    } else if !at(object, &["metadata", "deletionTimestamp"]).is_null() {
        Some("it is being deleted")
    } else {
        matches!((group(api_version), kind), ("batch", "Job") | ("", "Pod"))
            .then_some("it runs once, and the hub could only run it again")
    }
}

/// Why copies that could each be imported cannot be together.
pub(super) fn discord(copies: &Copies) -> Option<String> {
    let differ_in = |part: fn(&Value) -> Option<&Value>| {
        let mut values = copies.values().map(|it| part(&it.object));
        values.next().is_some_and(|first| values.any(|it| it != first))
    };
    if differ_in(|it| it.pointer("/spec/suspend").filter(|it| **it == true)) {
        // A drain would take the suspended copies for replacements.
        return Some("it is suspended in some members only".into());
    }
    let pods_differ = differ_in(|it| it.pointer("/spec/template"));
    let (rolling, _) = copies.iter().find(|(_, it)| pods_differ && is_rolling(&it.object))?;
    Some(format!("its pods differ between the members, and a rollout is under way in {rolling}"))
}

fn is_rolling(object: &Value) -> bool {
    let count = |field| at(object, &["status", field]).as_i64();
    // Kubernetes leaves out a count of 0, where a custom kind may keep no such count.
    let (updated, all) = match Identity::of(object) {
        Identity { api_version: "apps/v1", kind: "DaemonSet", .. } => {
            (count("updatedNumberScheduled").or(Some(0)), count("currentNumberScheduled"))
        }
        Identity { api_version: "apps/v1", kind: "Deployment" | "StatefulSet", .. } => {
            (count("updatedReplicas").or(Some(0)), count("replicas"))
        }
        _ => (count("updatedReplicas"), count("replicas")),
    };
    updated.zip(all).is_some_and(|(updated, all)| updated < all)
}

/// Whether its restart was written by one who did not write its pods, as by `kubectl rollout restart`.
pub(super) fn was_restarted_by_hand(found: &Found) -> bool {
    let sets = |write: &Value, path: &[&str]| {
        path.iter()
            .try_fold(&write["fieldsV1"], |set, field| set.get(format!("f:{field}")))
            .is_some()
    };
    let mut writes = items(&found.managed_fields).filter(|it| sets(it, &RESTARTED_AT)).peekable();
    writes.peek().is_some() && writes.all(|it| !sets(it, &["spec", "template", "spec"]))
}

/// The writers of anything but its metadata and status.
pub(super) fn authors(found: &Found) -> impl Iterator<Item = &str> {
    items(&found.managed_fields)
        .filter(|write| is_of_body(write, found))
        .filter_map(|write| write["manager"].as_str())
}

/// For an object that has only metadata, such as empty Endpoints, any write counts.
fn is_of_body(write: &Value, found: &Found) -> bool {
    let mut fields = body(&found.object).peekable();
    write["subresource"].is_null()
        && (fields.peek().is_none()
            || fields.any(|(field, _)| write.pointer(&format!("/fieldsV1/f:{field}")).is_some()))
}

/// Whether an annotation is a controller's note, which the hub must not hold at today's value.
pub(super) fn is_a_note(found: &Found, key: &str) -> bool {
    let path = ["fieldsV1", "f:metadata", "f:annotations", &format!("f:{key}")];
    let mut writes =
        items(&found.managed_fields).filter(|write| !at(write, &path).is_null()).peekable();
    let is_by_a_person = |write: &Value| {
        let manager = write["manager"].as_str().unwrap_or_default();
        manager.starts_with("kubectl") || is_of_body(write, found) && !KUBERNETES.contains(&manager)
    };
    writes.peek().is_some() && !writes.any(is_by_a_person)
}
