//! Carrying out the gate's answer for one object. The only place that deletes from a member.

use evenkeel_api::{Kind, MetadataOnly, ObjectMeta, Work};
use evenkeel_core::event::{Event, EventReason, Involved};
use evenkeel_core::interpret::family::{Descent, selector};
use evenkeel_core::interpret::{kinds, pods};
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::object::{meta, secrecy};
use evenkeel_core::report::work_events;
use evenkeel_core::work::member;
use evenkeel_core::work::removal::{self, Cause, Fate, GateRequest, KeepReason, Nature};
use evenkeel_runtime::{Client, Error, Part};
use serde_json::{Value, json};

use super::{claims, findings};
use crate::error::MemberError;
use crate::family;
use crate::member::Member;
use crate::store::{self, managed_fields_of};

pub(crate) struct CopyRemoval<'a> {
    pub(crate) member: &'a Member,
    pub(crate) work: &'a Work,
    pub(crate) cause: Cause,
}

impl CopyRemoval<'_> {
    /// Returns why the copy is still there, if it is and is still ours.
    pub(crate) async fn run(&self, manifest: &Value) -> Result<Option<KeepReason>, MemberError> {
        let Self { member, work, cause } = *self;
        let client = member.connection()?;
        let store = match member.store(&client, Identity::of(manifest)).await {
            Err(MemberError::NotServed(_) | MemberError::Request(Error::InvalidName(_))) => {
                return Ok(None);
            }
            store => store?,
        };
        let key = store::key(&store, manifest);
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
            return Ok(Some(KeepReason::Unreplaced));
        }
        let is_preserved =
            work.spec.preserve_resources_on_deletion == Some(true) && cause != Cause::Renamed;
        let writers = &managed_fields_of(&raw)?;
        let request = GateRequest { object: &object, writers, cause, is_preserved };
        let fate = match request.foregone() {
            Some(fate) => fate,
            None => removal::decide(request, &findings::around(member, &client, &object).await?),
        };
        let hide = |error: Error| error.reworded(secrecy::hide([&object]));
        match fate {
            Fate::Keep(why) => {
                // A CronJob under its old name is in no Work's manifest, so rendering cannot
                // suspend it.
                if cause == Cause::Renamed && Nature::of(&object) == Nature::Schedule {
                    member.hub.confirm(work).await?;
                    let suspended = json!({"spec": {"suspend": true}});
                    store.remote().patch(&key, Part::Main, &suspended).await?;
                }
                Ok(Some(why))
            }
            Fate::HandOver(why) => {
                member.hub.confirm(work).await?;
                store
                    .remote()
                    .replace(&key, member::released(object.clone(), &why))
                    .await
                    .map_err(hide)?;
                if !matches!(why, KeepReason::Preserved | KeepReason::Unjoined) {
                    tell(
                        member,
                        work,
                        EventReason::HandedOver,
                        &format!("is left to the member, as {why}"),
                    );
                }
                Ok(None)
            }
            Fate::Delete => {
                member.hub.confirm(work).await?;
                if cause != Cause::Deleted {
                    claims::untie(&client, store.remote(), &object).await?;
                }
                let noted = self.note_pods(&client, &object).await?;
                store.delete(&metadata).await.map_err(hide)?;
                match store.get(&key).found() {
                    Some(_) => Ok(Some(held_by(&metadata, manifest))),
                    None if noted.is_some() => Ok(noted),
                    None => self.last_pod(&client, manifest).await,
                }
            }
        }
    }

    /// Whether the Work is to stay until the copy's pods have ended.
    fn awaits_pods(&self, manifest: &Value) -> bool {
        match self.cause {
            Cause::Unjoined => false,
            Cause::Deleted | Cause::Unplaced => {
                !self.member.surroundings().is_replaced_in_place(self.work, manifest)
            }
            Cause::Renamed | Cause::Emptied => true,
        }
    }

    /// Before a custom resource is deleted, records on the Work which objects own its pods.
    /// Afterwards they could not be traced to it. Returns a reason to wait if it has any pod.
    async fn note_pods(
        &self,
        client: &Client,
        copy: &Value,
    ) -> Result<Option<KeepReason>, MemberError> {
        if Descent::of(copy) != Descent::Unknown || !self.awaits_pods(copy) {
            return Ok(None);
        }
        let family = match family::find(client, copy).await.map_err(MemberError::from) {
            // The search reads the owners of other pods too. A failure there must not keep a copy
            // whose template the user has deleted.
            Err(error) if self.cause == Cause::Deleted && !error.is_passing() => {
                return Ok(None);
            }
            found => found?,
        };
        let Some(pod) = family.pods().first() else { return Ok(None) };
        let (stored, mut noted) = (&self.work.metadata, self.work.metadata.clone());
        removal::note_pod_owners(&mut noted, &family);
        self.member.hub.works().store_metadata(stored, &noted).await?;
        Ok(Some(KeepReason::Ending(format!("Pod {}", pod.name()))))
    }

    /// A workload has left a cluster only when its pods have ended there.
    async fn last_pod(
        &self,
        client: &Client,
        manifest: &Value,
    ) -> Result<Option<KeepReason>, MemberError> {
        let (workload, owners) = (Identity::of(manifest), removal::pod_owners(&self.work.metadata));
        let runs_pods = kinds::runs_pods(workload.api_version, workload.kind) || !owners.is_empty();
        if !runs_pods || !self.awaits_pods(manifest) {
            return Ok(None);
        }
        let pods: Vec<Value> =
            family::pods(client, workload.namespace, &selector(manifest)).await?;
        let last = pods
            .iter()
            .find(|pod| pods::is_run_by(pod, workload) || pods::is_owned_by(pod, &owners));
        Ok(last.map(|pod| KeepReason::Ending(findings::pod_title(pod))))
    }
}

fn held_by(object: &ObjectMeta, manifest: &Value) -> KeepReason {
    match object.finalizers.as_deref() {
        None | Some([]) => KeepReason::Ending(manifest::title(manifest)),
        Some(finalizers) => KeepReason::Finalizer(finalizers.join(", ")),
    }
}

/// Tells of a copy at its template and at its Cluster.
pub(crate) fn tell(member: &Member, work: &Work, reason: EventReason, news: &str) {
    let Some(manifest) = work.spec.workload.manifests.first() else { return };
    let message = format!("{} in {} {news}.", manifest::title(manifest), member.name);
    tracing::info!("{message}");
    let cluster = member.view().cluster.map(|it| Involved::ours(Kind::Cluster, &it.metadata));
    for about in work_events::template_of(work).into_iter().chain(cluster) {
        member.hub.tell(Event::new(about, reason, &message));
    }
}
