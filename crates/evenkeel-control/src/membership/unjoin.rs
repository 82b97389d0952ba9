//! Removing a member. The control plane empties it; this asks, waits, and takes back the account.

use std::time::Duration;

use evenkeel_api::{Kind, SyncMode, Work, names};
use evenkeel_core::meta;
use evenkeel_runtime::{Client, ObjectKey};
use k8s_openapi::api::core::v1::Namespace;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::account::Account;
use super::{Error, cluster_id, registered};
use crate::setup;

#[derive(Clone, Copy)]
pub struct Departure<'a> {
    /// With access to the member, the hub's account there is removed too.
    pub member: Option<&'a Client>,
    /// How long the control plane gets to delete its objects from the member.
    pub wait: Duration,
    /// After that, forgets the member instead of failing.
    pub force: bool,
}

#[derive(Debug, Default)]
pub struct Unjoined {
    pub was_member: bool,
    /// The objects that may remain in the member after a forced removal, as `Kind namespace/name`.
    pub left_behind: Vec<String>,
}

pub async fn unjoin(hub: &Client, name: &str, how: Departure<'_>) -> Result<Unjoined, Error> {
    let clusters = registered(hub).await?;
    let cluster = clusters.into_iter().find(|cluster| meta::name(&cluster.metadata) == name);
    let mut unjoined = Unjoined { was_member: cluster.is_some(), ..Unjoined::default() };
    if let Some(cluster) = cluster {
        if cluster.spec.sync_mode == SyncMode::Pull {
            return Err(Error::PullMode(name.into()));
        }
        if let Some(member) = how.member
            && !cluster.spec.id.is_empty()
            && cluster_id(member, Error::Member).await? != cluster.spec.id
        {
            return Err(Error::NameTaken { id: cluster.spec.id, name: name.into() });
        }
        if !delete(hub, name, how.wait).await.map_err(Error::Hub)? {
            if !how.force {
                return Err(Error::StillLeaving { name: name.into(), waited: how.wait });
            }
            unjoined.left_behind = abandon(hub, name).await.map_err(Error::Hub)?;
        }
    }
    // Last, because the control plane needs the account to empty the member.
    if let Some(member) = how.member {
        Account::new(member, name).revoke().await.map_err(Error::Member)?;
    }
    Ok(unjoined)
}

/// Whether the Cluster was gone in time.
async fn delete(hub: &Client, name: &str, wait: Duration) -> Result<bool, evenkeel_runtime::Error> {
    let (clusters, key) = (setup::ours(hub, Kind::Cluster), ObjectKey::cluster_scoped(name));
    setup::remove(&clusters, &key).await?;
    let gone = |cluster: Option<IgnoredAny>| cluster.is_none().then_some(());
    Ok(setup::wait_for(&clusters, &key, wait, gone).await?.is_some())
}

async fn abandon(hub: &Client, name: &str) -> Result<Vec<String>, evenkeel_runtime::Error> {
    // First, so that no Work can be added after the list is made.
    let namespace = names::execution_namespace(name);
    let works = setup::ours(hub, Kind::Work);
    setup::remove(&setup::global::<Namespace>(hub), &ObjectKey::cluster_scoped(&namespace)).await?;
    let mut left_behind = Vec::new();
    for work in works.list(&namespace).await? {
        let manifests = work.decode::<Work>().unwrap_or_default().spec.workload.manifests;
        left_behind.extend(manifests.iter().map(describe));
        setup::release(&works, &work.key()).await?;
    }
    setup::release(&setup::ours(hub, Kind::Cluster), &ObjectKey::cluster_scoped(name)).await?;
    left_behind.sort();
    Ok(left_behind)
}

fn describe(manifest: &Value) -> String {
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let key = ObjectKey::new(text("/metadata/namespace"), text("/metadata/name"));
    format!("{} {key}", text("/kind"))
}
