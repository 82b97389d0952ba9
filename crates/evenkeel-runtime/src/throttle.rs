//! How many writes one server is sent at once: fewer at once when it suffers, more bit by bit.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

const MOST: usize = 32;
/// A few objects behind a slow admission webhook must not hold up all the others.
const LEAST: usize = 4;
const SLOW: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(crate) struct Throttle {
    slots: Semaphore,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    /// Slots that are in use and above the limit. They go when they come back.
    excess: usize,
    quick_answers: usize,
    cut_at: Option<Instant>,
    paused_until: Instant,
}

pub(crate) struct Turn<'a> {
    throttle: &'a Throttle,
    slot: Option<SemaphorePermit<'a>>,
    began: Instant,
}

impl Throttle {
    pub(crate) fn new() -> Self {
        let paused_until = Instant::now();
        let state = State { limit: MOST, excess: 0, quick_answers: 0, cut_at: None, paused_until };
        Self { slots: Semaphore::new(MOST), state: Mutex::new(state) }
    }

    pub(crate) async fn turn(&self) -> Turn<'_> {
        // The semaphore is never closed.
        let slot = self.slots.acquire().await.ok();
        loop {
            let (paused_until, began) = (self.state.lock().paused_until, Instant::now());
            if paused_until <= began {
                return Turn { throttle: self, slot, began };
            }
            sleep_until(paused_until).await;
        }
    }
}

impl Turn<'_> {
    /// `retry_after` is present if the server answered 429.
    pub(crate) fn end(self, retry_after: Option<Duration>) {
        let Self { throttle: Throttle { slots, state }, slot, began } = self;
        let (mut state, now) = (state.lock(), Instant::now());
        if let Some(pause) = retry_after {
            state.paused_until = state.paused_until.max(now + pause.min(LONGEST_PAUSE));
        }
        if retry_after.is_none() && now - began < SLOW {
            state.quick_answers += 1;
            if state.quick_answers >= state.limit && state.limit < MOST {
                (state.limit, state.quick_answers) = (state.limit + 1, 0);
                slots.add_permits(1);
            }
        // Writes that were already on their way at the last cut say nothing new.
        } else if Some(began) >= state.cut_at {
            let limit = (state.limit / 2).max(LEAST);
            state.excess += state.limit - limit;
            (state.limit, state.quick_answers, state.cut_at) = (limit, 0, Some(now));
        }
        if let Some(slot) = slot.filter(|_| state.excess > 0) {
            slot.forget();
            state.excess -= 1;
            state.excess -= slots.forget_permits(state.excess);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// Sends a thousand writes that each take `latency`. Returns how many the last one ran beside.
    async fn final_concurrency(throttle: &Throttle, latency: Duration) -> usize {
        let (running, last) = (Cell::new(0), Cell::new(0));
        let write = async |_| {
            let turn = throttle.turn().await;
            running.update(|count| count + 1);
            last.set(running.get());
            sleep(latency).await;
            running.update(|count| count - 1);
            turn.end(None);
        };
        join_all((0..1000).map(write)).await;
        last.get()
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_gets_fewer_writes_at_once_until_it_recovers() {
        let throttle = Throttle::new();
        assert!(final_concurrency(&throttle, SLOW).await <= LEAST);
        assert_eq!(throttle.slots.available_permits(), LEAST);
        assert!(final_concurrency(&throttle, SLOW / 100).await > LEAST);
        assert_eq!(throttle.slots.available_permits(), MOST);
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_of_429s_halves_the_limit_once_and_pauses_for_as_long_as_asked() {
        let (throttle, pause) = (Throttle::new(), Duration::from_secs(3));
        let turns = join_all((0..MOST).map(|_| throttle.turn())).await;
        sleep(Duration::from_millis(1)).await;
        turns.into_iter().for_each(|turn| turn.end(Some(pause)));
        assert_eq!(throttle.slots.available_permits(), MOST / 2);
        let asked = Instant::now();
        assert_eq!(throttle.turn().await.began - asked, pause);
    }
}
