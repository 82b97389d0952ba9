//! The end of a binding.

use evenkeel_api::{Binding, Kind};
use evenkeel_core::bind::{self, ScopeKeys};
use evenkeel_core::removal::Order;
use evenkeel_core::{claim, meta};
use evenkeel_runtime::{Error, Lookup, ObjectKey, Severity};
use futures::future::join_all;

use crate::hub::{Delay, Hub, KindName, MetadataOnly, Subject, claimant};
use crate::works;

/// Drops what is remembered about a binding that does not exist.
pub(super) fn forget(hub: &Hub, key: &ObjectKey) {
    hub.ledger.lock().close(key);
    hub.turns.lock().end(key);
    for delay in [
        Delay::BindingStatus,
        Delay::SyncerComplaint,
        Delay::Dependencies,
        Delay::Descheduling,
        Delay::Diagnosis,
    ] {
        hub.delays.clear(&(delay, key.clone()));
    }
}

/// Works without a binding are not deleted: a restore may bring their binding back, and removing
/// its finalizer may have been meant to keep them.
pub(super) fn tell_of_orphans(hub: &Hub, key: &ObjectKey) -> Result<(), Error> {
    for work in hub.works_of(key)?.iter().filter(|work| !meta::is_terminating(&work.metadata)) {
        let message = format!("Its binding {key} is gone. Delete this Work to delete its copy.");
        hub.tell(Subject::new(Kind::Work, &work.metadata), Severity::Warning, "Orphaned", message);
    }
    Ok(())
}

pub(super) async fn finalize(hub: &Hub, key: &ObjectKey, binding: &Binding) -> Result<(), Error> {
    let works = hub.works_of(key)?;
    let left = works.iter().filter(|work| !meta::is_terminating(&work.metadata));
    // A write that is dropped in flight may still land, so each is awaited.
    let retired =
        join_all(left.map(|work| works::retire(hub, work, Some(binding), Order::Deleted))).await;
    retired.into_iter().collect::<Result<(), _>>()?;
    let finalizer = ScopeKeys::of(&binding.metadata).finalizer;
    hub.bindings.store(key).release(&binding.metadata, finalizer).await?;
    crate::rebalancer::wake(hub, binding);
    for parent in &binding.spec.required_by {
        hub.queues.workloads.add(ObjectKey::new(&parent.namespace, &parent.name));
    }
    Ok(())
}

/// A binding whose template is not in the cache: deleted, orphaned, or of a kind that is not listed yet.
pub(super) async fn without_template(
    hub: &Hub,
    key: &ObjectKey,
    binding: &Binding,
) -> Result<(), Error> {
    let store = hub.bindings.store(key);
    // The garbage collector would do this too, but learns of a new CRD only after half a minute.
    if let Some(owner) = bind::controller(&binding.metadata)
        && is_gone(hub, binding, owner).await?
    {
        return store.delete(&binding.metadata).await;
    }
    let policy = claimant(&binding.metadata).and_then(|policy| hub.policies.get(&policy).found());
    if policy.is_none_or(|policy| meta::is_terminating(&policy.0.metadata)) {
        let mut released = binding.clone();
        claim::mark(&mut released.metadata, None);
        store.update(&binding.metadata, (binding, &released)).await?;
    }
    Ok(())
}

/// Asks the hub itself: this decides whether every copy is deleted.
async fn is_gone(hub: &Hub, binding: &Binding, uid: &str) -> Result<bool, Error> {
    let bound = &binding.spec.resource;
    let kind = KindName::new(&bound.api_version, &bound.kind);
    let Some(store) =
        hub.templates.store(&kind).filter(|store| store.is_synced() && bound.uid == uid)
    else {
        return Ok(false);
    };
    let key = ObjectKey::new(&bound.namespace, &bound.name);
    match store.remote().get(&key).await? {
        Some(namesake) => Ok(meta::uid(&namesake.decode::<MetadataOnly>()?.metadata) != uid),
        // A version that is no longer served answers "not found" for objects that still exist, but
        // those stay in the cache.
        None => Ok(matches!(store.get(&key), Lookup::Absent)),
    }
}
