//! Background work that ends with its owner.

use tokio::task::AbortHandle;

/// A spawned future that is cancelled when this is dropped.
#[must_use = "dropping a task cancels it"]
pub struct Task(AbortHandle);

impl Task {
    pub fn spawn(future: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(future).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
