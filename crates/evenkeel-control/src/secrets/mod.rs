//! A Secret's content, which a Push member's Work does not hold.
//!
//! Each version is an immutable Secret in the Work's namespace. It is made before the Work names it,
//! and deleted after the Work has ceased to, so a crash at any write leaves at worst a spare one.

mod store;
pub(crate) mod upkeep;

use evenkeel_api::{Kind, SyncMode, Work, names};
use evenkeel_core::object::meta;
use evenkeel_core::render::content::{self, Content};
use evenkeel_runtime::{Error, ObjectKey, Severity};
use serde_json::Value;

pub(crate) use self::store::Contents;
use crate::hub::{Hub, Subject};
use crate::refusals::redact;

/// The Work with its manifests as the member is to get them. It fails if any content is missing.
pub(crate) async fn whole(hub: &Hub, mut work: Work) -> Result<Work, Error> {
    let Work { metadata, spec, .. } = &mut work;
    for manifest in &mut spec.workload.manifests {
        restore(hub, metadata, manifest).await?;
    }
    Ok(work)
}

/// The Work as the hub is to store it, with its content put away first. The caller holds
/// [`Contents::lock`] until it has written the Work.
pub(crate) async fn storable(hub: &Hub, mut work: Work) -> Result<Work, Error> {
    let cluster = names::cluster_of(meta::namespace(&work.metadata));
    let mode = cluster.and_then(|name| hub.fleet.cluster(name)).map(|it| it.spec.sync_mode);
    let Work { metadata, spec, .. } = &mut work;
    for manifest in &mut spec.workload.manifests {
        match mode {
            // Karmada's agent reads nothing but the Work.
            Some(SyncMode::Pull) => restore(hub, metadata, manifest).await?,
            Some(SyncMode::Push) if Content::of(manifest).is_some() => {
                restore(hub, metadata, manifest).await?;
                put_away(hub, &ObjectKey::of(metadata), manifest).await?;
            }
            _ => {}
        }
    }
    content::note_holders(&mut work);
    Ok(work)
}

async fn put_away(hub: &Hub, work: &ObjectKey, manifest: &mut Value) -> Result<(), Error> {
    let Some(content) = Content::of(manifest) else { return Ok(()) };
    let name = hub.contents.keep(work, &content).await;
    let name = name.map_err(|error| redact(error, &[manifest]))?;
    content::withhold(manifest, &name);
    Ok(())
}

async fn restore(
    hub: &Hub,
    work: &evenkeel_api::ObjectMeta,
    manifest: &mut Value,
) -> Result<(), Error> {
    let Some(name) = content::holder_of(manifest) else { return Ok(()) };
    let key = ObjectKey::of(work);
    if let Some(holder) = hub.contents.read(&key, name).await? {
        content::restore(manifest, &holder);
        return Ok(());
    }
    // A Work that has moved on since it was read is no cause for alarm.
    let stored = hub.works.get(&key).found().map(|it| it.packed.unpack()).transpose()?;
    let is_needed = stored.is_some_and(|it| content::holders(&it).any(|needed| needed == name));
    let message = format!(
        "the Secret {}/{name} with its content is missing, so the member's copy stays as it is",
        key.namespace
    );
    if is_needed {
        let about = Subject::new(Kind::Work, work);
        hub.tell(about, Severity::Warning, "ContentMissing", message.clone());
    }
    Err(Error::Refused { code: if is_needed { 404 } else { 409 }, reason: String::new(), message })
}
