//! What the binding's controller asks of a member directly. None of it changes anything there.

use std::time::Duration;

use evenkeel_api::Work;
use evenkeel_core::interpret::{kinds, pods};
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::place::runs;
use evenkeel_core::work::census::Census;
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::removal::Nature;
use evenkeel_core::work::update::Update;
use evenkeel_runtime::{Client, ObjectKey, Remote, WatchFilter};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::Value;

use super::apply::{self, Trouble};
use super::{connection, family};
use crate::hub::{Hub, KindName};
use crate::setup;

const LOOK_WITHIN: Duration = Duration::from_secs(3);

/// Reads a Work's object from its member, past every cache.
pub(crate) async fn look(hub: &Hub, work: &Work) -> Result<Option<Value>, Trouble> {
    let member =
        hub.queues.members.of(&ObjectKey::of(&work.metadata)).ok_or(Trouble::NoConnection)?;
    // The caller's worker serves every member, so it must not wait for one that hangs.
    if hub.fleet.is_unreachable(&member.name) {
        return Err(Trouble::NoConnection);
    }
    let Some(manifest) = work.spec.workload.manifests.first() else { return Ok(None) };
    let store = member.store(&connection(hub, &member)?, Identity::of(manifest)).await?;
    Ok(apply::read(&store, manifest).await?)
}

/// What the member has around a copy that has just been read, as far as that bears on a move.
pub(crate) async fn census(
    hub: &Hub,
    held: &Holding,
    copy: &Value,
    move_began: Timestamp,
) -> Result<Census, Trouble> {
    let client = hub.fleet.connection(&held.cluster).ok_or(Trouble::NoConnection)?;
    if Nature::of(copy) == Nature::Claim {
        let name = copy.pointer("/spec/storageClassName").and_then(Value::as_str);
        let class = match name.filter(|it| !it.is_empty()) {
            Some(name) => {
                let classes = setup::global::<StorageClass>(&client);
                setup::read(&classes, &ObjectKey::cluster_scoped(name)).await?
            }
            None => None,
        };
        return Ok(Census::of_claim(copy, class.as_ref()));
    }
    // What is neither resized nor known to run pods is not worth a search of its namespace.
    if !held.is_sized && kinds::of(copy).pod(copy).is_none() {
        return Ok(Census::default());
    }
    let family = family::find(&client, copy).await?;
    Ok(Census::of_pods(copy, &family, move_began, Timestamp::now()))
}

/// Whether a pod of a Work's Job or Pod runs, or has succeeded. `None` if its member does not say.
pub(crate) async fn has_begun(hub: &Hub, work: &Work, cluster: &str) -> Option<bool> {
    let client = reachable(hub, cluster)?;
    let manifest = work.spec.workload.manifests.first()?;
    let object = Identity::of(manifest);
    let (labels, fields) = match object.kind {
        "Pod" => (None, Some(format!("metadata.name={}", object.name))),
        _ if manifest.pointer("/spec/manualSelector").is_some_and(|it| *it == true) => {
            (Some(pods::pod_selector(manifest)), None)
        }
        _ => (Some(format!("job-name={}", object.name)), None),
    };
    let (pods, filter) =
        (setup::namespaced::<Pod>(&client), WatchFilter { labels, fields, namespace: None });
    let pods = tokio::time::timeout(LOOK_WITHIN, pods.list_matching(object.namespace, &filter))
        .await
        .ok()?
        .ok()?;
    Some(pods.iter().filter_map(|raw| raw.decode().ok()).any(|pod| runs::is_at_work(&pod)))
}

/// Reads an object that may have no Work, so no watch is started for its kind.
pub(crate) async fn read(
    hub: &Hub,
    cluster: &str,
    object: Identity<'_>,
) -> Result<Option<Value>, Trouble> {
    let (remote, key) = locate(hub, cluster, object).await?;
    Ok(setup::read(&remote, &key).await?)
}

/// Fails as applying the manifest would.
pub(crate) async fn rehearse(hub: &Hub, cluster: &str, manifest: &Value) -> Result<(), Trouble> {
    let (remote, key) = locate(hub, cluster, Identity::of(manifest)).await?;
    match setup::read(&remote, &key).await? {
        Some(existing) => drop(Update::new(manifest, &existing, &hub.rules(manifest))?),
        None => remote.create_dry(&key.namespace, manifest.clone()).await?,
    }
    Ok(())
}

fn reachable(hub: &Hub, cluster: &str) -> Option<Client> {
    hub.fleet.connection(cluster).filter(|_| hub.fleet.is_reachable(cluster))
}

async fn locate(
    hub: &Hub,
    cluster: &str,
    object: Identity<'_>,
) -> Result<(Remote, ObjectKey), Trouble> {
    let client = reachable(hub, cluster).ok_or(Trouble::NoConnection)?;
    let kind = client.discover(object.api_version, object.kind).await?;
    let kind =
        kind.ok_or_else(|| Trouble::NotServed(KindName::new(object.api_version, object.kind)))?;
    let key = kind.key(object.namespace, object.name);
    Ok((Remote::new(client, kind), key))
}
