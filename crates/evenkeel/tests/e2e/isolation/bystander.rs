//! A tenant that has nothing to do with the trouble.

use serde_json::json;

use super::{new_namespace, send_all};
use crate::harness::{Cluster, Fleet, WEB, deployment, eventually, eventually_eq};

/// It has one Deployment in member1.
pub(super) struct Bystander {
    hub: Cluster,
    member: Cluster,
}

impl Bystander {
    /// In the fleet's own namespace.
    pub(super) fn of(fleet: &Fleet) -> Self {
        Self::start(fleet.hub.clone(), fleet.member(1).clone())
    }

    /// In another namespace of a private lab.
    pub(super) fn beside(fleet: &Fleet) -> Self {
        Self::start(new_namespace(fleet, "bystander"), fleet.member(1).within("bystander"))
    }

    fn start(hub: Cluster, member: Cluster) -> Self {
        hub.apply(send_all("Deployment", &[1]));
        hub.apply(deployment("web", 1));
        eventually("the bystander's copy", || member.has(WEB));
        Self { hub, member }
    }

    /// Makes an edit, and waits until the member has it.
    #[track_caller]
    pub(super) fn edit(&self) {
        let edits = |cluster: &Cluster| cluster.get(WEB)["spec"]["minReadySeconds"].as_u64();
        let next = edits(&self.hub).unwrap_or(0) + 1;
        self.hub.patch(WEB, json!({"spec": {"minReadySeconds": next}}));
        eventually_eq("the bystander's edit", Some(next), || edits(&self.member));
    }
}
