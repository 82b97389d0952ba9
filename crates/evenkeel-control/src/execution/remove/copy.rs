//! Carrying out the gate's answer for one object. The only place that deletes from a member.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Kind, ObjectMeta, Work, names};
use evenkeel_core::manifest::Identity;
use evenkeel_core::removal::{self, Cause, Fate, Nature, Reason, Request};
use evenkeel_core::{kinds, member, meta, render, traits};
use evenkeel_runtime::{Client, Error, Part, Severity};
use serde_json::{Value, json};

use super::{claims, findings};
use crate::execution::apply::{self, Trouble};
use crate::execution::connection;
use crate::execution::members::Member;
use crate::hub::{Hub, MetadataOnly, Subject};
use crate::refusals::redact;

pub(super) struct Removal<'a> {
    pub(super) hub: &'a Hub,
    pub(super) member: &'a Member,
    pub(super) work: &'a Work,
    pub(super) cause: Cause,
}

impl Removal<'_> {
    /// Returns why the copy is still there, if it is and is still ours.
    pub(super) async fn run(&self, manifest: &Value) -> Result<Option<Reason>, Trouble> {
        let Self { hub, member, work, cause } = *self;
        let client = connection(hub, member)?;
        let store = match member.store(&client, Identity::of(manifest)).await {
            Err(Trouble::NotServed(_) | Trouble::Request(Error::InvalidName(_))) => {
                return Ok(None);
            }
            store => store?,
        };
        let key = apply::key(&store, manifest);
        let raw = match store.remote().get(&key).await {
            Ok(Some(raw)) => raw,
            Ok(None) => return self.last_pod(&client, manifest).await,
            Err(Error::InvalidName(_)) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let object: Value = raw.decode().map_err(Error::from)?;
        let MetadataOnly { metadata } = raw.decode().map_err(Error::from)?;
        if !member::belongs_to(&object, meta::name(&work.metadata)) {
            return Ok(None);
        }
        if meta::is_terminating(&metadata) {
            return Ok(Some(held_by(&metadata, manifest)));
        }
        if cause == Cause::Renamed && removal::lacks_status(work, &object) {
            return Ok(Some(Reason::Unreplaced));
        }
        let is_preserved =
            work.spec.preserve_resources_on_deletion == Some(true) && cause != Cause::Renamed;
        let request = Request { object: &object, cause, is_preserved };
        let fate = match request.foregone() {
            Some(fate) => fate,
            None => {
                removal::decide(request, &findings::around(hub, member, &client, &object).await?)
            }
        };
        let hide = |error| redact(error, &[&object]);
        match fate {
            Fate::Keep(why) => {
                // No Work describes it any more, so none can suspend it.
                if cause == Cause::Renamed && Nature::of(&object) == Nature::Schedule {
                    let suspended = json!({"spec": {"suspend": true}});
                    store.remote().patch(&key, Part::Main, &suspended).await?;
                }
                Ok(Some(why))
            }
            Fate::HandOver(why) => {
                store
                    .remote()
                    .replace(&key, member::released(object.clone(), &why))
                    .await
                    .map_err(hide)?;
                if !matches!(why, Reason::Preserved | Reason::Unjoined) {
                    tell(
                        hub,
                        work,
                        Severity::Normal,
                        "HandedOver",
                        &format!("is left to the member, as {why}"),
                    );
                }
                Ok(None)
            }
            Fate::Delete => {
                if cause != Cause::Deleted {
                    claims::untie(&client, store.remote(), &object).await?;
                }
                store.delete(&metadata).await.map_err(hide)?;
                match store.get(&key).found() {
                    Some(_) => Ok(Some(held_by(&metadata, manifest))),
                    None => self.last_pod(&client, manifest).await,
                }
            }
        }
    }

    /// A workload has left a cluster only when its pods have ended there.
    async fn last_pod(&self, client: &Client, manifest: &Value) -> Result<Option<Reason>, Trouble> {
        let workload = Identity::of(manifest);
        let is_back = || {
            super::binding(self.hub, self.work)
                .is_some_and(|it| it.spec.is_placed_on(&self.member.name))
        };
        let matters = match self.cause {
            Cause::Deleted | Cause::Unjoined => false,
            Cause::Unplaced => !is_back() || traits::is_singleton(manifest),
            Cause::Renamed | Cause::Emptied => true,
        };
        if !matters || !kinds::runs_pods(workload.api_version, workload.kind) {
            return Ok(None);
        }
        let pods =
            findings::pods(client, workload.namespace, &removal::pod_selector(manifest)).await?;
        let last = pods.iter().find(|pod| removal::is_run_by(pod, workload));
        Ok(last.map(|pod| Reason::Ending(findings::title(pod))))
    }
}

fn held_by(object: &ObjectMeta, manifest: &Value) -> Reason {
    match object.finalizers.as_deref() {
        None | Some([]) => Reason::Ending(findings::title(manifest)),
        Some(finalizers) => Reason::Finalizer(finalizers.join(", ")),
    }
}

/// Tells of a copy where its user looks, which is at its hub object even if that is gone.
pub(super) fn tell(hub: &Hub, work: &Work, severity: Severity, reason: &'static str, news: &str) {
    let Some(manifest) = work.spec.workload.manifests.first() else { return };
    let cluster = names::cluster_of(meta::namespace(&work.metadata)).unwrap_or_default();
    let message = format!("{} in {cluster} {news}.", findings::title(manifest));
    tracing::info!("{message}");
    let Identity { api_version, kind, namespace, name } = Identity::of(manifest);
    let uid = manifest
        .pointer("/metadata/annotations")
        .and_then(|it| it.get(annotation::TEMPLATE_UID)?.as_str());
    let template = ObjectMeta {
        namespace: render::binding_of(&work.metadata)
            .filter(|_| !namespace.is_empty())
            .map(|it| it.0.into()),
        name: Some(name.into()),
        uid: uid.map(Into::into),
        ..ObjectMeta::default()
    };
    hub.tell(Subject::other(api_version, kind, &template), severity, reason, message.clone());
    if let Some(cluster) = hub.fleet.cluster(cluster) {
        hub.tell(Subject::new(Kind::Cluster, &cluster.metadata), severity, reason, message);
    }
}
