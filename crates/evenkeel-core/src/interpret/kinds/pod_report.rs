//! The report on one copy of a kind that counts pods, as a type.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::object::manifest;

/// What a member says of its copy of a Deployment, StatefulSet, ReplicaSet, DaemonSet or Job.
///
/// It is stored as JSON in a Work's `manifestStatuses[].status`, and from there in the binding's
/// `aggregatedStatus`. Moves decide from it how many replicas may be taken away.
///
/// Karmada's agent, an older release or a customization's script may have written that JSON. So any
/// field may be missing or of the wrong type, which spoils no other field, and there may be fields
/// that are not named here. Reading borrows from the JSON, and allocates nothing if it is well formed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodReport<'a> {
    /// The `metadata.generation` of the copy in the member.
    pub(crate) generation: Number,
    /// The generation of the copy that the member's controller has acted on.
    pub(crate) observed_generation: Number,
    /// The generation of the hub's template that the copy was made from. An agent echoes a stamp
    /// here instead, which [`crate::work::pull`] turns back into a generation.
    #[serde(rename = "resourceTemplateGeneration")]
    pub(crate) template_generation: Number,

    // Kubernetes' own counters, as in the copy's status.
    pub(crate) replicas: Number,
    pub(crate) updated_replicas: Number,
    pub(crate) ready_replicas: Number,
    pub(crate) available_replicas: Number,
    pub(crate) unavailable_replicas: Number,
    pub(crate) fully_labeled_replicas: Number,
    pub(crate) desired_number_scheduled: Number,
    pub(crate) updated_number_scheduled: Number,
    pub(crate) number_available: Number,
    pub(crate) active: Number,
    pub(crate) ready: Number,
    pub(crate) succeeded: Number,

    // The rest is Evenkeel's addition. Karmada's agent reports none of it.
    /// The copy's `spec.replicas`, or a Job's `parallelism`. Unlike `replicas`, it leaves out a
    /// rollout's extra pods.
    pub(crate) spec_replicas: Number,
    /// The pods that a Job has a use for now: fewer than its size near its end, none if suspended.
    pub(crate) wanted_pods: Number,
    /// A Job's part of the template's completions.
    pub(crate) dealt_completions: Number,
    /// The last order to resize that the member has carried out, exactly as the copy spells it.
    #[serde(borrow, deserialize_with = "lenient")]
    pub(crate) resized: Option<&'a str>,
    /// The member's controller has been refused a pod, as by a quota.
    #[serde(deserialize_with = "lenient")]
    pub(crate) pods_refused: Option<bool>,
    /// A Deployment's `Available` condition holds.
    #[serde(deserialize_with = "lenient")]
    pub(crate) minimum_available: Option<bool>,
    /// A Deployment's rollout has passed its `progressDeadlineSeconds`.
    #[serde(deserialize_with = "lenient")]
    pub(crate) deadline_exceeded: Option<bool>,
}

impl<'a> PodReport<'a> {
    /// Anything but a JSON object reads as a report with no fields.
    pub(crate) fn read(stored: &'a Value) -> Self {
        // serde would fill the fields from an array by position.
        if !stored.is_object() {
            return Self::default();
        }
        Self::deserialize(stored).unwrap_or_default()
    }

    /// Writes the fields that are set, and leaves every other field of `stored` as it is.
    pub(crate) fn write_onto(&self, stored: &mut Value) {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { return };
        for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            manifest::set(stored, &[&name], value);
        }
    }

    /// Whether the member's controller has acted on the copy's present spec.
    pub(crate) fn is_observed(&self) -> bool {
        self.observed_generation.or_zero() >= self.generation.or_zero().max(1)
    }

    /// Whether some pods are of an earlier revision than the copy's spec.
    pub(crate) fn has_old_pods(&self) -> bool {
        self.updated_replicas.or_zero() < self.replicas.or_zero()
    }
}

/// Whether a report says that the member's controller has been refused a pod.
pub(crate) fn are_pods_refused(stored: &Value) -> bool {
    PodReport::read(stored).pods_refused == Some(true)
}

/// Whether a report says that a Deployment's rollout has passed its deadline.
pub(crate) fn has_timed_out(stored: &Value) -> bool {
    PodReport::read(stored).deadline_exceeded == Some(true)
}

/// A whole number in a report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Number {
    #[default]
    Absent,
    /// The field is there, but holds something else.
    Unreadable,
    Is(i64),
}

