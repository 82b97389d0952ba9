//! What is kept for one member: its queue, a watch on each kind that has copies there, and what was
//! last written to each copy.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{KindName, ObjectKey, names};
use evenkeel_core::facts::{MemberView, Surroundings};
use evenkeel_core::interpret::kinds;
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::work::repairs::LastWrite;
use evenkeel_runtime::{
    CacheChange, Client, Debounce, Queue, Remote, RetryLimits, Store, WatchFilter,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::error::MemberError;
use crate::hub::Upstream;
use crate::store::MemberObject;

pub(crate) const WORKERS: usize = 8;
/// A controller answers a write with several of its own, and one look covers them all.
const CHANGES_SETTLE: Duration = Duration::from_millis(200);
/// A new copy is most often our own write, and its first report brings on a look before this.
const AFTER_FIRST_REPORT: Duration = Duration::from_millis(700);

pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) hub: Arc<dyn Upstream>,
    pub(crate) queue: Arc<Queue<ObjectKey>>,
    /// By the Work's key.
    pub(crate) delays: Debounce<(Delay, ObjectKey)>,
    stores: Mutex<HashMap<KindName, Arc<Store<MemberObject>>>>,
    /// By Work name, then by manifest.
    written: Mutex<HashMap<CompactString, Vec<Option<LastWrite>>>>,
    /// By Work name: its Job or Pod as it was when it was deleted in the member. It may have
    /// finished after the last report, and must then not be run again.
    deleted_runs: Arc<Mutex<HashMap<CompactString, Value>>>,
}

/// What is being timed for a Work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Delay {
    WorkStatus,
    Removal,
    GracePeriod,
    Renaming,
}

impl Member {
    pub(crate) fn new(name: &str, hub: Arc<dyn Upstream>, retries: RetryLimits) -> Self {
        let tenants = hub.clone();
        Self {
            name: name.into(),
            hub,
            queue: Queue::shared("work", retries, WORKERS, move |work| {
                tenants.works().tenant_of(work)
            }),
            delays: Debounce::default(),
            stores: Mutex::default(),
            written: Mutex::default(),
            deleted_runs: Arc::default(),
        }
    }

    pub(crate) fn surroundings(&self) -> Surroundings<'_> {
        Surroundings::new(&*self.hub)
    }

    pub(crate) fn view(&self) -> MemberView {
        self.hub.member()
    }

    pub(crate) fn connection(&self) -> Result<Client, MemberError> {
        self.hub.connection().ok_or(MemberError::NoConnection)
    }

    /// The watches begin again, with a new listing, when they are next needed.
    pub(crate) fn end_watches(&self) {
        self.stores.lock().clear();
    }

    pub(crate) async fn store(
        &self,
        client: &Client,
        object: Identity<'_>,
    ) -> Result<Arc<Store<MemberObject>>, MemberError> {
        let kind = KindName::new(object.api_version, object.kind);
        // A store counts only if it uses this client. An attempt that began before a reconnection
        // may have left one with the old credentials.
        let current = |stores: &HashMap<_, Arc<Store<_>>>| {
            stores.get(&kind).filter(|store| store.remote().client().is(client)).cloned()
        };
        if let Some(store) = current(&self.stores.lock()) {
            return Ok(store);
        }
        let served = client.discover(object.api_version, object.kind).await?;
        let remote = Remote::new(
            client.clone(),
            served.ok_or_else(|| MemberError::NotServed(kind.clone()))?,
        );
        let (queue, namespace) = (self.queue.clone(), names::execution_namespace(&self.name));
        let deleted_runs = kinds::named(object.api_version, object.kind)
            .run(&Value::Null)
            .map(|_| self.deleted_runs.clone());
        let listener = move |change: CacheChange<MemberObject>| {
            let CacheChange::Object { old, new, .. } = change else { return };
            if let Some((deleted_runs, work)) =
                deleted_runs.as_ref().zip(new.or(old).and_then(|it| it.work.as_ref()))
                && work.namespace == namespace
            {
                match old.filter(|_| new.is_none()).and_then(|last| last.packed.unpack().ok()) {
                    Some(last) => deleted_runs.lock().insert(work.name.clone(), last),
                    None => deleted_runs.lock().remove(&work.name),
                };
            }
            let works = [old, new].into_iter().flatten().filter_map(|object| object.work.as_ref());
            let delay = if old.is_none() { AFTER_FIRST_REPORT } else { CHANGES_SETTLE };
            works
                .filter(|work| work.namespace == namespace)
                .for_each(|work| queue.add_within(work.clone(), delay));
        };
        let filter = WatchFilter {
            labels: Some(format!("{}=true", label::MANAGED)),
            ..WatchFilter::default()
        };
        let mut stores = self.stores.lock();
        let store =
            current(&stores).unwrap_or_else(|| Arc::new(Store::watch(remote, filter, listener)));
        stores.insert(kind, store.clone());
        Ok(store)
    }

    pub(crate) fn written(&self, work: &str, ordinal: usize) -> Option<LastWrite> {
        self.written.lock().get(work)?.get(ordinal)?.clone()
    }

    pub(crate) fn has_written_since(&self, work: &str, moment: std::time::Instant) -> bool {
        self.written
            .lock()
            .get(work)
            .is_some_and(|it| it.iter().flatten().any(|it| it.at >= moment))
    }

    /// The object that `manifest` made, as it was last seen, if it has been deleted since.
    pub(crate) fn last_seen(&self, work: &str, manifest: &Value) -> Option<Value> {
        let template = |object: &Value| {
            object.pointer("/metadata/annotations")?.get(annotation::TEMPLATE_UID).cloned()
        };
        let mut last = self
            .deleted_runs
            .lock()
            .get(work)
            .filter(|it| template(it) == template(manifest))?
            .clone();
        let Identity { api_version, kind, .. } = Identity::of(manifest);
        manifest::set_kind(&mut last, api_version, kind);
        last.pointer_mut("/metadata")?.as_object_mut()?.remove("deletionTimestamp");
        Some(last)
    }

    pub(crate) fn remember(&self, work: &str, ordinal: usize, written: LastWrite) {
        let mut by_work = self.written.lock();
        let manifests = by_work.entry(work.into()).or_default();
        let length = manifests.len().max(ordinal + 1);
        // Nearly every Work has one manifest, and a vector would make room for four.
        manifests.reserve_exact(length - manifests.len());
        manifests.resize(length, None);
        if let Some(slot) = manifests.get_mut(ordinal) {
            *slot = Some(written);
        }
    }

    /// Also ends the watch on any kind of which nothing is left, and that no attempt is using.
    pub(crate) fn forget(&self, work: &ObjectKey) {
        for delay in [Delay::WorkStatus, Delay::Removal, Delay::GracePeriod, Delay::Renaming] {
            self.delays.clear(&(delay, work.clone()));
        }
        self.written.lock().remove(&work.name);
        self.deleted_runs.lock().remove(&work.name);
        self.stores.lock().retain(|_, store| Arc::strong_count(store) > 1 || !store.is_empty());
    }
}
