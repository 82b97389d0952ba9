//! How many replicas a workload should have, by its load or by the clock.
//!
//! For a FederatedHPA, each member of the workload's `footprint` sums its pods up as a `load`. The
//! sums give a `proposal` for each `metric`, `pacing` says how far the highest is followed now, and
//! `review` does that in order. A CronFederatedHPA is in `cron`.

pub mod cron;
mod footprint;
mod load;
mod metric;
mod pacing;
mod pod;
mod proposal;
mod report;
mod review;
#[cfg(test)]
mod tests;

use std::time::Duration;

use evenkeel_api::{FederatedHpa, NamespacedReference};

pub use self::footprint::{Footprint, Host};
pub use self::load::{Load, LoadQuery, Reading, Sample, Tally};
pub use self::metric::Source;
pub(crate) use self::metric::{Aggregation, Metric, default_metric};
pub use self::pacing::ScaleHistory;
pub(crate) use self::pacing::{Direction, LONGEST_PERIOD_SECONDS};
pub use self::pod::{Pod, PodUsage, Warmup};
pub use self::report::{Report, Rescale};
pub use self::review::Review;
use crate::object::manifest::{self, Identity};
use crate::object::meta;

/// What an operator can choose about every FederatedHPA.
#[derive(Clone, Copy, Debug)]
pub struct ScaleSettings {
    pub period: Duration,
    /// How far a metric may be from its target with no change, as a fraction of the target.
    pub tolerance: f64,
    pub downscale_stabilization: Duration,
    pub warmup: Warmup,
}

/// The autoscaler that sets a workload's count: the oldest of those in its namespace that target it.
/// So a second one that is added by mistake leaves the first at work.
pub fn owner<'a>(
    autoscalers: impl IntoIterator<Item = &'a FederatedHpa>,
    workload: &NamespacedReference,
) -> Option<&'a FederatedHpa> {
    let scales_it = |it: &&FederatedHpa| {
        is_same(&it.spec.scale_target_ref, workload) && !meta::is_terminating(&it.metadata)
    };
    let seniority = |it: &&'a FederatedHpa| {
        (it.metadata.creation_timestamp.as_ref().map(|time| time.0), meta::name(&it.metadata))
    };
    autoscalers.into_iter().filter(scales_it).min_by_key(seniority)
}

/// The one that sets this object's count.
pub(crate) fn owner_of<'a>(
    autoscalers: impl IntoIterator<Item = &'a FederatedHpa>,
    workload: Identity,
) -> Option<&'a FederatedHpa> {
    let [api_version, kind, name] =
        [workload.api_version, workload.kind, workload.name].map(String::from);
    owner(autoscalers, &NamespacedReference { api_version, kind, name })
}

/// What `explain` says of a workload that one of these autoscalers targets.
pub fn remark(autoscalers: &[FederatedHpa], workload: Identity) -> Option<String> {
    let FederatedHpa { metadata, spec, status } = owner_of(autoscalers, workload)?;
    let (name, least, most) =
        (meta::name(metadata), spec.min_replicas.unwrap_or(1), spec.max_replicas);
    let mut remark = format!("The FederatedHPA {name} sets the count, from {least} to {most}.");
    remark.extend(report::trouble(status).map(|trouble| format!(" {trouble}")));
    Some(remark)
}

/// An object is the same in every version of its API.
fn is_same(one: &NamespacedReference, other: &NamespacedReference) -> bool {
    (&one.kind, &one.name) == (&other.kind, &other.name)
        && manifest::group(&one.api_version) == manifest::group(&other.api_version)
}
