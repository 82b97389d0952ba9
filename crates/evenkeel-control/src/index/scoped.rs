//! A namespaced kind and its cluster-scoped twin, as one.

use std::sync::Arc;

use evenkeel_api::{Lookup, ObjectKey};
use evenkeel_core::facts::Keyed;
use evenkeel_runtime::{Cached, Store};

pub(crate) struct Scoped<T: Cached> {
    namespaced: Store<T>,
    cluster_wide: Store<T>,
}

impl<T: Cached> Scoped<T> {
    /// `watch` is told whether it is for the namespaced kind.
    pub(super) fn new(watch: impl Fn(bool) -> Store<T>) -> Self {
        Self { namespaced: watch(true), cluster_wide: watch(false) }
    }

    pub(super) async fn catch_up(&self, moment: Option<tokio::time::Instant>) {
        tokio::join!(self.namespaced.catch_up(moment), self.cluster_wide.catch_up(moment));
    }

    pub(super) async fn catch_up_by_marking(&self, moment: Option<tokio::time::Instant>) {
        let Self { namespaced, cluster_wide } = self;
        tokio::join!(
            namespaced.catch_up_by_marking(moment),
            cluster_wide.catch_up_by_marking(moment)
        );
    }

    pub(crate) fn count(&self) -> usize {
        self.namespaced.count() + self.cluster_wide.count()
    }

    pub(super) fn store(&self, key: &ObjectKey) -> &Store<T> {
        if key.namespace.is_empty() { &self.cluster_wide } else { &self.namespaced }
    }

    pub(crate) fn get(&self, key: &ObjectKey) -> Lookup<Arc<T>> {
        self.store(key).get(key)
    }

    /// The object, or its outline if it cannot be decoded.
    pub(crate) fn listed(&self, key: &ObjectKey) -> Option<Arc<T>> {
        self.store(key).listed(key)
    }

    pub(crate) fn all(&self) -> Keyed<T> {
        [self.namespaced.all(), self.cluster_wide.all()].concat()
    }

    /// Shows each object, namespace by namespace.
    pub(crate) fn visit(&self, mut look: impl FnMut(&ObjectKey, &T)) {
        self.cluster_wide.visit(&mut look);
        self.namespaced.visit(look);
    }

    /// An empty namespace stands for the cluster-scoped ones.
    pub(crate) fn in_namespace(&self, namespace: &str) -> Keyed<T> {
        self.store(&ObjectKey::new(namespace, "")).in_namespace(namespace)
    }

    /// Those in `namespace`, and the cluster-scoped ones.
    pub(super) fn reaching(&self, namespace: &str) -> Keyed<T> {
        [self.namespaced.in_namespace(namespace), self.cluster_wide.all()].concat()
    }

    pub(crate) fn tagged(&self, tag: &T::Tag) -> Keyed<T> {
        [self.namespaced.tagged(tag), self.cluster_wide.tagged(tag)].concat()
    }

    pub(crate) fn has_tag(&self, tag: &T::Tag) -> bool {
        self.namespaced.has_tag(tag) || self.cluster_wide.has_tag(tag)
    }
}
