//! Choosing one leader among replicas, on a Lease.
//!
//! No replica trusts another's clock: a lease has expired when it has not changed for its duration.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::ObjectKey;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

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

type Note = Box<dyn Fn() -> String + Send + Sync>;
type Patience = Box<dyn Fn(&Lease, Duration) -> Duration + Send + Sync>;

pub struct Election {
    leases: Remote,
    key: ObjectKey,
    identity: String,
    timing: LeaseTiming,
    fence: Fence,
    has_led: bool,
    /// Annotations that the leader keeps on the lease.
    notes: Vec<(&'static str, Note)>,
    /// Asks for a renewal before its time.
    news: Arc<Notify>,
    /// The lease as we last wrote it, which spares a renewal its read.
    written: Option<Lease>,
    /// Another replica's lease, and since when it has not changed.
    rival: Option<(Lease, Instant)>,
    patience: Patience,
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
            notes: Vec::new(),
            news: Arc::default(),
            written: None,
            rival: None,
            patience: Box::new(|_, duration| duration),
        }
    }

    /// Has the lease carry an annotation while this replica leads.
    #[must_use]
    pub fn noting(
        mut self,
        key: &'static str,
        value: impl Fn() -> String + Send + Sync + 'static,
    ) -> Self {
        self.notes.push((key, Box::new(value)));
        self
    }

    /// Says how long another's unchanged lease stands, given the duration that it states.
    #[must_use]
    pub fn waiting(
        mut self,
        patience: impl Fn(&Lease, Duration) -> Duration + Send + Sync + 'static,
    ) -> Self {
        self.patience = Box::new(patience);
        self
    }

    /// To be notified when a note has changed and cannot wait for the next renewal.
    pub fn news(&self) -> Arc<Notify> {
        self.news.clone()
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
            let _or_time_is_up = timeout(self.timing.retry_period, self.news.notified()).await;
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
            self.rival = holder(lease).map(|_| (lease.clone(), Instant::now()));
        }
        self.rival.as_ref().is_some_and(|(lease, seen_at)| {
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
            let stated = Duration::from_secs(seconds.unwrap_or(0).unsigned_abs().into());
            seen_at.elapsed() < (self.patience)(lease, stated)
        })
    }

    fn claim(&self, mut lease: Lease) -> Lease {
        let notes = self.notes.iter().map(|(key, value)| ((*key).to_owned(), value()));
        lease.metadata.annotations.get_or_insert_default().extend(notes);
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

/// This replica's name on the Lease, made from its machine and its port. Only one process at a time
/// can hold a port. So a process that finds its own name on the Lease knows that the holder is
/// dead, and takes over without waiting for the Lease to run out.
pub fn identity(address: SocketAddr) -> String {
    let kernel = |name: &str| std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok();
    let place = kernel("random/boot_id").zip(std::fs::read_link("/proc/self/ns/net").ok());
    let place = match place {
        Some((boot, network)) => format!("{} {}", boot.trim(), network.display()),
        None => uuid::Uuid::new_v4().to_string(),
    };
    let digest =
        ring::digest::digest(&ring::digest::SHA256, format!("{place} {address}").as_bytes());
    let digest = digest.as_ref().first_chunk().copied().map_or(0, u64::from_be_bytes);
    format!("{}_{digest:016x}", kernel("hostname").unwrap_or_default().trim())
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|name| !name.is_empty())
}
