//! `logs -f`: each run of each container is followed until it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use jiff::{SignedDuration, Timestamp};

use super::reading::{Log, Reading, Refused, Source};
use crate::terminal::output::{Reader, note, one_line};

/// A pod's status tells of a container's end within this.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(5);

enum Standing {
    /// Or read for good.
    Followed,
    /// Its stream has ended, which a kubelet's restart does too.
    Ended(Timestamp),
    /// With the time up to which it was read, if at all.
    Broken(Option<Timestamp>),
}

/// How a stream has ended.
struct End {
    source: Source,
    since: Option<Timestamp>,
    outcome: anyhow::Result<Reader>,
}

pub(super) struct Following<'a> {
    reading: &'a Reading,
    most: usize,
    standings: BTreeMap<Source, Standing>,
    told: BTreeSet<String>,
    streams: FuturesUnordered<LocalBoxFuture<'a, End>>,
}

impl<'a> Following<'a> {
    pub(super) fn new(reading: &'a Reading, most: usize) -> Self {
        Self {
            reading,
            most,
            standings: BTreeMap::new(),
            told: BTreeSet::new(),
            streams: FuturesUnordered::new(),
        }
    }

    /// Opens those logs that are new, or that have more to come.
    pub(super) fn take_up(&mut self, logs: Vec<Log>) {
        for log in logs {
            let since = match self.standings.get(&log.source) {
                None => None,
                Some(Standing::Broken(since)) => *since,
                Some(Standing::Ended(at))
                    if log.is_running && Timestamp::now().duration_since(*at) > STATUS_LAG =>
                {
                    Some(*at)
                }
                Some(_) => continue,
            };
            let is_full = self.streams.len() >= self.most;
            if let Some(why) = log
                .lack
                .as_deref()
                .or(is_full.then_some("is not followed: raise --max-log-requests"))
            {
                self.tell_once(format!("{} {why}", log.source));
                continue;
            }
            self.standings.insert(log.source.clone(), Standing::Followed);
            let reading = self.reading;
            self.streams.push(Box::pin(async move {
                let outcome =
                    async { reading.print(&log.source, reading.open(&log, since).await?).await }
                        .await;
                End { source: log.source, since, outcome }
            }));
        }
    }

    pub(super) async fn until_nobody_reads(&mut self) {
        while let Some(End { source, since, outcome }) = self.streams.next().await {
            let standing = match &outcome {
                Ok(Reader::Gone) => return,
                Ok(Reader::Listening) => Standing::Ended(Timestamp::now()),
                Err(error) if error.is::<io::Error>() => Standing::Broken(Some(Timestamp::now())),
                Err(error) if matches!(error.downcast_ref(), Some(Refused(400..429))) => {
                    Standing::Followed
                }
                Err(_) => Standing::Broken(since),
            };
            if let Err(error) = outcome {
                self.tell_once(format!("Warning: {source} {error:#}"));
            }
            self.standings.insert(source, standing);
        }
        std::future::pending().await
    }

    fn tell_once(&mut self, message: String) {
        if self.told.insert(message.clone()) {
            note(one_line(&message));
        }
    }
}
