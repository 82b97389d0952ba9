//! What a copy's pods say, where its status may lag or mislead.
//!
//! A StatefulSet counts a terminating pod as available until it ends. A Deployment repeats what its
//! ReplicaSets last said, while they may be deleting pods for a size that it no longer has.

use std::collections::BTreeSet;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::interpret::family::{Family, Pod, uid};
use crate::interpret::kinds::{self, Source};
use crate::interpret::rules::is_behind;
use crate::object::manifest::{self, Identity, at, group};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// What a look at a copy's pods corrects in its status. The default corrects nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Census {
    /// The most replicas that are available, whatever the status says.
    pub(crate) ceiling: Option<CountWithReason>,
    /// A controller has yet to act on its latest size, and may still act on an earlier one.
    pub(crate) is_behind: bool,
    /// The pods that it has no use for, and that have not ended.
    pub(crate) surplus: Option<CountWithReason>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CountWithReason {
    pub(crate) count: i32,
    pub(crate) why: String,
}

/// One controller, and the pods that it owns itself, by name.
struct Brood<'a> {
    controller: &'a Value,
    pods: Vec<&'a Pod>,
}

impl Census {
    /// Counts a copy's pods. The caller must read the copy first, then its family's controllers,
    /// and their pods last. A controller reports a generation only after it has deleted the pods of
    /// earlier ones, so in that order no deletion that the status implies can be missed.
    pub fn of_pods(copy: &Value, family: &Family, move_began: Timestamp, now: Timestamp) -> Self {
        let controllers = || [copy].into_iter().chain(family.controllers());
        let broods: Vec<_> = controllers().map(|it| Brood::of(it, family)).collect();
        let serving = broods.iter().map(|brood| brood.serving(now)).fold(0, i32::saturating_add);
        let ending = broods.iter().flat_map(|brood| &brood.pods).find(|pod| pod.is_deleted());
        let why = ending.map_or_else(
            || "its status counts pods that are not ready".into(),
            |pod| format!("its status counts Pod {}, which is terminating", pod.name()),
        );
        let surplus = broods.iter().filter_map(|brood| brood.surplus(move_began));
        Self {
            ceiling: ceiling(copy, serving, ending.is_some())
                .map(|count| CountWithReason { count, why }),
            is_behind: controllers().any(|it| !is_deleted(it) && is_behind(it)),
            surplus: surplus
                .reduce(|all, it| CountWithReason { count: all.count + it.count, ..all }),
        }
    }

    /// Of a copy whose pods could not be read, and which counts for nothing until they can.
    pub fn unknown() -> Self {
        Self { is_behind: true, ..Self::default() }
    }

    /// A pending claim is as far as it can get if its class binds it only once a pod uses it.
    pub fn of_claim(claim: &Value, class: Option<&Value>) -> Self {
        let awaits_consumer = class
            .is_some_and(|it| it["volumeBindingMode"] == "WaitForFirstConsumer")
            && at(claim, &["metadata", "annotations", SELECTED_NODE]).is_null();
        let is_stuck = at(claim, &["status", "phase"]) != "Bound" && !awaits_consumer;
        let why = "it is not bound to a volume".into();
        Self { ceiling: is_stuck.then_some(CountWithReason { count: 0, why }), ..Self::default() }
    }
}

/// The most that can be available, in the unit of the kind's own counts: a DaemonSet is 1 as a
/// whole. `None` leaves the status as it is.
fn ceiling(copy: &Value, serving: i32, has_ending_pods: bool) -> Option<i32> {
    let rules = kinds::of(copy);
    match kind(copy) {
        _ if is_deleted(copy) => Some(0),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") => Some(serving),
        ("apps", "DaemonSet") => {
            let nodes = at(copy, &["status", "desiredNumberScheduled"]).as_i64();
            (Some(serving.into()) < nodes).then_some(0)
        }
        ("batch", "Job") => {
            let wanted = rules.wanted_pods(&rules.reflect(copy)?)?;
            (serving < wanted).then_some(serving)
        }
        _ if rules.is_scalable() && matches!(rules.source(), Source::Bundled { .. }) => {
            Some(serving)
        }
        // Another kind's replicas need not be pods. So its pods limit its count only while some are
        // terminating, which its status may still count as available.
        _ => has_ending_pods.then_some(serving),
    }
}

impl<'a> Brood<'a> {
    fn of(controller: &'a Value, family: &'a Family) -> Self {
        let mut pods: Vec<_> = family.pods_of(uid(controller)).collect();
        pods.sort_by_key(|pod| pod.name());
        Self { controller, pods }
    }

