//! The classes of nodes that a Cluster publishes, with what their nodes have free.

use std::collections::BTreeSet;

use evenkeel_api::{
    Amounts, NodeClass, NodeClasses, NodePool, NodeRoom, Quantity, Resources, TaintEffect,
};

use super::grouping::{self, Free};
use super::nodes::{Node, NodeTally};
use super::unplaced::Unplaced;
use crate::cluster::requests::{PODS, count};

const MOST_RESOURCES: usize = 32;

/// `requested` tells what the pods on a node request.
pub(super) fn of<'a>(
    nodes: &NodeTally,
    requested: impl Fn(&str) -> Option<&'a Resources>,
    pools: &[NodePool],
    unplaced: &[&Unplaced],
) -> NodeClasses {
    let layout = nodes.layout();
    let mut published = layout.classes.clone();
    published.resources = resources(nodes, pools);
    let NodeClasses { resources, classes, labels, .. } = &mut published;
    let amounts = |of: &Resources| -> Amounts {
        resources.iter().map(|name| count(name, of.get(name)).max(0)).collect()
    };

    let mut open: Vec<Vec<Free>> = vec![Vec::new(); classes.len()];
    for ((name, node), class) in nodes.iter().zip(&layout.class_of) {
        let Some((class, open)) = classes.get_mut(*class).zip(open.get_mut(*class)) else {
            continue;
        };
        let size = amounts(&node.allocatable);
        class.size.resize(size.len(), 0);
        class.size.iter_mut().zip(size).for_each(|(most, own)| *most = own.max(*most));
        let mut free = node.allocatable.clone();
        requested(name).inspect(|requested| free.subtract(requested));
        if node.is_open && free.get(PODS) > Quantity::ZERO {
            open.push(amounts(&free));
        }
    }
    grouping::sum_up(classes, open);
    let mut unplaced = unplaced.to_vec();
    for pool in pools {
        let mut awaited = Resources::default();
        unplaced
            .extract_if(.., |pod| pod.awaits(pool, labels))
            .for_each(|it| awaited.add(&it.requests));
        classes.extend(addable(pool, nodes, &awaited, amounts));
    }
    published
}

/// The standard resources come first, so that they are never the ones left out.
fn resources(nodes: &NodeTally, pools: &[NodePool]) -> Vec<String> {
    let offers = nodes.iter().map(|(_, node)| &node.allocatable);
    let offered =
        offers.chain(pools.iter().map(|pool| &pool.allocatable)).flat_map(Resources::iter);
    let names = offered.filter(|(_, amount)| *amount > Quantity::ZERO).map(|(name, _)| name);
    let names: BTreeSet<_> = names.chain([PODS]).map(|name| (name.contains('/'), name)).collect();
    names.into_iter().take(MOST_RESOURCES).map(|(_, name)| name.into()).collect()
}

/// The nodes that a pool has yet to add, less those that it is adding for the `awaited` requests.
fn addable(
    pool: &NodePool,
    nodes: &NodeTally,
    awaited: &Resources,
    amounts: impl Fn(&Resources) -> Amounts,
) -> Option<NodeClass> {
    let is_of_pool = |(_, node): &(&str, &Node)| {
        let shared = node.labels.iter().filter(|it| pool.labels.get(&it.0) == Some(&it.1));
        shared.count() == pool.labels.len()
    };
    let existing = i32::try_from(nodes.iter().filter(is_of_pool).count()).ok()?;
    let size = amounts(&pool.node());
    let needed = |(asked, each): (i64, &i64)| asked.saturating_add(each - 1).checked_div(*each);
    let starting = amounts(awaited).into_iter().zip(&size).filter_map(needed).max().unwrap_or(0);
    let nodes = i64::from(pool.max_nodes) - i64::from(existing) - starting;
    let nodes = i32::try_from(nodes).ok().filter(|nodes| *nodes > 0)?;
    let taints = pool.taints.iter().filter(|it| it.effect != TaintEffect::PreferNoSchedule);
    Some(NodeClass {
        nodes,
        addable: true,
        labels: pool.labels.clone().into(),
        taints: taints.cloned().collect(),
        room: vec![NodeRoom { nodes, free: size.clone() }],
        size,
        ..NodeClass::default()
    })
}
