//! What marks a member's object as the hub's, and what its Work says about it.

use std::borrow::Cow;
use std::fmt;

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{ManifestStatus, ResourceIdentifier, Work, WorkStatus, condition};
use jiff::Timestamp;
use serde_json::Value;

use crate::interpret::kinds;
use crate::interpret::rules::{self, Operation, Rules, ScriptError};
use crate::object::digest::Digester;
use crate::object::manifest::{self, Identity, Section};
use crate::object::meta;
use crate::work::holding::{APPLIED, Delivery};
use crate::work::removal::KeepReason;
use crate::work::update::Adjustments;

pub const DISPATCHING: &str = "Dispatching";
/// The labels and annotations that tie a member's object to the hub.
const MARKS: [&str; 23] = [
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
    annotation::MANAGED_FIELDS,
    annotation::CONFLICT_RESOLUTION,
    annotation::RESIZE,
    annotation::COMPLETIONS,
    annotation::SCALE,
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UpdateError {
    #[error("{}", super::messages::write_unmanaged())]
    NotOurs,
    #[error(transparent)]
    Script(#[from] ScriptError),
}

impl UpdateError {
    /// Whether it only waits for a webhook, whose answer brings on another try.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Script(error) if error.is_pending())
    }
}

/// The object to create from a Work's manifest. A Work written by hand may lack the marks.
pub fn marked<'a>(manifest: &'a Value, work: &Work) -> Cow<'a, Value> {
    let mut marked = Cow::Borrowed(manifest);
    for (section, key, value) in [
        (Section::Labels, label::MANAGED, "true"),
        (Section::Annotations, annotation::WORK_NAME, meta::name(&work.metadata)),
        (Section::Annotations, annotation::WORK_NAMESPACE, meta::namespace(&work.metadata)),
    ] {
        if section.get(manifest, key) != Some(value) {
            section.set(marked.to_mut(), key, value);
        }
    }
    marked
}

/// The part of an object that an update can change.
pub fn essence(object: &Value) -> Value {
    let mut essence = object.clone();
    kinds::prune(&mut essence);
    essence
}

/// Changes with the object, and with the script or webhook that retains.
pub fn digest(object: &Value, rules: &Rules) -> u64 {
    Digester::default().value(object).optional_text(rules.source(Operation::Retain)).finish()
}

/// An object as the member has it.
pub struct Seen {
    pub object: Value,
    pub receipt: Receipt,
}

impl Seen {
    pub fn new(object: Value, rules: &Rules) -> Self {
        let mut compared = essence(&object);
        if crate::object::secrecy::is_secret(&object) {
            // The digest goes into the Work, whose readers must not be able to test guesses with it.
            manifest::copy(&object, &mut compared, &["metadata", "uid"]);
        }
        Self { receipt: Receipt { digest: digest(&compared, rules), adjustments: None }, object }
    }

    /// Whether it is still what the member made of this generation of the Work.
    pub fn is_as_accepted(&self, work: &Work, ordinal: usize) -> bool {
        Delivery::of(work) == Delivery::Applied
            && Receipt::of(work, ordinal).is_some_and(|it| it.digest == self.receipt.digest)
    }
}

/// What a member made of a manifest. A Work's report holds it as `DIGEST/ADJUSTMENTS`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// Of the part of the object that an update can change.
    pub digest: u64,
    /// `None` until the object has been seen just as the member made it.
    pub adjustments: Option<Adjustments>,
}

impl Receipt {
    pub fn of(work: &Work, ordinal: usize) -> Option<Self> {
        let mut parts = last_report(work, ordinal)?.digest.split('/');
        let digest = u64::from_str_radix(parts.next()?, 16).ok()?;
        Some(Self { digest, adjustments: parts.next().and_then(|text| text.parse().ok()) })
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.digest)?;
        self.adjustments.iter().try_for_each(|adjustments| write!(f, "/{adjustments}"))
    }
}

/// Whether deleting the Work named `work` may touch this object.
pub fn belongs_to(object: &Value, work: &str) -> bool {
    let owner = Section::Annotations.get(object, annotation::WORK_NAME);
    is_managed(object) && owner.is_none_or(|owner| owner == work)
}

/// The object, left to the member. One that only stays for what it holds may be taken back.
pub fn released(mut object: Value, why: &KeepReason) -> Value {
    if matches!(why, KeepReason::HoldsOthers(_)) {
        Section::Annotations.set(&mut object, annotation::HANDED_OVER, "true");
    }
    for section in Section::BOTH {
        MARKS.iter().for_each(|key| section.remove(&mut object, key));
    }
    object
}

