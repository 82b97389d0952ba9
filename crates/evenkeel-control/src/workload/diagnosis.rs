//! Asking a member why its replicas do not come up. Only a move that is stuck costs these reads.

use std::time::Duration;

use evenkeel_api::Work;
use evenkeel_core::manifest::Identity;
use evenkeel_core::moves;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use serde::Deserialize;

use crate::execution;
use crate::hub::Hub;

const ANSWER_WITHIN: Duration = Duration::from_secs(3);
const MOST_PODS_READ: u32 = 100;

pub(super) async fn members_reason(hub: &Hub, cluster: &str, work: &Work) -> Option<String> {
    let asked = async {
        let object = execution::look(hub, work).await.ok()??;
        if let Some(reason) = moves::workload_trouble(&object) {
            return Some(reason);
        }
        let selector = LabelSelector::deserialize(object.pointer("/spec/selector")?).ok()?;
        let query =
            ListParams::default().labels_from(&selector.try_into().ok()?).limit(MOST_PODS_READ);
        let client = hub.fleet.connection(cluster)?.kube();
        let pods = kube::Api::<Pod>::namespaced(client, Identity::of(&object).namespace);
        moves::pod_trouble(&pods.list(&query).await.ok()?.items)
    };
    tokio::time::timeout(ANSWER_WITHIN, asked).await.ok()?
}
