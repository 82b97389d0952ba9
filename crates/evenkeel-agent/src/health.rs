//! Probing the member, and telling the hub: in the Cluster's status, and in a note on the Lease.

use std::sync::Arc;
use std::time::Instant;

use evenkeel_api::{Cluster, Kind};
use evenkeel_core::cluster::{AgentNote, AgentSettings, Thresholds};
use evenkeel_core::event::{Event, Involved};
use evenkeel_core::facts::Reachability;
use evenkeel_member::hub::Upstream;
use evenkeel_member::probe::{Monitor, ProbeContext, Probing, StatusReport};
use evenkeel_runtime::{Error, describe};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use crate::view::{News, View};

pub(crate) struct Health {
    pub(crate) view: Arc<View>,
    pub(crate) note: Arc<Mutex<AgentNote>>,
    /// Has the Lease renewed at once.
    pub(crate) note_changed: Arc<Notify>,
    pub(crate) news: UnboundedSender<News>,
}

impl Health {
    /// Runs until it is dropped. A write that fails is made again after the next probe.
    pub(crate) async fn run(self) {
        let (view, started) = (&self.view, Instant::now());
        let (mut current, mut published) = (None::<(AgentSettings, Monitor)>, None);
        loop {
            view.cluster_changed.notified().await;
            let Some((settings, cluster)) = view.settings().zip(view.cluster()) else { continue };
            let (_, monitor) = match current.take() {
                Some(same) if same.0 == settings => current.insert(same),
                earlier => {
                    let findings =
                        earlier.map(|(_, monitor)| monitor.findings()).unwrap_or_default();
                    let (connection, context) =
                        (Ok(view.member.clone()), self.context(settings, started));
                    current.insert((
                        settings,
                        Monitor::start(&view.name, connection, &cluster.spec, findings, &context),
                    ))
                }
            };
            monitor.count_by(&cluster.spec);
            self.note_contact(monitor);

            let Some(report) = monitor.findings().report else { continue };
            match self.publish(&cluster, &report).await {
                Ok(()) if report.surveyed_at() > published => {
                    published = report.surveyed_at();
                    self.note.lock().surveys += 1;
                }
                Ok(()) | Err(Error::Fenced) => {}
                Err(error) => {
                    tracing::debug!("cannot write the Cluster's status: {}", describe(&error))
                }
            }
        }
    }

    fn context(&self, settings: AgentSettings, started: Instant) -> ProbeContext {
        let thresholds = Thresholds {
            success: settings.success_threshold.unsigned_abs(),
            failure: settings.failure_threshold.unsigned_abs(),
        };
        let changed = self.view.cluster_changed.clone();
        ProbeContext {
            probing: Probing { interval: settings.probe_interval.unsigned_abs(), thresholds },
            started,
            listener: Arc::new(move |_| changed.notify_one()),
        }
    }

    fn note_contact(&self, monitor: &Monitor) {
        let contact = monitor.findings().contact();
        let earlier = std::mem::replace(&mut *self.view.contact.lock(), contact);
        let mut note = self.note.lock();
        note.is_reachable = contact.reachability == Reachability::Reachable;
        (note.is_failing, note.has_cordoned_node) = (contact.is_failing, contact.has_cordoned_node);
        if earlier != contact {
            self.note_changed.notify_one();
        }
        if earlier.reachability != contact.reachability {
            let _unless_it_is_ending = self.news.send(News::Reachability);
        }
    }

    async fn publish(&self, cluster: &Cluster, report: &StatusReport) -> Result<(), Error> {
        let mut status = cluster.status.clone();
        report.record(&mut status, Timestamp::now());
        let began = Instant::now();
        self.view.clusters.update_status(&cluster.metadata, (&cluster.status, &status)).await?;
        report.note_stored(&self.view.name, began.elapsed());
        if !report.health.is_recorded(&cluster.status) {
            let about = Involved::ours(Kind::Cluster, &cluster.metadata);
            self.view.tell(Event::new(about, report.health.reason(), report.health.explanation()));
        }
        Ok(())
    }
}
