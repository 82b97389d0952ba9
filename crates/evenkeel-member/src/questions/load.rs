//! Reading a copy's load from the member's metrics APIs, as its own autoscalers would.

use std::collections::HashMap;
use std::time::Duration;

use evenkeel_api::{KindName, MetricIdentifier, NamespacedReference, Quantity};
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::scale::{Load, LoadQuery, Pod, PodUsage, Reading, Sample, Source, Tally};
use evenkeel_runtime::{Client, Error, escaped};
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::error::MemberError;
use crate::member::Member;
use crate::{family, store};

/// For each metric. One adapter that hangs leaves the others' metrics to be used.
pub(super) const METRIC_WITHIN: Duration = Duration::from_secs(5);
/// Adapters serve either or both.
const CUSTOM_VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];

/// A copy's pods, and where to find their metrics.
pub(super) struct Population<'a> {
    client: &'a Client,
    namespace: &'a str,
    selector: String,
    pods: Vec<Pod>,
    /// One request serves every Resource and ContainerResource metric.
    usage: OnceCell<Result<Vec<PodUsage>, String>>,
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
}

/// An item of a list of custom or external metrics.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    #[serde(default)]
    described_object: Described,
    value: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Described {
    name: String,
}

impl<'a> Population<'a> {
    /// A copy that has not arrived, or has gone, has no pods.
    pub(super) async fn of(
        member: &Member,
        client: &'a Client,
        manifest: &'a Value,
    ) -> Result<Self, MemberError> {
        let copy = Identity::of(manifest);
        let copies = member.store(client, copy).await?;
        let (remote, key) = (copies.remote(), store::key(&copies, manifest));
        let (selector, pods) = match remote.scale(&key).await {
            Err(error) if error.is_not_found() && remote.get(&key).await?.is_none() => {
                Default::default()
            }
            scale => {
                let selector = scale?.status.and_then(|it| it.selector).filter(|it| !it.is_empty());
                let selector = selector.ok_or(MemberError::NoSelector)?;
                let pods = family::pods(client, copy.namespace, &selector).await?;
                (selector, pods)
            }
        };
        Ok(Self { client, namespace: copy.namespace, selector, pods, usage: OnceCell::new() })
    }

    pub(super) async fn load(&self, query: &LoadQuery) -> Load {
        let read = async |source| {
            let reading = timeout(METRIC_WITHIN, self.read(source, query)).await;
            reading.unwrap_or_else(|_| Err("its metrics API has not answered in time".into()))
        };
        Load {
            ready_pods: self.pods.iter().filter(|pod| pod.is_ready()).count(),
            readings: join_all(query.sources.iter().map(read)).await,
        }
    }

    async fn read(&self, source: &Source, query: &LoadQuery) -> Result<Reading, String> {
        let runs_any = self.pods.iter().any(|pod| pod.is_live() && !pod.is_pending());
        let samples = match source {
            Source::Object(object, metric) => return whole(self.of_object(object, metric).await?),
            Source::External(metric) => return whole(self.external(metric).await?),
            _ if !runs_any => HashMap::new(),
            Source::Resource { name, container } => {
                let usage = self.usage.get_or_init(|| self.resources()).await.as_ref()?;
                usage.iter().filter_map(|pod| pod.sample(name, container.as_deref())).collect()
            }
            Source::Pods(metric) => {
                let sample = |Series { described_object, value }| {
                    (
                        described_object.name,
                        Sample { value: value.millis() as f64, ..Sample::default() },
                    )
                };
                let pods = self.custom("pods/*", metric, &self.selector).await?;
                pods.into_iter().map(sample).collect()
            }
        };
        Ok(Reading::Pods(Tally::of(&self.pods, source, &samples, query.warmup, Timestamp::now())))
    }

    async fn resources(&self) -> Result<Vec<PodUsage>, String> {
        let path = format!("pods?labelSelector={}", escaped(&self.selector));
        let api = "metrics.k8s.io/v1beta1";
        self.list(api, &path).await.map_err(|error| failure(api, &error))
    }

    async fn external(&self, metric: &MetricIdentifier) -> Result<Vec<Series>, String> {
        let path = format!("{}?labelSelector={}", segment(&metric.name)?, series_selector(metric)?);
        let api = "external.metrics.k8s.io/v1beta1";
        self.list(api, &path).await.map_err(|error| failure(api, &error))
    }

    async fn of_object(
        &self,
        object: &NamespacedReference,
        metric: &MetricIdentifier,
    ) -> Result<Vec<Series>, String> {
        let (api_version, group) = (object.api_version(), manifest::group(object.api_version()));
        // Whatever its name, a Namespace is the autoscaler's own. No tenant may read another's.
        if (group, object.kind.as_str()) == ("", "Namespace") {
            return self.custom("metrics", metric, "").await;
        }
        let served = self.client.discover(api_version, &object.kind).await;
        let unserved =
            || MemberError::NotServed(KindName::new(api_version, &object.kind)).to_string();
        let plural =
            served.map_err(|error| error.to_string())?.ok_or_else(unserved)?.resource.plural;
        let resource = if group.is_empty() { plural } else { format!("{plural}.{group}") };
        self.custom(&format!("{}/{}", segment(&resource)?, segment(&object.name)?), metric, "")
            .await
    }

    async fn custom(
        &self,
        objects: &str,
        metric: &MetricIdentifier,
        selector: &str,
    ) -> Result<Vec<Series>, String> {
        let (name, series, pods) =
            (segment(&metric.name)?, series_selector(metric)?, escaped(selector));
        let path = format!("{objects}/{name}?labelSelector={pods}&metricLabelSelector={series}");
        let mut errors = Vec::new();
        for version in CUSTOM_VERSIONS {
            match self.list(&format!("custom.metrics.k8s.io/{version}"), &path).await {
                Ok(series) => return Ok(series),
                Err(error) if error.is_not_found() || error.is_bare_not_found() => {
                    errors.push(error)
                }
                Err(error) => return Err(error.to_string()),
            }
        }
        // An adapter's own words say more than that a version is not served.
        let error = errors.iter().min_by_key(|error| error.is_bare_not_found());
        Err(error.map(|error| failure("custom.metrics.k8s.io", error)).unwrap_or_default())
    }

    async fn list<T: DeserializeOwned>(&self, api: &str, path: &str) -> Result<Vec<T>, Error> {
        let path = format!("/apis/{api}/namespaces/{}/{path}", escaped(self.namespace));
        Ok(self.client.get_json::<List<T>>(&path).await?.items.unwrap_or_default())
    }
}

/// As in Kubernetes, the series that one member gives are summed.
fn whole(series: Vec<Series>) -> Result<Reading, String> {
    let values = series.iter().map(|it| it.value.millis() as f64);
    let sum = values.reduce(|sum, value| sum + value);
    sum.map(Reading::Whole).ok_or_else(|| "its metrics API has no such series".into())
}

fn failure(api: &str, error: &Error) -> String {
    if error.is_bare_not_found() { format!("it does not serve {api}") } else { error.to_string() }
}

fn segment(name: &str) -> Result<String, String> {
    evenkeel_runtime::segment(name).map_err(|error| error.to_string())
}

/// As a value in a query.
fn series_selector(metric: &MetricIdentifier) -> Result<String, String> {
    let selector = Option::<LabelSelector>::deserialize(json!(metric.selector)).ok().flatten();
    let selector = Selector::try_from(selector.unwrap_or_default());
    Ok(escaped(&selector.map_err(|why| format!("its selector is invalid: {why}"))?.to_string()))
}
