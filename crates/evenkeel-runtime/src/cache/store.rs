//! A watched cache with writes that go through it.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_api::keys::annotation;
use kube::core::ObjectMeta;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep, timeout};

use crate::client::patch::merge_patch;
use crate::client::watch::{Failure, WatchFailure, watch_openly};
use crate::{
    Cache, CacheChange, Cached, Error, Part, RawObject, Remote, Task, WatchEvent, WatchFilter,
};

/// So few objects are listed about as soon as one is written.
const FEW: usize = 300;
const MARK_SEEN_WITHIN: Duration = Duration::from_secs(5);
const LOOK_FOR_MARK_EVERY: Duration = Duration::from_millis(5);

/// One kind on one server. Reads come from the [`Cache`]; dropping the store ends its watch.
pub struct Store<T: Cached> {
    cache: Arc<Cache<T>>,
    remote: Remote,
    listings: Arc<Listings>,
    _watch: Task,
}

#[derive(Default)]
struct Listings {
    wanted: Notify,
    failure: Failure,
    /// When the watch that has last completed a listing began.
    latest: Sender<Option<Instant>>,
    /// When the present watch began. It may be listing still.
    running: Mutex<Option<Instant>>,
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
        listener: impl Fn(CacheChange<'_, T>) + Send + Sync + 'static,
    ) -> Self {
        let cache = Arc::new(Cache::new(listener));
        let listings = Arc::<Listings>::default();
        let task = Task::spawn(feed(cache.clone(), remote.clone(), filter, listings.clone()));
        Self { cache, remote, listings, _watch: task }
    }

    /// Waits until the cache holds every write made before `moment`. A watch cannot tell how far
    /// behind it is, so that takes a listing, in which only what has changed is decoded.
    /// With no moment, any listing will do.
    pub async fn catch_up(&self, moment: Option<Instant>) {
        if moment.is_none() {
            return self.synced().await;
        }
        let mut latest = self.listings.latest.subscribe();
        // The sender is ours, so no wait can fail.
        let _ = latest.wait_for(Option::is_some).await;
        // A listing that will do is not begun again, or callers that give up and return could keep
        // a long one from ever ending.
        if *self.listings.running.lock() < moment {
            self.listings.wanted.notify_one();
        }
        let _ = latest.wait_for(|began| *began >= moment).await;
    }

    /// The same, for a kind whose objects we may annotate. A watch keeps the order of writes, so
    /// once it has passed on one of ours it has passed on all before that, and no listing is needed.
    pub async fn catch_up_by_marking(&self, moment: Option<Instant>) {
        let is_worth_it = *self.listings.latest.borrow() < moment && self.count() > FEW;
        let Some(key) = self.first_key().filter(|_| is_worth_it) else {
            return self.catch_up(moment).await;
        };
        if timeout(MARK_SEEN_WITHIN, self.follow_mark(&key)).await != Ok(Some(())) {
            let unmarking = timeout(MARK_SEEN_WITHIN, self.mark(&key, Value::Null));
            let _a_mark_does_no_harm = tokio::join!(self.catch_up(moment), unmarking);
        }
    }

    /// Puts an annotation on the object, takes it off, and waits until the watch tells of that.
    async fn follow_mark(&self, key: &ObjectKey) -> Option<()> {
        let before = self.watched_through();
        let marked = self.mark(key, uuid::Uuid::new_v4().to_string().into()).await?;
        let unmarked = self.mark(key, Value::Null).await?;
        // Versions fall when a server is restored from a backup, and stay if it drops the mark.
        (before < unmarked && marked < unmarked).then_some(())?;
        while self.watched_through() < unmarked {
            sleep(LOOK_FOR_MARK_EVERY).await;
        }
        Some(())
    }

    /// Returns the object's version.
    async fn mark(&self, key: &ObjectKey, mark: Value) -> Option<u64> {
        let patch = json!({"metadata": {"annotations": {annotation::CATCHING_UP: mark}}});
        Some(self.remote.patch(key, Part::Main, &patch).await.ok()?.version())
    }

