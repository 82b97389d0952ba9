//! Finding out why a copy's replicas do not come up. What the member refuses to list counts as empty.

use std::fmt;

use evenkeel_core::moves;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::report::status::{self, PodSearch};
use evenkeel_runtime::Client;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::Selector;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ANSWER_WITHIN, Silence, within};

const MOST_OBJECTS_READ: u32 = 500;

/// The first reason that the copy, its pods or their events give.
pub(super) async fn cause(client: &Client, copy: &Value) -> Result<Option<String>, Silence> {
    if let Some(reason) = moves::workload_trouble(copy) {
        return Ok(Some(reason));
    }
    let pods = match PodSearch::of(copy) {
        None => return Ok(status::own_trouble(copy)),
        // As text, since a decoder of Pods from values would be 300 KiB more of code.
        Some(PodSearch::Itself) => Vec::from_iter(serde_json::from_str(&copy.to_string()).ok()),
        Some(PodSearch::Labelled(selector)) => labelled(client, copy, selector).await?,
    };
    if let Some(reason) = moves::pod_trouble(&pods) {
        return Ok(Some(reason));
    }
    let uid = match status::first_unready(&pods) {
        Some(pod) => pod.metadata.uid.as_deref(),
        // If a CronJob's pods are refused, the event is about the Job that it has started.
        None => copy
            .pointer("/status/active/0/uid")
            .or(copy.pointer("/metadata/uid"))
            .and_then(Value::as_str),
    };
    let Some(uid) = uid else { return Ok(None) };
    let query = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
    Ok(status::event_trouble(&list::<Event>(client, copy, query).await?))
}

/// The pods that the manifest's selector names.
pub(super) async fn pods(client: &Client, manifest: &Value) -> Result<Vec<Pod>, Silence> {
    let selector =
        manifest.pointer("/spec/selector").and_then(|it| LabelSelector::deserialize(it).ok());
    labelled(client, manifest, selector.unwrap_or_default()).await
}

async fn labelled(
    client: &Client,
    owner: &Value,
    selector: LabelSelector,
) -> Result<Vec<Pod>, Silence> {
    match Selector::try_from(selector).ok().filter(|it| !it.selects_all()) {
        Some(selector) => list(client, owner, ListParams::default().labels_from(&selector)).await,
        None => Ok(Vec::new()),
    }
}

/// Lists in the namespace of `neighbour`.
async fn list<K>(client: &Client, neighbour: &Value, query: ListParams) -> Result<Vec<K>, Silence>
where
    K: kube::Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + DeserializeOwned
        + fmt::Debug,
{
    let api = kube::Api::<K>::namespaced(client.kube(), Identity::of(neighbour).namespace);
    let listed = within(ANSWER_WITHIN, api.list(&query.limit(MOST_OBJECTS_READ))).await?;
    Ok(listed.map(|list| list.items).unwrap_or_default())
}
