//! Kubernetes events, written in the background so that no controller waits for them.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::keys::label;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::queue::backoff::TokenBucket;
use crate::{Client, Remote, ServedKind, Task};

const BACKLOG: usize = 1024;
const BURST: u32 = 50;
const REPEAT_AFTER: Duration = Duration::from_secs(600);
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

/// Events are hints: repeats, and whatever overflows the backlog, are dropped.
#[derive(Clone)]
pub struct EventWriter {
    backlog: Arc<Mutex<Backlog>>,
    _writer: Arc<Task>,
}

impl EventWriter {
    /// A writer that is `confined_to` a namespace stores there what it has to say of objects elsewhere,
    /// for someone else to repeat.
    pub fn new(client: Client, per_second: u32, confined_to: Option<String>) -> Self {
        let (backlog, events) = Backlog::new();
        let remote = Remote::new(client, ServedKind::new("v1", "Event", "events", true));
        let writer =
            Task::spawn(write(remote, events, TokenBucket::new(per_second, BURST), confined_to));
        Self { backlog: Arc::new(Mutex::new(backlog)), _writer: Arc::new(writer) }
    }

    pub fn publish(
        &self,
        about: ObjectReference,
        severity: Severity,
        reason: &'static str,
        mut message: String,
    ) {
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        self.backlog.lock().offer(Event { about, severity, reason, message });
    }
}

/// The events that wait to be written. A repeat is dropped before it is queued, so that it takes no
/// room from a new event.
struct Backlog {
    waiting: mpsc::Sender<Event>,
    /// When each event was let in, by its hash.
    admitted: HashMap<u64, Instant>,
}

impl Backlog {
    fn new() -> (Self, mpsc::Receiver<Event>) {
        let (waiting, events) = mpsc::channel(BACKLOG);
        (Self { waiting, admitted: HashMap::new() }, events)
    }

    fn offer(&mut self, event: Event) {
        let Self { waiting, admitted } = self;
        let identity = admitted.hasher().hash_one((&event.about.uid, event.reason, &event.message));
        let is_repeat = admitted.get(&identity).is_some_and(|at| at.elapsed() < REPEAT_AFTER);
        if is_repeat || waiting.try_send(event).is_err() {
            return;
        }
        if admitted.len() == admitted.capacity() {
            admitted.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        }
        admitted.insert(identity, Instant::now());
    }
}

async fn write(
    remote: Remote,
    mut events: mpsc::Receiver<Event>,
    mut bucket: TokenBucket,
    confined_to: Option<String>,
) {
    while let Some(event) = events.recv().await {
        sleep(bucket.take()).await;
        let namespace =
            event.about.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or("default");
        let (stored_in, mut object) = (confined_to.as_deref().unwrap_or(namespace), event.object());
        if stored_in != namespace {
            let relayed = json!({
                "metadata": {"labels": {label::RELAY: "true"}},
                "involvedObject": {"namespace": stored_in, "uid": null},
                "related": event.about,
            });
            json_patch::merge(&mut object, &relayed);
        }
        if let Err(error) = remote.create(stored_in, object).await {
            tracing::debug!("cannot write a {} event: {error}", event.reason);
        }
    }
}

impl Event {
    fn object(&self) -> Value {
        let now = Time(jiff::Timestamp::now());
        json!({
            // The subject's own name may be too long, or hold characters that an event's may not.
            "metadata": {"generateName": format!("{}-", self.reason.to_lowercase())},
            "involvedObject": self.about,
            "type": self.severity,
            "reason": self.reason,
            "message": self.message,
            "source": {"component": Client::FIELD_MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(backlog: &mut Backlog, message: impl ToString) {
        let (about, message) = (ObjectReference::default(), message.to_string());
        backlog.offer(Event { about, severity: Severity::Warning, reason: "Failed", message });
    }

    fn drain(events: &mut mpsc::Receiver<Event>) -> Vec<String> {
        std::iter::from_fn(|| events.try_recv().ok()).map(|event| event.message).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn repeats_take_no_room_and_are_news_again_after_ten_minutes() {
        let (mut backlog, mut events) = Backlog::new();
        (0..2 * BACKLOG).for_each(|_| offer(&mut backlog, "old"));
        offer(&mut backlog, "new");
        assert_eq!(drain(&mut events), ["old", "new"]);

        sleep(REPEAT_AFTER).await;
        offer(&mut backlog, "old");
        assert_eq!(drain(&mut events), ["old"]);
    }

    #[test]
    fn an_event_that_found_no_room_is_no_repeat() {
        let (mut backlog, mut events) = Backlog::new();
        (0..BACKLOG).for_each(|number| offer(&mut backlog, number));
        offer(&mut backlog, "late");
        assert_eq!(drain(&mut events).len(), BACKLOG);

        offer(&mut backlog, "late");
        assert_eq!(drain(&mut events), ["late"]);
    }
}