impl Number {
    /// Leaves a zero out, as API servers do.
    pub(crate) fn unless_zero(number: i64) -> Self {
        if number == 0 { Self::Absent } else { Self::Is(number) }
    }

    pub(crate) fn is_present(self) -> bool {
        self != Self::Absent
    }

    pub(crate) fn get(self) -> Option<i64> {
        match self {
            Self::Is(number) => Some(number),
            Self::Absent | Self::Unreadable => None,
        }
    }

    pub(crate) fn or_zero(self) -> i64 {
        self.get().unwrap_or(0)
    }

    /// As a number of pods, which Kubernetes keeps in 32 bits and is never negative.
    pub(crate) fn count(self) -> i32 {
        self.or_zero().max(0).try_into().unwrap_or(i32::MAX)
    }
}

impl From<Option<i64>> for Number {
    fn from(number: Option<i64>) -> Self {
        number.map_or(Self::Absent, Self::Is)
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(lenient(deserializer)?.map_or(Self::Unreadable, Self::Is))
    }
}

/// Reads a field of the wrong type as `None`. Going on after the error is sound only because the
/// input is a parsed [`Value`]: a stream of text would be left in the middle of the field.
fn lenient<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(deserializer).ok())
}

#[cfg(test)]
mod tests {
    use evenkeel_api::keys::annotation;
    use serde_json::json;

    use super::*;
    use crate::interpret::kinds;

    #[test]
    fn every_field_keeps_its_stored_name() {
        let stored = json!({
            "generation": 1, "observedGeneration": 2, "resourceTemplateGeneration": 3,
            "replicas": 4, "updatedReplicas": 5, "readyReplicas": 6, "availableReplicas": 7,
            "unavailableReplicas": 8, "fullyLabeledReplicas": 9, "desiredNumberScheduled": 10,
            "updatedNumberScheduled": 11, "numberAvailable": 12, "specReplicas": 0,
            "resized": "4@2025-01-01T00:00:00Z", "podsRefused": true, "minimumAvailable": false,
            "deadlineExceeded": true, "active": 13, "ready": 14, "succeeded": 15, "wantedPods": 16,
            "dealtCompletions": 17,
        });
        assert_eq!(serde_json::to_value(PodReport::read(&stored)).unwrap(), stored);
    }

    #[test]
    fn a_copy_is_reported_without_zeros_but_for_its_size() {
        let copy = json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"generation": 3, "annotations": {annotation::TEMPLATE_GENERATION: "7", annotation::RESIZE: "0@then"}},
            "spec": {"replicas": 0},
            "status": {"observedGeneration": 2, "replicas": 1, "readyReplicas": 0, "conditions": [
                {"type": "Available", "status": "True"},
                {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"},
                {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"},
            ]},
        });
        let wanted = json!({
            "generation": 3, "observedGeneration": 2, "resourceTemplateGeneration": 7, "replicas": 1,
            "specReplicas": 0, "resized": "0@then", "podsRefused": true, "minimumAvailable": true,
            "deadlineExceeded": true,
        });
        assert_eq!(kinds::of(&copy).reflect(&copy), Some(wanted));
        assert_eq!(kinds::of(&copy).reflect(&json!({})), Some(json!({})));
    }

    #[test]
    fn a_field_of_the_wrong_type_spoils_no_other() {
        for odd in [json!(null), json!(1.5), json!(u64::MAX), json!([1]), json!({"a": 1})] {
            let stored = json!({
                "specReplicas": odd, "resized": odd, "podsRefused": odd, "unknown": odd, "replicas": 2,
            });
            let wanted = PodReport {
                spec_replicas: Number::Unreadable,
                replicas: Number::Is(2),
                ..PodReport::default()
            };
            assert_eq!(PodReport::read(&stored), wanted);
            assert_eq!(PodReport::read(&odd), PodReport::default());
        }
        assert_eq!([-1, 3, i64::MAX].map(|it| Number::Is(it).count()), [0, 3, i32::MAX]);
    }

    #[test]
    fn writing_leaves_other_fields_alone() {
        let mut stored = json!({"replicas": 2, "updateRevision": "b", "generation": 1});
        PodReport { generation: Number::Is(0), ..PodReport::default() }.write_onto(&mut stored);
        assert_eq!(stored, json!({"replicas": 2, "updateRevision": "b", "generation": 0}));
    }
}
