//! Eviction by `NoExecute` taints.

use evenkeel_api::{
    Binding, BindingSpec, Cluster, EvictionTask, ObjectReference, PurgeMode, Taint, TaintEffect,
};
use jiff::{SignedDuration, Timestamp};

use super::{EvictionSettings, TAINTED};
use crate::interpret::kinds;
use crate::object::manifest;
use crate::object::select::tolerates;

/// When the workload must leave the cluster. `None` means never.
pub(super) fn deadline(spec: &BindingSpec, cluster: &Cluster) -> Option<Timestamp> {
    let tolerations = spec.placement.iter().flat_map(|placement| &placement.cluster_tolerations);
    let end_of_tolerance = |taint: &Taint| {
        let Some(toleration) = tolerations.clone().find(|it| tolerates(it, taint)) else {
            return Some(Timestamp::MIN);
        };
        let seconds = SignedDuration::from_secs(toleration.toleration_seconds?.max(0));
        taint.time_added.as_ref()?.0.checked_add(seconds).ok()
    };
    let evicting =
        cluster.spec.taints.iter().filter(|taint| taint.effect == TaintEffect::NoExecute);
    evicting.filter_map(end_of_tolerance).min()
}

/// Whether a workload would be evicted from the cluster at once, and so must not be sent there.
pub(crate) fn has_outstayed(spec: &BindingSpec, cluster: &Cluster, now: Timestamp) -> bool {
    deadline(spec, cluster).is_some_and(|deadline| deadline <= now)
}

pub(super) fn task(binding: &Binding, settings: EvictionSettings) -> EvictionTask {
    let asked = binding.spec.failover.as_ref().and_then(|failover| failover.cluster.as_ref());
    let asked = asked.map_or(settings.purge_mode, |asked| asked.purge_mode);
    // Only what may run pods is purged directly. The old copy of a Secret or a claim may be kept
    // for good, and waiting for it to go would leave the new pods without theirs.
    let ObjectReference { api_version, kind, .. } = &binding.spec.resource;
    let may_run_pods = kinds::runs_pods(api_version, kind) || manifest::is_custom(api_version);
    EvictionTask {
        purge_mode: Some(if may_run_pods { asked } else { PurgeMode::Gracefully }),
        reason: TAINTED.into(),
        producer: "TaintManager".into(),
        ..EvictionTask::default()
    }
}
