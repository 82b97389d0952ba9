//! Choosing clusters for a whole affinity group, when one of its members cannot stay or is rebalanced.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{BindingSpec, Cluster, TargetCluster};

use super::due::Trigger;
use super::placer::{Placer, is_pinned};
use crate::cluster;
use crate::object::meta;
use crate::place::eviction;
use crate::place::groups::{Mate, Mobility};
use crate::schedule::{
    self, Decision, Dialect, Failure, Mode, PodNotes, Rejection, Request, Reserved, Safeguards,
    Units,
};

/// How many choices of clusters are tried for room for the whole group.
const MOST_TRIES: usize = 8;

impl Placer<'_> {
    /// Places the workload with its group, or else where its group can follow.
    pub(super) fn decide(&mut self, cause: Trigger) -> Result<Decision, Failure> {
        let beside_them = self.decide_alone(cause);
        let will_do = match &beside_them {
            Ok(it) => {
                cause != Trigger::Asked && self.company.abandoned(&it.clusters).next().is_none()
            }
            Err(failure) => is_pinned(failure),
        };
        if will_do || !self.may_lead(cause) {
            return beside_them;
        }
        let barred_to_all = self.barred_to_the_group();
        let usual = std::mem::replace(&mut self.barred, barred_to_all);
        let led = self.lead(cause);
        self.barred = usual;
        led.or_else(|failure| beside_them.or(Err(failure)))
    }

    /// Growing, or being new, is no reason to move the others' pods.
    fn may_lead(&self, cause: Trigger) -> bool {
        let (spec, mates) = (&self.binding.spec, &self.company.mates);
        let runs_pods = |it: &&Mate| it.spec.counts_pods();
        !mates.is_empty()
            && match cause {
                // The first of a group to be rebalanced chooses for all.
                Trigger::Asked => spec
                    .reschedule_triggered_at
                    .iter()
                    .all(|at| !self.company.has_moved_since(at.0)),
                Trigger::Evicted => self.evicted().iter().any(|it| spec.is_placed_on(it)),
                Trigger::HolderRemoved => true,
                Trigger::RulesChanged => !spec.clusters.is_empty() || !mates.iter().any(runs_pods),
                Trigger::Cramped | Trigger::Retry | Trigger::Scaled | Trigger::Routine => false,
            }
    }

    fn lead(&mut self, cause: Trigger) -> Result<Decision, Failure> {
        for _ in 0..MOST_TRIES {
            let decision = self.decide_alone(cause)?;
            let Some(why) = self.cannot_follow(&decision.clusters) else { return Ok(decision) };
            self.barred.extend(decision.clusters.into_iter().map(|it| (it.name, why.clone())));
        }
        Err(schedule::Obstacle::NoRoomForGroup { tries: MOST_TRIES }.into())
    }

    /// The clusters that some member of the group cannot go to.
    fn barred_to_the_group(&self) -> BTreeMap<String, Rejection> {
        let mut barred = self.fleet.groups.taken_by_rivals(&self.binding.spec);
        for mate in &self.company.mates {
            let (open, why) = match mate.mobility {
                Mobility::Finishing => continue,
                Mobility::Pinned(_) => (
                    mate.spec.clusters.iter().map(|it| it.name.as_str()).collect(),
                    mate.is_elsewhere(),
                ),
                Mobility::Free => {
                    let why = format!("it must stay with {}, which may not run there", mate.name);
                    (self.open_to(&mate.spec), Rejection::Group(why))
                }
            };
            let names = self.fleet.clusters.iter().map(|it| meta::name(&it.metadata));
            for name in names.filter(|it| !open.contains(it) && !self.binding.spec.is_placed_on(it))
            {
                barred.entry(name.into()).or_insert_with(|| why.clone());
            }
        }
        barred
    }

    fn open_to(&self, spec: &BindingSpec) -> BTreeSet<&str> {
        let taken = self.fleet.groups.taken_by_rivals(spec);
        let eligible = schedule::eligible(spec, self.fleet.clusters).into_iter();
        let welcoming = eligible.filter(|it| {
            !cluster::is_draining(it) && !eviction::has_outstayed(spec, it, self.fleet.now)
        });
        welcoming.map(|it| meta::name(&it.metadata)).filter(|it| !taken.contains_key(*it)).collect()
    }

    /// Why the others would not all fit into these clusters after the workload.
    fn cannot_follow(&self, chosen: &[TargetCluster]) -> Option<Rejection> {
        let mut reserved = self.fleet.reserved.clone();
        reserve(&mut reserved, &self.binding.spec, &PodNotes::of(self.binding), chosen);
        let is_chosen = |it: &&Cluster| chosen.iter().any(|to| to.name == meta::name(&it.metadata));
        let clusters: Vec<_> = self.fleet.clusters.iter().copied().filter(is_chosen).collect();
        self.company.abandoned(chosen).find_map(|Mate { name, spec, notes, .. }| {
            let barred = &self.fleet.groups.taken_by_rivals(spec);
            let rules = Dialect::Safeguarded(Safeguards { reserved: &reserved, notes, barred });
            let request = Request { spec, mode: Mode::Fresh, current_term: None };
            match schedule::schedule(&request, &clusters, &rules) {
                Ok(decision) => {
                    reserve(&mut reserved, spec, notes, &decision.clusters);
                    None
                }
                Err(_) => Some(Rejection::Group(format!(
                    "it must stay with {name}, which does not fit there too"
                ))),
            }
        })
    }
}

/// Reserves what the placement adds to the one in `spec`.
fn reserve(
    reserved: &mut BTreeMap<String, Reserved>,
    spec: &BindingSpec,
    notes: &PodNotes,
    placement: &[TargetCluster],
) {
    let units = Units::of(spec, notes);
    let size =
        |share: &TargetCluster| i64::from(share.replicas).max((!spec.components.is_empty()).into());
    for share in placement {
        let held = spec.clusters.iter().find(|it| it.name == share.name).map_or(0, size);
        let room = reserved.entry(share.name.clone()).or_default();
        room.add(units.within(&share.name), (size(share) - held).max(0));
    }
}
