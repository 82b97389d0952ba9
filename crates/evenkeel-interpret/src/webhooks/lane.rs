//! The calls of one operation to one webhook. Each has a lane of its own, so they fail apart.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use evenkeel_core::interpret::rules::{Call, Fault};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::Asker;
use super::answers::{Digest, Outcome};
use super::route::Server;

pub(super) const CALLS_AT_ONCE: usize = 8;
const DISUSED_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Lane {
    server: Box<dyn Server>,
    timeout: Duration,
    most_bytes: usize,
    turns: Semaphore,
    backlog: Mutex<Backlog>,
}

#[derive(Default)]
struct Backlog {
    /// Of the calls that wait or are under way.
    bytes: usize,
    /// Those whose calls found no room. They ask again when there is some.
    turned_away: BTreeSet<Asker>,
    /// The last call to get its turn, or one that still waits, has waited for longer than the timeout.
    is_overdue: bool,
    last_ended: Option<Instant>,
    /// The question of the last call to end, if that got no answer.
    unanswered: Option<Digest>,
    /// Set once two different questions in a row have got none. One alone may be its object's fault.
    outage: Option<Fault>,
}

impl Lane {
    pub(super) fn new(server: Box<dyn Server>, timeout: Duration, most_bytes: usize) -> Self {
        let (turns, backlog) = (Semaphore::new(CALLS_AT_ONCE), Mutex::default());
        Self { server, timeout, most_bytes, turns, backlog }
    }

    /// Makes room for a call, which must then be made. The error is what to tell the asker instead.
    pub(super) fn admit(&self, call: &Call, asker: &Asker) -> Result<(), Fault> {
        let mut backlog = self.backlog.lock();
        if backlog.bytes == 0 || backlog.bytes + call.size() <= self.most_bytes {
            backlog.bytes += call.size();
            return Ok(());
        }
        backlog.turned_away.insert(asker.clone());
        Err(if backlog.is_overdue { self.busy() } else { Fault::Pending })
    }

    /// `overdue` hears if the call's turn is long in coming. `wake` gets those who are to ask again.
    pub(super) async fn call(
        &self,
        call: &Call,
        overdue: impl FnOnce(Fault),
        wake: impl Fn(BTreeSet<Asker>),
    ) -> Outcome {
        let mut waiting = pin!(self.turns.acquire());
        let in_time = timeout(self.timeout, &mut waiting).await;
        let was_overdue = std::mem::replace(&mut self.backlog.lock().is_overdue, in_time.is_err());
        let _turn = match in_time {
            Ok(turn) => turn,
            Err(_) => {
                overdue(self.busy());
                if !was_overdue {
                    let waiting = self.backlog.lock().turned_away.clone();
                    wake(waiting);
                }
                waiting.await
            }
        };
        let silent = |_| Err(Fault::Unanswered(format!("no answer in {:?}", self.timeout)));
        let outcome = timeout(self.timeout, self.server.call(call)).await.unwrap_or_else(silent);
        wake(self.leave(call, &outcome));
        outcome
    }

    /// The last failure, while the webhook is out of order.
    pub(super) fn outage(&self) -> Option<Fault> {
        let Backlog { outage, last_ended, .. } = &*self.backlog.lock();
        outage.clone().filter(|_| last_ended.is_some_and(|it| it.elapsed() <= DISUSED_AFTER))
    }

    pub(super) fn is_disused(&self) -> bool {
        let Backlog { bytes, last_ended, .. } = &*self.backlog.lock();
        *bytes == 0 && last_ended.is_some_and(|it| it.elapsed() > DISUSED_AFTER)
    }

    fn leave(&self, call: &Call, outcome: &Outcome) -> BTreeSet<Asker> {
        let mut backlog = self.backlog.lock();
        if let Err(fault @ Fault::Unanswered(_)) = outcome {
            let earlier = backlog.unanswered.replace(call.digest);
            if backlog.outage.is_some() || earlier.is_some_and(|it| it != call.digest) {
                backlog.outage = Some(fault.clone());
            }
        } else {
            (backlog.unanswered, backlog.outage) = (None, None);
        }
        backlog.bytes -= call.size();
        backlog.last_ended = Some(Instant::now());
        let has_room = backlog.bytes <= self.most_bytes / 2;
        if has_room { std::mem::take(&mut backlog.turned_away) } else { BTreeSet::new() }
    }

    fn busy(&self) -> Fault {
        Fault::Unanswered(format!(
            "earlier calls to it have not ended in {:?}, and {CALLS_AT_ONCE} are made at once",
            self.timeout
        ))
    }
}
