//! Which clusters a workload may use at all.

use evenkeel_api::{
    BindingSpec, Cluster, ClusterAffinity, OverflowAffinity, Placement, SpreadField, Taint,
    TaintEffect, condition, keys,
};

use super::{
    Candidate, Dialect, Mode, Rejection, Strategy, Workload, estimate, name_of, static_weight,
};
use crate::cluster::is_ready;
use crate::object::select::{cluster_matches, tolerates};

/// Clusters that are tried together: `clusterAffinity`, or one entry of `clusterAffinities`.
pub(super) struct Group<'a> {
    pub name: Option<&'a str>,
    affinity: Option<&'a ClusterAffinity>,
    overflow: &'a [OverflowAffinity],
}

impl<'a> Group<'a> {
    /// In the order of trial. There is at least one.
    pub(super) fn all(spec: &BindingSpec, placement: &'a Placement) -> Vec<Self> {
        if placement.cluster_affinity.is_some() || placement.cluster_affinities.is_empty() {
            let affinity = placement.cluster_affinity.as_ref();
            return vec![Self { name: None, affinity, overflow: &[] }];
        }
        let runs_pods = spec.counts_pods();
        (placement.cluster_affinities.iter())
            .map(|term| Self {
                name: Some(&term.affinity_name),
                affinity: Some(&term.affinity),
                overflow: if runs_pods { &term.overflow_affinities } else { &[] },
            })
            .collect()
    }

    pub(super) fn overflows(&self) -> bool {
        !self.overflow.is_empty()
    }

    fn tier_of(&self, cluster: &Cluster) -> Option<usize> {
        let Some(affinity) = self.affinity else { return Some(0) };
        std::iter::once(affinity)
            .chain(self.overflow.iter().map(|overflow| &overflow.affinity))
            .position(|affinity| cluster_matches(affinity, cluster))
    }
}

/// The cluster's tier, or the first filter that it fails.
pub(super) fn admit(
    workload: &Workload,
    group: &Group,
    cluster: &Cluster,
) -> Result<usize, Rejection> {
    let name = name_of(cluster);
    let tier = group.tier_of(cluster).ok_or(Rejection::OutsideAffinity)?;
    if cluster.metadata.deletion_timestamp.is_some() {
        return Err(Rejection::Deleting);
    }
    if let Dialect::Safeguarded(safeguards) = workload.rules
        && let Some(why) = safeguards.barred.get(name)
    {
        return Err(why.clone());
    }
    if workload.spec.graceful_eviction_tasks.iter().any(|task| task.from_cluster == name) {
        return Err(Rejection::Evicting);
    }
    if let Some(field) = missing_field(workload.placement, cluster) {
        return Err(Rejection::MissingField(field));
    }
    // A taint or a failed discovery must not take away a copy that is already there.
    if workload.holders.contains_key(name) {
        return Ok(tier);
    }
    if let Some(tainted) = untolerated_taint(workload.placement, cluster) {
        return Err(tainted);
    }
    if workload.is_safeguarded() && awaits_health_taint(workload.placement, cluster) {
        return Err(Rejection::NotReady);
    }
    if !serves(cluster, workload.spec) {
        return Err(Rejection::ApiMissing);
    }
    Ok(tier)
}

/// Why a cluster that holds the workload may take no more of its replicas.
pub(super) fn freeze(workload: &Workload, cluster: &Cluster) -> Option<Rejection> {
    if !workload.is_safeguarded() || workload.replicas == 0 {
        return None;
    }
    untolerated_taint(workload.placement, cluster)
        .or_else(|| (!is_ready(cluster)).then_some(Rejection::NotReady))
}

/// Static weights take no account of room, but a cluster where the pods can never run gets none
/// while another can take them.
pub(super) fn pass_over_unsuited(
    workload: &Workload,
    admitted: &mut [Result<Candidate, Rejection>],
) {
    let is_unsuited = |it: &Candidate| estimate::is_unsuited(workload, it.cluster);
    let is_in_doubt = |it: &Candidate| it.estimate.free == 0 && is_unsuited(it);
    if workload.strategy != Strategy::StaticWeight
        || workload.is_job()
        || !admitted.iter().flatten().any(is_in_doubt)
    {
        return;
    }
    let has_weight = |it: &Candidate| static_weight(workload.placement, it.cluster).is_some();
    let are_equal = !admitted.iter().flatten().any(has_weight);
    let can_take =
        |it: &Candidate| it.frozen.is_none() && (are_equal || has_weight(it)) && !is_in_doubt(it);
    if !admitted.iter().flatten().any(can_take) {
        return;
    }
    for entry in admitted {
        match entry {
            Ok(it) if !is_in_doubt(it) => {}
            Ok(it) if it.held() > 0 && workload.mode == Mode::Steady => {
                it.frozen.get_or_insert(Rejection::NoSuitableNode);
            }
            Ok(_) => *entry = Err(Rejection::NoSuitableNode),
            Err(_) => {}
        }
    }
}

fn is_tolerated(placement: &Placement, taint: &Taint) -> bool {
    placement.cluster_tolerations.iter().any(|toleration| tolerates(toleration, taint))
}

fn untolerated_taint(placement: &Placement, cluster: &Cluster) -> Option<Rejection> {
    (cluster.spec.taints.iter())
        .find(|taint| {
            taint.effect != TaintEffect::PreferNoSchedule && !is_tolerated(placement, taint)
        })
        .map(|taint| Rejection::Tainted { key: taint.key.clone(), effect: taint.effect })
}

/// A cluster's health is written before the taint that follows from it. This covers the gap.
fn awaits_health_taint(placement: &Placement, cluster: &Cluster) -> bool {
    let ready = condition::find(&cluster.status.conditions, "Ready");
    let key = match ready.map(|ready| ready.status.as_str()) {
        Some("True") => return false,
        Some("Unknown") => keys::taint::UNREACHABLE,
        _ => keys::taint::NOT_READY,
    };
    let taint = Taint { key: key.into(), effect: TaintEffect::NoSchedule, ..Taint::default() };
    !is_tolerated(placement, &taint)
}

fn missing_field(placement: &Placement, cluster: &Cluster) -> Option<SpreadField> {
    (placement.spread_constraints.iter()).filter_map(|constraint| constraint.spread_by_field).find(
        |field| match field {
            SpreadField::Cluster => false,
            SpreadField::Region => cluster.spec.region.is_empty(),
            SpreadField::Zone => cluster.spec.zones.is_empty(),
            SpreadField::Provider => cluster.spec.provider.is_empty(),
        },
    )
}

fn serves(cluster: &Cluster, spec: &BindingSpec) -> bool {
    (cluster.status.api_enablements.iter())
        .filter(|api| api.group_version == spec.resource.api_version)
        .flat_map(|api| &api.resources)
        .any(|resource| resource.kind == spec.resource.kind)
}
