//! The nodes that the simulated kubelet stands for.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, Patch, PatchParams, PostParams};
use serde_json::json;

use crate::error::{Error, Result};

pub(crate) const PER_MEMBER: u64 = 2;
const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";

/// Creates the member's missing nodes. Those that exist keep what the user did to them.
pub(crate) async fn register(
    client: &kube::Client,
    member: &str,
    kubelet: SocketAddr,
) -> Result<()> {
    let nodes = Api::all(client.clone());
    for number in 1..=PER_MEMBER {
        register_one(&nodes, &format!("{member}-node{number}"), kubelet).await.map_err(
            |source| {
                let (cluster, source) = (member.to_owned(), Box::new(source));
                Error::Request { action: "register a node", cluster, source }
            },
        )?;
    }
    Ok(())
}

async fn register_one(nodes: &Api<Node>, name: &str, kubelet: SocketAddr) -> kube::Result<()> {
    let mut node = match nodes.get_opt(name).await? {
        Some(node) => node,
        None => nodes.create(&PostParams::default(), &ready_node(name)?).await?,
    };
    // Admission taints every new node, and no node controller runs here to lift that.
    if let Some(taints) = node.spec.as_mut().and_then(|spec| spec.taints.as_mut()) {
        taints.retain(|taint| taint.key != NOT_READY_TAINT);
        nodes.replace(name, &PostParams::default(), &node).await?;
    }
    if node.status.and_then(|status| status.addresses).is_none() {
        let status = json!({"status": {
            "addresses": [{"type": "InternalIP", "address": kubelet.ip()}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port()}},
        }});
        nodes.patch_status(name, &PatchParams::default(), &Patch::Merge(status)).await?;
    }
    Ok(())
}

fn ready_node(name: &str) -> kube::Result<Node> {
    let room = json!({"cpu": "32", "memory": "128Gi", "ephemeral-storage": "1Ti", "pods": "1000"});
    let now = jiff::Timestamp::now();
    let node = json!({
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"},
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "KubeletReady",
                "message": "the lab's kubelet is simulated: no container runs",
                "lastHeartbeatTime": now,
                "lastTransitionTime": now,
            }],
        },
    });
    serde_json::from_value(node).map_err(kube::Error::SerdeError)
}
