//! Choosing one leader among replicas, on a Lease.
//!
//! No replica trusts another's clock: a lease has expired when it has not changed for its duration.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_api::ObjectKey;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::client::fence::Grant;
use crate::{Client, Error, Fence, Remote, ServedKind, WatchFilter, describe, watch};

/// How long a leader that is leaving waits for its writes, and then for the hub.
const RESIGN_WITHIN: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseTiming {
    /// How long the others wait for a silent leader.
    pub duration: Duration,
    /// How long a leader goes on writing without a renewal.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("another replica has taken the lease")]
pub struct Deposed;

pub struct Election {
    leases: Remote,
    key: ObjectKey,
    identity: String,
    timing: LeaseTiming,
    fence: Fence,
    has_led: bool,
    /// Annotations that the leader keeps on the lease.
    notes: BTreeMap<String, String>,
    /// The lease as we last wrote it, which spares a renewal its read.
    written: Option<Lease>,
    /// Another replica's lease, and when it runs out.
    rival: Option<(Lease, Instant)>,
}

impl Election {
    /// No two living processes may share an `identity`.
    pub fn new(hub: &Client, key: ObjectKey, identity: String, timing: LeaseTiming) -> Self {
        // A client of its own, so that a renewal never waits behind other writes.
        let kind = ServedKind::new("coordination.k8s.io/v1", "Lease", "leases", true);
        let leases = Remote::new(hub.sibling(), kind);
        let fence = Fence::default();
        Self {
            leases,
            key,
            identity,
            timing,
            fence,
            has_led: false,
            notes: BTreeMap::new(),
            written: None,
            rival: None,
        }
    }

    /// Has the lease carry an annotation while this replica leads.
    #[must_use]
    pub fn noting(mut self, key: &str, value: String) -> Self {
        self.notes.insert(key.into(), value);
        self
    }

    /// Open while this replica leads.
    pub fn fence(&self) -> Fence {
        self.fence.clone()
    }

    /// Takes or renews the lease if it can be had now.
    pub async fn stand(&mut self) -> Result<(), Deposed> {
        let failure = match timeout(self.timing.renew_deadline, self.attempt()).await {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(error)) if error.is_conflict() => return Ok(()),
            Ok(Err(error)) => describe(&error),
            Err(_) => "no answer".into(),
        };
        let effect = if self.has_led && !self.fence.is_open() { "; not writing" } else { "" };
        tracing::warn!("cannot get the lease {}: {failure}{effect}", self.key);
        Ok(())
    }

    /// Waits for the lease and then keeps it, through any outage in which nobody else takes it.
    pub async fn run(&mut self) -> Deposed {
        let changed = Notify::new();
        let (leases, filter) = (self.leases.clone(), WatchFilter::named(&self.key));
        let waiting = async {
            while !self.has_led {
                let _or_time_is_up = timeout(self.timing.retry_period, changed.notified()).await;
                let _only_a_leader_is_deposed = self.stand().await;
            }
        };
        tokio::select! {
            () = waiting => {}
            () = watch(leases, filter, |_| changed.notify_one()) => {}
        }
        loop {
            sleep(self.timing.retry_period).await;
            if let Err(deposed) = self.stand().await {
                return deposed;
            }
        }
    }

    /// Stops writing, and frees the lease for the next replica. If a write may still land, the
    /// lease is left to run out.
    pub async fn resign(self) {
        let release = async {
            if let Some(lease) = self.read().await?.filter(|lease| self.is_ours(lease)) {
                self.leases.replace(&self.key, json!(Lease { spec: None, ..lease })).await?;
            }
            Ok::<_, Error>(())
        };
        let is_free = timeout(RESIGN_WITHIN, self.fence.close()).await.is_ok()
            && timeout(RESIGN_WITHIN, release).await.is_ok_and(|released| released.is_ok());
        if self.has_led && !is_free {
            tracing::warn!("the lease {} is left to run out", self.key);
        }
    }

    async fn attempt(&mut self) -> Result<Result<(), Deposed>, Error> {
        let grant = Grant::lasting(self.timing.renew_deadline);
        let stored = match self.written.take() {
            Some(written) => Some(written),
            None => self.read().await?,
        };
        let is_ours = stored.as_ref().map_or(self.fence.is_open(), |lease| self.is_ours(lease));
        if self.has_led && !is_ours {
            return Ok(Err(Deposed));
        }
        if !is_ours && self.is_held_by_rival(stored.as_ref()) {
            return Ok(Ok(()));
        }
        let reply = match stored {
            Some(lease) => self.leases.replace(&self.key, json!(self.claim(lease))).await?,
            None => {
                let mut lease = self.claim(Lease::default());
                lease.metadata.name = Some(self.key.name.to_string());
                self.leases.create(&self.key.namespace, json!(lease)).await?
            }
        };
        self.written = Some(reply.decode()?);
        if !self.fence.is_open() {
            tracing::info!("leading, as {}", self.identity);
        }
        self.has_led = true;
        self.fence.open(grant);
        Ok(Ok(()))
    }

    async fn read(&self) -> Result<Option<Lease>, Error> {
        Ok(self.leases.get(&self.key).await?.map(|lease| lease.decode()).transpose()?)
    }

    fn is_ours(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.identity)
    }

    /// A lease that has been deleted stands until it runs out, since its holder may not know.
    fn is_held_by_rival(&mut self, stored: Option<&Lease>) -> bool {
        let known = self.rival.as_ref().map(|(lease, _)| lease);
        if let Some(lease) = stored.filter(|_| stored != known) {
            if let Some(rival) = holder(lease).filter(|_| holder(lease) != known.and_then(holder)) {
                tracing::info!("standing by for {rival}");
            }
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
            let lasts = Duration::from_secs(seconds.unwrap_or(0).unsigned_abs().into());
            self.rival = holder(lease).map(|_| (lease.clone(), Instant::now() + lasts));
        }
        self.rival.as_ref().is_some_and(|(_, until)| Instant::now() < *until)
    }

    fn claim(&self, mut lease: Lease) -> Lease {
        lease.metadata.annotations.get_or_insert_default().extend(self.notes.clone());
        let (now, is_renewal) = (Some(MicroTime(Timestamp::now())), self.is_ours(&lease));
        let seconds = self.timing.duration.as_millis().div_ceil(1000);
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(seconds.try_into().unwrap_or(i32::MAX)),
            acquire_time: lease
                .spec
                .filter(|_| is_renewal)
                .map_or(now.clone(), |it| it.acquire_time),
            renew_time: now,
            ..LeaseSpec::default()
        };
        Lease { metadata: lease.metadata, spec: Some(spec) }
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|name| !name.is_empty())
}
