//! Figures in the forms of the metrics APIs.

use evenkeel_api::Quantity;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::figures::Figures;
use super::{CUSTOM, EXTERNAL, RESOURCE};

pub(super) struct MetricsApi {
    pub(super) group: &'static str,
    pub(super) version: &'static str,
    /// Clients take an API with no resource for a broken one.
    resource: &'static str,
    kind: &'static str,
}

const PODS: MetricsApi =
    MetricsApi { group: RESOURCE, version: "v1beta1", resource: "pods", kind: "PodMetrics" };
const CUSTOMS: MetricsApi =
    MetricsApi { group: CUSTOM, version: "v1beta2", resource: "metrics", kind: "MetricValueList" };
const EXTERNALS: MetricsApi = MetricsApi {
    group: EXTERNAL,
    version: "v1beta1",
    resource: "externalmetrics",
    kind: "ExternalMetricValueList",
};
pub(super) const APIS: [MetricsApi; 3] = [PODS, CUSTOMS, EXTERNALS];

impl MetricsApi {
    fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    fn list(&self, kind: &str, items: impl IntoIterator<Item = Value>) -> Value {
        json!({"apiVersion": self.api_version(), "kind": kind, "metadata": {}, "items": Value::from_iter(items)})
    }
}

pub(super) fn discovery(group: &str, version: &str) -> Option<Value> {
    let api = APIS.into_iter().find(|api| (api.group, api.version) == (group, version))?;
    let verbs: &[&str] = if group == RESOURCE { &["get", "list"] } else { &["get"] };
    let resource = json!({
        "name": api.resource, "singularName": "", "kind": api.kind, "namespaced": true, "verbs": verbs,
    });
    Some(json!({
        "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api.api_version(), "resources": [resource],
    }))
}

pub(super) fn status(code: StatusCode, message: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure", "code": code.as_u16(),
        "reason": code.canonical_reason().unwrap_or_default().replace(' ', ""), "message": message,
    })
}

/// The first container uses it all.
pub(super) fn pod(pod: &Pod, figures: &Figures) -> Value {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).enumerate();
    let containers = containers.map(|(index, container)| {
        let used = ["cpu", "memory"]
            .into_iter()
            .filter_map(|name| Some((name, json!(figures.get(name)?.scaled((index == 0).into())))));
        json!({"name": container.name, "usage": Value::from_iter(used)})
    });
    let metadata = &pod.metadata;
    json!({
        "apiVersion": PODS.api_version(),
        "kind": PODS.kind,
        "metadata": {"namespace": metadata.namespace, "name": metadata.name, "labels": metadata.labels},
        "timestamp": now(),
        "window": "1s",
        "containers": Value::from_iter(containers),
    })
}

pub(super) fn pod_list<'a>(pods: impl Iterator<Item = (&'a Pod, Figures)>) -> Value {
    PODS.list("PodMetricsList", pods.map(|(it, figures)| pod(it, &figures)))
}

pub(super) fn of_pods<'a>(metric: &str, pods: impl Iterator<Item = (&'a Pod, Figures)>) -> Value {
    let items = pods.filter_map(|(Pod { metadata, .. }, figures)| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "namespace": metadata.namespace, "name": metadata.name});
        Some(custom(metric, pod, *figures.get(metric)?))
    });
    CUSTOMS.list(CUSTOMS.kind, items)
}

pub(super) fn of_object(metric: &str, name: &str, value: Quantity) -> Value {
    CUSTOMS.list(CUSTOMS.kind, [custom(metric, json!({"name": name}), value)])
}

pub(super) fn external(metric: &str, value: Quantity) -> Value {
    let item =
        json!({"metricName": metric, "metricLabels": {}, "timestamp": now(), "value": value});
    EXTERNALS.list(EXTERNALS.kind, [item])
}

fn custom(metric: &str, object: Value, value: Quantity) -> Value {
    json!({"describedObject": object, "metric": {"name": metric}, "timestamp": now(), "value": value})
}

fn now() -> Timestamp {
    evenkeel_api::condition::whole_seconds(Timestamp::now())
}
