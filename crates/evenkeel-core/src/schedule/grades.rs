//! Room by resource models: Karmada's way to tell of single nodes, and all that its agent reports.

use evenkeel_api::{Cluster, Quantity, ResourceModel, ResourceRange, ResourceSummary, Resources};

use crate::cluster::count;

const PODS_PER_NODE: i64 = 110;

/// How many nodes are in each grade.
pub(super) struct Grades<'a> {
    summary: &'a ResourceSummary,
    grades: Vec<(&'a ResourceModel, i64)>,
    /// The number of all nodes, including those that are too full to have a grade.
    total: i64,
}

impl<'a> Grades<'a> {
    /// `None` without a usable count of nodes.
    pub(super) fn of(cluster: &'a Cluster, summary: &'a ResourceSummary) -> Option<Self> {
        let models = &cluster.spec.resource_models;
        let counts = &summary.allocatable_modelings;
        if models.is_empty() || counts.is_empty() || counts.iter().any(|nodes| nodes.count < 0) {
            return None;
        }
        let grades = counts.iter().filter(|nodes| nodes.count > 0).filter_map(|nodes| {
            Some((models.iter().rfind(|model| model.grade == nodes.grade)?, nodes.count.into()))
        });
        let graded: i64 = counts.iter().map(|nodes| i64::from(nodes.count)).sum();
        let listed = cluster.status.node_summary.as_ref().map_or(0, |nodes| nodes.total_num);
        Some(Self { summary, grades: grades.collect(), total: graded.max(listed.into()).max(1) })
    }

    /// Karmada's count, in which a node offers its grade's lower bounds: in the first grade, nothing.
    pub(super) fn by_lower_bounds(&self, request: &Resources) -> i64 {
        self.sum(|model| {
            fitting(request, PODS_PER_NODE, |name| {
                let least = range(model, name).map_or(0, |range| count(name, range.min));
                is_node_resource(name).then_some(least)
            })
        })
    }

    /// A node also offers an equal part of what the cluster has free beyond those bounds. If no
    /// replica fits that way, one may still fit the emptiest node.
    pub(super) fn by_free_room(&self, request: &Resources) -> i64 {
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
        let mean_size = count(name, self.summary.allocatable.get(name)) / self.total;
        let size = if count(name, *min) > mean_size { count(name, *max) } else { mean_size };
        count(name, *min).saturating_add(self.surplus(name)).min(size)
    }

    /// What is free beyond the lower bounds of all nodes.
    fn surplus(&self, name: &str) -> i64 {
        let bounds = self.sum(|model| range(model, name).map_or(0, |range| count(name, range.min)));
        let unused = self.summary.allocatable.get(name) - self.summary.allocated.get(name);
        count(name, unused).saturating_sub(bounds).max(0)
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

/// How many times `request` fits, up to `most`. A resource whose offer is `None` sets no bound.
pub(super) fn fitting(request: &Resources, most: i64, offer: impl Fn(&str) -> Option<i64>) -> i64 {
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
