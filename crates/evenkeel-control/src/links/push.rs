//! What runs for each Push member: a watch on its Secret, and a monitor on its connection.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use evenkeel_api::{Cluster, Lookup, ObjectKey, SecretReference};
use evenkeel_core::facts::Contact;
use evenkeel_member::probe::{
    Access, AccessError, MemberCredentials, Monitor, ProbeContext, ProbeNews, Probing, StatusReport,
};
use evenkeel_runtime::{Cached, Client, Error, Remote, ServedKind, Store, WatchFilter, describe};
use parking_lot::{Mutex, RwLock};

use super::{LinkChange, Listener};

pub(crate) struct PushLinks {
    secrets: Remote,
    probing: Probing,
    started: Instant,
    listener: Listener,
    by_name: RwLock<HashMap<String, Arc<PushLink>>>,
}

#[derive(Default)]
pub(crate) struct PushLink {
    uid: Option<String>,
    secret: Mutex<Option<(ObjectKey, Arc<Store<MemberCredentials>>)>>,
    current: Mutex<Option<Connection>>,
    surveyed_at: Mutex<Option<Instant>>,
}

struct Connection {
    access: Result<Access, AccessError>,
    monitor: Monitor,
}

impl PushLinks {
    pub(super) fn new(hub: &Client, probing: Probing, listener: Listener) -> Self {
        let secrets = Remote::new(hub.clone(), ServedKind::new("v1", "Secret", "secrets", true));
        Self { secrets, probing, started: Instant::now(), listener, by_name: RwLock::default() }
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<PushLink>> {
        self.by_name.read().get(name).cloned()
    }

    /// Starts or renews the member's connection and monitor, as `cluster` and its Secret now ask.
    pub(crate) async fn attend(
        &self,
        name: &str,
        cluster: &Cluster,
    ) -> Result<Arc<PushLink>, Error> {
        let link = self.link_for(name, cluster);
        let credentials = match &cluster.spec.secret_ref {
            Some(reference) => self.credentials(name, &link, reference).await?,
            None => {
                *link.secret.lock() = None;
                Err(AccessError::NoSecretRef)
            }
        };
        let access = credentials.map(|credentials| Access::new(&cluster.spec, credentials));

        if let Some(current) =
            link.current.lock().as_ref().filter(|current| current.access == access)
        {
            current.monitor.count_by(&cluster.spec);
            return Ok(link.clone());
        }

        let fence = self.secrets.client().fence();
        let connection = access.clone().and_then(|access| Ok(access.connect()?.behind(fence)));
        let another_client = connection.is_ok() || link.connection().is_some();
        let mut current = link.current.lock();
        let earlier = current.take().map(|current| current.monitor.findings()).unwrap_or_default();
        let monitor = Monitor::start(name, connection, &cluster.spec, earlier, &self.context(name));
        *current = Some(Connection { access, monitor });
        drop(current);
        if another_client {
            (self.listener)(name, LinkChange::Contact);
        }
        Ok(link)
    }

    /// Ends all that runs for the member, if anything does.
    pub(crate) fn dismiss(&self, name: &str) {
        let dismissed = self.by_name.write().remove(name);
        if dismissed.is_some() {
            (self.listener)(name, LinkChange::Contact);
        }
    }

    fn context(&self, name: &str) -> ProbeContext {
        let (listener, name) = (self.listener.clone(), name.to_owned());
        let listener = move |news| match news {
            ProbeNews::Reachability => listener(&name, LinkChange::Contact),
            ProbeNews::Report => listener(&name, LinkChange::News),
        };
        ProbeContext { probing: self.probing, started: self.started, listener: Arc::new(listener) }
    }

    /// A Cluster that reuses a name inherits nothing.
    fn link_for(&self, name: &str, cluster: &Cluster) -> Arc<PushLink> {
        let uid = &cluster.metadata.uid;
        self.get(name).filter(|link| link.uid == *uid).unwrap_or_else(|| {
            self.dismiss(name);
            let link = Arc::new(PushLink { uid: uid.clone(), ..Default::default() });
            self.by_name.write().insert(name.to_owned(), link.clone());
            link
        })
    }

    /// The outer error is the hub's own trouble, which says nothing about the member.
    async fn credentials(
        &self,
        name: &str,
        link: &PushLink,
        reference: &SecretReference,
    ) -> Result<Result<Arc<MemberCredentials>, AccessError>, Error> {
        let key = ObjectKey::new(&reference.namespace, &reference.name);
        let found = match self.watched_secret(name, link, &key).get(&key) {
            Lookup::Found(credentials) => Some(credentials),
            Lookup::Absent => None,
            // A watch that we may not open never syncs. Asking directly brings out the reason.
            Lookup::Unknown => match self.secrets.get(&key).await {
                Ok(secret) => {
                    secret.as_ref().map(MemberCredentials::reduce).transpose()?.map(Arc::new)
                }
                Err(error @ (Error::Refused { code: 403, .. } | Error::InvalidName(_))) => {
                    return Ok(Err(AccessError::UnreadableSecret(key, describe(&error))));
                }
                Err(error) => return Err(error),
            },
        };
        Ok(found.ok_or(AccessError::NoSecret(key)))
    }

    /// Watches this Secret alone, so that no other Secret of the hub reaches us.
    fn watched_secret(
        &self,
        name: &str,
        link: &PushLink,
        key: &ObjectKey,
    ) -> Arc<Store<MemberCredentials>> {
        let mut secret = link.secret.lock();
        secret.take_if(|(watched, _)| watched != key);
        let (_, store) = secret.get_or_insert_with(|| {
            let filter = WatchFilter::named(key);
            let (listener, name) = (self.listener.clone(), name.to_owned());
            let store = Store::watch(self.secrets.clone(), filter, move |_| {
                listener(&name, LinkChange::News)
            });
            (key.clone(), Arc::new(store))
        });
        store.clone()
    }
}

impl PushLink {
    pub(crate) fn connection(&self) -> Option<Client> {
        self.current.lock().as_ref()?.monitor.connection()
    }

    pub(crate) fn contact(&self) -> Contact {
        let findings =
            self.current.lock().as_ref().map(|it| it.monitor.findings()).unwrap_or_default();
        Contact { surveyed_at: *self.surveyed_at.lock(), ..findings.contact() }
    }

    /// The certificates that the member's API server is checked by, as PEM.
    pub(crate) fn authority(&self) -> Lookup<String> {
        match self.current.lock().as_ref().map(|it| &it.access) {
            Some(Ok(access)) => Lookup::Found(access.authority()),
            Some(Err(_)) => Lookup::Absent,
            None => Lookup::Unknown,
        }
    }

    pub(crate) fn report(&self) -> Option<Arc<StatusReport>> {
        self.current.lock().as_ref()?.monitor.findings().report
    }

    /// Call this once `report` is in the Cluster's status. Placements need to know how old the
    /// capacity in that status is.
    pub(crate) fn published(&self, report: &StatusReport) {
        if let Some(at) = report.surveyed_at() {
            *self.surveyed_at.lock() = Some(at);
        }
    }
}
