//! A list-then-watch that never gives up.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::ObjectKey;
use futures::StreamExt;
use kube::core::{Status, WatchEvent as Event};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::client::error::{describe, root_cause};
use crate::client::listing::{Detail, Selection};
use crate::client::remote::escaped;
use crate::client::reply::{Patience, within};
use crate::{RawObject, Remote};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// A large page on a slow link is waited for as long as it keeps coming.
const FOR_A_PAGE: Patience = Patience { whole: Duration::from_secs(600), ..Patience::USUAL };
/// A server gives itself a minute for a list.
const FOR_A_SLOW_PAGE: Patience = Patience { silence: Duration::from_secs(65), ..FOR_A_PAGE };
/// The server is asked to end each watch after this long. A proxy may keep a connection alive and
/// pass nothing on, which looks like a quiet watch until it fails to end on time.
const WATCH_LASTS: Duration = Duration::from_secs(120);
const OVERDUE_AFTER: Duration = Duration::from_secs(15);
/// A watch that ends sooner than this is not simply opened again at once.
const STEADY_AFTER: Duration = Duration::from_secs(1);
/// One that stays open this long ends a run of failures, even if a proxy then cuts it for being idle.
const RECOVERED_AFTER: Duration = Duration::from_secs(5);
/// Watches that pass nothing on and are then cut may be idle, or held back. After this long of them,
/// a listing tells which.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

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
pub async fn watch(remote: Remote, filter: WatchFilter, observe: impl FnMut(WatchEvent)) {
    watch_openly(remote, filter, Failure::default(), observe).await;
}

/// The latest failure of a watch that keeps failing.
#[derive(Clone, Debug)]
pub struct WatchFailure {
    pub at: Instant,
    pub cause: String,
}

/// Set for as long as it does.
pub(crate) type Failure = Arc<Mutex<Option<WatchFailure>>>;

/// The same, keeping `failure` current.
pub(crate) async fn watch_openly(
    remote: Remote,
    filter: WatchFilter,
    failure: Failure,
    observe: impl FnMut(WatchEvent),
) {
    follow(Selection { remote: &remote, filter: &filter, detail: Detail::Whole }, failure, observe)
        .await;
}

/// Calls `changed` whenever objects of the kind may have changed. Only their metadata is fetched.
pub async fn watch_for_changes(remote: Remote, mut changed: impl FnMut()) {
    let filter = &WatchFilter::default();
    follow(
        Selection { remote: &remote, filter, detail: Detail::Metadata },
        Failure::default(),
        |event| {
            if !matches!(event, WatchEvent::Listing | WatchEvent::Listed(_)) {
                changed();
            }
        },
    )
    .await;
}

async fn follow(selection: Selection<'_>, failure: Failure, mut observe: impl FnMut(WatchEvent)) {
    let (client, kind) = (selection.remote.client(), &selection.remote.kind().resource);
    let mut trouble = Trouble::new(format!("{} on {}", kind.plural, client.server()), failure);
    loop {
        let mut version = list(&selection, &mut trouble, &mut observe).await;
        observe(WatchEvent::Synced);
        loop {
            let began = Instant::now();
            let outcome = stream(&selection, &mut version, &mut trouble, &mut observe).await;
            match outcome {
                Ok(()) if began.elapsed() >= STEADY_AFTER => {}
                Ok(()) => trouble.pause("the watch ended at once").await,
                Err(Break::Resumable(cause)) => trouble.pause(&cause).await,
                Err(Break::NeedsListing(cause)) => break trouble.pause(&cause).await,
            }
        }
    }
}

/// Lists until that succeeds, and returns the version to watch from.
async fn list(
    selection: &Selection<'_>,
    trouble: &mut Trouble,
    observe: &mut impl FnMut(WatchEvent),
) -> String {
    let mut patience = FOR_A_PAGE;
    loop {
        let (connection, began) = (selection.remote.client().kube_for_a_stream(), Instant::now());
        let cause = match selection.list(Some(&connection), patience, &mut *observe).await {
            Ok(version) if !version.is_empty() => return version,
            Ok(_) => "its list has no resourceVersion".into(),
            Err(error) => describe(&error),
        };
        if began.elapsed() >= patience.silence {
            patience = FOR_A_SLOW_PAGE;
            trouble.warn(&cause);
        }
        trouble.pause(&cause).await;
    }
}

