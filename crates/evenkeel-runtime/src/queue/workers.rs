//! How many of a queue's items may run. A run that waits for a hung server costs next to nothing,
//! so it is set aside: it goes on, and another takes its place.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::Id;
use tokio::time::Instant;

/// If no run starts or ends for this long while every worker is busy, all of them are waiting.
pub(super) const STALLED_AFTER: Duration = Duration::from_millis(120);
/// One run is set aside after this long, even while others come and go.
const OVERDUE_AFTER: Duration = Duration::from_secs(1);
/// Bounds the memory of those that are set aside.
const MOST_RUNS: usize = 512;

pub(super) struct Workers<K> {
    limit: usize,
    /// With the time at which each began.
    counted: HashMap<Id, (K, Instant)>,
    set_aside: HashMap<Id, K>,
    last_activity: Instant,
}

impl<K> Workers<K> {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            counted: HashMap::new(),
            set_aside: HashMap::new(),
            last_activity: Instant::now(),
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.counted.len() < self.limit && self.counted.len() + self.set_aside.len() < MOST_RUNS
    }

    pub(super) fn start(&mut self, task: Id, key: K) {
        self.last_activity = Instant::now();
        self.counted.insert(task, (key, self.last_activity));
    }

    pub(super) fn end(&mut self, task: Id) -> Option<K> {
        let Some((key, _)) = self.counted.remove(&task) else {
            return self.set_aside.remove(&task);
        };
        self.last_activity = Instant::now();
        Some(key)
    }

    /// When a run will be set aside, if none ends first.
    pub(super) fn next_overdue(&self) -> Option<Instant> {
        let oldest = self.counted.values().map(|(_, began)| *began).min()?;
        Some((oldest + OVERDUE_AFTER).min(self.last_activity + STALLED_AFTER))
    }

    pub(super) fn set_aside_overdue(&mut self) {
        if self.has_room() {
            return;
        }
        let now = Instant::now();
        let is_stalled = now >= self.last_activity + STALLED_AFTER;
        let overdue =
            self.counted.extract_if(|_, (_, began)| is_stalled || now >= *began + OVERDUE_AFTER);
        self.set_aside.extend(overdue.map(|(task, (key, _))| (task, key)));
    }
}
