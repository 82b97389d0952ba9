//! The three metrics APIs of each member, with the figures that its pods' annotations ask for.
//!
//! They are registered in a member only once it has such a pod. Until then a lab pays nothing for
//! them, and no deletion of a namespace depends on this process.

mod figures;
mod registration;
mod replies;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use http::{StatusCode, Uri};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Api, ListParams};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::time::timeout;

pub(super) use self::figures::is_measured;
use self::figures::{Figures, Loads, load_of};
pub use self::figures::{LOAD, USAGE};
pub(super) use self::registration::register;

const RESOURCE: &str = "metrics.k8s.io";
const CUSTOM: &str = "custom.metrics.k8s.io";
const EXTERNAL: &str = "external.metrics.k8s.io";
/// The pods of a member that takes longer have no share of a load, as if its traffic had moved.
const LIST_WITHIN: Duration = Duration::from_secs(4);

pub(super) struct Metrics {
    pub(super) hub: kube::Client,
    /// By name.
    pub(super) members: BTreeMap<String, kube::Client>,
}

/// A status code, and why.
type Refusal = (StatusCode, String);

impl Metrics {
    /// `server` is the name that the caller has asked for over TLS, which alone tells the members apart.
    pub(super) async fn answer(&self, server: Option<&str>, uri: &Uri) -> (StatusCode, Value) {
        match self.reply(server, uri).await {
            Ok(reply) => (StatusCode::OK, reply),
            Err((code, why)) => (code, replies::status(code, &why)),
        }
    }

    async fn reply(&self, server: Option<&str>, uri: &Uri) -> Result<Value, Refusal> {
        let not_found =
            || (StatusCode::NOT_FOUND, format!("the lab has no metric at {}", uri.path()));
        let decoded: Vec<_> = uri.path().split('/').skip(2).map(decode).collect();
        let parts: Vec<_> = decoded.iter().map(String::as_str).collect();
        let (group, namespace, path) = match parts.as_slice() {
            [group, version] => return replies::discovery(group, version).ok_or_else(not_found),
            [group, _, "namespaces", namespace, path @ ..] => (*group, Some(*namespace), path),
            [group, _, path @ ..] => (*group, None, path),
            _ => return Err(not_found()),
        };
        let member = server.and_then(registration::member_of).and_then(|it| self.members.get(it));
        let mut query = uri.query().unwrap_or_default().split('&');
        let selector = query.find_map(|it| it.strip_prefix("labelSelector="));
        // Of an external metric it selects series, and the lab's have no labels.
        let selector =
            decode(&selector.filter(|_| group != EXTERNAL).unwrap_or("").replace('+', " "));
        let listed = list(member.ok_or_else(not_found)?, namespace, &selector).await;
        let pods = listed.map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why))?;
        let loads = self.loads(&pods, namespace).await?;
        let measured = || pods.iter().filter_map(|pod| Some((pod, loads.figures_of(pod)?)));

        let reply = match (group, path) {
            (RESOURCE, ["pods"]) => Some(replies::pod_list(measured())),
            (RESOURCE, ["pods", name]) => {
                let found = measured().find(|(pod, _)| pod.metadata.name.as_deref() == Some(name));
                found.map(|(pod, figures)| replies::pod(pod, &figures))
            }
            (CUSTOM, ["pods", "*", metric]) => Some(replies::of_pods(metric, measured())),
            (CUSTOM, [.., object, metric]) => {
                let parts = measured().filter_map(|(_, figures)| figures.get(*metric).copied());
                parts
                    .reduce(|sum, part| sum + part)
                    .map(|it| replies::of_object(metric, object, it))
            }
            (EXTERNAL, [metric]) => loads.total(metric).map(|it| replies::external(metric, it)),
            _ => None,
        };
        reply.ok_or_else(not_found)
    }

    /// The loads that these pods name, each with the pods that share it in the whole fleet.
    async fn loads(&self, pods: &[Pod], namespace: Option<&str>) -> Result<Loads, Refusal> {
        let mut loads = Loads::default();
        let names = BTreeSet::from_iter(pods.iter().filter_map(load_of));
        if names.is_empty() {
            return Ok(loads);
        }
        let fleet = join_all(self.members.values().map(|it| list(it, namespace, ""))).await;
        for key in names {
            let stored = Api::<ConfigMap>::namespaced(self.hub.clone(), &key.namespace);
            let stored = stored.get_opt(&evenkeel_runtime::escaped(&key.name)).await;
            let stored =
                stored.map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why.to_string()))?;
            let totals: Figures =
                figures::parse(stored.and_then(|it| it.data).into_iter().flatten());
            loads.add(key, totals, fleet.iter().flatten().flatten());
        }
        Ok(loads)
    }
}

async fn list(
    member: &kube::Client,
    namespace: Option<&str>,
    labels: &str,
) -> Result<Vec<Pod>, String> {
    let pods = match namespace {
        Some(namespace) => {
            Api::<Pod>::namespaced(member.clone(), &evenkeel_runtime::escaped(namespace))
        }
        None => Api::all(member.clone()),
    };
    let listed = timeout(LIST_WITHIN, pods.list(&ListParams::default().labels(labels))).await;
    Ok(listed.map_err(|why| why.to_string())?.map_err(|why| why.to_string())?.items)
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}
