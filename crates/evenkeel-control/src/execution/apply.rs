//! Making one object in a member match its manifest.

use std::time::{Duration, Instant};

use evenkeel_api::Work;
use evenkeel_core::manifest::{self, Identity};
use evenkeel_core::member::{self, Obstacle, Seen, Sighting};
use evenkeel_core::meta;
use evenkeel_core::rules::Rules;
use evenkeel_runtime::{Client, Error, Lookup, ObjectKey, Store};
use serde_json::Value;

use super::members::{Member, MemberObject, Written};
use crate::hub::{Hub, KindName};
use crate::refusals::redact;

/// After this long without a listing, objects are read one by one.
const LISTING_WITHIN: Duration = Duration::from_secs(2);
/// Bounds the cost of a fight with a controller in the member.
const BETWEEN_REPAIRS: Duration = Duration::from_secs(1);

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
    /// It has drifted again right after a repair.
    TooSoon(Duration),
    /// It needs a write, and dispatch is suspended.
    HeldBack(Sighting),
    Failed(Sighting, Trouble),
}

pub(super) async fn manifest(
    hub: &Hub,
    member: &Member,
    client: &Client,
    work: &Work,
    ordinal: usize,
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
    ObjectKey::new(
        if store.remote().kind().namespaced { object.namespace } else { "" },
        object.name,
    )
}

pub(super) async fn read(
    store: &Store<MemberObject>,
    manifest: &Value,
) -> Result<Option<Value>, Error> {
    Ok(store.remote().get(&key(store, manifest)).await?.map(|raw| raw.decode()).transpose()?)
}

struct Attempt<'a> {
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
        let mut replacement = None;
        if let Some(existing) = &self.existing {
            let is_as_written = earlier.is_some_and(|it| it.result == existing.digest)
                || existing.is_as_accepted(self.work, self.ordinal);
            if !is_as_written {
                replacement = member::update(self.manifest, &existing.object, &self.rules)?;
            }
        }
        if let Some(right) = self.existing.take_if(|_| replacement.is_none()) {
            return Ok(Applied::Done(right));
        }
        if self.work.spec.suspend_dispatching == Some(true) {
            return Ok(Applied::HeldBack(self.sighting()));
        }
        let key = key(self.store, self.manifest);
        let pause = earlier.and_then(|it| BETWEEN_REPAIRS.checked_sub(it.at.elapsed()));
        let reply = match (replacement, pause) {
            (_, Some(left)) => return Ok(Applied::TooSoon(left)),
            (Some(desired), None) => self.store.replace(&key, desired).await,
            (None, None) => self.store.create(&key.namespace, self.manifest).await,
        };
        let objects = self.existing.iter().map(|seen| &seen.object).chain([self.manifest]);
        let reply = reply.map_err(|error| redact(error, &objects.collect::<Vec<_>>()))?;
        let seen = Seen::new(reply.decode().map_err(Error::from)?, &self.rules);
        let written = Written { manifest: sent, result: seen.digest, at: Instant::now() };
        self.member.remember(name, self.ordinal, written);
        Ok(Applied::Done(seen))
    }

    fn sighting(&mut self) -> Sighting {
        self.existing.take().map_or(Sighting::Absent, Sighting::Found)
    }
}
