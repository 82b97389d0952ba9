//! Telling one cluster from another.

use evenkeel_api::ObjectKey;
use k8s_openapi::api::core::v1::Namespace;

use crate::{Client, Error, Remote};

/// The namespace that lasts as long as its cluster does.
pub const LANDMARK: &str = "kube-system";

/// The landmark's UID.
pub async fn cluster_id(server: &Client) -> Result<Option<String>, Error> {
    let namespaces = Remote::cluster_scoped::<Namespace>(server);
    let landmark: Option<Namespace> = namespaces.read(&ObjectKey::cluster_scoped(LANDMARK)).await?;
    Ok(landmark.and_then(|namespace| namespace.metadata.uid))
}
