//! The end of a binding.

use evenkeel_api::{Binding, Kind, ObjectMeta, ObjectReference, Work};
use evenkeel_core::binding::scope::ScopeKeys;
use evenkeel_core::claim;
use evenkeel_core::interpret::kinds;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::place::bind;
use evenkeel_core::report::status;
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::removal::{self, RemovalOrder};
use evenkeel_runtime::{Error, Lookup, ObjectKey, Remote, Severity};
use futures::future::join_all;
use jiff::Timestamp;

use crate::hub::{Delay, Hub, KindName, MetadataOnly, Subject, claimant};
use crate::{setup, works};

/// Drops what is remembered about a binding that does not exist.
pub(super) fn forget(hub: &Hub, key: &ObjectKey) {
    hub.ledger.lock().close(key);
    hub.turns.lock().end(key);
    hub.probations.lock().remove(key);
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

/// What becomes of a binding that is being deleted.
pub(super) enum Ending {
    /// Its template is gone, and so its copies go.
    Finalized,
    /// The same, but whoever deleted the template waits for that, and so the binding stays meanwhile.
    Awaited,
    /// Its template is still there. It has been released, to be made again like this.
    Reborn(Box<Binding>),
    /// It serves on: its namespace is going, or its template is not known yet.
    Deferred,
}

/// Works without a binding are not deleted: a restore may bring their binding back, and removing
/// its finalizer may have been meant to keep them.
pub(super) async fn attend_orphans(hub: &Hub, key: &ObjectKey) -> Result<(), Error> {
    for work in hub.works_of(key)?.iter().filter(|work| !removal::is_leaving(&work.metadata)) {
        if meta::is_terminating(&work.metadata) && has_no_template(hub, work).await? {
            works::retire(hub, work, None, RemovalOrder::Deleted).await?;
            continue;
        }
        let message = format!(
            "Its binding {key} is gone. Once its hub object is too, deleting this Work deletes its copy."
        );
        hub.tell(Subject::new(Kind::Work, &work.metadata), Severity::Warning, "Orphaned", message);
    }
    Ok(())
}

async fn has_no_template(hub: &Hub, work: &Work) -> Result<bool, Error> {
    let Some(copy) = work.spec.workload.manifests.first().map(Identity::of) else {
        return Ok(true);
    };
    Ok(read(hub, copy).await?.is_none())
}

/// Reads a hub object past every cache. A kind that the hub does not serve has no objects.
async fn read(hub: &Hub, object: Identity<'_>) -> Result<Option<ObjectMeta>, Error> {
    let remote = match hub.templates.store(&KindName::new(object.api_version, object.kind)) {
        Some(store) => Some(store.remote().clone()),
        None => {
            let served = hub.client.discover(object.api_version, object.kind).await?;
            served.map(|served| Remote::new(hub.client.clone(), served))
        }
    };
    let Some(remote) = remote else { return Ok(None) };
    let key = ObjectKey::new(object.namespace, object.name);
    let found = setup::read::<MetadataOnly>(&remote, &key);
    Ok(found.await?.map(|it| it.metadata))
}

/// Deleting a binding costs no copy: only the end of its template does.
pub(super) async fn end(hub: &Hub, key: &ObjectKey, binding: &Binding) -> Result<Ending, Error> {
    let ObjectReference { api_version, kind, namespace, name, uid, .. } = &binding.spec.resource;
    let is_live = |object: &ObjectMeta| !meta::is_terminating(object);
    let template = read(hub, Identity { api_version, kind, namespace, name }).await?;
    let (store, finalizer) = (hub.bindings.store(key), ScopeKeys::of(&binding.metadata).finalizer);
    let is_awaited = template.as_ref().is_some_and(meta::awaits_dependents);
    if template.filter(is_live).is_some_and(|template| meta::uid(&template) == uid) {
        // The hub empties a namespace kind by kind, and the template's turn will come.
        let home =
            Identity { api_version: "v1", kind: "Namespace", namespace: "", name: namespace };
        let is_closing =
            !namespace.is_empty() && !read(hub, home).await?.is_some_and(|it| is_live(&it));
        if is_closing || hub.templates.named_by(key)?.is_empty() {
            return Ok(Ending::Deferred);
        }
        // Its successor must follow at once, so ours is the last finalizer to go.
        if binding.metadata.finalizers.iter().flatten().any(|held| held != finalizer) {
            return Ok(Ending::Deferred);
        }
        store.release(&binding.metadata, finalizer).await?;
        return Ok(Ending::Reborn(Box::new(bind::successor(binding))));
    }
    let works = hub.works_of(key)?;
    let left = works.iter().filter(|work| !removal::is_leaving(&work.metadata));
    // A write that is dropped in flight may still land, so each is awaited.
    let retired =
        join_all(left.map(|work| works::retire(hub, work, Some(binding), RemovalOrder::Deleted)))
            .await;
    retired.into_iter().collect::<Result<(), _>>()?;
    let mut awaited = super::holdings(&works);
    awaited.retain(|held| is_awaited && !hub.is_down(&held.cluster));
    if !awaited.is_empty() {
        let mut vacated = binding.clone();
        bind::vacate(&mut vacated);
        if let Some(reply) = store.update(&binding.metadata, (binding, &vacated)).await? {
            vacated = reply.decode()?;
        }
        let mut status = vacated.status.clone();
        status::report_last_copies(&mut status, &awaited, Timestamp::now());
        store.update_status(&vacated.metadata, (&vacated.status, &status)).await?;
        crate::rebalancer::wake(hub, binding);
        return Ok(Ending::Awaited);
    }
    store.release(&binding.metadata, finalizer).await?;
    crate::rebalancer::wake(hub, binding);
    for parent in &binding.spec.required_by {
        hub.queues.workloads.add(ObjectKey::new(&parent.namespace, &parent.name));
    }
    Ok(Ending::Finalized)
}

/// A Job that was deleted and created again takes over nothing from its namesake, so that it runs.
/// Returns whether there was anything to clear away first.
pub(super) async fn clear_namesake(
    hub: &Hub,
    key: &ObjectKey,
    stored: Option<&Binding>,
    template: &Template,
) -> Result<bool, Error> {
    if !kinds::runs_once(&template.object) {
        return Ok(false);
    }
    let uid = meta::uid(&template.meta);
    if let Some(binding) = stored {
        let is_namesakes = binding.spec.resource.uid != uid;
        if is_namesakes {
            hub.bindings.store(key).delete(&binding.metadata).await?;
        }
        return Ok(is_namesakes);
    }
    let mut works = hub.works_of(key)?;
    works.retain(|work| {
        !removal::is_leaving(&work.metadata) && !Holding::of(work).is_made_from(uid)
    });
    for work in &works {
        works::retire(hub, work, None, RemovalOrder::Deleted).await?;
    }
    Ok(!works.is_empty())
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
