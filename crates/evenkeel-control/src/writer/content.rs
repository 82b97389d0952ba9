//! Keeping content, such as a Secret's data, out of a Work, and putting it back.
//!
//! Each version of the content is an immutable Secret in the Work's namespace. It is made before
//! the Work names it, and deleted only when the Work no longer does, so a crash at any write leaves
//! at worst an unused Secret.

use evenkeel_api::{ObjectKey, ObjectMeta, Work, names};
use evenkeel_core::cluster::Link;
use evenkeel_core::object::{meta, secrecy};
use evenkeel_core::render::content::{self, Content};
use evenkeel_runtime::Error;
use serde_json::Value;

use super::Writer;

impl Writer {
    /// Hold this from [`Self::without_content`] until the Work is written.
    pub(crate) async fn lock_content(&self, work: &ObjectKey) -> impl Sized + use<'_> {
        self.content_locks.lock(work.clone()).await
    }

    /// The Work as the hub is to store it. Its content is first written to a Secret of its own.
    pub(crate) async fn without_content(&self, mut work: Work) -> Result<Work, Error> {
        let cluster = names::cluster_of(meta::namespace(&work.metadata));
        let cluster =
            cluster.and_then(|name| self.stores.clusters.listed(&ObjectKey::cluster_scoped(name)));
        let Work { metadata, spec, .. } = &mut work;
        for manifest in &mut spec.workload.manifests {
            match cluster.as_ref().map(|it| Link::of(&it.0)) {
                // Karmada's agent reads nothing but the Work.
                Some(Link::KarmadaAgent) => self.restore(metadata, manifest).await?,
                Some(Link::Push | Link::Agent) if Content::of(manifest).is_some() => {
                    self.restore(metadata, manifest).await?;
                    self.put_away(&ObjectKey::of(metadata), manifest).await?;
                }
                _ => {}
            }
        }
        content::note_secrets(&mut work);
        Ok(work)
    }

    async fn restore(&self, work: &ObjectMeta, manifest: &mut Value) -> Result<(), Error> {
        self.stores.hub_works().restore(work, manifest, &|event| self.tell(event)).await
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
}
