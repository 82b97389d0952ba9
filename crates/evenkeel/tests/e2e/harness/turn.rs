//! Bounds how many private labs are in use at once: each takes up to 2 GiB, and a core to start.

use std::sync::{Condvar, Mutex, PoisonError};

const AT_ONCE: usize = 3;

static TAKEN: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

pub(crate) struct Turn(());

impl Turn {
    pub(super) fn take() -> Self {
        let taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
        *FREED
            .wait_while(taken, |taken| *taken == AT_ONCE)
            .unwrap_or_else(PoisonError::into_inner) += 1;
        Self(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *TAKEN.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        FREED.notify_one();
    }
}
