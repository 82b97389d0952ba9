//! How many writes one server is sent at once: half as many when it suffers, and more bit by bit.
//!
//! A write that hangs in an admission webhook says little about the server. So it gives up its
//! slot after a moment, and slow writes to one collection lower the limit only once.
//!
//! Only a few ordinary writes wait for the slots themselves, and the rest wait behind a gate. So an
//! urgent write passes a backlog of any length, and no flood of urgent ones stops the others.

use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch::Sender;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until, timeout_at};

const MOST: usize = 32;

const LEAST: usize = 4;
/// A write that takes longer goes on without its slot.
const SLOT_HELD_FOR: Duration = Duration::from_millis(250);
const SLOW: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How many writes of each sort may wait for the slots. That is also how they share them.
const ORDINARY_PAST_GATE: usize = 2;
const URGENT_PAST_GATE: usize = 30;
const LONG_LINE: usize = 160;

tokio::task_local! {
    static URGENT: ();
}

/// The writes that `work` makes go ahead of any backlog.
pub async fn urgently<T>(work: impl Future<Output = T>) -> T {
    URGENT.scope((), work).await
}

pub(crate) struct Throttle {
    ordinary_gate: Semaphore,
    urgent_gate: Semaphore,
    waiting: Sender<usize>,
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
    /// The collection whose write caused the last cut.
    blamed: String,
}

pub(crate) struct Turn<'a> {
    throttle: &'a Throttle,
    slot: Option<SemaphorePermit<'a>>,
    began: Instant,
}

impl Throttle {
    pub(crate) fn new() -> Self {
        let paused_until = Instant::now();
        let state = State {
            limit: MOST,
            excess: 0,
            quick_answers: 0,
            cut_at: None,
            paused_until,
            blamed: String::new(),
        };
        Self {
            ordinary_gate: Semaphore::new(ORDINARY_PAST_GATE),
            urgent_gate: Semaphore::new(URGENT_PAST_GATE),
            waiting: Sender::new(0),
            slots: Semaphore::new(MOST),
            state: Mutex::new(state),
        }
    }

    pub(crate) async fn await_short_line(&self) {
        // The sender is ours, so the wait cannot fail.
        let _ = self.waiting.subscribe().wait_for(|waiting| *waiting < LONG_LINE).await;
    }

    async fn slot(&self) -> Option<SemaphorePermit<'_>> {
        let is_urgent = URGENT.try_with(|()| ()).is_ok();
        let _in_line = InLine::join(&self.waiting);
        // No semaphore is ever closed.
        let _gate = if is_urgent { &self.urgent_gate } else { &self.ordinary_gate }.acquire().await;
        self.slots.acquire().await.ok()
    }

    pub(crate) async fn turn(&self) -> Turn<'_> {
        let slot = self.slot().await;
        loop {
            let (paused_until, began) = (self.state.lock().paused_until, Instant::now());
            if paused_until <= began {
                return Turn { throttle: self, slot, began };
            }
            sleep_until(paused_until).await;
        }
    }
}

/// Counts one waiting write for as long as it lives.
struct InLine<'a>(&'a Sender<usize>);

