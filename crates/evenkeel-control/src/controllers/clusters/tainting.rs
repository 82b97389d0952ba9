//! What a Cluster's taints depend on besides its own status: the policies, and the other members.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{Cluster, Kind, TaintPolicy};
use evenkeel_core::cluster::{self, FailoverState};
use evenkeel_core::event::Recurrence;
use evenkeel_core::object::meta;
use evenkeel_runtime::{Client, Remote, Store, WatchFilter, Whole};
use jiff::Timestamp;
use parking_lot::Mutex;

pub(super) struct Tainting {
    policies: Option<Store<Whole<TaintPolicy>>>,
    failover_after: Option<Duration>,
    /// The members whose failover is suspended, so that each suspension is told once.
    suspended: Mutex<BTreeSet<String>>,
}

pub(super) const SUSPENDED: &str = "It is not evacuated: most members are down at once, so the fault may be the hub's own network.";

impl Tainting {
    pub(super) fn new(
        hub: &Client,
        follows_policies: bool,
        failover_after: Option<Duration>,
        on_change: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let policies = follows_policies.then(|| {
            let remote = Remote::ours(hub, Kind::ClusterTaintPolicy);
            Store::watch(remote, WatchFilter::default(), move |_| on_change())
        });
        Self { policies, failover_after, suspended: Mutex::default() }
    }

    /// Gives the cluster the taints that it should have now. This runs after each probe, so the
    /// failover of a Push member needs no timer. If that is suspended, it returns whether this is news.
    pub(super) fn apply(
        &self,
        cluster: &mut Cluster,
        is_failing: bool,
        fleet: impl FnOnce() -> Vec<Arc<Cluster>>,
    ) -> Option<Recurrence> {
        let now = Timestamp::now();
        let failover = self.failover_after.map_or(FailoverState::NotDue, |after| {
            let fleet = if is_failing { fleet() } else { Vec::new() };
            let fleet: Vec<_> = fleet.iter().map(AsRef::as_ref).collect();
            FailoverState::of(cluster, is_failing, &fleet, after, now)
        });
        // No policy counts until all are listed: one may add a taint that another removes.
        let stored = self.policies.iter().filter(|store| store.is_synced());
        let stored: Vec<_> = stored.flat_map(|store| store.all()).collect();
        let policies: Vec<_> = stored.iter().map(|(_, policy)| &*policy.0).collect();
        cluster::taint(cluster, &policies, failover, now);

        let (name, mut suspended) = (meta::name(&cluster.metadata), self.suspended.lock());
        if failover != FailoverState::Suspended {
            suspended.remove(name);
            None
        } else if suspended.insert(name.into()) {
            tracing::warn!("failover of cluster {name} is suspended. {SUSPENDED}");
            Some(Recurrence::Happened(1))
        } else {
            Some(Recurrence::Lasts)
        }
    }
}
