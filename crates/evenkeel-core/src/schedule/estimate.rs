//! How many more replicas a cluster has room for.

use evenkeel_api::{Cluster, Quantity, ResourceModel, ResourceRange, ResourceSummary, Resources};

use super::{Crowding, Dialect, Workload, name_of};
use crate::cluster::Link;

/// No workload has more replicas, and the bound keeps sums of estimates from overflowing.
pub(super) const UNLIMITED: i64 = i32::MAX as i64;
const PODS_PER_NODE: i64 = 110;
const PODS: &str = "pods";

pub(super) fn free(workload: &Workload, cluster: &Cluster) -> i64 {
    if workload.replicas == 0 && workload.spec.components.is_empty() {
        return UNLIMITED;
    }
    let Some(room) = Room::of(workload, cluster) else { return 0 };
    let pods = room.left(PODS).units().clamp(0, UNLIMITED);
    let Some(requirements) = &workload.spec.replica_requirements else { return pods };
    let request = &requirements.resource_request;

    let by_summary = fitting(request, pods, |name| Some(count(name, room.left(name))));
    match (Nodes::of(cluster, &room), workload.rules) {
        (None, _) => by_summary,
        (Some(nodes), Dialect::Karmada) => nodes.by_lower_bounds(request).min(pods),
        // Only the summary knows of reservations, and of resources that the grades lack.
        (Some(nodes), Dialect::Safeguarded { .. }) => nodes.by_free_room(request).min(by_summary),
    }
}

/// What a cluster runs out of first. `None` if it has reported no capacity.
pub(super) fn crowding(workload: &Workload, cluster: &Cluster) -> Option<Crowding> {
    let room = Room::of(workload, cluster)?;
    let requests =
        workload.spec.replica_requirements.iter().flat_map(|it| it.resource_request.iter());
    let needs = requests.chain([(PODS, Quantity::from_units(1))]);
    let times = |(name, needed): &(&str, Quantity)| {
        count(name, room.left(name)).checked_div(count(name, *needed)).unwrap_or(i64::MAX)
    };
    let (resource, _) = needs.min_by_key(times)?;
    Some(Crowding {
        cluster: name_of(cluster).into(),
        resource: resource.into(),
        allocated: room.summary.allocated.get(resource),
        pending_pods: room.pending.map_or(0, |pending| pending.get(PODS).units()),
    })
}

/// A cluster's sums, and what is promised out of them.
struct Room<'a> {
    summary: &'a ResourceSummary,
    pending: Option<&'a Resources>,
    reserved: Option<&'a Resources>,
}

impl<'a> Room<'a> {
    fn of(workload: &Workload<'a>, cluster: &'a Cluster) -> Option<Self> {
        let reserved = match workload.rules {
            Dialect::Karmada => None,
            Dialect::Safeguarded { reserved } => reserved.get(name_of(cluster)),
        };
        let summary = cluster.status.resource_summary.as_ref()?;
        // Karmada's agent's sum of pending pods includes those that fit no node and will never take room,
        // so it is left out. The pods that do fit are pending only for a moment, so little is
        // missed.
        let is_trusted = !workload.is_safeguarded() || Link::of(cluster) != Link::KarmadaAgent;
        Some(Self { summary, pending: is_trusted.then_some(&summary.allocating), reserved })
    }

    /// What the pods that are on nodes leave free. The nodes' grades are worked out from this.
    fn unused(&self, name: &str) -> Quantity {
        self.summary.allocatable.get(name) - self.summary.allocated.get(name)
    }

    fn left(&self, name: &str) -> Quantity {
        let taken = [self.pending, self.reserved].into_iter().flatten();
        taken.fold(self.unused(name), |left, taken| left - taken.get(name))
    }
}

/// What a Cluster tells of its single nodes: how many are in each grade.
struct Nodes<'a> {
    room: &'a Room<'a>,
    grades: Vec<(&'a ResourceModel, i64)>,
    /// The number of all nodes, including those that are too full to have a grade.
    total: i64,
}

