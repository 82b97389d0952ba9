//! A user's requests to the hub. An object's own kind and name say where it goes.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use evenkeel_api::ObjectKey;
use evenkeel_runtime::{Client, Part, Remote, ServedKind};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{PATIENCE, manifests};

/// As a deployment tool might send them.
const WRITES_AT_ONCE: usize = 8;
const POLL: Duration = Duration::from_millis(200);

pub(crate) struct Hub(pub(crate) Client);

impl Hub {
    pub(crate) async fn create(&self, object: Value) -> anyhow::Result<()> {
        let (remote, key) = self.locate(&object);
        remote
            .create(&key.namespace, object)
            .await
            .with_context(|| format!("cannot create {key}"))?;
        Ok(())
    }

    pub(crate) async fn create_all(
        &self,
        objects: impl Iterator<Item = Value>,
    ) -> anyhow::Result<()> {
        several_at_once(objects.map(|object| self.create(object))).await
    }

    /// Merges `object` into the one of its name.
    pub(crate) async fn patch(&self, part: Part, object: &Value) -> anyhow::Result<()> {
        let (remote, key) = self.locate(object);
        remote.patch(&key, part, object).await.with_context(|| format!("cannot change {key}"))?;
        Ok(())
    }

    /// Creates Clusters, or changes those that exist, with their status.
    pub(crate) async fn put_clusters(&self, clusters: &[Value]) -> anyhow::Result<()> {
        let put = async |cluster: &Value| {
            if self.get(cluster).await?.is_null() {
                self.create(cluster.clone()).await?;
            }
            self.patch(Part::Status, cluster).await
        };
        several_at_once(clusters.iter().map(put)).await
    }

    /// The stored namesake of `object`, or null.
    pub(crate) async fn get(&self, object: &Value) -> anyhow::Result<Value> {
        let (remote, key) = self.locate(object);
        Ok(remote.get(&key).await?.map(|raw| raw.decode()).transpose()?.unwrap_or_default())
    }

    pub(crate) async fn delete(&self, object: &Value) -> anyhow::Result<()> {
        let (remote, key) = self.locate(object);
        let api = kube::Api::<kube::api::DynamicObject>::namespaced_with(
            self.0.kube(),
            &key.namespace,
            &remote.kind().resource,
        );
        Ok(api.delete(&key.name, &Default::default()).await.map(drop)?)
    }

    /// Reads the namesake of `object` until it has something at `pointer`.
    pub(crate) async fn await_field(&self, object: &Value, pointer: &str) -> anyhow::Result<Value> {
        let start = Instant::now();
        loop {
            let stored = self.get(object).await?;
            if stored.pointer(pointer).is_some() {
                return Ok(stored);
            }
            ensure!(start.elapsed() < PATIENCE, "{pointer} never appears");
            // A large object is dear to read.
            sleep(POLL.max(start.elapsed() / 20)).await;
        }
    }

    /// A closed member gets no new placement, but neither system moves what it already has.
    pub(crate) async fn set_closed(&self, member: &str, closed: bool) -> anyhow::Result<()> {
        let labels = json!({manifests::CLOSED: closed.then_some("true")});
        self.patch(Part::Main, &manifests::cluster(json!({"name": member, "labels": labels}))).await
    }

    fn locate(&self, object: &Value) -> (Remote, ObjectKey) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let key = ObjectKey::new(text("/metadata/namespace"), text("/metadata/name"));
        let (api_version, kind) = (text("/apiVersion"), text("/kind"));
        let guess =
            kube::core::ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk("", "", kind));
        let served = ServedKind::new(api_version, kind, &guess.plural, !key.namespace.is_empty());
        (Remote::new(self.0.clone(), served), key)
    }
}

async fn several_at_once(
    writes: impl Iterator<Item = impl Future<Output = anyhow::Result<()>>>,
) -> anyhow::Result<()> {
    stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).try_collect().await
}
