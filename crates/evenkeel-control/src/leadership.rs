//! From standby to leader. A standby fills every cache, and writes nothing.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use evenkeel_api::names;
use evenkeel_runtime::{Client, Election, LeaseTiming, ObjectKey};
use tokio::time::Instant;

use crate::hub::Hub;
use crate::workload;

/// Held by a control plane that runs without an election. `get` and `explain` look for it.
const UNELECTED_LEASE: &str = "evenkeel-unelected";

pub(crate) fn lease_key() -> ObjectKey {
    ObjectKey::new(names::SYSTEM_NAMESPACE, "evenkeel")
}

/// The election of a replica that holds the port at `address`.
pub fn election(hub: &Client, address: SocketAddr, timing: LeaseTiming) -> Election {
    Election::new(hub, lease_key(), identity(address), timing)
}

/// Only one process at a time holds a port. So one that finds its own name on the lease knows that
/// the holder is dead, and a restart does not wait for the lease to run out.
fn identity(address: SocketAddr) -> String {
    let kernel = |name: &str| std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok();
    let place = kernel("random/boot_id").zip(std::fs::read_link("/proc/self/ns/net").ok());
    let mut hasher = DefaultHasher::new();
    (place.ok_or_else(uuid::Uuid::new_v4), address).hash(&mut hasher);
    format!("{}_{:016x}", kernel("hostname").unwrap_or_default().trim(), hasher.finish())
}

/// Whether the controllers act. Once they do, they do for good: a deposed leader exits.
#[derive(Clone, Default)]
pub(crate) struct Role(Arc<AtomicBool>);

impl Role {
    pub(crate) fn leads(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// Waits for the lease, unless it has been ours `since` some moment, and sets the controllers going.
pub(crate) async fn take_over(hub: &Hub, since: Option<Instant>) {
    if let Some(fence) = hub.client.fence() {
        fence.opened().await;
    }
    // An old binding beside a new Work would look like an order to undo the last leader's step.
    hub.catch_up(since.unwrap_or_else(Instant::now)).await;
    workload::rebuild_ledger(hub);
    hub.role.0.store(true, Ordering::Release);
    hub.queue_everything();
    tracing::info!("the controllers are running");
}

/// Renews a Lease that decides nothing, so that commands can tell that the controllers run.
async fn show_presence(hub: &Client) {
    let key = ObjectKey::new(names::SYSTEM_NAMESPACE, UNELECTED_LEASE);
    let seconds = Duration::from_secs;
    let timing = LeaseTiming {
        duration: seconds(15),
        renew_deadline: seconds(10),
        retry_period: seconds(2),
    };
    // Under one name for all, a restart takes it up at once.
    loop {
        let mut presence = Election::new(hub, key.clone(), "unelected".into(), timing);
        let _someone_has_edited_it = presence.run().await;
    }
}

/// After an outage of the hub, cuts short the delays of all that has failed in it. Without an
/// election there is no fence to tell of one, and only a presence to keep up.
pub(crate) async fn resume_after_outages(hub: &Hub) {
    let Some(fence) = hub.client.fence() else { return show_presence(&hub.client).await };
    loop {
        fence.opened().await;
        hub.queue_everything();
    }
}
