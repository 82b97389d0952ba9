//! Flux's Kustomization and HelmRelease, whose controllers delete what they have installed.

use evenkeel_api::{ObjectMeta, WorkloadReference};
use serde_json::Value;

use crate::object::manifest::{Identity, at, group};
use crate::object::meta;

/// Its controller puts the labels `GROUP/name` and `GROUP/namespace` on all that it applies.
pub(super) struct Installer {
    api_version: &'static str,
    kind: &'static str,
}

const KUSTOMIZATION: Installer =
    Installer { api_version: "kustomize.toolkit.fluxcd.io/v1", kind: "Kustomization" };
const HELM_RELEASE: Installer =
    Installer { api_version: "helm.toolkit.fluxcd.io/v2", kind: "HelmRelease" };

impl Installer {
    pub(super) fn named(api_version: &str, kind: &str) -> Option<Self> {
        let is_it = |it: &Self| it.kind == kind && group(it.api_version) == group(api_version);
        [KUSTOMIZATION, HELM_RELEASE].into_iter().find(is_it)
    }
}

/// Whether it is a Kustomization that is told to delete nothing.
pub(super) fn leaves_everything(object: &Value) -> bool {
    let Identity { api_version, kind, .. } = Identity::of(object);
    Installer::named(api_version, kind).is_some_and(|it| it.kind == KUSTOMIZATION.kind)
        && match at(object, &["spec", "deletionPolicy"]).as_str() {
            None | Some("MirrorPrune") => at(object, &["spec", "prune"]) == false,
            Some(policy) => policy == "Orphan",
        }
}

/// The objects whose deletion can delete this one: its installers, its owners and its namespace.
pub fn superiors(object: &ObjectMeta) -> Vec<WorkloadReference> {
    let reference = |api_version: &str, kind: &str, namespace: &str, name: &str| {
        let [api_version, kind, namespace, name] =
            [api_version, kind, namespace, name].map(Into::into);
        WorkloadReference { api_version, kind, namespace, name }
    };
    let installer = |Installer { api_version, kind }| {
        let label = |key: &str| meta::label(object, &format!("{}/{key}", group(api_version)));
        Some(reference(api_version, kind, label("namespace")?, label("name")?))
    };
    let namespace = meta::namespace(object);
    let owners = object.owner_references.iter().flatten();
    owners
        .map(|it| reference(&it.api_version, &it.kind, namespace, &it.name))
        .chain((!namespace.is_empty()).then(|| reference("v1", "Namespace", "", namespace)))
        .chain([KUSTOMIZATION, HELM_RELEASE].into_iter().filter_map(installer))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_kustomization_that_prunes_nothing_leaves_everything() {
        for (Installer { api_version, kind }, spec, wanted) in [
            (KUSTOMIZATION, json!({"prune": false}), true),
            (KUSTOMIZATION, json!({"prune": true}), false),
            (KUSTOMIZATION, json!({"prune": true, "deletionPolicy": "Orphan"}), true),
            (KUSTOMIZATION, json!({"prune": false, "deletionPolicy": "Delete"}), false),
            (KUSTOMIZATION, json!({"prune": false, "deletionPolicy": "MirrorPrune"}), true),
            (HELM_RELEASE, json!({"prune": false}), false),
        ] {
            let object = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
            assert_eq!(leaves_everything(&object), wanted, "{object}");
        }
    }
}
