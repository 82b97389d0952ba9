//! From a step of a staged release to what each Work gets, and to what the binding shows.

use evenkeel_api::{ClusterRelease, CopyState, ReleaseStatus, StageState, StageStatus};

use super::Release;
use super::gate::Gate;
use crate::rollout::site::Site;
use crate::rollout::turns::Turn;
use crate::rollout::verdict::{self, Phase, Verdict};
use crate::rollout::{Approval, Number, Outcome, deadline};

impl Release<'_> {
    pub(super) fn verdict(self) -> Verdict {
        let mut verdict = Verdict {
            needs_look: self.needs_look && !self.has_lost_replicas,
            ..Verdict::default()
        };
        self.sites.iter().for_each(|site| self.dispatch(site, &mut verdict));
        let latest = self.record.latest().map(|it| it.revision).unwrap_or_default();
        let lines = self.lines();
        for line in
            Vec::from_iter(lines.iter().filter(|line| self.is_behind(&line.name, latest, &verdict)))
        {
            let why = match (self.inputs.policy, self.outcome()) {
                (Err(why), _) if self.inputs.has_unstored_edit => why.into(),
                (_, Some(Outcome::RolledBack)) => format!("revision {latest} is rolled back"),
                _ if line.message.is_empty() => "it waits for its turn".into(),
                _ => line.message.clone(),
            };
            verdict.behind.insert(line.name.clone(), why);
        }
        let is_settled = self.is_settled(&verdict);
        let (phase, message) = self.condition(latest, &lines, is_settled);
        let skipped = if self.outcome() == Some(Outcome::RolledBack) {
            String::new()
        } else {
            verdict::skipped(&lines, &verdict.behind)
        };
        verdict.failure = match &self.record.attempt.failure {
            Some(why) if phase != Phase::Held => {
                Some(format!("Revision {latest} has failed: {why}."))
            }
            _ => None,
        };
        let is_at_rest = is_settled && self.outcome() == Some(Outcome::Complete);
        if !is_at_rest {
            verdict.note_turns(&self.sites, &self.turns);
        }
        // The first revision is no release.
        let is_news = self.record.history.len() > 1
            || phase != Phase::Complete
            || Phase::of(self.situation.shown).is_some();
        verdict.condition = is_news.then_some((phase, message + &skipped));
        verdict.wake_at = match (&self.front, &self.progress) {
            (Some((_, Gate::Soaking { until } | Gate::Gathering { until })), _) => Some(*until),
            (_, progress) => progress
                .as_ref()
                .map(|it| deadline::due(it, self.deadline(), self.situation.watched_since)),
        };
        let awaited_approval = match &self.front {
            Some((_, Gate::AwaitsApproval(stage))) => {
                Approval { revision: latest, stage }.to_string()
            }
            _ => String::new(),
        };
        verdict.status = Some(ReleaseStatus {
            revision: latest.to_string(),
            policy: self.record.policy.clone(),
            stages: self.stage_lines(),
            clusters: if is_at_rest && verdict.behind.is_empty() { Vec::new() } else { lines },
            awaited_approval,
            progress: self.progress.clone(),
            ..ReleaseStatus::default()
        });
        verdict
    }

    /// A Work keeps what it has until its configuration is there, or while it waits for a turn.
    fn dispatch(&self, site: &Site, verdict: &mut Verdict) {
        let (name, given) = (site.name.clone(), self.record.revision_in(&site.name));
        let has_turn = self.turns.get(&name).is_some_and(Turn::starts);
        let stays =
            self.awaited_configuration(site).is_some() || self.has_drifted(site) && !has_turn;
        let (payload, revision) = match (self.payload(site, given), site.sent.clone()) {
            (Ok(_), Some(sent)) if stays => (sent, self.outrun(site).unwrap_or(given)),
            (Ok(payload), _) => (payload, given),
            (Err(_), Some(sent)) => (sent, self.outrun(site).unwrap_or(given)),
            (Err(why), None) => return drop(verdict.blocked.insert(name, why)),
        };
        verdict.payloads.insert(name.clone(), payload);
        verdict.revisions.insert(name, revision);
    }

    fn is_behind(&self, cluster: &str, latest: Number, verdict: &Verdict) -> bool {
        self.inputs.has_unstored_edit
            || verdict.revisions.get(cluster).is_some_and(|it| *it != latest)
            || verdict::wait(self.turns.get(cluster)).is_some()
    }

    /// Whether every cluster that can be reached has the goal, and has come up with it.
    fn is_settled(&self, verdict: &Verdict) -> bool {
        let goal = self.record.goal();
        let shown = self.situation.shown.release.iter().flat_map(|it| &it.clusters);
        // Only a cluster that a release has changed is waited for. Pods come and go in the others.
        let was_changing = |site: &Site| {
            let is_at_work = |it: &ClusterRelease| match it.state {
                CopyState::Updating | CopyState::Failing => true,
                // Its turn may have come since that was shown.
                CopyState::Waiting => {
                    it.revision.parse().is_ok_and(|had| self.differ(site, [had, goal]))
                }
                CopyState::Healthy | CopyState::Skipped => false,
            };
            !matches!(
                Phase::of(self.situation.shown),
                None | Some(Phase::Complete | Phase::RolledBack)
            ) && shown.clone().any(|it| it.name == site.name && is_at_work(it))
        };
        self.sites.iter().filter(|site| site.is_awaited()).all(|site| {
            verdict.revisions.get(&site.name) == Some(&goal)
                && !self.turns.contains_key(&site.name)
                && (site.is_up()
                    || !was_changing(site)
                        && self.outrun(site).is_none_or(|sent| !self.differ(site, [sent, goal])))
        })
    }

    fn lines(&self) -> Vec<ClusterRelease> {
        let has_failed = self.outcome() == Some(Outcome::Failed);
        let line = |site: &Site| {
            let idle = || match (self.stage_of(site), &self.front) {
                _ if has_failed => "the release has failed".into(),
                _ if self.situation.pause().is_some() => "the release is paused".into(),
                (Some((own, stage)), Some((front, _))) if own > *front => {
                    format!("stage {} is not open yet", stage.name)
                }
                (_, Some((_, Gate::AwaitsApproval(_)))) => "it awaits approval".into(),
                (_, Some((_, Gate::Gathering { .. }))) => "it is about to start".into(),
                _ => "the release is held".into(),
            };
            let wait = (self.faults.get(&site.name).cloned())
                .or_else(|| self.awaited_configuration(site).map(|it| it.why))
                .or_else(|| verdict::wait(self.turns.get(&site.name)))
                .or_else(|| (!site.has_goal).then(idle));
            let revision = self
                .outrun(site)
                .filter(|_| wait.is_some())
                .unwrap_or(self.record.revision_in(&site.name));
            let stage = self.stage_of(site).map(|(_, it)| it.name.clone()).unwrap_or_default();
            ClusterRelease { stage, ..verdict::line(site, revision.to_string(), wait, has_failed) }
        };
        self.sites.iter().map(line).collect()
    }

    pub(super) fn stage_lines(&self) -> Vec<StageStatus> {
        let line = |(index, stage): (usize, &super::Stage)| {
            let state = match &self.front {
                _ if self.record.attempt.passed.contains(&stage.name) => StageState::Passed,
                Some((front, _)) if *front == index => StageState::Current,
                _ => StageState::Pending,
            };
            StageStatus { name: stage.name.clone(), state }
        };
        self.stages.iter().enumerate().map(line).collect()
    }

    /// What the clusters of the open stages are waiting for.
    pub(super) fn waits(&self) -> String {
        let stages = self.stage_lines();
        let is_shut =
            |name: &str| stages.iter().any(|it| it.name == name && it.state == StageState::Pending);
        verdict::waits(self.lines().iter().filter(|it| !is_shut(&it.stage)))
    }

    fn condition(
        &self,
        latest: Number,
        lines: &[ClusterRelease],
        is_settled: bool,
    ) -> (Phase, String) {
        let failure = self.record.attempt.failure.as_deref().unwrap_or_default();
        let (good, stage) = (self.record.good, self.front_stage().map_or("", |it| &it.name));
        let gate = self.front.as_ref().map(|(_, gate)| gate);
        match (self.outcome(), self.inputs.policy, self.situation.pause()) {
            (_, Err(why), _) if self.inputs.has_unstored_edit => {
                (Phase::Held, format!("The latest edit is held: {why}."))
            }
            (Some(Outcome::RolledBack), ..) if is_settled => (
                Phase::RolledBack,
                format!("Revision {latest} is rolled back to revision {good}: {failure}."),
            ),
            (Some(Outcome::RolledBack), ..) => (
                Phase::Failed,
                format!(
                    "Revision {latest} has failed: {failure}. Revision {good} is being restored: {}.",
                    verdict::waits(lines.iter())
                ),
            ),
            (Some(Outcome::Failed), ..) => (
                Phase::Failed,
                format!(
                    "Revision {latest} has failed: {failure}. Edit the workload, or use `evenkeel rollout abort` or `resume`."
                ),
            ),
            (Some(Outcome::Complete), Err(why), _) if is_settled => {
                (Phase::Held, format!("The next edit will be held: {why}."))
            }
            (Some(Outcome::Complete), ..) if is_settled => {
                (Phase::Complete, format!("Revision {latest} is complete."))
            }
            (Some(Outcome::RollingOut), Err(why), _) => {
                (Phase::Held, format!("Revision {latest} is held: {why}."))
            }
            (_, _, Some(way_out)) => {
                (Phase::Paused, format!("Revision {latest} is paused: {way_out}."))
            }
            _ => match gate {
                Some(Gate::Held(why)) => {
                    (Phase::Held, format!("Revision {latest} is held at stage {stage}: {why}."))
                }
                Some(Gate::AwaitsApproval(name)) => (
                    Phase::AwaitingApproval,
                    format!(
                        "Revision {latest} awaits approval for stage {name}: `evenkeel rollout approve` gives it."
                    ),
                ),
                Some(Gate::Soaking { until }) => (
                    Phase::Soaking,
                    format!("Revision {latest} soaks in stage {stage} until {until:.0}."),
                ),
                Some(_) => (
                    Phase::Progressing,
                    format!("Revision {latest}, stage {stage}: {}.", self.waits()),
                ),
                None => (
                    Phase::Progressing,
                    format!("Revision {latest}: {}.", verdict::waits(lines.iter())),
                ),
            },
        }
    }
}
