//! Leaving the Works so that Karmada does no harm with them.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Kind, MetadataOnly, ObjectKey, Work, names};
use evenkeel_core::object::{meta, secrecy};
use evenkeel_core::render::content;
use evenkeel_core::work::removal::{self, RemovalOrder};
use evenkeel_runtime::{Client, Error, Part, Remote};
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

/// Marks the Works of the copies that the removal gate keeps as preserved. Karmada would delete
/// those Works, since no placement wants them, and their copies with them.
pub(super) async fn preserve_kept_copies(hub: &Client) -> Result<(), Error> {
    let works = Remote::ours(hub, Kind::Work);
    let preserve = json!({"spec": {"preserveResourcesOnDeletion": true}});
    for stored in works.list("").await?.iter().filter(|it| is_executed(&it.key())) {
        let Ok(Work { metadata, spec, .. }) = stored.decode() else { continue };
        let is_kept = RemovalOrder::on(&metadata) == Some(RemovalOrder::Spare)
            || meta::is_terminating(&metadata) && !removal::is_leaving(&metadata);
        if is_kept && spec.preserve_resources_on_deletion != Some(true) {
            works.patch_if_present(&stored.key(), &preserve).await?;
        }
    }
    Ok(())
}

/// Puts the content back into each Work, since Karmada does not read content Secrets.
pub(super) async fn restore_contents(hub: &Client) -> Result<(), Error> {
    let (works, secrets) = (Remote::ours(hub, Kind::Work), Remote::namespaced::<Secret>(hub));
    let mut still_needed = Vec::new();
    for stored in works.list("").await?.iter().filter(|it| is_executed(&it.key())) {
        let (key, Ok(mut work)) = (stored.key(), stored.decode::<Work>()) else { continue };
        let held_in: Vec<_> =
            content::secrets_of(&work).map(|name| ObjectKey::new(&key.namespace, name)).collect();
        if held_in.is_empty() {
            continue;
        }
        for manifest in &mut work.spec.workload.manifests {
            let Some(name) = content::secret_of(manifest) else { continue };
            // Without its content, the member refuses the manifest until Karmada renders it again.
            if let Some(content_secret) =
                secrets.read(&ObjectKey::new(&key.namespace, name)).await?
            {
                content::restore(manifest, &content_secret);
            }
        }
        // Karmada could not store this Work either. It stays as it is, and so does the member's copy.
        if !content::fits_whole(&work) {
            tracing::warn!(
                "the Work {key} is too large for Karmada, which will not update its copy"
            );
            still_needed.extend(held_in);
            continue;
        }
        let metadata = json!({ "resourceVersion": work.metadata.resource_version,
            "annotations": {annotation::CONTENT: null},
        });
        let patch = json!({"metadata": metadata, "spec": work.spec});
        let written = works.patch(&key, Part::Main, &patch).await;
        written.map_err(|error| error.reworded(secrecy::hide(&work.spec.workload.manifests)))?;
    }
    for secret in secrets.list("").await?.iter().filter(|it| is_executed(&it.key())) {
        if meta::label(&secret.decode::<MetadataOnly>()?.metadata, content::LABEL).is_some()
            && !still_needed.contains(&secret.key())
        {
            secrets.remove(&secret.key()).await?;
        }
    }
    Ok(())
}

fn is_executed(key: &ObjectKey) -> bool {
    names::cluster_of(&key.namespace).is_some()
}
