//! A member's ClusterProfile, by which other tools find it.

use std::collections::BTreeMap;

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{Cluster, Condition, Lookup, ObjectMeta, condition, names};
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{READY, as_owner};
use crate::object::meta;

/// Our name as a cluster manager, and as a provider of access.
const MANAGER: &str = "evenkeel";
const HEALTHY: &str = "ControlPlaneHealthy";

/// The fields that we write. What others add to its labels, its owners and its status's lists is kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub metadata: ObjectMeta,
    spec: Spec,
    pub status: ProfileStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    display_name: String,
    cluster_manager: Manager,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Manager {
    name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProfileStatus {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    version: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    properties: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    access_providers: Vec<Value>,
}

impl Profile {
    pub const API_VERSION: &str = "multicluster.x-k8s.io/v1alpha1";
    pub const KIND: &str = "ClusterProfile";
    pub const PLURAL: &str = "clusterprofiles";
    pub const DEFINITION: &str = "clusterprofiles.multicluster.x-k8s.io";

    /// The field that this goes by cannot be edited.
    pub fn is_ours(&self) -> bool {
        self.spec.cluster_manager.name == MANAGER
    }

    /// This profile, brought up to date with its cluster. `authority` is the PEM
    /// certificates that the member's API server is checked by, if the hub connects to that.
    #[must_use]
    pub fn following(mut self, cluster: &Cluster, authority: &Lookup<String>) -> Self {
        let name = meta::name(&cluster.metadata);
        self.metadata.name = Some(name.into());
        self.metadata.namespace = Some(names::SYSTEM_NAMESPACE.into());
        self.name_owner(&cluster.metadata);
        self.copy_labels(&cluster.metadata);
        self.spec =
            Spec { display_name: name.into(), cluster_manager: Manager { name: MANAGER.into() } };
        self.status.follow(cluster, authority);
        self
    }

    fn name_owner(&mut self, cluster: &ObjectMeta) {
        let Ok(mut ours) = OwnerReference::deserialize(as_owner(cluster)) else { return };
        let owners = self.metadata.owner_references.get_or_insert_default();
        let is_ours =
            |it: &OwnerReference| it.api_version == ours.api_version && it.kind == ours.kind;
        let place = owners.iter().position(is_ours).unwrap_or(owners.len());
        owners.retain(|it| !is_ours(it));
        // An object may have only one controller.
        if owners.iter().any(|it| it.controller == Some(true)) {
            ours.controller = None;
        }
        owners.insert(place, ours);
    }

    fn copy_labels(&mut self, cluster: &ObjectMeta) {
        let copied = meta::annotation(&self.metadata, annotation::COPIED_LABELS).map(String::from);
        for key in copied.iter().flat_map(|keys| keys.split(',')) {
            meta::set_label(&mut self.metadata, key, None);
        }
        let labels = || cluster.labels.iter().flatten();
        labels().for_each(|(key, value)| meta::set_label(&mut self.metadata, key, Some(value)));
        meta::set_label(&mut self.metadata, label::CLUSTER_MANAGER, Some(MANAGER));
        let keys = Vec::from_iter(labels().map(|(key, _)| key.as_str())).join(",");
        let keys = Some(keys.as_str()).filter(|it| !it.is_empty());
        meta::set_annotation(&mut self.metadata, annotation::COPIED_LABELS, keys);
    }
}

impl ProfileStatus {
    fn follow(&mut self, Cluster { spec, status, .. }: &Cluster, authority: &Lookup<String>) {
        if let Some(ready) = condition::find(&status.conditions, READY) {
            let healthy =
                Condition { type_: HEALTHY.into(), observed_generation: None, ..ready.clone() };
            match self.conditions.iter_mut().find(|it| it.type_ == HEALTHY) {
                Some(shown) => *shown = healthy,
                None => self.conditions.push(healthy),
            }
        }
        if !status.kubernetes_version.is_empty() {
            self.version.insert("kubernetes".into(), json!(status.kubernetes_version));
        }
        for (name, value) in [
            ("cluster.clusterset.k8s.io", &spec.id),
            ("provider.evenkeel.io", &spec.provider),
            ("region.evenkeel.io", &spec.region),
            ("zones.evenkeel.io", &spec.zones.join(",")),
        ] {
            // The schema takes values of these lengths.
            let fits = (1..=1024).contains(&value.len());
            put(&mut self.properties, name, fits.then(|| json!({"name": name, "value": value})));
        }
        let authority = match authority {
            Lookup::Found(authority) => Some(authority),
            Lookup::Absent => None,
            Lookup::Unknown => return,
        };
        // An address and an authority admit nobody: a consumer brings its own credentials.
        let access = authority.filter(|_| !spec.api_endpoint.is_empty()).map(|authority| {
            let mut cluster = json!({"server": spec.api_endpoint});
            if !authority.is_empty() {
                let data = ByteString(authority.clone().into_bytes());
                json_patch::merge(&mut cluster, &json!({"certificate-authority-data": data}));
            }
            json!({"name": MANAGER, "cluster": cluster})
        });
        put(&mut self.access_providers, MANAGER, access);
    }
}

/// Sets or removes one entry of a list that is keyed by name, and leaves the order as it is.
fn put(list: &mut Vec<Value>, name: &str, entry: Option<Value>) {
    let is_named = |it: &Value| it.get("name").is_some_and(|it| it == name);
    match (list.iter_mut().find(|it| is_named(it)), entry) {
        (Some(present), Some(entry)) => *present = entry,
        (None, Some(entry)) => list.push(entry),
        (_, None) => list.retain(|it| !is_named(it)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{cluster, typed};

    #[test]
    fn a_profile_follows_its_cluster_and_keeps_what_others_have_added() {
        let mut east = cluster("east", 1);
        east.metadata.uid = Some("east-uid".into());
        east.metadata.labels = typed(json!({"tier": "gold"}));
        (east.spec.region, east.spec.api_endpoint) = ("eu".into(), "https://east.example".into());
        let mut profile = Profile::default().following(&east, &Lookup::Found("ca".into()));
        assert!(profile.is_ours() && !Profile::default().is_ours());
        assert_eq!(profile.clone().following(&east, &Lookup::Unknown), profile);
        let access =
            json!({"server": "https://east.example", "certificate-authority-data": "Y2E="});
        assert_eq!(
            json!(profile.status.access_providers),
            json!([{"name": "evenkeel", "cluster": access}])
        );
        assert!(condition::is_true(&profile.status.conditions, HEALTHY));

        meta::set_label(&mut profile.metadata, "theirs", Some("1"));
        profile.status.properties.push(json!({"name": "cost", "value": "9"}));
        let theirs =
            json!({"apiVersion": "example.com/v1", "kind": "Fleet", "name": "eu", "uid": "eu"});
        profile.metadata.owner_references.as_mut().unwrap().push(typed(theirs.clone()));
        (east.metadata.labels, east.spec.region) = (None, String::new());
        east.status.conditions[0].status = "Unknown".into();
        let profile = profile.following(&east, &Lookup::Absent);
        assert_eq!(
            json!(profile.metadata.owner_references),
            json!([as_owner(&east.metadata), theirs])
        );
        assert_eq!(
            json!(profile.metadata.labels),
            json!({"theirs": "1", label::CLUSTER_MANAGER: "evenkeel"})
        );
        assert_eq!(json!(profile.status.properties), json!([{"name": "cost", "value": "9"}]));
        assert_eq!(
            (profile.status.conditions[0].status.as_str(), profile.status.access_providers.len()),
            ("Unknown", 0)
        );
    }
}
