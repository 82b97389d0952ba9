//! Holding back a write so that the changes behind it can share one.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Counts from the first unwritten change, so a busy object is never starved.
pub struct Debounce<K>(Mutex<HashMap<K, Instant>>);

impl<K> Default for Debounce<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq + Clone> Debounce<K> {
    /// Notes an unwritten change. Returns how much of `hold` is left, or `None` to write now.
    pub fn wait(&self, key: &K, hold: Duration) -> Option<Duration> {
        let since = *self.0.lock().entry(key.clone()).or_insert_with(Instant::now);
        hold.checked_sub(since.elapsed()).filter(|left| !left.is_zero())
    }

    /// Notes that nothing is left to write.
    pub fn clear(&self, key: &K) {
        self.0.lock().remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn further_changes_do_not_extend_the_hold() {
        let (debounce, second) = (Debounce::default(), Duration::from_secs(1));
        assert_eq!(debounce.wait(&"a", 2 * second), Some(2 * second));
        tokio::time::advance(second).await;
        assert_eq!(debounce.wait(&"a", 2 * second), Some(second));
        tokio::time::advance(second).await;
        assert_eq!(debounce.wait(&"a", 2 * second), None);
        debounce.clear(&"a");
        assert_eq!(debounce.wait(&"a", 2 * second), Some(2 * second));
    }
}
