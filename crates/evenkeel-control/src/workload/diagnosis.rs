//! Asking a member why its replicas do not come up. Only a copy that is stuck costs these reads.

use std::time::Duration;

use evenkeel_api::Work;
use evenkeel_core::manifest::Identity;
use evenkeel_core::moves;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use serde::Deserialize;
use tokio::time::timeout;

use crate::execution;
use crate::hub::Hub;

const ANSWER_WITHIN: Duration = Duration::from_secs(3);
const MOST_PODS_READ: u32 = 500;

pub(super) async fn members_reason(hub: &Hub, cluster: &str, work: &Work) -> Option<String> {
    let object = timeout(ANSWER_WITHIN, execution::look(hub, work)).await.ok()?.ok()??;
    match moves::workload_trouble(&object) {
        Some(reason) => Some(reason),
        None => moves::pod_trouble(&pods(hub, cluster, work).await?),
    }
}

/// The pods that the Work's selector names.
pub(super) async fn pods(hub: &Hub, cluster: &str, work: &Work) -> Option<Vec<Pod>> {
    let manifest = work.spec.workload.manifests.first()?;
    let selector = LabelSelector::deserialize(manifest.pointer("/spec/selector")?).ok()?;
    let selector = kube::core::Selector::try_from(selector).ok().filter(|it| !it.selects_all())?;
    let query = ListParams::default().labels_from(&selector).limit(MOST_PODS_READ);
    let client = hub.fleet.connection(cluster)?.kube();
    let pods = kube::Api::<Pod>::namespaced(client, Identity::of(manifest).namespace);
    Some(timeout(ANSWER_WITHIN, pods.list(&query)).await.ok()?.ok()?.items)
}
