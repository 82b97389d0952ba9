//! Whether what the page shows is current. A watch cannot tell a quiet hub from a lost one.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_ops::reading::leader::is_led;
use evenkeel_runtime::{Client, Remote, Task, describe};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::mirror::Mirror;
use super::trace::Traces;

const BEAT: Duration = Duration::from_secs(1);
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
/// A beat that takes this long by the calendar was cut by the machine's sleep.
const SLEPT: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Freshness {
    /// The first listing is under way.
    Loading,
    Current,
    HubLost {
        since: Timestamp,
        why: String,
    },
    /// The hub is being listed again, after an outage or for a confirmation.
    CatchingUp,
    /// The hub answers, and nothing keeps its statuses current.
    Leaderless,
}

pub(crate) struct Pulse {
    state: Arc<Mutex<State>>,
    mirror: Arc<Mirror>,
    _tasks: [Task; 2],
}

struct State {
    hub: Freshness,
    /// `None` if the Leases cannot be read.
    is_led: Option<bool>,
    /// When the hub last came back.
    regained: Option<Instant>,
}

impl Pulse {
    pub(super) fn start(hub: Client, mirror: Arc<Mirror>, traces: Arc<Traces>) -> Self {
        let state = State { hub: Freshness::Loading, is_led: Some(true), regained: None };
        let state = Arc::new(Mutex::new(state));
        let tasks = [
            Task::spawn(follow_hub(mirror.clone(), state.clone(), traces.clone())),
            Task::spawn(follow_leader(hub, state.clone(), traces)),
        ];
        Self { state, mirror, _tasks: tasks }
    }

    pub(crate) fn freshness(&self) -> Freshness {
        let is_behind = self.mirror.catching_up_since().is_some_and(|it| it.elapsed() > BEAT);
        match &*self.state.lock() {
            State { hub: Freshness::Current, .. } if is_behind => Freshness::CatchingUp,
            State { hub: Freshness::Current, is_led: Some(false), .. } => Freshness::Leaderless,
            state => state.hub.clone(),
        }
    }

    pub(crate) fn sees_leader(&self) -> bool {
        self.state.lock().is_led.is_some()
    }

    pub(super) fn regained(&self) -> Option<Instant> {
        self.state.lock().regained
    }
}

async fn follow_hub(mirror: Arc<Mirror>, state: Arc<Mutex<State>>, traces: Arc<Traces>) {
    let remotes = Vec::from_iter(mirror.remotes());
    loop {
        let regained = state.lock().regained;
        let catching_up = async {
            mirror.catch_up(regained).await;
            state.lock().hub = Freshness::Current;
            std::future::pending().await
        };
        let (remote, since, mut why) = tokio::select! {
            lost = until_lost(&remotes, &mirror) => lost,
            never = catching_up => never,
        };
        traces.interrupt(since);
        loop {
            state.lock().hub = Freshness::HubLost { since, why };
            sleep(BEAT).await;
            let Err(still) = probe(remote, &mirror).await else { break };
            why = still;
        }
        let mut state = state.lock();
        (state.hub, state.regained) = (Freshness::CatchingUp, Some(Instant::now()));
    }
}

/// Returns the kind that cannot be read, when the hub last answered, and why it does not.
async fn until_lost<'a>(
    remotes: &[&'a Remote],
    mirror: &Mirror,
) -> (&'a Remote, Timestamp, String) {
    let mut heard = Timestamp::now();
    loop {
        for remote in remotes {
            match probe(remote, mirror).await {
                Err(why) => return (remote, heard, why),
                Ok(()) if Timestamp::now().duration_since(heard) > SLEPT => {
                    return (remote, heard, "this machine was asleep".into());
                }
                Ok(()) => heard = Timestamp::now(),
            }
            sleep(BEAT).await;
        }
    }
}

/// Asks for an object that is not there, which takes the caller's credentials and rights, and etcd.
async fn probe(remote: &Remote, mirror: &Mirror) -> Result<(), String> {
    let namespace = mirror.namespace.as_deref().unwrap_or("default");
    let key: ObjectKey = remote.kind().key(namespace, "evenkeel-ui-pulse");
    match timeout(ANSWER_WITHIN, remote.get(&key)).await {
        Ok(Ok(_)) => {
            mirror.failure().map_or(Ok(()), |it| Err(format!("a watch fails: {}", it.cause)))
        }
        Ok(Err(error)) => Err(describe(&error)),
        Err(_) => Err(format!("no answer in {ANSWER_WITHIN:?}")),
    }
}

async fn follow_leader(hub: Client, state: Arc<Mutex<State>>, traces: Arc<Traces>) {
    loop {
        let is_led = is_led(&hub).await;
        state.lock().is_led = is_led;
        if is_led == Some(false) {
            traces.interrupt(Timestamp::now());
        }
        sleep(BEAT).await;
    }
}
