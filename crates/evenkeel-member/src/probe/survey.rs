//! Watching a member's APIs, nodes, pods and quotas.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_api::{ObjectKey, QuotaRoom, Resources, Taint};
use evenkeel_core::cluster::{ApiList, Capacity, Declared, NodeTally, Offer, PodTally, QuotaTally};
use evenkeel_runtime::{
    Client, RawObject, Remote, ServedKind, Task, WatchEvent, WatchFilter, describe, watch,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Container, NodeCondition, PodCondition, PodSpec, ResourceRequirements, Toleration,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;

use super::discovery::follow_apis;
use crate::family::UNFINISHED;

/// What one member serves and holds. Each part is `None` until it has been listed in full.
pub(crate) struct Survey {
    apis: Latest<Arc<ApiList>>,
    nodes: Latest<NodeTally>,
    pods: Latest<PodTally<ObjectKey>>,
    quotas: Latest<QuotaTally>,
    _watches: [Task; 4],
}

/// What a survey has to tell before the next probe.
#[derive(Default)]
pub(crate) struct News {
    /// A listing is complete.
    pub(crate) listed: Notify,
    /// A node or a quota's limits have changed. A pod's change is no news.
    pub(crate) changed: Notify,
}

type Latest<T> = Arc<Mutex<Option<T>>>;

impl Survey {
    pub(crate) fn start(client: &Client, news: &Arc<News>) -> Self {
        let (apis, nodes, pods, quotas): (Latest<_>, Latest<_>, Latest<_>, Latest<_>) =
            Default::default();
        let remote = |kind, plural, namespaced| {
            Remote::new(client.clone(), ServedKind::new("v1", kind, plural, namespaced))
        };
        let unfinished = WatchFilter { fields: Some(UNFINISHED.into()), ..Default::default() };
        let watches = [
            keep_apis(client.clone(), apis.clone(), news.clone()),
            keep(remote("Node", "nodes", false), Default::default(), nodes.clone(), news.clone()),
            keep(remote("Pod", "pods", true), unfinished, pods.clone(), news.clone()),
            keep(
                remote("ResourceQuota", "resourcequotas", true),
                Default::default(),
                quotas.clone(),
                news.clone(),
            ),
        ];
        Self { apis, nodes, pods, quotas, _watches: watches }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.apis.lock().is_some()
            && self.nodes.lock().is_some()
            && self.pods.lock().is_some()
            && self.quotas.lock().is_some()
    }

    pub(crate) fn apis(&self) -> Option<Arc<ApiList>> {
        self.apis.lock().clone()
    }

    pub(crate) fn capacity(&self, declared: &Declared) -> Option<Capacity> {
        let (nodes, pods) = (self.nodes.lock(), self.pods.lock());
        Some(Capacity::of(nodes.as_ref()?, pods.as_ref()?, declared, Timestamp::now()))
    }

    pub(crate) fn quotas(&self) -> Option<Vec<QuotaRoom>> {
        self.quotas.lock().as_ref().map(QuotaTally::room)
    }

    pub(crate) fn has_cordoned_node(&self) -> bool {
        self.nodes.lock().as_ref().is_some_and(NodeTally::has_cordoned_node)
    }
}

fn keep_apis(client: Client, latest: Latest<Arc<ApiList>>, news: Arc<News>) -> Task {
    let server = client.config().cluster_url.clone();
    Task::spawn(follow_apis(client, move |listing| {
        if let Err(error) = &listing {
            tracing::warn!("cannot list the APIs of {server}: {}", describe(error));
        }
        *latest.lock() = Some(Arc::new(listing.unwrap_or_default()));
        news.listed.notify_one();
    }))
}

/// Sums over the objects of one kind.
trait Tally: Default + Send + 'static {
    /// Returns whether that is news.
    fn count(&mut self, object: &RawObject) -> Result<bool, serde_json::Error>;

    /// Returns whether that is news.
    fn forget(&mut self, key: &ObjectKey) -> bool;

    fn count_if_readable(&mut self, object: &RawObject) -> bool {
        self.count(object).unwrap_or_else(|error| {
            let (key, column) = (object.key(), error.column());
            tracing::warn!("not counting {key}: it cannot be decoded at column {column}");
            self.forget(&key)
        })
    }
}

