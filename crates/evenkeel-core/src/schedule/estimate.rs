//! How many more replicas a cluster has room for.

use evenkeel_api::{Cluster, Quantity, ResourceModel, ResourceSummary, Resources};

use super::{Rules, Workload, name_of};

/// No workload has more replicas, and the bound keeps sums of estimates from overflowing.
pub(super) const UNLIMITED: i64 = i32::MAX as i64;
const PODS_PER_NODE: i64 = 110;

pub(super) fn free(workload: &Workload, cluster: &Cluster) -> i64 {
    if workload.replicas == 0 && workload.spec.components.is_empty() {
        return UNLIMITED;
    }
    let Some(summary) = &cluster.status.resource_summary else { return 0 };
    let reserved = match workload.rules {
        Rules::Karmada => None,
        Rules::Safeguarded { reserved } => reserved.get(name_of(cluster)),
    };
    let left = |name: &str| {
        let promised = reserved.map(|reserved| reserved.get(name)).unwrap_or_default();
        summary.allocatable.get(name)
            - summary.allocated.get(name)
            - summary.allocating.get(name)
            - promised
    };
    let pods = left("pods").units().clamp(0, UNLIMITED);
    let Some(requirements) = &workload.spec.replica_requirements else { return pods };
    let request = &requirements.resource_request;

    let by_summary = fitting(request, pods, |name| Some(left(name)));
    match (by_models(workload, &cluster.spec.resource_models, summary, request), workload.rules) {
        (None, _) => by_summary,
        (Some(by_models), Rules::Karmada) => by_models.min(pods),
        // Only the summary knows of reservations, and of resources that the grades lack.
        (Some(by_models), Rules::Safeguarded { .. }) => by_models.min(by_summary),
    }
}

/// Takes each node to offer the lower bounds of its grade. `None` without a usable count of nodes.
fn by_models(
    workload: &Workload,
    models: &[ResourceModel],
    summary: &ResourceSummary,
    request: &Resources,
) -> Option<i64> {
    let grades = &summary.allocatable_modelings;
    if models.is_empty() || grades.is_empty() || grades.iter().any(|nodes| nodes.count < 0) {
        return None;
    }
    let unlisted = if workload.is_safeguarded() { None } else { Some(Quantity::ZERO) };
    let per_node = |model: &ResourceModel| {
        fitting(request, PODS_PER_NODE, |name| {
            let range = model.ranges.iter().rfind(|range| range.name == name);
            range.map(|range| range.min).or(unlisted).filter(|_| is_node_resource(name))
        })
    };
    let per_grade = grades.iter().filter(|nodes| nodes.count > 0).filter_map(|nodes| {
        let model = models.iter().rfind(|model| model.grade == nodes.grade)?;
        Some(per_node(model) * i64::from(nodes.count))
    });
    Some(per_grade.fold(0, i64::saturating_add))
}

/// How many times `request` fits, up to `most`. A resource whose offer is `None` sets no bound.
fn fitting(request: &Resources, most: i64, offer: impl Fn(&str) -> Option<Quantity>) -> i64 {
    (request.iter())
        .filter(|(_, needed)| *needed > Quantity::ZERO)
        .filter_map(|(name, needed)| {
            let count = if name == "cpu" { Quantity::millis } else { Quantity::units };
            Some(count(offer(name)?).max(0) / count(needed))
        })
        .fold(most, i64::min)
}

/// Whether the kube-scheduler counts the resource when it fits a pod on a node.
fn is_node_resource(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage")
        || name.starts_with("hugepages-")
        || name.starts_with("attachable-volumes-")
        || (name.contains('/') && !name.starts_with("requests."))
}
