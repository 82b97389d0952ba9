//! Making one object in a member match its manifest.

use std::time::{Duration, Instant};

use evenkeel_api::Work;
use evenkeel_core::drift::{self, Absence, Notices};
use evenkeel_core::manifest::{self, Identity};
use evenkeel_core::member::{self, Obstacle, Seen, Sighting};
use evenkeel_core::removal::{self, Order};
use evenkeel_core::rules::Rules;
use evenkeel_core::{meta, render};
use evenkeel_runtime::{Client, Error, Lookup, ObjectKey, Store};
use serde_json::Value;

use super::members::{Member, MemberObject, Written};
use crate::hub::{Hub, KindName};
use crate::refusals::redact;

/// After this long without a listing, objects are read one by one.
const LISTING_WITHIN: Duration = Duration::from_secs(2);
/// Bounds the cost of a fight with a controller in the member.
const BETWEEN_REPAIRS: Duration = Duration::from_secs(1);

/// So many repairs, each within this time of the last, are a fight.
const REPAIRS_IN_A_FIGHT: u32 = 3;
const FIGHT_IS_OVER_AFTER: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Trouble {
    #[error(transparent)]
    Request(#[from] Error),
    #[error(transparent)]
    Update(#[from] Obstacle),
    #[error("the member does not serve {0}")]
    NotServed(KindName),
    #[error("the member is unreachable")]
    NoConnection,
    #[error("it is being deleted in the member, and is made again once it has gone")]
    Terminating,
    #[error(
        "it was deleted in the member and may have done its work, so it is not made again; to run it anew, delete it on the hub and create it again"
    )]
    MayHaveRun,
    #[error(
        "an override renames it after it has started, so it is not made again; remove that override"
    )]
    RanUnderAnotherName,
}

impl Trouble {
    /// Whether it says nothing about the manifest, and is not worth a report.
    pub(super) fn is_passing(&self) -> bool {
        use Error::{Fenced, Refused, Unreachable};
        matches!(self, Self::Request(Refused { code: 409 | 429, .. } | Unreachable { .. } | Fenced))
    }

    pub(super) fn is_server_fault(&self) -> bool {
        matches!(self, Self::Request(Error::Refused { code: 500.., .. }))
    }

    /// An object's namespace may be a moment behind it, and most deletions take no longer.
    pub(super) fn may_end_soon(&self) -> bool {
        matches!(self, Self::Terminating)
            || matches!(self, Self::Request(error) if error.is_not_found())
    }
}

pub(super) enum Applied {
    Done(Seen),
    /// It finished, and was deleted in the member.
    Cleared,
    /// It has drifted again right after a repair.
    TooSoon(Duration),
    /// It needs a write, and dispatch is suspended or its Work is going.
    HeldBack(Sighting),
    Failed(Sighting, Trouble),
}

pub(super) async fn manifest(
    hub: &Hub,
    member: &Member,
    client: &Client,
    (work, ordinal): (&Work, usize),
    notices: &mut Notices,
) -> Applied {
    let manifest =
        member::marked(work.spec.workload.manifests.get(ordinal).unwrap_or(&Value::Null), work);
    let store = match member.store(client, Identity::of(&manifest)).await {
        Ok(store) => store,
        Err(trouble @ Trouble::NotServed(_)) => return Applied::Failed(Sighting::Absent, trouble),
        Err(trouble) => return Applied::Failed(Sighting::Unknown, trouble),
    };
    let rules = hub.rules(&manifest);
    let mut attempt = Attempt {
        hub,
        notices,
        member,
        store: &store,
        work,
        ordinal,
        manifest: &manifest,
        rules,
        existing: None,
    };
    if let Err(error) = attempt.find().await {
        return Applied::Failed(Sighting::Unknown, error.into());
    }
    match attempt.run().await {
        Ok(Applied::Done(seen)) if seen.object.pointer("/metadata/deletionTimestamp").is_some() => {
            Applied::Failed(Sighting::Found(seen), Trouble::Terminating)
        }
        Ok(applied) => applied,
        Err(trouble @ Trouble::Update(Obstacle::NotOurs)) => {
            Applied::Failed(Sighting::Absent, trouble)
        }
        Err(trouble) => Applied::Failed(attempt.sighting(), trouble),
    }
}

