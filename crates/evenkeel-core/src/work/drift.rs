//! A copy that is not as its Work says, and when putting it right would do harm.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Work, WorkStatus, condition};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::claim::marker::{ScaleTarget, Scaler};
use crate::interpret::kinds::{self, PodReport, Run};
use crate::interpret::rules::{Fault, Operation, Rules, ScriptError, counts_by_scale};
use crate::object::manifest::{self, Identity, Section, at};
use crate::object::meta;
use crate::work::holding::{APPLIED, AUTOSCALED, CONTESTED};
use crate::work::{member, messages};

/// A Work's condition while its copy is larger than the binding's controller knew.
const OVERSIZED: &str = "Oversized";
/// The reason of [`AUTOSCALED`] if the autoscaler may leave the copy with no replicas.
const SCALES_TO_ZERO: &str = "ScalesToZero";

/// An autoscaler in a member, for which no label from the hub protects the copy's size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnAutoscaler {
    pub scaler: Scaler,
    pub name: String,
}

/// What a Work's status says about drift, besides whether it is applied.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Notices {
    /// The size that the copy was found with, and keeps until it is given another.
    pub oversized: Option<i32>,
    pub autoscaler: Option<OwnAutoscaler>,
    /// Who keeps changing which field.
    pub fight: Option<String>,
    /// How the member's admission keeps the copy smaller than it was sent.
    pub shortfall: Option<String>,
}

impl Notices {
    pub fn report(&self, status: &mut WorkStatus, now: Timestamp) {
        let sets_size = |OwnAutoscaler { scaler, name }: &OwnAutoscaler| {
            format!("the member's own {} {name} sets its size", scaler.kind().kind)
        };
        let may_idle = self.autoscaler.as_ref().is_some_and(|it| it.scaler == Scaler::ScaledObject);
        let autoscaled = if may_idle { SCALES_TO_ZERO } else { AUTOSCALED };
        for (kind, reason, message) in [
            (OVERSIZED, OVERSIZED, self.oversized.map(messages::write_oversized)),
            (AUTOSCALED, autoscaled, self.autoscaler.as_ref().map(sets_size)),
            (CONTESTED, CONTESTED, self.fight.clone().or(self.shortfall.clone())),
        ] {
            match message {
                Some(message) => {
                    condition::set(&mut status.conditions, kind, true, reason, &message, now)
                }
                None => condition::remove(&mut status.conditions, kind),
            }
        }
    }
}

/// The size that the copy was found with, if this generation of the Work has not lowered it.
pub(crate) fn oversized(work: &Work) -> Option<i32> {
    let found =
        condition::find(&work.status.conditions, OVERSIZED).filter(|_| is_answered(work))?;
    messages::read_oversized(&found.message)
}

/// Whether the last report is of a copy that was left at another size than its manifest's.
pub fn spares_size(work: &Work) -> bool {
    is_autoscaled(work) || condition::is_true(&work.status.conditions, OVERSIZED)
}

pub fn is_autoscaled(work: &Work) -> bool {
    condition::is_true(&work.status.conditions, AUTOSCALED)
}

/// The size of an object whose count the hub divides and someone else could change.
///
/// A script that cannot count one copy must not keep that from being mended. But a webhook that is
/// silent may be hiding replicas that a write would take away.
pub fn size(object: &Value, rules: &Rules) -> Result<Option<i32>, ScriptError> {
    if !rules.counts_otherwise() {
        return Ok(manifest::replicas(object).filter(|_| rules.built_in().is_scalable()));
    }
    match rules.replicas(object) {
        Err(ScriptError { cause: Fault::Failed(_), .. }) => Ok(None),
        counted => counted.map(Some),
    }
}

/// Whether the Work's size, `sent`, was chosen without knowing that the copy has `found` replicas:
/// the copy was there before the Work, was resized in the member, or the hub has been restored.
pub(crate) fn is_unforeseen(work: &Work, sent: i32, found: i32) -> bool {
    let Some(report) = member::last_report(work, 0).filter(|_| !is_answered(work)) else {
        return true;
    };
    let reported = report.status.as_ref().and_then(|it| {
        let by_scale = || counts_by_scale(it).map(|counts| counts.desired.into());
        PodReport::read(it).spec_replicas.get().or_else(by_scale)
    });
    let noted = meta::annotation(&work.metadata, annotation::REPLICAS);
    let is_edited = is_sized_by_hub(work) && noted.is_some_and(|noted| noted != sent.to_string());
    is_edited || reported.is_some_and(|reported| reported != i64::from(found))
}

