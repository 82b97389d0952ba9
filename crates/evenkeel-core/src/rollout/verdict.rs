//! What one step of a release is worked out from, and what comes of it.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{BindingStatus, ClusterRelease, CopyState, ReleaseStatus, condition};
use jiff::Timestamp;
use serde_json::Value;

use super::site::{Access, Knowledge, Site};
use super::turns::Turn;
use super::{Number, Orders};
use crate::binding::suspension;
use crate::event::EventReason;
use crate::interpret::kinds::{Release, Rolling};
use crate::render::Payload;
use crate::schedule::abridge;

pub const ROLLING_OUT: &str = "RollingOut";
/// Why a cluster lacks an edit of configuration. The binding's name follows.
pub const COMES_WITH_RELEASE: &str = "it comes with the release of the binding";
const MOST_CLUSTERS_NAMED: usize = 5;

/// What both kinds of release go by.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub(crate) rolling: Rolling,
    /// The template's, as it is now.
    pub(crate) spec: &'a Value,
    pub(crate) orders: Orders<'a>,
    /// The binding's, before this pass.
    pub(crate) shown: &'a BindingStatus,
    /// If traffic is steered: the clusters that have had none for the release delay.
    pub(crate) drained: Option<&'a BTreeSet<String>>,
    /// Since when this process has had the deadline running.
    pub(crate) watched_since: Timestamp,
    pub(crate) now: Timestamp,
}

/// The reason of the `RollingOut` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Phase {
    Progressing,
    Soaking,
    AwaitingApproval,
    Paused,
    /// Its policy is missing or cannot be met.
    Held,
    Failed,
    RolledBack,
    Complete,
}

/// One step of a release.
#[derive(Default)]
pub(crate) struct Verdict {
    /// What a cluster gets in place of the template's own spec or content.
    pub(crate) payloads: BTreeMap<String, Payload>,
    /// The revision that each Work is made from.
    pub(crate) revisions: BTreeMap<String, Number>,
    /// The clusters whose Works must stay as they are, and why.
    pub(crate) blocked: BTreeMap<String, String>,
    /// The clusters that lack the latest revision, and why.
    pub(crate) behind: BTreeMap<String, String>,
    /// The clusters whose last reports may be about the revision before the one that they have.
    pub(crate) unreported: BTreeSet<String>,
    /// The clusters that may lose every pod, and so are to get no traffic.
    pub(crate) dark: BTreeSet<String>,
    /// `None` until there has been a release.
    pub(crate) condition: Option<(Phase, String)>,
    pub(crate) status: Option<ReleaseStatus>,
    /// Why it has failed, in words that do not change.
    pub(crate) failure: Option<String>,
    /// Of the clusters that start although they are over the budget.
    pub(crate) warnings: Vec<String>,
    /// Whether the members must be read afresh before this step is taken.
    pub(crate) needs_look: bool,
    pub(crate) wake_at: Option<Timestamp>,
}

impl Phase {
    pub const ALL: [Self; 8] = [
        Self::Progressing,
        Self::Soaking,
        Self::AwaitingApproval,
        Self::Paused,
        Self::Held,
        Self::Failed,
        Self::RolledBack,
        Self::Complete,
    ];

    pub fn of(status: &BindingStatus) -> Option<Self> {
        let shown = condition::find(&status.conditions, ROLLING_OUT)?;
        Self::ALL.into_iter().find(|phase| format!("{phase:?}") == shown.reason)
    }

    /// The events for a revision that has come to this from `earlier`. Without a policy, only a
    /// failure is news.
    pub(crate) fn events(self, earlier: Option<Self>, is_staged: bool) -> Vec<EventReason> {
        let begins = earlier.is_none_or(|it| it.is_over() || it == Self::Held);
        let reasons = match self {
            _ if earlier == Some(self) => [None, None],
            Self::Failed => [Some(EventReason::ReleaseFailed), None],
            _ if !is_staged => [None, None],
            Self::RolledBack => [
                (earlier != Some(Self::Failed)).then_some(EventReason::ReleaseFailed),
                Some(EventReason::ReleaseRolledBack),
            ],
            Self::Held => [Some(EventReason::ReleaseHeld), None],
            Self::AwaitingApproval => [Some(EventReason::ReleaseAwaitsApproval), None],
            Self::Complete => [Some(EventReason::ReleaseComplete), None],
            Self::Progressing | Self::Soaking | Self::Paused => {
                [begins.then_some(EventReason::ReleaseStarted), None]
            }
        };
        reasons.into_iter().flatten().collect()
    }

    /// Whether nothing more happens until someone edits the workload or steers it.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Failed | Self::RolledBack | Self::Complete)
    }
}

impl Situation<'_> {
    /// A Deployment's own pause holds its release too.
    pub(super) fn pause(&self) -> Option<&'static str> {
        let by_spec = (self.spec["paused"] == true).then_some("spec.paused is true");
        by_spec.or(self.orders.is_paused.then_some("`evenkeel rollout resume` goes on"))
    }

    /// What the binding says of `revision`, unless that is new.
    pub(super) fn shown_of(&self, revision: &str) -> Option<&ReleaseStatus> {
        self.shown.release.as_deref().filter(|shown| shown.revision == revision)
    }
}

