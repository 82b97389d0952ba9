//! How many of a queue's items may run. A run that waits for a hung server costs next to nothing,
//! so it is set aside: it goes on, and another takes its place.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::Id;
use tokio::time::Instant;

use super::turnstile::Turnstile;

/// If no run starts or ends for this long while every worker is busy, all of them are waiting.
pub(super) const STALLED_AFTER: Duration = Duration::from_millis(120);
/// One run is set aside after this long, even while others come and go.
const OVERDUE_AFTER: Duration = Duration::from_secs(1);
/// Bounds the memory of those that are set aside.
const MOST_RUNS: usize = 512;

/// Who works through a queue. A number alone is a crew of that size.
pub struct Crew {
    pub size: usize,
    /// No run is set aside sooner. For runs that are slow by nature, and hold much memory.
    pub patience: Duration,
    pub turnstile: Arc<Turnstile>,
}

impl From<usize> for Crew {
    fn from(size: usize) -> Self {
        Self { size, patience: Duration::ZERO, turnstile: Arc::default() }
    }
}

pub(super) struct Workers<K> {
    limit: usize,
    stalled_after: Duration,
    overdue_after: Duration,
    /// With the time at which each began.
    counted: HashMap<Id, (K, Instant)>,
    set_aside: HashMap<Id, K>,
    last_activity: Instant,
}

impl<K> Workers<K> {
    pub(super) fn new(crew: &Crew) -> Self {
        Self {
            limit: crew.size,
            stalled_after: STALLED_AFTER.max(crew.patience),
            overdue_after: OVERDUE_AFTER.max(crew.patience),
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
        let oldest = self.counted.values().map(|(_, began)| *began).min();
        let oldest = oldest.filter(|_| !self.has_room())?;
        Some((oldest + self.overdue_after).min(self.last_activity + self.stalled_after))
    }

    pub(super) fn set_aside_overdue(&mut self) {
        if self.has_room() {
            return;
        }
        let now = Instant::now();
        let is_stalled = now >= self.last_activity + self.stalled_after;
        let overdue = self
            .counted
            .extract_if(|_, (_, began)| is_stalled || now >= *began + self.overdue_after);
        self.set_aside.extend(overdue.map(|(task, (key, _))| (task, key)));
    }
}
