//! Making one object in a member match its manifest.

use std::time::{Duration, Instant};

use evenkeel_api::Work;
use evenkeel_core::interpret::kinds;
use evenkeel_core::interpret::rules::Rules;
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::object::meta;
use evenkeel_core::work::drift::{self, Absence, Notices};
use evenkeel_core::work::holding::Delivery;
use evenkeel_core::work::member::{self, Receipt, Seen, Sighting, UpdateError};
use evenkeel_core::work::owner;
use evenkeel_core::work::removal::{self, RemovalOrder};
use evenkeel_core::work::update::{Divergence, Update, Write};
use evenkeel_runtime::{Client, Error, Lookup, ObjectKey, Store};
use serde_json::Value;

use super::members::{Member, MemberObject, Written};
use super::write::Target;
use crate::hub::{Hub, KindName};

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
    Update(#[from] UpdateError),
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
    pub(crate) fn is_passing(&self) -> bool {
        use Error::{Fenced, Refused, Unreachable};
        matches!(self, Self::Request(Refused { code: 409 | 429, .. } | Unreachable { .. } | Fenced))
    }

    pub(super) fn is_server_fault(&self) -> bool {
        matches!(self, Self::Request(error) if error.is_server_fault())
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
        Ok(Applied::Done(seen)) if attempt.notices.autoscaler.is_none() => {
            attempt.notices.shortfall = drift::shortfall(&manifest, &seen.object, &attempt.rules);
            Applied::Done(seen)
        }
        Ok(applied) => applied,
        Err(trouble @ Trouble::Update(UpdateError::NotOurs)) => {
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

/// Why a copy's size is left alone.
enum Spared {
    ForAutoscaler(String),
    /// Lowering it from this size may be a move that the binding's controller does not know of yet.
    UntilSafe(i32),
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
        self.see(found);
        Ok(())
    }

    /// What the member is known to have adjusted holds until the next write.
    fn see(&mut self, found: Option<Value>) {
        self.existing = found.map(|object| Seen::new(object, &self.rules));
        let written = self.member.written(meta::name(&self.work.metadata), self.ordinal);
        let last = written.map(|it| it.result).or_else(|| Receipt::of(self.work, self.ordinal));
        if let Some((existing, last)) = self.existing.as_mut().zip(last) {
            existing.receipt.adjustments = last.adjustments;
        }
    }

    async fn run(&mut self) -> Result<Applied, Trouble> {
        match self.write().await {
            // The cache is behind, or the object lacks the label that the watch selects.
            Err(Trouble::Request(error)) if error.is_conflict() => {
                let found = read(self.store, self.manifest).await?;
                self.see(found);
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
        let (write, spared) = match &self.existing {
            None => match self.instead_of_creating().await? {
                Some(outcome) => return Ok(outcome),
                None => (None, None),
            },
            Some(existing) if self.is_as_written(existing, earlier.as_ref()) => {
                self.learn_adjustments().await?;
                (None, None)
            }
            Some(existing) => self.compare(existing).await?,
        };
        let spared_size = spared.is_some();
        match spared {
            Some(Spared::ForAutoscaler(name)) => self.notices.autoscaler = Some(name),
            Some(Spared::UntilSafe(size)) => self.notices.oversized = Some(size),
            None => {}
        }
        if let Some(right) = self.existing.take_if(|_| write.is_none()) {
            return Ok(Applied::Done(right));
        }
        if self.work.spec.suspend_dispatching == Some(true) {
            return Ok(Applied::HeldBack(self.sighting()));
        }
        if let Some(left) =
            earlier.as_ref().and_then(|it| BETWEEN_REPAIRS.checked_sub(it.at.elapsed()))
        {
            return Ok(Applied::TooSoon(left));
        }
        let is_changed = |it: &Written| {
            self.existing.as_ref().is_some_and(|seen| seen.receipt.digest != it.result.digest)
        };
        let repairs = fought.map_or(0, |it| it.repairs.saturating_add(is_changed(it).into()));
        let seen = match write.zip(self.existing.as_ref()) {
            Some((write, existing)) => {
                if repairs >= REPAIRS_IN_A_FIGHT && self.notices.fight.is_none() {
                    self.notices.fight = Some(self.target().fight(&write, &existing.object).await);
                }
                self.target().update(existing, write, spared_size).await?
            }
            None => self.target().create().await?,
        };
        let (result, at, fight) =
            (seen.receipt.clone(), Instant::now(), self.notices.fight.clone());
        let written = Written { manifest: sent, result, at, spared_size, repairs, fight };
        self.member.remember(name, self.ordinal, written);
        Ok(Applied::Done(seen))
    }

    /// Whether the copy is still what the member made of this manifest.
    fn is_as_written(&self, existing: &Seen, earlier: Option<&Written>) -> bool {
        let is_result = |it: &Written| it.result.digest == existing.receipt.digest;
        // What we wrote while sparing its size is not what the manifest asks for.
        (!drift::spares_size(self.work) || kinds::retains_replicas(self.manifest))
            && (earlier.is_some_and(|it| is_result(it) && !it.spared_size)
                || existing.is_as_accepted(self.work, self.ordinal))
    }

    async fn learn_adjustments(&mut self) -> Result<(), Error> {
        let target = Target { store: self.store, manifest: self.manifest, rules: &self.rules };
        if let Some(seen) = self.existing.as_mut().filter(|it| it.receipt.adjustments.is_none()) {
            seen.receipt.adjustments = Some(target.adjustments(&seen.object).await?);
        }
        Ok(())
    }

    /// What the copy needs, and why that leaves out its size.
    async fn compare(&self, existing: &Seen) -> Result<(Option<Write>, Option<Spared>), Trouble> {
        let mut update = Update::new(self.manifest, &existing.object, &self.rules)?;
        let spared = self.spared(&update).await?;
        if spared.is_some() {
            update.spare_size()?;
        }
        let is_accepted = Delivery::of(self.work) == Delivery::Applied;
        let cause = if is_accepted { Divergence::Drift } else { Divergence::Edit };
        let ours = self.target().our_fields(&existing.object).await?;
        Ok((update.write(&ours, existing.receipt.adjustments.as_ref(), cause)?, spared))
    }

    fn target(&self) -> Target<'_> {
        Target { store: self.store, manifest: self.manifest, rules: &self.rules }
    }

    /// A copy that is missing stays so if it is not wanted, or may have done its work.
    async fn instead_of_creating(&mut self) -> Result<Option<Applied>, Trouble> {
        let metadata = &self.work.metadata;
        if meta::is_terminating(metadata) || RemovalOrder::on(metadata).is_some() {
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

    async fn spared(&self, update: &Update<'_>) -> Result<Option<Spared>, Error> {
        let is_unforeseen = |&(sent, found): &(i32, i32)| {
            sent != found
                && drift::is_unforeseen(self.work, sent, found)
                && !kinds::retains_replicas(self.manifest)
        };
        let Some((sent, found)) = update.sizes().filter(is_unforeseen) else { return Ok(None) };
        if sent > 0
            && found > 0
            && let Some(name) = self.autoscaler().await?
        {
            return Ok(Some(Spared::ForAutoscaler(name)));
        }
        let may_be_a_move =
            sent < found && drift::is_sized_by_hub(self.work) && self.is_placed_by_policy();
        Ok(may_be_a_move.then_some(Spared::UntilSafe(found)))
    }

    /// Without a policy the Work is not rendered again, so nobody would lower the copy later.
    fn is_placed_by_policy(&self) -> bool {
        owner::binding_of(&self.work.metadata).is_some_and(|(namespace, name)| {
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
