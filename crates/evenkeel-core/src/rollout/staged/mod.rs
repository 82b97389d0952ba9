//! A release under a RolloutPolicy. One step passes the stages that are done, gives clusters their
//! turns, and fails a release that has stopped. All that it decides goes into the record.

mod dealing;
mod gate;
mod report;

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{OnFailure, ReleaseProgress, RolloutPolicySpec};

use self::gate::Gate;
use super::site::Site;
use super::stages::{self, Fleet, Stage};
use super::turns::Turn;
use super::verdict::{Situation, Verdict};
use super::{Catalogue, Number, Outcome, ReleaseRecord, deadline};
use crate::render::Payload;

/// Why a cluster that has been given a revision cannot be sent it yet.
pub(crate) struct AwaitedConfiguration {
    pub(crate) why: String,
    /// It comes with another workload's release, whose pace is not this one's fault.
    pub(crate) is_anothers: bool,
}

/// For a cluster that goes from the one revision to the other, and whether that other is the good one.
type ConfigurationCheck<'a> = dyn Fn(&Site, [Number; 2], bool) -> Option<AwaitedConfiguration> + 'a;

pub(crate) struct Inputs<'a> {
    /// An error says why the release is held.
    pub(crate) policy: Result<&'a RolloutPolicySpec, &'a str>,
    /// The template has been edited since the latest revision, and the edit could not be stored.
    pub(crate) has_unstored_edit: bool,
    pub(crate) catalogue: &'a Catalogue,
    pub(crate) fleet: &'a Fleet,
    /// The revision that each Work is made from.
    pub(crate) sent: &'a BTreeMap<String, Number>,
    pub(crate) awaited_configuration: &'a ConfigurationCheck<'a>,
}

struct Release<'a> {
    record: &'a mut ReleaseRecord,
    sites: Vec<Site>,
    inputs: &'a Inputs<'a>,
    situation: &'a Situation<'a>,
    /// The clusters that the latest revision changes anything in.
    changed: BTreeSet<String>,
    /// Empty once the latest revision is complete or rolled back.
    stages: Vec<Stage>,
    /// The first stage that has not passed, and what keeps it from passing.
    front: Option<(usize, Gate)>,
    turns: BTreeMap<String, Turn>,
    /// Why a cluster cannot be given the revision that it is due.
    faults: BTreeMap<String, String>,
    progress: Option<ReleaseProgress>,
    /// Whether anything has been decided that rests on the members' reports.
    needs_look: bool,
    /// A report has broken the soak. That stands, even if a look would find the replicas back.
    has_lost_replicas: bool,
}

pub(crate) fn step(
    record: &mut ReleaseRecord,
    sites: Vec<Site>,
    inputs: &Inputs,
    situation: &Situation,
) -> Verdict {
    record
        .apart
        .retain(|name, _| sites.iter().any(|site| site.name == *name && site.sent.is_some()));
    let mut release = Release {
        record,
        sites,
        inputs,
        situation,
        changed: BTreeSet::new(),
        stages: Vec::new(),
        front: None,
        turns: BTreeMap::new(),
        faults: BTreeMap::new(),
        progress: None,
        needs_look: false,
        has_lost_replicas: false,
    };
    release.take_back_superseded_turns();
    release.expect_what_was_given();
    release.pass_stages();
    release.deal_turns();
    if release.is_overdue() {
        let why = format!("no progress for {}s: {}", release.deadline().as_secs(), release.waits());
        release.fail(why);
        release.deal_turns();
    }
    release.verdict()
}

