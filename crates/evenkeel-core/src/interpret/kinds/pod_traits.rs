//! What decides where a pod fits, besides its requests, selectors and tolerations.

use evenkeel_api::{LabelSelector, Resources};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::pod_template;
use crate::object::manifest::at;
use crate::object::select::labels_match;

const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodTraits {
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub limits: Resources,
    /// No two of the workload's pods can share a node.
    #[serde(rename = "onePerNode", skip_serializing_if = "std::ops::Not::not")]
    pub is_one_per_node: bool,
    #[serde(rename = "deadline", skip_serializing_if = "std::ops::Not::not")]
    pub has_deadline: bool,
    /// An operator makes the pods, from no template that the hub can read.
    #[serde(rename = "unseen", skip_serializing_if = "std::ops::Not::not")]
    pub is_unseen: bool,
}

impl PodTraits {
    /// `pod` has `metadata` and `spec`.
    pub fn of(pod: Option<&Value>, namespace: &str) -> Self {
        let Some(pod) = pod else { return Self { is_unseen: true, ..Self::default() } };
        let spec = &pod["spec"];
        Self {
            limits: pod_template::limits(spec),
            is_one_per_node: shuns_its_like(pod, namespace) || has_host_port(spec),
            has_deadline: spec["activeDeadlineSeconds"].is_number(),
            is_unseen: false,
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Whether a required anti-affinity by node selects the pod itself.
fn shuns_its_like(pod: &Value, namespace: &str) -> bool {
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    items(at(pod, &["spec", "affinity", "podAntiAffinity", required])).any(|term| {
        let labels = Deserialize::deserialize(at(pod, &["metadata", "labels"])).unwrap_or_default();
        let selector = LabelSelector::deserialize(&term["labelSelector"]);
        let is_implied = term["namespaces"].get(0).is_none() && term["namespaceSelector"].is_null();
        let is_everywhere = term["namespaceSelector"].as_object().is_some_and(|it| it.is_empty());
        term["topologyKey"] == HOSTNAME
            && (is_implied || is_everywhere || items(&term["namespaces"]).any(|it| it == namespace))
            && term["mismatchLabelKeys"].get(0).is_none()
            && selector.is_ok_and(|selector| labels_match(&selector, &labels))
    })
}

fn has_host_port(spec: &Value) -> bool {
    let mut ports = items(&spec["containers"]).flat_map(|container| items(&container["ports"]));
    ports.any(|port| spec["hostNetwork"] == true || port["hostPort"].as_i64() > Some(0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shunning(patch: Value) -> Value {
        let mut term =
            json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}});
        json_patch::merge(&mut term, &patch);
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
    }

    #[test]
    fn only_what_keeps_a_workloads_own_pods_apart_makes_it_one_per_node() {
        let listening = |port: Value| json!([{"ports": [port]}]);
        for (spec, expected) in [
            (shunning(json!({})), true),
            (shunning(json!({"namespaces": ["shop"]})), true),
            (shunning(json!({"namespaceSelector": {}})), true),
            (shunning(json!({"namespaces": ["other"]})), false),
            (shunning(json!({"topologyKey": "topology.kubernetes.io/zone"})), false),
            (shunning(json!({"labelSelector": {"matchLabels": {"app": "db"}}})), false),
            (shunning(json!({"labelSelector": null})), false),
            (shunning(json!({"mismatchLabelKeys": ["tenant"]})), false),
            (json!({"containers": listening(json!({"hostPort": 80}))}), true),
            (
                json!({"containers": listening(json!({"containerPort": 80})), "hostNetwork": true}),
                true,
            ),
            (json!({"containers": listening(json!({"containerPort": 80}))}), false),
        ] {
            let pod = json!({"metadata": {"labels": {"app": "web"}}, "spec": spec});
            assert_eq!(PodTraits::of(Some(&pod), "shop").is_one_per_node, expected, "{spec}");
        }
    }
}
