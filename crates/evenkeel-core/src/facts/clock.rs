//! The time, as a value.

use std::time::{Duration, Instant};

use jiff::Timestamp;

/// One moment by both clocks. Stored deadlines go by the wall clock, and waits in memory by the
/// steady one, which never jumps.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub wall: Timestamp,
    pub steady: Instant,
}

impl Now {
    /// The time left until `deadline`, which is zero once that has passed.
    pub fn until(self, deadline: Timestamp) -> Duration {
        deadline.duration_since(self.wall).try_into().unwrap_or_default()
    }
}

/// A wait that is kept in memory alone. A restart begins it again, and so can only make it longer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timer(Option<Instant>);

impl Timer {
    /// Starts the timer unless it runs, and returns how much of `span` is left, if any is.
    pub fn left(&mut self, span: Duration, now: Now) -> Option<Duration> {
        let waited = now.steady.duration_since(*self.0.get_or_insert(now.steady));
        span.checked_sub(waited).filter(|left| !left.is_zero())
    }

    pub fn restart(&mut self, now: Now) {
        self.0 = Some(now.steady);
    }

    pub fn stop(&mut self) {
        self.0 = None;
    }
}
