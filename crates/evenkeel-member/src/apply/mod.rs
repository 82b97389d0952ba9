//! Making one object in a member match its manifest.

pub(crate) mod autoscalers;
pub(crate) mod stranded;
mod write;

use std::time::{Duration, Instant};

use evenkeel_api::{Lookup, Work};
use evenkeel_core::claim::marker::Scaler;
use evenkeel_core::interpret::kinds;
use evenkeel_core::interpret::rules::Rules;
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::object::meta;
use evenkeel_core::work::drift::{self, Absence, Notices};
use evenkeel_core::work::holding::Delivery;
use evenkeel_core::work::member::{self, Receipt, Seen, Sighting, UpdateError};
use evenkeel_core::work::removal::{self, RemovalOrder};
use evenkeel_core::work::repairs::{self, LastWrite};
use evenkeel_core::work::sparing::{Spared, UnforeseenSize};
use evenkeel_core::work::update::{CopyWrite, Divergence, Update};
use evenkeel_runtime::{Client, Error, Store};
use serde_json::Value;

use self::write::Target;
use crate::error::MemberError;
use crate::member::Member;
use crate::store::{self, MemberObject};

/// After this long without a listing, objects are read one by one.
const LISTING_WITHIN: Duration = Duration::from_secs(2);

pub(crate) enum Attempted {
    Done(Seen),
    /// A Job or Pod that finished and was then deleted in the member. It is not made again.
    Cleared,
    /// It has drifted again right after a repair.
    TooSoon(Duration),
    /// It needs a write, and dispatch is suspended or its Work is going.
    HeldBack(Sighting),
    Failed(Sighting, MemberError),
}

pub(crate) async fn manifest(
    member: &Member,
    client: &Client,
    (work, ordinal): (&Work, usize),
    notices: &mut Notices,
) -> Attempted {
    let manifest =
        member::marked(work.spec.workload.manifests.get(ordinal).unwrap_or(&Value::Null), work);
    let store = match member.store(client, Identity::of(&manifest)).await {
        Ok(store) => store,
        Err(error @ MemberError::NotServed(_)) => {
            return Attempted::Failed(Sighting::Absent, error);
        }
        Err(error) => return Attempted::Failed(Sighting::Unknown, error),
    };
    let rules = member.surroundings().rules(&manifest);
    let mut attempt = Applying {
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
        return Attempted::Failed(Sighting::Unknown, error.into());
    }
    match attempt.run().await {
        Ok(Attempted::Done(seen))
            if seen.object.pointer("/metadata/deletionTimestamp").is_some() =>
        {
            Attempted::Failed(Sighting::Found(seen), MemberError::Terminating)
        }
        Ok(Attempted::Done(seen)) if attempt.notices.autoscaler.is_none() => {
            attempt.notices.shortfall = drift::shortfall(&manifest, &seen.object, &attempt.rules);
            Attempted::Done(seen)
        }
        Ok(applied) => applied,
        Err(error @ MemberError::Update(UpdateError::NotOurs)) => {
            Attempted::Failed(Sighting::Absent, error)
        }
        // Until the member's own Job has been taken over, its outcome is not the hub's.
        Err(error)
            if kinds::runs_once(&manifest)
                && attempt.existing.as_ref().is_some_and(|it| !member::is_managed(&it.object)) =>
        {
            Attempted::Failed(Sighting::Absent, error)
        }
        Err(error) => Attempted::Failed(attempt.sighting(), error),
    }
}

struct Applying<'a> {
    notices: &'a mut Notices,
    member: &'a Member,
    store: &'a Store<MemberObject>,
    work: &'a Work,
    ordinal: usize,
    manifest: &'a Value,
    rules: Rules,
    existing: Option<Seen>,
}

