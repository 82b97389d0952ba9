//! A member's nodes and pods, reduced to sums as they arrive.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use evenkeel_api::{
    ClusterStatus, GradeCount, NodeSummary, Quantity, ResourceModel, ResourceSummary, Resources,
};
use k8s_openapi::api::core::v1::PodSpec;

use super::requests::{pod_requests, summable};

const PODS: &str = "pods";
/// Where pods that have no node yet are summed.
const NO_NODE: &str = "";

/// What the unfinished pods of a member request, by node. `K` identifies a pod.
pub struct PodTally<K> {
    pods: HashMap<K, Claim>,
    by_node: HashMap<Arc<str>, Resources>,
    /// The distinct requests, shared by the pods that make them.
    shapes: HashSet<Arc<Resources>>,
}

struct Claim {
    node: Arc<str>,
    requests: Arc<Resources>,
}

impl<K> Default for PodTally<K> {
    fn default() -> Self {
        Self { pods: HashMap::new(), by_node: HashMap::new(), shapes: HashSet::new() }
    }
}

impl<K: Hash + Eq> PodTally<K> {
    pub fn put(&mut self, key: K, pod: &PodSpec) {
        self.remove(&key);
        let mut requests = summable(&pod_requests(pod));
        requests.insert(PODS, Quantity::from_units(1));
        let requests = self.shapes.get(&requests).cloned().unwrap_or_else(|| Arc::new(requests));
        self.shapes.insert(requests.clone());

        let sum = self.by_node.entry(pod.node_name.as_deref().unwrap_or(NO_NODE).into());
        let node = sum.key().clone();
        sum.or_default().add(&requests);
        self.pods.insert(key, Claim { node, requests });
    }

    pub fn remove(&mut self, key: &K) {
        let Some(Claim { node, requests }) = self.pods.remove(key) else { return };
        if let Some(sum) = self.by_node.get_mut(&node) {
            sum.subtract(&requests);
            sum.remove_zeros();
            if sum.is_empty() {
                self.by_node.remove(&node);
            }
        }
        // Ours and the set's: no other pod has this shape.
        if Arc::strong_count(&requests) == 2 {
            self.shapes.remove(&requests);
        }
    }
}

/// What the nodes of a member offer.
#[derive(Default)]
pub struct NodeTally(BTreeMap<String, Offer>);

struct Offer {
    allocatable: Resources,
    ready: bool,
}

impl NodeTally {
    pub fn put(&mut self, name: &str, allocatable: Resources, ready: bool) {
        self.0.insert(name.to_owned(), Offer { allocatable, ready });
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }
}

/// The part of a status that comes from nodes and pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Capacity {
    nodes: NodeSummary,
    resources: ResourceSummary,
}

impl Capacity {
    pub fn of<K>(nodes: &NodeTally, pods: &PodTally<K>, models: &[ResourceModel]) -> Self {
        let (mut counted, mut summary) = (NodeSummary::default(), ResourceSummary::default());
        for (node, requested) in &pods.by_node {
            let waiting = &**node == NO_NODE;
            (if waiting { &mut summary.allocating } else { &mut summary.allocated }).add(requested);
        }

        let mut grades: BTreeMap<_, _> = models.iter().map(|model| (model.grade, 0)).collect();
        for (name, Offer { allocatable, ready }) in &nodes.0 {
            counted.total_num += 1;
            counted.ready_num += i32::from(*ready);
            summary.allocatable.add(allocatable);
            let requested = pods.by_node.get(name.as_str());
            let free = |resource: &str| {
                allocatable.get(resource) - requested.map_or(Quantity::ZERO, |r| r.get(resource))
            };
            if let Some(grade) = grade(free, models) {
                *grades.entry(grade).or_default() += 1;
            }
        }
        summary.allocatable_modelings =
            grades.into_iter().map(|(grade, count)| GradeCount { grade, count }).collect();
        Self { nodes: counted, resources: summary }
    }

    pub fn record(&self, status: &mut ClusterStatus) {
        status.node_summary = Some(self.nodes.clone());
        status.resource_summary = Some(self.resources.clone());
    }
}

/// The highest grade whose every lower bound a node meets. A node with no room for a pod has none.
fn grade(free: impl Fn(&str) -> Quantity, models: &[ResourceModel]) -> Option<i32> {
    if free(PODS) <= Quantity::ZERO {
        return None;
    }
    let meets =
        |model: &&ResourceModel| model.ranges.iter().all(|range| range.min <= free(&range.name));
    models.iter().filter(meets).map(|model| model.grade).max()
}

#[cfg(test)]
mod tests;
