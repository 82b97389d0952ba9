//! Finding the pods of a member's copy, past every cache.

use std::collections::BTreeSet;

use evenkeel_core::interpret::family::{self, Descent, Family, Pod};
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_runtime::{Client, Error, RawObject, Remote, WatchFilter};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1 as core;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// The pods are read last, so that they show all that their controllers say they have done.
pub(crate) async fn find(client: &Client, copy: &Value) -> Result<Family, Error> {
    let (namespace, labels) = (Identity::of(copy).namespace, family::selector(copy));
    let controllers = match Descent::of(copy) {
        Descent::Barren => return Ok(Family::default()),
        Descent::Direct => Vec::new(),
        Descent::ThroughReplicaSets => {
            let filter = WatchFilter { labels: Some(labels.clone()), ..WatchFilter::default() };
            let listed =
                Remote::namespaced::<ReplicaSet>(client).list_matching(namespace, &filter).await?;
            listed.iter().map(without_pod_template).collect::<Result<_, _>>()?
        }
        Descent::Unknown => {
            let pods = pods(client, namespace, &labels).await?;
            let found = Family::of(copy, ancestors(client, namespace, &pods).await?, pods);
            if found.pods().is_empty() {
                return Ok(found);
            }
            found.controllers().to_vec()
        }
    };
    Ok(Family::of(copy, controllers, pods(client, namespace, &labels).await?))
}

/// A Deployment keeps ten old ReplicaSets, and their templates tell nothing of its pods.
fn without_pod_template(replica_set: &RawObject) -> Result<Value, serde_json::Error> {
    #[derive(Deserialize)]
    struct Outline {
        metadata: Value,
        spec: Spec,
        #[serde(default)]
        status: Value,
    }
    #[derive(Deserialize, Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        replicas: Option<i32>,
        min_ready_seconds: Option<i32>,
    }
    let Outline { metadata, spec, status } = replica_set.decode()?;
    let fields =
        [("metadata", metadata), ("spec", serde_json::to_value(spec)?), ("status", status)];
    let mut outline = Value::from_iter(fields);
    manifest::set_kind(&mut outline, "apps/v1", "ReplicaSet");
    Ok(outline)
}

/// Every object of the kinds that own these pods, of the kinds that own those, and so on.
async fn ancestors(client: &Client, namespace: &str, pods: &[Pod]) -> Result<Vec<Value>, Error> {
    let owners = pods.iter().flat_map(Pod::owners);
    let mut waiting: BTreeSet<_> =
        owners.map(|owner| (owner.api_version.clone(), owner.kind.clone())).collect();
    let (mut asked, mut found) = (BTreeSet::new(), Vec::new());
    while let Some((api_version, kind)) = waiting.pop_first() {
        if !asked.insert((manifest::group(&api_version).to_owned(), kind.clone())) {
            continue;
        }
        let served = client.discover(&api_version, &kind).await?;
        let Some(served) = served.filter(|it| it.namespaced) else { continue };
        let remote = Remote::new(client.clone(), served);
        let listed = list(&remote, namespace, &WatchFilter::default()).await?;
        let above = listed.iter().flat_map(family::owner_kinds);
        waiting.extend(above.map(|(api_version, kind)| (api_version.into(), kind.into())));
        found.extend(listed);
    }
    Ok(found)
}

/// The pods that have not ended.
pub(crate) async fn pods<P: DeserializeOwned>(
    client: &Client,
    namespace: &str,
    labels: &str,
) -> Result<Vec<P>, Error> {
    let (labels, fields) = (Some(labels.into()), Some(UNFINISHED.into()));
    let filter = WatchFilter { labels, fields, namespace: None };
    let listed = Remote::namespaced::<core::Pod>(client).list_matching(namespace, &filter).await?;
    listed.iter().map(|raw| Ok(raw.decode()?)).collect()
}

/// Each with the `apiVersion` and `kind` that a list leaves out.
pub(crate) async fn list(
    remote: &Remote,
    namespace: &str,
    filter: &WatchFilter,
) -> Result<Vec<Value>, Error> {
    let kind = &remote.kind().resource;
    let decode = |raw: &RawObject| {
        let mut object = raw.decode()?;
        manifest::set_kind(&mut object, &kind.api_version, &kind.kind);
        Ok(object)
    };
    remote.list_matching(namespace, filter).await?.iter().map(decode).collect()
}
