//! Kubernetes events, written in the background so that no controller waits for them.

mod backlog;

use std::sync::Arc;

use evenkeel_api::ObjectKey;
use evenkeel_api::keys::label;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

pub use self::backlog::Repeat;
use self::backlog::{Backlog, Tally};
use crate::queue::backoff::TokenBucket;
use crate::{Client, Error, Part, Remote, ServedKind, Task};

const BURST: u32 = 50;
const LONGEST_MESSAGE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Severity {
    Normal,
    Warning,
}

struct Event {
    about: ObjectReference,
    severity: Severity,
    reason: &'static str,
    message: String,
}

/// Events are hints: a repeat raises the count of the first, and what overflows the backlog is dropped.
#[derive(Clone)]
pub struct EventWriter {
    inbox: Arc<Inbox>,
    _writer: Arc<Task>,
}

#[derive(Default)]
struct Inbox {
    backlog: Mutex<Backlog<Event>>,
    offered: Notify,
}

impl EventWriter {
    /// A writer that is `confined_to` a namespace stores there what it has to say of objects elsewhere,
    /// for someone else to repeat.
    pub fn new(client: Client, per_second: u32, confined_to: Option<String>) -> Self {
        let inbox = Arc::<Inbox>::default();
        let remote = Remote::new(client, ServedKind::new("v1", "Event", "events", true));
        let bucket = TokenBucket::new(per_second, BURST);
        let writer = Task::spawn(write_all(remote, inbox.clone(), bucket, confined_to));
        Self { inbox, _writer: Arc::new(writer) }
    }

    pub fn publish(
        &self,
        about: ObjectReference,
        severity: Severity,
        reason: &'static str,
        mut message: String,
        repeat: Repeat,
    ) {
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let mut backlog = self.inbox.backlog.lock();
        let identity =
            backlog.identity((&about.uid, &about.namespace, &about.name, reason, &message));
        let event = Event { about, severity, reason, message };
        if backlog.offer(identity, event, repeat, (Instant::now(), Timestamp::now())) {
            self.inbox.offered.notify_one();
        }
    }
}

impl Inbox {
    async fn next(&self) -> (Event, Tally) {
        loop {
            let next = self.backlog.lock().take(Instant::now());
            match next {
                Ok(due) => return due,
                Err(Some(later)) => _ = timeout_at(later, self.offered.notified()).await,
                Err(None) => self.offered.notified().await,
            }
        }
    }
}

async fn write_all(
    remote: Remote,
    inbox: Arc<Inbox>,
    mut bucket: TokenBucket,
    confined_to: Option<String>,
) {
    loop {
        let (event, tally) = inbox.next().await;
        sleep(bucket.take()).await;
        match write(&remote, &event, tally, confined_to.as_deref()).await {
            Ok(written) => inbox.backlog.lock().note_stored(&written),
            Err(error) => tracing::debug!("cannot write a {} event: {error}", event.reason),
        }
    }
}

async fn write(
    remote: &Remote,
    event: &Event,
    tally: Tally,
    confined_to: Option<&str>,
) -> Result<Tally, Error> {
    let namespace = event.about.namespace.as_deref().filter(|name| !name.is_empty());
    let namespace = namespace.unwrap_or("default");
    // The subject's own name may be too long, or hold characters that an event's may not.
    let name = format!("{}-{:x}", event.reason.to_lowercase(), tally.serial);
    let key = ObjectKey::new(confined_to.unwrap_or(namespace), &name);
    if tally.writes > 0 {
        let repeats = json!({"count": tally.shown(), "lastTimestamp": Time(tally.last)});
        match remote.patch(&key, Part::Main, &repeats).await {
            // It has expired, or its first write failed.
            Err(error) if error.is_not_found() => {}
            patched => return patched.map(|_| tally),
        }
    }
    let is_relayed = key.namespace != namespace;
    // The relay adds a new object's whole count to what it has passed on already.
    let tally = if is_relayed { tally.afresh() } else { tally };
    let mut object = event.object(&name, &tally);
    if is_relayed {
        let relayed = json!({
            "metadata": {"labels": {label::RELAY: "true"}},
            "involvedObject": {"namespace": key.namespace.as_str(), "uid": null},
            "related": event.about,
        });
        json_patch::merge(&mut object, &relayed);
    }
    remote.create(&key.namespace, object).await.map(|_| tally)
}

impl Event {
    fn object(&self, name: &str, tally: &Tally) -> Value {
        json!({
            "metadata": {"name": name},
            "involvedObject": self.about,
            "type": self.severity,
            "reason": self.reason,
            "message": self.message,
            "source": {"component": Client::FIELD_MANAGER},
            "firstTimestamp": Time(tally.first),
            "lastTimestamp": Time(tally.last),
            "count": tally.shown(),
        })
    }
}