pub fn is_managed(object: &Value) -> bool {
    Section::Labels.get(object, label::MANAGED) == Some("true")
}

/// What came of one manifest.
pub struct ManifestResult {
    pub object: Sighting,
    pub verdict: Acceptance,
}

pub enum Sighting {
    Found(Seen),
    /// The member has no such object, or one that is not ours.
    Absent,
    Unknown,
}

#[derive(PartialEq, Eq)]
pub enum Acceptance {
    Right,
    /// It needs a write, and dispatch is suspended.
    HeldBack,
    Refused(String),
}

impl ManifestResult {
    pub fn right(seen: Seen) -> Self {
        Self { object: Sighting::Found(seen), verdict: Acceptance::Right }
    }
}

/// A Work's status after one attempt. The verdict and the reports describe the same generation.
pub fn status(
    work: &Work,
    outcomes: &[ManifestResult],
    rules_of: impl Fn(&Value) -> Rules,
    now: Timestamp,
) -> WorkStatus {
    let mut status = suspension(work, now);
    judge(&mut status, work, outcomes, now);
    let mut failure = None;
    let report = |(ordinal, (manifest, outcome)): (usize, (&Value, &ManifestResult))| match &outcome
        .object
    {
        Sighting::Absent => None,
        Sighting::Unknown => last_report(work, ordinal).cloned(),
        Sighting::Found(Seen { object, receipt }) => {
            let rules = rules_of(object);
            let (status, health) = (rules.reflect(object), rules.health(object));
            failure = failure.take().or(health.as_ref().err().or(status.as_ref().err()).cloned());
            Some(ManifestStatus {
                identifier: identifier(Identity::of(manifest), ordinal.try_into().ok()?),
                status: status.unwrap_or_else(|_| last_report(work, ordinal)?.status.clone()),
                health: Some(health.unwrap_or_default()),
                digest: receipt.to_string(),
            })
        }
    };
    let attempts = work.spec.workload.manifests.iter().zip(outcomes);
    status.manifest_statuses = attempts.enumerate().filter_map(report).collect();
    rules::report(&mut status.conditions, failure.map(|it| it.to_string()).as_deref(), now);
    status
}

/// Sets `Applied`. While a write is held back, it speaks of no generation.
fn judge(status: &mut WorkStatus, work: &Work, outcomes: &[ManifestResult], now: Timestamp) {
    let attempts = work.spec.workload.manifests.iter().map(Identity::of).zip(outcomes);
    let refusals = attempts.filter_map(|(Identity { kind, name, .. }, outcome)| {
        let Acceptance::Refused(why) = &outcome.verdict else { return None };
        Some(format!("{kind} {name}: {why}"))
    });
    let (refusals, conditions) = (Vec::from_iter(refusals), &mut status.conditions);
    let mut generation = work.metadata.generation;
    if !refusals.is_empty() {
        condition::set(conditions, APPLIED, false, "AppliedFailed", &refusals.join("; "), now);
    } else if outcomes.iter().all(|outcome| outcome.verdict == Acceptance::Right) {
        let message = "The member has accepted every manifest.";
        condition::set(conditions, APPLIED, true, "AppliedSuccessful", message, now);
    } else if outcomes.iter().any(|outcome| matches!(outcome.object, Sighting::Absent)) {
        condition::remove(conditions, APPLIED);
    } else {
        generation = None;
    }
    for applied in conditions.iter_mut().filter(|condition| condition.type_ == APPLIED) {
        applied.observed_generation = generation;
    }
}

/// A Work's status with only its `Dispatching` condition brought up to date.
pub fn suspension(work: &Work, now: Timestamp) -> WorkStatus {
    let mut status = work.status.clone();
    // Karmada's clients match these messages.
    let (flows, reason, message) = match work.spec.suspend_dispatching {
        Some(true) => (false, "SuspendDispatching", "Work dispatching is in a suspended state."),
        _ => (true, DISPATCHING, "Work is being dispatched to member clusters."),
    };
    condition::set(&mut status.conditions, DISPATCHING, flows, reason, message, now);
    status
}

/// Whether a new status only shows a workload's pods on their way, with no more or fewer available.
pub fn is_minor_news(work: &Work, next: &WorkStatus) -> bool {
    let ([manifest], [old], [new]) = (
        work.spec.workload.manifests.as_slice(),
        work.status.manifest_statuses.as_slice(),
        next.manifest_statuses.as_slice(),
    ) else {
        return false;
    };
    let rules = kinds::of(manifest);
    let [before, now] = [old, new].map(|it| {
        let counts = rules.counts(it.status.as_ref()?)?;
        Some((it.health, &it.digest, counts.desired, counts.available, counts.observed))
    });
    let has_same_conditions = work.status.conditions == next.conditions;
    rules.is_scalable() && has_same_conditions && before.is_some() && before == now
}

