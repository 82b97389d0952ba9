//! Keeps a ClusterProfile for each member, while the hub has that CRD.

use std::sync::Arc;

use evenkeel_api::{Cluster, Lookup, ObjectKey, SyncMode, names};
use evenkeel_core::cluster::Profile;
use evenkeel_core::object::meta;
use evenkeel_runtime::{
    CacheChange, Cached, Error, Next, Queue, RawObject, Remote, ServedKind, Store, WatchFilter,
    Whole,
};
use futures::future::BoxFuture;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;

use super::{Controller, Handles};
use crate::index::{Change, Observer};
use crate::links::LinkChange;

const WORKERS: usize = 2;

type ProfileStore = Store<Whole<Profile>>;

pub(super) struct Profiles {
    handles: Arc<Handles>,
    /// By the cluster's name.
    queue: Arc<Queue<String>>,
    /// Present while the hub serves the kind.
    profiles: Arc<Mutex<Option<Arc<ProfileStore>>>>,
    _definition: Store<Definition>,
}

/// All that is kept of the CRD.
struct Definition {
    is_served: bool,
}

impl Cached for Definition {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        let CustomResourceDefinition { metadata, spec, status } = object.decode()?;
        let mut conditions = status.into_iter().flat_map(|it| it.conditions).flatten();
        let version = |name| format!("{}/{name}", spec.group);
        let is_served = !meta::is_terminating(&metadata)
            && conditions.any(|it| it.type_ == "Established" && it.status == "True")
            && spec
                .versions
                .iter()
                .any(|it| it.served && version(&it.name) == Profile::API_VERSION);
        Ok(Self { is_served })
    }
}

impl Profiles {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        let (queue, profiles) =
            (Queue::new("profile", handles.retries), Arc::<Mutex<_>>::default());
        let on_definition = {
            let (handles, queue, profiles) = (handles.clone(), queue.clone(), profiles.clone());
            move |change: CacheChange<Definition>| {
                let CacheChange::Object { new, .. } = change else { return };
                let mut profiles = profiles.lock();
                if new.is_some_and(|it| it.is_served) {
                    Option::get_or_insert_with(&mut profiles, || watch(&handles, &queue));
                } else {
                    *profiles = None;
                }
            }
        };
        let definition = Store::watch(
            Remote::cluster_scoped::<CustomResourceDefinition>(&handles.writer.stores.client),
            WatchFilter::named(&ObjectKey::cluster_scoped(Profile::DEFINITION)),
            on_definition,
        );
        Arc::new(Self { handles: handles.clone(), queue, profiles, _definition: definition })
    }

    fn store(&self) -> Option<Arc<ProfileStore>> {
        self.profiles.lock().clone()
    }

    async fn reconcile(self: Arc<Self>, name: String) -> Result<Next, Error> {
        let Some(store) = self.store() else { return Ok(Next::OnChange) };
        let stored = match store.get(&ObjectKey::new(names::SYSTEM_NAMESPACE, &name)) {
            Lookup::Found(stored) if stored.0.is_ours() => Some(stored.0.clone()),
            Lookup::Absent => None,
            Lookup::Found(_) | Lookup::Unknown => return Ok(Next::OnChange),
        };
        match (self.handles.index.cluster_objects().get(&ObjectKey::cluster_scoped(&name)), stored)
        {
            (Lookup::Found(cluster), stored) if !meta::is_terminating(&cluster.0.metadata) => {
                self.publish(&store, &cluster.0, stored).await?;
            }
            (Lookup::Found(_) | Lookup::Absent, Some(stored)) => {
                store.delete(&stored.metadata).await?
            }
            _ => {}
        }
        Ok(Next::OnChange)
    }

    async fn publish(
        &self,
        store: &ProfileStore,
        cluster: &Cluster,
        stored: Option<Arc<Profile>>,
    ) -> Result<(), Error> {
        let link = self.handles.writer.stores.links.push.get(meta::name(&cluster.metadata));
        let authority = match cluster.spec.sync_mode {
            SyncMode::Push => link.map_or(Lookup::Unknown, |it| it.authority()),
            SyncMode::Pull => Lookup::Absent,
        };
        let new = stored.as_deref().cloned().unwrap_or_default().following(cluster, &authority);
        let written: Arc<Profile> = match stored {
            None => store.create(names::SYSTEM_NAMESPACE, &new).await?.decode()?,
            Some(old) => {
                let mut but_status = new.clone();
                but_status.status.clone_from(&old.status);
                let reply = store.update(&old.metadata, (&*old, &but_status)).await?;
                reply.map(|it| it.decode()).transpose()?.unwrap_or(old)
            }
        };
        store.update_status(&written.metadata, (&written.status, &new.status)).await.map(drop)
    }
}

fn watch(handles: &Arc<Handles>, queue: &Arc<Queue<String>>) -> Arc<ProfileStore> {
    let kind = ServedKind::new(Profile::API_VERSION, Profile::KIND, Profile::PLURAL, true);
    let remote = Remote::new(handles.writer.stores.client.clone(), kind);
    let filter =
        WatchFilter { namespace: Some(names::SYSTEM_NAMESPACE.into()), ..WatchFilter::default() };
    let (handles, queue) = (handles.clone(), queue.clone());
    Arc::new(Store::watch(remote, filter, move |change| match change {
        CacheChange::Object { key, .. } => queue.add(key.name.to_string()),
        CacheChange::Synced => queue_keys(&queue, handles.index.cluster_objects().all()),
    }))
}

fn queue_keys<T>(queue: &Queue<String>, objects: Vec<(ObjectKey, T)>) {
    objects.iter().for_each(|(key, _)| queue.add(key.name.to_string()));
}

impl Observer for Profiles {
    fn notice(&self, change: &Change) {
        match change {
            Change::Cluster(cluster) if self.store().is_some() => {
                self.queue.add(cluster.key.name.to_string());
            }
            Change::Link(name, LinkChange::Contact) if self.store().is_some() => {
                self.queue.add((*name).into());
            }
            Change::Everything => {
                if let Some(store) = self.store() {
                    queue_keys(&self.queue, self.handles.index.cluster_objects().all());
                    queue_keys(&self.queue, store.all());
                }
            }
            _ => {}
        }
    }
}

impl Controller for Profiles {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, WORKERS, |name| self.clone().reconcile(name)).await
        })
    }
}
