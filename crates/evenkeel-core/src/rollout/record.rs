//! What a release under a RolloutPolicy stores on its binding: the annotation `evenkeel.io/release`.
//!
//! It is written before any Work that follows from it, so a restart carries on from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, Work};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::meta;

const KEPT_REVISIONS: usize = 10;

/// Names a revision. A digest would let a binding's readers check guesses at a Secret.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Number(u32);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReleaseRecord {
    pub policy: String,
    /// The oldest first. It is empty only until the first revision has been stored.
    pub history: Vec<Entry>,
    /// The revision of every cluster but those that are `apart`, and so of every new copy.
    pub good: Number,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub apart: BTreeMap<String, Number>,
    /// The names of the bindings of the ConfigMaps and Secrets that the revisions in use name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub configuration: BTreeSet<String>,
    #[serde(flatten)]
    pub(crate) attempt: Attempt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub revision: Number,
    pub at: Timestamp,
    /// What is new in it, for people.
    pub change: String,
    pub outcome: Outcome,
    /// What its pod template says in `evenkeel.io/config-revision`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_revision: Option<Number>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    RollingOut,
    Complete,
    Superseded,
    Failed,
    RolledBack,
}

/// How far the latest revision has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Attempt {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) passed: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) soak: Option<Soak>,
    /// How often the present stage's soak has begun again because a replica was lost.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) breaks: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failure: Option<String>,
    /// The stage that has asked for approval. It goes on asking if the workload leaves its clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) asking: Option<String>,
    /// The revision that a person has rolled back. What they saw, no stage may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) undone: Option<Number>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Soak {
    pub(crate) since: Timestamp,
    /// Fewer available replicas than this in the stage are a break.
    pub(crate) available: i64,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Number {
    #[must_use]
    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub(crate) fn on(work: &Work) -> Option<Self> {
        meta::annotation(&work.metadata, annotation::REVISION)?.parse().ok()
    }

    /// Notes on a Work the revision that it is made from, if it is made from one.
    pub(crate) fn note(number: Option<Self>, work: &mut Work) {
        let earlier = Self::on(work);
        if earlier != number {
            let is_restored = number.is_some() && number < earlier;
            let text = number.map(|it| it.to_string());
            meta::set_annotation(&mut work.metadata, annotation::REVISION, text.as_deref());
            meta::set_annotation(
                &mut work.metadata,
                annotation::RESTORED,
                is_restored.then_some("true"),
            );
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Number {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse().map(Self)
    }
}

impl ReleaseRecord {
    /// A record that has been mangled reads as one with no revision, which holds every copy as it is.
    pub fn of(binding: &Binding) -> Option<Self> {
        let text = meta::annotation(&binding.metadata, annotation::RELEASE)?;
        Some(serde_json::from_str(text).unwrap_or_default())
    }

    pub(crate) fn store(&self, binding: &mut Binding) {
        meta::set_json_annotation(&mut binding.metadata, annotation::RELEASE, self);
    }

    /// The numbers may be used again, so what was said about them goes too.
    pub(crate) fn clear(binding: &mut Binding) {
        if Self::of(binding).is_some() {
            for key in [annotation::RELEASE, annotation::APPROVED, annotation::IGNORE_BUDGET] {
                meta::set_annotation(&mut binding.metadata, key, None);
            }
        }
    }

    pub fn latest(&self) -> Option<&Entry> {
        self.history.last()
    }

    pub(crate) fn entry(&self, revision: Number) -> Option<&Entry> {
        self.history.iter().find(|entry| entry.revision == revision)
    }

    /// The revision that every cluster is to end with.
    pub(crate) fn goal(&self) -> Number {
        let wanted = self.latest().filter(|it| it.outcome != Outcome::RolledBack);
        wanted.map_or(self.good, |entry| entry.revision)
    }

    pub fn revision_in(&self, cluster: &str) -> Number {
        self.apart.get(cluster).copied().unwrap_or(self.good)
    }

    pub(crate) fn in_use(&self) -> BTreeSet<Number> {
        let Some(latest) = self.latest() else { return BTreeSet::new() };
        self.apart
            .values()
            .copied()
            .chain([self.good, latest.revision])
            .chain(self.attempt.undone)
            .collect()
    }

    pub(crate) fn give(&mut self, cluster: &str, revision: Number) {
        if revision == self.good {
            self.apart.remove(cluster);
        } else {
            self.apart.insert(cluster.into(), revision);
        }
    }

    /// Starts again at the first stage, unless the edit `keeps_undone` all that a person has rolled
    /// back. A Secret that is rotated must not ship that again.
    pub(crate) fn begin(&mut self, entry: Entry, keeps_undone: bool) {
        if let Some(earlier) =
            self.history.last_mut().filter(|it| it.outcome == Outcome::RollingOut)
        {
            earlier.outcome = Outcome::Superseded;
        }
        self.history.push(entry);
        self.attempt =
            Attempt { undone: self.attempt.undone.filter(|_| keeps_undone), ..Attempt::default() };
        if let Some(undone) = self.attempt.undone {
            let why = format!(
                "it still has the change of revision {undone}, which was undone; `evenkeel rollout resume` releases it"
            );
            self.conclude(Outcome::RolledBack, Some(why));
            self.attempt.undone = Some(undone);
        }
        let (in_use, mut excess) =
            (self.in_use(), self.history.len().saturating_sub(KEPT_REVISIONS));
        self.history.retain(|entry| {
            let goes = excess > 0 && !in_use.contains(&entry.revision);
            excess -= usize::from(goes);
            !goes
        });
    }

    /// The latest revision becomes the good one. `holders` are the clusters that have a copy.
    pub(crate) fn complete<'a>(&mut self, holders: impl Iterator<Item = &'a str>) {
        self.conclude(Outcome::Complete, None);
        self.call_good(self.goal(), holders);
    }

    pub(crate) fn fail(&mut self, why: String) {
        self.conclude(Outcome::Failed, Some(why));
    }

    pub(crate) fn roll_back<'a>(
        &mut self,
        to: Number,
        why: String,
        holders: impl Iterator<Item = &'a str>,
    ) {
        self.conclude(Outcome::RolledBack, Some(why));
        self.call_good(to, holders);
    }

    pub(crate) fn retry(&mut self) {
        self.conclude(Outcome::RollingOut, None);
    }

    fn conclude(&mut self, outcome: Outcome, failure: Option<String>) {
        self.history.last_mut().into_iter().for_each(|latest| latest.outcome = outcome);
        // A failed release still shows the stage that it got to.
        let passed = std::mem::take(&mut self.attempt.passed);
        let passed = if outcome == Outcome::Failed { passed } else { Vec::new() };
        self.attempt = Attempt { passed, failure, ..Attempt::default() };
    }

    /// Each cluster keeps the revision that it has until its turn comes.
    fn call_good<'a>(&mut self, good: Number, holders: impl Iterator<Item = &'a str>) {
        let given = holders.map(|cluster| (cluster.to_owned(), self.revision_in(cluster)));
        self.apart = given.filter(|(_, revision)| *revision != good).collect();
        self.good = good;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{at, typed};

    #[test]
    fn the_last_ten_revisions_are_kept_and_so_is_any_that_a_cluster_has() {
        let mut record = ReleaseRecord { good: Number(2), ..ReleaseRecord::default() };
        record.give("east", Number(4));
        for number in 1..=14 {
            let (revision, outcome) = (Number(number), Outcome::RollingOut);
            record.begin(
                Entry {
                    revision,
                    at: at(0),
                    change: String::new(),
                    outcome,
                    config_revision: None,
                },
                false,
            );
        }
        let kept = Vec::from_iter(record.history.iter().map(|it| it.revision.0));
        assert_eq!(kept, [2, 4, 7, 8, 9, 10, 11, 12, 13, 14]);
    }

    #[test]
    fn every_field_keeps_its_stored_name() {
        let entry = json!({"revision": 2, "at": at(0), "change": "a", "outcome": "Failed", "configRevision": 2});
        let stored = json!({
            "policy": "careful", "history": [entry], "good": 1, "apart": {"east": 2},
            "configuration": ["settings-configmap"], "passed": ["canary"],
            "soak": {"since": at(0), "available": 3}, "breaks": 1, "failure": "why", "asking": "rest", "undone": 2,
        });
        assert_eq!(json!(typed::<ReleaseRecord>(stored.clone())), stored);
    }
}