/// The objects that were reported on before, and that the Work no longer names.
pub fn abandoned<'a>(before: &'a WorkStatus, now: &WorkStatus) -> Vec<&'a ResourceIdentifier> {
    let key =
        |it: &ResourceIdentifier| [&it.group, &it.kind, &it.namespace, &it.name].map(String::clone);
    let is_replaced = |old: &&ResourceIdentifier| {
        let mut reported = now.manifest_statuses.iter().map(|it| &it.identifier);
        reported.clone().any(|new| new.ordinal == old.ordinal)
            && reported.all(|new| key(new) != key(old))
    };
    before.manifest_statuses.iter().map(|it| &it.identifier).filter(is_replaced).collect()
}

pub(crate) fn last_report(work: &Work, ordinal: usize) -> Option<&ManifestStatus> {
    let mut reports = work.status.manifest_statuses.iter();
    reports.find(|report| usize::try_from(report.identifier.ordinal) == Ok(ordinal))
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

pub(crate) const OVERWRITE: &str = "overwrite";

/// Whether a manifest may take over an object that the hub does not manage.
pub(crate) fn overwrites(manifest: &Value) -> bool {
    Section::Annotations.get(manifest, annotation::CONFLICT_RESOLUTION) == Some(OVERWRITE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{at, running, seen, sent, stale};
    use crate::work::holding::Holding;

    fn manifest(replicas: i32) -> Value {
        crate::testing::deployment(replicas).pruned()
    }

    #[test]
    fn what_the_member_made_of_a_manifest_is_recognised_until_either_changes() {
        let (mut work, mut stored) = (sent("a", 2), manifest(2));
        stored["spec"]["defaulted"] = json!(true);
        work.status = status(&work, &[ManifestResult::right(seen(&stored))], Rules::of, at(0));
        stored["status"] = json!({"replicas": 2});
        assert!(seen(&stored).is_as_accepted(&work, 0));
        assert!(!seen(&stored).is_as_accepted(&stale(work.clone()), 0));
        stored["spec"]["replicas"] = json!(3);
        assert!(!seen(&stored).is_as_accepted(&work, 0));
    }

    #[test]
    fn pods_on_their_way_are_minor_news_and_a_ready_one_is_not() {
        let report = |work: &Work, pods: i32, available: i32| {
            let mut copy = manifest(2);
            copy["status"] = json!({"replicas": pods, "availableReplicas": available});
            status(work, &[ManifestResult::right(seen(&copy))], Rules::of, at(0))
        };
        let mut work = sent("a", 2);
        assert!(!is_minor_news(&work, &report(&work, 0, 0)), "that it is applied is news");
        work.status = report(&work, 0, 0);
        assert!(is_minor_news(&work, &report(&work, 2, 0)));
        assert!(!is_minor_news(&work, &report(&work, 2, 1)));
        work.status = report(&work, 2, 1);
        assert!(!is_minor_news(&work, &report(&work, 2, 0)));
    }

    #[test]
    fn a_receipt_is_read_back_from_its_report() {
        for adjustments in [None, "".parse().ok(), "1f,a0".parse().ok()] {
            let (mut work, mut copy) = (sent("a", 2), seen(&manifest(2)));
            copy.receipt.adjustments = adjustments;
            let receipt = copy.receipt.clone();
            work.status = status(&work, &[ManifestResult::right(copy)], Rules::of, at(0));
            assert_eq!(Receipt::of(&work, 0), Some(receipt));
        }
    }

    #[test]
    fn a_report_outlives_silence_but_not_its_object() {
        let (work, refused) = (running("a", 2, 2), || Acceptance::Refused("no".into()));
        let found = || Sighting::Found(seen(&manifest(1)));
        for (object, verdict, reports, accepted, is_pending) in [
            (Sighting::Unknown, refused(), 1, false, false),
            (Sighting::Absent, refused(), 0, false, false),
            (found(), refused(), 1, false, false),
            (found(), Acceptance::HeldBack, 1, true, true),
            (Sighting::Absent, Acceptance::HeldBack, 0, false, true),
        ] {
            let status = status(&work, &[ManifestResult { object, verdict }], Rules::of, at(0));
            assert_eq!(status.manifest_statuses.len(), reports);
            let held = Holding::of(&Work { status, ..work.clone() });
            assert_eq!((held.accepted, held.delivery == Delivery::Pending), (accepted, is_pending));
        }
    }
}
