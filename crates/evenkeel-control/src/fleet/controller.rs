//! Every write to a Cluster: its finalizer, status and taints, and its removal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::keys::finalizer;
use evenkeel_api::{Cluster, Kind, SyncMode, names};
use evenkeel_core::cluster::{
    FailoverState, ProbeResult, describe_taints, is_ready, record_silence,
};
use evenkeel_core::object::meta;
use evenkeel_runtime::{
    Cached, Change, Client, Error, Events, Lookup, Next, ObjectKey, Queue, RawObject, Severity,
    Store, WatchFilter, describe,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;

use super::agents::Agents;
use super::execution_space::ExecutionSpaces;
use super::member::{Member, Members};
use super::monitor::Context;
use super::tainting::{self, Tainting};
use super::{FleetChange, Listener};
use crate::hub::Subject;
use crate::leadership::Role;
use crate::{Options, setup};

const WORKERS: usize = 5;
/// A namespace's end is normally seen by the watch; this covers one that has lost its label.
const REMOVAL_RECHECK: Duration = Duration::from_secs(10);
const AGENT_RECHECK: Duration = Duration::from_secs(5);

pub(super) struct Stored(pub(super) Arc<Cluster>);

impl Cached for Stored {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        object.decode().map(Self)
    }
}

pub(super) struct Controller {
    pub(super) clusters: Arc<Store<Stored>>,
    pub(super) members: Members,
    pub(super) agents: Agents,
    role: Role,
    spaces: ExecutionSpaces,
    tainting: Tainting,
    queue: Arc<Queue<String>>,
    events: Events,
}

impl Controller {
    pub(super) fn new(
        hub: &Client,
        options: &Options,
        role: Role,
        events: Events,
        listener: Listener,
    ) -> Self {
        let (queue, options) = (Queue::new("cluster", options.retries), options.fleet);
        let context = Context { options, queue: queue.clone(), listener, started: Instant::now() };
        let clusters = Arc::new(watch_clusters(hub, context.clone()));
        let (known, due) = (clusters.clone(), queue.clone());
        Self {
            clusters,
            tainting: Tainting::new(hub, options, move || queue_each(&known, &due)),
            agents: Agents::watch(hub, context.clone()),
            members: Members::new(hub, context),
            role,
            spaces: ExecutionSpaces::watch(hub, queue.clone()),
            queue,
            events,
        }
    }

    pub(super) fn all(&self) -> Vec<Arc<Cluster>> {
        self.clusters.all().into_iter().map(|(_, stored)| stored.0.clone()).collect()
    }

    pub(super) fn queue_all(&self) {
        self.agents.excuse_silence();
        queue_each(&self.clusters, &self.queue);
    }

    pub(super) async fn run(self: Arc<Self>) {
        tokio::join!(self.clusters.synced(), self.spaces.synced());
        self.queue.run(WORKERS, |name| self.clone().reconcile(name)).await;
    }

    async fn reconcile(self: Arc<Self>, name: String) -> Result<Next, Error> {
        let mut cluster = match self.clusters.get(&ObjectKey::cluster_scoped(&name)) {
            Lookup::Found(stored) => stored.0.clone(),
            Lookup::Absent => {
                self.members.dismiss(&name);
                self.agents.dismiss(&name);
                return Ok(Next::OnChange);
            }
            Lookup::Unknown => return Ok(Next::OnChange),
        };
        // A Cluster that is being deleted keeps its connection: its objects are removed through it.
        let (member, agents_time) = if cluster.spec.sync_mode == SyncMode::Push {
            self.agents.dismiss(&name);
            (Some(self.members.attend(&name, &cluster).await?), None)
        } else {
            self.members.dismiss(&name);
            (None, self.agents.attend(&name, &cluster))
        };
        let next = agents_time.map_or(Next::OnChange, Next::After);
        if !self.role.leads() {
            return Ok(next);
        }

        let mut space = Ok(());
        if cluster.metadata.deletion_timestamp.is_none() {
            if !is_held(&cluster) {
                cluster = self.hold_and_taint(cluster).await?;
            }
            // Health is published even if this fails.
            space = self.ensure_space(&name, &cluster).await;
        }
        if let Some(member) = member {
            cluster = self.publish_status(&name, cluster, &member).await?;
        } else if agents_time.is_none() {
            cluster = self.publish_silence(&name, cluster).await?;
        }
        if cluster.metadata.deletion_timestamp.is_some() {
            return self.remove(&name, &cluster).await;
        }
        let cluster = self.hold_and_taint(cluster).await?;
        // No probe brings a Pull member here, and its failover may come due.
        let is_failing_agent = cluster.spec.sync_mode == SyncMode::Pull && !is_ready(&cluster);
        space.map(
            |()| if is_failing_agent { next.or_sooner(Next::After(AGENT_RECHECK)) } else { next },
        )
    }