impl<'a> Nodes<'a> {
    /// `None` without a usable count of nodes.
    fn of(cluster: &'a Cluster, room: &'a Room) -> Option<Self> {
        let models = &cluster.spec.resource_models;
        let counts = &room.summary.allocatable_modelings;
        if models.is_empty() || counts.is_empty() || counts.iter().any(|nodes| nodes.count < 0) {
            return None;
        }
        let grades = counts.iter().filter(|nodes| nodes.count > 0).filter_map(|nodes| {
            Some((models.iter().rfind(|model| model.grade == nodes.grade)?, nodes.count.into()))
        });
        let graded: i64 = counts.iter().map(|nodes| i64::from(nodes.count)).sum();
        let listed = cluster.status.node_summary.as_ref().map_or(0, |nodes| nodes.total_num);
        Some(Self { room, grades: grades.collect(), total: graded.max(listed.into()).max(1) })
    }

    /// Karmada's count, in which a node offers its grade's lower bounds: in the first grade, nothing.
    fn by_lower_bounds(&self, request: &Resources) -> i64 {
        self.sum(|model| {
            fitting(request, PODS_PER_NODE, |name| {
                let least = range(model, name).map_or(0, |range| count(name, range.min));
                is_node_resource(name).then_some(least)
            })
        })
    }

    /// A node also offers an equal part of what the cluster has free beyond those bounds. If no
    /// replica fits that way, one may still fit the emptiest node.
    fn by_free_room(&self, request: &Resources) -> i64 {
        let per_node = |model, offer: &dyn Fn(&ResourceRange) -> i64| {
            let bounded = |name: &str| range(model, name).filter(|_| is_node_resource(name));
            fitting(request, PODS_PER_NODE, |name| bounded(name).map(offer))
        };
        let by_shares = self.sum(|model| per_node(model, &|range| self.usual_offer(range)));
        let may_take_one = |(model, _): &(&'a ResourceModel, i64)| {
            // A node with all this free would be in a higher grade.
            let is_outgrown =
                model.ranges.iter().all(|range| request.get(&range.name) >= range.max);
            !is_outgrown && per_node(model, &|range| self.best_offer(range)) > 0
        };
        if by_shares > 0 { by_shares } else { self.grades.iter().any(may_take_one).into() }
    }

    fn usual_offer(&self, ResourceRange { name, min, .. }: &ResourceRange) -> i64 {
        count(name, *min).saturating_add(self.surplus(name) / self.total)
    }

    /// The most that one node of a grade could have free: its lower bound and the cluster's whole
    /// surplus, but no more than its size. That is the mean size, unless its grade shows it to be
    /// larger.
    fn best_offer(&self, ResourceRange { name, min, max }: &ResourceRange) -> i64 {
        let mean_size = count(name, self.room.summary.allocatable.get(name)) / self.total;
        let size = if count(name, *min) > mean_size { count(name, *max) } else { mean_size };
        count(name, *min).saturating_add(self.surplus(name)).min(size)
    }

    /// What is free beyond the lower bounds of all nodes.
    fn surplus(&self, name: &str) -> i64 {
        let bounds = self.sum(|model| range(model, name).map_or(0, |range| count(name, range.min)));
        count(name, self.room.unused(name)).saturating_sub(bounds).max(0)
    }

    fn sum(&self, per_node: impl Fn(&'a ResourceModel) -> i64) -> i64 {
        let per_grade =
            self.grades.iter().map(|(model, nodes)| per_node(model).saturating_mul(*nodes));
        per_grade.fold(0, i64::saturating_add)
    }
}

fn range<'a>(model: &'a ResourceModel, name: &str) -> Option<&'a ResourceRange> {
    model.ranges.iter().rfind(|range| range.name == name)
}

/// An amount in the steps that the kube-scheduler counts it in.
fn count(name: &str, amount: Quantity) -> i64 {
    if name == "cpu" { amount.millis() } else { amount.units() }
}

/// How many times `request` fits, up to `most`. A resource whose offer is `None` sets no bound.
fn fitting(request: &Resources, most: i64, offer: impl Fn(&str) -> Option<i64>) -> i64 {
    (request.iter())
        .filter(|(_, needed)| *needed > Quantity::ZERO)
        .filter_map(|(name, needed)| Some(offer(name)?.max(0) / count(name, needed)))
        .fold(most, i64::min)
}

/// Whether the kube-scheduler counts the resource when it fits a pod on a node.
fn is_node_resource(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage")
        || name.starts_with("hugepages-")
        || name.starts_with("attachable-volumes-")
        || (name.contains('/') && !name.starts_with("requests."))
}
