//! Repeatable one-off writes, for installing or adopting a hub and for joining and removing members.

use std::fmt;
use std::time::Duration;

use evenkeel_api::Kind;
use evenkeel_api::keys::label;
use evenkeel_runtime::{Client, Error, ObjectKey, Part, Remote, ServedKind};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What a repeatable write did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Created,
    Configured,
    Unchanged,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
        })
    }
}

pub(crate) fn namespaced<K: Resource<Scope = NamespaceResourceScope>>(client: &Client) -> Remote {
    Remote::new(client.clone(), ServedKind::new(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT, true))
}

pub(crate) fn global<K: Resource<Scope = ClusterResourceScope>>(client: &Client) -> Remote {
    let kind = ServedKind::new(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT, false);
    Remote::new(client.clone(), kind)
}

pub(crate) fn ours(client: &Client, kind: Kind) -> Remote {
    let kind = ServedKind { resource: kind.api_resource(), namespaced: kind.is_namespaced() };
    Remote::new(client.clone(), kind)
}

pub(crate) async fn read<T: DeserializeOwned>(
    remote: &Remote,
    key: &ObjectKey,
) -> Result<Option<T>, Error> {
    Ok(remote.get(key).await?.map(|object| object.decode()).transpose()?)
}

/// Creates an object with these fields and the system label, or merges them into the one there is.
pub(crate) async fn ensure(
    remote: &Remote,
    key: &ObjectKey,
    fields: Value,
) -> Result<Outcome, Error> {
    let mut object =
        json!({"metadata": {"name": key.name.as_str(), "labels": {label::SYSTEM: "true"}}});
    json_patch::merge(&mut object, &fields);
    let before = match remote.get(key).await? {
        Some(before) => before.version(),
        None => match remote.create(&key.namespace, object.clone()).await {
            // Another run got there first.
            Err(error) if error.is_conflict() => 0,
            created => return created.map(|_| Outcome::Created),
        },
    };
    let after = remote.patch(key, Part::Main, &object).await?.version();
    Ok(if before == after { Outcome::Unchanged } else { Outcome::Configured })
}

pub(crate) async fn patch_if_present(
    remote: &Remote,
    key: &ObjectKey,
    patch: &Value,
) -> Result<(), Error> {
    match remote.patch(key, Part::Main, patch).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

/// Takes every finalizer off an object, if it exists.
pub(crate) async fn release(remote: &Remote, key: &ObjectKey) -> Result<(), Error> {
    patch_if_present(remote, key, &json!({"metadata": {"finalizers": null}})).await
}

/// Asks for an object's deletion, if it exists.
pub(crate) async fn remove(remote: &Remote, key: &ObjectKey) -> Result<(), Error> {
    while let Some(object) = remote.get(key).await? {
        match remote.delete(key, &object.version().to_string()).await {
            Err(error) if error.is_conflict() => {}
            done => return done.map(drop),
        }
    }
    Ok(())
}

/// Reads an object, or its absence, until `accept` takes it. `None` means that time ran out.
pub(crate) async fn wait_for<K: DeserializeOwned, T>(
    remote: &Remote,
    key: &ObjectKey,
    limit: Duration,
    accept: impl Fn(Option<K>) -> Option<T>,
) -> Result<Option<T>, Error> {
    let start = Instant::now();
    loop {
        let accepted = accept(read(remote, key).await?);
        if accepted.is_some() || start.elapsed() >= limit {
            return Ok(accepted);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// The namespace that lasts as long as its cluster does.
pub(crate) const LANDMARK: &str = "kube-system";

/// The landmark's UID, which tells one cluster from another.
pub(crate) async fn cluster_id(server: &Client) -> Result<Option<String>, Error> {
    let landmark: Option<Namespace> =
        read(&global::<Namespace>(server), &ObjectKey::cluster_scoped(LANDMARK)).await?;
    Ok(landmark.and_then(|namespace| namespace.metadata.uid))
}
