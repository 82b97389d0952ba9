//! Removing a member. The control plane hands its copies over, or removes them. This asks for that,
//! waits for it, and removes the hub's account from the member.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Cluster, Kind, MetadataOnly, ObjectKey, Work, names};
use evenkeel_core::cluster::Link;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::work::holding::Holding;
use evenkeel_runtime::{Client, RawObject, Remote, WatchFilter};
use evenkeel_server::identity::as_installer;
use k8s_openapi::api::core::v1::{Event, Namespace};
use serde::de::IgnoredAny;
use serde_json::json;

use super::account::Account;
use super::agent::manifests;
use super::{Error, cluster_id, registered};

#[derive(Clone, Copy)]
pub struct Departure<'a> {
    /// With access to the member, the hub's account or its agent there is removed too.
    pub member: Option<&'a Client>,
    /// Removes the copies through the gate, where they would otherwise become the member's own.
    pub empties: bool,
    /// How long the control plane gets for that.
    pub wait: Duration,
    /// After that, forgets the member instead of failing.
    pub force: bool,
}

#[derive(Debug, Default)]
pub struct Unjoined {
    pub was_member: bool,
    /// The objects that may remain in the member after a forced removal, each with the reason.
    pub left_behind: Vec<String>,
    /// What the control plane has said of the copies that it did not, or could not, remove.
    pub remarks: Vec<String>,
}

/// Fails if the cluster cannot be unjoined. Call it first, so that no plan is shown in vain.
pub async fn check_departure(cluster: &Cluster, member: Option<&Client>) -> Result<(), Error> {
    let (name, id) = (meta::name(&cluster.metadata), &cluster.spec.id);
    if Link::of(cluster) == Link::KarmadaAgent {
        return Err(Error::KarmadasAgent(name.into()));
    }
    if let Some(member) = member
        && !id.is_empty()
        && cluster_id(member, Error::Member).await? != *id
    {
        return Err(Error::another_cluster(cluster));
    }
    Ok(())
}

pub async fn unjoin(hub: &Client, name: &str, how: Departure<'_>) -> Result<Unjoined, Error> {
    let clusters = registered(hub).await?;
    let cluster = clusters.into_iter().find(|cluster| meta::name(&cluster.metadata) == name);
    let mut unjoined = Unjoined { was_member: cluster.is_some(), ..Unjoined::default() };
    if let Some(cluster) = cluster {
        check_departure(&cluster, how.member).await?;
        let earlier = remarks(hub, &cluster).await.map_err(Error::Hub)?;
        if !delete(hub, name, how).await.map_err(Error::Hub)? {
            if !how.force {
                let works = works(hub, name).await.map_err(Error::Hub)?;
                return Err(Error::StillLeaving {
                    name: name.into(),
                    waited: how.wait,
                    left: describe(&works),
                });
            }
            unjoined.left_behind = abandon(hub, name).await.map_err(Error::Hub)?;
        }
        let all = remarks(hub, &cluster).await.map_err(Error::Hub)?;
        unjoined.remarks = all.difference(&earlier).cloned().collect();
    }
    // Last, because the control plane needs the account to empty the member.
    if let Some(member) = how.member {
        manifests::remove(member, name).await.map_err(Error::Member)?;
        Account::new(member, name).revoke().await.map_err(Error::Member)?;
    }
    Ok(unjoined)
}

/// Whether the Cluster was gone in time.
async fn delete(
    hub: &Client,
    name: &str,
    how: Departure<'_>,
) -> Result<bool, evenkeel_runtime::Error> {
    let (clusters, key) = (Remote::ours(hub, Kind::Cluster), ObjectKey::cluster_scoped(name));
    // Also taken off again, so that a removal that is stuck can be turned into a handover.
    let asked = json!({"metadata": {"annotations": {annotation::REMOVE_COPIES: how.empties.then_some("true")}}});
    let stored: Option<MetadataOnly> = clusters.read(&key).await?;
    if stored.is_some_and(|it| {
        meta::annotation(&it.metadata, annotation::REMOVE_COPIES).is_some() != how.empties
    }) {
        // A forced removal must not need the webhook, which may be down with the control plane.
        let writer = if how.force { &as_installer(hub)? } else { hub };
        Remote::ours(writer, Kind::Cluster).patch_if_present(&key, &asked).await?;
    }
    clusters.remove(&key).await?;
    let gone = |cluster: Option<IgnoredAny>| cluster.is_none().then_some(());
    Ok(clusters.wait_for(&key, how.wait, gone).await?.is_some())
}

async fn remarks(
    hub: &Client,
    cluster: &Cluster,
) -> Result<BTreeSet<String>, evenkeel_runtime::Error> {
    let fields = Some(format!("involvedObject.uid={}", meta::uid(&cluster.metadata)));
    let filter = WatchFilter { fields, ..WatchFilter::default() };
    let listed = Remote::namespaced::<Event>(hub).list_matching("default", &filter).await?;
    let events = listed.iter().filter_map(|raw| raw.decode::<Event>().ok());
    let left =
        events.filter(|it| matches!(it.reason.as_deref(), Some("HandedOver" | "LeftBehind")));
    Ok(left.filter_map(|event| event.message).collect())
}

async fn abandon(hub: &Client, name: &str) -> Result<Vec<String>, evenkeel_runtime::Error> {
    let hub = &as_installer(hub)?;
    // First, so that no Work can be added after the list is made.
    let namespace = names::execution_namespace(name);
    Remote::cluster_scoped::<Namespace>(hub).remove(&ObjectKey::cluster_scoped(&namespace)).await?;
    let left = works(hub, name).await?;
    for work in &left {
        Remote::ours(hub, Kind::Work).clear_finalizers(&ObjectKey::of(&work.metadata)).await?;
    }
    Remote::ours(hub, Kind::Cluster).clear_finalizers(&ObjectKey::cluster_scoped(name)).await?;
    Ok(describe(&left))
}

async fn works(hub: &Client, name: &str) -> Result<Vec<Work>, evenkeel_runtime::Error> {
    let listed = Remote::ours(hub, Kind::Work).list(&names::execution_namespace(name)).await?;
    // One that cannot be read must still be released.
    let read = |raw: &RawObject| {
        let bare =
            || Ok(Work { metadata: raw.decode::<MetadataOnly>()?.metadata, ..Work::default() });
        raw.decode().or_else(|_| bare())
    };
    listed.iter().map(read).collect()
}

fn describe(works: &[Work]) -> Vec<String> {
    let objects = works.iter().flat_map(|work| {
        let why = Holding::of(work).kept.map(|why| format!(" ({why})")).unwrap_or_default();
        work.spec.workload.manifests.iter().map(Identity::of).map(move |object| {
            format!("{} {}{why}", object.kind, ObjectKey::new(object.namespace, object.name))
        })
    });
    let mut objects: Vec<_> = objects.collect();
    objects.sort();
    objects
}
