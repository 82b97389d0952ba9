//! Keeping content, such as a Secret's data, out of a Push member's Work, and putting it back.
//!
//! Each version of the content is an immutable Secret in the Work's namespace. It is made before
//! the Work names it, and deleted only when the Work no longer does, so a crash at any write leaves
//! at worst an unused Secret.

use std::sync::Arc;

use evenkeel_api::{Kind, ObjectKey, ObjectMeta, SyncMode, Work, names};
use evenkeel_core::event::{Event, EventReason, Involved};
use evenkeel_core::object::{meta, secrecy};
use evenkeel_core::render::content::{self, Content};
use evenkeel_runtime::{Cached, Error};
use serde_json::Value;

use super::Writer;
use crate::index::ContentSecret;

impl Writer {
    /// Hold this from [`Self::without_content`] until the Work is written.
    pub(crate) async fn lock_content(&self, work: &ObjectKey) -> impl Sized + use<'_> {
        self.content_locks.lock(work.clone()).await
    }

    /// The Work with its manifests as the member is to get them. It fails if any content is missing.
    pub(crate) async fn with_content(&self, mut work: Work) -> Result<Work, Error> {
        let Work { metadata, spec, .. } = &mut work;
        for manifest in &mut spec.workload.manifests {
            self.restore(metadata, manifest).await?;
        }
        Ok(work)
    }

    /// The Work as the hub is to store it. Its content is first written to a Secret of its own.
    pub(crate) async fn without_content(&self, mut work: Work) -> Result<Work, Error> {
        let cluster = names::cluster_of(meta::namespace(&work.metadata));
        let cluster =
            cluster.and_then(|name| self.stores.clusters.listed(&ObjectKey::cluster_scoped(name)));
        let Work { metadata, spec, .. } = &mut work;
        for manifest in &mut spec.workload.manifests {
            match cluster.as_ref().map(|it| it.0.spec.sync_mode) {
                // Karmada's agent reads nothing but the Work.
                Some(SyncMode::Pull) => self.restore(metadata, manifest).await?,
                Some(SyncMode::Push) if Content::of(manifest).is_some() => {
                    self.restore(metadata, manifest).await?;
                    self.put_away(&ObjectKey::of(metadata), manifest).await?;
                }
                _ => {}
            }
        }
        content::note_secrets(&mut work);
        Ok(work)
    }

    async fn put_away(&self, work: &ObjectKey, manifest: &mut Value) -> Result<(), Error> {
        let Some(content) = Content::of(manifest) else { return Ok(()) };
        let stored = self.stores.content_secrets.tagged(work);
        let holds = |content_secret: &ObjectMeta| {
            content.is_held_by(content_secret) && !meta::is_terminating(content_secret)
        };
        let name = match stored.iter().find(|(_, content_secret)| holds(&content_secret.metadata)) {
            Some((key, _)) => key.name.to_string(),
            None => {
                // The name is random. With a hash of the content, whoever may read the Work could
                // check guesses of that content.
                let name = format!("content-{}", uuid::Uuid::new_v4().simple());
                let created = self
                    .stores
                    .content_secrets
                    .create(&work.namespace, &content.to_secret(&name, &work.name))
                    .await;
                created.map_err(|error| error.reworded(secrecy::hide([&*manifest])))?;
                name
            }
        };
        content::withhold(manifest, &name);
        Ok(())
    }

    async fn restore(&self, work: &ObjectMeta, manifest: &mut Value) -> Result<(), Error> {
        let Some(name) = content::secret_of(manifest) else { return Ok(()) };
        let key = ObjectKey::of(work);
        if let Some(content_secret) = self.read_secret(&key, name).await? {
            content::restore(manifest, &content_secret);
            return Ok(());
        }
        // If the Work has changed since it was read and names another Secret now, nothing is
        // missing. That is reported as a conflict, which is retried without an event.
        let stored =
            self.stores.works.get(&key).found().map(|it| it.packed.unpack()).transpose()?;
        let is_needed =
            stored.is_some_and(|it| content::secrets_of(&it).any(|needed| needed == name));
        let message = format!(
            "the Secret {}/{name} with its content is missing, so the member's copy stays as it is",
            key.namespace
        );
        if is_needed {
            self.tell(Event::new(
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
    async fn read_secret(&self, work: &ObjectKey, name: &str) -> Result<Option<Value>, Error> {
        let key = ObjectKey::new(&work.namespace, name);
        let content_secret = match self.stores.content_secrets.get(&key).found() {
            Some(cached) => Some(cached),
            None => self
                .stores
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