/// A listing is summed apart and swapped in whole, so that nobody sees half a member.
fn keep<T: Tally>(remote: Remote, filter: WatchFilter, latest: Latest<T>, news: Arc<News>) -> Task {
    let mut listing = T::default();
    Task::spawn(watch(remote, filter, move |event| {
        let is_news = match event {
            WatchEvent::Listing => {
                listing = T::default();
                false
            }
            WatchEvent::Listed(object) => {
                listing.count_if_readable(&object);
                false
            }
            WatchEvent::Synced => {
                *latest.lock() = Some(std::mem::take(&mut listing));
                news.listed.notify_one();
                false
            }
            WatchEvent::Changed(it) => latest.lock().get_or_insert_default().count_if_readable(&it),
            WatchEvent::Deleted(it) => latest.lock().get_or_insert_default().forget(&it.key()),
        };
        if is_news {
            news.changed.notify_one();
        }
    }))
}

impl Tally for PodTally<ObjectKey> {
    fn count(&mut self, object: &RawObject) -> Result<bool, serde_json::Error> {
        #[derive(Deserialize)]
        struct Pod {
            metadata: Metadata,
            spec: Spec,
            #[serde(default)]
            status: Status,
        }
        /// As much as tells what room it takes. The rest is most of a pod.
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            containers: Vec<Needs>,
            init_containers: Vec<Needs>,
            node_name: Option<String>,
            node_selector: Option<BTreeMap<String, String>>,
            overhead: Option<BTreeMap<String, Quantity>>,
            resources: Option<ResourceRequirements>,
            tolerations: Option<Vec<Toleration>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Needs {
            resources: Option<ResourceRequirements>,
            restart_policy: Option<String>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            creation_timestamp: Timestamp,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            conditions: Vec<PodCondition>,
        }
        let Pod { metadata, spec, status } = object.decode()?;
        let container = |Needs { resources, restart_policy }| Container {
            resources,
            restart_policy,
            ..Container::default()
        };
        let spec = PodSpec {
            containers: spec.containers.into_iter().map(container).collect(),
            init_containers: Some(spec.init_containers.into_iter().map(container).collect()),
            node_name: spec.node_name,
            node_selector: spec.node_selector,
            overhead: spec.overhead,
            resources: spec.resources,
            tolerations: spec.tolerations,
            ..PodSpec::default()
        };
        self.put(object.key(), &spec, &status.conditions, metadata.creation_timestamp);
        Ok(false)
    }

    fn forget(&mut self, key: &ObjectKey) -> bool {
        self.remove(key);
        false
    }
}

impl Tally for QuotaTally {
    fn count(&mut self, object: &RawObject) -> Result<bool, serde_json::Error> {
        Ok(self.put(object.key(), object.decode()?))
    }

    fn forget(&mut self, key: &ObjectKey) -> bool {
        self.remove(key);
        true
    }
}

impl Tally for NodeTally {
    fn count(&mut self, object: &RawObject) -> Result<bool, serde_json::Error> {
        #[derive(Deserialize)]
        struct Node {
            metadata: Metadata,
            #[serde(default)]
            spec: Spec,
            #[serde(default)]
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Metadata {
            labels: BTreeMap<String, String>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            unschedulable: bool,
            taints: Vec<Taint>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            allocatable: Resources,
            conditions: Vec<NodeCondition>,
        }
        let Node { metadata, spec, status: Status { allocatable, conditions } } =
            object.decode()?;
        let ready = conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True");
        let (labels, taints, cordoned) = (metadata.labels, spec.taints, spec.unschedulable);
        Ok(self.put(&object.key().name, Offer { allocatable, labels, taints, ready, cordoned }))
    }

    fn forget(&mut self, key: &ObjectKey) -> bool {
        self.remove(&key.name);
        true
    }
}
