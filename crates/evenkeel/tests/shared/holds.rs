//! Requests that a server leaves unanswered, and their count.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub(crate) struct Holds(watch::Sender<Tally>);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) waiting: usize,
    pub(crate) most_at_once: usize,
    /// Until the release, only its caller can end a request, by giving up.
    pub(crate) ended: usize,
    is_released: bool,
}

/// A request is cancelled by dropping its future, so this is where it is counted out.
struct Held<'a>(&'a Holds);

impl Holds {
    /// Returns after [`Self::release`].
    pub(crate) async fn hold(&self) {
        self.0.send_modify(|tally| {
            tally.waiting += 1;
            tally.most_at_once = tally.most_at_once.max(tally.waiting);
        });
        let _held = Held(self);
        let mut changes = self.0.subscribe();
        let _never_closed = changes.wait_for(|tally| tally.is_released).await;
    }

    pub(crate) fn release(&self) {
        self.0.send_modify(|tally| tally.is_released = true);
    }

    pub(crate) fn tally(&self) -> Tally {
        *self.0.borrow()
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|tally| {
            tally.waiting -= 1;
            tally.ended += 1;
        });
    }
}
