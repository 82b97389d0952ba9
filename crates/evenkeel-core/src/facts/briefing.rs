//! What a Work's binding and policy mean for its copy.
//!
//! An agent may read neither, so the hub notes this on the Work. That note can be late, and so each
//! field's default is the answer that makes a member wait. Most Works need no note at all.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, MoveOptions, ObjectKey, ObjectMeta, Work};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{BindingSummary, Facts};
use crate::binding::conditions::failure_to_place;
use crate::binding::record::MoveRecord;
use crate::binding::shape;
use crate::interpret::kinds;
use crate::moves;
use crate::object::meta;
use crate::place::runs;
use crate::work::holding::Holding;
use crate::work::owner;
use crate::work::removal::{self, RemovalOrder};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Briefing {
    /// Its binding is gone. It is then left alone for good, so nothing may wait for it.
    pub(super) is_orphan: bool,
    /// No policy governs its binding, so it is not rendered again.
    pub(super) is_unclaimed: bool,
    /// It is going, and a new copy waits for its name that may start beside this one's pods.
    pub(super) is_wanted_again: bool,
    /// While its member is being emptied.
    pub(super) departure: Departure,
    /// Its policy's, or else the flag's. Present while it has a copy under a former name.
    pub(super) release_delay: Option<SignedDuration>,
}

/// What a copy waits for before `unjoin --delete` removes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Departure {
    /// A workload that has somewhere else to go first leaves by a safe move.
    #[default]
    AfterItsMove,
    AfterItsRun,
    /// What runs no pods leaves after the workloads of its namespace.
    AfterWorkloads,
    Now,
}

impl Briefing {
    pub fn of(facts: &dyn Facts, cluster: &str, work: &Work) -> Self {
        let key =
            owner::binding_of(&work.metadata).map(|(scope, name)| ObjectKey::new(scope, name));
        let summary = key.as_ref().and_then(|key| facts.binding_summary(key));
        let binding = || facts.binding(key.as_ref()?).found();
        let is_going =
            meta::is_terminating(&work.metadata) || RemovalOrder::on(&work.metadata).is_some();
        let member = facts.member(cluster);
        Self {
            is_orphan: key.as_ref().is_some_and(|key| !facts.may_have_binding(key)),
            is_unclaimed: summary.as_ref().is_some_and(|it| it.claimant.is_none()),
            is_wanted_again: is_going
                && binding().is_some_and(|it| is_wanted_again(&it, cluster, work)),
            departure: if member.is_leaving && member.is_to_be_emptied() {
                binding().map_or(Departure::Now, |it| departure(&it, cluster, work))
            } else {
                Departure::default()
            },
            release_delay: (!removal::former_copies(&work.metadata).is_empty())
                .then(|| release_delay(facts, summary.as_deref())),
        }
    }

    /// As the hub has noted it on a Work.
    pub fn on(work: &ObjectMeta) -> Self {
        let noted = meta::annotation(work, annotation::BRIEFING);
        noted.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn note_on(self, work: &mut ObjectMeta) {
        if self == Self::default() {
            meta::set_annotation(work, annotation::BRIEFING, None);
        } else {
            meta::set_json_annotation(work, annotation::BRIEFING, &self);
        }
    }
}

fn is_wanted_again(binding: &Binding, cluster: &str, work: &Work) -> bool {
    // A Job that a move brings back is the same run, and must not overlap with its own old pods. One
    // that was deleted and created again is a new run, and may.
    let takes_turns = RemovalOrder::on(&work.metadata) == Some(RemovalOrder::Unplaced)
        && moves::is_exclusive(binding);
    !meta::is_terminating(&binding.metadata) && binding.spec.is_placed_on(cluster) && !takes_turns
}

fn departure(binding: &Binding, cluster: &str, work: &Work) -> Departure {
    let is_moving = if binding.spec.is_placed_on(cluster) {
        shape::why_it_stays(binding).is_none() && failure_to_place(binding).is_none()
    } else {
        // A spare copy has had its order, and its replacement may be waiting for it to go.
        MoveRecord::of(binding).is_some() && RemovalOrder::on(&work.metadata).is_none()
    };
    let bound = &binding.spec.resource;
    if runs::is_under_way(binding, &Holding::of(work)) {
        Departure::AfterItsRun
    } else if is_moving {
        Departure::AfterItsMove
    } else if kinds::runs_pods(&bound.api_version, &bound.kind) {
        Departure::Now
    } else {
        Departure::AfterWorkloads
    }
}

fn release_delay(facts: &dyn Facts, binding: Option<&BindingSummary>) -> SignedDuration {
    let by_policy = || {
        let policy = facts.policy(binding?.claimant.as_ref()?).found()?;
        MoveOptions::from_annotations(policy.metadata.annotations.as_ref()?).ok()?.release_delay
    };
    let delay = by_policy().unwrap_or(facts.settings().release_delay);
    delay.try_into().unwrap_or(SignedDuration::MAX)
}
