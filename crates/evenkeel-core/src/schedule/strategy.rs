//! How a placement divides replicas.

use evenkeel_api::{Cluster, DivisionPreference, Placement, SchedulingType, StaticWeight};

use crate::object::select::cluster_matches;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Strategy {
    #[error("a whole copy in each chosen cluster")]
    Duplicated,
    #[error("divided by static weights")]
    StaticWeight,
    #[error("divided by each cluster's room")]
    DynamicWeight,
    #[error("packed into as few clusters as have room")]
    Aggregated,
}

impl Strategy {
    pub(crate) fn of(placement: &Placement) -> Self {
        let divided = (placement.replica_scheduling.as_ref())
            .filter(|scheduling| scheduling.replica_scheduling_type == SchedulingType::Divided);
        let Some(divided) = divided else { return Self::Duplicated };
        match (divided.replica_division_preference, &divided.weight_preference) {
            (Some(DivisionPreference::Aggregated), _) => Self::Aggregated,
            (_, Some(weights)) if weights.dynamic_weight.is_some() => Self::DynamicWeight,
            _ => Self::StaticWeight,
        }
    }

    /// Whether the shares depend on the clusters' free room.
    pub(crate) fn follows_capacity(self) -> bool {
        matches!(self, Self::DynamicWeight | Self::Aggregated)
    }
}

/// `None` when the policy has no `weightPreference`.
pub(super) fn static_weights(placement: &Placement) -> Option<&[StaticWeight]> {
    Some(&placement.replica_scheduling.as_ref()?.weight_preference.as_ref()?.static_weight_list)
}

/// The greatest weight that the policy gives the cluster.
pub(crate) fn static_weight(placement: &Placement, cluster: &Cluster) -> Option<i64> {
    (static_weights(placement)?.iter())
        .filter(|entry| entry.weight > 0 && cluster_matches(&entry.target_cluster, cluster))
        .map(|entry| entry.weight)
        .max()
}
