//! What one member's executor may know of the hub, and write to it.

use std::sync::Arc;

use evenkeel_api::{MetadataOnly, ObjectKey, ObjectMeta, Work, WorkStatus};
use evenkeel_core::event::Event;
use evenkeel_core::facts::Surroundings;
use evenkeel_core::object::meta;
use evenkeel_core::pass::Write;
use evenkeel_core::work::removal::RemovalOrder;
use evenkeel_member::Upstream;
use evenkeel_runtime::{Client, Error, Remote, Store, Tenant};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use crate::controllers::Handles;
use crate::index::{self, StoredWork};

pub(super) struct MemberUpstream {
    handles: Arc<Handles>,
    cluster: String,
}

impl MemberUpstream {
    pub(super) fn new(handles: Arc<Handles>, cluster: &str) -> Self {
        Self { handles, cluster: cluster.into() }
    }

    fn works(&self) -> &Store<StoredWork> {
        &self.handles.writer.stores.works
    }
}

impl Upstream for MemberUpstream {
    fn leads(&self) -> bool {
        self.handles.role.leads()
    }

    fn connection(&self) -> Option<Client> {
        self.handles.writer.stores.links.push.get(&self.cluster)?.connection()
    }

    fn surroundings(&self) -> Surroundings<'_> {
        Surroundings::new(&self.handles.index, &self.cluster)
    }

    fn work(&self, key: &ObjectKey) -> Result<Option<Work>, Error> {
        Ok(self.works().get(key).found().map(|stored| stored.packed.unpack()).transpose()?)
    }

    fn tenant_of(&self, work: &ObjectKey) -> Tenant {
        let stored = self.works().get(work).found();
        stored.and_then(|it| it.summary.binding.as_ref().map(index::tenant_of)).unwrap_or_default()
    }

    fn tell(&self, event: Event) {
        self.handles.writer.tell(event);
    }

    fn with_content(&self, work: Work) -> BoxFuture<'_, Result<Work, Error>> {
        Box::pin(self.handles.writer.with_content(work))
    }

    fn has_its_namespace<'a>(&'a self, work: &'a Work) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async move {
            let mut owners = work.metadata.owner_references.iter().flatten();
            let Some(owner) = owners.find(|owner| owner.kind == "Namespace") else {
                return Ok(false);
            };
            let namespaces =
                Remote::cluster_scoped::<Namespace>(&self.handles.writer.stores.client);
            let found: Option<MetadataOnly> =
                namespaces.read(&ObjectKey::cluster_scoped(&owner.name)).await?;
            Ok(found.is_some_and(|it| {
                meta::uid(&it.metadata) == owner.uid && !meta::is_terminating(&it.metadata)
            }))
        })
    }

    fn store_status<'a>(
        &'a self,
        work: &'a Work,
        status: &'a WorkStatus,
    ) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async move {
            Ok(self.works().update_status(&work.metadata, (&work.status, status)).await?.is_some())
        })
    }

    fn store_metadata<'a>(
        &'a self,
        old: &'a ObjectMeta,
        new: &'a ObjectMeta,
    ) -> BoxFuture<'a, Result<Option<ObjectMeta>, Error>> {
        Box::pin(async move {
            let reply = self
                .works()
                .update(old, (&json!({"metadata": old}), &json!({"metadata": new})))
                .await?;
            Ok(reply.map(|it| it.decode::<MetadataOnly>()).transpose()?.map(|it| it.metadata))
        })
    }

    fn retire<'a>(&'a self, work: &'a Work) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let Some(write) = Write::retire(work, None, RemovalOrder::Unplaced) else {
                return Ok(());
            };
            self.handles.writer.write(write).await.map(drop)
        })
    }

    fn release<'a>(
        &'a self,
        work: &'a ObjectMeta,
        finalizer: &'a str,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.works().release(work, finalizer))
    }
}
