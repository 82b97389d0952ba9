//! What the Helm chart's hooks do.

use evenkeel_api::ObjectKey;
use evenkeel_runtime::{Client, Remote};
use evenkeel_server::identity::NAME;
use evenkeel_server::registration::{WebhookUrl, configurations};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

pub use super::hub_keys::Files;
use super::{Ensured, Error, InstalledObject};

/// On the Secret for access, once the one for storage exists: the etcd that has the hub's objects.
const ETCD: &str = "evenkeel.io/etcd";
/// Where the chart's etcd keeps them, and so does a snapshot of it.
const OWN_PREFIX: &str = "/registry";

/// A dedicated hub's Secrets in the host cluster.
pub struct HubKeys {
    pub release: String,
    pub access: (ObjectKey, Files),
    pub storage: (ObjectKey, Files),
    pub front_proxy: (ObjectKey, Files),
    /// The count of the chart's etcd members, or the prefix in the user's own etcd.
    pub etcd: String,
}

/// A change that would leave the hub without its objects, or unable to read them.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    #[error(
        "the Secret {storage} is gone, and with it the key to the hub's Secrets; restore it, or, for a new and empty hub, delete the Secret {access} and etcd's volumes"
    )]
    Key { access: String, storage: String },
    #[error(
        "the hub's objects are in the etcd {was:?} (a count of members, or a prefix), and {now:?} would be another; if you have moved them, set the annotation {ETCD} of the Secret {access}"
    )]
    Etcd { access: String, was: String, now: String },
}

impl HubKeys {
    /// Creates the Secrets that are missing. It changes no key, and has a right to no other Secret.
    pub async fn store(self, host: &Client, report: fn(InstalledObject)) -> Result<(), Error> {
        let Self {
            release,
            access: (access, access_files),
            storage: (storage, files),
            front_proxy,
            etcd,
        } = self;
        let secrets = Remote::namespaced::<Secret>(host);
        let before: Option<Value> = secrets.read(&access).await?;
        let noted = before.as_ref().and_then(|it| it.pointer("/metadata/annotations")?.get(ETCD));
        let noted = noted.and_then(Value::as_str);
        if noted.is_some() && secrets.get(&storage).await?.is_none() {
            let [access, storage] = [access, storage].map(|key| key.name.into());
            return Err(Loss::Key { access, storage }.into());
        }
        // A chart that left no note had one etcd.
        if let Some(was) =
            noted.or(before.as_ref().map(|_| "1")).filter(|was| !keeps_objects(was, &etcd))
        {
            return Err(
                Loss::Etcd { access: access.name.into(), was: was.into(), now: etcd }.into()
            );
        }
        let metadata = json!({
            "labels": {"app.kubernetes.io/name": "evenkeel", "app.kubernetes.io/instance": release},
            // These Secrets are not in the chart's output, so Argo CD would take them for
            // leftovers.
            "annotations": {
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
                "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
                ETCD: etcd,
            },
        });
        for (key, files) in [(storage, files), (access, access_files), front_proxy] {
            report(store_once(&secrets, &key, &metadata, files).await?);
        }
        Ok(())
    }
}

/// A snapshot of the chart's etcd can be restored into the user's own.
fn keeps_objects(was: &str, now: &str) -> bool {
    was == now || now == OWN_PREFIX && matches!(was, "1" | "3")
}

async fn store_once(
    secrets: &Remote,
    key: &ObjectKey,
    metadata: &Value,
    files: Files,
) -> Result<InstalledObject, Error> {
    let object = format!("secret/{}", key.name);
    let mut secret = json!({"metadata": {"name": key.name.as_str()}, "stringData": files});
    let marks = json!({"metadata": metadata});
    json_patch::merge(&mut secret, &marks);
    let outcome = match secrets.create(&key.namespace, secret).await {
        Err(error) if error.is_conflict() => {
            secrets.patch_if_present(key, &marks).await.map(|()| Ensured::Unchanged)
        }
        reply => reply.map(|_| Ensured::Created),
    };
    match outcome {
        Ok(outcome) => Ok(InstalledObject { object, outcome }),
        Err(source) => Err(Error::Install { object, source }),
    }
}

/// Writes every Secret as it is. The hub stores anew those that its first key did not encrypt.
pub async fn encrypt_secrets(hub: &Client) -> Result<usize, Error> {
    let secrets = Remote::namespaced::<Secret>(hub);
    let all = secrets.list("").await?;
    for secret in &all {
        secrets.patch_if_present(&secret.key(), &json!({})).await?;
    }
    Ok(all.len())
}

/// Removes the webhooks that call `url` and the proxy there, and returns how many configurations that was.
/// Those that call another address belong to the control plane that has taken over.
pub async fn remove_webhooks(hub: &Client, url: &WebhookUrl) -> Result<usize, Error> {
    let (key, mut removed) = (ObjectKey::cluster_scoped(NAME), 0);
    for remote in configurations(hub) {
        let stored: Option<Value> = remote.read(&key).await?;
        if stored.as_ref().and_then(WebhookUrl::registered_in).as_ref() == Some(url) {
            // First, so that a second attempt still finds the webhooks to tell that it is ours.
            super::remove_proxy(hub).await?;
            remote.remove(&key).await?;
            removed += 1;
        }
    }
    Ok(removed)
}
