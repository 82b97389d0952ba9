//! The objects that a pod refers to by name.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Dependency, items};
use crate::object::manifest::{Identity, at};

const CONFIG_MAP: &str = "ConfigMap";
pub(super) const SECRET: &str = "Secret";
pub const CLAIM: &str = "PersistentVolumeClaim";

/// A kind, and the path to the name of an object of that kind.
type Reference = (&'static str, &'static [&'static str]);

const IN_ENV: &[Reference] = &[
    (CONFIG_MAP, &["valueFrom", "configMapKeyRef", "name"]),
    (SECRET, &["valueFrom", "secretKeyRef", "name"]),
];
const IN_ENV_FROM: &[Reference] =
    &[(CONFIG_MAP, &["configMapRef", "name"]), (SECRET, &["secretRef", "name"])];
const IN_PROJECTION: &[Reference] =
    &[(CONFIG_MAP, &["configMap", "name"]), (SECRET, &["secret", "name"])];
const IN_VOLUME: &[Reference] = &[
    (CONFIG_MAP, &["configMap", "name"]),
    (CLAIM, &["persistentVolumeClaim", "claimName"]),
    (SECRET, &["secret", "secretName"]),
    (SECRET, &["azureFile", "secretName"]),
    (SECRET, &["cephfs", "secretRef", "name"]),
    (SECRET, &["cinder", "secretRef", "name"]),
    (SECRET, &["csi", "nodePublishSecretRef", "name"]),
    (SECRET, &["flexVolume", "secretRef", "name"]),
    (SECRET, &["iscsi", "secretRef", "name"]),
    (SECRET, &["rbd", "secretRef", "name"]),
    (SECRET, &["scaleIO", "secretRef", "name"]),
    (SECRET, &["storageos", "secretRef", "name"]),
];

/// What the pod spec `pod` of `owner` needs.
pub(crate) fn of_pod(owner: &Value, pod: &Value) -> Vec<Dependency> {
    let containers = ["containers", "initContainers", "ephemeralContainers"];
    let in_containers = |field: &'static str| {
        containers
            .into_iter()
            .flat_map(|list| items(&pod[list]))
            .flat_map(move |c| items(&c[field]))
    };
    let volumes = || items(&pod["volumes"]);
    let projections = volumes().flat_map(|volume| items(at(volume, &["projected", "sources"])));
    let account = Some(&pod["serviceAccountName"]).filter(|name| *name != "default");
    let names = follow(in_containers("env"), IN_ENV)
        .chain(follow(in_containers("envFrom"), IN_ENV_FROM))
        .chain(follow(volumes(), IN_VOLUME))
        .chain(follow(projections, IN_PROJECTION))
        .chain(items(&pod["imagePullSecrets"]).map(|secret| (SECRET, &secret["name"])))
        .chain(account.map(|name| ("ServiceAccount", name)));
    beside(owner, names)
}

/// Objects of the core group in the namespace of `owner`, sorted and each once.
pub(super) fn beside<'a>(
    owner: &Value,
    names: impl Iterator<Item = (&'static str, &'a Value)>,
) -> Vec<Dependency> {
    let names = names.filter_map(|(kind, name)| Some((kind, name.as_str()?)));
    let names: BTreeSet<_> = names.filter(|(_, name)| !name.is_empty()).collect();
    let dependency = |(kind, name): (&str, &str)| Dependency {
        api_version: "v1".into(),
        kind: kind.into(),
        namespace: Identity::of(owner).namespace.into(),
        name: name.into(),
        label_selector: None,
    };
    names.into_iter().map(dependency).collect()
}

fn follow<'a>(
    holders: impl Iterator<Item = &'a Value>,
    references: &'static [Reference],
) -> impl Iterator<Item = (&'static str, &'a Value)> {
    holders.flat_map(move |holder| references.iter().map(move |(kind, to)| (*kind, at(holder, to))))
}
