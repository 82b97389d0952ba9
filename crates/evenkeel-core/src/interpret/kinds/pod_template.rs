//! What one replica of a pod template needs.

use evenkeel_api::{NodeClaim, ReplicaRequirements, Resources};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::object::manifest::at;

/// The pod spec of a workload that has a `spec.template`.
pub(super) fn spec(workload: &Value) -> &Value {
    at(workload, &["spec", "template", "spec"])
}

pub(crate) fn requirements(pod: &Value) -> Option<ReplicaRequirements> {
    let required =
        at(pod, &["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"]);
    let claim = NodeClaim {
        hard_node_affinity: read(required),
        node_selector: read(&pod["nodeSelector"]),
        tolerations: read(&pod["tolerations"]),
    };
    let requirements = ReplicaRequirements {
        node_claim: Some(claim).filter(|claim| *claim != NodeClaim::default()),
        resource_request: requests(pod),
        ..Default::default()
    };
    let priority_class_name = read(&pod["priorityClassName"]);
    (requirements != ReplicaRequirements::default())
        .then_some(ReplicaRequirements { priority_class_name, ..requirements })
}

pub(crate) fn requests(pod: &Value) -> Resources {
    total(pod, [&own_limits(pod), &containers(pod, container_requests), &own_requests(pod)])
}

/// A request stands in for a missing limit.
pub(crate) fn limits_or_requests(pod: &Value) -> Resources {
    let amounts = |part: &Value| last_wins([&own_requests(part), &own_limits(part)]);
    total(pod, [&containers(pod, amounts), &amounts(pod)])
}

pub(super) fn limits(pod: &Value) -> Resources {
    total(pod, [&containers(pod, own_limits), &own_limits(pod)])
}

/// Of each resource, the amount in the last list that has it, and the pod's overhead.
fn total<const N: usize>(pod: &Value, lists: [&Resources; N]) -> Resources {
    let mut total = last_wins(lists);
    total.add(&read(&pod["overhead"]));
    total.remove_zeros();
    total
}

fn containers(pod: &Value, amounts: fn(&Value) -> Resources) -> Resources {
    let each = |field: &str| pod[field].as_array().into_iter().flatten();
    containers_total(
        each("initContainers").map(|init| (amounts(init), init["restartPolicy"].as_str())),
        each("containers").map(amounts),
    )
}

/// The most that a pod's containers take at one time. Each init container comes with its restart
/// policy.
pub(crate) fn containers_total<'a>(
    inits: impl Iterator<Item = (Resources, Option<&'a str>)>,
    containers: impl Iterator<Item = Resources>,
) -> Resources {
    let (mut running, mut init_peak) = (Resources::default(), Resources::default());
    for (mut amounts, restart_policy) in inits {
        amounts.add(&running);
        // A sidecar keeps running, beside each later container.
        if restart_policy == Some("Always") { running = amounts } else { init_peak.max(&amounts) }
    }
    containers.for_each(|amounts| running.add(&amounts));
    running.max(&init_peak);
    running
}

pub(crate) fn last_wins<const N: usize>(lists: [&Resources; N]) -> Resources {
    let mut merged = Resources::default();
    for (name, amount) in lists.into_iter().flat_map(Resources::iter) {
        merged.insert(name, amount);
    }
    merged
}

/// A limit stands in for a missing request, as it will when the member creates the pod.
fn container_requests(container: &Value) -> Resources {
    last_wins([&own_limits(container), &own_requests(container)])
}

/// Of a container, or of the pod as a whole.
fn own_limits(part: &Value) -> Resources {
    read(at(part, &["resources", "limits"]))
}

fn own_requests(part: &Value) -> Resources {
    read(at(part, &["resources", "requests"]))
}

fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}