/// Whether the manifest's size is the one that the binding's controller chose.
pub fn is_sized_by_hub(work: &Work) -> bool {
    meta::annotation(&work.metadata, annotation::REPLICAS).is_some()
        && meta::annotation(&work.metadata, annotation::SIZE_OVERRIDDEN).is_none()
}

fn is_answered(work: &Work) -> bool {
    let answer = condition::find(&work.status.conditions, APPLIED);
    answer.is_some_and(|answer| answer.observed_generation == work.metadata.generation)
}

/// A message if the member's admission has made the copy smaller than it was sent. `copy` must be
/// as the member stored our write. Sizes that an autoscaler or a script may set are not judged.
pub fn shortfall(manifest: &Value, copy: &Value, rules: &Rules) -> Option<String> {
    let (sent, kept) = manifest::replicas(manifest).zip(manifest::replicas(copy))?;
    let is_ours = rules.built_in().is_scalable()
        && !kinds::retains_replicas(manifest)
        && rules.source(Operation::Retain).is_none();
    (is_ours && kept < sent).then(|| format!("admission allows {kept} of its {sent} replicas"))
}

/// Whether an autoscaler of this kind targets the object.
pub fn scales(scaler: Scaler, autoscaler: &Value, object: Identity) -> bool {
    let target = ScaleTarget::deserialize(at(autoscaler, &["spec", "scaleTargetRef"]));
    target.is_ok_and(|target| scaler.complete(target).is(object))
}

/// Whether the copy's autoscaler may scale it to zero, and will raise it again.
pub(crate) fn may_idle(work: &Work, manifest: &Value) -> bool {
    let own = condition::find(&work.status.conditions, AUTOSCALED);
    is_left_to_keda(manifest) || own.is_some_and(|it| it.reason == SCALES_TO_ZERO)
}

pub(crate) fn is_left_to_keda(manifest: &Value) -> bool {
    Section::Annotations.get(manifest, annotation::RETAINED_FOR_AUTOSCALER)
        == Some(Scaler::ScaledObject.note())
}

/// Names a field that someone keeps changing, and them. Never its value, which may be a Secret's.
/// `writes` is the object's `managedFields`.
pub fn fight(desired: &Value, existing: &Value, writes: &Value) -> String {
    fn first_difference(ours: &Value, theirs: &Value) -> Option<String> {
        match (ours, theirs) {
            (Value::Object(fields), Value::Object(_)) => fields.iter().find_map(|(name, value)| {
                Some(format!(".{name}{}", first_difference(value, &theirs[name])?))
            }),
            (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
                let differing = |(index, (one, other))| {
                    Some(format!("[{index}]{}", first_difference(one, other)?))
                };
                items.iter().zip(others).enumerate().find_map(differing)
            }
            _ => (ours != theirs).then(String::new),
        }
    }
    let [ours, theirs] = [desired, existing].map(member::essence);
    let field = first_difference(&ours, &theirs).or_else(|| first_difference(&theirs, &ours));
    let writes = writes.as_array().into_iter().flatten();
    let rivals = writes.filter(|it| it["manager"] != "evenkeel" && it["subresource"] != "status");
    // A write through `scale` has no time, and is the latest as long as it owns the field.
    let latest = rivals.max_by_key(|it| (it["subresource"] == "scale", it["time"].as_str()));
    format!(
        "{} keeps changing {}, and the hub keeps putting it back",
        latest.and_then(|it| it["manager"].as_str()).unwrap_or("something"),
        field.as_deref().unwrap_or("it").trim_start_matches('.'),
    )
}

/// What to do about a copy that is missing from its member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    Create,
    /// It did its work, and was cleared away.
    Finished,
    /// It may have done work that a new one would repeat.
    Doubtful,
}

