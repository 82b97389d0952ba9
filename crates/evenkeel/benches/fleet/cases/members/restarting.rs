//! A cold restart of the control plane, and a standby's takeover.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use evenkeel_api::{Kind, ObjectKey, names};
use evenkeel_lab::CONTROL_PLANE;
use evenkeel_runtime::{Client, Remote, escaped};
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use kube::core::ListMeta;
use serde::Deserialize;

use super::world::{World, until};
use crate::cost::has_label;
use crate::light::LightMember;
use crate::replica::Replica;
use crate::results::Sheet;

const POLL: Duration = Duration::from_millis(100);
const POLL_FOR_LEASE: Duration = Duration::from_millis(20);
/// A scrape is dear among so many members.
const POLL_FOR_METRICS: Duration = Duration::from_secs(2);

/// Returns the seconds until its caches were filled.
pub(super) async fn restart(world: &mut World, sheet: &mut Sheet<'_>) -> anyhow::Result<f64> {
    let listing = time_listing(&world.fleet.hub.0).await?;
    let member_writes = || world.members.iter().map(LightMember::writes).sum::<u64>();
    let (hub_writes, written) = (world.fleet.cost().await?.writes, member_writes());
    world.fleet.lab.kill(CONTROL_PLANE).await?;
    // A large process keeps its sockets for a moment after it has ended.
    let lab = &world.fleet.lab;
    let are_free = async || {
        Ok([lab.webhook_address(), lab.metrics_address()]
            .iter()
            .all(|it| TcpListener::bind(it).is_ok()))
    };
    until("its ports", POLL, are_free).await?;
    let start = Instant::now();
    let replica = Replica::start(&world.fleet.lab, &world.options, 1)?;
    until("the restart", POLL, async || Ok(replica.is_ready().await)).await?;
    let cold_start = start.elapsed().as_secs_f64();
    until_at_rest(&replica, world.copies()).await?;
    let checked = start.elapsed().as_secs_f64();
    world.fleet.replica = Some(replica);
    let hub_writes = world.fleet.settled_cost().await?.writes - hub_writes;
    sheet.note("Plainly listing the hub, s", listing);
    sheet.note("Restart: ready, times that", cold_start / listing);
    sheet.note("Restart: every copy checked, times that", checked / listing);
    sheet.note("Restart: writes", hub_writes + (member_writes() - written) as f64);
    Ok(cold_start)
}

/// The leader is killed, and an edit is made while nobody leads.
pub(super) async fn take_over(
    world: &mut World,
    cold_start: f64,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let standby = Replica::start(&world.fleet.lab, &world.options, 2)?;
    until("the standby", POLL, async || Ok(standby.is_ready().await)).await?;
    until_at_rest(&standby, world.copies()).await?;
    let hub = world.fleet.hub.0.clone();
    let last_leader = leader(&hub).await?;
    if let Some(mut last) = world.fleet.replica.replace(standby) {
        last.kill().await?;
    }
    let edit = world.edit().await?;
    until("a new leader", POLL_FOR_LEASE, async || Ok(leader(&hub).await? != last_leader)).await?;
    let start = Instant::now();
    world.until_edited(edit, 1).await?;
    let takeover = start.elapsed().as_secs_f64();
    sheet.note("Takeover: the first write to a member, s", takeover);
    sheet.note("Takeover: % of a cold start", 100.0 * takeover / cold_start);
    Ok(())
}

async fn until_at_rest(replica: &Replica, copies: i64) -> anyhow::Result<()> {
    let is_at_rest = async || {
        let metrics = replica.metrics().await?;
        let is_of_works = |labels: &str| has_label(labels, "name", "work");
        Ok(metrics.sum("workqueue_work_duration_seconds_count", is_of_works) >= copies as f64
            && metrics.sum("workqueue_depth", |_| true) == 0.0)
    };
    until("the queues to empty", POLL_FOR_METRICS, is_at_rest).await
}

async fn leader(hub: &Client) -> anyhow::Result<Option<String>> {
    let key = ObjectKey::new(names::SYSTEM_NAMESPACE, names::LEADER_LEASE);
    let lease: Option<Lease> = Remote::namespaced::<Lease>(hub).read(&key).await?;
    Ok(lease.and_then(|it| it.spec?.holder_identity))
}

/// All kinds side by side, in kubectl's pages, of which nothing is kept.
async fn time_listing(hub: &Client) -> anyhow::Result<f64> {
    #[derive(Deserialize)]
    struct Page {
        metadata: ListMeta,
    }
    let list = async |remote: Remote| {
        let (path, mut token) = (remote.collection_path("")?, String::new());
        loop {
            let page: Page = hub.get_json(&format!("{path}?limit=500&continue={token}")).await?;
            match page.metadata.continue_.filter(|it| !it.is_empty()) {
                Some(next) => token = escaped(&next),
                None => return anyhow::Ok(()),
            }
        }
    };
    let ours = [Kind::Work, Kind::ResourceBinding, Kind::PropagationPolicy, Kind::Cluster];
    let kinds = ours.map(|kind| Remote::ours(hub, kind)).into_iter();
    let start = Instant::now();
    try_join_all(kinds.chain([Remote::namespaced::<Deployment>(hub)]).map(list)).await?;
    Ok(start.elapsed().as_secs_f64())
}
