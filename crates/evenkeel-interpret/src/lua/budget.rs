//! How long one call may run.

use std::cell::{Cell, OnceCell};
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    /// Ends a plain endless loop, however busy the machine is.
    steps: usize,
    /// Ends a loop whose single steps are slow, such as one that copies a long string.
    time: Duration,
}

impl Allowance {
    /// Enough for nearly every script.
    pub(crate) const SHORT: Self = Self { steps: 100_000, time: Duration::from_millis(50) };
    pub(crate) const FULL: Self = Self { steps: 10_000_000, time: Duration::from_secs(1) };

    pub(crate) fn complaint(self) -> String {
        format!("it ran for more than {:?} or {} steps", self.time, self.steps)
    }
}

pub(crate) struct Budget {
    allowance: Allowance,
    steps_left: Cell<usize>,
    /// The clock starts with the script, after its arguments have been converted.
    began: OnceCell<Instant>,
}

impl Budget {
    pub(crate) fn new(allowance: Allowance) -> Self {
        Self { allowance, steps_left: Cell::new(allowance.steps), began: OnceCell::new() }
    }

    /// Once this has failed, it always fails.
    pub(crate) fn spend(&self, steps: usize) -> mlua::Result<()> {
        let is_late = self.began.get_or_init(Instant::now).elapsed() >= self.allowance.time;
        self.steps_left.update(|left| if is_late { 0 } else { left.saturating_sub(steps) });
        if self.is_spent() { Err(mlua::Error::runtime(self.allowance.complaint())) } else { Ok(()) }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.steps_left.get() == 0
    }
}
