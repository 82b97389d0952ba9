//! Reading and writing a member's Works on the hub. Each write is guarded by the version of the Work
//! that it is given.

use std::sync::Arc;

use evenkeel_api::{Kind, MetadataOnly, ObjectKey, ObjectMeta, Work, WorkStatus};
use evenkeel_core::event::{Event, EventReason, Involved};
use evenkeel_core::object::secrecy;
use evenkeel_core::pass::Write;
use evenkeel_core::render::content;
use evenkeel_core::work::removal::RemovalOrder;
use evenkeel_runtime::{Cached, Error, Store, Tenant};
use serde_json::{Value, json};

use super::{ContentSecret, StoredWork, tenant_of};

#[derive(Clone, Copy)]
pub struct HubWorks<'a> {
    pub works: &'a Store<StoredWork>,
    pub content_secrets: &'a Store<ContentSecret>,
}

impl HubWorks<'_> {
    pub fn get(self, key: &ObjectKey) -> Result<Option<Work>, Error> {
        Ok(self.works.get(key).found().map(|stored| stored.packed.unpack()).transpose()?)
    }

    /// Works of one tenant take turns with those of others.
    pub(crate) fn tenant_of(self, work: &ObjectKey) -> Tenant {
        let stored = self.works.get(work).found();
        stored.and_then(|it| it.summary.binding.as_ref().map(tenant_of)).unwrap_or_default()
    }

    /// Returns whether the status was new.
    pub(crate) async fn store_status(
        self,
        work: &Work,
        status: &WorkStatus,
    ) -> Result<bool, Error> {
        Ok(self.works.update_status(&work.metadata, (&work.status, status)).await?.is_some())
    }

    /// Returns the Work's metadata as it is stored, unless nothing differed.
    pub(crate) async fn store_metadata(
        self,
        old: &ObjectMeta,
        new: &ObjectMeta,
    ) -> Result<Option<ObjectMeta>, Error> {
        let change = (&json!({"metadata": old}), &json!({"metadata": new}));
        let reply = self.works.update(old, change).await?;
        Ok(reply.map(|it| it.decode::<MetadataOnly>()).transpose()?.map(|it| it.metadata))
    }

    /// Deletes a spare Work whose copy the removal gate has let go.
    pub(crate) async fn retire(self, work: &Work) -> Result<(), Error> {
        match Write::retire(work, None, RemovalOrder::Unplaced) {
            Some(Write::RetireWork { old, new, deletes }) => {
                self.order_removal(&old, &new, deletes).await
            }
            _ => Ok(()),
        }
    }

    /// Carries out a [`Write::RetireWork`].
    pub async fn order_removal(self, old: &Work, new: &Work, deletes: bool) -> Result<(), Error> {
        let hide = |error: Error| error.reworded(secrecy::hide(&old.spec.workload.manifests));
        let reply = self.works.update(&old.metadata, (old, new)).await.map_err(hide)?;
        if !deletes {
            return Ok(());
        }
        let ordered = reply.map(|it| it.decode::<MetadataOnly>()).transpose()?;
        self.works
            .delete(ordered.as_ref().map_or(&old.metadata, |it| &it.metadata))
            .await
            .map_err(hide)
    }

    /// Puts back the content that a manifest of this Work lacks, and fails if that is missing.
    pub async fn restore(
        self,
        work: &ObjectMeta,
        manifest: &mut Value,
        tell: &(impl Fn(Event) + Sync),
    ) -> Result<(), Error> {
        let Some(name) = content::secret_of(manifest) else { return Ok(()) };
        let key = ObjectKey::of(work);
        if let Some(content_secret) = self.read_secret(&key, name).await? {
            content::restore(manifest, &content_secret);
            return Ok(());
        }
        // If the Work has changed since it was read and names another Secret now, nothing is
        // missing. That is reported as a conflict, which is retried without an event.
        let stored = self.works.get(&key).found().map(|it| it.packed.unpack()).transpose()?;
        let is_needed =
            stored.is_some_and(|it| content::secrets_of(&it).any(|needed| needed == name));
        let message = format!(
            "the Secret {}/{name} with its content is missing, so the member's copy stays as it is",
            key.namespace
        );
        if is_needed {
            tell(Event::new(
                Involved::ours(Kind::Work, work),
                EventReason::ContentMissing,
                &message,
            ));
        }
        Err(Error::Refused {
            code: if is_needed { 404 } else { 409 },
            reason: String::new(),
            message,
        })
    }

    /// The Secret `name`, if it is this Work's. One that the cache lacks is read from the hub,
    /// since the cache may be behind.
    async fn read_secret(self, work: &ObjectKey, name: &str) -> Result<Option<Value>, Error> {
        let key = ObjectKey::new(&work.namespace, name);
        let content_secret = match self.content_secrets.get(&key).found() {
            Some(cached) => Some(cached),
            None => self
                .content_secrets
                .remote()
                .get(&key)
                .await?
                .as_ref()
                .map(ContentSecret::reduce)
                .transpose()?
                .map(Arc::new),
        };
        let own =
            content_secret.filter(|content_secret| content_secret.work.as_ref() == Some(work));
        Ok(own.map(|content_secret| content_secret.packed.unpack()).transpose()?)
    }
}
