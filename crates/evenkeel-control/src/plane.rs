//! The control plane: every controller, on one set of caches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use evenkeel_api::Kind;
use evenkeel_runtime::{Client, Error, Next, ObjectKey, Queue};
use tokio::time::Instant;

use crate::execution::{self, Arrivals, Members};
use crate::hub::{self, Hub, Queues, Templates};
use crate::install::renewal;
use crate::{Options, Probes, leadership, namespaces, policies};
use crate::{rebalance_policies, rebalancer, secrets, workload};

const WORKLOAD_WORKERS: usize = 32;
const WORKERS: usize = 4;
const DISCOVER_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub struct ControlPlane {
    hub: Arc<Hub>,
    arrivals: Arrivals,
    is_ready: Arc<AtomicBool>,
    /// Set if it led before its caches began to fill.
    has_led_since: Option<Instant>,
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

    /// Begins to fill the caches. A client with a fence makes it a standby until that opens.
    pub fn new(client: Client, options: Options) -> Self {
        let has_led_since = client.fence().is_none_or(|fence| fence.is_open()).then(Instant::now);
        let (members, arrivals) = Members::new(options.retries);
        let queues = Queues::new(options.retries, members);
        Self {
            hub: Arc::new(Hub::watch(client, options, queues)),
            arrivals,
            is_ready: Arc::default(),
            has_led_since,
        }
    }

    pub fn probes(&self) -> Probes {
        Probes::new(self.hub.clone(), self.is_ready.clone())
    }

    /// Runs until it is dropped, which is safe at any instant.
    pub async fn run(self) {
        let Self { hub, arrivals, is_ready, has_led_since } = self;
        hub.synced().await;
        while let Err(error) = watch_standing_kinds(&hub).await {
            tracing::warn!("cannot discover the hub's kinds, still trying: {error}");
            tokio::time::sleep(DISCOVER_AGAIN_AFTER).await;
        }
        is_ready.store(true, Ordering::Relaxed);
        tracing::info!("the caches are filled");

        let lead = async {
            leadership::take_over(&hub, has_led_since).await;
            tokio::join!(leadership::resume_after_outages(&hub), renewal::run(&hub.client));
        };
        let queues = &hub.queues;
        tokio::join!(
            lead,
            queues.kinds.run(WORKERS, |kind| hub::watch_if_wanted(hub.clone(), kind)),
            queues.ripples.run(1, |ripple| hub::spread(hub.clone(), ripple)),
            control(&hub, &queues.policies, WORKERS, policies::reconcile),
            control(&hub, &queues.namespaces, WORKERS, namespaces::reconcile),
            control(&hub, &queues.workloads, WORKLOAD_WORKERS, workload::reconcile),
            control(&hub, &queues.rebalancers, WORKERS, rebalancer::reconcile),
            control(&hub, &queues.rebalance_policies, 1, rebalance_policies::reconcile),
            control(&hub, &hub.contents.queue, WORKERS, secrets::upkeep::reconcile),
            execution::run(hub.clone(), arrivals),
        );
    }
}

/// A standby drops what is queued: a takeover queues everything.
async fn control<F: Future<Output = Result<Next, Error>> + Send + 'static>(
    hub: &Arc<Hub>,
    queue: &Queue<ObjectKey>,
    workers: usize,
    reconcile: fn(Arc<Hub>, ObjectKey) -> F,
) {
    let pass = |key| {
        let hub = hub.clone();
        async move { if hub.role.leads() { reconcile(hub, key).await } else { Ok(Next::OnChange) } }
    };
    queue.run(workers, pass).await;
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