impl Verdict {
    /// For a workload whose Works stay as they are: what the binding has said of them still holds.
    pub(crate) fn as_shown(shown: &BindingStatus) -> Self {
        let status =
            shown.release.as_deref().map(|it| ReleaseStatus { progress: None, ..it.clone() });
        let lines = status
            .iter()
            .flat_map(|status| status.clusters.iter().filter(|it| it.revision != status.revision));
        let message = condition::find(&shown.conditions, ROLLING_OUT).map(|it| it.message.clone());
        let has_failed = matches!(Phase::of(shown), Some(Phase::Failed | Phase::RolledBack));
        Self {
            behind: lines
                .map(|it| (it.name.clone(), format!("it has revision {}", it.revision)))
                .collect(),
            failure: message.clone().filter(|_| has_failed),
            condition: Phase::of(shown).zip(message),
            status,
            ..Self::default()
        }
    }

    /// Whether a cluster's report may call pods updated that are not of the latest revision.
    pub(crate) fn is_outdated(&self, cluster: &str) -> bool {
        self.behind.contains_key(cluster) || self.unreported.contains(cluster)
    }

    /// What the template's status is to make of it.
    pub(crate) fn release(&self) -> Release<'_> {
        let is_staged =
            self.status.as_ref().is_some_and(|it| !it.policy.is_empty() && !it.stages.is_empty());
        match &self.failure {
            Some(why) => Release::Failed(why),
            None if is_staged || !self.behind.is_empty() || !self.unreported.is_empty() => {
                Release::Unproven
            }
            None => Release::AsReported,
        }
    }

    pub(crate) fn report(
        &self,
        status: &mut BindingStatus,
        generation: Option<i64>,
        now: Timestamp,
    ) {
        let template_generation = generation.unwrap_or(0);
        status.release =
            self.status.clone().map(|it| ReleaseStatus { template_generation, ..it }.into());
        let Some((phase, message)) = &self.condition else {
            return condition::remove(&mut status.conditions, ROLLING_OUT);
        };
        let is_under_way =
            !phase.is_over() && self.status.as_ref().is_none_or(|it| !it.clusters.is_empty());
        condition::set(
            &mut status.conditions,
            ROLLING_OUT,
            is_under_way,
            &format!("{phase:?}"),
            message,
            now,
        );
    }

    /// Takes in what follows from the turns that have been dealt.
    pub(super) fn note_turns(&mut self, sites: &[Site], turns: &BTreeMap<String, Turn>) {
        for (name, turn) in turns {
            if let Turn::StartsAlone { dip, budget } = turn {
                self.warnings.push(format!(
                    "{name} may take {dip} replicas down at once, and the budget is {budget}, so it is updated alone."
                ));
            }
        }
        let unreported =
            sites.iter().filter(|it| it.is_awaited() && it.knowledge != Knowledge::Current);
        self.unreported = unreported.map(|site| site.name.clone()).collect();
        let is_dark = |site: &&Site| turns.get(&site.name) == Some(&Turn::Drains) || site.is_dark();
        self.dark = sites.iter().filter(is_dark).map(|site| site.name.clone()).collect();
    }
}

/// One cluster's line in the status. `wait` says why it has not been given the goal, if it has not.
pub(super) fn line(
    site: &Site,
    revision: String,
    wait: Option<String>,
    has_failed: bool,
) -> ClusterRelease {
    let (state, message) = match (site.access, wait) {
        (Access::Down, _) => (CopyState::Skipped, "it is down".into()),
        (Access::Suspended, Some(_)) => (CopyState::Skipped, suspension::CAUSE.into()),
        (Access::Unreachable, _) => (
            if site.has_goal { CopyState::Updating } else { CopyState::Waiting },
            "it is unreachable".into(),
        ),
        (_, Some(why)) => (CopyState::Waiting, why),
        _ if site.is_up() => (CopyState::Healthy, String::new()),
        _ if site.knowledge == Knowledge::Awaited => {
            (CopyState::Updating, "it has not reported yet".into())
        }
        _ => {
            let is_failing = has_failed || site.trouble.is_some();
            let cause = site.trouble.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
            let new =
                if site.knowledge == Knowledge::Current { site.new_and_available() } else { 0 };
            let message = format!("{new} of {} new replicas are available{cause}", site.size);
            (if is_failing { CopyState::Failing } else { CopyState::Updating }, message)
        }
    };
    ClusterRelease { name: site.name.clone(), stage: String::new(), revision, state, message }
}

/// Why a cluster has not been given its turn.
pub(super) fn wait(turn: Option<&Turn>) -> Option<String> {
    match turn? {
        Turn::Waits(why) => Some(why.clone()),
        Turn::Drains => {
            Some("its traffic must leave first; see the condition TrafficSteered".into())
        }
        Turn::Starts | Turn::StartsAlone { .. } => None,
    }
}

/// What a release waits for: the clusters that are at work, or else those that cannot start.
pub(super) fn waits<'a>(lines: impl Iterator<Item = &'a ClusterRelease> + Clone) -> String {
    let those = |states: &[CopyState]| {
        let named = lines.clone().filter(|it| states.contains(&it.state));
        Vec::from_iter(named.map(|it| format!("in {}, {}", it.name, it.message)))
    };
    let mut parts = those(&[CopyState::Failing, CopyState::Updating]);
    if parts.is_empty() {
        parts = those(&[CopyState::Waiting]);
    }
    abridge(&parts, MOST_CLUSTERS_NAMED, "; ")
}

/// The end of a message: the clusters that have been left for later.
pub(super) fn skipped(lines: &[ClusterRelease], behind: &BTreeMap<String, String>) -> String {
    let left =
        lines.iter().filter(|it| it.state == CopyState::Skipped && behind.contains_key(&it.name));
    match Vec::from_iter(left.map(|it| format!("{} ({})", it.name, it.message))) {
        left if left.is_empty() => String::new(),
        left => format!(
            " Skipped, and to catch up later: {}.",
            abridge(&left, MOST_CLUSTERS_NAMED, ", ")
        ),
    }
}
