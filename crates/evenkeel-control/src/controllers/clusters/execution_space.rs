//! The hub namespaces that hold each cluster's Works.

use std::sync::Arc;

use evenkeel_api::keys::label;
use evenkeel_api::{Kind, Lookup, MetadataOnly, ObjectKey, Work, names};
use evenkeel_runtime::{
    CacheChange, Cached, Client, Error, Part, Queue, RawObject, Remote, ServedKind, Store,
    WatchFilter,
};
use serde_json::json;

pub(super) struct ExecutionSpaces(Store<Exists>);

struct Exists;

impl Cached for Exists {
    type Tag = ();

    fn reduce(_: &RawObject) -> Result<Self, serde_json::Error> {
        Ok(Self)
    }
}

impl ExecutionSpaces {
    /// Queues a cluster's name whenever its namespace changes.
    pub(super) fn watch(hub: &Client, queue: Arc<Queue<String>>) -> Self {
        let kind = ServedKind::new("v1", "Namespace", "namespaces", false);
        let filter =
            WatchFilter { labels: Some(format!("{}=true", label::SYSTEM)), ..Default::default() };
        Self(Store::watch(Remote::new(hub.clone(), kind), filter, move |change| {
            if let CacheChange::Object { key, .. } = change
                && let Some(cluster) = names::cluster_of(&key.name)
            {
                queue.add(cluster.to_owned());
            }
        }))
    }

    pub(super) async fn synced(&self) {
        self.0.synced().await;
    }

    /// Makes the cluster's namespace if it is missing, and says whether it was.
    pub(super) async fn ensure(&self, cluster: &str) -> Result<bool, Error> {
        let key = key(cluster);
        if !matches!(self.0.get(&key), Lookup::Absent) {
            return Ok(false);
        }
        let namespace = json!({"metadata": {"name": key.name, "labels": {label::SYSTEM: "true"}}});
        match self.0.create("", &namespace).await {
            // It lacks the label, without which our watch cannot see it.
            Err(error) if error.is_conflict() => {
                self.0.put_reply(&self.0.remote().patch(&key, Part::Main, &namespace).await?);
                Ok(false)
            }
            created => created.map(|_| true),
        }
    }

    /// Marks every Work of a departing member as preserved. Karmada's agent would otherwise delete
    /// the copies when the Works go with their namespace.
    pub(super) async fn preserve_copies(&self, cluster: &str) -> Result<(), Error> {
        let works = Remote::ours(self.0.remote().client(), Kind::Work);
        let preserve = json!({"spec": {"preserveResourcesOnDeletion": true}});
        for raw in works.list(&names::execution_namespace(cluster)).await? {
            let Work { metadata, spec, .. } = raw.decode()?;
            if spec.preserve_resources_on_deletion != Some(true)
                && metadata.deletion_timestamp.is_none()
            {
                works.patch_if_present(&raw.key(), &preserve).await?;
            }
        }
        Ok(())
    }

    /// Deletes the cluster's Works, and says whether all are gone. An agent's rights go with the
    /// namespace, so it must have finished by then.
    pub(super) async fn delete_works(&self, cluster: &str) -> Result<bool, Error> {
        let works = Remote::ours(self.0.remote().client(), Kind::Work);
        let left = works.list(&names::execution_namespace(cluster)).await?;
        for raw in &left {
            if raw.decode::<MetadataOnly>()?.metadata.deletion_timestamp.is_none() {
                works.remove(&raw.key()).await?;
            }
        }
        Ok(left.is_empty())
    }

    /// Deletes the cluster's namespace, and says whether it is gone. The hub is asked, and not the
    /// cache: a wrong "gone" would let the Cluster be deleted, and then nobody could clean up its
    /// member.
    pub(super) async fn remove(&self, cluster: &str) -> Result<bool, Error> {
        let (remote, key) = (self.0.remote(), key(cluster));
        let Some(namespace) = remote.get(&key).await? else { return Ok(true) };
        let MetadataOnly { metadata } = namespace.decode()?;
        if metadata.deletion_timestamp.is_none() {
            remote.delete(&key, &metadata.resource_version.unwrap_or_default()).await?;
        }
        Ok(false)
    }
}

fn key(cluster: &str) -> ObjectKey {
    ObjectKey::cluster_scoped(&names::execution_namespace(cluster))
}
