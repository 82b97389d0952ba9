//! Whether a server is fit to be a hub.

use std::time::Duration;

use evenkeel_api::{Kind, names};
use evenkeel_runtime::{Client, ObjectKey, Remote, ServedKind};
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use super::Error;
use crate::{adoption, setup};

const CONTROLLER_ACTS_WITHIN: Duration = Duration::from_millis(1500);

/// Fails for a hub that is Karmada's, wholly or in part.
pub async fn refuse_karmada(hub: &Client) -> Result<(), Error> {
    if let Some(note) = adoption::unfinished(hub).await? {
        Err(Error::HandoverUnfinished(note.command()))
    } else if karmada_serves_clusters(hub).await? {
        Err(Error::KarmadaPresent)
    } else {
        Ok(())
    }
}

pub(crate) fn api_services(hub: &Client) -> Remote {
    let kind = ServedKind::new("apiregistration.k8s.io/v1", "APIService", "apiservices", false);
    Remote::new(hub.clone(), kind)
}

/// The key of the APIService that says who serves Clusters.
pub(crate) fn clusters_route() -> ObjectKey {
    ObjectKey::cluster_scoped(&format!("{}.{}", Kind::Cluster.version(), Kind::Cluster.group()))
}

pub(crate) async fn karmada_serves_clusters(hub: &Client) -> Result<bool, evenkeel_runtime::Error> {
    let route: Option<Value> = setup::read(&api_services(hub), &clusters_route()).await?;
    Ok(route.is_some_and(|route| route.pointer("/spec/service/name").is_some()))
}

/// Whether anything acts on a Deployment here. It is asked with one that has no replicas.
pub async fn runs_workloads(hub: &Client) -> Result<bool, evenkeel_runtime::Error> {
    let deployments = setup::namespaced::<Deployment>(hub);
    let key = ObjectKey::new(names::SYSTEM_NAMESPACE, "evenkeel-probe");
    let labels = json!({"evenkeel.io/probe": "true"});
    let pod = json!({
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "none", "image": "never.invalid/none"}]},
    });
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": pod});
    setup::ensure(&deployments, &key, json!({"spec": spec})).await?;
    let observed = |probe: Option<Deployment>| probe?.status?.observed_generation;
    let observed = setup::wait_for(&deployments, &key, CONTROLLER_ACTS_WITHIN, observed).await;
    setup::remove(&deployments, &key).await?;
    Ok(observed?.is_some())
}
