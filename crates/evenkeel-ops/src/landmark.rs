//! Telling one cluster from another.

use evenkeel_api::ObjectKey;
use evenkeel_runtime::{Client, Error, Remote};
use k8s_openapi::api::core::v1::Namespace;

/// The namespace that lasts as long as its cluster does.
pub(crate) const LANDMARK: &str = "kube-system";

/// The landmark's UID.
pub(crate) async fn cluster_id(server: &Client) -> Result<Option<String>, Error> {
    let namespaces = Remote::cluster_scoped::<Namespace>(server);
    let landmark: Option<Namespace> = namespaces.read(&ObjectKey::cluster_scoped(LANDMARK)).await?;
    Ok(landmark.and_then(|namespace| namespace.metadata.uid))
}
