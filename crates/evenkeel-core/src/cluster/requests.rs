//! What a pod asks of its node.

use std::collections::BTreeMap;

use evenkeel_api::{Quantity, Resources};
use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;

use crate::interpret::kinds::pod_template::{containers_total, last_wins};

pub(crate) const PODS: &str = "pods";
/// 64 TiB, or as many cores.
const LARGEST_REQUEST: Quantity = Quantity::from_units(1 << 46);

/// Caps each amount. One absurd request would saturate a sum, and taking it out again would leave
/// that sum wrong.
pub(crate) fn summable(requests: &Resources) -> Resources {
    let capped = |amount: Quantity| amount.clamp(Quantity::ZERO, LARGEST_REQUEST);
    requests.iter().map(|(name, amount)| (name, capped(amount))).collect()
}

/// An amount in the steps that the kube-scheduler counts it in.
pub(crate) fn count(resource: &str, amount: Quantity) -> i64 {
    if resource == "cpu" { amount.millis() } else { amount.units() }
}

/// A pod's effective requests, as kube-scheduler counts them, without zeros.
///
/// A limit stands in for a missing request.
pub(crate) fn pod_requests(pod: &PodSpec) -> Resources {
    let inits = pod.init_containers.iter().flatten();
    let running = containers_total(
        inits.map(|init| (container_requests(init), init.restart_policy.as_deref())),
        pod.containers.iter().map(container_requests),
    );
    let whole_pod = pod.resources.as_ref();
    let limits = amounts(whole_pod.and_then(|pod| pod.limits.as_ref()));
    let requests = amounts(whole_pod.and_then(|pod| pod.requests.as_ref()));
    let mut total = last_wins([&limits, &running, &requests]);
    total.add(&amounts(pod.overhead.as_ref()));
    total.remove_zeros();
    total
}

fn container_requests(container: &Container) -> Resources {
    let Some(resources) = &container.resources else { return Resources::default() };
    last_wins([&amounts(resources.limits.as_ref()), &amounts(resources.requests.as_ref())])
}

/// An API server stores only valid quantities; any other counts as not given.
fn amounts(list: Option<&BTreeMap<String, QuantityText>>) -> Resources {
    let given = list.into_iter().flatten();
    given.filter_map(|(name, text)| Some((name, text.0.parse().ok()?))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::interpret::kinds::pod_template;

    fn asks(cpu: &str) -> Value {
        json!({"name": "c", "resources": {"requests": {"cpu": cpu}}})
    }

    fn sidecar(cpu: &str) -> Value {
        json!({"name": "s", "restartPolicy": "Always", "resources": {"requests": {"cpu": cpu}}})
    }

    #[test]
    fn requests_are_counted_as_kubernetes_counts_them() {
        let limited = json!({"name": "c", "resources":
            {"requests": {"cpu": "1"}, "limits": {"cpu": "4", "memory": "1Gi"}}});
        for (what, pod, expected) in [
            ("nothing", json!({"containers": [{"name": "c"}, asks("0")]}), json!({})),
            ("a sum", json!({"containers": [asks("1"), asks("500m")]}), json!({"cpu": "1500m"})),
            ("limits", json!({"containers": [limited]}), json!({"cpu": "1", "memory": "1Gi"})),
            (
                "the largest init container",
                json!({"containers": [asks("1")], "initContainers": [asks("3"), asks("2")]}),
                json!({"cpu": "3"}),
            ),
            (
                "a sidecar beside the containers",
                json!({"containers": [asks("2")], "initContainers": [asks("2"), sidecar("1")]}),
                json!({"cpu": "3"}),
            ),
            (
                "a sidecar beside a later init container",
                json!({"containers": [asks("1")], "initContainers": [sidecar("1"), asks("4")]}),
                json!({"cpu": "5"}),
            ),
            (
                "the whole pod's request, and overhead",
                json!({"containers": [limited], "resources": {"requests": {"cpu": "2"}},
                       "overhead": {"cpu": "250m"}}),
                json!({"cpu": "2250m", "memory": "1Gi"}),
            ),
            (
                "the whole pod's limit, where no container asks",
                json!({"containers": [asks("1")],
                       "resources": {"limits": {"cpu": "8", "memory": "2Gi"}}}),
                json!({"cpu": "1", "memory": "2Gi"}),
            ),
        ] {
            let of_template = pod_template::requirements(&pod).unwrap_or_default().resource_request;
            assert_eq!(json!(of_template), expected, "{what}, in a template");
            assert_eq!(json!(pod_requests(&from_value(pod).unwrap())), expected, "{what}");
        }
    }
}
