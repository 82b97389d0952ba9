//! Pods that have found no node. They take no room, unless a declared pool is adding a node for them.

use std::collections::BTreeMap;

use evenkeel_api::{NodeLabels, NodePool, Resources, TaintEffect};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::PodSpec;

/// A pod that has waited longer is taken to get no new node.
const NODE_COMES_WITHIN: SignedDuration = SignedDuration::from_mins(15);

pub(super) struct Unplaced {
    pub(super) requests: Resources,
    created: Timestamp,
    selector: BTreeMap<String, String>,
    /// The keys of its tolerations. An empty one tolerates every taint.
    tolerated: Vec<String>,
}

impl Unplaced {
    pub(super) fn of(pod: &PodSpec, requests: Resources, created: Timestamp) -> Self {
        let tolerated =
            pod.tolerations.iter().flatten().map(|it| it.key.clone().unwrap_or_default());
        Self {
            requests,
            created,
            selector: pod.node_selector.clone().unwrap_or_default(),
            tolerated: tolerated.collect(),
        }
    }

    pub(super) fn is_recent(&self, now: Timestamp) -> bool {
        now.duration_since(self.created) < NODE_COMES_WITHIN
    }

    /// `common` has the labels that all nodes have.
    pub(super) fn awaits(&self, pool: &NodePool, common: &NodeLabels) -> bool {
        let node = pool.node();
        let label =
            |key: &str| pool.labels.get(key).map(String::as_str).or_else(|| common.get(key));
        let is_tolerated = |key: &String| {
            self.requests.contains(key)
                || self.tolerated.iter().any(|it| it.is_empty() || it == key)
        };
        self.requests.iter().all(|(name, amount)| amount <= node.get(name))
            && self.selector.iter().all(|(key, value)| label(key) == Some(value))
            && pool
                .taints
                .iter()
                .all(|it| it.effect == TaintEffect::PreferNoSchedule || is_tolerated(&it.key))
    }
}
