//! What is written to a member's object, and what its Work says about it.

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{ManifestStatus, ResourceIdentifier, Work, WorkStatus, condition};
use jiff::Timestamp;
use serde_json::Value;

use crate::holding::APPLIED;
use crate::manifest::{self, Identity, Section};
use crate::{kinds, render};

const DISPATCHING: &str = "Dispatching";
/// The labels and annotations that tie a member's object to the hub.
const MARKS: [&str; 20] = [
    label::MANAGED,
    label::WORK_ID,
    label::BINDING_ID,
    label::CLUSTER_BINDING_ID,
    label::POLICY_ID,
    label::CLUSTER_POLICY_ID,
    annotation::WORK_NAME,
    annotation::WORK_NAMESPACE,
    annotation::BINDING_NAME,
    annotation::BINDING_NAMESPACE,
    annotation::CLUSTER_BINDING_NAME,
    annotation::POLICY_NAME,
    annotation::POLICY_NAMESPACE,
    annotation::CLUSTER_POLICY_NAME,
    annotation::TEMPLATE_UID,
    annotation::TEMPLATE_GENERATION,
    annotation::MANAGED_LABELS,
    annotation::MANAGED_ANNOTATIONS,
    annotation::CONFLICT_RESOLUTION,
    annotation::RESIZE,
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "it already exists and is not managed from the hub; conflictResolution: Overwrite would take it over"
)]
pub struct NotOurs;

/// The object to create from a Work's manifest. A Work written by hand may lack the marks.
pub fn marked(manifest: &Value, work: &Work) -> Value {
    let mut marked = manifest.clone();
    Section::Labels.set(&mut marked, label::MANAGED, "true");
    Section::Annotations.set(&mut marked, annotation::WORK_NAME, crate::meta::name(&work.metadata));
    let namespace = crate::meta::namespace(&work.metadata);
    Section::Annotations.set(&mut marked, annotation::WORK_NAMESPACE, namespace);
    marked
}

/// The object to put in place of `existing`, or `None` if that is already right.
pub fn update(manifest: &Value, existing: &Value) -> Result<Option<Value>, NotOurs> {
    if !is_managed(existing) && !render::overwrites(manifest) {
        return Err(NotOurs);
    }
    let mut desired = manifest.clone();
    for section in Section::BOTH {
        let ours = Section::Annotations.get(existing, section.managed_list()).unwrap_or_default();
        for (key, value) in section.entries(existing) {
            if section.get(manifest, key).is_none() && !ours.split(',').any(|ours| ours == key) {
                section.set(&mut desired, key, value);
            }
        }
    }
    kinds::of(manifest).retain(&mut desired, existing);
    let order = |object| Section::Annotations.get(object, annotation::RESIZE);
    let is_ordered = order(manifest).is_some() && order(manifest) != order(existing);
    if manifest::retains_replicas(manifest) && !is_ordered {
        manifest::copy(existing, &mut desired, &["spec", "replicas"]);
    }
    if essence(&desired) == essence(existing) {
        return Ok(None);
    }
    for field in ["resourceVersion", "finalizers", "ownerReferences"] {
        manifest::copy(existing, &mut desired, &["metadata", field]);
    }
    Ok(Some(desired))
}

/// The part of an object that an update can change.
pub fn essence(object: &Value) -> Value {
    let mut essence = object.clone();
    manifest::prune(&mut essence);
    essence
}

/// Whether deleting the Work named `work` may touch this object.
pub fn belongs_to(object: &Value, work: &str) -> bool {
    let owner = Section::Annotations.get(object, annotation::WORK_NAME);
    is_managed(object) && owner.is_none_or(|owner| owner == work)
}

/// The object, left to the member.
pub fn released(mut object: Value) -> Value {
    for section in Section::BOTH {
        MARKS.iter().for_each(|key| section.remove(&mut object, key));
    }
    object
}

fn is_managed(object: &Value) -> bool {
    Section::Labels.get(object, label::MANAGED) == Some("true")
}

/// What came of sending one manifest.
pub struct Outcome {
    /// The member's object afterwards, if it is known and ours.
    pub object: Option<Value>,
    pub refusal: Option<String>,
}

