//! Why a binding needs placing.

use std::collections::BTreeSet;

use evenkeel_api::keys::annotation;
use evenkeel_api::{AffinityTerm, Binding, Cluster, Placement};

use crate::binding::history::History;
use crate::binding::shape::{is_divided, total};
use crate::object::meta;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    /// By a rebalancer, or through `spec.rescheduleTriggeredAt`.
    Asked,
    RulesChanged,
    HolderRemoved,
    Evicted,
    /// A holder has no room for its share.
    Cramped,
    /// After a rebalance that found no place.
    Retry,
    Scaled,
    /// Nothing has happened, but whole copies are placed on every pass, so that they follow the
    /// clusters that fit.
    Routine,
}

impl Trigger {
    /// Whether the placement is meant to move the workload, as opposed to only changing its size or
    /// being routine.
    pub(super) fn is_explicit(self) -> bool {
        !matches!(self, Self::Scaled | Self::Routine)
    }
}

pub(super) fn cause(
    binding: &Binding,
    history: &History,
    clusters: &[&Cluster],
    shunned: &BTreeSet<&str>,
) -> Option<Trigger> {
    let spec = &binding.spec;
    let trigger = spec.reschedule_triggered_at.as_ref().map(|time| time.0);
    let is_member = |name: &str| {
        let mut clusters = clusters.iter().map(|cluster| &cluster.metadata);
        clusters.any(|cluster| meta::name(cluster) == name && !meta::is_terminating(cluster))
    };
    let expected = history.live_total.map_or(spec.replicas.into(), |total| total.placed);

    if trigger > history.trigger && trigger >= history.at {
        Some(Trigger::Asked)
    } else if rules_changed(binding, history.term.as_deref()) {
        Some(Trigger::RulesChanged)
    } else if spec.clusters.iter().any(|holder| !is_member(&holder.name)) {
        Some(Trigger::HolderRemoved)
    } else if spec.clusters.iter().any(|holder| shunned.contains(holder.name.as_str())) {
        Some(Trigger::Evicted)
    } else if history.retry {
        Some(Trigger::Retry)
    } else if !is_divided(spec) || !spec.is_workload() {
        Some(Trigger::Routine)
    } else {
        (total(&spec.clusters) != expected).then_some(Trigger::Scaled)
    }
}

/// Edits to `clusterAffinities` groups other than the one in use do not count.
fn rules_changed(binding: &Binding, term: Option<&str>) -> bool {
    let applied = meta::annotation(&binding.metadata, annotation::APPLIED_PLACEMENT);
    let applied = applied.and_then(|text| serde_json::from_str::<Placement>(text).ok());
    let in_force = |mut placement: Placement| {
        let in_use = |group: &AffinityTerm| Some(group.affinity_name.as_str()) == term;
        if placement.cluster_affinities.iter().any(in_use) {
            placement.cluster_affinities.retain(in_use);
        }
        placement
    };
    applied.map(in_force) != Some(in_force(binding.spec.placement.clone().unwrap_or_default()))
}
