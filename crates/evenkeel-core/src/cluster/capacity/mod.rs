//! A member's nodes and pods, reduced to sums as they arrive.

mod classes;
mod grouping;
mod layout;
mod nodes;
mod quotas;
mod unplaced;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use evenkeel_api::{
    ClusterSpec, ClusterStatus, GradeCount, NodeClasses, NodePool, NodeSummary, Quantity,
    ResourceModel, ResourceSummary, Resources,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{PodCondition, PodSpec};

use self::nodes::Node;
pub use self::nodes::{NodeTally, Offer};
pub use self::quotas::{MemberQuota, QuotaTally};
use self::unplaced::Unplaced;
use super::requests::{PODS, pod_requests, summable};

/// A pod that no scheduler has looked at for this long is taken to have no scheduler, as when it
/// names one that does not run. No room is counted for it.
const SCHEDULED_WITHIN: SignedDuration = SignedDuration::from_mins(1);

/// What the unfinished pods of a member request, by node. `K` identifies a pod.
pub struct PodTally<K> {
    pods: HashMap<K, PodOnNode>,
    by_node: HashMap<Arc<str>, Resources>,
    /// The pods that await their scheduler's verdict, and when they were created.
    waiting: HashMap<K, (Timestamp, Resources)>,
    unplaced: HashMap<K, Unplaced>,
    /// The distinct requests, shared by the pods that make them.
    shapes: HashSet<Arc<Resources>>,
}

struct PodOnNode {
    node: Arc<str>,
    requests: Arc<Resources>,
}

impl<K> Default for PodTally<K> {
    fn default() -> Self {
        Self {
            pods: HashMap::new(),
            by_node: HashMap::new(),
            waiting: HashMap::new(),
            unplaced: HashMap::new(),
            shapes: HashSet::new(),
        }
    }
}

impl<K: Hash + Eq> PodTally<K> {
    pub fn put(&mut self, key: K, pod: &PodSpec, conditions: &[PodCondition], created: Timestamp) {
        self.remove(&key);
        let mut requests = summable(&pod_requests(pod));
        requests.insert(PODS, Quantity::from_units(1));
        let Some(node) = pod.node_name.as_deref().filter(|name| !name.is_empty()) else {
            let refusal =
                conditions.iter().find(|it| it.type_ == "PodScheduled" && it.status == "False");
            match refusal.map(|it| it.reason.as_deref()) {
                None => drop(self.waiting.insert(key, (created, requests))),
                Some(Some("Unschedulable")) => {
                    drop(self.unplaced.insert(key, Unplaced::of(pod, requests, created)))
                }
                // A gated pod is not about to take any room.
                Some(_) => {}
            }
            return;
        };
        let requests = self.shapes.get(&requests).cloned().unwrap_or_else(|| Arc::new(requests));
        self.shapes.insert(requests.clone());

        let sum = self.by_node.entry(node.into());
        let node = sum.key().clone();
        sum.or_default().add(&requests);
        self.pods.insert(key, PodOnNode { node, requests });
    }

    pub fn remove(&mut self, key: &K) {
        self.waiting.remove(key);
        self.unplaced.remove(key);
        let Some(PodOnNode { node, requests }) = self.pods.remove(key) else { return };
        if let Some(sum) = self.by_node.get_mut(&node) {
            sum.subtract(&requests);
            sum.remove_zeros();
            if sum.is_empty() {
                self.by_node.remove(&node);
            }
        }
        // If only this reference and the set's are left, no other pod makes these requests.
        if Arc::strong_count(&requests) == 2 {
            self.shapes.remove(&requests);
        }
    }
}

/// What a Cluster's spec says about counting its nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declared {
    models: Vec<ResourceModel>,
    pools: Vec<NodePool>,
}

impl From<&ClusterSpec> for Declared {
    fn from(spec: &ClusterSpec) -> Self {
        Self { models: spec.resource_models.clone(), pools: spec.node_pools.clone() }
    }
}

/// The part of a status that comes from nodes and pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Capacity {
    nodes: NodeSummary,
    resources: ResourceSummary,
    classes: NodeClasses,
}

impl Capacity {
    pub fn of<K>(
        nodes: &NodeTally,
        pods: &PodTally<K>,
        Declared { models, pools }: &Declared,
        now: Timestamp,
    ) -> Self {
        let mut counted = NodeSummary::default();
        let mut summary = ResourceSummary::default();
        let mut largest = Resources::default();
        let mut grades: BTreeMap<_, _> = models.iter().map(|model| (model.grade, 0)).collect();
        for (name, Node { allocatable, ready, .. }) in nodes.iter() {
            counted.total_num += 1;
            counted.ready_num += i32::from(*ready);
            summary.allocatable.add(allocatable);
            largest.max(allocatable);
            let requested = pods.by_node.get(name);
            requested.inspect(|requested| summary.allocated.add(requested));
            let free = |resource: &str| {
                allocatable.get(resource) - requested.map_or(Quantity::ZERO, |r| r.get(resource))
            };
            if let Some(grade) = grade(free, models) {
                *grades.entry(grade).or_default() += 1;
            }
        }
        for (created, requests) in pods.waiting.values() {
            let may_fit = requests.iter().all(|(name, amount)| amount <= largest.get(name));
            if may_fit && now.duration_since(*created) < SCHEDULED_WITHIN {
                summary.allocating.add(requests);
            }
        }
        summary.allocatable_modelings =
            grades.into_iter().map(|(grade, count)| GradeCount { grade, count }).collect();
        let unplaced: Vec<_> = pods.unplaced.values().filter(|it| it.is_recent(now)).collect();
        let classes = classes::of(nodes, |name| pods.by_node.get(name), pools, &unplaced);
        Self { nodes: counted, resources: summary, classes }
    }

    pub fn record(&self, status: &mut ClusterStatus) {
        status.node_summary = Some(self.nodes.clone());
        status.resource_summary = Some(self.resources.clone());
        status.node_classes = Some(self.classes.clone());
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
mod class_tests;
#[cfg(test)]
mod tests;
