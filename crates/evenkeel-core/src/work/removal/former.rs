//! The copies that a Work had before an override renamed them: `evenkeel.io/former-copies`.

use evenkeel_api::keys::annotation;
use evenkeel_api::{ObjectMeta, Work};
use serde_json::{Value, json};

use super::Nature;
use crate::binding::traits;
use crate::interpret::kinds::{self, plain};
use crate::object::manifest::{Identity, group};
use crate::object::meta;
use crate::work::holding::Holding;

/// The order in which a renamed copy and its former one come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Succession {
    /// It must never run twice, so it ends under its old name before it starts under the new one.
    EndFirst,
    /// The old copy goes once the new one has stayed up for the release delay.
    Overlap,
}

impl Succession {
    /// `None` if there is no former copy, or nothing may be done about it.
    pub fn of(work: &Work) -> Option<Self> {
        if work.spec.suspend_dispatching == Some(true) || former_copies(&work.metadata).is_empty() {
            return None;
        }
        let runs_alone = |it| traits::is_singleton(it) || Nature::of(it) == Nature::Schedule;
        let ends_first = work.spec.workload.manifests.iter().any(runs_alone);
        Some(if ends_first { Self::EndFirst } else { Self::Overlap })
    }
}

/// Each as a manifest with nothing but its kind and name.
pub fn former_copies(work: &ObjectMeta) -> Vec<Value> {
    let stored = meta::annotation(work, annotation::FORMER_COPIES);
    stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn set_former_copies(work: &mut ObjectMeta, copies: &[Value]) {
    let text = (!copies.is_empty()).then(|| json!(copies).to_string());
    meta::set_annotation(work, annotation::FORMER_COPIES, text.as_deref());
}

/// Whether the Work's present copy has yet to get the status that its `former` one has.
pub fn lacks_status(work: &Work, former: &Value) -> bool {
    kinds::of(former).is_plain()
        && plain::lacks_status(Holding::of(work).status.as_ref(), &former["status"])
}

/// Remembers the `earlier` manifest in the same write that replaces it, if the name has changed.
pub(crate) fn note_renaming(work: &mut Work, earlier: Option<&Value>) {
    fn key(manifest: &Value) -> [&str; 4] {
        let Identity { api_version, kind, namespace, name } = Identity::of(manifest);
        [group(api_version), kind, namespace, name]
    }
    let Some((earlier, present)) = earlier.zip(work.spec.workload.manifests.first()) else {
        return;
    };
    if key(earlier) != key(present) {
        let Identity { api_version, kind, namespace, name } = Identity::of(earlier);
        let metadata = json!({"namespace": namespace, "name": name});
        let mut copies = former_copies(&work.metadata);
        copies.retain(|copy| key(copy) != key(present));
        copies.push(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
        set_former_copies(&mut work.metadata, &copies);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::typed;

    #[test]
    fn only_what_must_not_run_twice_ends_before_its_successor_starts() {
        let (cron_job, deployment) = (["batch/v1", "CronJob"], ["apps/v1", "Deployment"]);
        for ([api_version, kind], old_name, is_suspended, expected) in [
            (deployment, "new", false, None),
            (deployment, "old", false, Some(Succession::Overlap)),
            (cron_job, "old", false, Some(Succession::EndFirst)),
            (cron_job, "old", true, None),
        ] {
            let named =
                |name| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
            let spec = json!({"suspendDispatching": is_suspended, "workload": {"manifests": [named("new")]}});
            let mut work: Work = typed(json!({"spec": spec}));
            note_renaming(&mut work, Some(&named(old_name)));
            assert_eq!(Succession::of(&work), expected, "{kind} {old_name} {is_suspended}");
        }
    }
}
