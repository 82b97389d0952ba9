//! The Secrets that hold content for Works.

use std::sync::Arc;

use evenkeel_api::keys::annotation;
use evenkeel_api::{ObjectMeta, names};
use evenkeel_core::object::meta;
use evenkeel_core::render::content::{self, Content};
use evenkeel_runtime::{
    Cached, Change, Client, Error, KeyedLock, ObjectKey, Packed, Packer, Queue, RawObject, Store,
    WatchFilter,
};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use crate::hub::MetadataOnly;
use crate::setup;

pub(crate) struct Contents {
    pub(super) holders: Store<Holder>,
    /// Of Works to look after. An empty name stands for a namespace's, and an empty key for all.
    pub(crate) queue: Arc<Queue<ObjectKey>>,
    locks: KeyedLock<ObjectKey>,
}

pub(super) struct Holder {
    pub(super) metadata: ObjectMeta,
    /// `None` outside an execution namespace, where anyone may have used the label.
    pub(super) work: Option<ObjectKey>,
    packed: Packed<Value>,
}

impl Cached for Holder {
    /// The key of its Work.
    type Tag = ObjectKey;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        static PACKER: Packer = Packer::new();
        let MetadataOnly { metadata } = object.decode()?;
        let namespace = meta::namespace(&metadata);
        let work = meta::annotation(&metadata, annotation::WORK_NAME)
            .filter(|name| !name.is_empty() && names::cluster_of(namespace).is_some())
            .map(|name| ObjectKey::new(namespace, name));
        Ok(Self { metadata, work, packed: PACKER.pack(object) })
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<ObjectKey> {
        self.work.iter().cloned().collect()
    }
}

impl Contents {
    pub(crate) fn watch(client: &Client, queue: Arc<Queue<ObjectKey>>) -> Self {
        let works = queue.clone();
        let listener = move |change: Change<Holder>| {
            let Change::Object { old, new, .. } = change else { return };
            let holders = [old, new].into_iter().flatten();
            holders.filter_map(|holder| holder.work.clone()).for_each(|work| works.add(work));
        };
        let filter =
            WatchFilter { labels: Some(format!("{}=true", content::LABEL)), ..Default::default() };
        let holders = Store::watch(setup::namespaced::<Secret>(client), filter, listener);
        Self { holders, queue, locks: KeyedLock::default() }
    }

    pub(crate) async fn synced(&self) {
        self.holders.synced().await;
    }

    pub(crate) async fn catch_up(&self, moment: tokio::time::Instant) {
        self.holders.catch_up(moment).await;
    }

    /// Keeps content that a Work is about to name from being taken for a spare.
    pub(crate) async fn lock(&self, work: &ObjectKey) -> impl Sized {
        self.locks.lock(work.clone()).await
    }

    /// The name of a Secret that holds `content` for the Work, which is made if there is none.
    pub(super) async fn keep(&self, work: &ObjectKey, content: &Content) -> Result<String, Error> {
        let holds =
            |holder: &ObjectMeta| content.is_held_by(holder) && !meta::is_terminating(holder);
        if let Some((key, _)) = self.holders.tagged(work).iter().find(|(_, it)| holds(&it.metadata))
        {
            return Ok(key.name.to_string());
        }
        // A name that followed from the content would let a Work's reader test guesses at it.
        let name = format!("content-{}", uuid::Uuid::new_v4().simple());
        self.holders.create(&work.namespace, &content.holder(&name, &work.name)).await?;
        Ok(name)
    }

    /// The Secret `name`, if it is this Work's. Only the hub itself is believed that there is none.
    pub(super) async fn read(&self, work: &ObjectKey, name: &str) -> Result<Option<Value>, Error> {
        let key = ObjectKey::new(&work.namespace, name);
        let holder = match self.holders.get(&key).found() {
            Some(cached) => Some(cached),
            None => {
                let raw = self.holders.remote().get(&key).await?;
                raw.as_ref().map(Holder::reduce).transpose()?.map(Arc::new)
            }
        };
        let own = holder.filter(|holder| holder.work.as_ref() == Some(work));
        Ok(own.map(|holder| holder.packed.unpack()).transpose()?)
    }
}
