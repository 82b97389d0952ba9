//! A namespaced kind and its cluster-scoped twin, as one.

use std::sync::Arc;

use evenkeel_api::Kind;
use evenkeel_runtime::{Cached, Client, Lookup, ObjectKey, Store};

use super::{Queues, Trigger, watch};

pub(crate) struct Scoped<T: Cached> {
    namespaced: Store<T>,
    cluster_wide: Store<T>,
}

impl<T: Cached> Scoped<T> {
    pub(super) fn watch(
        client: &Client,
        kind: fn(bool) -> Kind,
        queues: &Arc<Queues>,
        trigger: Trigger<T>,
    ) -> Self {
        Self {
            namespaced: watch(client, kind(true), queues, trigger),
            cluster_wide: watch(client, kind(false), queues, trigger),
        }
    }

    pub(super) async fn synced(&self) {
        tokio::join!(self.namespaced.synced(), self.cluster_wide.synced());
    }

    pub(super) async fn catch_up(&self, moment: tokio::time::Instant) {
        tokio::join!(self.namespaced.catch_up(moment), self.cluster_wide.catch_up(moment));
    }

    pub(crate) fn store(&self, key: &ObjectKey) -> &Store<T> {
        if key.namespace.is_empty() { &self.cluster_wide } else { &self.namespaced }
    }

    pub(crate) fn get(&self, key: &ObjectKey) -> Lookup<Arc<T>> {
        self.store(key).get(key)
    }

    pub(crate) fn all(&self) -> Vec<(ObjectKey, Arc<T>)> {
        [self.namespaced.all(), self.cluster_wide.all()].concat()
    }

    /// Those in `namespace`, and the cluster-scoped ones.
    pub(crate) fn reaching(&self, namespace: &str) -> Vec<(ObjectKey, Arc<T>)> {
        [self.namespaced.in_namespace(namespace), self.cluster_wide.all()].concat()
    }

    pub(crate) fn tagged(&self, tag: &T::Tag) -> Vec<(ObjectKey, Arc<T>)> {
        [self.namespaced.tagged(tag), self.cluster_wide.tagged(tag)].concat()
    }

    pub(crate) fn has_tag(&self, tag: &T::Tag) -> bool {
        self.namespaced.has_tag(tag) || self.cluster_wide.has_tag(tag)
    }
}
