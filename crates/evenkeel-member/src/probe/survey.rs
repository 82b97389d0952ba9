//! Watching a member's APIs, nodes and pods.

use std::sync::Arc;

use evenkeel_api::{ObjectKey, ResourceModel, Resources};
use evenkeel_core::cluster::{ApiList, Capacity, NodeTally, Offer, PodTally};
use evenkeel_runtime::{
    Client, RawObject, Remote, ServedKind, Task, WatchEvent, WatchFilter, describe, watch,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{NodeCondition, PodCondition, PodSpec};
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
    _watches: [Task; 3],
}

type Latest<T> = Arc<Mutex<Option<T>>>;

impl Survey {
    /// `news` is notified when a listing is complete. A change to one pod or node notifies nobody,
    /// and shows in the report after the next probe.
    pub(crate) fn start(client: &Client, news: &Arc<Notify>) -> Self {
        let (apis, nodes, pods) = (Latest::default(), Latest::default(), Latest::default());
        let remote = |kind, plural, namespaced| {
            Remote::new(client.clone(), ServedKind::new("v1", kind, plural, namespaced))
        };
        let unfinished = WatchFilter { fields: Some(UNFINISHED.into()), ..Default::default() };
        let watches = [
            keep_apis(client.clone(), apis.clone(), news.clone()),
            keep(remote("Node", "nodes", false), Default::default(), nodes.clone(), news.clone()),
            keep(remote("Pod", "pods", true), unfinished, pods.clone(), news.clone()),
        ];
        Self { apis, nodes, pods, _watches: watches }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.apis.lock().is_some() && self.nodes.lock().is_some() && self.pods.lock().is_some()
    }

    pub(crate) fn apis(&self) -> Option<Arc<ApiList>> {
        self.apis.lock().clone()
    }

    pub(crate) fn capacity(&self, models: &[ResourceModel]) -> Option<Capacity> {
        let (nodes, pods) = (self.nodes.lock(), self.pods.lock());
        Some(Capacity::of(nodes.as_ref()?, pods.as_ref()?, models, Timestamp::now()))
    }

    pub(crate) fn has_cordoned_node(&self) -> bool {
        self.nodes.lock().as_ref().is_some_and(NodeTally::has_cordoned_node)
    }
}

fn keep_apis(client: Client, latest: Latest<Arc<ApiList>>, news: Arc<Notify>) -> Task {
    let server = client.config().cluster_url.clone();
    Task::spawn(follow_apis(client, move |listing| {
        if let Err(error) = &listing {
            tracing::warn!("cannot list the APIs of {server}: {}", describe(error));
        }
        *latest.lock() = Some(Arc::new(listing.unwrap_or_default()));
        news.notify_one();
    }))
}

/// Sums over the objects of one kind.
trait Tally: Default + Send + 'static {
    fn count(&mut self, object: &RawObject) -> Result<(), serde_json::Error>;

    fn forget(&mut self, key: &ObjectKey);

    fn count_if_readable(&mut self, object: &RawObject) {
        if let Err(error) = self.count(object) {
            let (key, column) = (object.key(), error.column());
            tracing::warn!("not counting {key}: it cannot be decoded at column {column}");
            self.forget(&key);
        }
    }
}

/// A listing is summed apart and swapped in whole, so that nobody sees half a member.
fn keep<T: Tally>(
    remote: Remote,
    filter: WatchFilter,
    latest: Latest<T>,
    news: Arc<Notify>,
) -> Task {
    let mut listing = T::default();
    Task::spawn(watch(remote, filter, move |event| match event {
        WatchEvent::Listing => listing = T::default(),
        WatchEvent::Listed(object) => listing.count_if_readable(&object),
        WatchEvent::Synced => {
            *latest.lock() = Some(std::mem::take(&mut listing));
            news.notify_one();
        }
        WatchEvent::Changed(object) => {
            latest.lock().get_or_insert_default().count_if_readable(&object);
        }
        WatchEvent::Deleted(object) => latest.lock().get_or_insert_default().forget(&object.key()),
    }))
}

impl Tally for PodTally<ObjectKey> {
    fn count(&mut self, object: &RawObject) -> Result<(), serde_json::Error> {
        #[derive(Deserialize)]
        struct Pod {
            metadata: Metadata,
            spec: PodSpec,
            #[serde(default)]
            status: Status,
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
        self.put(object.key(), &spec, &status.conditions, metadata.creation_timestamp);
        Ok(())
    }

    fn forget(&mut self, key: &ObjectKey) {
        self.remove(key);
    }
}

impl Tally for NodeTally {
    fn count(&mut self, object: &RawObject) -> Result<(), serde_json::Error> {
        #[derive(Deserialize)]
        struct Node {
            #[serde(default)]
            spec: Spec,
            #[serde(default)]
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            unschedulable: bool,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            allocatable: Resources,
            conditions: Vec<NodeCondition>,
        }
        let Node { spec, status: Status { allocatable, conditions } } = object.decode()?;
        let ready = conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True");
        self.put(&object.key().name, Offer { allocatable, ready, cordoned: spec.unschedulable });
        Ok(())
    }

    fn forget(&mut self, key: &ObjectKey) {
        self.remove(&key.name);
    }
}
