//! The control plane: every controller, on one set of caches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use evenkeel_api::Kind;
use evenkeel_runtime::{Client, Error};

use crate::execution::{self, Arrivals, Members};
use crate::hub::{self, Hub, Queues, Templates};
use crate::{Options, Probes, namespaces, policies, rebalance_policies, rebalancer, workload};

const WORKLOAD_WORKERS: usize = 32;
const WORKERS: usize = 4;
const DISCOVER_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub struct ControlPlane {
    hub: Arc<Hub>,
    arrivals: Arrivals,
    is_ready: Arc<AtomicBool>,
}

impl ControlPlane {
    /// The first of our kinds that the hub does not serve, as after an upgrade without `init`.
    pub async fn missing_kind(client: &Client) -> Result<Option<Kind>, Error> {
        for kind in Kind::ALL {
            if client.discover(&kind.api_version(), kind.name()).await?.is_none() {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    /// Begins to fill the caches.
    pub fn new(client: Client, options: Options) -> Self {
        let (members, arrivals) = Members::new(options.retries);
        let queues = Queues::new(options.retries, members);
        Self {
            hub: Arc::new(Hub::watch(client, options, queues)),
            arrivals,
            is_ready: Arc::default(),
        }
    }

    pub fn probes(&self) -> Probes {
        Probes::new(self.hub.clone(), self.is_ready.clone())
    }

    /// Runs until it is dropped, which is safe at any instant.
    pub async fn run(self) {
        let Self { hub, arrivals, is_ready } = self;
        hub.synced().await;
        while let Err(error) = watch_standing_kinds(&hub).await {
            tracing::warn!("cannot discover the hub's kinds, still trying: {error}");
            tokio::time::sleep(DISCOVER_AGAIN_AFTER).await;
        }
        workload::rebuild_ledger(&hub);
        is_ready.store(true, Ordering::Relaxed);
        tracing::info!("the caches are filled; the controllers are running");

        let queues = &hub.queues;
        tokio::join!(
            queues.kinds.run(WORKERS, |kind| hub::watch_if_wanted(hub.clone(), kind)),
            queues.ripples.run(1, |ripple| hub::spread(hub.clone(), ripple)),
            queues.policies.run(WORKERS, |key| policies::reconcile(hub.clone(), key)),
            queues.namespaces.run(WORKERS, |key| namespaces::reconcile(hub.clone(), key)),
            queues.workloads.run(WORKLOAD_WORKERS, |key| workload::reconcile(hub.clone(), key)),
            queues.rebalancers.run(WORKERS, |key| rebalancer::reconcile(hub.clone(), key)),
            queues.rebalance_policies.run(1, |key| rebalance_policies::reconcile(hub.clone(), key)),
            execution::run(hub.clone(), arrivals),
        );
    }
}

async fn watch_standing_kinds(hub: &Arc<Hub>) -> Result<(), Error> {
    for kind in hub.standing_kinds() {
        hub::watch_if_wanted(hub.clone(), kind).await?;
    }
    // A workload must not be sent without its label because its autoscaler is not listed yet.
    if let Some(autoscalers) = hub.templates.store(&Templates::autoscalers()) {
        autoscalers.synced().await;
    }
    Ok(())
}