impl Applying<'_> {
    async fn find(&mut self) -> Result<(), Error> {
        let _or_read_it = tokio::time::timeout(LISTING_WITHIN, self.store.synced()).await;
        let found = match self.store.get(&store::key(self.store, self.manifest)) {
            Lookup::Found(cached) => {
                let (mut object, kind) = (cached.packed.unpack()?, Identity::of(self.manifest));
                manifest::set_kind(&mut object, kind.api_version, kind.kind);
                Some(object)
            }
            Lookup::Absent => None,
            Lookup::Unknown => store::read(self.store, self.manifest).await?,
        };
        self.see(found);
        Ok(())
    }

    /// Takes in the copy as it was found. What the member's admission changed in our last write is
    /// carried over, so that it is not taken for drift.
    fn see(&mut self, found: Option<Value>) {
        self.existing = found.map(|object| Seen::new(object, &self.rules));
        let written = self.member.written(meta::name(&self.work.metadata), self.ordinal);
        let last = written.map(|it| it.result).or_else(|| Receipt::of(self.work, self.ordinal));
        if let Some((existing, last)) = self.existing.as_mut().zip(last) {
            existing.receipt.adjustments = last.adjustments;
        }
    }

    async fn run(&mut self) -> Result<Attempted, MemberError> {
        match self.write().await {
            // The cache is behind, or the object lacks the label that the watch selects.
            Err(MemberError::Request(error)) if error.is_conflict() => {
                let found = store::read(self.store, self.manifest).await?;
                self.see(found);
                self.write().await
            }
            // A server checks node ports and quotas before it looks for the name.
            Err(refusal @ MemberError::Request(Error::Refused { code: 403 | 422, .. }))
                if self.existing.is_none() =>
            {
                let Ok(found @ Some(_)) = store::read(self.store, self.manifest).await else {
                    return Err(refusal);
                };
                self.see(found);
                self.write().await
            }
            outcome => outcome,
        }
    }

    async fn write(&mut self) -> Result<Attempted, MemberError> {
        let (name, sent) =
            (meta::name(&self.work.metadata), member::digest(self.manifest, &self.rules));
        let earlier = self.member.written(name, self.ordinal).filter(|it| it.manifest == sent);
        self.notices.fight =
            earlier.as_ref().and_then(|it| it.fight(Instant::now())).or(self.notices.fight.take());
        if drift::is_autoscaled(self.work) {
            self.notices.autoscaler = self.autoscaler(&Scaler::ALL).await?;
        }
        let (write, spared) = match &self.existing {
            None => match self.instead_of_creating().await? {
                Some(outcome) => return Ok(outcome),
                None => (None, None),
            },
            Some(existing)
                if repairs::is_as_written(self.work, self.ordinal, existing, earlier.as_ref()) =>
            {
                self.learn_adjustments().await?;
                (None, None)
            }
            Some(existing) => self.compare(existing).await?,
        };
        let spared_size = spared.is_some();
        match spared {
            Some(Spared::ForAutoscaler(own)) => self.notices.autoscaler = Some(own),
            Some(Spared::UntilSafe(size)) => self.notices.oversized = Some(size),
            None => {}
        }
        if let Some(right) = self.existing.take_if(|_| write.is_none()) {
            return Ok(Attempted::Done(right));
        }
        if self.work.spec.suspend_dispatching == Some(true) {
            return Ok(Attempted::HeldBack(self.sighting()));
        }
        if let Some(left) = earlier.as_ref().and_then(|it| it.too_soon(Instant::now())) {
            return Ok(Attempted::TooSoon(left));
        }
        self.member.hub.confirm(self.work).await?;
        let repairs =
            earlier.map_or(0, |it| it.repairs_with(self.existing.as_ref(), Instant::now()));
        let seen = match write.zip(self.existing.as_ref()) {
            Some((write, existing)) => {
                if repairs::is_a_fight(repairs) && self.notices.fight.is_none() {
                    self.notices.fight = Some(self.target().fight(&write, &existing.object).await);
                }
                self.target().update(existing, write, spared_size).await?
            }
            None => self.target().create().await?,
        };
        let (result, at, fight) =
            (seen.receipt.clone(), Instant::now(), self.notices.fight.clone());
        let written = LastWrite { manifest: sent, result, at, spared_size, repairs, fight };
        self.member.remember(name, self.ordinal, written);
        Ok(Attempted::Done(seen))
    }

    async fn learn_adjustments(&mut self) -> Result<(), Error> {
        let target = Target { store: self.store, manifest: self.manifest, rules: &self.rules };
        if let Some(seen) = self.existing.as_mut().filter(|it| it.receipt.adjustments.is_none()) {
            seen.receipt.adjustments = target.adjustments(&seen.object).await?;
            let name = meta::name(&self.work.metadata);
            let written = self.member.written(name, self.ordinal);
            if let Some(written) = written.filter(|it| it.result.digest == seen.receipt.digest) {
                let result = seen.receipt.clone();
                self.member.remember(name, self.ordinal, LastWrite { result, ..written });
            }
        }
        Ok(())
    }

    /// The write that the copy needs, if any, and the reason if its size is left alone.
    async fn compare(
        &self,
        existing: &Seen,
    ) -> Result<(Option<CopyWrite>, Option<Spared>), MemberError> {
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

    /// The outcome for a missing copy that must not be created, because it is no longer wanted or
    /// may already have done its work. `None` means to create it.
    async fn instead_of_creating(&mut self) -> Result<Option<Attempted>, MemberError> {
        let metadata = &self.work.metadata;
        if meta::is_terminating(metadata) || RemovalOrder::on(metadata).is_some() {
            return Ok(Some(Attempted::HeldBack(Sighting::Unknown)));
        }
        let last_seen = self.member.last_seen(meta::name(metadata), self.manifest);
        let absence = drift::absence(self.work, self.ordinal, last_seen.as_ref());
        // The member is asked, because the watch also reports a deletion when an object only loses
        // its label.
        if absence == Absence::Create || store::read(self.store, self.manifest).await?.is_some() {
            return Ok(None);
        }
        Ok(Some(match (absence, last_seen) {
            (Absence::Finished, Some(last)) => Attempted::Done(Seen::new(last, &self.rules)),
            (Absence::Finished, None) => Attempted::Cleared,
            _ if !removal::former_copies(metadata).is_empty() => {
                Attempted::Failed(Sighting::Unknown, MemberError::RanUnderAnotherName)
            }
            _ => Attempted::Failed(Sighting::Unknown, MemberError::MayHaveRun),
        }))
    }

    async fn spared(&self, update: &Update<'_>) -> Result<Option<Spared>, MemberError> {
        let unforeseen = |(sent, found)| UnforeseenSize::of(self.work, self.manifest, sent, found);
        let Some(size) = update.sizes()?.and_then(unforeseen) else { return Ok(None) };
        let autoscaler = self.autoscaler(size.suspects()).await?;
        Ok(size.spared(autoscaler, self.member.surroundings().is_placed_by_policy(self.work)))
    }

    async fn autoscaler(&self, kinds: &[Scaler]) -> Result<Option<drift::OwnAutoscaler>, Error> {
        let client = self.store.remote().client();
        autoscalers::find(self.member, client, kinds, self.manifest).await
    }

    fn sighting(&mut self) -> Sighting {
        self.existing.take().map_or(Sighting::Absent, Sighting::Found)
    }
}
