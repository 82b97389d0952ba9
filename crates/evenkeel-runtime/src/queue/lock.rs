//! One writer at a time per key.

use std::collections::HashSet;
use std::hash::Hash;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub struct KeyedLock<K> {
    held: Mutex<HashSet<K>>,
    released: Notify,
}

struct Guard<'a, K: Hash + Eq> {
    lock: &'a KeyedLock<K>,
    key: K,
}

impl<K> Default for KeyedLock<K> {
    fn default() -> Self {
        Self { held: Mutex::default(), released: Notify::new() }
    }
}

impl<K: Hash + Eq + Clone> KeyedLock<K> {
    /// Waits for the key, and holds it until the returned guard is dropped.
    pub async fn lock(&self, key: K) -> impl Sized {
        loop {
            let released = self.released.notified();
            if self.held.lock().insert(key.clone()) {
                return Guard { lock: self, key };
            }
            released.await;
        }
    }
}

impl<K: Hash + Eq> Drop for Guard<'_, K> {
    fn drop(&mut self) {
        self.lock.held.lock().remove(&self.key);
        self.lock.released.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn a_key_has_one_holder_and_blocks_no_other() {
        let lock = KeyedLock::default();
        let first = lock.lock("a").await;
        let mut second = pin!(lock.lock("a"));
        assert!(poll!(&mut second).is_pending());
        assert!(poll!(pin!(lock.lock("b"))).is_ready());
        drop(first);
        assert!(poll!(&mut second).is_ready());
    }
}
