//! From standby to leader. A standby fills every cache, and writes nothing.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{ObjectKey, names};
use evenkeel_core::facts::Settings;

use evenkeel_runtime::{Client, Election, LeaseTiming, identity};

/// The election of a replica that holds the port at `address`.
pub fn election(
    hub: &Client,
    address: SocketAddr,
    timing: LeaseTiming,
    settings: &Settings,
) -> Election {
    let key = ObjectKey::new(names::SYSTEM_NAMESPACE, names::LEADER_LEASE);
    with_notes(Election::new(hub, key, identity(address), timing), settings)
}

/// What commands read of the control plane.
fn with_notes(election: Election, settings: &Settings) -> Election {
    let exclusions = settings.exclusions.to_note();
    election
        .noting(annotation::EXCLUSIONS, move || exclusions.clone())
        .noting(annotation::VERSION, || env!("CARGO_PKG_VERSION").into())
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
        let mut presence =
            with_notes(Election::new(hub, key.clone(), "unelected".into(), timing), settings);
        let _someone_has_edited_it = presence.run().await;
    }
}
