//! Measures a workload's ready pods across all members, from the pods themselves.
//!
//! Nothing is sampled. Each member's watch brings every change, and the changes are replayed in
//! etcd's order, so the order in which they arrive can neither fake a dip nor hide one.

mod history;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_runtime::Task;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, ListParams, WatchEvent, WatchParams};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

pub use self::history::Reading;
use self::history::{Change, History, Revision, Snapshot, State};
use crate::error::{Error, Result};
use crate::kubelet::is_ready;
use crate::lab::Lab;

const CATCH_UP: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(100);

pub struct ReadyMeter {
    sources: Vec<Source>,
    record: Arc<watch::Sender<Record>>,
    _watches: Vec<Task>,
}

struct Record {
    history: History,
    /// A member whose pods changed while it could not be watched.
    gap: Option<String>,
    /// The history is known to be whole up to here, so any watch may resume from it.
    checked: Revision,
}

/// The workload's pods in one member.
#[derive(Clone)]
struct Source {
    name: String,
    member: usize,
    pods: Api<Pod>,
    selector: String,
}

impl ReadyMeter {
    /// Starts measuring the pods in `namespace` that match a label selector.
    pub async fn start(lab: &Lab, namespace: &str, selector: &str) -> Result<Self> {
        let mut sources = Vec::new();
        for (member, name) in lab.members().into_iter().enumerate() {
            let pods = Api::namespaced(lab.client(&name).await?, namespace);
            sources.push(Source { name, member, pods, selector: selector.to_owned() });
        }
        let snapshots = try_join_all(sources.iter().map(Source::snapshot)).await?;
        let history = History::new(&snapshots);
        let record = Arc::new(watch::Sender::new(Record { history, gap: None, checked: 0 }));
        let watches = sources.iter().zip(&snapshots).map(|(source, snapshot)| {
            Task::spawn(source.clone().follow(snapshot.revision, record.clone()))
        });
        Ok(Self { _watches: watches.collect(), sources, record })
    }

    /// Everything up to this call. Every member must be running.
    pub async fn read(&self) -> Result<Reading> {
        let end = self.catch_up().await?;
        Ok(self.record.borrow().history.replay(end))
    }

    /// The same, apart for each value of the pods' `app` label.
    pub async fn read_by_app(&self) -> Result<BTreeMap<String, Reading>> {
        let end = self.catch_up().await?;
        Ok(self.record.borrow().history.replay_by_app(end))
    }

    async fn catch_up(&self) -> Result<Revision> {
        let snapshots = try_join_all(self.sources.iter().map(Source::snapshot)).await?;
        let end = snapshots.iter().map(|snapshot| snapshot.revision).min().unwrap_or_default();
        let settled = |record: &Record| {
            record.gap.is_some() || snapshots.iter().all(|now| record.history.explains(now))
        };
        let mut updates = self.record.subscribe();
        match timeout(CATCH_UP, updates.wait_for(settled)).await {
            Ok(Ok(record)) => record.gap.clone().map(Error::MeterGap).map_or(Ok(()), Err)?,
            _ => return Err(Error::MeterBehind),
        }
        self.record.send_modify(|record| record.checked = record.checked.max(end));
        Ok(end)
    }
}

impl Source {
    async fn snapshot(&self) -> Result<Snapshot> {
        let list = self.pods.list(&ListParams::default().labels(&self.selector)).await;
        let list = list.map_err(|source| Error::Request {
            action: "list pods",
            cluster: self.name.clone(),
            source: Box::new(source),
        })?;
        Ok(Snapshot {
            revision: revision(list.metadata.resource_version.as_deref()),
            member: self.member,
            pods: list.iter().map(|pod| self.change(pod, state(pod))).collect(),
        })
    }

    async fn follow(self, mut seen: Revision, record: Arc<watch::Sender<Record>>) {
        loop {
            let outcome = self.watch(&mut seen, &record).await;
            // A restarted API server cannot replay its past. Nothing is lost if nothing changed.
            if matches!(outcome, Err(kube::Error::Api(status)) if status.code == 410)
                && let Ok(snapshot) = self.snapshot().await
            {
                let checked = record.borrow().checked;
                if record.borrow().history.explains(&snapshot) {
                    seen = snapshot.revision;
                } else if checked > seen {
                    seen = checked;
                } else {
                    return record.send_modify(|record| record.gap = Some(self.name));
                }
                continue;
            }
            sleep(RETRY).await;
        }
    }

    async fn watch(&self, seen: &mut Revision, record: &watch::Sender<Record>) -> kube::Result<()> {
        let params = WatchParams::default().labels(&self.selector);
        let mut events = self.pods.watch(&params, &seen.to_string()).await?.boxed();
        while let Some(event) = events.try_next().await? {
            let change = match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => {
                    self.change(&pod, state(&pod))
                }
                WatchEvent::Deleted(pod) => self.change(&pod, State::Gone),
                WatchEvent::Bookmark(mark) => {
                    *seen = revision(Some(&mark.metadata.resource_version)).max(*seen);
                    continue;
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            };
            *seen = change.revision;
            record.send_modify(|record| record.history.record(change));
        }
        Ok(())
    }

    fn change(&self, pod: &Pod, state: State) -> Change {
        let revision = revision(pod.metadata.resource_version.as_deref());
        let app = pod.labels().get("app").cloned().unwrap_or_default();
        Change { revision, member: self.member, uid: pod.uid().unwrap_or_default(), app, state }
    }
}

/// Services stop sending traffic to a pod as soon as it is deleted, whatever its conditions say.
pub fn serves(pod: &Pod) -> bool {
    is_ready(pod) && pod.metadata.deletion_timestamp.is_none()
}

fn state(pod: &Pod) -> State {
    if serves(pod) { State::Ready } else { State::Unready }
}

fn revision(resource_version: Option<&str>) -> Revision {
    resource_version.and_then(|text| text.parse().ok()).unwrap_or_default()
}
