//! What is kept for each member: its queue, and a watch on each kind that we manage there.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use compact_str::CompactString;
use evenkeel_api::keys::{annotation, label};
use evenkeel_api::names;
use evenkeel_core::interpret::kinds;
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::object::meta;
use evenkeel_core::work::member::Receipt;
use evenkeel_runtime::{
    Cached, Change, Client, ObjectKey, Packed, Packer, Queue, RawObject, Remote, RetryLimits,
    Store, WatchFilter,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;

use super::apply::Trouble;
use crate::hub::{KindName, MetadataOnly};

/// Members that have just got their first Work, and need workers.
pub(crate) type Arrivals = mpsc::UnboundedReceiver<Arc<Member>>;

pub(crate) struct Members {
    by_name: Mutex<HashMap<String, Arc<Member>>>,
    arrivals: mpsc::UnboundedSender<Arc<Member>>,
    limits: RetryLimits,
}

pub(crate) struct Member {
    pub(super) name: String,
    pub(super) queue: Arc<Queue<ObjectKey>>,
    stores: Mutex<HashMap<KindName, Arc<Store<MemberObject>>>>,
    /// By Work name, then by manifest.
    written: Mutex<HashMap<CompactString, Vec<Option<Written>>>>,
    /// By Work name: its Job or Pod as it was when it was deleted, which no report may have told.
    farewells: Arc<Mutex<HashMap<CompactString, Value>>>,
}

/// A write and what the member made of it, so that its defaults are not taken for drift.
#[derive(Clone)]
pub(super) struct Written {
    pub(super) manifest: u64,
    pub(super) result: Receipt,
    pub(super) at: Instant,
    /// It left the copy at another size than the manifest's.
    pub(super) spared_size: bool,
    /// How often in a row the same manifest had to be put back.
    pub(super) repairs: u32,
    pub(super) fight: Option<String>,
}

pub(super) struct MemberObject {
    pub(super) packed: Packed<Value>,
    work: Option<ObjectKey>,
}

impl Cached for MemberObject {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        static PACKER: Packer = Packer::new();
        let MetadataOnly { metadata } = object.decode()?;
        let text = |key| meta::annotation(&metadata, key);
        let work = text(annotation::WORK_NAMESPACE).zip(text(annotation::WORK_NAME));
        Ok(Self {
            packed: PACKER.pack(object),
            work: work.map(|(namespace, name)| ObjectKey::new(namespace, name)),
        })
    }
}

impl Members {
    pub(crate) fn new(limits: RetryLimits) -> (Self, Arrivals) {
        let (arrivals, arrived) = mpsc::unbounded_channel();
        (Self { by_name: Mutex::default(), arrivals, limits }, arrived)
    }

    /// Queues a Work for its member.
    pub(crate) fn send(&self, work: &ObjectKey) {
        if let Some(member) = self.of(work) {
            member.queue.add(work.clone());
        }
    }

    pub(crate) fn send_express(&self, work: &ObjectKey) {
        if let Some(member) = self.of(work) {
            member.queue.add_express(work.clone());
        }
    }

    /// Ends a member's watches. They begin again, with a new listing, when they are next needed.
    pub(crate) fn reconnect(&self, name: &str) {
        if let Some(member) = self.by_name.lock().get(name) {
            member.stores.lock().clear();
        }
    }

    pub(super) fn of(&self, work: &ObjectKey) -> Option<Arc<Member>> {
        let name = names::cluster_of(&work.namespace)?;
        let mut by_name = self.by_name.lock();
        let member = by_name.entry(name.into()).or_insert_with(|| {
            let queue = Queue::new("work", self.limits);
            let (stores, written, farewells) = Default::default();
            let member = Arc::new(Member { name: name.into(), queue, stores, written, farewells });
            let _unless_shutting_down = self.arrivals.send(member.clone());
            member
        });
        Some(member.clone())
    }
}

impl Member {
    pub(super) async fn store(
        &self,
        client: &Client,
        object: Identity<'_>,
    ) -> Result<Arc<Store<MemberObject>>, Trouble> {
        let kind = KindName::new(object.api_version, object.kind);
        // An attempt that began before a reconnection may have left one with the old credentials.
        let current = |stores: &HashMap<_, Arc<Store<_>>>| {
            stores.get(&kind).filter(|store| store.remote().client().is(client)).cloned()
        };
        if let Some(store) = current(&self.stores.lock()) {
            return Ok(store);
        }
        let served = client.discover(object.api_version, object.kind).await?;
        let remote =
            Remote::new(client.clone(), served.ok_or_else(|| Trouble::NotServed(kind.clone()))?);
        let (queue, namespace) = (self.queue.clone(), names::execution_namespace(&self.name));
        let farewells = kinds::named(object.api_version, object.kind)
            .run(&Value::Null)
            .map(|_| self.farewells.clone());
        let listener = move |change: Change<MemberObject>| {
            let Change::Object { old, new, .. } = change else { return };
            if let Some((farewells, work)) =
                farewells.as_ref().zip(new.or(old).and_then(|it| it.work.as_ref()))
                && work.namespace == namespace
            {
                match old.filter(|_| new.is_none()).and_then(|last| last.packed.unpack().ok()) {
                    Some(last) => farewells.lock().insert(work.name.clone(), last),
                    None => farewells.lock().remove(&work.name),
                };
            }
            let works = [old, new].into_iter().flatten().filter_map(|object| object.work.as_ref());
            works
                .filter(|work| work.namespace == namespace)
                .for_each(|work| queue.add(work.clone()));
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

    pub(super) fn written(&self, work: &str, ordinal: usize) -> Option<Written> {
        self.written.lock().get(work)?.get(ordinal)?.clone()
    }

    /// The object that `manifest` made, as it was last seen, if it has been deleted since.
    pub(super) fn farewell(&self, work: &str, manifest: &Value) -> Option<Value> {
        let template = |object: &Value| {
            object.pointer("/metadata/annotations")?.get(annotation::TEMPLATE_UID).cloned()
        };
        let mut last = self
            .farewells
            .lock()
            .get(work)
            .filter(|it| template(it) == template(manifest))?
            .clone();
        let Identity { api_version, kind, .. } = Identity::of(manifest);
        manifest::set_kind(&mut last, api_version, kind);
        last.pointer_mut("/metadata")?.as_object_mut()?.remove("deletionTimestamp");
        Some(last)
    }

    pub(super) fn remember(&self, work: &str, ordinal: usize, written: Written) {
        let mut by_work = self.written.lock();
        let manifests = by_work.entry(work.into()).or_default();
        manifests.resize(manifests.len().max(ordinal + 1), None);
        if let Some(slot) = manifests.get_mut(ordinal) {
            *slot = Some(written);
        }
    }

    /// Also ends the watch on any kind of which nothing is left, and that no attempt is using.
    pub(super) fn forget(&self, work: &str) {
        self.written.lock().remove(work);
        self.farewells.lock().remove(work);
        self.stores.lock().retain(|_, store| Arc::strong_count(store) > 1 || !store.is_empty());
    }
}
