//! Creating or changing a template's Work in one cluster.

use std::borrow::Cow;

use evenkeel_api::{Binding, Cluster, Work, names};
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::{meta, secrecy};
use evenkeel_core::render;
use evenkeel_core::work::owner;
use evenkeel_core::work::removal::{self, RemovalOrder};
use evenkeel_runtime::{Error, Lookup, ObjectKey};

use crate::hub::Hub;
use crate::refusals::redact;
use crate::secrets;

pub(crate) enum Slot<'a> {
    Free(Box<Draft<'a>>),
    /// The Work is being deleted, and can be made again once it has gone.
    Clearing,
    /// Says what has the Work's name.
    Taken(String),
}

pub(crate) struct Draft<'a> {
    stored: Option<Cow<'a, Work>>,
    pub(crate) work: Work,
}

/// The Work to render into, on behalf of `binding` or of none. It may be among the `unpacked`.
pub(crate) fn slot<'a>(
    hub: &Hub,
    template: &Template,
    cluster: &Cluster,
    binding: Option<&ObjectKey>,
    unpacked: &'a [Work],
) -> Result<Slot<'a>, Error> {
    let cluster = meta::name(&cluster.metadata);
    let name = owner::work_name(template.identity());
    let stored = match hub.works.get(&ObjectKey::new(&names::execution_namespace(cluster), &name)) {
        Lookup::Found(stored) => stored,
        Lookup::Unknown => return Ok(Slot::Taken(format!("the Work {name} cannot be read"))),
        Lookup::Absent => {
            let work = render::blank(template, cluster, &uuid::Uuid::new_v4().to_string());
            return Ok(Slot::Free(Box::new(Draft { stored: None, work })));
        }
    };
    if let Some(owner) = stored.binding.as_ref().filter(|owner| Some(*owner) != binding) {
        return Ok(Slot::Taken(format!("the Work {name} belongs to the binding {owner}")));
    }
    let work = match unpacked.iter().find(|work| stored.is(work)) {
        Some(work) => Cow::Borrowed(work),
        None => Cow::Owned(stored.packed.unpack()?),
    };
    if removal::is_leaving(&work.metadata) {
        return Ok(Slot::Clearing);
    }
    Ok(Slot::Free(Box::new(Draft { work: Work::clone(&work), stored: Some(work) })))
}

/// Orders the end of a Work's copy. Whether that is preserved is as the binding says now.
pub(crate) async fn retire(
    hub: &Hub,
    work: &Work,
    binding: Option<&Binding>,
    order: RemovalOrder,
) -> Result<(), Error> {
    let (mut last, hide) = (work.clone(), |error| redact_work(error, [work]));
    RemovalOrder::write(Some(order), &mut last.metadata);
    binding.inspect(|binding| render::steer_last(&mut last, binding));
    if order != RemovalOrder::Spare {
        removal::outlast_agent(&mut last);
    }
    if let Some(reply) = hub.works.update(&work.metadata, (work, &last)).await.map_err(hide)? {
        last = reply.decode()?;
    }
    if order == RemovalOrder::Spare || meta::is_terminating(&last.metadata) {
        return Ok(());
    }
    hub.works.delete(&last.metadata).await.map_err(hide)
}

pub(crate) fn redact_work<'a>(error: Error, versions: impl IntoIterator<Item = &'a Work>) -> Error {
    let manifests = versions.into_iter().flat_map(|work| &work.spec.workload.manifests);
    redact(error, &manifests.collect::<Vec<_>>())
}

impl Draft<'_> {
    /// Whether an override policy that went into the stored Work is missing from this one.
    pub(crate) fn drops_an_override(&self) -> bool {
        let Some(stored) = self.stored.as_ref().filter(|it| it.metadata != self.work.metadata)
        else {
            return false;
        };
        let kept = render::overridden_by(&self.work);
        render::overridden_by(stored).iter().any(|policy| !kept.contains(policy))
    }

    /// Leaves the stored copy as it is, under the binding's present switches.
    pub(crate) async fn keep(mut self, hub: &Hub, binding: &Binding) -> Result<(), Error> {
        let Some(stored) = &self.stored else { return Ok(()) };
        self.work.clone_from(stored);
        render::steer(&mut self.work, binding);
        self.store(hub).await
    }

    pub(crate) async fn store(&self, hub: &Hub) -> Result<(), Error> {
        let key = ObjectKey::of(&self.work.metadata);
        let versions = || self.stored.as_deref().into_iter().chain([&self.work]);
        if !versions().flat_map(|work| &work.spec.workload.manifests).any(secrecy::is_secret) {
            return self.write(hub, &self.work).await;
        }
        let _lock = hub.contents.lock(&key).await;
        self.write(hub, &secrets::storable(hub, self.work.clone()).await?).await
    }

    async fn write(&self, hub: &Hub, work: &Work) -> Result<(), Error> {
        let written = match self.stored.as_deref() {
            Some(old) => hub.works.update(&old.metadata, (old, work)).await.map(drop),
            None => hub.works.create(meta::namespace(&work.metadata), work).await.map(drop),
        };
        let versions = self.stored.as_deref().into_iter().chain([&self.work]);
        written.map_err(|error| redact_work(error, versions))
    }
}
