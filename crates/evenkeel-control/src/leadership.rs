//! From standby to leader. A standby fills every cache, and writes nothing.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{ObjectKey, names};
use evenkeel_core::facts::Settings;
use evenkeel_core::object::digest;
use evenkeel_runtime::{Client, Election, LeaseTiming};

/// The election of a replica that holds the port at `address`.
pub fn election(
    hub: &Client,
    address: SocketAddr,
    timing: LeaseTiming,
    settings: &Settings,
) -> Election {
    Election::new(
        hub,
        ObjectKey::new(names::SYSTEM_NAMESPACE, names::LEADER_LEASE),
        identity(address),
        timing,
    )
    .noting(annotation::EXCLUSIONS, settings.exclusions.to_note())
}

/// This replica's name on the Lease, made from its machine and its port. Only one process at a time
/// can hold a port. So a process that finds its own name on the Lease knows that the holder is
/// dead, and takes over without waiting for the Lease to run out.
fn identity(address: SocketAddr) -> String {
    let kernel = |name: &str| std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok();
    let place = kernel("random/boot_id").zip(std::fs::read_link("/proc/self/ns/net").ok());
    let place = match place {
        Some((boot, network)) => format!("{} {}", boot.trim(), network.display()),
        None => uuid::Uuid::new_v4().to_string(),
    };
    let digest = digest::of_text(&format!("{place} {address}"));
    format!("{}_{digest:016x}", kernel("hostname").unwrap_or_default().trim())
}

/// Whether the controllers act. Once they do, they do for good: a deposed leader exits.
#[derive(Default)]
pub(crate) struct Role(AtomicBool);

impl Role {
    pub(crate) fn begin_to_lead(&self) {
        self.0.store(true, Ordering::Release);
    }

    pub(crate) fn leads(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// For a control plane that runs without an election. It renews a Lease only so that commands can
/// tell that the controllers are running.
pub(crate) async fn show_presence(hub: &Client, settings: &Settings) {
    let key = ObjectKey::new(names::SYSTEM_NAMESPACE, names::UNELECTED_LEASE);
    let seconds = Duration::from_secs;
    let timing = LeaseTiming {
        duration: seconds(15),
        renew_deadline: seconds(10),
        retry_period: seconds(2),
    };
    // Every such process uses the same identity, so a restart does not wait for the Lease to run
    // out.
    loop {
        let mut presence = Election::new(hub, key.clone(), "unelected".into(), timing)
            .noting(annotation::EXCLUSIONS, settings.exclusions.to_note());
        let _someone_has_edited_it = presence.run().await;
    }
}
