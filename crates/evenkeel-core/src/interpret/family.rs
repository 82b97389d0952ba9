//! The pods of a member's copy, and the controllers that stand between it and them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use serde_json::Value;

use crate::interpret::kinds::{self, items};
use crate::interpret::pods;
use crate::object::manifest::{self, Identity, at};

/// As little of a pod as tells whose it is and whether it serves. A copy may have thousands.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: Metadata,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    owner_references: Vec<OwnerReference>,
    deletion_timestamp: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

/// Where the pods of an object are to be looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Descent {
    /// The object runs no pods.
    Barren,
    Direct,
    ThroughReplicaSets,
    /// Only the owners of its namespace's pods can tell.
    Unknown,
}

/// What descends from one copy by owner references.
#[derive(Debug, Default)]
pub struct Family {
    /// The UIDs of the copy and of its controllers.
    uids: BTreeSet<String>,
    controllers: Vec<Value>,
    pods: Vec<Pod>,
}

impl Pod {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn owners(&self) -> &[OwnerReference] {
        &self.metadata.owner_references
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.due_to_end().is_some()
    }

    /// When a deleted pod's grace period runs out.
    pub(crate) fn due_to_end(&self) -> Option<Timestamp> {
        self.metadata.deletion_timestamp
    }

    pub(crate) fn ready_since(&self) -> Option<Timestamp> {
        let mut conditions = self.status.conditions.iter();
        let ready = conditions.find(|it| it.r#type == "Ready" && it.status == "True")?;
        Some(ready.last_transition_time.unwrap_or_default())
    }
}

impl Descent {
    pub fn of(object: &Value) -> Self {
        let Identity { api_version, kind, namespace, .. } = Identity::of(object);
        match (manifest::group(api_version), kind) {
            ("apps", "Deployment") => Self::ThroughReplicaSets,
            ("apps", "ReplicaSet" | "StatefulSet" | "DaemonSet") | ("batch", "Job") => Self::Direct,
            ("", "ReplicationController") => Self::Unknown,
            _ if manifest::is_custom(api_version) && !namespace.is_empty() => Self::Unknown,
            _ => Self::Barren,
        }
    }
}

impl Family {
    /// Picks the copy's own out of some controllers and pods of its namespace.
    pub fn of(copy: &Value, mut others: Vec<Value>, mut pods: Vec<Pod>) -> Self {
        let mut uids = BTreeSet::from([uid(copy).to_owned()]);
        let mut controllers = Vec::new();
        others.retain(|other| uid(other) != uid(copy));
        loop {
            let is_child = |other: &mut Value| pods::is_owned_by(other, &uids);
            let children: Vec<_> = others.extract_if(.., is_child).collect();
            if children.is_empty() {
                break;
            }
            uids.extend(children.iter().map(|child| uid(child).to_owned()));
            controllers.extend(children);
        }
        pods.retain(|pod| pod.owners().iter().any(|owner| uids.contains(&owner.uid)));
        Self { uids, controllers, pods }
    }

    pub fn controllers(&self) -> &[Value] {
        &self.controllers
    }

    pub fn pods(&self) -> &[Pod] {
        &self.pods
    }

    pub fn uids(&self) -> &BTreeSet<String> {
        &self.uids
    }

    pub(crate) fn pods_of<'a>(&'a self, owner: &'a str) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().filter(move |pod| pod.owners().iter().any(|it| it.uid == owner))
    }
}

/// A label selector that finds all of a copy's pods, and perhaps others.
pub fn selector(copy: &Value) -> String {
    // Without a pod template, a selector may be about anything.
    kinds::of(copy).pod(copy).map(|_| pods::pod_selector(copy)).unwrap_or_default()
}

/// The `apiVersion` and `kind` of each of an object's owners.
pub fn owner_kinds(object: &Value) -> impl Iterator<Item = (&str, &str)> {
    owners(object).filter_map(|it| it["apiVersion"].as_str().zip(it["kind"].as_str()))
}

pub(crate) fn owners(object: &Value) -> impl Iterator<Item = &Value> {
    items(at(object, &["metadata", "ownerReferences"]))
}

pub(crate) fn uid(object: &Value) -> &str {
    at(object, &["metadata", "uid"]).as_str().unwrap_or_default()
}
