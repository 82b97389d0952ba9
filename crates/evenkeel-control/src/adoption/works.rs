//! Leaving the Works so that Karmada does no harm with them.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Kind, Work, names};
use evenkeel_core::object::meta;
use evenkeel_core::render::content;
use evenkeel_core::work::removal::{self, RemovalOrder};
use evenkeel_runtime::{Client, Error, ObjectKey, Part};
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use crate::hub::MetadataOnly;
use crate::setup;
use crate::works::redact_work;

/// Karmada deletes a Work that no placement wants, and the copy of any Work that is deleted.
pub(super) async fn preserve_kept_copies(hub: &Client) -> Result<(), Error> {
    let works = setup::ours(hub, Kind::Work);
    let preserve = json!({"spec": {"preserveResourcesOnDeletion": true}});
    for stored in works.list("").await?.iter().filter(|it| is_executed(&it.key())) {
        let Ok(Work { metadata, spec, .. }) = stored.decode() else { continue };
        let is_kept = RemovalOrder::on(&metadata) == Some(RemovalOrder::Spare)
            || meta::is_terminating(&metadata) && !removal::is_leaving(&metadata);
        if is_kept && spec.preserve_resources_on_deletion != Some(true) {
            setup::patch_if_present(&works, &stored.key(), &preserve).await?;
        }
    }
    Ok(())
}

/// Karmada reads nothing but the Work.
pub(super) async fn restore_contents(hub: &Client) -> Result<(), Error> {
    let (works, secrets) = (setup::ours(hub, Kind::Work), setup::namespaced::<Secret>(hub));
    for stored in works.list("").await?.iter().filter(|it| is_executed(&it.key())) {
        let (key, Ok(mut work)) = (stored.key(), stored.decode::<Work>()) else { continue };
        if content::holders(&work).next().is_none() {
            continue;
        }
        for manifest in &mut work.spec.workload.manifests {
            let Some(name) = content::holder_of(manifest) else { continue };
            // Without its content, the member refuses the manifest until Karmada renders it again.
            if let Some(holder) =
                setup::read(&secrets, &ObjectKey::new(&key.namespace, name)).await?
            {
                content::restore(manifest, &holder);
            }
        }
        let metadata = json!({
            "resourceVersion": work.metadata.resource_version,
            "annotations": {annotation::CONTENT: null},
        });
        let patch = json!({"metadata": metadata, "spec": work.spec});
        let written = works.patch(&key, Part::Main, &patch).await;
        written.map_err(|error| redact_work(error, [&work]))?;
    }
    for secret in secrets.list("").await?.iter().filter(|it| is_executed(&it.key())) {
        if meta::label(&secret.decode::<MetadataOnly>()?.metadata, content::LABEL).is_some() {
            setup::remove(&secrets, &secret.key()).await?;
        }
    }
    Ok(())
}

fn is_executed(key: &ObjectKey) -> bool {
    names::cluster_of(&key.namespace).is_some()
}