    /// Since when it has been listing for [`Self::catch_up`]. It hears of no change meanwhile.
    pub fn catching_up_since(&self) -> Option<Instant> {
        let latest = (*self.listings.latest.borrow())?;
        self.listings.running.lock().filter(|began| *began > latest)
    }

    /// While its watch keeps failing. The cache is then behind.
    pub fn failure(&self) -> Option<WatchFailure> {
        self.listings.failure.lock().clone()
    }

    /// Reads an object into the cache, as after a write whose reply was lost.
    pub async fn read_back(&self, key: &ObjectKey) -> Result<(), Error> {
        self.remote.get(key).await?.inspect(|object| self.cache.put_reply(object));
        Ok(())
    }

    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    pub async fn create(
        &self,
        namespace: &str,
        object: &impl Serialize,
    ) -> Result<RawObject, Error> {
        self.create_value(namespace, serde_json::to_value(object)?).await
    }

    /// For a type that has no `apiVersion` and `kind` of its own.
    pub async fn create_bare(
        &self,
        namespace: &str,
        object: &impl Serialize,
    ) -> Result<RawObject, Error> {
        let reply = self.remote.create_bare(namespace, object).await?;
        self.cache.put_reply(&reply);
        Ok(reply)
    }

    pub async fn create_value(&self, namespace: &str, object: Value) -> Result<RawObject, Error> {
        let reply = self.remote.create(namespace, object).await?;
        self.cache.put_reply(&reply);
        Ok(reply)
    }

    pub async fn replace(&self, key: &ObjectKey, object: Value) -> Result<RawObject, Error> {
        let reply = self.remote.replace(key, object).await?;
        self.cache.put_reply(&reply);
        Ok(reply)
    }

    /// Sets the size of an object that is still at `version`, and reads the object back.
    pub async fn scale(
        &self,
        key: &ObjectKey,
        version: &str,
        replicas: i32,
    ) -> Result<RawObject, Error> {
        let patch =
            json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}});
        self.remote.patch(key, Part::Scale, &patch).await?;
        let object = self.remote.get_existing(key).await?;
        self.cache.put_reply(&object);
        Ok(object)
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
        let key = ObjectKey::of(stored);
        let reply = self.remote.patch(&key, part, &Value::Object(patch)).await?;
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

async fn feed<T: Cached>(
    cache: Arc<Cache<T>>,
    remote: Remote,
    filter: WatchFilter,
    listings: Arc<Listings>,
) {
    loop {
        let began = *listings.running.lock().insert(Instant::now());
        let observe = |event| {
            let is_complete = matches!(event, WatchEvent::Synced);
            cache.observe(event);
            if is_complete {
                listings.latest.send_replace(Some(began));
            }
        };
        tokio::select! {
            () = watch_openly(remote.clone(), filter.clone(), listings.failure.clone(), observe) => {}
            () = listings.wanted.notified() => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::Whole;
    use crate::testing::{EMPTY, Front, answer};

    #[tokio::test]
    async fn a_caller_that_returns_waits_for_the_listing_that_it_asked_for() {
        let (pods, mut front) = Front::start();
        let store = Store::<Whole<Value>>::watch(pods, WatchFilter::default(), |_| {});
        answer(&mut front.next("limit=100").await, EMPTY);
        let _first_watch = front.next("watch=true").await;
        assert_eq!(store.catching_up_since(), None);

        let moment = Some(Instant::now());
        assert_eq!(store.catch_up(moment).now_or_never(), None);
        let mut slow_listing = front.next("limit=100").await;
        assert!(store.catching_up_since() >= moment);
        assert_eq!(store.catch_up(moment).now_or_never(), None);
        answer(&mut slow_listing, EMPTY);
        drop(slow_listing);

        front.next("watch=true").await;
        assert_eq!(store.catch_up(moment).now_or_never(), Some(()));
        assert_eq!(store.catching_up_since(), None);
    }
}