    /// The ready pods that stay once the controller has done what its spec asks.
    fn serving(&self, now: Timestamp) -> i32 {
        let warm_up =
            at(self.controller, &["spec", "minReadySeconds"]).as_i64().filter(|it| *it > 0);
        let is_available = |pod: &Pod| {
            pod.ready_since().is_some_and(|since| {
                warm_up.is_none_or(|it| now.duration_since(since) >= SignedDuration::from_secs(it))
            })
        };
        let staying = self.pods.iter().filter(|pod| !pod.is_deleted() && !self.has_no_slot(pod));
        let serving = count(staying.filter(|pod| is_available(pod)));
        if is_deleted(self.controller) { 0 } else { serving.min(self.size().unwrap_or(i32::MAX)) }
    }

    fn surplus(&self, move_began: Timestamp) -> Option<CountWithReason> {
        let living = || self.pods.iter().filter(|pod| !pod.is_deleted());
        let (kept, ending): (_, Vec<_>) = if self.is_stateful() {
            let spare = self.pods.iter().filter(|pod| self.has_no_slot(pod));
            let (ending, kept): (Vec<&&Pod>, Vec<_>) = spare.partition(|pod| pod.is_deleted());
            (count(kept.iter()), ending)
        } else {
            // A pod that should have ended before the move began, as on a dead node, is not the
            // move's doing, and is not waited for.
            let ending = self.pods.iter().filter(|pod| pod.due_to_end() >= Some(move_began));
            (self.size().map_or(0, |size| (count(living()) - size).max(0)), ending.collect())
        };
        let why = match (ending.first(), self.first_unready_slot()) {
            (Some(pod), _) => format!("Pod {} has yet to end", pod.name()),
            _ if kept == 0 => return None,
            (None, Some(pod)) => format!(
                "{}, and shrinks only once Pod {pod} is ready; mend that one, or delete those",
                keeps_too_many(kept),
            ),
            (None, None) => keeps_too_many(kept),
        };
        Some(CountWithReason { count: kept + count(ending.iter()), why })
    }

    /// The pod that an ordered StatefulSet waits for. It may be unready, terminating or missing.
    fn first_unready_slot(&self) -> Option<String> {
        let set = Some(Identity::of(self.controller).name).filter(|_| self.is_ordered())?;
        let ready = self.pods.iter().filter(|pod| !pod.is_deleted() && pod.ready_since().is_some());
        let ready: BTreeSet<_> = ready.map(|pod| pod.name()).collect();
        let mut names = self.slots().map(|ordinal| format!("{set}-{ordinal}"));
        names.find(|name| !ready.contains(name.as_str()))
    }

    fn slots(&self) -> Range<i64> {
        let first = at(self.controller, &["spec", "ordinals", "start"]).as_i64().unwrap_or(0);
        first..first.saturating_add(self.size().unwrap_or(0).into())
    }

    /// `None` if the spec does not say how many pods it keeps.
    fn size(&self) -> Option<i32> {
        match kind(self.controller) {
            ("apps", "ReplicaSet" | "StatefulSet") | ("", "ReplicationController") => {
                manifest::replicas(self.controller)
            }
            ("batch", "Job") => kinds::of(self.controller).replicas(self.controller),
            _ => None,
        }
    }

    /// Whether a StatefulSet will delete the pod for its ordinal, ready or not.
    fn has_no_slot(&self, pod: &Pod) -> bool {
        let ordinal = pod.name().rsplit('-').next().and_then(|it| it.parse().ok());
        self.is_stateful() && ordinal.is_some_and(|ordinal| !self.slots().contains(&ordinal))
    }

    fn is_stateful(&self) -> bool {
        kind(self.controller) == ("apps", "StatefulSet")
    }

    fn is_ordered(&self) -> bool {
        self.is_stateful() && at(self.controller, &["spec", "podManagementPolicy"]) != "Parallel"
    }
}

pub(crate) fn keeps_too_many(pods: i32) -> String {
    format!("it still has {pods} of the pods that it is to give up")
}

fn kind(object: &Value) -> (&str, &str) {
    let Identity { api_version, kind, .. } = Identity::of(object);
    (group(api_version), kind)
}

fn is_deleted(object: &Value) -> bool {
    !at(object, &["metadata", "deletionTimestamp"]).is_null()
}

fn count(items: impl Iterator) -> i32 {
    items.count().try_into().unwrap_or(i32::MAX)
}

#[cfg(test)]
mod tests;
