//! A release as `evenkeel rollout status` shows it. The field names are the public output of `-o json`.

use evenkeel_api::{Binding, ClusterRelease, CopyState, StageStatus, condition};
use serde::Serialize;

use super::text::{Block, or_dash, row};
use crate::binding::conditions::SCHEDULED;
use crate::claim::Claim;
use crate::report::overview::{ShareRow, WorkloadRow, WorkloadState};
use crate::rollout::{Number, Outcome, Phase, ROLLING_OUT, ReleaseRecord, Steering, budget};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseView {
    pub revision: String,
    pub phase: Phase,
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub awaited_approval: String,
    pub stages: Vec<StageStatus>,
    pub clusters: Vec<ClusterRelease>,
    /// Waiting longer would not change its outcome.
    #[serde(skip)]
    pub is_over: bool,
    /// It has failed, and some cluster has yet to get the last good revision back.
    #[serde(skip)]
    pub is_restoring: bool,
}

impl ReleaseView {
    /// `None` for a workload whose edits go to every cluster at once. A status that is older than
    /// the template's `generation`, or than an order on the binding, is not taken for the outcome.
    pub fn of(binding: &Binding, generation: Option<i64>) -> Option<Self> {
        let (record, row) = (ReleaseRecord::of(binding), WorkloadRow::of(binding));
        let is_followed = Claim::on(&binding.metadata).is_some();
        if record.is_none()
            && !budget::is_default_for(binding)
            && is_followed
            && condition::find(&binding.status.conditions, SCHEDULED).is_some()
        {
            return None;
        }
        let status = binding.status.release.as_deref().cloned().unwrap_or_default();
        let (phase, latest) =
            (Phase::of(&binding.status), record.as_ref().and_then(ReleaseRecord::latest));
        let is_rolled_back = latest.is_some_and(|it| it.outcome == Outcome::RolledBack);
        let agrees = latest.is_none_or(|it| {
            let has_failed = is_rolled_back || it.outcome == Outcome::Failed;
            let is_shown_failed = matches!(phase, Some(Phase::Failed | Phase::RolledBack));
            it.revision.to_string() == status.revision
                && (has_failed == is_shown_failed || phase == Some(Phase::Held))
        });
        let is_current = Some(status.template_generation) >= generation
            && agrees
            && !Steering::is_pending(binding);
        let message =
            condition::find(&binding.status.conditions, ROLLING_OUT).map(|it| it.message.clone());
        let is_at_rest = status.clusters.is_empty();
        // The members may be yet to come up for the first time, or may refuse the edit.
        let is_refused =
            binding.status.aggregated_status.iter().any(|it| !it.applied_message.is_empty());
        let is_unready = is_at_rest
            && (is_refused
                || row.state != WorkloadState::Ready && row.total.ready < row.total.wanted.max(1));
        let (phase, message) = match phase {
            _ if !is_followed => (Phase::Held, row.message.clone()),
            _ if !is_current => (
                Phase::Progressing,
                "The control plane has yet to take up the latest change.".into(),
            ),
            _ if is_unready => {
                let counts = format!("{} of {} are ready", row.total.ready, row.total.wanted);
                (
                    Phase::Progressing,
                    format!(
                        "Revision {}: {}.",
                        status.revision,
                        row.remarks().next().unwrap_or(&counts).trim_end_matches('.')
                    ),
                )
            }
            Some(Phase::Held) if is_at_rest && !status.revision.is_empty() => {
                (Phase::Complete, message.unwrap_or_default())
            }
            phase => (
                phase.unwrap_or(Phase::Complete),
                message.unwrap_or_else(|| format!("Revision {} is complete.", status.revision)),
            ),
        };
        let at_rest = |share: &ShareRow| ClusterRelease {
            name: share.name.clone(),
            stage: String::new(),
            revision: status.revision.clone(),
            state: if share.count.ready >= share.count.wanted {
                CopyState::Healthy
            } else {
                CopyState::Updating
            },
            message: format!("{} of {} are ready", share.count.ready, share.count.wanted),
        };
        let clusters =
            if is_at_rest { row.clusters.iter().map(at_rest).collect() } else { status.clusters };
        let good = record.as_ref().map(|it| it.good.to_string());
        let is_back = |it: &ClusterRelease| {
            it.state == CopyState::Skipped || Some(&it.revision) == good.as_ref()
        };
        Some(Self {
            is_over: phase.is_over(),
            is_restoring: is_rolled_back
                && (phase != Phase::RolledBack || !clusters.iter().all(is_back)),
            revision: status.revision,
            phase,
            message,
            awaited_approval: status.awaited_approval,
            stages: status.stages,
            clusters,
        })
    }
}

/// The revisions that are kept, with the clusters that have each.
pub fn history(binding: &Binding, record: &ReleaseRecord) -> Block {
    let rows = record.history.iter().map(|it| {
        let (outcome, clusters) =
            (format!("{:?}", it.outcome), holders(binding, record, it.revision));
        row![it.revision, it.at, outcome, or_dash(&clusters.join(",")), it.change]
    });
    Block::table(row!["REVISION", "BEGAN", "OUTCOME", "CLUSTERS", "CHANGE"], rows)
}

pub fn holders<'a>(binding: &'a Binding, record: &ReleaseRecord, revision: Number) -> Vec<&'a str> {
    let all = binding.status.aggregated_status.iter().map(|it| it.cluster_name.as_str());
    all.filter(|name| record.revision_in(name) == revision).collect()
}

pub fn clusters(lines: &[ClusterRelease]) -> Block {
    let rows = lines.iter().map(|it| {
        row![or_dash(&it.stage), it.name, it.revision, format!("{:?}", it.state), it.message]
    });
    Block::table(row!["STAGE", "CLUSTER", "REVISION", "STATE", "MESSAGE"], rows)
}