/// Why a watch ended before its time.
enum Break {
    Resumable(String),
    /// Resuming would miss changes or fail for ever.
    NeedsListing(String),
}

impl From<&Status> for Break {
    fn from(status: &Status) -> Self {
        match status.code {
            // The kind was removed, or the version is too old, or too new for a restored server.
            404 | 410 | 504 => Self::NeedsListing(status.message.clone()),
            _ => Self::Resumable(status.message.clone()),
        }
    }
}

impl From<kube::Error> for Break {
    fn from(error: kube::Error) -> Self {
        match &error {
            kube::Error::Api(status) => Self::from(&**status),
            kube::Error::SerdeError(_) => Self::NeedsListing(root_cause(&error)),
            _ => Self::Resumable(root_cause(&error)),
        }
    }
}

/// One watch, from `version`, which it keeps current.
async fn stream(
    selection: &Selection<'_>,
    version: &mut String,
    trouble: &mut Trouble,
    observe: &mut impl FnMut(WatchEvent),
) -> Result<(), Break> {
    let (from, seconds) = (escaped(version), WATCH_LASTS.as_secs());
    let query = format!("resourceVersion={from}&timeoutSeconds={seconds}&allowWatchBookmarks=true");
    let request = selection.watch_request(&query);
    let request = request.map_err(|error| Break::NeedsListing(describe(&error)))?;
    let connection = selection.remote.client().kube_for_a_stream();
    // Behind a proxy that holds back streams, listing again is all that still works.
    let opening = within(Patience::USUAL.silence, connection.request_events::<RawObject>(request));
    let mut events = pin!(opening.await.map_err(Break::NeedsListing)??);
    trouble.failure.lock().take();
    let opened = Instant::now();
    let mut heard = None;
    let following = async {
        while let Some(event) = events.next().await {
            let (object, news): (_, fn(_) -> _) = match event? {
                Event::Added(object) | Event::Modified(object) => (object, WatchEvent::Changed),
                Event::Deleted(object) => (object, WatchEvent::Deleted),
                Event::Bookmark(bookmark) => {
                    (*version, heard) = (bookmark.metadata.resource_version, Some(Instant::now()));
                    continue;
                }
                Event::Error(status) => return Err(Break::from(&*status)),
            };
            let unversioned = || Break::NeedsListing("an event has no resourceVersion".into());
            *version = object.resource_version().ok_or_else(unversioned)?.into();
            heard = Some(Instant::now());
            observe(news(object));
        }
        Ok(())
    };
    let outcome = timeout(WATCH_LASTS + OVERDUE_AFTER, following).await;
    if opened.elapsed() >= RECOVERED_AFTER {
        trouble.end();
    }
    trouble.silence = match (&outcome, heard) {
        (Ok(Ok(())), _) => Duration::ZERO,
        (_, Some(heard)) => heard.elapsed(),
        (_, None) => trouble.silence + opened.elapsed(),
    };
    if trouble.silence >= LONGEST_SILENCE {
        trouble.silence = Duration::ZERO;
        return Err(Break::NeedsListing("its watches pass nothing on".into()));
    }
    outcome.map_err(|_| Break::Resumable("the watch did not end when it was due".into()))?
}

/// Spaces out attempts during a run of failures, and logs each run once.
struct Trouble {
    watching: String,
    delay: Duration,
    has_warned: bool,
    /// How long watches have been open since one last passed anything on, or ended properly.
    silence: Duration,
    failure: Failure,
}

impl Trouble {
    fn new(watching: String, failure: Failure) -> Self {
        Self { watching, delay: FIRST_DELAY, has_warned: false, silence: Duration::ZERO, failure }
    }