impl<'a> InLine<'a> {
    fn join(waiting: &'a Sender<usize>) -> Self {
        waiting.send_modify(|count| *count += 1);
        Self(waiting)
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Turn<'_> {
    /// Waits for the write's answer.
    pub(crate) async fn hold<T>(&mut self, answer: impl Future<Output = T>) -> T {
        let mut answer = pin!(answer);
        if let Ok(answer) = timeout_at(self.began + SLOT_HELD_FOR, &mut answer).await {
            return answer;
        }
        self.give_up_slot();
        answer.await
    }

    /// `collection` is the URL of the kind in its namespace. `retry_after` is present if the server
    /// answered 429.
    pub(crate) fn end(mut self, collection: &str, retry_after: Option<Duration>) {
        let (mut state, now) = (self.throttle.state.lock(), Instant::now());
        if let Some(pause) = retry_after {
            state.paused_until = state.paused_until.max(now + pause.min(LONGEST_PAUSE));
        }
        // Writes that were already on their way at the last cut say nothing new.
        let is_news = Some(self.began) >= state.cut_at;
        if retry_after.is_none() && now - self.began < SLOW {
            state.quick_answers += 1;
            if state.quick_answers >= state.limit && state.limit < MOST {
                (state.limit, state.quick_answers) = (state.limit + 1, 0);
                self.throttle.slots.add_permits(1);
            }
        } else if is_news && (retry_after.is_some() || state.blamed != collection) {
            let limit = (state.limit / 2).max(LEAST);
            state.excess += state.limit - limit;
            (state.limit, state.quick_answers, state.cut_at) = (limit, 0, Some(now));
            collection.clone_into(&mut state.blamed);
        }
        drop(state);
        self.give_up_slot();
    }

    fn give_up_slot(&mut self) {
        let mut state = self.throttle.state.lock();
        if let Some(slot) = self.slot.take().filter(|_| state.excess > 0) {
            slot.forget();
            state.excess -= 1;
        }
        state.excess -= self.throttle.slots.forget_permits(state.excess);
    }
}

/// The part of a write's path that ends with its kind, as in `/api/v1/namespaces/shop/configmaps`.
pub(crate) fn collection_of(path: &str) -> &str {
    let in_version = if path.starts_with("/apis/") { 4 } else { 3 };
    let is_namespaced = path.split('/').nth(in_version) == Some("namespaces");
    let slashes = in_version + if is_namespaced { 2 } else { 0 };
    let end = path.match_indices('/').nth(slashes).map_or(path.len(), |(at, _)| at);
    path.get(..end).unwrap_or(path)
}

#[cfg(test)]
mod tests {

    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// Sends a thousand writes that each take `latency`, spread over so many collections.
    async fn send(throttle: &Throttle, latency: Duration, collections: usize) {
        let write = async |number: usize| {
            let mut turn = throttle.turn().await;
            turn.hold(sleep(latency)).await;
            turn.end(&(number % collections).to_string(), None);
        };
        join_all((0..1000).map(write)).await;
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_gets_fewer_writes_at_once_until_it_recovers() {
        let throttle = Throttle::new();
        send(&throttle, SLOW, 3).await;
        assert_eq!(throttle.slots.available_permits(), LEAST);
        send(&throttle, SLOW / 100, 3).await;
        assert_eq!(throttle.slots.available_permits(), MOST);
    }

    #[tokio::test(start_paused = true)]
    async fn one_slow_collection_lowers_the_limit_once() {
        let throttle = Throttle::new();
        send(&throttle, SLOW * 5, 1).await;
        assert_eq!(throttle.slots.available_permits(), MOST / 2);
    }

    #[tokio::test(start_paused = true)]
    async fn writes_that_hang_keep_another_waiting_for_a_moment_only() {
        let (throttle, asked) = (Throttle::new(), Instant::now());
        let hang = async |_| throttle.turn().await.hold(sleep(LONGEST_PAUSE)).await;
        let another = async { throttle.turn().await.began - asked };
        let (_, waited) = tokio::join!(biased; join_all((0..MOST).map(hang)), another);
        assert_eq!(waited, SLOT_HELD_FOR);
    }

    #[tokio::test(start_paused = true)]
    async fn an_urgent_write_passes_a_backlog_and_a_flood_of_them_stops_no_other() {
        let (throttle, latency) = (Throttle::new(), SLOT_HELD_FOR / 10);
        let wait = async || {
            let asked = Instant::now();
            throttle.turn().await.began - asked
        };
        let (_, waited) = tokio::join!(biased; send(&throttle, latency, 1), urgently(wait()));
        assert_eq!(waited, latency);
        let (_, waited) = tokio::join!(biased; urgently(send(&throttle, latency, 1)), wait());
        assert_eq!(waited, latency);
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_line_is_waited_out() {
        let throttle = Throttle::new();
        let left = async {
            tokio::task::yield_now().await;
            throttle.await_short_line().await;
            *throttle.waiting.borrow()
        };
        let ((), left) = tokio::join!(biased; send(&throttle, SLOT_HELD_FOR / 10, 1), left);
        assert!((1..LONG_LINE).contains(&left), "{left}");
    }

    #[test]
    fn a_collection_is_a_kind_in_a_namespace() {
        for (path, collection) in [
            ("/api/v1/namespaces/shop/configmaps", "/api/v1/namespaces/shop/configmaps"),
            ("/api/v1/namespaces/shop/configmaps/a", "/api/v1/namespaces/shop/configmaps"),
            (
                "/apis/apps/v1/namespaces/a/deployments/b/scale",
                "/apis/apps/v1/namespaces/a/deployments",
            ),
            ("/apis/example.com/v1/widgets/a/status", "/apis/example.com/v1/widgets"),
        ] {
            assert_eq!(collection_of(path), collection);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_of_429s_halves_the_limit_once_and_pauses_for_as_long_as_asked() {
        let (throttle, pause) = (Throttle::new(), Duration::from_secs(3));
        let turns = join_all((0..MOST).map(|_| throttle.turn())).await;
        sleep(Duration::from_millis(1)).await;
        turns.into_iter().for_each(|turn| turn.end("", Some(pause)));
        assert_eq!(throttle.slots.available_permits(), MOST / 2);
        let asked = Instant::now();
        assert_eq!(throttle.turn().await.began - asked, pause);
    }
}
