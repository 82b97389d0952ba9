//! How many more replicas a cluster has room for.

use evenkeel_api::{Cluster, NodeClasses, Quantity, ResourceSummary, Resources};

use super::grades::{Grades, fitting};
use super::nodes::Nodes;
use super::pods::{Reserved, Unit};
use super::{Crowding, Dialect, Limit, Workload, name_of, quotas};
use crate::cluster::{Link, PODS, count};

/// No workload has more replicas, and the bound keeps sums of estimates from overflowing.
pub(super) const UNLIMITED: i64 = i32::MAX as i64;

#[derive(Default)]
pub(super) struct Estimate {
    pub(super) free: i64,
    /// What makes it less than the cluster's totals allow.
    pub(super) limit: Option<Limit>,
}

impl Estimate {
    fn lower_to(&mut self, free: i64, limit: impl FnOnce() -> Option<Limit>) {
        if free < self.free {
            *self = Self { free, limit: limit() };
        }
    }
}

pub(super) fn free(workload: &Workload, cluster: &Cluster) -> Estimate {
    let Some(unit) = workload.unit_in(cluster) else {
        return Estimate { free: UNLIMITED, limit: None };
    };
    match Room::of(workload, cluster) {
        None => Estimate::default(),
        Some(room) if workload.is_safeguarded() => room.for_units(workload, unit),
        Some(room) => Estimate { free: room.as_karmada(workload), limit: None },
    }
}

/// Whether the cluster has room for the pods that a job there has gained. What is promised to the
/// job itself covers those too, and is not counted against them.
pub(super) fn fits(workload: &Workload, cluster: &Cluster, gained: &Unit) -> bool {
    let Some(room) = Room::of(workload, cluster) else { return false };
    let own = workload.units.as_ref().map(|units| units.within(name_of(cluster)));
    // The pods that it was placed with may not exist yet, and then take no room.
    let exceeds = |(name, needed): (&str, Quantity)| count(name, needed) > room.whole(name);
    if own.is_some_and(|own| own.total.iter().any(exceeds)) {
        return false;
    }
    let mut others = room.reserved.cloned().unwrap_or_default();
    if let Some(own) = own.filter(|own| others.units.iter().any(|(unit, _)| unit == *own)) {
        others.add(own, -1);
    }
    Room { reserved: Some(&others), ..room }.for_units(workload, gained).free > 0
}

/// Whether no node of the cluster could run the workload's pods, however empty it was. A cluster
/// with no nodes at all probably makes them on demand.
pub(super) fn is_unsuited(workload: &Workload, cluster: &Cluster) -> bool {
    let Some((room, unit)) = Room::of(workload, cluster).zip(workload.unit_in(cluster)) else {
        return false;
    };
    room.classes.is_some_and(|all| !all.classes.is_empty() && !room.suits(all, unit))
}

/// What a cluster runs out of first. `None` if it has reported no capacity.
pub(super) fn crowding(workload: &Workload, cluster: &Cluster) -> Option<Crowding> {
    let room = Room::of(workload, cluster)?;
    let times = |(name, needed): &(&str, Quantity)| {
        room.left(name).checked_div(count(name, *needed)).unwrap_or(i64::MAX)
    };
    let (resource, _) = workload.unit_in(cluster)?.total.iter().min_by_key(times)?;
    Some(Crowding {
        cluster: name_of(cluster).into(),
        resource: resource.into(),
        allocated: room.summary.allocated.get(resource),
        pending_pods: room.pending.map_or(0, |pending| pending.get(PODS).units()),
    })
}

/// What a Cluster tells of its room, and what is promised out of that.
struct Room<'a> {
    cluster: &'a Cluster,
    summary: &'a ResourceSummary,
    classes: Option<&'a NodeClasses>,
    pending: Option<&'a Resources>,
    reserved: Option<&'a Reserved>,
}

