//! Refuses to delete the hub's own objects where the loss could not be repaired.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Kind, ObjectMeta, crd, names};
use serde_json::Value;

use super::{Denial, decode};
use crate::object::{manifest, meta};
use crate::work::removal::RemovalOrder;

/// The hub's own objects whose deletion is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bookkeeping {
    Definition,
    ExecutionNamespace,
    PulledWork,
}

impl Bookkeeping {
    pub const ALL: [Self; 3] = [Self::Definition, Self::ExecutionNamespace, Self::PulledWork];

    pub fn depends_on_clusters(self) -> bool {
        self != Self::PulledWork
    }

    /// Judges the deletion of `object`, given the registered `clusters`.
    pub fn validate_deletion(self, object: &Value, clusters: &[ObjectMeta]) -> Result<(), Denial> {
        let metadata: ObjectMeta = decode(manifest::at(object, &["metadata"]))?;
        let name = meta::name(&metadata);
        let refusal = match self {
            // A deletion that is already under way was checked when it began.
            _ if meta::is_terminating(&metadata) => None,
            Self::Definition => clusters
                .first()
                .filter(|_| Kind::ALL.into_iter().any(|kind| crd::name(kind) == name))
                .map(|cluster| Denial::MembersRemain(meta::name(cluster).into())),
            Self::ExecutionNamespace => (clusters.iter())
                .filter(|cluster| !meta::is_terminating(cluster))
                .map(meta::name)
                .find(|cluster| names::cluster_of(name) == Some(cluster))
                .map(|cluster| Denial::HoldsWorks(cluster.into())),
            Self::PulledWork => {
                let is_pulled = meta::annotation(&metadata, annotation::PULLED).is_some()
                    && names::cluster_of(meta::namespace(&metadata)).is_some();
                let is_meant = matches!(
                    RemovalOrder::on(&metadata),
                    Some(RemovalOrder::Deleted | RemovalOrder::Unplaced)
                ) || manifest::at(object, &["spec", "preserveResourcesOnDeletion"])
                    == true;
                (is_pulled && !is_meant).then_some(Denial::AgentWouldDelete)
            }
        };
        refusal.map_or(Ok(()), Err)
    }
}
