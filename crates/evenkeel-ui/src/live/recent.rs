//! Answers that take a request to get. A screen shows the latest, and never waits for the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use evenkeel_runtime::Task;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

pub(super) const READ_WITHIN: Duration = Duration::from_secs(60);
/// Without a screen that shows it, an answer is read no more, and is dropped.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(4);
/// A slow question is asked less often, so that a server spends at most a fifth of its time on it.
const REST_PER_READ: u32 = 4;

/// An answer is withdrawn once the next has taken this much longer than it did.
const OVERDUE_AFTER: Duration = Duration::from_secs(5);

/// `None` until the first has come.
pub(crate) type Answer<V> = Option<Result<Arc<V>, String>>;

pub(super) struct Recent<K, V> {
    slots: Arc<Mutex<BTreeMap<K, Slot<V>>>>,
    every: Duration,
}

struct Slot<V> {
    answer: Answer<V>,
    /// When the next must have come.
    due: Option<Instant>,
    shown: Instant,
    _reader: Task,
}

impl<K: Ord + Clone + Send + 'static, V: Send + Sync + 'static> Recent<K, V> {
    pub(super) fn every(every: Duration) -> Self {
        Self { slots: Arc::default(), every }
    }

    /// Has `read` called again and again, for as long as the answer is asked for.
    pub(super) fn get<F>(&self, key: K, read: impl Fn(K) -> F + Send + 'static) -> Answer<V>
    where
        F: Future<Output = anyhow::Result<V>> + Send,
    {
        let (slots, every, own) = (self.slots.clone(), self.every, key.clone());
        let reader = async move {
            loop {
                let (began, reading) = (Instant::now(), read(own.clone()));
                let answer = timeout(READ_WITHIN, reading).await;
                let answer =
                    answer.unwrap_or_else(|_| Err(anyhow!("no answer in {READ_WITHIN:?}")));
                let took = began.elapsed();
                let rest = every.max(took * REST_PER_READ).min(READ_WITHIN / 4);
                if let Some(slot) = slots.lock().get_mut(&own) {
                    slot.due = Some(Instant::now() + rest + took + OVERDUE_AFTER);
                    slot.answer = Some(answer.map(Arc::new).map_err(|error| format!("{error:#}")));
                }
                sleep(rest).await;
                let mut slots = slots.lock();
                if slots.get(&own).is_none_or(|slot| slot.shown.elapsed() > FORGOTTEN_AFTER) {
                    slots.remove(&own);
                    return;
                }
            }
        };
        let mut slots = self.slots.lock();
        let slot = slots.entry(key).or_insert_with(|| Slot {
            answer: None,
            due: None,
            shown: Instant::now(),
            _reader: Task::spawn(reader),
        });
        slot.shown = Instant::now();
        match slot.due.filter(|due| *due < slot.shown) {
            Some(_) if matches!(slot.answer, Some(Ok(_))) => {
                Some(Err("its answer is overdue".into()))
            }
            _ => slot.answer.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn viewers_share_one_reader_which_ends_when_nobody_looks() {
        static READS: AtomicUsize = AtomicUsize::new(0);
        let recent = Recent::every(SECOND);
        let look = || recent.get((), |()| async { Ok(READS.fetch_add(1, Ordering::Relaxed)) });
        assert_eq!([look(), look()], [None, None]);
        sleep(SECOND * 5 / 2).await;
        assert_eq!(look(), Some(Ok(Arc::new(2))));

        sleep(SECOND * 60).await;
        assert_eq!((READS.load(Ordering::Relaxed), look()), (7, None));
    }

    #[tokio::test(start_paused = true)]
    async fn a_question_that_hangs_holds_up_no_other_and_ends_in_an_error() {
        let recent = Recent::every(SECOND);
        let look = |wait| {
            recent.get(wait, |wait| async move {
                sleep(SECOND * wait).await;
                Ok(())
            })
        };
        assert_eq!([look(0), look(1000)], [None, None]);
        sleep(SECOND).await;
        assert_eq!([look(0), look(1000)], [Some(Ok(Arc::new(()))), None]);
        sleep(READ_WITHIN).await;
        assert_eq!(look(1000), Some(Err("no answer in 60s".into())));
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_is_withdrawn_when_the_next_is_overdue() {
        static READS: AtomicUsize = AtomicUsize::new(0);
        let recent = Recent::every(SECOND);
        let read = |()| async {
            sleep(SECOND * 1000 * READS.fetch_add(1, Ordering::Relaxed) as u32).await;
            Ok(())
        };
        recent.get((), read);
        sleep(SECOND * 3).await;
        assert_eq!(recent.get((), read), Some(Ok(Arc::new(()))));
        sleep(OVERDUE_AFTER).await;
        assert_eq!(recent.get((), read), Some(Err("its answer is overdue".into())));
    }
}
