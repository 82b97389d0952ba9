//! The kinds whose controllers replace pods after an edit: what makes them do so, how many pods they
//! may take down meanwhile, and how far they have come.

use evenkeel_api::Budget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use serde_json::Value;

use super::{PodReport, number};
use crate::object::manifest::{self, at, group};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rolling {
    Deployment,
    StatefulSet,
    DaemonSet,
}

/// One copy's pods, by whether they are of its present spec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PodCounts {
    pub(crate) desired: i64,
    pub(crate) available: i64,
    pub(crate) updated: i64,
    /// Old pods that its controller has yet to replace. Those that it never will are not counted.
    pub(crate) outdated: i64,
    /// Those are surely of another revision. A pod that is evicted, or a node that is new, may look
    /// outdated too.
    pub(crate) is_mid_rollout: bool,
}

impl Rolling {
    pub fn named(api_version: &str, kind: &str) -> Option<Self> {
        match (group(api_version), kind) {
            ("apps", "Deployment") => Some(Self::Deployment),
            ("apps", "StatefulSet") => Some(Self::StatefulSet),
            ("apps", "DaemonSet") => Some(Self::DaemonSet),
            _ => None,
        }
    }

    /// The parts of a spec whose change replaces pods. A lower partition does, and so does leaving
    /// `OnDelete`.
    pub(crate) fn triggers(spec: &Value) -> [&Value; 3] {
        [&spec["template"], &spec["updateStrategy"], &spec["ordinals"]]
    }

    /// Whether a copy that goes from one spec to the other replaces its pods.
    pub(crate) fn restarts(from: &Value, to: &Value) -> bool {
        !Self::triggers(from)
            .into_iter()
            .zip(Self::triggers(to))
            .all(|(a, b)| crate::object::manifest::are_alike(a, b))
    }

    /// How many of `size` replicas the spec's controller may take down at once, rounded as it rounds.
    pub(crate) fn dip(self, spec: &Value, size: i64) -> i64 {
        match self.strategy(spec)["type"].as_str() {
            Some("Recreate") => size,
            Some("OnDelete") => 0,
            _ => self.max_unavailable(spec, size).min(size - partition(spec)).max(0),
        }
    }

    /// The spec's budget for a workload of `total` replicas. `Recreate` states none.
    pub(crate) fn budget(self, spec: &Value, total: i64) -> i64 {
        if self.strategy(spec)["type"] == "Recreate" {
            0
        } else {
            self.max_unavailable(spec, total)
        }
    }

    /// Reads a report on a copy that has `spec`.
    pub(crate) fn pods(self, spec: &Value, reported: &Value) -> PodCounts {
        let report = PodReport::read(reported);
        let [desired, present, available, updated] = match self {
            Self::Deployment | Self::StatefulSet => [
                report.spec_replicas,
                report.replicas,
                report.available_replicas,
                report.updated_replicas,
            ],
            Self::DaemonSet => [
                report.desired_number_scheduled,
                report.desired_number_scheduled,
                report.number_available,
                report.updated_number_scheduled,
            ],
        }
        .map(|count| i64::from(count.count()));
        let due = match self {
            _ if self.strategy(spec)["type"] == "OnDelete" => 0,
            // Its status also counts the pods that a shrink is ending.
            Self::StatefulSet => present.min(desired) - partition(spec),
            Self::Deployment | Self::DaemonSet => present,
        };
        let outdated = (due - updated).max(0);
        let is_sure = match self {
            Self::Deployment => true,
            Self::StatefulSet => reported["currentRevision"] != reported["updateRevision"],
            Self::DaemonSet => number(reported, "currentNumberScheduled") > updated,
        };
        PodCounts { desired, available, updated, outdated, is_mid_rollout: outdated > 0 && is_sure }
    }

    /// Rewrites the report on a copy that has an earlier revision than the hub's. Its own controller
    /// calls its pods updated, and the template's status must not.
    pub(crate) fn mark_behind(self, reported: &mut Value) {
        for field in ["updatedReplicas", "updatedNumberScheduled", "deadlineExceeded"] {
            manifest::remove(reported, &[field]);
        }
        if self == Self::StatefulSet {
            manifest::set(reported, &["updateRevision"], "pending".into());
        }
    }

