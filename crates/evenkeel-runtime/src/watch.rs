//! A list-then-watch that never gives up.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::core::{ApiResource, DynamicResourceScope, PartialObjectMeta, Resource};
use kube::runtime::watcher::{self, Event};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::error::{describe, root_cause};
use crate::remote::PAGE_SIZE;
use crate::{ObjectKey, RawObject, Remote};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// Narrows a watch. The default is every object of the kind.
#[derive(Clone, Debug, Default)]
pub struct WatchFilter {
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

impl WatchFilter {
    /// One object alone.
    pub fn named(key: &ObjectKey) -> Self {
        let name = key.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        Self {
            namespace: Some(key.namespace.to_string()),
            fields: Some(format!("metadata.name={name}")),
            labels: None,
        }
    }
}

#[derive(Debug)]
pub enum WatchEvent {
    /// A listing begins. What it does not mention before [`WatchEvent::Synced`] is gone.
    Listing,
    Listed(RawObject),
    Synced,
    Changed(RawObject),
    Deleted(RawObject),
}

/// Feeds `observe` until the future is dropped.
pub async fn watch(remote: Remote, filter: WatchFilter, mut observe: impl FnMut(WatchEvent)) {
    follow(remote, filter, |event| {
        observe(match event {
            Event::Init => WatchEvent::Listing,
            Event::InitApply(object) => WatchEvent::Listed(object),
            Event::InitDone => WatchEvent::Synced,
            Event::Apply(object) => WatchEvent::Changed(object),
            Event::Delete(object) => WatchEvent::Deleted(object),
        });
    })
    .await;
}

/// Calls `changed` whenever objects of the kind may have changed. Only their metadata is fetched.
pub async fn watch_for_changes(remote: Remote, mut changed: impl FnMut()) {
    follow::<PartialObjectMeta<RawObject>>(remote, WatchFilter::default(), |event| {
        if !matches!(event, Event::Init | Event::InitApply(_)) {
            changed();
        }
    })
    .await;
}

async fn follow<K>(remote: Remote, filter: WatchFilter, mut observe: impl FnMut(Event<K>))
where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    K: Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = watcher::Config {
        label_selector: filter.labels,
        field_selector: filter.fields,
        page_size: Some(PAGE_SIZE),
        ..Default::default()
    };
    let resource = &remote.kind().resource;
    let mut trouble =
        Trouble::new(format!("{} on {}", resource.plural, remote.client().config().cluster_url));
    loop {
        let connection = match remote.client().watch_connection() {
            Ok(connection) => connection,
            Err(error) => {
                trouble.pause(describe(&error)).await;
                continue;
            }
        };
        let client = kube::Client::clone(&connection);
        let api = match &filter.namespace {
            Some(namespace) => kube::Api::<K>::namespaced_with(client, namespace, resource),
            None => kube::Api::all_with(client, resource),
        };
        let mut events = pin!(watcher::watcher(api, config.clone()));
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => observe(event),
                Err(error) => {
                    trouble.pause(root_cause(&error)).await;
                    if needs_listing(&error) {
                        break;
                    }
                }
            }
        }
    }
}

/// Whether resuming would miss changes or fail for ever: the version is too old, or too new for a
/// restored server, or the kind was removed, or an event could not be read.
fn needs_listing(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status) => {
            matches!(status.code, 404 | 410 | 504)
        }
        watcher::Error::WatchFailed(kube::Error::SerdeError(_)) => true,
        _ => false,
    }
}

/// Spaces out attempts during a run of failures, and logs each run once.
struct Trouble {
    watching: String,
    delay: Duration,
    last_attempt: Instant,
}

impl Trouble {
    fn new(watching: String) -> Self {
        Self { watching, delay: FIRST_DELAY, last_attempt: Instant::now() }
    }

    async fn pause(&mut self, cause: String) {
        if self.last_attempt.elapsed() > Duration::from_secs(60) {
            self.delay = FIRST_DELAY;
        }
        // A single failure is routine: servers end watches, and versions expire.
        if self.delay == FIRST_DELAY * 4 {
            tracing::warn!("cannot watch {}, still trying: {cause}", self.watching);
        }
        sleep(self.delay).await;
        self.delay = (self.delay * 2).min(LONGEST_DELAY);
        self.last_attempt = Instant::now();
    }
}
