//! The APIServices by which a member's API server sends requests for metrics to the lab.

use std::net::SocketAddr;

use evenkeel_api::ObjectKey;
use evenkeel_runtime::{Client, Error, Remote, ServedKind};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;
use serde_json::json;

use super::replies::APIS;

const NAMESPACE: &str = "kube-system";
/// With the member's name, that of its Service. An API server asks for that name over TLS.
const PREFIX: &str = "lab-metrics-";
/// Changed to have the member try the route at once, and not after its back-off.
const SERVED_SINCE: &str = "evenkeel.io/served-since";

pub(in crate::kubelet) async fn register(
    client: &Client,
    member: &str,
    address: SocketAddr,
) -> Result<(), Error> {
    let name = format!("{PREFIX}{member}");
    let service = json!({"spec": {"type": "ExternalName", "externalName": address.ip()}});
    Remote::namespaced::<Service>(client)
        .ensure(&ObjectKey::new(NAMESPACE, &name), service)
        .await?;
    let kind = ServedKind::new("apiregistration.k8s.io/v1", "APIService", "apiservices", false);
    let routes = Remote::new(client.clone(), kind);
    for api in APIS {
        let route = json!({
            "metadata": {"annotations": {SERVED_SINCE: Timestamp::now()}},
            "spec": {
                "group": api.group,
                "version": api.version,
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
                "insecureSkipTLSVerify": true,
                "service": {"namespace": NAMESPACE, "name": name, "port": address.port()},
            },
        });
        routes
            .ensure(&ObjectKey::cluster_scoped(&format!("{}.{}", api.version, api.group)), route)
            .await?;
    }
    Ok(())
}

pub(super) fn member_of(server: &str) -> Option<&str> {
    server.strip_prefix(PREFIX)?.split('.').next()
}
