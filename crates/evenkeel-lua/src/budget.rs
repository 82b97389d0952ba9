//! How long one call may run.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Ends a plain endless loop in a few hundredths of a second, however busy the machine is.
const STEPS: usize = 10_000_000;
/// Ends a loop whose single steps are slow, such as one that copies a long string.
const TIME: Duration = Duration::from_secs(1);

pub(crate) struct Budget {
    steps_left: Cell<usize>,
    deadline: Instant,
}

impl Budget {
    pub(crate) fn start() -> Self {
        Self { steps_left: Cell::new(STEPS), deadline: Instant::now() + TIME }
    }

    /// Once this has failed, it always fails.
    pub(crate) fn spend(&self, steps: usize) -> mlua::Result<()> {
        self.steps_left.set(self.steps_left.get().saturating_sub(steps));
        if self.steps_left.get() == 0 || Instant::now() >= self.deadline {
            let message = format!("it ran for more than {TIME:?} or {STEPS} steps");
            return Err(mlua::Error::runtime(message));
        }
        Ok(())
    }
}
