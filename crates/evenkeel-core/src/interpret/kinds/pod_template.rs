//! What one replica of a pod template needs.

use evenkeel_api::{NodeClaim, ReplicaRequirements, Resources};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::object::manifest::at;

/// The pod spec of a workload that has a `spec.template`.
pub(super) fn spec(workload: &Value) -> &Value {
    at(workload, &["spec", "template", "spec"])
}

pub(super) fn requirements(pod: &Value) -> Option<ReplicaRequirements> {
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
    Some(requirements).filter(|requirements| *requirements != ReplicaRequirements::default())
}

/// As Karmada counts them, so that an adopted binding stays as it is: a sidecar is an init container
/// like any other.
fn requests(pod: &Value) -> Resources {
    let each = |field: &str| pod[field].as_array().into_iter().flatten().map(container_requests);
    let mut total = Resources::default();
    each("containers").for_each(|requests| total.add(&requests));
    each("initContainers").for_each(|requests| total.max(&requests));
    total.add(&read(&pod["overhead"]));
    total.remove_zeros();
    total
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
