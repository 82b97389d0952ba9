//! The hub's objects, read once or followed, for commands, which do not have the control plane's
//! index.

pub mod kinds;
pub mod leader;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use evenkeel_api::{Binding, Cluster, Kind, ObjectKey, Work};
use evenkeel_core::object::meta;
use evenkeel_core::rebalance::plan::{Placed, Snapshot};
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::owner;
use evenkeel_runtime::{Client, Error, Remote, Store, WatchFilter, Whole};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

const ANSWER_WITHIN: Duration = Duration::from_secs(60);
/// Changes that come together are shown together.
const COALESCE: Duration = Duration::from_millis(200);

pub struct HubReader {
    pub client: Client,
    changed: Arc<Notify>,
}

/// The objects of one kind, kept current.
pub struct Mirror<T: DeserializeOwned + Send + Sync + 'static>(Store<Whole<T>>);

impl HubReader {
    /// Fails if the server is not a hub.
    pub async fn new(client: Client) -> anyhow::Result<Self> {
        if client.resources(&Kind::Cluster.api_version()).await?.is_none() {
            let server = &client.config().cluster_url;
            bail!("{server} is not a hub: choose one with --context, or run `evenkeel init` on it");
        }
        Ok(Self { client, changed: Arc::default() })
    }

    pub fn remote(&self, kind: Kind) -> Remote {
        Remote::ours(&self.client, kind)
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        kind: Kind,
        key: &ObjectKey,
    ) -> anyhow::Result<Option<T>> {
        let read = async {
            Ok::<_, Error>(self.remote(kind).get(key).await?.map(|it| it.decode()).transpose()?)
        };
        read.await.with_context(|| format!("cannot read {kind} {key}"))
    }

    /// An empty namespace stands for all. An unreadable object is left out, with a warning.
    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
    ) -> anyhow::Result<impl Iterator<Item = T> + use<T>> {
        let listed = self.remote(kind).list(namespace).await;
        let listed = listed.with_context(|| format!("cannot list {}", kind.plural()))?;
        Ok(listed.into_iter().filter_map(move |object| {
            let warn = |_: &_| tracing::warn!("ignoring {kind} {}: it is unreadable", object.key());
            object.decode().inspect_err(warn).ok()
        }))
    }

    pub async fn cluster(&self, name: &str) -> anyhow::Result<Cluster> {
        let found = self.get(Kind::Cluster, &ObjectKey::cluster_scoped(name)).await?;
        found.ok_or_else(|| anyhow!("the hub has no cluster {name:?}; see `evenkeel get clusters`"))
    }

    /// Everything that a placement depends on.
    pub async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        let (clusters, namespaced, cluster_scoped, works) = tokio::try_join!(
            self.list::<Cluster>(Kind::Cluster, ""),
            self.list::<Binding>(Kind::ResourceBinding, ""),
            self.list::<Binding>(Kind::ClusterResourceBinding, ""),
            self.list::<Work>(Kind::Work, ""),
        )?;
        let keyed = |binding: Binding| {
            let key =
                (meta::namespace(&binding.metadata).into(), meta::name(&binding.metadata).into());
            (key, Placed { binding, holdings: Vec::new() })
        };
        let mut workloads: BTreeMap<_, _> = namespaced.chain(cluster_scoped).map(keyed).collect();
        for work in works {
            let key = owner::binding_of(&work.metadata).map(|(ns, name)| (ns.into(), name.into()));
            if let Some(placed) = key.and_then(|key| workloads.get_mut(&key)) {
                placed.holdings.push(Holding::of(&work));
            }
        }
        let mut clusters: Vec<_> = clusters.collect();
        clusters.sort_by(|one, other| one.metadata.name.cmp(&other.metadata.name));
        Ok(Snapshot { clusters, workloads, now: Timestamp::now() })
    }

    /// Follows a kind in one namespace, or in all if that is empty.
    pub async fn mirror<T: DeserializeOwned + Send + Sync + 'static>(
        &self,
        kind: Kind,
        namespace: &str,
    ) -> anyhow::Result<Mirror<T>> {
        let namespace = Some(namespace.to_owned()).filter(|name| !name.is_empty());
        self.mirror_matching(kind, WatchFilter { namespace, ..Default::default() }).await
    }

    pub async fn mirror_matching<T: DeserializeOwned + Send + Sync + 'static>(
        &self,
        kind: Kind,
        filter: WatchFilter,
    ) -> anyhow::Result<Mirror<T>> {
        let changed = self.changed.clone();
        let store = Store::watch(self.remote(kind), filter, move |_| changed.notify_one());
        in_time(store.synced()).await.with_context(|| format!("cannot list {}", kind.plural()))?;
        Ok(Mirror(store))
    }

    /// Waits until any mirror has changed.
    pub async fn changed(&self) {
        self.changed.notified().await;
        tokio::time::sleep(COALESCE).await;
    }
}

/// Why a write failed. The control plane serves the hub's webhooks, so writes need it.
pub fn refusal(error: Error) -> anyhow::Error {
    match error {
        Error::Refused { code: 500, message, .. } if message.contains("failed calling webhook") => {
            anyhow!("{message}; see that `evenkeel run` is running")
        }
        error => error.into(),
    }
}

/// Gives a deadline to a request that has none of its own.
pub async fn in_time<T>(request: impl Future<Output = T>) -> anyhow::Result<T> {
    let answer = tokio::time::timeout(ANSWER_WITHIN, request).await;
    answer.map_err(|_| anyhow!("no answer from the hub in {ANSWER_WITHIN:?}"))
}

impl<T: DeserializeOwned + Send + Sync + 'static> Mirror<T> {
    pub fn all(&self) -> impl Iterator<Item = Arc<T>> + use<T> {
        self.0.all().into_iter().map(|(_, whole)| whole.0.clone())
    }
}
