//! Calling interpreter webhooks, so that no worker ever waits for one.
//!
//! Whoever needs an answer that is not known is told that it is pending, and is woken once it has
//! come. It then starts afresh, asks the same, and finds the answer.

mod answers;
mod lane;
mod route;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use evenkeel_api::ObjectKey;
use evenkeel_core::interpret::rules::{Call, Caller, Fault, Hook, Operation};
use evenkeel_runtime::Client;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use self::answers::{Answers, Digest, Known, Outcome};
use self::lane::Lane;
use self::route::{Route, Server};

/// Who is woken by an answer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Asker {
    Binding(ObjectKey),
    Work(ObjectKey),
    /// See [`Webhooks::settle`].
    Command,
}

type Connect = Box<dyn Fn(&Hook) -> Box<dyn Server> + Send + Sync>;

pub struct Webhooks {
    state: Mutex<State>,
    most_bytes: usize,
    connect: Connect,
    wake: Box<dyn Fn(&Asker) + Send + Sync>,
    woken: Notify,
    runtime: Handle,
}

struct State {
    answers: Answers,
    /// The calls that wait, are under way or have just failed, and who has asked for each.
    flights: HashMap<Digest, BTreeSet<Asker>>,
    /// By the webhook's version.
    lanes: HashMap<(String, Operation), Arc<Lane>>,
    /// The askers that are within [`Webhooks::attempt`], and whether each has lacked an answer.
    attempts: HashMap<Asker, bool>,
}

struct Asking {
    webhooks: Arc<Webhooks>,
    asker: Asker,
}

impl Webhooks {
    /// Answers may take `most_bytes`, and each lane's calls a quarter of that. Services are looked
    /// for on the `hub`. Needs a tokio runtime.
    pub fn new(
        hub: Option<Client>,
        most_bytes: usize,
        wake: impl Fn(&Asker) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let connect = move |hook: &Hook| Box::new(Route::new(hook.clone(), hub.clone())) as _;
        Self::over(Box::new(connect), most_bytes, wake)
    }

    fn over(
        connect: Connect,
        most_bytes: usize,
        wake: impl Fn(&Asker) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let state = State {
            answers: Answers::new(most_bytes),
            flights: HashMap::new(),
            lanes: HashMap::new(),
            attempts: HashMap::new(),
        };
        Arc::new(Self {
            state: state.into(),
            most_bytes,
            connect,
            wake: Box::new(wake),
            woken: Notify::new(),
            runtime: Handle::current(),
        })
    }

    pub fn caller(self: &Arc<Self>, asker: Asker) -> Arc<dyn Caller> {
        Arc::new(Asking { webhooks: self.clone(), asker })
    }

    /// What `decide` returns, unless it has lacked an answer, and so must not be acted on. The asker
    /// is then woken later. Nothing is decided from a template's status, so that alone may lag.
    pub fn attempt<T>(&self, asker: Asker, decide: impl FnOnce() -> T) -> Option<T> {
        self.state.lock().attempts.insert(asker.clone(), false);
        let decision = decide();
        let has_lacked = self.state.lock().attempts.remove(&asker) == Some(true);
        (!has_lacked).then_some(decision)
    }

    /// For a command, which has nothing else to do: runs `decide` until it has had every answer.
    pub async fn settle<T>(&self, decide: impl Fn() -> T) -> T {
        loop {
            let woken = self.woken.notified();
            match self.attempt(Asker::Command, &decide) {
                Some(decision) => return decision,
                None => woken.await,
            }
        }
    }

    fn answer(self: &Arc<Self>, hook: &Hook, call: Call, asker: &Asker) -> Outcome {
        let (mut state, operation) = (self.state.lock(), call.operation);
        let known = state.answers.get(&call.digest);
        let mut meanwhile = Fault::Pending;
        if let Some(askers) = state.flights.get_mut(&call.digest) {
            askers.insert(asker.clone());
        } else if known.as_ref().is_none_or(|it| it.due <= Instant::now()) {
            let lane = self.lane(&mut state, hook, operation);
            match lane.admit(&call, asker) {
                Ok(()) => {
                    state.flights.insert(call.digest, [asker.clone()].into());
                    self.runtime.spawn(self.clone().fly(lane, call));
                }
                Err(fault) => meanwhile = fault,
            }
        }
        if known.is_none() && meanwhile == Fault::Pending {
            // An object that changes more often than calls time out never asks the same twice, and
            // would never hear of a failure.
            meanwhile = self.lane(&mut state, hook, operation).outage().unwrap_or(meanwhile);
        }
        let outcome = known.map_or(Err(meanwhile), |it| it.outcome);
        if outcome == Err(Fault::Pending)
            && operation != Operation::AggregateStatus
            && let Some(has_lacked) = state.attempts.get_mut(asker)
        {
            *has_lacked = true;
        }
        outcome
    }

    fn lane(&self, state: &mut State, hook: &Hook, operation: Operation) -> Arc<Lane> {
        let key = (hook.version.clone(), operation);
        if let Some(lane) = state.lanes.get(&key) {
            return lane.clone();
        }
        // This is how those of edited and deleted webhooks go.
        state.lanes.retain(|_, lane| !lane.is_disused());
        let lane = Arc::new(Lane::new((self.connect)(hook), hook.timeout(), self.most_bytes / 4));
        state.lanes.insert(key, lane.clone());
        lane
    }

    async fn fly(self: Arc<Self>, lane: Arc<Lane>, call: Call) {
        let digest = call.digest;
        let overdue = |fault| self.tell_of_delay(digest, fault);
        let outcome = lane.call(&call, overdue, |askers| self.wake(&askers)).await;
        drop((lane, call));
        let (known, is_news, askers) = {
            let mut state = self.state.lock();
            let before = state.answers.get(&digest);
            let known = Known::after(before.as_ref(), outcome);
            state.answers.put(digest, known.clone());
            let is_news = before.is_none_or(|it| it.outcome != known.outcome);
            let askers = match known.outcome {
                Ok(_) => state.flights.remove(&digest),
                Err(_) => state.flights.get(&digest).cloned(),
            };
            (known, is_news, askers.unwrap_or_default())
        };
        if is_news {
            self.wake(&askers);
        }
        // All who hear of a failure are woken after the pause. Those who still have the same
        // question then ask it again.
        if known.outcome.is_err() {
            sleep_until(known.due).await;
            let askers = self.state.lock().flights.remove(&digest);
            self.wake(&askers.unwrap_or_default());
        }
    }

    /// Turns a long wait into a failure that people can read. The call is still made.
    fn tell_of_delay(&self, digest: Digest, fault: Fault) {
        let mut state = self.state.lock();
        if state.answers.get(&digest).is_none() {
            state.answers.put(digest, Known::after(None, Err(fault)));
            let askers = state.flights.get(&digest).cloned().unwrap_or_default();
            drop(state);
            self.wake(&askers);
        }
    }

    fn wake(&self, askers: &BTreeSet<Asker>) {
        askers.iter().for_each(&self.wake);
        self.woken.notify_waiters();
    }
}

impl Caller for Asking {
    fn answer(&self, hook: &Hook, call: Call) -> Outcome {
        self.webhooks.answer(hook, call, &self.asker)
    }
}