impl<'a> Room<'a> {
    fn of(workload: &Workload<'a>, cluster: &'a Cluster) -> Option<Self> {
        let summary = cluster.status.resource_summary.as_ref()?;
        let pending = Some(&summary.allocating);
        let totals = Self { cluster, summary, classes: None, pending, reserved: None };
        let Dialect::Safeguarded(safeguards) = workload.rules else { return Some(totals) };
        let reserved = safeguards.reserved.get(name_of(cluster));
        Some(if Link::of(cluster) == Link::KarmadaAgent {
            // That agent's sum of pending pods includes those that fit no node and will never take
            // room. The pods that do fit are pending only for a moment, so little is missed.
            Self { pending: None, reserved, ..totals }
        } else {
            Self { classes: cluster.status.node_classes.as_ref(), reserved, ..totals }
        })
    }

    fn as_karmada(&self, workload: &Workload) -> i64 {
        let pods = self.left(PODS).clamp(0, UNLIMITED);
        let Some(requirements) = &workload.spec.replica_requirements else { return pods };
        let request = &requirements.resource_request;
        match Grades::of(self.cluster, self.summary) {
            Some(grades) => grades.by_lower_bounds(request).min(pods),
            None => fitting(request, pods, |name| Some(self.left(name))),
        }
    }

    fn for_units(&self, workload: &Workload, unit: &Unit) -> Estimate {
        let free = fitting(&unit.total, UNLIMITED, |name| Some(self.left(name)));
        let mut estimate = Estimate { free, limit: None };
        let Some(all) = self.classes else {
            let grades = Grades::of(self.cluster, self.summary).filter(|_| !workload.is_job());
            if let Some(grades) = grades.filter(|_| unit.requests_anything()) {
                estimate.lower_to(grades.by_free_room(&unit.total), || None);
            }
            return estimate;
        };
        let mut nodes = Nodes::of(all);
        // This is the costly part, and most workloads are placed whatever the room.
        if workload.goes_by_room {
            for (promised, units) in self.reserved.iter().flat_map(|it| &it.units) {
                nodes.take(promised, *units);
            }
        }
        match unit.pods.first().filter(|_| !workload.is_job()) {
            Some((pod, _)) => {
                let limit =
                    if pod.traits.is_one_per_node { Limit::OnePerNode } else { Limit::Nodes };
                estimate
                    .lower_to(nodes.room_for(pod, workload.held_in(self.cluster)), || Some(limit));
            }
            None if !nodes.take(unit, 1) => estimate.lower_to(0, || Some(Limit::Nodes)),
            None => {}
        }
        if estimate.free == 0 && !self.suits(all, unit) {
            estimate.limit = Some(Limit::NoSuitableNode);
        }
        let quota = quotas::tightest(&self.cluster.status.quotas, unit, self.reserved);
        if let Some((name, admitted)) = quota {
            estimate.lower_to(admitted, || Some(Limit::Quota(name.into())));
        }
        estimate
    }

    fn suits(&self, all: &NodeClasses, unit: &Unit) -> bool {
        let is_offered = |(name, _): (&str, Quantity)| {
            all.resources.iter().any(|it| it == name)
                || !self.summary.allocatable.get(name).is_zero()
        };
        unit.total.iter().all(is_offered) && Nodes::of(all).suit(unit)
    }

    /// In the steps that the kube-scheduler counts in.
    fn left(&self, name: &str) -> i64 {
        let unused = self.summary.allocatable.get(name) - self.summary.allocated.get(name);
        let taken = [self.pending, self.reserved.map(|it| &it.total)].into_iter().flatten();
        let left = count(name, taken.fold(unused, |left, taken| left - taken.get(name)));
        left.saturating_add(self.addable(name).unwrap_or(0))
    }

    /// What the cluster would have left if it ran nothing.
    fn whole(&self, name: &str) -> i64 {
        let present = count(name, self.summary.allocatable.get(name));
        present.saturating_add(self.addable(name).unwrap_or(0))
    }

    /// What the nodes that the cluster could add would offer together.
    fn addable(&self, name: &str) -> Option<i64> {
        let all = self.classes.filter(|_| !self.cluster.spec.node_pools.is_empty())?;
        let at = all.resources.iter().position(|it| it == name)?;
        let pools = all.classes.iter().filter(|class| class.addable);
        let offers = pools.filter_map(|it| Some(it.size.get(at)?.saturating_mul(it.nodes.into())));
        offers.reduce(i64::saturating_add)
    }
}
