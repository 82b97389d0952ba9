//! Every write to a Cluster: its finalizer, status and taints, and its removal.

mod execution_space;
mod remedies;
mod tainting;

use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::keys::finalizer;
use evenkeel_api::{Cluster, Kind, Lookup, ObjectKey, SyncMode, names};
use evenkeel_core::claim::gates::Gate;
use evenkeel_core::cluster::{
    Link, ProbeResult, admit_agent, describe_taints, is_ready, record_silence,
};
use evenkeel_core::event::{Event, EventReason, Involved};
use evenkeel_core::facts::Facts;
use evenkeel_core::object::meta;
use evenkeel_runtime::{Error, Next, Queue, RawObject, describe, urgently};
use futures::future::BoxFuture;
use jiff::Timestamp;

use self::execution_space::ExecutionSpaces;
use self::remedies::Remedies;
use self::tainting::Tainting;
use super::{Controller, Handles};
use crate::index::{Change, Observer, Stores};
use crate::links::{LinkChange, PushLink};

const WORKERS: usize = 5;
/// How often to check whether a deleted execution namespace has gone. The watch normally says so,
/// but does not see a namespace that has lost its label.
const REMOVAL_RECHECK: Duration = Duration::from_secs(10);
const WORKS_RECHECK: Duration = Duration::from_secs(2);
const AGENT_RECHECK: Duration = Duration::from_secs(5);

pub(super) struct Clusters {
    handles: Arc<Handles>,
    /// By the cluster's name.
    queue: Arc<Queue<String>>,
    spaces: ExecutionSpaces,
    tainting: Tainting,
    remedies: Remedies,
}

impl Observer for Clusters {
    fn notice(&self, change: &Change) {
        match change {
            Change::Cluster(cluster) => self.queue.add(cluster.key.name.to_string()),
            Change::Link(name, LinkChange::News) => self.queue.add((*name).into()),
            Change::Everything => {
                self.stores().links.agents.excuse_silence();
                queue_all(&self.handles, &self.queue);
            }
            _ => {}
        }
    }
}

impl Controller for Clusters {
    /// A standby keeps up its links to the members, and writes nothing.
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            tokio::join!(
                self.stores().clusters.synced(),
                self.spaces.synced(),
                self.stores().links.agents.synced()
            );
            queue_all(&self.handles, &self.queue);
            // A member's failure must not wait behind the backlog that another's has caused.
            self.queue.run(WORKERS, |name| urgently(self.clone().reconcile(name))).await;
        })
    }
}

