//! The Deployments of some clusters, watched, so that a case sees when its work is really done.

use std::sync::Arc;

use anyhow::Context;
use evenkeel_api::ObjectKey;
use evenkeel_runtime::{Cached, Client, RawObject, Remote, ServedKind, Store, WatchFilter};
use serde::Deserialize;
use tokio::sync::Notify;

use crate::PATIENCE;
use crate::manifests::NAMESPACE;

pub(crate) struct Sight {
    clusters: Vec<Store<Size>>,
    changed: Arc<Notify>,
}

/// The size of one copy. An absent one is all zeros.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub(crate) replicas: i64,
    pub(crate) available: i64,
}

impl Cached for Size {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Counts {
            replicas: i64,
            available_replicas: i64,
        }
        #[derive(Deserialize)]
        struct Deployment {
            spec: Counts,
            status: Counts,
        }
        let Deployment { spec, status } = object.decode()?;
        Ok(Self { replicas: spec.replicas, available: status.available_replicas })
    }
}

impl Sight {
    pub(crate) async fn of(clusters: &[Client]) -> Self {
        let changed = Arc::new(Notify::new());
        let watch = |client: &Client| {
            let kind = ServedKind::new("apps/v1", "Deployment", "deployments", true);
            let (remote, changed) = (Remote::new(client.clone(), kind), changed.clone());
            Store::watch(remote, WatchFilter::default(), move |_| changed.notify_waiters())
        };
        let clusters: Vec<_> = clusters.iter().map(watch).collect();
        for cluster in &clusters {
            cluster.synced().await;
        }
        Self { clusters, changed }
    }

    /// One for each cluster.
    pub(crate) fn copies(&self, name: &str) -> Vec<Size> {
        let key = ObjectKey::new(NAMESPACE, name);
        let copy = |cluster: &Store<Size>| cluster.get(&key).found().map(|copy| *copy);
        self.clusters.iter().map(|cluster| copy(cluster).unwrap_or_default()).collect()
    }

    /// Waits until each of these Deployments is `done`.
    pub(crate) async fn until(
        &self,
        names: &[String],
        done: impl Fn(&[Size]) -> bool,
    ) -> anyhow::Result<()> {
        for name in names {
            let arrival = async {
                loop {
                    let changed = self.changed.notified();
                    if done(&self.copies(name)) {
                        break;
                    }
                    changed.await;
                }
            };
            tokio::time::timeout(PATIENCE, arrival)
                .await
                .with_context(|| format!("{name} is stuck"))?;
        }
        Ok(())
    }
}

pub(crate) fn each_has(replicas: i64) -> impl Fn(&[Size]) -> bool {
    move |copies| copies.iter().all(|copy| copy.replicas == replicas)
}

pub(crate) fn each_serves(replicas: i64) -> impl Fn(&[Size]) -> bool {
    move |copies| copies.iter().all(|copy| (copy.replicas, copy.available) == (replicas, replicas))
}
