//! The APIService by which the hub sends `cluster.karmada.io/v1alpha1` to the proxy.
//!
//! `init --proxy` only makes a Service that leads here. The leader turns the route on, because only
//! it knows that something answers, and off again if the hub cannot get through: on a dead route no
//! Cluster can be read under that version, and no namespace finishes its deletion.

use std::path::{Path, PathBuf};
use std::time::Duration;

use evenkeel_api::{Kind, ObjectKey, names};
use evenkeel_runtime::{
    Cached, Client, Error, Part, Remote, ServedKind, WatchEvent, WatchFilter, describe, watch,
};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::caller::{Terms, terms_key};
use crate::certificate::{Certificate, secret_key};
use crate::identity::NAME;
use crate::registration::{WebhookUrl, installed_url};

/// The hub keeps an APIService with this label as its CRD asks.
const AUTOMANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";
/// Changed to have the hub try the route at once, and not after its back-off.
const TRIED_AT: &str = "evenkeel.io/tried-at";
const TRY_EVERY: Duration = Duration::from_secs(2);
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);
const TRY_ANEW_AFTER: Duration = Duration::from_secs(600);

pub const NO_FRONT_PROXY: &str =
    "the hub's API server has no --requestheader-client-ca-file, so it cannot say who is calling";

const UNNAMED: &str = "the webhook's certificate must also name evenkeel.karmada-system.svc";

pub fn api_services(hub: &Client) -> Remote {
    let kind = ServedKind::new("apiregistration.k8s.io/v1", "APIService", "apiservices", false);
    Remote::new(hub.clone(), kind)
}

/// Of the APIService that says who serves Clusters.
pub fn key() -> ObjectKey {
    ObjectKey::cluster_scoped(&format!("{}.{}", Kind::Cluster.version(), Kind::Cluster.group()))
}

pub fn service_key() -> ObjectKey {
    ObjectKey::new(names::SYSTEM_NAMESPACE, NAME)
}

/// The fields of the Service that asks for the proxy.
pub fn service(url: &WebhookUrl) -> Value {
    json!({"spec": {"type": "ExternalName", "externalName": url.host().to_ascii_lowercase()}})
}

/// Who answers for `cluster.karmada.io/v1alpha1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Hub,
    Proxy,
    Karmada,
}

impl Server {
    pub fn of(route: &Value) -> Self {
        match route.pointer("/spec/service/name").and_then(Value::as_str) {
            None => Self::Hub,
            Some(NAME) => Self::Proxy,
            Some(_) => Self::Karmada,
        }
    }

    pub async fn on(hub: &Client) -> Result<Self, Error> {
        Ok(Self::of(&api_services(hub).read(&key()).await?.unwrap_or_default()))
    }
}

/// Has the hub serve Clusters by itself again, if the proxy does now.
pub async fn turn_off(hub: &Client) -> Result<(), Error> {
    if Server::on(hub).await? == Server::Proxy {
        let spec = json!({"service": null, "caBundle": null, "versionPriority": 100});
        let patch = json!({"metadata": {"labels": {AUTOMANAGED: "true"}}, "spec": spec});
        api_services(hub).patch(&key(), Part::Main, &patch).await?;
    }
    Ok(())
}

pub async fn has_front_proxy(hub: &Client) -> Result<bool, Error> {
    let stored = Remote::namespaced::<ConfigMap>(hub).get(&terms_key()).await?;
    Ok(stored.as_ref().map(Terms::reduce).transpose()?.is_some_and(|it| it.authority.is_some()))
}

