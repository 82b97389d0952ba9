//! The connections to one API server, which follow its credentials as they are renewed.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::Error;
use crate::client::throttle::Throttle;
use crate::client::transport::{Transport, TransportSettings};
use crate::metrics::RequestCounts;

/// An API server allows 100 streams on a connection, and a watch never gives its stream back.
const WATCHES_PER_CONNECTION: usize = 64;

/// One user's access to one server, shared by all the connections that are made with it.
pub(crate) struct Session {
    /// As it was first given.
    pub(crate) config: kube::Config,
    pub(crate) requests: Arc<RequestCounts>,
    transport: Mutex<Arc<Transport>>,
    answers: Mutex<LastAnswers>,
}

#[derive(Default)]
struct LastAnswers {
    served_at: Option<Instant>,
    is_unauthorized: bool,
}

pub(crate) struct Connections {
    pub(crate) access: Arc<Session>,
    pub(crate) writes: Throttle,
    open: Mutex<Open>,
}

struct Open {
    transport: Arc<Transport>,
    requests: kube::Client,
    watches: Vec<Arc<kube::Client>>,
}

impl Session {
    pub(crate) fn new(config: kube::Config) -> Result<Self, Error> {
        let transport = Transport::new(TransportSettings::read(config.clone())?)?;
        let host = config.cluster_url.authority().map(http::uri::Authority::as_str);
        let requests = RequestCounts::of(host.unwrap_or_default());
        Ok(Self {
            config,
            requests,
            transport: Mutex::new(transport.into()),
            answers: Mutex::default(),
        })
    }

    pub(crate) fn renew(&self, config: kube::Config) -> Result<bool, Error> {
        let settings = TransportSettings::read(config)?;
        // A file is empty while it is being written, and for good if what was to write it failed.
        if settings.is_anonymous() && !self.transport().settings().is_anonymous() {
            return Err(Error::Setup("there is no token or certificate any more".into()));
        }
        // What a plugin gave may have run out or been revoked, and only running it again can tell.
        let is_spent = settings.has_plugin() && self.answers.lock().is_unauthorized;
        if !is_spent && *self.transport().settings() == settings {
            return Ok(false);
        }
        let transport = Transport::new(settings)?;
        *self.transport.lock() = transport.into();
        self.answers.lock().is_unauthorized = false;
        Ok(true)
    }

    pub(crate) fn note_answer(&self, status: StatusCode) {
        let mut answers = self.answers.lock();
        answers.is_unauthorized = status == StatusCode::UNAUTHORIZED;
        if status.is_success() {
            answers.served_at = Some(Instant::now());
        }
    }

    pub(crate) fn was_served_within(&self, time: Duration) -> bool {
        self.answers.lock().served_at.is_some_and(|moment| moment.elapsed() < time)
    }

    pub(crate) fn transport(&self) -> Arc<Transport> {
        self.transport.lock().clone()
    }
}

impl Connections {
    pub(crate) fn new(access: Arc<Session>) -> Self {
        Self { open: Mutex::new(Open::new(access.transport())), writes: Throttle::new(), access }
    }

    pub(crate) fn for_requests(&self) -> kube::Client {
        self.current().requests.clone()
    }

    /// A connection with a stream to spare, counted as in use until the handle is dropped.
    pub(crate) fn for_a_watch(&self) -> Arc<kube::Client> {
        let Open { transport, watches, .. } = &mut *self.current();
        if let Some(spare) = watches.iter().find(|c| Arc::strong_count(c) <= WATCHES_PER_CONNECTION)
        {
            return spare.clone();
        }
        let fresh = Arc::new(transport.connect());
        watches.push(fresh.clone());
        fresh
    }

    /// After a renewal, the old connections last only as long as what is running on them.
    fn current(&self) -> MutexGuard<'_, Open> {
        let mut open = self.open.lock();
        let transport = self.access.transport();
        if !Arc::ptr_eq(&open.transport, &transport) {
            *open = Open::new(transport);
        }
        open
    }
}

impl Open {
    fn new(transport: Arc<Transport>) -> Self {
        Self { requests: transport.connect(), watches: Vec::new(), transport }
    }
}
