//! A watched cache with writes that go through it.

use std::ops::Deref;
use std::sync::Arc;

use kube::core::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Cache, Cached, Change, Error, ObjectKey, Part, RawObject, Remote, Task, WatchFilter};
use crate::{merge_patch, watch};

/// One kind on one server. Reads come from the [`Cache`]; dropping the store ends its watch.
pub struct Store<T: Cached> {
    cache: Arc<Cache<T>>,
    remote: Remote,
    _watch: Task,
}

impl<T: Cached> Deref for Store<T> {
    type Target = Cache<T>;

    fn deref(&self) -> &Cache<T> {
        &self.cache
    }
}

impl<T: Cached> Store<T> {
    pub fn watch(
        remote: Remote,
        filter: WatchFilter,
        listener: impl Fn(Change<'_, T>) + Send + Sync + 'static,
    ) -> Self {
        let cache = Arc::new(Cache::new(listener));
        let fed = cache.clone();
        let task = Task::spawn(watch(remote.clone(), filter, move |event| fed.observe(event)));
        Self { cache, remote, _watch: task }
    }

    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    pub async fn create(
        &self,
        namespace: &str,
        object: &impl Serialize,
    ) -> Result<RawObject, Error> {
        let reply = self.remote.create(namespace, serde_json::to_value(object)?).await?;
        self.cache.put_reply(&reply);
        Ok(reply)
    }

    pub async fn replace(&self, key: &ObjectKey, object: Value) -> Result<RawObject, Error> {
        let reply = self.remote.replace(key, object).await?;
        self.cache.put_reply(&reply);
        Ok(reply)
    }

    /// Writes the difference between `old` and `new`, provided that the object is still as `stored`
    /// describes it. Fields that `O` does not know survive. `None` means that nothing differed.
    pub async fn update<O: Serialize + PartialEq>(
        &self,
        stored: &ObjectMeta,
        change: (&O, &O),
    ) -> Result<Option<RawObject>, Error> {
        self.write_difference(stored, Part::Main, change).await
    }

    /// Like [`Self::update`], given the two statuses alone.
    pub async fn update_status<S: Serialize + PartialEq>(
        &self,
        stored: &ObjectMeta,
        (old, new): (&S, &S),
    ) -> Result<Option<RawObject>, Error> {
        #[derive(Serialize, PartialEq)]
        struct Object<S> {
            status: S,
        }
        self.write_difference(
            stored,
            Part::Status,
            (&Object { status: old }, &Object { status: new }),
        )
        .await
    }

    async fn write_difference<O: Serialize + PartialEq>(
        &self,
        stored: &ObjectMeta,
        part: Part,
        (old, new): (&O, &O),
    ) -> Result<Option<RawObject>, Error> {
        if old == new {
            return Ok(None);
        }
        let mut patch = merge_patch(&serde_json::to_value(old)?, &serde_json::to_value(new)?);
        if patch.is_empty() {
            return Ok(None);
        }
        if let Value::Object(metadata) = patch.entry("metadata").or_insert_with(|| json!({})) {
            metadata.insert("resourceVersion".into(), json!(stored.resource_version));
        }
        let reply = self.remote.patch(&ObjectKey::of(stored), part, &Value::Object(patch)).await?;
        self.cache.put_reply(&reply);
        Ok(Some(reply))
    }

    /// Deletes the object, provided that it is still as `stored` describes it.
    pub async fn delete(&self, stored: &ObjectMeta) -> Result<(), Error> {
        let (key, version) =
            (ObjectKey::of(stored), stored.resource_version.as_deref().unwrap_or_default());
        match self.remote.delete(&key, version).await? {
            Some(finalizing) => self.cache.put_reply(&finalizing),
            None => self.cache.put_deleted(&key, version.parse().unwrap_or(0)),
        }
        Ok(())
    }

    /// Takes `finalizer` off the object. An object that is already gone counts as released.
    pub async fn release(&self, stored: &ObjectMeta, finalizer: &str) -> Result<(), Error> {
        let held = stored.finalizers.clone().unwrap_or_default();
        let left: Vec<_> = held.iter().filter(|held| *held != finalizer).collect();
        let [old, new] =
            [json!(held), json!(left)].map(|list| json!({"metadata": {"finalizers": list}}));
        match self.update(stored, (&old, &new)).await {
            Ok(Some(last)) if left.is_empty() && stored.deletion_timestamp.is_some() => {
                self.cache.put_deleted(&last.key(), last.version());
                Ok(())
            }
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}
