//! Which revision each cluster is due, and whose turn it is.

use std::collections::BTreeMap;

use super::Release;
use super::gate::Gate;
use crate::rollout::site::{Access, Knowledge, Site};
use crate::rollout::stages::Stage;
use crate::rollout::turns::{self, Candidate, Terms, Turn};
use crate::rollout::{Number, Outcome, Situation, budget};

/// What it takes to bring a cluster to the revision that it is due.
enum Need {
    Nothing,
    /// The revision is the same for it as the one that it has.
    Renumbering,
    Turn {
        dip: i64,
    },
    /// The revision cannot be rendered for it.
    Mending(String),
}

impl Release<'_> {
    pub(super) fn deal_turns(&mut self) {
        let (mut candidates, mut due, mut renumbered) = (Vec::new(), BTreeMap::new(), Vec::new());
        self.faults.clear();
        for site in self.sites.iter().filter(|site| site.sent.is_some()) {
            let Some((revision, concurrency)) = self.due(site) else { continue };
            let name = site.name.clone();
            match self.need(site, revision) {
                Need::Renumbering => renumbered.push((name, revision)),
                Need::Mending(why) => drop(self.faults.insert(name, why)),
                Need::Turn { dip } if site.access == Access::Open => {
                    let is_proven =
                        revision == self.record.good && self.record.revision_in(&name) != revision;
                    let is_goal = revision == self.record.goal();
                    due.insert(name.clone(), revision);
                    candidates.push(Candidate { name, dip, concurrency, is_proven, is_goal });
                }
                Need::Turn { .. } | Need::Nothing => {}
            }
        }
        renumbered.iter().for_each(|(name, revision)| self.record.give(name, *revision));
        self.mark_goal();
        let terms = Terms { budget: self.budget(), drained: self.situation.drained };
        self.turns = turns::deal(&mut self.sites, candidates, terms);
        due.retain(|name, _| self.turns.get(name).is_some_and(Turn::starts));
        due.iter().for_each(|(name, revision)| self.record.give(name, *revision));
        self.needs_look |= !due.is_empty();
    }

    /// The revision that a cluster may be given now, and how many may be updating with it.
    fn due(&self, site: &Site) -> Option<(Number, usize)> {
        let (goal, good, has) =
            (self.record.goal(), self.record.good, self.record.revision_in(&site.name));
        let is_paused =
            self.situation.pause().is_some() && self.outcome() != Some(Outcome::RolledBack);
        if is_paused || matches!(self.front, Some((_, Gate::Gathering { .. }))) {
            return None;
        }
        let is_open = |(index, stage): &(usize, &Stage)| match &self.front {
            _ if self.outcome() != Some(Outcome::RollingOut) => false,
            Some((front, gate)) if front <= index => front == index && gate.is_open(),
            _ => self.record.attempt.passed.contains(&stage.name),
        };
        match self.stage_of(site).filter(is_open) {
            Some((_, stage)) => Some((goal, stage.concurrency)),
            None if goal == good || has <= good || has != goal && is_stuck(site) => {
                Some((good, usize::MAX))
            }
            None => None,
        }
    }

    fn need(&self, site: &Site, revision: Number) -> Need {
        let has = self.record.revision_in(&site.name);
        match (has == revision, self.has_drifted(site)) {
            (true, false) => Need::Nothing,
            (false, false)
                if !self.differ(site, [has, revision]) && self.payload(site, revision).is_ok() =>
            {
                Need::Renumbering
            }
            _ => self.dip(site, revision).map_or_else(Need::Mending, |dip| Need::Turn { dip }),
        }
    }

    /// Whether its own revision would replace its pods, as after a change to its Cluster's labels.
    pub(super) fn has_drifted(&self, site: &Site) -> bool {
        let own = || self.payload(site, self.record.revision_in(&site.name)).ok();
        self.outrun(site).is_none()
            && own().zip(site.sent.as_ref()).is_some_and(|(own, sent)| sent.restarts_for(&own))
    }

    fn budget(&self) -> Option<i64> {
        let Situation { rolling, spec, orders, .. } = *self.situation;
        let budget =
            budget::size(self.inputs.policy.ok(), rolling, spec, turns::total(&self.sites));
        let is_ignored = self
            .record
            .latest()
            .is_some_and(|it| orders.ignore_budget_of(&it.revision.to_string()));
        (!is_ignored).then_some(budget)
    }
}

/// Whether it serves nothing of a revision that has been superseded. It holds budget that the new
/// one needs, so it goes back. One where that revision runs is never taken back unasked.
fn is_stuck(site: &Site) -> bool {
    let has_cause = site.trouble.is_some() || site.has_timed_out || site.pods.is_mid_rollout;
    site.knowledge != Knowledge::Awaited
        && !site.is_up()
        && site.new_and_available() == 0
        && has_cause
}
