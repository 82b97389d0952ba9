//! What runs the agent in a member.

use evenkeel_api::ObjectKey;
use evenkeel_api::keys::label;
use evenkeel_api::names::{self, CLUSTER_NAMESPACE};
use evenkeel_core::object::secrecy;
use evenkeel_member::hub::invitation::Invitation;
use evenkeel_runtime::{Client, Error, Remote, ServedKind};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::install::roles::RBAC;
use crate::membership::account::everything;

/// In the order in which they are to be applied.
fn objects(cluster: &str) -> [(ServedKind, String); 6] {
    let (agent, rbac) = (names::agent(cluster), format!("{RBAC}/v1"));
    [
        (ServedKind::new("v1", "Namespace", "namespaces", false), CLUSTER_NAMESPACE.into()),
        (ServedKind::new("v1", "ServiceAccount", "serviceaccounts", true), agent.clone()),
        (ServedKind::new(&rbac, "ClusterRole", "clusterroles", false), agent.clone()),
        (ServedKind::new(&rbac, "ClusterRoleBinding", "clusterrolebindings", false), agent.clone()),
        (ServedKind::new("v1", "Secret", "secrets", true), names::invitation(cluster)),
        (ServedKind::new("apps/v1", "Deployment", "deployments", true), agent),
    ]
}

pub struct Manifests {
    cluster: String,
    pub objects: Vec<Value>,
}

impl Manifests {
    pub(super) fn new(cluster: &str, image: &str, invitation: &Invitation) -> Self {
        let agent = names::agent(cluster);
        let bodies = [
            json!({}),
            json!({}),
            json!({"rules": everything()}),
            json!({
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": agent},
                "subjects": [{"kind": "ServiceAccount", "namespace": CLUSTER_NAMESPACE, "name": agent}],
            }),
            json!({"data": invitation.data()}),
            json!({"spec": deployment(cluster, image)}),
        ];
        let whole = |((kind, name), body): ((ServedKind, String), Value)| {
            let metadata = json!({"name": name, "labels": {label::SYSTEM: "true"}});
            let mut object = json!({"apiVersion": kind.resource.api_version, "kind": kind.resource.kind, "metadata": metadata});
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"namespace": kind.namespaced.then_some(CLUSTER_NAMESPACE)}}),
            );
            json_patch::merge(&mut object, &body);
            object
        };
        Self {
            cluster: cluster.into(),
            objects: objects(cluster).into_iter().zip(bodies).map(whole).collect(),
        }
    }

    pub(super) async fn apply(&self, member: &Client) -> Result<(), Error> {
        for ((kind, name), object) in objects(&self.cluster).into_iter().zip(&self.objects) {
            let key = kind.key(CLUSTER_NAMESPACE, &name);
            let applied = Remote::new(member.clone(), kind).ensure(&key, object.clone()).await;
            applied.map_err(|error| error.reworded(secrecy::hide([object])))?;
        }
        Ok(())
    }
}

/// All but the namespace, which others may use.
pub(in crate::membership) async fn remove(member: &Client, cluster: &str) -> Result<(), Error> {
    for (kind, name) in objects(cluster).into_iter().skip(1).rev() {
        let key = kind.key(CLUSTER_NAMESPACE, &name);
        Remote::new(member.clone(), kind).remove(&key).await?;
    }
    Remote::namespaced::<Secret>(member)
        .remove(&ObjectKey::new(CLUSTER_NAMESPACE, &names::agent(cluster)))
        .await
}

fn deployment(cluster: &str, image: &str) -> Value {
    let labels =
        json!({"app.kubernetes.io/name": "evenkeel-agent", "app.kubernetes.io/instance": cluster});
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": "health"}, "timeoutSeconds": 5, "failureThreshold": 6});
    let briefly = |taint: &str| json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 20});
    let container = json!({
        "name": "agent",
        "image": image,
        "args": ["agent", format!("--cluster-name={cluster}"), "--health-probe-bind-address=:10357", "--metrics-bind-address=:8080"],
        "ports": [{"name": "health", "containerPort": 10357}, {"name": "metrics", "containerPort": 8080}],
        "readinessProbe": probe("/readyz"),
        "livenessProbe": probe("/healthz"),
        "resources": {"requests": {"cpu": "20m", "memory": "32Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    json!({
        "selector": {"matchLabels": labels},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        "template": {
            // A new pod spends the new join token, which nobody else can then use.
            "metadata": {"labels": labels, "annotations": {"evenkeel.io/invited-at": Timestamp::now()}},
            "spec": {
                "serviceAccountName": names::agent(cluster),
                "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [container],
                // The default of five minutes would have the hub fail a healthy member over.
                "tolerations": (["not-ready", "unreachable"].map(briefly)),
            },
        },
    })
}
