//! The simulated kubelet: it reports on every member's pods as a real one would, and runs nothing.

mod logs;
mod metrics;
mod script;
mod server;
mod status;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, PostParams, Preconditions};
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use self::metrics::Metrics;
pub use self::metrics::{LOAD, USAGE};
use self::script::Step;
pub use self::script::{ENDS_AFTER, READY_AFTER, STATE};
pub(crate) use self::status::is_ready;
pub use self::workload::deployment_spec;
use crate::HUB;
use crate::error::Result;
use crate::lab::Lab;

/// Short and constant, so that pods move again as soon as a stopped member is back.
const RETRY: Duration = Duration::from_millis(500);
const WRITES_PER_MEMBER: usize = 16;

/// Tends the pods of all members, for ever.
pub async fn run(lab: &Lab) -> Result<()> {
    let (mut members, address) = (Vec::new(), lab.state.ports.kubelet());
    for name in lab.members() {
        let client = lab.connect(&name).await?;
        members.push(Arc::new(Member { name, client, writes: Semaphore::new(WRITES_PER_MEMBER) }));
    }
    let clients = members.iter().map(|member| (member.name.clone(), member.client.kube()));
    let metrics = Arc::new(Metrics { hub: lab.client(HUB).await?, members: clients.collect() });
    let serving = async {
        if let Err(error) = server::serve(address, metrics).await {
            tracing::warn!("cannot serve logs and metrics: {error}");
        }
    };
    let watches = members.into_iter().map(|member| member.watch(address));
    tokio::join!(futures::future::join_all(watches), serving);
    Ok(())
}

struct Member {
    name: String,
    client: evenkeel_runtime::Client,
    writes: Semaphore,
}

/// The work in hand for a pod's latest version. A newer version replaces it.
struct Tended {
    /// When the pod was bound, given these images, or deleted, whichever came last.
    since: Instant,
    images: Vec<String>,
    deleted: bool,
    task: JoinHandle<()>,
}

impl Drop for Tended {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Member {
    /// `address` is where this process serves.
    async fn watch(self: Arc<Self>, address: SocketAddr) {
        let bound = watcher::Config::default().fields("spec.nodeName!=");
        let mut events = watcher(Api::<Pod>::all(self.client.kube()), bound).boxed();
        let mut pods = HashMap::new();
        let mut not_yet_relisted = HashMap::new();
        let mut failing = false;
        let mut registration = None;
        while let Some(event) = events.next().await {
            let was_failing = std::mem::replace(&mut failing, event.is_err());
            match event {
                Ok(Event::Init) => not_yet_relisted.extend(pods.drain()),
                Ok(Event::InitDone) => not_yet_relisted.clear(),
                Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                    if registration.is_none() && metrics::is_measured(&pod) {
                        registration = Some(tokio::spawn(self.clone().offer_metrics(address)));
                    }
                    let uid = pod.uid();
                    let earlier = pods.remove(&uid).or_else(|| not_yet_relisted.remove(&uid));
                    pods.insert(uid, self.tend(pod, earlier));
                }
                Ok(Event::Delete(pod)) => drop(pods.remove(&pod.uid())),
                Err(error) => {
                    if !was_failing {
                        tracing::warn!(member = self.name, "cannot watch pods: {error}");
                    }
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn offer_metrics(self: Arc<Self>, address: SocketAddr) {
        while let Err(error) = metrics::register(&self.client, &self.name, address).await {
            tracing::warn!(member = self.name, "cannot register the metrics APIs: {error}");
            sleep(RETRY).await;
        }
    }

    fn tend(self: &Arc<Self>, pod: Pod, earlier: Option<Tended>) -> Tended {
        let images: Vec<_> = script::images(&pod).map(str::to_owned).collect();
        let deleted = pod.metadata.deletion_timestamp.is_some();
        let unchanged = earlier.filter(|old| old.images == images && old.deleted == deleted);
        let since = unchanged.map_or_else(Instant::now, |old| old.since);
        Tended { since, images, deleted, task: tokio::spawn(self.clone().advance(pod, since)) }
    }

    /// Makes the pod's next change. The watch then brings the version that results.
    async fn advance(self: Arc<Self>, pod: Pod, since: Instant) {
        let api = Api::<Pod>::namespaced(self.client.kube(), &pod.namespace().unwrap_or_default());
        let name = pod.name_any();
        loop {
            let turn = self.writes.acquire().await;
            let outcome = match script::next(&pod, since.elapsed(), Timestamp::now()) {
                Step::Rest => return,
                Step::Wait(time) => {
                    drop(turn);
                    sleep(time).await;
                    continue;
                }
                Step::Report(status) => {
                    // The UID and resource version in the metadata guard this write.
                    let mut reported = Pod { status: Some(*status), ..pod.clone() };
                    reported.metadata.managed_fields = None;
                    api.replace_status(&name, &PostParams::default(), &reported).await.map(drop)
                }
                Step::Remove => {
                    let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
                    let at_once = DeleteParams::default().grace_period(0).preconditions(same_pod);
                    api.delete(&name, &at_once).await.map(drop)
                }
            };
            drop(turn);
            match outcome {
                Ok(()) => return,
                // The pod has changed or gone, and the watch will say so.
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => return,
                Err(error) => tracing::warn!(member = self.name, pod = name, "{error}"),
            }
            sleep(RETRY).await;
        }
    }
}
