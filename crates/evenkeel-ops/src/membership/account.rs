//! The service account that the hub acts as in a member.

use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_api::names::CLUSTER_NAMESPACE;
use evenkeel_runtime::{Client, Remote};
use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use serde_json::{Value, json};

use super::Error;
use crate::install::roles::rule;

const MEMBER_ACTS_WITHIN: Duration = Duration::from_secs(30);

pub(super) struct Account<'a> {
    member: &'a Client,
    /// Of the service account, and of the Secret with its token.
    key: ObjectKey,
    /// Of the ClusterRole, and of its binding.
    role: ObjectKey,
    namespace: ObjectKey,
}

impl<'a> Account<'a> {
    pub(super) fn new(member: &'a Client, cluster: &str) -> Self {
        let name = format!("karmada-{cluster}");
        Self {
            member,
            key: ObjectKey::new(CLUSTER_NAMESPACE, &name),
            role: ObjectKey::cluster_scoped(&format!("karmada-controller-manager:{name}")),
            namespace: ObjectKey::cluster_scoped(CLUSTER_NAMESPACE),
        }
    }

    /// Makes whatever is missing, and returns the account's token.
    pub(super) async fn grant(&self) -> Result<String, Error> {
        await_namespace(self.member).await?;
        self.create().await.map_err(Error::Member)?;

        let token = |secret: Option<Secret>| {
            String::from_utf8(secret?.data?.remove("token")?.0).ok().filter(|text| !text.is_empty())
        };
        Remote::namespaced::<Secret>(self.member)
            .wait_for(&self.key, MEMBER_ACTS_WITHIN, token)
            .await
            .map_err(Error::Member)?
            .ok_or_else(|| Error::NoToken(self.key.clone()))
    }

    async fn create(&self) -> Result<(), evenkeel_runtime::Error> {
        let (member, name) = (self.member, self.key.name.as_str());
        Remote::cluster_scoped::<Namespace>(member).ensure(&self.namespace, json!({})).await?;
        Remote::namespaced::<ServiceAccount>(member).ensure(&self.key, json!({})).await?;
        let role = json!({"rules": everything()});
        Remote::cluster_scoped::<ClusterRole>(member).ensure(&self.role, role).await?;
        let binding = json!({
            "roleRef": {
                "apiGroup": "rbac.authorization.k8s.io",
                "kind": "ClusterRole",
                "name": self.role.name.as_str(),
            },
            "subjects": [{"kind": "ServiceAccount", "namespace": CLUSTER_NAMESPACE, "name": name}],
        });
        Remote::cluster_scoped::<ClusterRoleBinding>(member).ensure(&self.role, binding).await?;
        let token = json!({
            "metadata": {"annotations": {"kubernetes.io/service-account.name": name}},
            "type": "kubernetes.io/service-account-token",
        });
        Remote::namespaced::<Secret>(member).ensure(&self.key, token).await.map(drop)
    }

    pub(super) async fn revoke(&self) -> Result<(), evenkeel_runtime::Error> {
        let (member, secrets) = (self.member, Remote::namespaced::<Secret>(self.member));
        Remote::cluster_scoped::<ClusterRoleBinding>(member).remove(&self.role).await?;
        Remote::cluster_scoped::<ClusterRole>(member).remove(&self.role).await?;
        secrets.remove(&self.key).await?;
        Remote::namespaced::<ServiceAccount>(member).remove(&self.key).await?;
        // Another hub may keep its token there.
        if secrets.list(CLUSTER_NAMESPACE).await?.is_empty() {
            Remote::cluster_scoped::<Namespace>(member).remove(&self.namespace).await?;
        }
        Ok(())
    }
}

/// An unjoin just before may have left the member's namespace terminating.
pub(super) async fn await_namespace(member: &Client) -> Result<(), Error> {
    let usable = |found: Option<Namespace>| {
        found.is_none_or(|found| found.metadata.deletion_timestamp.is_none()).then_some(())
    };
    let key = ObjectKey::cluster_scoped(CLUSTER_NAMESPACE);
    let waited = Remote::cluster_scoped::<Namespace>(member)
        .wait_for(&key, MEMBER_ACTS_WITHIN, usable)
        .await;
    waited.map_err(Error::Member)?.ok_or(Error::NamespaceLeaving(CLUSTER_NAMESPACE))
}

/// Any kind can be propagated.
pub(super) fn everything() -> Value {
    json!([rule("*", &["*"], &["*"]), {"nonResourceURLs": ["*"], "verbs": ["get"]}])
}