impl Release<'_> {
    fn outcome(&self) -> Option<Outcome> {
        self.record.latest().map(|entry| entry.outcome)
    }

    fn payload(&self, site: &Site, revision: Number) -> Result<Payload, String> {
        let cluster = site.cluster.as_deref().ok_or("its Cluster cannot be read")?;
        self.inputs.catalogue.payload(revision, cluster, site.replicas)
    }

    fn differ(&self, site: &Site, revisions: [Number; 2]) -> bool {
        site.cluster
            .as_deref()
            .is_none_or(|it| self.inputs.catalogue.differ(revisions, it, site.replicas))
    }

    /// The revision that a cluster's Work is made from, if the record has given it another since.
    fn outrun(&self, site: &Site) -> Option<Number> {
        self.inputs
            .sent
            .get(&site.name)
            .copied()
            .filter(|sent| *sent != self.record.revision_in(&site.name))
    }

    /// A turn that still waits for another workload's configuration has changed nothing. Once its
    /// revision is superseded, it would only hold the budget.
    fn take_back_superseded_turns(&mut self) {
        let wanted = [self.record.good, self.record.goal()];
        let taken_back = |site: &Site| {
            let is_superseded = !wanted.contains(&self.record.revision_in(&site.name));
            let sent = self.outrun(site).filter(|_| {
                is_superseded && self.awaited_configuration(site).is_some_and(|it| it.is_anothers)
            })?;
            let is_at_hand = self.inputs.catalogue.revision(sent).is_some();
            Some((site.name.clone(), if is_at_hand { sent } else { self.record.good }))
        };
        for (name, revision) in Vec::from_iter(self.sites.iter().filter_map(taken_back)) {
            self.record.give(&name, revision);
        }
    }

    /// A turn is recorded before its Work is written, and counts from then on.
    fn expect_what_was_given(&mut self) {
        let mut sites = std::mem::take(&mut self.sites);
        for site in &mut sites {
            if let Some(sent) = self.outrun(site) {
                let given = self.record.revision_in(&site.name);
                let dip = self.dip(site, given).unwrap_or(0);
                if dip > 0 || self.differ(site, [sent, given]) {
                    site.expect_change(dip);
                }
            }
        }
        self.sites = sites;
        self.mark_goal();
    }

    fn mark_goal(&mut self) {
        let goal = self.record.goal();
        self.sites
            .iter_mut()
            .for_each(|site| site.has_goal = self.record.revision_in(&site.name) == goal);
    }

    /// The most pods that a cluster may take down on its way to a revision.
    fn dip(&self, site: &Site, revision: Number) -> Result<i64, String> {
        let next = self.payload(site, revision)?;
        let restarts = site.sent.as_ref().is_some_and(|sent| sent.restarts_for(&next));
        Ok(if restarts { site.dip_for(self.situation.rolling, &next) } else { 0 })
    }

    fn pass_stages(&mut self) {
        if !matches!(self.outcome(), Some(Outcome::RollingOut | Outcome::Failed)) {
            return;
        }
        let (goal, good) = (self.record.goal(), self.record.good);
        let changes = |site: &&Site| {
            self.differ(site, [good, goal])
                || self.differ(site, [self.record.revision_in(&site.name), goal])
        };
        self.changed = self.sites.iter().filter(changes).map(|site| site.name.clone()).collect();
        let is_failed = self.outcome() == Some(Outcome::Failed);
        if self.changed.is_empty() && !is_failed {
            return self.complete();
        }
        let Ok(policy) = self.inputs.policy else { return };
        self.stages = stages::arrange(policy, self.inputs.fleet, &self.sites);
        if self.record.attempt.passed.is_empty() {
            let can_prove = |site: &Site| {
                site.is_awaited()
                    && site.want.min(site.size) > 0
                    && self.changed.contains(&site.name)
            };
            stages::lend_canary(&mut self.stages, &self.sites, can_prove);
        }
        for (index, stage) in self.stages.iter().enumerate() {
            // A stage that was skipped may have been given a copy since.
            let lacks_it = |it: &Site| {
                stage.clusters.contains(&it.name) && self.changed.contains(&it.name) && !it.has_goal
            };
            if self.sites.iter().any(lacks_it)
                && gate::unapproved(stage, self.record, self.situation).is_some()
            {
                self.record.attempt.passed.retain(|name| *name != stage.name);
            }
            if self.record.attempt.passed.contains(&stage.name) {
                continue;
            }
            let breaks = self.record.attempt.breaks;
            let mut gate = if is_failed {
                Gate::Shut
            } else {
                gate::judge(stage, &self.sites, &self.changed, self.record, self.situation)
            };
            if gate == Gate::Passes && self.situation.pause().is_some() {
                gate = Gate::Shut;
            }
            self.needs_look |= gate == Gate::Passes;
            self.has_lost_replicas |= self.record.attempt.breaks > breaks;
            match gate {
                Gate::Passes => {
                    let attempt = &mut self.record.attempt;
                    attempt.passed.push(stage.name.clone());
                    (attempt.soak, attempt.breaks) = (None, 0);
                }
                Gate::Fails(why) => {
                    self.front = Some((index, Gate::Shut));
                    return self.fail(why);
                }
                gate => return self.front = Some((index, gate)),
            }
        }
        if !is_failed {
            self.complete();
        }
    }

    fn complete(&mut self) {
        self.record.complete(holders(&self.sites));
        self.stages.clear();
    }

    fn fail(&mut self, why: String) {
        const MOST_CHARS: usize = 600;
        let stage =
            self.front_stage().map(|it| format!("in stage {}, ", it.name)).unwrap_or_default();
        let why = format!("{stage}{why}").chars().take(MOST_CHARS).collect();
        (self.needs_look, self.progress) = (true, None);
        self.front.iter_mut().for_each(|(_, gate)| *gate = Gate::Shut);
        if self.inputs.policy.is_ok_and(|it| it.on_failure == OnFailure::Rollback) {
            self.record.roll_back(self.record.good, why, holders(&self.sites));
            (self.stages, self.front) = (Vec::new(), None);
            self.mark_goal();
        } else {
            self.record.fail(why);
        }
    }

    fn front_stage(&self) -> Option<&Stage> {
        self.stages.get(self.front.as_ref()?.0)
    }

    fn stage_of(&self, site: &Site) -> Option<(usize, &Stage)> {
        self.stages.iter().enumerate().find(|(_, stage)| stage.clusters.contains(&site.name))
    }

    fn awaited_configuration(&self, site: &Site) -> Option<AwaitedConfiguration> {
        let given = self.record.revision_in(&site.name);
        (self.inputs.awaited_configuration)(
            site,
            [self.outrun(site)?, given],
            given == self.record.good,
        )
    }

    fn deadline(&self) -> std::time::Duration {
        let by_policy = self.inputs.policy.ok().and_then(|it| it.progress_deadline_seconds);
        deadline::length(by_policy, self.situation.spec)
    }

    /// Notes the progress, if the deadline is running.
    fn is_overdue(&mut self) -> bool {
        let waits_for_others = self.turns.values().any(|turn| *turn == Turn::Drains)
            || self
                .sites
                .iter()
                .any(|site| self.awaited_configuration(site).is_some_and(|it| it.is_anothers));
        if !matches!(self.front, Some((_, Gate::Updating)))
            || self.situation.pause().is_some()
            || waits_for_others
        {
            return false;
        }
        let shown = self.situation.shown_of(&self.record.goal().to_string());
        let is_same_stage =
            |shown: &&evenkeel_api::ReleaseStatus| shown.stages == self.stage_lines();
        let earlier = shown.filter(is_same_stage).and_then(|it| it.progress.as_ref());
        let progress = deadline::track(earlier, &self.sites, self.situation.now);
        let is_late = deadline::due(&progress, self.deadline(), self.situation.watched_since)
            <= self.situation.now;
        self.progress = Some(progress);
        is_late
    }
}

/// The clusters that have a copy.
fn holders(sites: &[Site]) -> impl Iterator<Item = &str> {
    sites.iter().filter(|site| site.sent.is_some()).map(|site| site.name.as_str())
}
