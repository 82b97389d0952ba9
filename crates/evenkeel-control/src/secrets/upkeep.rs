//! Brings into form the Works that no pass renders, and deletes content that no Work names.
//!
//! Such a Work is an earlier release's, Karmada's or a person's, or its member has changed its mode.

use std::sync::Arc;

use evenkeel_api::{Work, names};
use evenkeel_core::claim::activation;
use evenkeel_core::render::content;
use evenkeel_runtime::{Error, Lookup, Next, ObjectKey};

use crate::hub::{Hub, KindName};
use crate::{setup, works};

pub(crate) async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, Error> {
    if key.name.is_empty() {
        queue_namespace(&hub, &key.namespace);
    } else if names::cluster_of(&key.namespace).is_some() {
        let _lock = hub.contents.lock(&key).await;
        let needed = match hub.works.get(&key) {
            Lookup::Unknown => return Ok(Next::OnChange),
            Lookup::Absent => Vec::new(),
            Lookup::Found(stored) => {
                let needed = reform(&hub, &stored.packed.unpack()?).await?;
                if let Some(binding) = &stored.binding {
                    drop_stale_hash(&hub, binding).await?;
                }
                let held = hub.contents.holders.tagged(&key);
                if needed.iter().any(|name| held.iter().all(|(it, _)| it.name != name)) {
                    // The binding's pass renders it again, and the executor tells if none can.
                    stored.binding.iter().for_each(|it| hub.queues.workloads.add(it.clone()));
                    hub.queues.members.send(&key);
                }
                needed
            }
        };
        delete_spares(&hub, &key, &needed).await?;
    }
    Ok(Next::OnChange)
}

fn queue_namespace(hub: &Hub, namespace: &str) {
    let works = hub.works.all().into_iter().map(|(key, _)| key);
    let served = hub.contents.holders.all().into_iter().filter_map(|(_, it)| it.work.clone());
    let keys = works.chain(served).filter(|key| namespace.is_empty() || key.namespace == namespace);
    keys.for_each(|key| hub.contents.queue.add(key));
}

/// Returns the names of the Secrets that the Work needs afterwards.
async fn reform(hub: &Hub, stored: &Work) -> Result<Vec<String>, Error> {
    let mut work = stored.clone();
    content::drop_quotations(&mut work);
    let work = match super::storable(hub, work).await {
        // The Work is about to go with its namespace.
        Err(error) if error.is_namespace_terminating() => stored.clone(),
        work => work?,
    };
    let written = hub.works.update(&stored.metadata, (stored, &work)).await;
    written.map_err(|error| works::redact_work(error, [stored]))?;
    Ok(content::holders(&work).map(Into::into).collect())
}

async fn drop_stale_hash(hub: &Hub, key: &ObjectKey) -> Result<(), Error> {
    let stored =
        hub.bindings.get(key).found().filter(|it| it.kind == KindName::new("v1", "Secret"));
    if let Some(old) = stored.map(|it| it.packed.unpack()).transpose()?
        && let Some(new) = activation::without_stale_hash(&old)
    {
        hub.bindings.store(key).update(&old.metadata, (&old, &new)).await?;
    }
    Ok(())
}

async fn delete_spares(hub: &Hub, key: &ObjectKey, needed: &[String]) -> Result<(), Error> {
    let mut spares = hub.contents.holders.tagged(key);
    spares.retain(|(holder, _)| !needed.iter().any(|name| holder.name == name));
    if spares.is_empty() {
        return Ok(());
    }
    // The cache lacks a write whose reply was lost, and this may be the only copy of the content.
    let work: Option<Work> = setup::read(hub.works.remote(), key).await?;
    for (holder, spare) in spares {
        if !work.iter().flat_map(content::holders).any(|name| holder.name == name) {
            hub.contents.holders.delete(&spare.metadata).await?;
        }
    }
    Ok(())
}
