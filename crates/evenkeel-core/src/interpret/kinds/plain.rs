//! A kind with no rules of its own, judged by the conditions that most controllers write.

use evenkeel_api::Health;
use serde_json::Value;

use super::{Counts, KindRules, Source, condition};
use crate::interpret::rules::{counts_by_scale, is_behind};
use crate::object::manifest::{self, at};

pub(super) struct Plain;

impl KindRules for Plain {
    fn source(&self) -> Source {
        Source::Generic
    }

    fn counts(&self, reflected: &Value) -> Option<Counts> {
        counts_by_scale(reflected)
    }

    fn health(&self, object: &Value) -> Health {
        match readiness(&object["status"]) {
            None if is_plainly_down(object) => Health::Unhealthy,
            None => Health::Healthy,
            Some(true) if is_behind(object) => Health::Unknown,
            Some(true) => Health::Healthy,
            Some(false) => Health::Unhealthy,
        }
    }
}

/// For a status with no `Ready` or `Available` condition: whether its phase, or its count of ready
/// replicas, shows that it is down.
fn is_plainly_down(object: &Value) -> bool {
    let status = |field| at(object, &["status", field]);
    // A ReplicationController leaves the count out when it is zero.
    let ready = status("readyReplicas").as_i64();
    let ready = ready.or((object["kind"] == "ReplicationController").then_some(0));
    ["Pending", "Failed", "Error"].iter().any(|phase| status("phase") == phase)
        || ready.zip(manifest::replicas(object)).is_some_and(|(ready, size)| ready < size.into())
}

/// What the `Ready` condition says, or else the `Available` one.
pub(crate) fn readiness(status: &Value) -> Option<bool> {
    let verdict = |kind| condition(status, kind)["status"].as_str();
    verdict("Ready").or_else(|| verdict("Available")).map(|verdict| verdict == "True")
}

/// Whether a new copy's controller has yet to say what the old copy's has.
pub(crate) fn lacks_status(new: Option<&Value>, old: &Value) -> bool {
    let is_written = |status: &Value| status.as_object().is_some_and(|fields| !fields.is_empty());
    is_written(old) && !new.is_some_and(is_written)
        || readiness(old).is_some() && new.and_then(readiness).is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_phase_or_a_count_tells_where_no_condition_does() {
        let ready = json!([{"type": "Ready", "status": "True"}]);
        for (kind, status, wanted) in [
            ("Database", json!({"phase": "Running"}), Health::Healthy),
            ("Database", json!({"phase": "Failed"}), Health::Unhealthy),
            ("Database", json!({"phase": "Pending", "conditions": ready}), Health::Healthy),
            ("Database", json!({"readyReplicas": 1}), Health::Unhealthy),
            ("Database", json!({"readyReplicas": 2}), Health::Healthy),
            ("ReplicationController", json!({"replicas": 2}), Health::Unhealthy),
        ] {
            let object = json!({"kind": kind, "spec": {"replicas": 2}, "status": status});
            assert_eq!(Plain.health(&object), wanted, "{object}");
        }
    }
}