impl Clusters {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        let (hub, queue) = (&handles.writer.stores.client, Queue::new("cluster", handles.retries));
        let on_policy = {
            let (handles, queue) = (handles.clone(), queue.clone());
            move || queue_all(&handles, &queue)
        };
        let follows_policies = handles.index.settings().gates.has(Gate::Failover);
        Arc::new(Self {
            handles: handles.clone(),
            spaces: ExecutionSpaces::watch(hub, queue.clone()),
            remedies: Remedies::watch(
                hub,
                handles.index.settings().controllers.remedy,
                on_policy.clone(),
            ),
            tainting: Tainting::new(hub, follows_policies, handles.failover_after, on_policy),
            queue,
        })
    }

    fn stores(&self) -> &Stores {
        &self.handles.writer.stores
    }

    async fn reconcile(self: Arc<Self>, name: String) -> Result<Next, Error> {
        let mut cluster = match self.stores().clusters.get(&ObjectKey::cluster_scoped(&name)) {
            Lookup::Found(stored) => stored.0.clone(),
            Lookup::Absent => {
                self.stop_probing(&name);
                self.stores().links.agents.dismiss(&name);
                return Ok(Next::OnChange);
            }
            Lookup::Unknown => return Ok(Next::OnChange),
        };
        // A Cluster that is being deleted keeps its connection: its objects are removed through it.
        let (member, agents_time) = if cluster.spec.sync_mode == SyncMode::Push {
            self.stores().links.agents.dismiss(&name);
            (Some(self.stores().links.push.attend(&name, &cluster).await?), None)
        } else {
            self.stop_probing(&name);
            (None, self.stores().links.agents.attend(&name, &cluster))
        };
        let next = agents_time.map_or(Next::OnChange, Next::After);
        if !self.handles.role.leads() {
            return Ok(next);
        }

        let mut space = Ok(());
        if cluster.metadata.deletion_timestamp.is_none() {
            if !is_held(&cluster) {
                cluster = self.hold_and_taint(cluster).await?;
            }
            // Health is published even if this fails.
            space = self.ensure_space(&name, &cluster).await;
            if Link::of(&cluster) == Link::Agent {
                space = space.and(self.stores().links.agents.ensure_lease(&cluster).await);
            }
        }
        if let Some(member) = member {
            cluster = self.publish_status(&name, cluster, &member).await?;
        } else if agents_time.is_none() {
            cluster = self.publish_silence(&name, cluster).await?;
        }
        if cluster.metadata.deletion_timestamp.is_some() {
            return self.remove(&name, &cluster).await;
        }
        let cluster = self.publish_remedies(&name, cluster).await?;
        let cluster = self.hold_and_taint(cluster).await?;
        // A Push member is reconciled after each probe. A Pull member is not probed, so it needs a
        // timer for its failover to begin when that is due.
        let is_failing_agent = cluster.spec.sync_mode == SyncMode::Pull && !is_ready(&cluster);
        space.map(
            |()| if is_failing_agent { next.or_sooner(Next::After(AGENT_RECHECK)) } else { next },
        )
    }

    fn stop_probing(&self, name: &str) {
        self.stores().links.push.dismiss(name);
        evenkeel_member::metrics::forget(name);
    }

    /// Puts on the finalizer, an agent's settings, and the taints that the stored status calls for.
    async fn hold_and_taint(&self, old: Arc<Cluster>) -> Result<Arc<Cluster>, Error> {
        let mut new = Cluster::clone(&old);
        if !is_held(&new) {
            new.metadata.finalizers.get_or_insert_default().push(finalizer::CLUSTER.into());
        }
        let (name, links) = (meta::name(&old.metadata), &self.stores().links);
        if old.spec.sync_mode == SyncMode::Pull {
            let (note, fleet) = (links.agents.note(name), self.handles.index.clusters());
            let fleet = fleet.iter().map(AsRef::as_ref);
            if let Err(impostor) =
                admit_agent(&mut new, note.as_ref(), self.handles.agent_settings, fleet)
            {
                self.tell(
                    &old,
                    EventReason::AgentRefused,
                    format!("It gets no Works, as {impostor}."),
                );
            }
        }
        let is_failing = match old.spec.sync_mode {
            SyncMode::Push => links.push.get(name).is_some_and(|it| it.contact().is_failing),
            SyncMode::Pull => links.contact(name).is_failing,
        };
        let fleet = || self.handles.index.clusters();
        if let Some(recurrence) = self.tainting.apply(&mut new, is_failing, fleet) {
            let about = Involved::ours(Kind::Cluster, &old.metadata);
            let event = Event::new(about, EventReason::FailoverSuspended, tainting::SUSPENDED);
            self.handles.writer.tell(Event { recurrence, ..event });
        }
        let written =
            as_stored(&old, self.stores().clusters.update(&old.metadata, (&*old, &new)).await);
        if new.spec.taints != old.spec.taints {
            self.warn_of(&old, EventReason::TaintClusterFailed, &written);
            if written.is_ok() {
                let summary = describe_taints(&new.spec.taints);
                tracing::info!("{}: {summary}", meta::name(&old.metadata));
                self.tell(
                    &old,
                    EventReason::TaintClusterSucceed,
                    format!("Taint cluster succeed: {summary}."),
                );
            }
        }
        written
    }

    async fn ensure_space(&self, name: &str, cluster: &Cluster) -> Result<(), Error> {
        let created = self.spaces.ensure(name).await;
        self.warn_of(cluster, EventReason::CreateExecutionSpaceFailed, &created);
        if created? {
            let namespace = names::execution_namespace(name);
            let message = format!("Created execution space({namespace}) for cluster({name}).");
            self.tell(cluster, EventReason::CreateExecutionSpaceSucceed, message);
        }
        Ok(())
    }

    async fn publish_status(
        &self,
        name: &str,
        old: Arc<Cluster>,
        member: &PushLink,
    ) -> Result<Arc<Cluster>, Error> {
        let Some(report) = member.report() else { return Ok(old) };
        let (mut status, began) = (old.status.clone(), Instant::now());
        report.record(&mut status, Timestamp::now());
        self.remedies.apply(name, &mut status);
        let reply =
            self.stores().clusters.update_status(&old.metadata, (&old.status, &status)).await;
        let written = as_stored(&old, reply)?;
        member.published(&report);
        report.note_stored(name, began.elapsed());
        if !report.health.is_recorded(&old.status) {
            self.announce(name, &written, &report.health);
        }
        Ok(written)
    }

    async fn publish_silence(&self, name: &str, old: Arc<Cluster>) -> Result<Arc<Cluster>, Error> {
        let mut status = old.status.clone();
        record_silence(&mut status, Timestamp::now());
        let is_news = status != old.status;
        self.remedies.apply(name, &mut status);
        let reply =
            self.stores().clusters.update_status(&old.metadata, (&old.status, &status)).await?;
        if is_news {
            tracing::warn!("cluster {name} is not ready: its agent is silent");
        }
        as_stored(&old, Ok(reply))
    }

    /// For the conditions that an agent or another program has written.
    async fn publish_remedies(&self, name: &str, old: Arc<Cluster>) -> Result<Arc<Cluster>, Error> {
        let Some(status) = self.remedies.correct(name, &old.status) else { return Ok(old) };
        as_stored(
            &old,
            self.stores().clusters.update_status(&old.metadata, (&old.status, &status)).await,
        )
    }

    async fn remove(&self, name: &str, cluster: &Cluster) -> Result<Next, Error> {
        if !is_held(cluster) {
            return Ok(Next::OnChange);
        }
        match Link::of(cluster) {
            Link::KarmadaAgent => self.spaces.preserve_copies(name).await?,
            Link::Agent if !self.spaces.delete_works(name).await? => {
                return Ok(Next::After(WORKS_RECHECK));
            }
            Link::Agent | Link::Push => {}
        }
        let gone = self.spaces.remove(name).await;
        self.warn_of(cluster, EventReason::RemoveExecutionSpaceFailed, &gone);
        if !gone? {
            return Ok(Next::After(REMOVAL_RECHECK));
        }
        self.stores().clusters.release(&cluster.metadata, finalizer::CLUSTER).await?;
        let message = format!("Removed execution space for cluster({name}).");
        self.tell(cluster, EventReason::RemoveExecutionSpaceSucceed, message);
        Ok(Next::OnChange)
    }

    fn announce(&self, name: &str, cluster: &Cluster, health: &ProbeResult) {
        let explanation = health.explanation();
        if health.is_ready() {
            tracing::info!("cluster {name} is ready");
        } else {
            tracing::warn!("cluster {name} is not ready: {explanation}");
        }
        self.tell(cluster, health.reason(), explanation);
    }

    fn tell(&self, cluster: &Cluster, reason: EventReason, message: String) {
        self.handles.writer.tell(Event::new(
            Involved::ours(Kind::Cluster, &cluster.metadata),
            reason,
            message,
        ));
    }

    /// Sends a warning event if `outcome` is an error. A conflict gets none, since a retry resolves
    /// it.
    fn warn_of<T>(&self, cluster: &Cluster, reason: EventReason, outcome: &Result<T, Error>) {
        if let Some(error) = outcome.as_ref().err().filter(|error| !error.is_conflict()) {
            self.tell(cluster, reason, describe(error));
        }
    }
}

/// The Cluster after an update, which gives no reply if nothing differed.
fn as_stored(
    old: &Arc<Cluster>,
    reply: Result<Option<RawObject>, Error>,
) -> Result<Arc<Cluster>, Error> {
    match reply? {
        Some(reply) => Ok(reply.decode()?),
        None => Ok(old.clone()),
    }
}

fn is_held(cluster: &Cluster) -> bool {
    cluster.metadata.finalizers.iter().flatten().any(|held| held == finalizer::CLUSTER)
}

fn queue_all(handles: &Handles, queue: &Queue<String>) {
    handles
        .index
        .cluster_objects()
        .all()
        .iter()
        .for_each(|(key, _)| queue.add(key.name.to_string()));
}
