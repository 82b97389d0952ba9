//! Which releases have a budget for the whole fleet, and how large it is.

use evenkeel_api::{Binding, Budget, RolloutPolicySpec};
use serde_json::Value;

use crate::binding::shape::is_divided;
use crate::interpret::kinds::Rolling;

/// Whether the clusters take turns even with no RolloutPolicy.
pub(crate) fn is_default_for(binding: &Binding) -> bool {
    let bound = &binding.spec.resource;
    is_divided(&binding.spec)
        && Rolling::named(&bound.api_version, &bound.kind) != Some(Rolling::DaemonSet)
}

/// How many of `total` replicas may be unavailable: the policy's word, or else the workload's.
pub(crate) fn size(
    policy: Option<&RolloutPolicySpec>,
    rolling: Rolling,
    spec: &Value,
    total: i64,
) -> i64 {
    match policy.and_then(|it| it.max_unavailable.as_ref()) {
        Some(stated) => Budget::try_from(stated).map_or(0, |it| it.resolve_down(total)),
        None => rolling.budget(spec, total),
    }
}