/// A Work's status after one attempt. The verdict and the reports describe the same generation.
pub fn status(work: &Work, outcomes: &[Outcome], now: Timestamp) -> WorkStatus {
    let mut status = suspension(work, now);
    let attempts = || work.spec.workload.manifests.iter().map(Identity::of).zip(outcomes);
    let refusals = attempts().filter_map(|(Identity { kind, name, .. }, outcome)| {
        Some(format!("{kind} {name}: {}", outcome.refusal.as_ref()?))
    });
    let refusals: Vec<_> = refusals.collect();
    let (reason, message) = if refusals.is_empty() {
        ("AppliedSuccessful", "The member has accepted every manifest.".into())
    } else {
        ("AppliedFailed", refusals.join("; "))
    };
    condition::set(&mut status.conditions, APPLIED, refusals.is_empty(), reason, &message, now);
    for applied in status.conditions.iter_mut().filter(|condition| condition.type_ == APPLIED) {
        applied.observed_generation = work.metadata.generation;
    }
    let report = |(ordinal, (identity, outcome)): (i64, (Identity, &Outcome))| {
        let Some(object) = &outcome.object else {
            let mut earlier = work.status.manifest_statuses.iter();
            return earlier.find(|report| report.identifier.ordinal == ordinal).cloned();
        };
        let rules = kinds::of(object);
        let (status, health) = (rules.reflect(object), Some(rules.health(object)));
        Some(ManifestStatus { identifier: identifier(identity, ordinal), status, health })
    };
    status.manifest_statuses = (0..).zip(attempts()).filter_map(report).collect();
    status
}

/// A Work's status with only its `Dispatching` condition brought up to date.
pub fn suspension(work: &Work, now: Timestamp) -> WorkStatus {
    let mut status = work.status.clone();
    let (flows, reason, message) = match work.spec.suspend_dispatching {
        Some(true) => (false, "SuspendDispatching", "Changes are held back from the member."),
        _ => (true, DISPATCHING, "Changes are sent to the member."),
    };
    condition::set(&mut status.conditions, DISPATCHING, flows, reason, message, now);
    status
}

fn identifier(object: Identity, ordinal: i64) -> ResourceIdentifier {
    let (group, version) = object.api_version.split_once('/').unwrap_or(("", object.api_version));
    ResourceIdentifier {
        ordinal,
        group: group.into(),
        version: version.into(),
        kind: object.kind.into(),
        resource: String::new(),
        namespace: object.namespace.into(),
        name: object.name.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest(replicas: i32, labels: &[(&str, &str)], order: Option<&str>) -> Value {
        let mut manifest = crate::testing::deployment(replicas).pruned();
        Section::Labels.set(&mut manifest, label::MANAGED, "true");
        labels.iter().for_each(|(key, value)| Section::Labels.set(&mut manifest, key, value));
        order.inspect(|order| Section::Annotations.set(&mut manifest, annotation::RESIZE, order));
        manifest::record_managed_keys(&mut manifest);
        manifest
    }

    #[test]
    fn what_others_added_stays_and_what_the_hub_dropped_goes() {
        let mut existing = manifest(2, &[("dropped", "x")], None);
        Section::Labels.set(&mut existing, "theirs", "x");
        existing["metadata"]["finalizers"] = json!(["theirs"]);
        let updated = update(&manifest(3, &[], None), &existing).unwrap().unwrap();
        assert_eq!(updated["metadata"]["labels"], json!({label::MANAGED: "true", "theirs": "x"}));
        assert_eq!(updated["metadata"]["finalizers"], json!(["theirs"]));
        assert_eq!(update(&manifest(3, &[], None), &updated), Ok(None));
    }

    #[test]
    fn a_strangers_object_is_taken_only_when_asked() {
        let (mut ours, theirs) = (manifest(1, &[], None), crate::testing::deployment(1).object);
        assert_eq!(update(&ours, &theirs), Err(NotOurs));
        Section::Annotations.set(&mut ours, annotation::CONFLICT_RESOLUTION, "overwrite");
        assert!(update(&ours, &theirs).unwrap().is_some());
    }

    #[test]
    fn a_retained_count_changes_only_on_a_new_order() {
        let retained = [(label::RETAIN_REPLICAS, "true")];
        for (sent, carried_out, size) in [
            (None, None, 9),
            (Some("4@a"), Some("4@a"), 9),
            (Some("4@b"), Some("4@a"), 4),
            (Some("4@a"), None, 4),
        ] {
            let existing = manifest(9, &retained, carried_out);
            let updated = update(&manifest(4, &retained, sent), &existing).unwrap();
            assert_eq!(manifest::replicas(&updated.unwrap_or(existing)), Some(size));
        }
    }
}
