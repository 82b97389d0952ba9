//! A StatefulSet's pods that a revision has left behind. Its controller waits for a broken pod to
//! become ready before it replaces any, so after a rollback it would wait for ever.

use evenkeel_api::Work;
use evenkeel_api::keys::annotation;
use serde_json::Value;

use crate::interpret::kinds::{Rolling, items};
use crate::interpret::pods;
use crate::interpret::rules::is_behind;
use crate::object::manifest::{Identity, Section, at};
use crate::object::meta;

/// Whether the copy is a StatefulSet under a RolloutPolicy that has both unready and outdated pods.
pub fn is_possible(work: &Work, copy: &Value) -> bool {
    let Identity { api_version, kind, .. } = Identity::of(copy);
    let count = |field| at(copy, &["status", field]).as_i64().unwrap_or(0);
    meta::annotation(&work.metadata, annotation::REVISION).is_some()
        && work.spec.suspend_dispatching != Some(true)
        && Rolling::named(api_version, kind) == Some(Rolling::StatefulSet)
        && at(copy, &["spec", "updateStrategy", "type"]) != "OnDelete"
        && !is_behind(copy)
        && count("readyReplicas").max(count("updatedReplicas")) < count("replicas")
}

/// Whether a pod serves nothing, is of a revision that has been given up, and would be made again
/// from the present one.
pub fn is_stranded(work: &Work, copy: &Value, pod: &Value) -> bool {
    let revision = Section::Labels.get(pod, "controller-revision-hash");
    let is_of = |field| revision == at(copy, &["status", field]).as_str();
    let is_ready = items(at(pod, &["status", "conditions"]))
        .any(|it| it["type"] == "Ready" && it["status"] == "True");
    let number = |path: &[&str]| at(copy, path).as_i64().unwrap_or(0);
    // Below this index, the controller makes pods from `currentRevision`.
    let first_updated = match at(copy, &["spec", "updateStrategy", "rollingUpdate"]) {
        Value::Null => number(&["status", "currentReplicas"]) - i64::from(is_of("currentRevision")),
        _ => number(&["spec", "updateStrategy", "rollingUpdate", "partition"]),
    };
    let ordinal = Identity::of(pod).name.rsplit('-').next().and_then(|it| it.parse::<i64>().ok());
    let is_given_up = !is_of("currentRevision")
        || meta::annotation(&work.metadata, annotation::RESTORED).is_some();
    pods::is_owner(copy, pod)
        && at(pod, &["metadata", "deletionTimestamp"]).is_null()
        && !is_ready
        && revision.is_some()
        && !is_of("updateRevision")
        && is_given_up
        && ordinal.is_some_and(|it| it - number(&["spec", "ordinals", "start"]) >= first_updated)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{owned, typed};

    #[test]
    fn only_a_broken_pod_of_a_revision_that_was_given_up_is_deleted() {
        for (name, revision, is_ready, is_restored, wanted) in [
            ("db-2", "bad", false, false, true),
            ("db-2", "bad", true, true, false),
            ("db-2", "update", false, true, false),
            ("db-2", "current", false, false, false),
            ("db-2", "current", false, true, true),
            ("db-0", "current", false, true, false),
        ] {
            let mut copy = owned("apps/v1", "StatefulSet", "db", None);
            copy["spec"] = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}});
            copy["status"] = json!({"currentRevision": "current", "updateRevision": "update"});
            let mut pod = owned("v1", "Pod", name, Some(&copy));
            pod["metadata"]["labels"] = json!({"controller-revision-hash": revision});
            pod["status"] = json!({"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]});
            let marks = is_restored.then(|| json!({annotation::RESTORED: "true"}));
            let work = typed(json!({"metadata": {"annotations": marks}, "spec": {}}));
            assert_eq!(
                is_stranded(&work, &copy, &pod),
                wanted,
                "{name} {revision} {is_ready} {is_restored}"
            );
        }
    }
}
