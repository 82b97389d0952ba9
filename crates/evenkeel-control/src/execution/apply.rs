//! Making one object in a member match its manifest.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use evenkeel_api::Work;
use evenkeel_core::manifest::{self, Identity};
use evenkeel_core::member::{self, NotOurs};
use evenkeel_core::meta;
use evenkeel_runtime::{Client, Error, Lookup, ObjectKey, Store};
use serde_json::Value;

use super::members::{Member, MemberObject, Written};
use crate::hub::KindName;

/// After this long without a listing, objects are read one by one.
const LISTING_WITHIN: Duration = Duration::from_secs(2);
/// Bounds the cost of a fight with a controller in the member.
const BETWEEN_REPAIRS: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Trouble {
    #[error(transparent)]
    Request(#[from] Error),
    #[error(transparent)]
    NotOurs(#[from] NotOurs),
    #[error("the member does not serve {0}")]
    NotServed(KindName),
    #[error("the member is unreachable")]
    NoConnection,
}

impl Trouble {
    /// Whether it says nothing about the manifest, and is not worth a report.
    pub(super) fn is_passing(&self) -> bool {
        matches!(self, Self::Request(error) if error.is_conflict() || matches!(error, Error::Unreachable { .. }))
    }

    pub(super) fn is_not_found(&self) -> bool {
        matches!(self, Self::Request(error) if error.is_not_found())
    }
}

pub(super) enum Applied {
    Done(Value),
    /// It has drifted again right after a repair.
    TooSoon(Duration),
    /// With the member's object, if that is ours and known.
    Failed(Option<Value>, Trouble),
}

pub(super) async fn manifest(
    member: &Member,
    client: &Client,
    work: &Work,
    ordinal: usize,
) -> Applied {
    let manifest =
        member::marked(work.spec.workload.manifests.get(ordinal).unwrap_or(&Value::Null), work);
    let store = match member.store(client, Identity::of(&manifest)).await {
        Ok(store) => store,
        Err(trouble) => return Applied::Failed(None, trouble),
    };
    let mut attempt = Attempt {
        member,
        store: &store,
        work: meta::name(&work.metadata),
        ordinal,
        manifest,
        existing: None,
    };
    match attempt.run().await {
        Ok(applied) => applied,
        Err(trouble @ Trouble::NotOurs(_)) => Applied::Failed(None, trouble),
        Err(trouble) => Applied::Failed(attempt.existing, trouble),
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
    work: &'a str,
    ordinal: usize,
    manifest: Value,
    existing: Option<Value>,
}

impl Attempt<'_> {
    async fn run(&mut self) -> Result<Applied, Trouble> {
        let _or_read_it = tokio::time::timeout(LISTING_WITHIN, self.store.synced()).await;
        self.existing = match self.store.get(&key(self.store, &self.manifest)) {
            Lookup::Found(cached) => {
                let (mut object, kind) =
                    (cached.packed.unpack().map_err(Error::from)?, Identity::of(&self.manifest));
                manifest::set_kind(&mut object, kind.api_version, kind.kind);
                Some(object)
            }
            Lookup::Absent => None,
            Lookup::Unknown => read(self.store, &self.manifest).await?,
        };
        match self.write().await {
            // The cache is behind, or the object lacks the label that the watch selects.
            Err(Trouble::Request(error)) if error.is_conflict() => {
                self.existing = read(self.store, &self.manifest).await?;
                self.write().await
            }
            outcome => outcome,
        }
    }

    async fn write(&self) -> Result<Applied, Trouble> {
        let key = key(self.store, &self.manifest);
        let reply = if let Some(existing) = &self.existing {
            let Some(desired) = member::update(&self.manifest, existing)? else {
                return Ok(Applied::Done(existing.clone()));
            };
            let earlier = self.member.written(self.work, self.ordinal);
            if let Some(written) =
                earlier.filter(|written| written.manifest == digest(&self.manifest))
            {
                if written.result == digest(&member::essence(existing)) {
                    return Ok(Applied::Done(existing.clone()));
                }
                if let Some(left) = BETWEEN_REPAIRS.checked_sub(written.at.elapsed()) {
                    return Ok(Applied::TooSoon(left));
                }
            }
            self.store.replace(&key, desired).await?
        } else {
            self.store.create(&key.namespace, &self.manifest).await?
        };
        let object = reply.decode().map_err(Error::from)?;
        let (manifest, result) = (digest(&self.manifest), digest(&member::essence(&object)));
        self.member.remember(
            self.work,
            self.ordinal,
            Written { manifest, result, at: Instant::now() },
        );
        Ok(Applied::Done(object))
    }
}

fn digest(value: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
