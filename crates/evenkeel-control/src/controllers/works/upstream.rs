//! What one member's executor may know of the hub, and write to it.

use std::sync::Arc;

use evenkeel_api::{Lookup, MetadataOnly, ObjectKey, Work, names};
use evenkeel_core::cluster::Link;
use evenkeel_core::event::Event;
use evenkeel_core::facts::{Briefing, Facts, MemberFacts, MemberView, WorkSummary};
use evenkeel_core::interpret::rules::Rules;
use evenkeel_core::object::meta;
use evenkeel_member::hub::{Duty, HubWorks, Upstream};
use evenkeel_runtime::{Client, Error, Remote};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use crate::controllers::Handles;

pub(super) struct MemberUpstream {
    handles: Arc<Handles>,
    cluster: String,
}

impl MemberUpstream {
    pub(super) fn new(handles: Arc<Handles>, cluster: &str) -> Self {
        Self { handles, cluster: cluster.into() }
    }
}

impl MemberFacts for MemberUpstream {
    fn member(&self) -> MemberView {
        self.handles.index.member(&self.cluster)
    }

    fn rules(&self, object: &Value) -> Rules {
        self.handles.index.rules(object)
    }

    fn marks_autoscaled(&self) -> bool {
        self.handles.index.settings().controllers.marker
    }

    fn work(&self, name: &str) -> Option<Work> {
        self.handles
            .index
            .work(&ObjectKey::new(&names::execution_namespace(&self.cluster), name))
            .found()
    }

    fn find_work(
        &self,
        is_wanted: &mut dyn FnMut(&ObjectKey, &WorkSummary) -> bool,
    ) -> Option<(ObjectKey, Arc<WorkSummary>)> {
        self.handles.index.find_work(&self.cluster, is_wanted)
    }

    fn briefing(&self, work: &Work) -> Briefing {
        Briefing::of(&self.handles.index, &self.cluster, work)
    }

    fn is_orphan(&self, work: &WorkSummary) -> bool {
        work.binding.as_ref().is_some_and(|key| !self.handles.index.may_have_binding(key))
    }
}

impl Upstream for MemberUpstream {
    fn duty(&self) -> Duty {
        match self.member().link() {
            _ if !self.handles.role.leads() => Duty::Standby,
            Some(Link::Agent) => Duty::Oversee,
            _ => Duty::Serve,
        }
    }

    fn connection(&self) -> Option<Client> {
        self.handles.writer.stores.links.push.get(&self.cluster)?.connection()
    }

    fn works(&self) -> HubWorks<'_> {
        self.handles.writer.stores.hub_works()
    }

    fn tell(&self, event: Event) {
        self.handles.writer.tell(event);
    }

    /// The leader wrote the Work itself, and its fence stops it once the hub is out of reach.
    fn confirm<'a>(&'a self, _: &'a Work) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async {
            let handed_on = || Error::Unreachable {
                server: self.cluster.clone(),
                cause: "its agent has taken over".into(),
            };
            (self.member().link() != Some(Link::Agent)).then_some(()).ok_or_else(handed_on)
        })
    }

    fn its_namespace<'a>(&'a self, work: &'a Work) -> BoxFuture<'a, Result<Lookup<()>, Error>> {
        Box::pin(async move {
            let mut owners = work.metadata.owner_references.iter().flatten();
            let Some(owner) = owners.find(|owner| owner.kind == "Namespace") else {
                return Ok(Lookup::Absent);
            };
            let namespaces =
                Remote::cluster_scoped::<Namespace>(&self.handles.writer.stores.client);
            let found: Option<MetadataOnly> =
                namespaces.read(&ObjectKey::cluster_scoped(&owner.name)).await?;
            let stays = found.is_some_and(|it| {
                meta::uid(&it.metadata) == owner.uid && !meta::is_terminating(&it.metadata)
            });
            Ok(if stays { Lookup::Found(()) } else { Lookup::Absent })
        })
    }
}