    /// Puts on the finalizer, and the taints that the stored status calls for.
    async fn hold_and_taint(&self, old: Arc<Cluster>) -> Result<Arc<Cluster>, Error> {
        let mut new = Cluster::clone(&old);
        if !is_held(&new) {
            new.metadata.finalizers.get_or_insert_default().push(finalizer::CLUSTER.into());
        }
        let member = self.members.get(meta::name(&old.metadata));
        let is_pulled = old.spec.sync_mode == SyncMode::Pull;
        let is_failing = member.map_or(is_pulled && !is_ready(&old), |it| it.is_failing());
        if self.tainting.apply(&mut new, is_failing, || self.all()) == FailoverState::Suspended {
            let message = tainting::SUSPENDED.into();
            self.events.publish(reference(&old), Severity::Warning, "FailoverSuspended", message);
        }
        let written = as_stored(&old, self.clusters.update(&old.metadata, (&*old, &new)).await);
        if new.spec.taints != old.spec.taints {
            self.warn_of(&old, "TaintClusterFailed", &written);
            if written.is_ok() {
                let summary = describe_taints(&new.spec.taints);
                tracing::info!("{}: {summary}", meta::name(&old.metadata));
                self.note(
                    &old,
                    "TaintClusterSucceed",
                    format!("Taint cluster succeed: {summary}."),
                );
            }
        }
        written
    }

    async fn ensure_space(&self, name: &str, cluster: &Cluster) -> Result<(), Error> {
        let created = self.spaces.ensure(name).await;
        self.warn_of(cluster, "CreateExecutionSpaceFailed", &created);
        if created? {
            let namespace = names::execution_namespace(name);
            let message = format!("Created execution space({namespace}) for cluster({name}).");
            self.note(cluster, "CreateExecutionSpaceSucceed", message);
        }
        Ok(())
    }

    async fn publish_status(
        &self,
        name: &str,
        old: Arc<Cluster>,
        member: &Member,
    ) -> Result<Arc<Cluster>, Error> {
        let Some(report) = member.report() else { return Ok(old) };
        let mut status = old.status.clone();
        report.record(&mut status, Timestamp::now());
        let reply = self.clusters.update_status(&old.metadata, (&old.status, &status)).await;
        let written = as_stored(&old, reply)?;
        member.published(&report);
        if !report.health.is_recorded(&old.status) {
            self.announce(name, &written, &report.health);
        }
        Ok(written)
    }

    async fn publish_silence(&self, name: &str, old: Arc<Cluster>) -> Result<Arc<Cluster>, Error> {
        let mut status = old.status.clone();
        record_silence(&mut status, Timestamp::now());
        let reply = self.clusters.update_status(&old.metadata, (&old.status, &status)).await?;
        if reply.is_some() {
            tracing::warn!("cluster {name} is not ready: its agent is silent");
        }
        as_stored(&old, Ok(reply))
    }

    async fn remove(&self, name: &str, cluster: &Cluster) -> Result<Next, Error> {
        if !is_held(cluster) {
            return Ok(Next::OnChange);
        }
        if cluster.spec.sync_mode == SyncMode::Pull {
            self.spaces.preserve_copies(name).await?;
        }
        let gone = self.spaces.remove(name).await;
        self.warn_of(cluster, "RemoveExecutionSpaceFailed", &gone);
        if !gone? {
            return Ok(Next::After(REMOVAL_RECHECK));
        }
        self.clusters.release(&cluster.metadata, finalizer::CLUSTER).await?;
        let message = format!("Removed execution space for cluster({name}).");
        self.note(cluster, "RemoveExecutionSpaceSucceed", message);
        Ok(Next::OnChange)
    }

    fn announce(&self, name: &str, cluster: &Cluster, health: &ProbeResult) {
        let explanation = health.explanation();
        if health.is_ready() {
            tracing::info!("cluster {name} is ready");
            self.note(cluster, health.reason(), explanation);
        } else {
            tracing::warn!("cluster {name} is not ready: {explanation}");
            self.events.publish(
                reference(cluster),
                Severity::Warning,
                health.reason(),
                explanation,
            );
        }
    }

    fn note(&self, cluster: &Cluster, reason: &'static str, message: String) {
        self.events.publish(reference(cluster), Severity::Normal, reason, message);
    }

    /// A conflict is left out: it mends itself.
    fn warn_of<T>(&self, cluster: &Cluster, reason: &'static str, outcome: &Result<T, Error>) {
        if let Some(error) = outcome.as_ref().err().filter(|error| !error.is_conflict()) {
            self.events.publish(reference(cluster), Severity::Warning, reason, describe(error));
        }
    }
}

fn queue_each(clusters: &Store<Stored>, queue: &Queue<String>) {
    clusters.all().iter().for_each(|(key, _)| queue.add(key.name.to_string()));
}

fn watch_clusters(hub: &Client, Context { queue, listener, .. }: Context) -> Store<Stored> {
    Store::watch(setup::ours(hub, Kind::Cluster), WatchFilter::default(), move |change| {
        if let Change::Object { key, old, new } = change {
            let [old, new] = [old, new].map(|stored| stored.map(|Stored(cluster)| cluster.clone()));
            queue.add(key.name.to_string());
            listener(FleetChange::Cluster { old, new });
        }
    })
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

fn reference(cluster: &Cluster) -> ObjectReference {
    Subject::new(Kind::Cluster, &cluster.metadata).reference()
}
