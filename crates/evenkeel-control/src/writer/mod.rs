//! Carrying out the writes and the uncached reads that core asks for. Each reply to a write goes
//! into the index, so a writer reads its own writes.

mod content;

use std::sync::Arc;

use evenkeel_api::keys::finalizer;
use evenkeel_api::{Kind, KindName, ObjectKey, ObjectMeta, Work, names};
use evenkeel_core::binding::scope::ScopeKeys;
use evenkeel_core::event::Event;
use evenkeel_core::facts::{EventLevel, RequestError, RequestFault};
use evenkeel_core::object::{meta, secrecy};
use evenkeel_core::pass::{HubRead, TemplateChange, Write, Written};
use evenkeel_core::render::content::is_involved;
use evenkeel_member::hub::Events;
use evenkeel_runtime::{Cached, Error, KeyedLock, RawObject, Remote, describe};
use serde_json::json;

use crate::index::{StoredTemplate, Stores};

pub(crate) struct Writer {
    /// For the writes that a controller makes itself, and not through a [`Write`].
    pub(crate) stores: Arc<Stores>,
    events: Events,
    /// By Work. A content Secret is created before its Work names it. The lock keeps the `contents`
    /// controller from deleting it as unused in between.
    content_locks: KeyedLock<ObjectKey>,
}

impl Writer {
    pub(crate) fn new(stores: Arc<Stores>, level: EventLevel) -> Self {
        Self {
            events: Events::new(&stores.client, level, None),
            content_locks: KeyedLock::default(),
            stores,
        }
    }

    pub(crate) fn tell(&self, event: Event) {
        self.events.publish(event);
    }

    /// Makes a write that a decision has asked for.
    pub(crate) async fn write(&self, write: Write) -> Result<Written, Error> {
        let bindings = |binding| self.stores.binding_store(&ObjectKey::of(binding));
        match write {
            Write::Template { kind, stored, change } => {
                return self.write_template(&kind, &stored, change).await;
            }
            Write::Binding { old, new } => {
                let store = bindings(&new.metadata);
                let reply = match old {
                    Some(old) => store.update(&old.metadata, (&old, &new)).await?,
                    None => Some(store.create_bare(meta::namespace(&new.metadata), &new).await?),
                };
                return Ok(reply
                    .map(|it| it.decode())
                    .transpose()?
                    .map_or(Written::Nothing, Written::Binding));
            }
            Write::BindingStatus { old, new } => {
                bindings(&old.metadata).update_status(&old.metadata, (&old.status, &new)).await?;
            }
            Write::ReleaseBinding(binding) => {
                bindings(&binding).release(&binding, ScopeKeys::of(&binding).finalizer).await?;
            }
            Write::DeleteBinding(binding) => bindings(&binding).delete(&binding).await?,
            Write::Work { old, new } => self.write_work(old.as_deref(), &new).await?,
            Write::RetireWork { old, new, deletes } => {
                self.stores.hub_works().order_removal(&old, &new, deletes).await?;
            }
            Write::ReleaseWork(work) => self.stores.works.release(&work, finalizer::WORK).await?,
            Write::Revision(secret) => {
                let created = self.stores.revisions.create(names::SYSTEM_NAMESPACE, &secret).await;
                created.map_err(|error| error.reworded(secrecy::hide([&secret])))?;
            }
            Write::DeleteRevision(secret) => self.stores.revisions.delete(&secret).await?,
        }
        Ok(Written::Nothing)
    }

    /// The object as JSON. A kind that the hub does not serve has no objects.
    pub(crate) async fn read(
        &self,
        HubRead { kind, key }: &HubRead,
    ) -> Result<Option<String>, Error> {
        let client = &self.stores.client;
        let ours = Kind::ALL
            .into_iter()
            .find(|it| it.name() == kind.kind && it.api_version() == kind.api_version);
        let watched = || self.stores.template_store(kind).map(|store| store.remote().clone());
        let remote = match ours.map(|it| Remote::ours(client, it)).or_else(watched) {
            Some(remote) => remote,
            None => match client.discover(&kind.api_version, &kind.kind).await? {
                Some(served) => Remote::new(client.clone(), served),
                None => return Ok(None),
            },
        };
        Ok(remote.get(key).await?.map(|object| object.json().to_owned()))
    }

    async fn write_template(
        &self,
        kind: &KindName,
        stored: &ObjectMeta,
        change: TemplateChange,
    ) -> Result<Written, Error> {
        let store = self.stores.template_store(kind).ok_or_else(|| Error::Refused {
            code: 409,
            reason: "Conflict".into(),
            message: format!("{kind} is no longer watched"),
        })?;
        let reply = match change {
            TemplateChange::Metadata(new) => {
                store
                    .update(stored, (&json!({"metadata": stored}), &json!({"metadata": new})))
                    .await?
            }
            TemplateChange::Spec { old, new } => {
                store.update(stored, (&json!({"spec": old}), &json!({"spec": new}))).await?
            }
            TemplateChange::Status { old, new }
                if self.stores.definition(kind).has_inline_status =>
            {
                store.update(stored, (&json!({"status": old}), &json!({"status": new}))).await?
            }
            TemplateChange::Status { old, new } => {
                store.update_status(stored, (&old, &new)).await?
            }
        };
        // Unless an edit has come since, the reply is in the cache.
        let reduced = |reply: RawObject| match store.at_version(&reply.key(), reply.version()) {
            Some(cached) => Ok(cached),
            None => StoredTemplate::reduce(&reply).map(Arc::new),
        };
        let reply = reply.map(reduced).transpose()?;
        let template =
            reply.and_then(|it| it.unpack(kind, |object| self.stores.template_rules(object)));
        Ok(template.map_or(Written::Nothing, |it| Written::Template(it.into())))
    }

    async fn write_work(&self, old: Option<&Work>, new: &Work) -> Result<(), Error> {
        let versions = || old.into_iter().chain([new]);
        let written = if versions().any(is_involved) {
            let _lock = self.lock_content(&ObjectKey::of(&new.metadata)).await;
            let storable = self.without_content(new.clone()).await?;
            self.store_work(old, &storable).await
        } else {
            self.store_work(old, new).await
        };
        written.map_err(|error| {
            error.reworded(secrecy::hide(versions().flat_map(|it| &it.spec.workload.manifests)))
        })
    }

    async fn store_work(&self, old: Option<&Work>, new: &Work) -> Result<(), Error> {
        match old {
            Some(old) => self.stores.works.update(&old.metadata, (old, new)).await.map(drop),
            None => {
                self.stores.works.create_bare(meta::namespace(&new.metadata), new).await.map(drop)
            }
        }
    }
}

/// A failed request, as core understands it.
pub(crate) fn request_error(error: &Error) -> RequestError {
    let fault = match error {
        _ if error.is_conflict() => RequestFault::Conflict,
        _ if error.is_not_found() => RequestFault::NotFound,
        _ if error.is_namespace_terminating() => RequestFault::NamespaceClosing,
        Error::Refused { code: 422, .. } => RequestFault::Invalid,
        Error::Refused { .. } => RequestFault::Refused,
        _ => RequestFault::Unanswered,
    };
    RequestError { fault, message: describe(error) }
}
