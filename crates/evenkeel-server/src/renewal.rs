//! The leader's care of the webhook's certificate: renewed in time, and trusted by the hub.

use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_runtime::{Client, Part, Remote, WatchFilter, describe, watch};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::certificate::{Certificate, secret_key};
use crate::identity::NAME;
use crate::registration::{configurations, installed_url};

const CHECK_EVERY: Duration = Duration::from_secs(3600);
const RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("on the hub")]
    Hub(#[from] evenkeel_runtime::Error),
    #[error("cannot issue a new one")]
    Certificate(#[from] rcgen::Error),
}

/// Runs until it is dropped.
pub async fn run(hub: Client) {
    let hub = &hub;
    let changed = Notify::new();
    let (secrets, filter) = (Remote::namespaced::<Secret>(hub), WatchFilter::named(&secret_key()));
    let tending = async {
        let mut pause = CHECK_EVERY;
        loop {
            let _or_time_is_up = timeout(pause, changed.notified()).await;
            let failure = tend(hub).await.err().map(|error| describe(&error));
            pause = failure.map_or(CHECK_EVERY, |failure| {
                tracing::warn!("cannot check the webhook's certificate: {failure}");
                RETRY_AFTER
            });
        }
    };
    tokio::join!(watch(secrets, filter, |_| changed.notify_one()), tending);
}

async fn tend(hub: &Client) -> Result<(), Error> {
    let Some(stored) = Certificate::read(hub).await? else {
        tracing::warn!("the Secret {} is gone: run `evenkeel init` before a restart", secret_key());
        return Ok(());
    };
    let Some(url) = installed_url(hub).await?.filter(|_| !stored.is_external()) else {
        return Ok(());
    };
    let before = stored.secret();
    let certificate = stored.renewed(url.host(), jiff::Timestamp::now())?;
    // The hub must trust a new certificate before any replica serves it.
    trust(hub, &certificate).await?;
    if certificate.secret() != before {
        Remote::namespaced::<Secret>(hub).ensure(&secret_key(), certificate.secret()).await?;
        tracing::info!("the webhook's certificate is renewed");
    }
    Ok(())
}

/// Changes nothing else: during an upgrade, the hooks may be those of a later release.
async fn trust(hub: &Client, certificate: &Certificate) -> Result<(), Error> {
    let key = ObjectKey::cluster_scoped(NAME);
    for remote in configurations(hub) {
        let Some(stored) = remote.read::<Value>(&key).await? else { continue };
        let mut trusting = stored.clone();
        for hook in trusting.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten()
        {
            json_patch::merge(hook, &json!({"clientConfig": {"caBundle": certificate.authority}}));
        }
        if trusting != stored {
            let metadata = json!({"resourceVersion": stored.pointer("/metadata/resourceVersion")});
            let patch = json!({"metadata": metadata, "webhooks": trusting.get("webhooks")});
            remote.patch(&key, Part::Main, &patch).await?;
        }
    }
    Ok(())
}