pub(super) fn key(store: &Store<MemberObject>, manifest: &Value) -> ObjectKey {
    let object = Identity::of(manifest);
    store.remote().kind().key(object.namespace, object.name)
}

pub(super) async fn read(
    store: &Store<MemberObject>,
    manifest: &Value,
) -> Result<Option<Value>, Error> {
    Ok(store.remote().get(&key(store, manifest)).await?.map(|raw| raw.decode()).transpose()?)
}

struct Attempt<'a> {
    hub: &'a Hub,
    notices: &'a mut Notices,
    member: &'a Member,
    store: &'a Store<MemberObject>,
    work: &'a Work,
    ordinal: usize,
    manifest: &'a Value,
    rules: Rules,
    existing: Option<Seen>,
}

impl Attempt<'_> {
    async fn find(&mut self) -> Result<(), Error> {
        let _or_read_it = tokio::time::timeout(LISTING_WITHIN, self.store.synced()).await;
        let found = match self.store.get(&key(self.store, self.manifest)) {
            Lookup::Found(cached) => {
                let (mut object, kind) = (cached.packed.unpack()?, Identity::of(self.manifest));
                manifest::set_kind(&mut object, kind.api_version, kind.kind);
                Some(object)
            }
            Lookup::Absent => None,
            Lookup::Unknown => read(self.store, self.manifest).await?,
        };
        self.existing = found.map(|object| Seen::new(object, &self.rules));
        Ok(())
    }

    async fn run(&mut self) -> Result<Applied, Trouble> {
        match self.write().await {
            // The cache is behind, or the object lacks the label that the watch selects.
            Err(Trouble::Request(error)) if error.is_conflict() => {
                let found = read(self.store, self.manifest).await?;
                self.existing = found.map(|object| Seen::new(object, &self.rules));
                self.write().await
            }
            outcome => outcome,
        }
    }

    async fn write(&mut self) -> Result<Applied, Trouble> {
        let (name, sent) =
            (meta::name(&self.work.metadata), member::digest(self.manifest, &self.rules));
        let earlier = self.member.written(name, self.ordinal).filter(|it| it.manifest == sent);
        let fought = earlier.as_ref().filter(|it| it.at.elapsed() < FIGHT_IS_OVER_AFTER);
        self.notices.fight = fought.and_then(|it| it.fight.clone()).or(self.notices.fight.take());
        if drift::is_autoscaled(self.work) {
            self.notices.autoscaler = self.autoscaler().await?;
        }
        let mut replacement = None;
        if let Some(existing) = &self.existing {
            // What we wrote while sparing its size is not what the manifest asks for.
            let is_as_written = (!drift::spares_size(self.work)
                || manifest::retains_replicas(self.manifest))
                && (earlier
                    .as_ref()
                    .is_some_and(|it| it.result == existing.digest && !it.spared_size)
                    || existing.is_as_accepted(self.work, self.ordinal));
            if !is_as_written {
                replacement = member::update(self.manifest, &existing.object, &self.rules)?;
            }
        } else if let Some(outcome) = self.instead_of_creating().await? {
            return Ok(outcome);
        }
        let spared_size = self.spare_size(&mut replacement).await?;
        if let Some(right) = self.existing.take_if(|_| replacement.is_none()) {
            return Ok(Applied::Done(right));
        }
        if self.work.spec.suspend_dispatching == Some(true) {
            return Ok(Applied::HeldBack(self.sighting()));
        }
        let key = key(self.store, self.manifest);
        let pause = earlier.as_ref().and_then(|it| BETWEEN_REPAIRS.checked_sub(it.at.elapsed()));
        let is_changed =
            |it: &Written| self.existing.as_ref().is_some_and(|seen| seen.digest != it.result);
        let repairs = fought.map_or(0, |it| it.repairs.saturating_add(is_changed(it).into()));
        if let Some((desired, existing)) = replacement.as_ref().zip(self.existing.as_ref())
            && repairs >= REPAIRS_IN_A_FIGHT
            && pause.is_none()
            && self.notices.fight.is_none()
        {
            self.notices.fight =
                Some(super::drift::fight(self.store.remote(), desired, &existing.object).await);
        }
        let reply = match (replacement, pause) {
            (_, Some(left)) => return Ok(Applied::TooSoon(left)),
            (Some(desired), None) => self.store.replace(&key, desired).await,
            (None, None) => self.store.create(&key.namespace, self.manifest).await,
        };
        let objects = self.existing.iter().map(|seen| &seen.object).chain([self.manifest]);
        let reply = reply.map_err(|error| redact(error, &objects.collect::<Vec<_>>()))?;
        let seen = Seen::new(reply.decode().map_err(Error::from)?, &self.rules);
        let (result, at, fight) = (seen.digest, Instant::now(), self.notices.fight.clone());
        let written = Written { manifest: sent, result, at, spared_size, repairs, fight };
        self.member.remember(name, self.ordinal, written);
        Ok(Applied::Done(seen))
    }

    /// A copy that is missing stays so if it is not wanted, or may have done its work.
    async fn instead_of_creating(&mut self) -> Result<Option<Applied>, Trouble> {
        let metadata = &self.work.metadata;
        if meta::is_terminating(metadata) || Order::on(metadata) == Some(Order::Spare) {
            return Ok(Some(Applied::HeldBack(Sighting::Unknown)));
        }
        let farewell = self.member.farewell(meta::name(metadata), self.manifest);
        let absence = drift::absence(self.work, self.ordinal, farewell.as_ref());
        // The watch also loses an object whose label is taken off.
        if absence == Absence::Create || read(self.store, self.manifest).await?.is_some() {
            return Ok(None);
        }
        Ok(Some(match (absence, farewell) {
            (Absence::Finished, Some(last)) => Applied::Done(Seen::new(last, &self.rules)),
            (Absence::Finished, None) => Applied::Cleared,
            _ if !removal::former_copies(metadata).is_empty() => {
                Applied::Failed(Sighting::Unknown, Trouble::RanUnderAnotherName)
            }
            _ => Applied::Failed(Sighting::Unknown, Trouble::MayHaveRun),
        }))
    }

    /// Leaves the copy's size alone if an autoscaler sets it, or if lowering it may be a move that
    /// the binding's controller does not know of yet. Returns whether it has.
    async fn spare_size(&mut self, replacement: &mut Option<Value>) -> Result<bool, Trouble> {
        let Some((desired, existing)) = replacement.as_mut().zip(self.existing.as_ref()) else {
            return Ok(false);
        };
        let sizes =
            drift::size(desired, &self.rules).zip(drift::size(&existing.object, &self.rules));
        let is_unforeseen = |&(sent, found): &(i32, i32)| {
            sent != found && drift::is_unforeseen(self.work, sent, found)
        };
        let Some((sent, found)) =
            sizes.filter(is_unforeseen).filter(|_| !manifest::retains_replicas(self.manifest))
        else {
            return Ok(false);
        };
        self.notices.autoscaler =
            if sent > 0 && found > 0 { self.autoscaler().await? } else { None };
        if self.notices.autoscaler.is_none() {
            if sent > found || !drift::is_sized_by_hub(self.work) || !self.is_placed_by_policy() {
                return Ok(false);
            }
            self.notices.oversized = Some(found);
        }
        self.rules.resize(desired, found).map_err(Obstacle::from)?;
        replacement
            .take_if(|desired| member::essence(desired) == member::essence(&existing.object));
        Ok(true)
    }

    /// Without a policy the Work is not rendered again, so nobody would lower the copy later.
    fn is_placed_by_policy(&self) -> bool {
        render::binding_of(&self.work.metadata).is_some_and(|(namespace, name)| {
            let binding = self.hub.bindings.get(&ObjectKey::new(namespace, name)).found();
            binding.is_none_or(|binding| binding.claimant.is_some())
        })
    }

    async fn autoscaler(&self) -> Result<Option<String>, Error> {
        super::drift::autoscaler(
            self.hub,
            self.store.remote().client(),
            Identity::of(self.manifest),
        )
        .await
    }

    fn sighting(&mut self) -> Sighting {
        self.existing.take().map_or(Sighting::Absent, Sighting::Found)
    }
}
