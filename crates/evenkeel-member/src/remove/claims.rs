//! Saving the volume claims that a member's garbage collector would delete with a copy, by taking
//! their owner references off.

use std::collections::BTreeMap;

use evenkeel_api::{MetadataOnly, ObjectKey};
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::render::retention;
use evenkeel_runtime::{Client, Error, Part, Remote};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

pub(crate) async fn untie(client: &Client, copies: &Remote, copy: &Value) -> Result<(), Error> {
    let Identity { api_version, kind, namespace, name } = Identity::of(copy);
    if let Some(patch) = retention::retaining_patch(copy) {
        // The StatefulSet controller would put the owner references back, so its retention policy
        // is changed instead. That makes the delete that follows conflict, and it is retried.
        return copies.patch(&ObjectKey::new(namespace, name), Part::Main, &patch).await.map(drop);
    }
    if kind != "StatefulSet" && !manifest::is_custom(api_version) {
        return Ok(());
    }
    let uid = copy.pointer("/metadata/uid").and_then(Value::as_str).unwrap_or_default();
    let mut lineage = Lineage { client, uid, owners: BTreeMap::new() };
    let claims = Remote::namespaced::<PersistentVolumeClaim>(client);
    for raw in claims.list(namespace).await? {
        let MetadataOnly { metadata } = raw.decode()?;
        let (owners, mut others) = (metadata.owner_references.unwrap_or_default(), Vec::new());
        for owner in &owners {
            if !lineage.includes(&raw.key().namespace, owner).await? {
                others.push(owner);
            }
        }
        if others.len() < owners.len() {
            let untied =
                json!({"resourceVersion": metadata.resource_version, "ownerReferences": others});
            claims.patch(&raw.key(), Part::Main, &json!({"metadata": untied})).await?;
        }
    }
    Ok(())
}

/// A copy and what goes with it. An operator often puts a StatefulSet between it and its claims.
struct Lineage<'a> {
    client: &'a Client,
    uid: &'a str,
    /// Those of each object that has been read, by its UID.
    owners: BTreeMap<String, Vec<OwnerReference>>,
}

impl Lineage<'_> {
    async fn includes(&mut self, namespace: &str, object: &OwnerReference) -> Result<bool, Error> {
        let (mut waiting, mut seen) = (vec![object.clone()], Vec::new());
        while let Some(next) = waiting.pop() {
            if next.uid == self.uid {
                return Ok(true);
            }
            // A pod's claim is scratch space, which is meant to go with it.
            if next.kind != "Pod" && !seen.contains(&next.uid) {
                waiting.extend(self.owners_of(namespace, &next).await?);
                seen.push(next.uid);
            }
        }
        Ok(false)
    }

    async fn owners_of(
        &mut self,
        namespace: &str,
        object: &OwnerReference,
    ) -> Result<Vec<OwnerReference>, Error> {
        if let Some(known) = self.owners.get(&object.uid) {
            return Ok(known.clone());
        }
        let Some(kind) = self.client.discover(&object.api_version, &object.kind).await? else {
            return Ok(Vec::new());
        };
        let key = kind.key(namespace, &object.name);
        let found: Option<MetadataOnly> = Remote::new(self.client.clone(), kind).read(&key).await?;
        let owners = found.and_then(|it| it.metadata.owner_references).unwrap_or_default();
        self.owners.insert(object.uid.clone(), owners.clone());
        Ok(owners)
    }
}
