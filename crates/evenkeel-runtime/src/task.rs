//! Background work that ends with its owner.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::task::AbortHandle;

/// As when the main thread panics.
const PANICKED: i32 = 101;

/// A spawned future that is cancelled when this is dropped.
#[must_use = "dropping a task cancels it"]
pub struct Task(AbortHandle);

impl Task {
    /// A panic ends the process: a leader with a dead watch would go on deciding from a frozen cache.
    pub fn spawn(future: impl Future<Output = ()> + Send + 'static) -> Self {
        let guarded = async {
            if AssertUnwindSafe(future).catch_unwind().await.is_err() {
                std::process::exit(PANICKED);
            }
        };
        Self(tokio::spawn(guarded).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
