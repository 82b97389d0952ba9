//! What we know of one kind on one server, from its watch and from the replies to our own writes.

pub(crate) mod packed;
pub(crate) mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use evenkeel_api::{Lookup, ObjectKey};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;

use crate::{RawObject, WatchEvent};

/// How many objects [`Cache::visit`] shows before it lets writers in.
const VISITED_AT_ONCE: usize = 1024;

/// An object reduced to what is worth keeping.
pub trait Cached: Sized + Send + Sync + 'static {
    /// What the object can be found by, besides its key.
    type Tag: Ord + Clone + Send + Sync;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error>;

    /// A stand-in for an object that cannot be decoded, made from what can be read of it. Lists
    /// show it, so that the object is not taken for absent.
    fn outline(_object: &RawObject) -> Option<Self> {
        None
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<Self::Tag> {
        Vec::new()
    }
}

pub enum CacheChange<'a, T> {
    Object {
        key: &'a ObjectKey,
        old: Option<&'a T>,
        new: Option<&'a T>,
    },
    /// The first listing is complete: absence now means something.
    Synced,
}

type Listener<T> = Box<dyn Fn(CacheChange<'_, T>) + Send + Sync>;

pub struct Cache<T: Cached> {
    state: RwLock<State<T>>,
    listener: Listener<T>,
    synced: tokio::sync::watch::Sender<bool>,
}

struct State<T: Cached> {
    slots: BTreeMap<ObjectKey, Slot<T>>,
    tags: BTreeSet<(T::Tag, ObjectKey)>,
    /// The watch has delivered every change up to this version.
    watched_through: u64,
    /// Counts listings; a slot that the latest one did not touch has vanished.
    listing: u32,
}

struct Slot<T> {
    version: u64,
    listing: u32,
    content: Content<T>,
}

enum Content<T> {
    Object(Arc<T>),
    /// It cannot be decoded. Lists show its outline, or else its last readable version, since a gap
    /// in a list would look like a deletion.
    Unreadable(Option<Arc<T>>),
    /// Deleted by us, and kept until the watch agrees, so that a late event cannot revive it.
    Deleted,
}

impl<T> Content<T> {
    fn object(&self) -> Option<&Arc<T>> {
        match self {
            Self::Object(object) | Self::Unreadable(Some(object)) => Some(object),
            Self::Unreadable(None) | Self::Deleted => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Listing,
    Watch,
    Reply,
}

impl<T: Cached> Cache<T> {
    /// `listener` hears of each change once, with no lock held.
    pub fn new(listener: impl Fn(CacheChange<'_, T>) + Send + Sync + 'static) -> Self {
        let state =
            State { slots: BTreeMap::new(), tags: BTreeSet::new(), watched_through: 0, listing: 0 };
        Self {
            state: RwLock::new(state),
            listener: Box::new(listener),
            synced: tokio::sync::watch::Sender::new(false),
        }
    }

    pub fn is_synced(&self) -> bool {
        *self.synced.borrow()
    }

    pub async fn synced(&self) {
        // The sender is ours, so the wait cannot fail.
        let _ = self.synced.subscribe().wait_for(|synced| *synced).await;
    }

    pub fn get(&self, key: &ObjectKey) -> Lookup<Arc<T>> {
        let synced = self.is_synced();
        match self.state.read().slots.get(key).map(|slot| &slot.content) {
            Some(Content::Object(object)) => Lookup::Found(object.clone()),
            Some(Content::Deleted) | None if synced => Lookup::Absent,
            _ => Lookup::Unknown,
        }
    }

    /// The object as [`Self::all`] shows it. Unlike [`Self::get`], this gives the outline or the
    /// last readable version of one that cannot be decoded.
    pub fn listed(&self, key: &ObjectKey) -> Option<Arc<T>> {
        self.state.read().slots.get(key)?.content.object().cloned()
    }

    /// The object, if it is known at just this version.
    pub fn at_version(&self, key: &ObjectKey, version: u64) -> Option<Arc<T>> {
        match self.state.read().slots.get(key)? {
            Slot { version: known, content: Content::Object(it), .. } if *known == version => {
                Some(it.clone())
            }
            _ => None,
        }
    }

    /// Whether there is known to be no object.
    pub fn is_empty(&self) -> bool {
        let is_deleted = |slot: &Slot<T>| matches!(slot.content, Content::Deleted);
        self.is_synced() && self.state.read().slots.values().all(is_deleted)
    }

    /// How many objects there are, counting those that we have just deleted.
    pub fn count(&self) -> usize {
        self.state.read().slots.len()
    }

    fn first_key(&self) -> Option<ObjectKey> {
        self.state.read().slots.iter().find_map(entry).map(|(key, _)| key)
    }

    fn watched_through(&self) -> u64 {
        self.state.read().watched_through
    }

    pub fn all(&self) -> Vec<(ObjectKey, Arc<T>)> {
        self.state.read().slots.iter().filter_map(entry).collect()
    }

    /// Shows each object once, in the order of the keys, and copies none. Writes go on meanwhile,
    /// but `look` must not use this cache.
    pub fn visit(&self, mut look: impl FnMut(&ObjectKey, &T)) {
        let mut from = Bound::Unbounded;
        loop {
            let state = self.state.read();
            let mut slots = state.slots.range((from, Bound::Unbounded));
            for (key, slot) in slots.by_ref().take(VISITED_AT_ONCE) {
                slot.content.object().inspect(|object| look(key, object));
            }
            let Some((next, _)) = slots.next() else { return };
            from = Bound::Included(next.clone());
        }
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<(ObjectKey, Arc<T>)> {
        let state = self.state.read();
        let from_first = state.slots.range(ObjectKey::new(namespace, "")..);
        from_first.take_while(|(key, _)| key.namespace == namespace).filter_map(entry).collect()
    }

    /// The first object of a namespace that `is_wanted`, which must not write to this cache.
    pub fn find_in_namespace(
        &self,
        namespace: &str,
        mut is_wanted: impl FnMut(&ObjectKey, &T) -> bool,
    ) -> Option<(ObjectKey, Arc<T>)> {
        let state = self.state.read();
        let from_first = state.slots.range(ObjectKey::new(namespace, "")..);
        let mut slots = from_first.take_while(|(key, _)| key.namespace == namespace);
        slots
            .find(|(key, slot)| slot.content.object().is_some_and(|it| is_wanted(key, it)))
            .and_then(entry)
    }

    pub fn tagged(&self, tag: &T::Tag) -> Vec<(ObjectKey, Arc<T>)> {
        let state = self.state.read();
        let from_first = state.tags.range((tag.clone(), ObjectKey::default())..);
        let keys = from_first.take_while(|(other, _)| other == tag);
        keys.filter_map(|(_, key)| state.slots.get_key_value(key)).filter_map(entry).collect()
    }

    /// The last are looked at first. `test` must not use this cache.
    pub fn are_all_tagged(&self, tag: &T::Tag, test: impl Fn(&T) -> bool) -> bool {
        let state = self.state.read();
        let from_first = state.tags.range((tag.clone(), ObjectKey::default())..);
        let keys: Vec<_> = from_first.take_while(|(other, _)| other == tag).collect();
        let objects =
            keys.iter().rev().filter_map(|(_, key)| state.slots.get(key)?.content.object());
        objects.map(Arc::as_ref).all(test)
    }

    pub fn count_tagged(&self, tag: &T::Tag) -> usize {
        let state = self.state.read();
        let from_first = state.tags.range((tag.clone(), ObjectKey::default())..);
        from_first.take_while(|(other, _)| other == tag).count()
    }

    pub fn has_tag(&self, tag: &T::Tag) -> bool {
        let state = self.state.read();
        let first = state.tags.range((tag.clone(), ObjectKey::default())..).next();
        first.is_some_and(|(other, _)| other == tag)
    }

    pub fn observe(&self, event: WatchEvent) {
        match event {
            WatchEvent::Listing => {
                let mut state = self.state.write();
                state.listing = state.listing.wrapping_add(1);
            }
            WatchEvent::Listed(object) => self.put(&object, Source::Listing),
            WatchEvent::Synced => self.finish_listing(),
            WatchEvent::Changed(object) => self.put(&object, Source::Watch),
            WatchEvent::Deleted(object) => self.remove(&object),
        }
    }

    /// Takes in what the server just returned, so that a writer reads its own writes.
    pub fn put_reply(&self, object: &RawObject) {
        self.put(object, Source::Reply);
    }

    /// Notes that the object, last known at `version`, no longer exists.
    pub(crate) fn put_deleted(&self, key: &ObjectKey, version: u64) {
        let mut state = self.state.write();
        if state.slots.get(key).is_some_and(|slot| slot.version <= version) {
            let slot = Slot { version, listing: state.listing, content: Content::Deleted };
            let old = state.replace(key, Some(slot));
            drop(state);
            self.announce(key, old, None);
        }
    }

    fn put(&self, object: &RawObject, source: Source) {
        let (key, version) = (object.key(), object.version());
        // Most watch events echo our own writes: spare decoding those.
        if !self.state.write().admits(&key, version, source) {
            return;
        }
        let content = match T::reduce(object) {
            Ok(reduced) => Content::Object(Arc::new(reduced)),
            Err(error) => {
                // The error's text may quote the object, which may be a Secret.
                tracing::warn!("{key} cannot be decoded at column {}", error.column());
                Content::Unreadable(T::outline(object).map(Arc::new).or_else(|| self.listed(&key)))
            }
        };
        let new = content.object().cloned();
        let mut state = self.state.write();
        if state.is_news(&key, version)
            && (source != Source::Reply || version > state.watched_through)
        {
            let is_mended = matches!(content, Content::Object(_))
                && state
                    .slots
                    .get(&key)
                    .is_some_and(|it| matches!(it.content, Content::Unreadable(Some(_))));
            let slot = Slot { version, listing: state.listing, content };
            let old = state.replace(&key, Some(slot));
            drop(state);
            self.announce(&key, old, new.clone());
            // It may look like its stand-in, and yet all that waited for it must hear of it.
            if is_mended {
                self.announce(&key, None, new);
            }
        }
    }

    fn remove(&self, object: &RawObject) {
        let (key, version) = (object.key(), object.version());
        let mut state = self.state.write();
        state.watched_through = version;
        // A later version in the cache is a new object of the same name, which we have created
        // since.
        if state.slots.get(&key).is_some_and(|slot| slot.version <= version) {
            let old = state.replace(&key, None);
            drop(state);
            (self.listener)(CacheChange::Object { key: &key, old: old.as_deref(), new: None });
        }
    }

    fn finish_listing(&self) {
        let mut state = self.state.write();
        let untouched = state.slots.iter().filter(|(_, slot)| slot.listing != state.listing);
        let vanished: Vec<_> = untouched.map(|(key, _)| key.clone()).collect();
        let vanished: Vec<_> =
            vanished.into_iter().map(|key| (state.replace(&key, None), key)).collect();
        drop(state);
        for (old, key) in vanished {
            self.announce(&key, old, None);
        }
        if !self.synced.send_replace(true) {
            (self.listener)(CacheChange::Synced);
        }
    }

    fn announce(&self, key: &ObjectKey, old: Option<Arc<T>>, new: Option<Arc<T>>) {
        if old.is_some() || new.is_some() {
            (self.listener)(CacheChange::Object { key, old: old.as_deref(), new: new.as_deref() });
        }
    }
}

impl<T: Cached> State<T> {
    /// Records the sighting, and says whether its content is worth decoding.
    fn admits(&mut self, key: &ObjectKey, version: u64, source: Source) -> bool {
        match source {
            Source::Watch => self.watched_through = version,
            // The watch has passed this version, and may have removed the object since.
            Source::Reply if version <= self.watched_through => return false,
            Source::Reply => {}
            Source::Listing => {
                if let Some(slot) =
                    self.slots.get_mut(key).filter(|slot| slot.listing != self.listing)
                {
                    slot.listing = self.listing;
                    // A listing replaces whatever was known, even with a lower version, as after
                    // the server was restored from a backup.
                    if slot.version > version || matches!(slot.content, Content::Deleted) {
                        slot.version = 0;
                    }
                }
            }
        }
        self.is_news(key, version)
    }

    fn is_news(&self, key: &ObjectKey, version: u64) -> bool {
        self.slots.get(key).is_none_or(|slot| slot.version < version)
    }

    fn replace(&mut self, key: &ObjectKey, slot: Option<Slot<T>>) -> Option<Arc<T>> {
        let new_tags =
            slot.as_ref().and_then(|slot| slot.content.object()).map(|new| new.tags(key));
        let old = match slot {
            Some(slot) => self.slots.insert(key.clone(), slot),
            None => self.slots.remove(key),
        };
        let old = old.and_then(|slot| slot.content.object().cloned());
        for tag in old.iter().flat_map(|old| old.tags(key)) {
            self.tags.remove(&(tag, key.clone()));
        }
        self.tags.extend(new_tags.into_iter().flatten().map(|tag| (tag, key.clone())));
        old
    }
}

fn entry<T>((key, slot): (&ObjectKey, &Slot<T>)) -> Option<(ObjectKey, Arc<T>)> {
    Some((key.clone(), slot.content.object()?.clone()))
}

/// For a kind with few objects, which are kept decoded.
pub struct Whole<T>(pub Arc<T>);

impl<T: DeserializeOwned + Send + Sync + 'static> Cached for Whole<T> {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        object.decode().map(Self)
    }
}

#[cfg(test)]
mod tests;
