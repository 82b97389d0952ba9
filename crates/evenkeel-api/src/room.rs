//! What a Cluster tells of its nodes and quotas, so that the hub can count the pods that fit.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::schema::is_default;
use crate::{NodeLabels, Quantity, Requirement, Resources, Taint};

/// Among the unlisted labels, it stands for every label that is not mentioned at all.
pub const ANY_LABEL: &str = "*";

/// One amount for each of a cluster's resources. CPU, memory, storage and pods fit without a pointer
/// to follow, which a decision would do for every group of nodes.
pub type Amounts = SmallVec<[i64; 4]>;

/// Nodes that the cluster's autoscaler adds on demand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePool {
    /// The labels of its nodes. Every node that has them all counts towards maxNodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The taints of its nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// What one new node offers to pods. Without an entry for pods, it takes 110.
    pub allocatable: Resources,
    /// The most nodes that it may have.
    #[schemars(range(min = 0, max = 100_000))]
    pub max_nodes: i32,
}

impl NodePool {
    /// What one of its nodes offers.
    pub fn node(&self) -> Resources {
        let usual = [("pods", Quantity::from_units(110))];
        usual.into_iter().chain(self.allocatable.iter()).collect()
    }
}

/// A cluster's nodes, in classes that a pod's selectors and tolerations cannot tell apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClasses {
    /// The resources that each list of amounts is about. CPU is in thousandths.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Vec<String>,
    /// The labels that every node has.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: NodeLabels,
    /// The labels whose values are too many to list. * stands for all that are not mentioned.
    #[serde(skip_serializing_if = "is_default")]
    pub unlisted_labels: Vec<String>,
    /// The classes.
    #[serde(skip_serializing_if = "is_default")]
    pub classes: Vec<NodeClass>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClass {
    /// How many nodes it has, including those that are full, cordoned or not ready.
    pub nodes: i32,
    /// The nodes do not exist yet: they are what one of spec.nodePools could add.
    #[serde(skip_serializing_if = "is_default")]
    pub addable: bool,
    /// The further labels that all its nodes have.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: NodeLabels,
    /// The labels in which its nodes differ, each with the values that occur.
    #[serde(skip_serializing_if = "is_default")]
    pub mixed_labels: BTreeMap<String, Vec<String>>,
    /// The taints that keep pods off its nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// The most of each resource that one of its nodes has when it is empty.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<i64>")]
    pub size: Amounts,
    /// The nodes that take new pods, in groups that have about as much free.
    #[serde(skip_serializing_if = "is_default")]
    pub room: Vec<NodeRoom>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeRoom {
    /// How many nodes the group has.
    pub nodes: i32,
    /// What each has free, on average.
    #[schemars(with = "Vec<i64>")]
    pub free: Amounts,
}

/// What one of the cluster's ResourceQuotas has left for new pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaRoom {
    /// The quota's namespace.
    pub namespace: String,
    /// The quota's name.
    pub name: String,
    /// The pods that it covers. Each key is the name of a scope.
    #[serde(skip_serializing_if = "is_default")]
    pub scopes: Vec<Requirement>,
    /// By pods, requests.RESOURCE and limits.RESOURCE.
    pub left: Resources,
}
