//! Carrying the Clusters from one server to the other.
//!
//! They may vanish for a moment and come back with new UIDs. The garbage collector would then delete
//! what they own, the members' credentials among it, so meanwhile they own nothing.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use evenkeel_api::{Kind, MetadataOnly, ObjectKey};
use evenkeel_runtime::{Client, POLL_INTERVAL, Part, RawObject, Remote};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, OwnerReference};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::backup::{self, Backup};
use super::{Error, key_of, text, unfinished};

const SERVES_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ClusterServer {
    Evenkeel,
    Karmada,
}

pub(super) fn dependent_kinds(hub: &Client) -> [Remote; 3] {
    [
        Remote::namespaced::<Secret>(hub),
        Remote::namespaced::<Lease>(hub),
        Remote::ours(hub, Kind::Work),
    ]
}

pub(super) fn is_dependent(object: &RawObject) -> bool {
    let owners = object.decode().ok().and_then(|it: MetadataOnly| it.metadata.owner_references);
    owners.iter().flatten().any(is_cluster)
}

fn is_cluster(owner: &OwnerReference) -> bool {
    owner.api_version == Kind::Cluster.api_version()
}

pub(super) async fn free_dependents(hub: &Client, backup: &Backup) -> Result<(), Error> {
    set_owners(hub, backup, &BTreeMap::new()).await
}

/// Waits until `server` answers for Clusters, and gives it those of the backup.
pub(super) async fn carry_over(
    hub: &Client,
    backup: &Backup,
    server: ClusterServer,
) -> Result<(), Error> {
    wait_for(hub, server).await?;
    let clusters = Remote::public(hub, Kind::Cluster);
    let (mut uids, since) = (BTreeMap::new(), unfinished(hub).await?.and_then(|note| note.since));
    for found in clusters.list("").await? {
        let (key, uid) = (found.key(), uid_of(&found)?);
        let created = found.decode::<MetadataOnly>()?.metadata.creation_timestamp;
        let has_joined_since =
            created >= since && backup.of_kind(&clusters).all(|saved| key_of(saved) != key);
        // Where both servers use the same place in etcd, the records are there already. Any other
        // is half made, or left from an earlier handover.
        if has_joined_since
            || backup.of_kind(&clusters).any(|saved| text(saved, "/metadata/uid") == uid)
        {
            uids.insert(key, uid);
        } else {
            clusters.clear_finalizers(&key).await?;
            clusters.remove(&key).await?;
        }
    }
    for saved in backup.of_kind(&clusters) {
        if let Entry::Vacant(missing) = uids.entry(key_of(saved)) {
            let created = clusters.create("", backup::as_new(saved)).await?;
            let status = json!({"status": saved.get("status")});
            clusters.patch(missing.key(), Part::Status, &status).await?;
            missing.insert(uid_of(&created)?);
        }
    }
    set_owners(hub, backup, &uids).await
}

/// The hub takes a moment to change over. The CRD has no `proxy` subresource, and our own proxy
/// is off until the control plane runs.
async fn wait_for(hub: &Client, server: ClusterServer) -> Result<(), Error> {
    let path = format!("/apis/{}", Kind::Cluster.api_version());
    let serving = async || {
        let served: APIResourceList = hub.get_json(&path).await.ok()?;
        let has_proxy = served.resources.iter().any(|it| it.name == "clusters/proxy");
        Some(if has_proxy { ClusterServer::Karmada } else { ClusterServer::Evenkeel })
    };
    let changeover = async {
        while serving().await != Some(server) {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout(SERVES_WITHIN, changeover).await.map_err(|_| {
        Error::NotServed(match server {
            ClusterServer::Evenkeel => "the hub's CRD",
            ClusterServer::Karmada => "Karmada's aggregated API server",
        })
    })
}

/// Gives each dependent its saved owners, less the Clusters that `uids` lacks.
async fn set_owners(
    hub: &Client,
    backup: &Backup,
    uids: &BTreeMap<ObjectKey, String>,
) -> Result<(), Error> {
    let present = |owner: OwnerReference| {
        let uid = uids.get(&ObjectKey::cluster_scoped(&owner.name)).cloned();
        if is_cluster(&owner) {
            uid.map(|uid| OwnerReference { uid, ..owner })
        } else {
            Some(owner)
        }
    };
    for remote in dependent_kinds(hub) {
        for saved in backup.of_kind(&remote) {
            let owners = MetadataOnly::deserialize(saved)?.metadata.owner_references;
            let owners: Vec<_> = owners.into_iter().flatten().filter_map(present).collect();
            let patch = json!({"metadata": {"ownerReferences": owners}});
            remote.patch_if_present(&key_of(saved), &patch).await?;
        }
    }
    Ok(())
}

fn uid_of(object: &RawObject) -> Result<String, Error> {
    Ok(object.decode::<MetadataOnly>()?.metadata.uid.unwrap_or_default())
}
