//! A member's nodes, reduced to what decides whether a pod fits one.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use evenkeel_api::{Resources, Taint, TaintEffect};

use super::layout::Layout;

/// Taints that tell of a node's state and not of its purpose, by the start of their keys.
const PASSING_TAINTS: [&str; 5] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/unregistered",
];

/// What one node offers to pods, and to which.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub allocatable: Resources,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub ready: bool,
    pub cordoned: bool,
}

/// A key and its value.
pub(super) type Label = Arc<(String, String)>;

#[derive(PartialEq)]
pub(super) struct Node {
    pub(super) allocatable: Resources,
    pub(super) labels: Vec<Label>,
    /// Only the lasting ones that keep pods off.
    pub(super) taints: Vec<Taint>,
    pub(super) ready: bool,
    /// Whether it takes new pods now.
    pub(super) is_open: bool,
    cordoned: bool,
}

#[derive(Default)]
pub struct NodeTally {
    nodes: BTreeMap<String, Node>,
    /// The distinct labels, shared by the nodes that have them.
    labels: HashSet<Label>,
    /// Worked out again only after a node has changed, which a heartbeat does not do.
    layout: OnceLock<Layout>,
}

impl NodeTally {
    /// Returns whether anything that counts has changed.
    pub fn put(&mut self, name: &str, offer: Offer) -> bool {
        let Offer { allocatable, labels, mut taints, ready, cordoned } = offer;
        taints.retain(|taint| taint.effect != TaintEffect::PreferNoSchedule);
        let is_passing = |it: &mut Taint| PASSING_TAINTS.iter().any(|key| it.key.starts_with(key));
        let is_open = taints.extract_if(.., is_passing).count() == 0 && ready && !cordoned;
        taints.iter_mut().for_each(|taint| taint.time_added = None);
        taints.sort_by(|one, other| one.key.cmp(&other.key));
        let labels = labels.into_iter().map(|label| self.share(label)).collect();
        let node = Node { allocatable, labels, taints, ready, is_open, cordoned };
        if self.nodes.get(name) == Some(&node) {
            return false;
        }
        self.remove(name);
        self.nodes.insert(name.to_owned(), node);
        self.layout.take();
        true
    }

    pub fn remove(&mut self, name: &str) {
        let Some(node) = self.nodes.remove(name) else { return };
        self.layout.take();
        // If only this reference and the set's are left, no other node has the label.
        for label in node.labels.iter().filter(|label| Arc::strong_count(label) == 2) {
            self.labels.remove(label);
        }
    }

    pub fn has_cordoned_node(&self) -> bool {
        self.nodes.values().any(|node| node.cordoned)
    }

    /// In the order of their names.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.nodes.iter().map(|(name, node)| (name.as_str(), node))
    }

    pub(super) fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::of(&Vec::from_iter(self.nodes.values())))
    }

    fn share(&mut self, label: (String, String)) -> Label {
        let shared = self.labels.get(&label).cloned().unwrap_or_else(|| Arc::new(label));
        self.labels.insert(shared.clone());
        shared
    }

    #[cfg(test)]
    pub(super) fn distinct_labels(&self) -> usize {
        self.labels.len()
    }
}