    fn strategy(self, spec: &Value) -> &Value {
        &spec[if self == Self::Deployment { "strategy" } else { "updateStrategy" }]
    }

    fn max_unavailable(self, spec: &Value, size: i64) -> i64 {
        let stated = |field| {
            let value =
                IntOrString::deserialize(at(self.strategy(spec), &["rollingUpdate", field]));
            Budget::try_from(&value.ok()?).ok()
        };
        let [unavailable, surge] = ["maxUnavailable", "maxSurge"].map(stated);
        let quarter = Budget::Percent(25);
        let (unavailable, surge) = match self {
            Self::Deployment => {
                (unavailable.unwrap_or(quarter).resolve_down(size), surge.or(Some(quarter)))
            }
            Self::StatefulSet => (unavailable.map_or(1, |it| it.resolve_down(size)), None),
            Self::DaemonSet => (unavailable.map_or(1, |it| it.resolve_up(size)), surge),
        };
        // With no surge either, a rollout could never start.
        if surge.is_none_or(Budget::is_zero) { unavailable.max(1) } else { unavailable }
    }
}

fn partition(spec: &Value) -> i64 {
    number(at(spec, &["updateStrategy", "rollingUpdate"]), "partition").max(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Rolling::{DaemonSet, Deployment, StatefulSet};
    use super::*;

    fn spec(strategy: Value) -> Value {
        json!({"strategy": strategy, "updateStrategy": strategy})
    }

    #[test]
    fn a_dip_is_what_the_kinds_controller_would_allow() {
        let rolling = |fields| json!({"rollingUpdate": fields});
        for (kind, strategy, size, dip) in [
            (Deployment, json!({}), 3, 0),
            (Deployment, json!({}), 9, 2),
            (Deployment, rolling(json!({"maxUnavailable": 5})), 2, 2),
            (Deployment, rolling(json!({"maxUnavailable": "10%", "maxSurge": 0})), 4, 1),
            (Deployment, json!({"type": "Recreate"}), 4, 4),
            (StatefulSet, json!({}), 4, 1),
            (StatefulSet, json!({}), 0, 0),
            (StatefulSet, rolling(json!({"maxUnavailable": "10%"})), 4, 1),
            (StatefulSet, rolling(json!({"partition": 4})), 4, 0),
            (StatefulSet, json!({"type": "OnDelete"}), 4, 0),
            (DaemonSet, rolling(json!({"maxUnavailable": "10%"})), 11, 2),
            (DaemonSet, rolling(json!({"maxUnavailable": 0, "maxSurge": 1})), 11, 0),
        ] {
            assert_eq!(kind.dip(&spec(strategy.clone()), size), dip, "{kind:?} {strategy} {size}");
        }
    }

    #[test]
    fn an_eviction_or_a_new_node_is_no_rollout() {
        let set = |update| json!({"specReplicas": 2, "replicas": 2, "updatedReplicas": 1, "currentRevision": "a", "updateRevision": update});
        let agent = |current| json!({"desiredNumberScheduled": 3, "currentNumberScheduled": current, "updatedNumberScheduled": 2});
        for (kind, report, wanted) in [
            (StatefulSet, set("a"), false),
            (StatefulSet, set("b"), true),
            (DaemonSet, agent(2), false),
            (DaemonSet, agent(3), true),
        ] {
            assert_eq!(kind.pods(&json!({}), &report).is_mid_rollout, wanted, "{report}");
        }
    }

    #[test]
    fn only_pods_that_will_be_replaced_are_outdated() {
        let report = json!({"specReplicas": 4, "replicas": 5, "updatedReplicas": 1});
        for (kind, strategy, outdated) in [
            (Deployment, json!({}), 4),
            (StatefulSet, json!({}), 3),
            (StatefulSet, json!({"rollingUpdate": {"partition": 3}}), 0),
            (StatefulSet, json!({"type": "OnDelete"}), 0),
        ] {
            assert_eq!(kind.pods(&spec(strategy), &report).outdated, outdated);
        }
    }
}
