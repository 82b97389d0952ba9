//! Summing up what thousands of nodes have free in a few dozen groups of similar ones.

use evenkeel_api::{Amounts, NodeClass, NodeRoom};

pub(super) const MOST_GROUPS: usize = 64;

/// What one node has free of each resource.
pub(super) type Free = Amounts;

struct Group {
    class: usize,
    nodes: Vec<Free>,
    mean: Free,
    /// The resource in which the nodes differ most, and by how much.
    widest: Option<(usize, f64)>,
}

/// Fills in each class's `room`, given its nodes that take pods.
pub(super) fn sum_up(classes: &mut [NodeClass], open: Vec<Vec<Free>>) {
    let mut groups = Vec::new();
    for (class, (NodeClass { size, .. }, mut nodes)) in classes.iter().zip(open).enumerate() {
        // The emptiest nodes stand apart, or a mean could hide the only place for a large pod.
        let emptiness = |node: &Free| parts(node, size).sum::<f64>();
        nodes.sort_by(|one, other| emptiness(one).total_cmp(&emptiness(other)));
        let last = nodes.last().cloned();
        let emptiest = nodes.extract_if(.., |node| Some(&*node) == last.as_ref()).collect();
        groups.extend([emptiest, nodes].into_iter().filter_map(|it| Group::of(class, it, size)));
    }
    while groups.len() < MOST_GROUPS {
        let spreads = groups.iter().enumerate().filter_map(|(at, it)| Some((at, it.widest?)));
        let Some((at, (resource, _))) = spreads.max_by(|one, other| one.1.1.total_cmp(&other.1.1))
        else {
            break;
        };
        let Group { class, nodes, mean, .. } = groups.remove(at);
        let size = classes.get(class).map_or(&[][..], |class| &class.size);
        let (low, high) = nodes.into_iter().partition(|it| it.get(resource) <= mean.get(resource));
        groups.extend([high, low].into_iter().filter_map(|half| Group::of(class, half, size)));
    }
    groups.sort_by(|one, other| other.mean.cmp(&one.mean));
    for Group { class, nodes, mean, .. } in groups {
        let nodes = nodes.len().try_into().unwrap_or(i32::MAX);
        if let Some(class) = classes.get_mut(class) {
            class.room.push(NodeRoom { nodes, free: mean });
        }
    }
}

/// Each amount as a part of the node's size, so that cores and bytes compare.
fn parts<'a>(amounts: &'a [i64], size: &'a [i64]) -> impl Iterator<Item = f64> + 'a {
    amounts.iter().zip(size).map(|(amount, size)| *amount as f64 / (*size).max(1) as f64)
}

impl Group {
    fn of(class: usize, nodes: Vec<Free>, size: &[i64]) -> Option<Self> {
        let count = i128::try_from(nodes.len()).ok().filter(|count| *count > 0)?;
        let amounts = |resource: usize| nodes.iter().filter_map(move |it| it.get(resource));
        let mean = |resource| amounts(resource).map(|it| i128::from(*it)).sum::<i128>() / count;
        let mean: Free = (0..size.len()).map(|it| mean(it).try_into().unwrap_or(0)).collect();
        let spread = |(resource, (mean, size)): (usize, (&i64, &i64))| {
            let off = amounts(resource).map(|it| (it - mean) as f64 / (*size).max(1) as f64);
            (resource, off.map(|off| off * off).sum::<f64>())
        };
        let spreads = mean.iter().zip(size).enumerate().map(spread).filter(|(_, it)| *it > 0.0);
        let widest = spreads.max_by(|one, other| one.1.total_cmp(&other.1));
        Some(Self { class, nodes, mean, widest })
    }
}
