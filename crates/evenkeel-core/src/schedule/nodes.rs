//! How many pods fit a cluster's nodes, one node at a time.

use std::borrow::Cow;
use std::cmp::Reverse;

use evenkeel_api::{NodeClass, NodeClasses, NodeRoom};

use super::node_match::may_suit;
use super::pods::{Pod, Unit};
use crate::cluster::count;

/// A cluster's nodes, less the pods that have been put on them on paper.
#[derive(Clone)]
pub(super) struct Nodes<'a> {
    all: &'a NodeClasses,
    /// For each class. Empty until a pod has been put somewhere.
    changed: Vec<Cow<'a, [NodeRoom]>>,
}

/// A pod, with each of its requests by its position in a cluster's lists of amounts.
struct Fitting<'a> {
    pod: &'a Pod,
    requests: Vec<(usize, i64)>,
}

impl<'a> Nodes<'a> {
    pub(super) fn of(all: &'a NodeClasses) -> Self {
        Self { all, changed: Vec::new() }
    }

    /// Whether each of the unit's pods would have a node if all were empty and open.
    pub(super) fn suit(&self, unit: &Unit) -> bool {
        unit.pods.iter().all(|(pod, _)| self.suited(&self.fitting(pod)).next().is_some())
    }

    /// How many more such pods fit. `held` of them are there already.
    pub(super) fn room_for(&self, pod: &Pod, held: i64) -> i64 {
        let fitting = self.fitting(pod);
        let (mut room, mut nodes) = (0_i64, 0);
        for (at, class) in self.suited(&fitting) {
            nodes += i64::from(class.nodes);
            let groups = self.changed.get(at).map_or(&class.room[..], |it| it).iter();
            room = groups.map(|group| fitting.in_group(group)).fold(room, i64::saturating_add);
        }
        if pod.traits.is_one_per_node { room.min(nodes - held).max(0) } else { room }
    }

    /// Puts the pods of so many units on the nodes, and returns whether all found one.
    pub(super) fn take(&mut self, unit: &Unit, units: i64) -> bool {
        let left = unit.pods.iter().map(|(pod, each)| self.spread(pod, each.saturating_mul(units)));
        left.filter(|left| *left > 0).count() == 0
    }

    /// Fills the emptiest nodes first and evenly, as a member's scheduler does by default. New
    /// nodes come last. Returns how many pods are left over.
    fn spread(&mut self, pod: &Pod, mut left: i64) -> i64 {
        if self.changed.is_empty() {
            self.changed = self.all.classes.iter().map(|it| Cow::Borrowed(&it.room[..])).collect();
        }
        let fitting = self.fitting(pod);
        for addable in [false, true] {
            let classes = self.suited(&fitting).filter(|(_, class)| class.addable == addable);
            let classes: Vec<_> = classes.map(|(at, _)| at).collect();
            while left > 0 {
                let placed = self.deal_a_round(&fitting, &classes, left);
                left -= placed;
                if placed == 0 || pod.traits.is_one_per_node {
                    break;
                }
            }
        }
        left
    }

    /// Gives each node that has room about as many of the pods, and returns how many that were.
    fn deal_a_round(&mut self, fitting: &Fitting, classes: &[usize], pods: i64) -> i64 {
        let mut open = Vec::new();
        for (class, groups) in classes.iter().filter_map(|at| Some((*at, self.changed.get(*at)?))) {
            let roomy = groups.iter().enumerate().filter(|(_, it)| fitting.in_group(it) > 0);
            open.extend(
                roomy.map(|(at, it)| (Reverse(fitting.on_node(&it.free)), it.nodes, class, at)),
            );
        }
        open.sort_unstable();
        let nodes: i64 = open.iter().map(|(_, nodes, ..)| i64::from(*nodes)).sum();
        let mut left = pods;
        for (Reverse(most), _, class, at) in open {
            let each = (pods / nodes).clamp(1, most);
            let Some(groups) = self.changed.get_mut(class).filter(|_| left >= each) else {
                continue;
            };
            let groups = groups.to_mut();
            let Some(group) = groups.get_mut(at) else { continue };
            let used = i32::try_from(left / each).unwrap_or(i32::MAX).min(group.nodes);
            let spared = (used < group.nodes)
                .then(|| NodeRoom { nodes: group.nodes - used, free: group.free.clone() });
            group.nodes = used;
            for (resource, amount) in &fitting.requests {
                group.free.get_mut(*resource).into_iter().for_each(|free| *free -= amount * each);
            }
            groups.extend(spared);
            left -= i64::from(used) * each;
        }
        pods - left
    }

    fn suited<'b>(
        &self,
        fitting: &'b Fitting,
    ) -> impl Iterator<Item = (usize, &'a NodeClass)> + use<'a, 'b> {
        let all = self.all;
        all.classes.iter().enumerate().filter(move |(_, class)| {
            may_suit(all, class, fitting.pod) && fitting.on_node(&class.size) > 0
        })
    }

    /// A resource that the classes do not list is left to the cluster's totals.
    fn fitting<'p>(&self, pod: &'p Pod) -> Fitting<'p> {
        let placed = pod.requests.iter().filter_map(|(name, amount)| {
            Some((self.all.resources.iter().position(|it| it == name)?, count(name, amount)))
        });
        Fitting { pod, requests: placed.filter(|(_, amount)| *amount > 0).collect() }
    }
}

impl Fitting<'_> {
    fn on_node(&self, free: &[i64]) -> i64 {
        let most = if self.pod.traits.is_one_per_node { 1 } else { i64::MAX };
        let times = |(at, needed): &(usize, i64)| free.get(*at).map_or(0, |free| free / needed);
        self.requests.iter().map(times).fold(most, i64::min).max(0)
    }

    fn in_group(&self, group: &NodeRoom) -> i64 {
        self.on_node(&group.free).saturating_mul(group.nodes.max(0).into())
    }
}
