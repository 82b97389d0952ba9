//! The control plane: every controller, on one index.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use evenkeel_api::Kind;
use evenkeel_core::facts::Facts;
use evenkeel_runtime::{Client, Error};
use futures::future::join_all;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use crate::Options;
use crate::controllers::{self, Controller, Handles};
use crate::index::{Index, Observer, Stores};
use crate::leadership::{self, Role};
use crate::metrics::FleetMetrics;
use crate::writer::Writer;

const DISCOVER_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub struct ControlPlane {
    handles: Arc<Handles>,
    controllers: Vec<Arc<dyn Controller>>,
    metrics: Arc<FleetMetrics>,
    is_ready: Arc<AtomicBool>,
    /// Set if it led before its caches began to fill.
    has_led_since: Option<Instant>,
}

impl ControlPlane {
    /// The first of our kinds that the hub does not serve, as after an upgrade without `init`.
    pub async fn missing_kind(client: &Client) -> Result<Option<Kind>, Error> {
        for kind in Kind::ALL {
            if client.discover(&kind.direct_api_version(), kind.name()).await?.is_none() {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    /// Begins to fill the caches. A client with a fence makes it a standby until that opens.
    pub fn new(client: Client, options: Options) -> Self {
        let has_led_since = client.fence().is_none_or(|fence| fence.is_open()).then(Instant::now);
        let stores = Arc::new(Stores::watch(client, &options));
        let handles = Arc::new(Handles {
            agent_settings: options.for_agents(),
            writer: Writer::new(stores.clone(), options.settings.events),
            index: Index::new(stores.clone(), options.settings),
            role: Role::default(),
            retries: options.retries,
            scaling: options.scaling,
            failover_after: options.failover_after,
        });
        let (controllers, metrics) = (controllers::all(&handles), FleetMetrics::new(&handles));
        // The metrics come first, so that they hear of a Work before its executor can answer.
        let observers = controllers.iter().map(|it| Arc::downgrade(it) as Weak<dyn Observer>);
        let first = Arc::downgrade(&metrics) as Weak<dyn Observer>;
        stores.subscribe([first].into_iter().chain(observers).collect());
        Self { handles, controllers, metrics, is_ready: Arc::default(), has_led_since }
    }

    pub fn metrics(&self) -> Registry {
        self.metrics.clone().registry(&self.controllers)
    }

    /// Turns true once the caches are filled.
    pub fn readiness(&self) -> Arc<AtomicBool> {
        self.is_ready.clone()
    }

    /// Runs until it is dropped, which is safe at any instant. `duty` is whatever else the leader
    /// alone must do, and is given the leader's client.
    pub async fn run<F: Future<Output = ()>>(self, duty: impl FnOnce(Client) -> F) {
        let lead = async {
            self.fill_caches().await;
            self.take_over().await;
            tokio::join!(self.resume_after_outages(), duty(self.stores().client.clone()));
        };
        tokio::join!(lead, join_all(self.controllers.iter().map(|it| it.clone().run())));
    }

    fn stores(&self) -> &Stores {
        &self.handles.writer.stores
    }

    async fn fill_caches(&self) {
        self.stores().catch_up(None).await;
        // The watches began before the controllers listened, and a standby has work for them too.
        self.stores().tell_everything();
        while let Err(error) = controllers::watch_standing_kinds(&self.handles).await {
            tracing::warn!("cannot discover the hub's kinds, still trying: {error}");
            tokio::time::sleep(DISCOVER_AGAIN_AFTER).await;
        }
        self.is_ready.store(true, Ordering::Relaxed);
        tracing::info!("the caches are filled");
    }

    /// Waits for the lease, and sets the controllers going.
    async fn take_over(&self) {
        if let Some(fence) = self.stores().client.fence() {
            fence.opened().await;
        }
        // The caches must first hold all of the last leader's writes. With a stale binding and a
        // current Work, a pass would undo that leader's last step.
        self.stores().catch_up(Some(self.has_led_since.unwrap_or_else(Instant::now))).await;
        self.handles.role.begin_to_lead();
        self.stores().tell_everything();
        tracing::info!("the controllers are running");
    }

    /// The fence opens again after an outage of the hub. Everything is then queued, so that what
    /// failed in the outage does not wait out its back-off. Without an election there is no fence,
    /// and this only renews the Lease that shows that the controllers run.
    async fn resume_after_outages(&self) {
        let hub = &self.stores().client;
        let Some(fence) = hub.fence() else {
            return leadership::show_presence(hub, self.handles.index.settings()).await;
        };
        loop {
            fence.opened().await;
            self.stores().tell_everything();
        }
    }
}
