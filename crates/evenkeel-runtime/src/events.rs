//! Kubernetes events, written in the background so that no controller waits for them.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::backoff::TokenBucket;
use crate::{Client, Remote, ServedKind, Task};

const BACKLOG: usize = 1024;
const PER_SECOND: u32 = 10;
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
pub struct Events {
    backlog: mpsc::Sender<Event>,
    _writer: Arc<Task>,
}

impl Events {
    pub fn new(client: Client) -> Self {
        let (backlog, events) = mpsc::channel(BACKLOG);
        let remote = Remote::new(client, ServedKind::new("v1", "Event", "events", true));
        Self { backlog, _writer: Arc::new(Task::spawn(write(remote, events))) }
    }

    pub fn publish(
        &self,
        about: ObjectReference,
        severity: Severity,
        reason: &'static str,
        mut message: String,
    ) {
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let _dropped_when_full = self.backlog.try_send(Event { about, severity, reason, message });
    }
}

async fn write(remote: Remote, mut events: mpsc::Receiver<Event>) {
    let mut bucket = TokenBucket::new(PER_SECOND, BURST);
    let (hasher, mut written) = (RandomState::new(), HashMap::<u64, Instant>::new());
    while let Some(event) = events.recv().await {
        let identity = hasher.hash_one((&event.about.uid, event.reason, &event.message));
        if written.get(&identity).is_some_and(|at| at.elapsed() < REPEAT_AFTER) {
            continue;
        }
        if written.len() == written.capacity() {
            written.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        }
        written.insert(identity, Instant::now());
        sleep(bucket.take()).await;
        let namespace =
            event.about.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or("default");
        if let Err(error) = remote.create(namespace, event.object()).await {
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
