//! What runs for each Push member: a watch on its Secret, and a monitor on its connection.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use evenkeel_api::{Cluster, SecretReference};
use evenkeel_runtime::{
    Cached, Client, Error, Lookup, ObjectKey, Remote, ServedKind, Store, WatchFilter, describe,
};
use parking_lot::{Mutex, RwLock};

use super::FleetChange;
use super::access::{Access, AccessError, Credentials};
use super::monitor::{Context, Monitor, Report};

pub(super) struct Members {
    secrets: Remote,
    context: Context,
    by_name: RwLock<HashMap<String, Arc<Member>>>,
}

#[derive(Default)]
pub(super) struct Member {
    uid: Option<String>,
    secret: Mutex<Option<(ObjectKey, Arc<Store<Credentials>>)>>,
    link: Mutex<Option<Link>>,
    surveyed_at: Mutex<Option<Instant>>,
}

struct Link {
    access: Result<Access, AccessError>,
    monitor: Monitor,
}

impl Members {
    pub(super) fn new(hub: &Client, context: Context) -> Self {
        let secrets = Remote::new(hub.clone(), ServedKind::new("v1", "Secret", "secrets", true));
        Self { secrets, context, by_name: RwLock::default() }
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<Member>> {
        self.by_name.read().get(name).cloned()
    }

    /// Starts or renews the member's connection and monitor, as `cluster` and its Secret now ask.
    pub(super) async fn attend(&self, name: &str, cluster: &Cluster) -> Result<Arc<Member>, Error> {
        let member = self.member_for(name, cluster);
        let credentials = match &cluster.spec.secret_ref {
            Some(reference) => self.credentials(name, &member, reference).await?,
            None => {
                *member.secret.lock() = None;
                Err(AccessError::NoSecretRef)
            }
        };
        let access = credentials.map(|credentials| Access::new(&cluster.spec, credentials));
        let models = &cluster.spec.resource_models;
        if let Some(link) = member.link.lock().as_ref().filter(|link| link.access == access) {
            link.monitor.grade_by(models);
            return Ok(member.clone());
        }

        let fence = self.secrets.client().fence();
        let connection = access.clone().and_then(|access| Ok(access.connect()?.behind(fence)));
        let another_client = connection.is_ok() || member.connection().is_some();
        let mut link = member.link.lock();
        let earlier = link.take().map(|link| link.monitor.findings()).unwrap_or_default();
        let monitor = Monitor::start(name, connection, models, earlier, &self.context);
        *link = Some(Link { access, monitor });
        drop(link);
        if another_client {
            (self.context.listener)(FleetChange::Connection { name: name.to_owned() });
        }
        Ok(member)
    }

    /// Ends all that runs for the member, if anything does.
    pub(super) fn dismiss(&self, name: &str) {
        let Some(member) = self.by_name.write().remove(name) else { return };
        if member.connection().is_some() {
            (self.context.listener)(FleetChange::Connection { name: name.to_owned() });
        }
        if member.reachable().is_some() {
            (self.context.listener)(FleetChange::Reachability { name: name.to_owned() });
        }
    }

    /// A Cluster that reuses a name inherits nothing.
    fn member_for(&self, name: &str, cluster: &Cluster) -> Arc<Member> {
        let uid = &cluster.metadata.uid;
        self.get(name).filter(|member| member.uid == *uid).unwrap_or_else(|| {
            self.dismiss(name);
            let member = Arc::new(Member { uid: uid.clone(), ..Default::default() });
            self.by_name.write().insert(name.to_owned(), member.clone());
            member
        })
    }

    /// The outer error is the hub's own trouble, which says nothing about the member.
    async fn credentials(
        &self,
        name: &str,
        member: &Member,
        reference: &SecretReference,
    ) -> Result<Result<Arc<Credentials>, AccessError>, Error> {
        let key = ObjectKey::new(&reference.namespace, &reference.name);
        let found = match self.watched_secret(name, member, &key).get(&key) {
            Lookup::Found(credentials) => Some(credentials),
            Lookup::Absent => None,
            // A watch that we may not open never syncs. Asking directly brings out the reason.
            Lookup::Unknown => match self.secrets.get(&key).await {
                Ok(secret) => secret.as_ref().map(Credentials::reduce).transpose()?.map(Arc::new),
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
        member: &Member,
        key: &ObjectKey,
    ) -> Arc<Store<Credentials>> {
        let mut secret = member.secret.lock();
        secret.take_if(|(watched, _)| watched != key);
        let (_, store) = secret.get_or_insert_with(|| {
            let filter = WatchFilter::named(key);
            let (queue, name) = (self.context.queue.clone(), name.to_owned());
            let store =
                Store::watch(self.secrets.clone(), filter, move |_| queue.add(name.clone()));
            (key.clone(), Arc::new(store))
        });
        store.clone()
    }
}

impl Member {
    pub(super) fn connection(&self) -> Option<Client> {
        self.link.lock().as_ref()?.monitor.connection()
    }

    /// `None` until the first probe.
    pub(super) fn reachable(&self) -> Option<bool> {
        self.link.lock().as_ref()?.monitor.findings().reachable
    }

    pub(super) fn is_failing(&self) -> bool {
        self.link.lock().as_ref().is_some_and(|link| link.monitor.findings().verdict.is_failing())
    }

    pub(super) fn report(&self) -> Option<Arc<Report>> {
        self.link.lock().as_ref()?.monitor.findings().report
    }

    pub(super) fn surveyed_at(&self) -> Option<Instant> {
        *self.surveyed_at.lock()
    }

    /// Notes that the cached status now says what `report` does.
    pub(super) fn published(&self, report: &Report) {
        if let Some(at) = report.surveyed_at() {
            *self.surveyed_at.lock() = Some(at);
        }
    }
}
