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
        resource_request: total(pod, container_requests),
        ..Default::default()
    };
    let priority_class_name = read(&pod["priorityClassName"]);
    (requirements != ReplicaRequirements::default())
        .then_some(ReplicaRequirements { priority_class_name, ..requirements })
}

pub(super) fn limits(pod: &Value) -> Resources {
    total(pod, |part| read(at(part, &["resources", "limits"])))
}

/// As Kubernetes adds up a pod's amounts. `of` reads those of one container, or of the pod itself.
fn total(pod: &Value, of: fn(&Value) -> Resources) -> Resources {
    let each = |field: &str| pod[field].as_array().into_iter().flatten();
    let (mut running, mut init_peak) = (Resources::default(), Resources::default());
    for init in each("initContainers") {
        let mut amounts = of(init);
        amounts.add(&running);
        // A sidecar keeps running, beside each later container.
        if init["restartPolicy"] == "Always" { running = amounts } else { init_peak.max(&amounts) }
    }
    each("containers").for_each(|container| running.add(&of(container)));
    running.max(&init_peak);
    running.max(&of(pod));
    running.add(&read(&pod["overhead"]));
    running.remove_zeros();
    running
}

/// A limit stands in for a missing request, as it will when the member creates the pod.
fn container_requests(container: &Value) -> Resources {
    let [limits, requests]: [Resources; 2] =
        ["limits", "requests"].map(|field| read(at(container, &["resources", field])));
    limits.iter().chain(requests.iter()).collect()
}

fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}
