//! How one member's copy stands beside its Work, for `evenkeel diff`.

use evenkeel_api::{Work, condition};
use serde::Serialize;
use serde_json::Value;

use crate::interpret::kinds::Run;
use crate::interpret::rules::Rules;
use crate::work::difference::{self, FieldChange, Found};
use crate::work::drift;
use crate::work::holding::{APPLIED, Holding};

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct CopyDiff {
    /// What no list of fields could say, such as that there is no copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    pub changes: Vec<FieldChange>,
    /// Why the hub has not put that right, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

impl CopyDiff {
    pub fn of(work: &Work, found: Option<&Found>, rules: impl Fn(&Value) -> Rules) -> Self {
        let held = Holding::of(work);
        let fault = |text: &str| Self { fault: Some(text.into()), ..Self::default() };
        let mut diff = match found {
            None if held.leaving || held.is_spare || held.run() == Some(Run::Finished) => {
                Self::default()
            }
            None => fault("it has no copy"),
            Some(_) if held.leaving || held.is_spare => {
                fault("it has a copy that no placement wants")
            }
            Some(found) => match difference::changes(work, 0, found, &rules(&found.object)) {
                Ok(changes) => Self { changes, ..Self::default() },
                Err(error) => fault(&error.to_string()),
            },
        };
        if !diff.is_empty() {
            let refusal =
                condition::find(&work.status.conditions, APPLIED).filter(|it| it.status == "False");
            diff.cause = (work.spec.suspend_dispatching == Some(true))
                .then(|| "dispatching is suspended".into())
                .or(refusal.map(|it| it.message.clone()))
                .or(held.kept)
                .or(held.contested)
                .or(held.autoscaled)
                .or(drift::oversized(work).map(|_| "its size is lowered once that is safe".into()))
                .filter(|cause| diff.fault.as_ref().is_none_or(|fault| !cause.contains(fault)));
        }
        diff
    }

    pub fn is_empty(&self) -> bool {
        self.fault.is_none() && self.changes.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::typed;
    use crate::work::{member, update};

    fn compared(kind: &str, edit: Value) -> CopyDiff {
        let manifest = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "it"}, "data": {"a": "b25l"}});
        let spec = json!({"suspendDispatching": true, "workload": {"manifests": [manifest]}});
        let work: Work =
            typed(json!({"metadata": {"name": "it", "namespace": "karmada-es-a"}, "spec": spec}));
        let mut object = update::creation(&member::marked(&manifest, &work));
        json_patch::merge(&mut object, &edit);
        let found = Found { object, managed_fields: Value::Null };
        CopyDiff::of(&work, Some(&found).filter(|_| !edit.is_null()), Rules::of)
    }

    #[test]
    fn only_what_the_hub_would_change_differs_and_no_secret_shows() {
        assert_eq!(compared("ConfigMap", json!({"data": {"theirs": "x"}})), CopyDiff::default());
        assert_eq!(compared("ConfigMap", Value::Null).fault.unwrap(), "it has no copy");
        for (kind, found, wanted) in
            [("ConfigMap", "dHdv", "b25l"), ("Secret", "<redacted>", "<redacted>")]
        {
            let diff = compared(kind, json!({"data": {"a": "dHdv"}}));
            assert_eq!(
                json!(diff.changes),
                json!([{"path": "/data/a", "found": found, "wanted": wanted}])
            );
            assert_eq!(diff.cause.unwrap(), "dispatching is suspended");
        }
    }
}
