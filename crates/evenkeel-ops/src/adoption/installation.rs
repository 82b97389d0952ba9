//! Taking Karmada's webhooks, old versions and route to its own server off the hub, and putting
//! them back.

use evenkeel_api::{Kind, ObjectKey, crd};
use evenkeel_runtime::{Client, Part, RawObject, Remote};
use evenkeel_server::identity::NAME;
use evenkeel_server::proxy::route;
use evenkeel_server::registration::configurations;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::backup::{self, Backup};
use super::{Error, key_of, text};
use crate::install::fitness;

/// Goes by the names of the hooks, since each of Karmada's installers names the configurations
/// differently.
pub(super) fn is_karmadas_webhook(configuration: &RawObject) -> bool {
    let object: Value = configuration.decode().unwrap_or_default();
    let mut hooks = object.get("webhooks").and_then(Value::as_array).into_iter().flatten();
    configuration.key().name != NAME
        && hooks.any(|hook| text(hook, "/name") == "propagationpolicy.karmada.io")
}

pub(super) async fn remove_webhooks(hub: &Client) -> Result<(), Error> {
    for remote in configurations(hub) {
        for theirs in remote.list("").await?.into_iter().filter(is_karmadas_webhook) {
            remote.remove(&theirs.key()).await?;
        }
    }
    Ok(())
}

/// Stores every binding in the one version that we serve, while Karmada's webhook can still convert.
pub(super) async fn migrate_bindings(hub: &Client) -> Result<(), Error> {
    let crds = Remote::cluster_scoped::<CustomResourceDefinition>(hub);
    for kind in [true, false].map(Kind::binding) {
        let (key, only) = (ObjectKey::cluster_scoped(&crd::name(kind)), json!([kind.version()]));
        let Some(stored) = crds.read::<Value>(&key).await? else { continue };
        if stored.pointer("/status/storedVersions") != Some(&only) {
            let bindings = Remote::ours(hub, kind);
            for binding in bindings.list("").await? {
                // A patch that changes nothing still stores the object anew.
                bindings.patch_if_present(&binding.key(), &json!({})).await?;
            }
            crds.patch(&key, Part::Status, &json!({"status": {"storedVersions": only}})).await?;
        }
        let unconverted = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
        crds.patch(&key, Part::Main, &unconverted).await?;
    }
    Ok(())
}

/// The hub then serves Clusters from the CRD.
pub(super) async fn remove_route(hub: &Client) -> Result<(), Error> {
    if fitness::karmada_serves_clusters(hub).await? {
        route::api_services(hub).remove(&route::key()).await?;
    }
    Ok(())
}

pub(super) fn karmadas_route(karmadas: &Backup) -> Option<&Value> {
    karmadas.named("APIService".into()).find(|it| route::Server::of(it) == route::Server::Karmada)
}

pub(super) async fn restore_kinds(hub: &Client, karmadas: &Backup) -> Result<(), Error> {
    let crds = Remote::cluster_scoped::<CustomResourceDefinition>(hub);
    for saved in karmadas.of_kind(&crds) {
        restore(&crds, saved).await?;
    }
    if let Some(saved) = karmadas_route(karmadas) {
        restore(&route::api_services(hub), saved).await?;
    }
    // Deleting our CRD would delete its records, which may be the ones that Karmada reads.
    let mut retired = crd::definition(Kind::Cluster);
    let versions = retired.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
    versions.into_iter().flatten().for_each(|it| json_patch::merge(it, &json!({"served": false})));
    Ok(crds.patch_if_present(&key_of(&retired), &retired).await?)
}

pub(super) async fn restore_webhooks(hub: &Client, karmadas: &Backup) -> Result<(), Error> {
    for remote in configurations(hub) {
        for saved in karmadas.of_kind(&remote) {
            restore(&remote, saved).await?;
        }
    }
    Ok(())
}

async fn restore(remote: &Remote, saved: &Value) -> Result<(), Error> {
    let (key, mut object) = (key_of(saved), backup::as_new(saved));
    loop {
        let version = remote.get(&key).await?.map(|present| present.version().to_string());
        json_patch::merge(&mut object, &json!({"metadata": {"resourceVersion": version}}));
        let written = match version {
            Some(_) => remote.replace(&key, object.clone()).await,
            None => remote.create("", object.clone()).await,
        };
        if !written.as_ref().is_err_and(evenkeel_runtime::Error::is_conflict) {
            return Ok(written.map(drop)?);
        }
    }
}
