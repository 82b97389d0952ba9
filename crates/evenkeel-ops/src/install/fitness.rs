//! Whether a server is fit to be a hub.

use std::time::Duration;

use evenkeel_api::{ObjectKey, names};
use evenkeel_runtime::{Client, Remote};
use evenkeel_server::proxy::route::Server;
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::json;

use super::Error;
use crate::handover_note;

const CONTROLLER_ACTS_WITHIN: Duration = Duration::from_millis(1500);

/// Fails for a hub that is Karmada's, wholly or in part.
pub async fn refuse_karmada(hub: &Client) -> Result<(), Error> {
    if let Some(note) = handover_note::unfinished(hub).await? {
        Err(Error::HandoverUnfinished(note.command()))
    } else if karmada_serves_clusters(hub).await? {
        Err(Error::KarmadaPresent)
    } else {
        Ok(())
    }
}

pub(crate) async fn karmada_serves_clusters(hub: &Client) -> Result<bool, evenkeel_runtime::Error> {
    Ok(Server::on(hub).await? == Server::Karmada)
}

/// Whether a controller here acts on Deployments, which none may on a hub. It is tested with a
/// Deployment that has no replicas.
pub async fn runs_workloads(hub: &Client) -> Result<bool, evenkeel_runtime::Error> {
    let deployments = Remote::namespaced::<Deployment>(hub);
    let key = ObjectKey::new(names::SYSTEM_NAMESPACE, "evenkeel-probe");
    let labels = json!({"evenkeel.io/probe": "true"});
    let pod = json!({
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "none", "image": "never.invalid/none"}]},
    });
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": pod});
    deployments.ensure(&key, json!({"spec": spec})).await?;
    let observed = |probe: Option<Deployment>| probe?.status?.observed_generation;
    let observed = deployments.wait_for(&key, CONTROLLER_ACTS_WITHIN, observed).await;
    deployments.remove(&key).await?;
    Ok(observed?.is_some())
}
