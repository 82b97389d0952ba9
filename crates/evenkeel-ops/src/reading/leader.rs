//! Whether a control plane keeps the hub's statuses current.

use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{ObjectKey, names};
use evenkeel_core::claim::exclusions::Exclusions;
use evenkeel_core::object::meta;
use evenkeel_runtime::{Client, Remote};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use tokio::time::{sleep, timeout};

const LEASES: [&str; 2] = [names::LEADER_LEASE, names::UNELECTED_LEASE];
const ANSWER_WITHIN: Duration = Duration::from_secs(3);

/// A little more than the default time between renewals.
const RENEWED_WITHIN: Duration = Duration::from_millis(2500);

/// `None` if the Leases cannot be read, as by a caller who may not.
pub async fn is_led(hub: &Client) -> Option<bool> {
    let held = held_leases(hub).await?;
    if held.is_empty() || held.iter().any(|lease| is_current(lease, Timestamp::now())) {
        return Some(!held.is_empty());
    }
    // The Lease may only look expired, since this machine's clock may be ahead of the leader's. So
    // wait, and see whether it is renewed.
    sleep(RENEWED_WITHIN).await;
    Some(held_leases(hub).await?.iter().any(|lease| !held.contains(lease)))
}

/// What the control plane's flags exclude. `None` if no Lease says, or the caller may not read one.
pub async fn exclusions(hub: &Client) -> Option<Exclusions> {
    Exclusions::from_note(&noted(hub, annotation::EXCLUSIONS).await?)
}

/// Of the control plane that has last led, likewise.
pub async fn version(hub: &Client) -> Option<String> {
    noted(hub, annotation::VERSION).await
}

async fn noted(hub: &Client, key: &str) -> Option<String> {
    let renewed = |lease: &Lease| lease.spec.as_ref().and_then(|spec| spec.renew_time.clone());
    let latest = leases(hub).await?.into_iter().max_by_key(renewed)?;
    meta::annotation(&latest.metadata, key).map(Into::into)
}

async fn held_leases(hub: &Client) -> Option<Vec<LeaseSpec>> {
    let mut held: Vec<_> = leases(hub).await?.into_iter().filter_map(|lease| lease.spec).collect();
    held.retain(|lease| lease.holder_identity.as_ref().is_some_and(|name| !name.is_empty()));
    Some(held)
}

async fn leases(hub: &Client) -> Option<Vec<Lease>> {
    let (remote, mut leases) = (Remote::namespaced::<Lease>(hub), Vec::new());
    for name in LEASES {
        let key = ObjectKey::new(names::SYSTEM_NAMESPACE, name);
        leases.extend(timeout(ANSWER_WITHIN, remote.read::<Lease>(&key)).await.ok()?.ok()?);
    }
    Some(leases)
}

fn is_current(lease: &LeaseSpec, now: Timestamp) -> bool {
    let lasts = SignedDuration::from_secs(lease.lease_duration_seconds.unwrap_or(0).into());
    lease.renew_time.as_ref().is_some_and(|renewed| now.duration_since(renewed.0) < lasts)
}
