//! Lets a process write only while its lease is surely its own.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::{Notify, RwLock};
use tokio::time::Instant;

use crate::Error;

/// Closed at first.
#[derive(Clone, Default)]
pub struct Fence(Arc<State>);

#[derive(Default)]
struct State {
    grant: Mutex<Option<Grant>>,
    opened: Notify,
    /// Each write in flight holds this for reading.
    writes: RwLock<()>,
}

/// Timed by both clocks: the monotonic one stands still while the machine sleeps.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    monotonic: Instant,
    wall: SystemTime,
}

impl Grant {
    pub(crate) fn lasting(time: Duration) -> Self {
        Self { monotonic: Instant::now() + time, wall: SystemTime::now() + time }
    }
}

impl Fence {
    pub fn is_open(&self) -> bool {
        let grant = *self.0.grant.lock();
        grant
            .is_some_and(|until| Instant::now() < until.monotonic && SystemTime::now() < until.wall)
    }

    /// Waits until the fence opens. It returns at once if the fence has opened since the last call.
    pub async fn opened(&self) {
        self.0.opened.notified().await;
    }

    pub(crate) fn open(&self, grant: Grant) {
        let was_open = self.is_open();
        *self.0.grant.lock() = Some(grant);
        if !was_open {
            self.0.opened.notify_one();
        }
    }

    /// Returns once the writes that had passed have their answers.
    pub(crate) async fn close(&self) {
        *self.0.grant.lock() = None;
        drop(self.0.writes.write().await);
    }

    /// Returns when the grant runs out without having been renewed or given up.
    pub(crate) async fn lapsed(&self) {
        loop {
            let grant = *self.0.grant.lock();
            match grant {
                Some(_) if !self.is_open() => return,
                Some(until) => tokio::time::sleep_until(until.monotonic).await,
                None => std::future::pending().await,
            }
        }
    }

    /// Admits one write, which is in flight until the guard is dropped.
    pub(crate) fn pass(&self) -> Result<impl Sized, Error> {
        self.0.writes.try_read().ok().filter(|_| self.is_open()).ok_or(Error::Fenced)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::poll;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn a_grant_runs_out_by_either_clock() {
        let fence = Fence::default();
        assert!(fence.pass().is_err());
        fence.open(Grant::lasting(MINUTE));
        assert!(fence.pass().is_ok());
        tokio::time::advance(MINUTE).await;
        assert!(fence.pass().is_err());
        fence.open(Grant { wall: SystemTime::now(), ..Grant::lasting(MINUTE) });
        assert!(fence.pass().is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_in_flight_hears_of_a_lapse_but_not_of_a_renewal() {
        let fence = Fence::default();
        fence.open(Grant::lasting(MINUTE));
        let mut lapsed = pin!(fence.lapsed());
        assert!(poll!(&mut lapsed).is_pending());
        fence.open(Grant::lasting(2 * MINUTE));
        tokio::time::advance(MINUTE).await;
        assert!(poll!(&mut lapsed).is_pending());
        tokio::time::advance(MINUTE).await;
        assert!(poll!(&mut lapsed).is_ready());
    }

    #[tokio::test]
    async fn closing_admits_no_more_writes_and_waits_for_those_in_flight() {
        let fence = Fence::default();
        fence.open(Grant::lasting(MINUTE));
        let (write, mut closing) = (fence.pass().unwrap(), pin!(fence.close()));
        assert!(poll!(&mut closing).is_pending() && fence.pass().is_err());
        drop(write);
        assert!(poll!(&mut closing).is_ready());
    }
}
