//! The hub's bindings, Clusters and rebalancers, as far as the caller may watch them.

use std::sync::Arc;

use anyhow::{Context, ensure};
use evenkeel_api::{Cluster, Kind, ObjectKey, ObservedWorkload, WorkloadRebalancer};
use evenkeel_core::rebalance;
use evenkeel_core::view::rebalancer::progress;
use evenkeel_ops::reading::HubReader;
use evenkeel_runtime::{
    CacheChange, Cached, RawObject, Remote, Store, WatchFailure, WatchFilter, Whole,
};
use futures::future::OptionFuture;
use tokio::time::Instant;

use super::trace::Traces;
use super::workload::Workload;

pub(crate) struct Mirror {
    /// The only one that the caller may see.
    pub(crate) namespace: Option<String>,
    namespaced: Store<Workload>,
    cluster_scoped: Option<Store<Workload>>,
    clusters: Option<Store<Whole<Cluster>>>,
    rebalancers: Option<Store<Rebalancer>>,
}

pub(crate) struct Rebalancer {
    pub(crate) stored: WorkloadRebalancer,
    /// Those that have failed are first, then those under way, then those that have moved.
    pub(crate) entries: Vec<ObservedWorkload>,
    pub(crate) progress: String,
}

impl Cached for Rebalancer {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        use evenkeel_api::RebalanceResult::{Failed, Successful};
        let stored = object.decode()?;
        let mut entries = rebalance::entries(&stored);
        entries.sort_by_key(|it| {
            (it.result != Some(Failed), it.result == Some(Successful), it.from == it.to)
        });
        Ok(Self { progress: progress(&entries), entries, stored })
    }
}

/// In every namespace, if `namespace` is empty.
pub(super) async fn may_follow(
    hub: &HubReader,
    kind: Kind,
    namespace: &str,
) -> anyhow::Result<bool> {
    let scope = ObjectKey::new(namespace, "");
    let [get, list, watch] = ["get", "list", "watch"].map(|verb| hub.may(verb, kind, &scope));
    let rights =
        tokio::try_join!(get, list, watch).context("cannot ask the hub what you may do")?;
    Ok(rights == (true, true, true))
}

impl Mirror {
    pub(super) async fn start(
        hub: &HubReader,
        namespace: &str,
        traces: Arc<Traces>,
    ) -> anyhow::Result<Self> {
        let (sees_all, sees_cluster_scope, sees_clusters, sees_rebalancers) = tokio::try_join!(
            may_follow(hub, Kind::ResourceBinding, ""),
            may_follow(hub, Kind::ClusterResourceBinding, ""),
            may_follow(hub, Kind::Cluster, ""),
            may_follow(hub, Kind::WorkloadRebalancer, ""),
        )?;
        ensure!(
            sees_all || may_follow(hub, Kind::ResourceBinding, namespace).await?,
            "you may not watch ResourceBindings in all namespaces, nor in {namespace}; name yours with -n"
        );
        let namespace = (!sees_all).then(|| namespace.to_owned());
        let bindings = |kind, namespace| {
            let (traces, filter) =
                (traces.clone(), WatchFilter { namespace, ..WatchFilter::default() });
            Store::watch(hub.remote(kind), filter, move |change| {
                if let CacheChange::Object { key, new, .. } = change {
                    traces.note(key, new);
                }
            })
        };
        Ok(Self {
            namespaced: bindings(Kind::ResourceBinding, namespace.clone()),
            cluster_scoped: sees_cluster_scope
                .then(|| bindings(Kind::ClusterResourceBinding, None)),
            clusters: sees_clusters.then(|| follow(hub, Kind::Cluster)),
            rebalancers: sees_rebalancers.then(|| follow(hub, Kind::WorkloadRebalancer)),
            namespace,
        })
    }

    /// Waits until it has every write made before `moment`, or with none until it has been listed.
    pub(crate) async fn catch_up(&self, moment: Option<Instant>) {
        tokio::join!(
            self.namespaced.catch_up(moment),
            OptionFuture::from(self.cluster_scoped.as_ref().map(|it| it.catch_up(moment))),
            OptionFuture::from(self.clusters.as_ref().map(|it| it.catch_up(moment))),
            OptionFuture::from(self.rebalancers.as_ref().map(|it| it.catch_up(moment))),
        );
    }

    pub(super) fn remotes(&self) -> impl Iterator<Item = &Remote> {
        let others = [
            self.cluster_scoped.as_ref().map(Store::remote),
            self.clusters.as_ref().map(Store::remote),
            self.rebalancers.as_ref().map(Store::remote),
        ];
        [self.namespaced.remote()].into_iter().chain(others.into_iter().flatten())
    }

    /// Since when it has heard of no change, as it is being listed again.
    pub(super) fn catching_up_since(&self) -> Option<Instant> {
        let each = [
            self.namespaced.catching_up_since(),
            self.cluster_scoped.as_ref().and_then(Store::catching_up_since),
            self.clusters.as_ref().and_then(Store::catching_up_since),
            self.rebalancers.as_ref().and_then(Store::catching_up_since),
        ];
        each.into_iter().flatten().min()
    }

    /// Of any of its watches that keeps failing.
    pub(super) fn failure(&self) -> Option<WatchFailure> {
        let failure = self.namespaced.failure().or_else(|| self.cluster_scoped.as_ref()?.failure());
        failure
            .or_else(|| self.clusters.as_ref()?.failure())
            .or_else(|| self.rebalancers.as_ref()?.failure())
    }

    /// Whether it has all of the hub's bindings and Clusters.
    pub(super) fn is_whole(&self) -> bool {
        self.namespace.is_none() && self.cluster_scoped.is_some() && self.sees_clusters()
    }

    pub(crate) fn sees_clusters(&self) -> bool {
        self.clusters.is_some()
    }

    /// By namespace and name.
    pub(crate) fn workloads(&self) -> Vec<Arc<Workload>> {
        let stores = [&self.namespaced].into_iter().chain(&self.cluster_scoped);
        stores.flat_map(|store| store.all()).map(|(_, workload)| workload).collect()
    }

    pub(crate) fn workload(&self, binding: &ObjectKey) -> Option<Arc<Workload>> {
        match binding.namespace.is_empty() {
            true => self.cluster_scoped.as_ref()?.listed(binding),
            false => self.namespaced.listed(binding),
        }
    }

    /// By name.
    pub(crate) fn clusters(&self) -> Vec<Arc<Cluster>> {
        self.clusters
            .iter()
            .flat_map(|store| store.all())
            .map(|(_, whole)| whole.0.clone())
            .collect()
    }

    pub(crate) fn cluster(&self, name: &str) -> Option<Arc<Cluster>> {
        Some(self.clusters.as_ref()?.listed(&ObjectKey::cluster_scoped(name))?.0.clone())
    }

    /// `None` if the caller may not see them.
    pub(crate) fn rebalancers(&self) -> Option<Vec<Arc<Rebalancer>>> {
        Some(self.rebalancers.as_ref()?.all().into_iter().map(|(_, it)| it).collect())
    }

    pub(crate) fn rebalancer(&self, name: &str) -> Option<Arc<Rebalancer>> {
        self.rebalancers.as_ref()?.listed(&ObjectKey::cluster_scoped(name))
    }
}

pub(super) fn follow<T: Cached>(hub: &HubReader, kind: Kind) -> Store<T> {
    Store::watch(hub.remote(kind), WatchFilter::default(), |_| {})
}