#[derive(Debug, PartialEq, Eq)]
enum Standing {
    Off,
    On,
    Impossible(&'static str),
    /// With what the hub says of its last try.
    Failing(String),
}

/// Keeps the route as the Service asks, until it is dropped. `folder` has this replica's certificate, if
/// someone else issues that.
pub async fn tend(hub: Client, folder: Option<PathBuf>) {
    let changed = Notify::new();
    let follow = |remote, key| watch(remote, WatchFilter::named(&key), |_| changed.notify_one());
    let tending = async {
        let mut last = Standing::Off;
        loop {
            let standing = settle(&hub, folder.as_deref()).await;
            match &standing {
                _ if standing == last => {}
                Standing::Impossible(why) => tracing::warn!("the proxy is off: {why}"),
                Standing::Failing(why) => {
                    tracing::warn!("the proxy is off, as the hub cannot use it: {why}")
                }
                Standing::On => tracing::info!("the proxy is on"),
                Standing::Off => {}
            }
            match standing {
                Standing::Failing(_) => drop(timeout(TRY_ANEW_AFTER, is_edited(&hub)).await),
                // No watch tells of a new certificate in a folder.
                Standing::Impossible(UNNAMED) => {
                    drop(timeout(TRY_EVERY * 5, changed.notified()).await)
                }
                _ => changed.notified().await,
            }
            last = standing;
        }
    };
    tokio::join!(
        follow(api_services(&hub), key()),
        follow(Remote::namespaced::<Service>(&hub), service_key()),
        follow(Remote::namespaced::<Secret>(&hub), secret_key()),
        follow(Remote::namespaced::<ConfigMap>(&hub), terms_key()),
        tending,
    );
}

/// Tries until the route works. It is `Failing` once that has been given up, and the route is off.
async fn settle(hub: &Client, folder: Option<&Path>) -> Standing {
    let (mut failing_since, mut told) = (Instant::now(), String::new());
    loop {
        match review(hub, folder).await {
            Ok(Standing::Failing(why)) => {
                if failing_since.elapsed() > GIVE_UP_AFTER && turn_off(hub).await.is_ok() {
                    return Standing::Failing(why);
                }
            }
            Ok(settled) => return settled,
            // An outage of the hub says nothing of the route.
            Err(error) => {
                let why = describe(&error);
                if why != told {
                    tracing::warn!("cannot review the proxy's route: {why}");
                    told = why;
                }
                failing_since = Instant::now();
            }
        }
        sleep(TRY_EVERY).await;
    }
}

async fn is_edited(hub: &Client) {
    let service = WatchFilter::named(&service_key());
    let edited = Notify::new();
    let observe = |event| {
        if matches!(event, WatchEvent::Changed(_) | WatchEvent::Deleted(_)) {
            edited.notify_one();
        }
    };
    tokio::select! {
        () = watch(Remote::namespaced::<Service>(hub), service, observe) => {}
        () = edited.notified() => {}
    }
}

async fn review(hub: &Client, folder: Option<&Path>) -> Result<Standing, Error> {
    let is_asked = Remote::namespaced::<Service>(hub).get(&service_key()).await?.is_some();
    if !is_asked || !has_front_proxy(hub).await? {
        turn_off(hub).await?;
        return Ok(if is_asked { Standing::Impossible(NO_FRONT_PROXY) } else { Standing::Off });
    }
    let (url, certificate, route) =
        tokio::try_join!(installed_url(hub), Certificate::read(hub), async {
            api_services(hub).read::<Value>(&key()).await
        })?;
    let Some(((url, certificate), route)) =
        url.zip(certificate).zip(route).filter(|(_, it)| Server::of(it) != Server::Karmada)
    else {
        return Ok(Standing::Impossible("the hub is not fully installed; run `evenkeel init`"));
    };
    let own = folder.map(Certificate::in_folder).transpose();
    if !own.is_ok_and(|own| own.as_ref().unwrap_or(&certificate).suits_the_proxy(&certificate)) {
        turn_off(hub).await?;
        return Ok(Standing::Impossible(UNNAMED));
    }
    let ObjectKey { namespace, name } = service_key();
    let mut patch = json!({
        "metadata": {"labels": {AUTOMANAGED: null}},
        "spec": {
            "service": {"namespace": namespace.as_str(), "name": name.as_str(), "port": url.port()},
            "caBundle": certificate.authority,
            // Above that of the CRD's other version, so that this one stays the preferred.
            "versionPriority": 200,
        },
    });
    let text = |pointer| route.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let is_routed =
        ["/spec/service", "/spec/caBundle"].iter().all(|it| route.pointer(it) == patch.pointer(it));
    if is_routed && text("/status/conditions/0/status") == "True" {
        return Ok(Standing::On);
    }
    json_patch::merge(
        &mut patch,
        &json!({"metadata": {"annotations": {TRIED_AT: jiff::Timestamp::now()}}}),
    );
    api_services(hub).patch(&key(), Part::Main, &patch).await?;
    Ok(Standing::Failing(text("/status/conditions/0/message").into()))
}