    fn end(&mut self) {
        (self.delay, self.has_warned) = (FIRST_DELAY, false);
    }

    fn warn(&mut self, cause: &str) {
        *self.failure.lock() = Some(WatchFailure { at: Instant::now(), cause: cause.into() });
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("cannot watch {}, still trying: {cause}", self.watching);
        }
    }

    async fn pause(&mut self, cause: &str) {
        // A single failure is routine: servers end watches, and versions expire.
        if self.delay >= FIRST_DELAY * 4 {
            self.warn(cause);
        }
        sleep(self.delay).await;
        self.delay = (self.delay * 2).min(LONGEST_DELAY);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tokio::sync::mpsc::unbounded_channel;

    use super::*;
    use crate::Task;
    use crate::testing::{ADDED, EMPTY, Front, answer, skip};

    const CUT: &str = r#"{"type": "ERROR", "object": {"code": 502, "message": "idle"}}"#;

    #[tokio::test]
    async fn whatever_a_front_swallows_is_asked_for_again() {
        let ((pods, mut front), (seen, mut events)) = (Front::start(), unbounded_channel());
        let observe = move |event| seen.send(event).unwrap();
        let _watch = Task::spawn(watch(pods, WatchFilter::default(), observe));

        let _swallowed_list = front.next("limit=100").await;
        skip(FOR_A_PAGE.silence).await;
        answer(&mut front.next("limit=100").await, EMPTY);

        let _swallowed_watch = front.next("watch=true&resourceVersion=1&").await;
        skip(Patience::USUAL.silence).await;
        answer(&mut front.next("limit=100").await, EMPTY);

        let mut falls_silent = front.next("watch=true&resourceVersion=1&").await;
        answer(&mut falls_silent, ADDED);
        while !matches!(events.recv().await.unwrap(), WatchEvent::Changed(_)) {}
        skip(WATCH_LASTS + OVERDUE_AFTER).await;
        front.next("watch=true&resourceVersion=2&").await;
    }

    #[tokio::test]
    async fn watches_that_pass_nothing_on_give_way_to_a_listing() {
        let (pods, mut front) = Front::start();
        let selection =
            Selection { remote: &pods, filter: &WatchFilter::default(), detail: Detail::Whole };
        let mut trouble = Trouble::new(String::new(), Failure::default());
        let (mut version, mut observe) = ("1".to_owned(), drop);
        for (silence, line, needs_listing) in [
            (Duration::ZERO, "", false),
            (LONGEST_SILENCE, ADDED, false),
            (LONGEST_SILENCE, "", true),
        ] {
            trouble.silence = silence;
            let cut = async {
                answer(&mut front.next("watch=true").await, format!("{line}\n{CUT}").trim());
            };
            let (outcome, ()) =
                tokio::join!(stream(&selection, &mut version, &mut trouble, &mut observe), cut);
            assert_eq!(matches!(outcome.unwrap_err(), Break::NeedsListing(_)), needs_listing);
            assert!(trouble.silence < LONGEST_SILENCE);
        }
    }

    #[tokio::test]
    async fn a_watch_that_is_cut_whenever_it_idles_is_not_failing() {
        let ((pods, mut front), (seen, mut events)) = (Front::start(), unbounded_channel());
        let (failure, observe) = (Failure::default(), move |event| seen.send(event).unwrap());
        let _watch =
            Task::spawn(watch_openly(pods, WatchFilter::default(), failure.clone(), observe));

        answer(&mut front.next("limit=100").await, EMPTY);
        for _ in 0..5 {
            let mut stream = front.next("watch=true").await;
            assert!(failure.lock().is_none());
            answer(&mut stream, ADDED);
            while !matches!(events.recv().await.unwrap(), WatchEvent::Changed(_)) {}
            skip(Duration::from_secs(10)).await;
            writeln!(stream, "{CUT}").unwrap();
        }
    }
}