/// `last_seen` is the object as it was when it was seen to be deleted.
pub fn absence(work: &Work, ordinal: usize, last_seen: Option<&Value>) -> Absence {
    let Some(manifest) =
        work.spec.workload.manifests.get(ordinal).filter(|it| kinds::runs_once(it))
    else {
        return Absence::Create;
    };
    let run = |status: &Value| kinds::of(manifest).run(status);
    let reported = member::last_report(work, ordinal).map(|it| it.status.as_ref().and_then(run));
    match (last_seen.and_then(|object| run(&object["status"])), reported) {
        (Some(Run::Finished), _) | (_, Some(Some(Run::Finished))) => Absence::Finished,
        (Some(Run::NothingDone | Run::Begun), _) | (None, None) => Absence::Create,
        (Some(Run::PartlyDone), _) | (None, Some(_)) => Absence::Doubtful,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{at, running, sent, typed};

    #[test]
    fn only_a_size_that_was_chosen_on_the_latest_report_is_foreseen() {
        let resized = |noted: &str| {
            let mut work = running("east", 6, 6);
            work.metadata.generation = Some(2);
            meta::set_annotation(&mut work.metadata, annotation::REPLICAS, Some(noted));
            work
        };
        assert!(is_unforeseen(&sent("east", 3), 3, 6), "taken over");
        assert!(is_unforeseen(&running("east", 3, 3), 3, 6), "resized in the member");
        assert!(is_unforeseen(&resized("3"), 3, 9), "resized since the report");
        assert!(is_unforeseen(&resized("6"), 3, 6), "the manifest was edited by hand");
        assert!(!is_unforeseen(&resized("3"), 3, 6));
    }

    #[test]
    fn a_found_size_is_read_back_for_its_own_generation() {
        let mut work = running("east", 3, 3);
        Notices { oversized: Some(6), ..Notices::default() }.report(&mut work.status, at(0));
        assert_eq!(oversized(&work), Some(6));
        work.metadata.generation = Some(2);
        assert_eq!(oversized(&work), None);
    }

    #[test]
    fn a_fight_names_the_field_and_the_rival_but_no_value() {
        let secret = |value| json!({"kind": "Secret", "data": {"password": value}});
        let writes = json!([
            {"manager": "evenkeel", "time": "3"}, {"manager": "vault", "time": "2"}, {"manager": "kubectl", "time": "1"},
        ]);
        let said = fight(&secret("ours"), &secret("theirs"), &writes);
        assert_eq!(said, "vault keeps changing data.password, and the hub keeps putting it back");
    }

    #[test]
    fn work_that_may_be_done_is_not_made_again() {
        let done = json!({"conditions": [{"type": "Complete", "status": "True"}]});
        let (begun, partly) = (json!({"ready": 1}), json!({"succeeded": 1}));
        let ended = json!({"phase": "Succeeded"});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job"});
        let pod =
            |policy| json!({"apiVersion": "v1", "kind": "Pod", "spec": {"restartPolicy": policy}});
        for (manifest, reported, last_seen, wanted) in [
            (&job, None, None, Absence::Create),
            (&job, Some(&done), None, Absence::Finished),
            (&job, Some(&begun), Some(&done), Absence::Finished),
            (&job, Some(&begun), Some(&begun), Absence::Create),
            (&job, Some(&begun), Some(&partly), Absence::Doubtful),
            (&job, Some(&begun), None, Absence::Doubtful),
            (&pod("Never"), Some(&ended), None, Absence::Finished),
            (&pod("Always"), Some(&ended), None, Absence::Create),
        ] {
            let identifier =
                json!({"ordinal": 0, "version": "v1", "kind": "", "resource": "", "name": ""});
            let reports =
                Vec::from_iter(reported.map(|it| json!({"identifier": identifier, "status": it})));
            let spec = json!({"workload": {"manifests": [manifest]}});
            let work = typed(json!({"spec": spec, "status": {"manifestStatuses": reports}}));
            let last = last_seen.map(|status| json!({"status": status}));
            assert_eq!(
                absence(&work, 0, last.as_ref()),
                wanted,
                "{manifest} {reported:?} {last_seen:?}"
            );
        }
    }

    #[test]
    fn an_autoscalers_kind_and_not_its_name_lets_a_copy_idle() {
        let mut work = running("east", 3, 3);
        for (scaler, wanted) in [(Scaler::ScaledObject, true), (Scaler::Horizontal, false)] {
            let autoscaler = Some(OwnAutoscaler { scaler, name: "ScaledObject".into() });
            Notices { autoscaler, ..Notices::default() }.report(&mut work.status, at(0));
            assert_eq!(may_idle(&work, &Value::Null), wanted);
        }
    }
}
