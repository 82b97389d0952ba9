//! The requests that change a copy, and learning what the member made of them.

use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_core::interpret::rules::Rules;
use evenkeel_core::object::secrecy;
use evenkeel_core::work::drift;
use evenkeel_core::work::member::{Receipt, Seen};
use evenkeel_core::work::update::{self, Adjustments, CopyWrite, Fields, Update};
use evenkeel_runtime::{Error, RawObject, Store};
use serde_json::Value;

use crate::store::{self, MemberObject, managed_fields_of};

const NAME_RIVAL_WITHIN: Duration = Duration::from_secs(3);

/// The object that a manifest stands for in one member.
pub(crate) struct Target<'a> {
    pub(crate) store: &'a Store<MemberObject>,
    pub(crate) manifest: &'a Value,
    pub(crate) rules: &'a Rules,
}

impl Target<'_> {
    pub(crate) async fn create(&self) -> Result<Seen, Error> {
        let reply =
            self.store.create_value(&self.key().namespace, update::creation(self.manifest)).await;
        self.learn(&reply.map_err(|error| error.reworded(secrecy::hide([self.manifest])))?, false)
    }

    pub(crate) async fn update(
        &self,
        existing: &Seen,
        write: CopyWrite,
        spares_size: bool,
    ) -> Result<Seen, Error> {
        let outcome = match write {
            CopyWrite::Size(size) => self.resize(existing, size).await,
            CopyWrite::Object { object, or_else } => {
                let mut reply = self.store.replace(&self.key(), object).await;
                for object in or_else {
                    if let Err(Error::Refused { code: 422, .. }) = reply {
                        reply = self.store.replace(&self.key(), object).await;
                    }
                }
                reply.and_then(|reply| self.learn(&reply, spares_size))
            }
            CopyWrite::Successor(object) => self.succeed(existing, object).await,
        };
        outcome.map_err(|error| error.reworded(secrecy::hide([&existing.object, self.manifest])))
    }

    async fn succeed(&self, existing: &Seen, successor: Value) -> Result<Seen, Error> {
        let (key, remote) = (self.key(), self.store.remote());
        // The name is found taken only after admission, so any other refusal would cost the copy.
        match remote.create_dry(&key.namespace, successor.clone()).await {
            Err(error) if !error.is_conflict() => return Err(error),
            _ => {}
        }
        let version = existing.object.pointer("/metadata/resourceVersion").and_then(Value::as_str);
        remote.delete(&key, version.unwrap_or_default()).await?;
        self.learn(&self.store.create_value(&key.namespace, successor).await?, false)
    }

    async fn resize(&self, existing: &Seen, size: i32) -> Result<Seen, Error> {
        let version = existing.object.pointer("/metadata/resourceVersion").and_then(Value::as_str);
        let object =
            self.store.scale(&self.key(), version.unwrap_or_default(), size).await?.decode()?;
        // The object was read after the write, so anything else that has changed in it is drift.
        let Seen { receipt, .. } = Seen::new(update::resized(&existing.object, size), self.rules);
        let adjustments = existing.receipt.adjustments.clone();
        Ok(Seen { object, receipt: Receipt { adjustments, ..receipt } })
    }

    fn learn(&self, reply: &RawObject, spares_size: bool) -> Result<Seen, Error> {
        let mut seen = Seen::new(reply.decode()?, self.rules);
        let ours = match Fields::noted_on(&seen.object) {
            Some(noted) => noted,
            None => Fields::inherited(self.manifest, &seen.object, &managed_fields_of(reply)?),
        };
        seen.receipt.adjustments = self.adjusted(&seen.object, &ours, spares_size);
        Ok(seen)
    }

    /// What the member's admission has changed, given an object that nobody has edited since our
    /// write.
    pub(crate) async fn adjustments(&self, object: &Value) -> Result<Option<Adjustments>, Error> {
        Ok(self.adjusted(object, &self.our_fields(object).await?, false))
    }

    /// A script's failure is ignored here. It is reported once it prevents a write. While a
    /// webhook has yet to answer, they are not known.
    fn adjusted(&self, object: &Value, ours: &Fields, spares_size: bool) -> Option<Adjustments> {
        let update = Update::new(self.manifest, object, self.rules).and_then(|mut update| {
            spares_size.then(|| update.spare_size()).transpose().map(|_| update)
        });
        match update {
            Ok(update) => Some(update.adjustments(ours)),
            Err(error) => (!error.is_pending()).then(Adjustments::default),
        }
    }

    pub(crate) async fn our_fields(&self, object: &Value) -> Result<Fields, Error> {
        Ok(match Fields::noted_on(object) {
            Some(noted) => noted,
            None => Fields::inherited(self.manifest, object, &self.managed_fields().await?),
        })
    }

    /// A message that names the field that keeps being changed, and its writer.
    pub(crate) async fn fight(&self, write: &CopyWrite, existing: &Value) -> String {
        let writes = tokio::time::timeout(NAME_RIVAL_WITHIN, self.managed_fields()).await;
        let writes = writes.ok().and_then(Result::ok).unwrap_or_default();
        match write {
            CopyWrite::Size(size) => {
                drift::fight(&update::resized(existing, *size), existing, &writes)
            }
            CopyWrite::Object { object, .. } | CopyWrite::Successor(object) => {
                drift::fight(object, existing, &writes)
            }
        }
    }

    /// Reads the copy's `managedFields` from the member, since the cache does not keep them.
    async fn managed_fields(&self) -> Result<Value, Error> {
        let object = self.store.remote().get(&self.key()).await?;
        object.as_ref().map_or(Ok(Value::Null), managed_fields_of)
    }

    fn key(&self) -> ObjectKey {
        store::key(self.store, self.manifest)
    }
}
