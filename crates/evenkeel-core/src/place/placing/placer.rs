//! Asking the scheduler on behalf of each cause, and storing its answer.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, BindingSpec, Cluster, EvictionTask, Quantity, TargetCluster};

use super::due::{self, Trigger};
use super::{Copies, FleetRoom, restraints};
use crate::binding::history::{History, LiveTotal};
use crate::binding::record::MoveRecord;
use crate::binding::shape::{self, is_divided, same_shares, total};
use crate::binding::traits::{Pin, Traits};

use crate::object::meta;
use crate::place::groups::Company;
use crate::place::runs::{self, Occasion};
use crate::place::{carryover, eviction, pins};
use crate::schedule::{
    self, Decision, Dialect, Failure, Mode, Obstacle, PodNotes, Rejection, Request, Reserved,
    Safeguards,
};
use crate::work::holding::{Holding, staying};
use crate::work::removal;
use crate::{cluster, moves, whole_seconds};

pub(super) struct Placer<'a> {
    pub(super) binding: &'a mut Binding,
    pub(super) history: History,
    pub(super) copies: Copies<'a>,
    pub(super) fleet: &'a FleetRoom<'a>,
    pub(super) company: Company<'a>,
    /// The clusters that its affinity groups rule out.
    pub(super) barred: BTreeMap<String, Rejection>,
}

impl Placer<'_> {
    pub(super) fn due(&mut self) -> Option<Trigger> {
        let Copies { holdings, retention_ends, .. } = self.copies;
        let is_retained = !retention_ends && holdings.iter().any(|held| held.retained);
        let asked = self.binding.spec.replicas;
        self.history.live_total.take_if(|total| total.asked != asked || !is_retained);
        due::cause(self.binding, &self.history, self.fleet.clusters, &self.shunned())
    }

    /// The clusters that the workload must leave or stay out of, whatever its policy allows.
    pub(super) fn shunned(&self) -> BTreeSet<&str> {
        let evicted = self.evicted();
        &evicted | &self.company.left_first_of(&evicted, &self.binding.spec)
    }

    /// Those of them that are drained or tainted, or where the workload has failed.
    pub(super) fn evicted(&self) -> BTreeSet<&str> {
        let spec = &self.binding.spec;
        let is_shunned = |cluster: &&&Cluster| {
            cluster::is_draining(cluster)
                || !spec.is_placed_on(meta::name(&cluster.metadata))
                    && eviction::has_outstayed(spec, cluster, self.fleet.now)
        };
        let tainted =
            self.fleet.clusters.iter().filter(is_shunned).map(|it| meta::name(&it.metadata));
        tainted
            .chain(spec.graceful_eviction_tasks.iter().map(|task| task.from_cluster.as_str()))
            .collect()
    }

    pub(super) fn run_if_due(&mut self) -> Result<Option<Trigger>, Failure> {
        let Some(cause) = self.due() else { return Ok(None) };
        if self.resumes_in_place() {
            self.settle(self.binding.spec.clusters.clone(), None);
            return Ok(Some(cause));
        }
        if let Some(shares) = self.resumed_shares(cause) {
            self.settle(shares, self.history.term.clone());
            // Any replicas beyond those are placed as in every scale-up.
            return self.run_if_due().map(|_| Some(Trigger::Scaled));
        }
        let decided = self.decide(cause);
        if decided.as_ref().is_err_and(|failure| !is_pinned(failure))
            && cause != Trigger::Asked
            && runs::is_over(self.binding, self.copies.holdings)
        {
            let has_left = self.give_up_finished_copies();
            let is_refused = matches!(self.due(), Some(Trigger::RulesChanged | Trigger::Evicted));
            if !is_refused || self.binding.spec.clusters.is_empty() {
                return Ok(has_left.then_some(cause));
            }
        }
        if decided.is_err() && cause == Trigger::Evicted {
            self.scale_in_place();
        }
        if decided.as_ref().is_err_and(is_pinned) && cause == Trigger::HolderRemoved {
            self.grow_in_the_rest();
        }
        if decided.as_ref().is_err_and(is_pinned)
            && matches!(cause, Trigger::Asked | Trigger::Retry)
        {
            // The request is marked as served. Trying again cannot move a pinned workload, and a
            // request that stayed due would keep it from being scaled.
            self.history.trigger =
                self.binding.spec.reschedule_triggered_at.as_ref().map(|time| time.0);
            self.history.retry = false;
        }
        let Decision { mut clusters, term, .. } = decided?;
        if !cause.is_explicit() && same_shares(&clusters, &self.binding.spec.clusters) {
            return Ok(None);
        }
        let asked = i64::from(self.binding.spec.replicas);
        if let Some(live) = self.live().filter(|_| cause == Trigger::Scaled && asked > 0) {
            let names_more = |one: &[TargetCluster], other: &[TargetCluster]| {
                one.iter().any(|held| other.iter().all(|to| to.name != held.name))
            };
            // Where autoscalers own the counts, the placement stays what the members run in two
            // cases. A lower count on the hub must not remove a copy, unless it is 0. And a count
            // that only repeats the members' total must not start a new copy, whose replicas would
            // add to that total.
            let is_their_total = total(&live) == asked;
            if names_more(&live, &clusters)
                || is_their_total && names_more(&clusters, &self.binding.spec.clusters)
            {
                clusters = live;
            }
        }
        self.settle(clusters, term);
        Ok(Some(cause))
    }

    /// Takes work that is done out of the clusters that are drained or leave the fleet, although no
    /// other would take it. A failover must not: the copy's logs tell why it failed, and nothing
    /// replaces it. Returns whether there were any.
    fn give_up_finished_copies(&mut self) -> bool {
        let (is_pinned, mut staying) = (self.pin().is_some(), self.binding.spec.clusters.clone());
        staying.retain(|holder| {
            self.remaining_member(&holder.name)
                .is_some_and(|it| is_pinned || !cluster::is_draining(it))
        });
        let leaves = staying.len() < self.binding.spec.clusters.len();
        self.binding.spec.clusters = staying;
        leaves
    }

    /// A pinned workload whose binding was lost stays where its copies are, if its policy allows.
    fn resumes_in_place(&self) -> bool {
        let spec = &self.binding.spec;
        let is_eligible = |holder: &TargetCluster| {
            let eligible = schedule::eligible(spec, self.fleet.clusters);
            eligible.iter().any(|cluster| meta::name(&cluster.metadata) == holder.name)
        };
        self.history.at.is_none()
            && self.pin().is_some()
            && !spec.clusters.is_empty()
            && spec.clusters.iter().all(is_eligible)
    }

    /// Why the workload must stay where it is. One that has never been placed has nothing to lose
    /// by moving.
    pub(super) fn pin(&self) -> Option<Pin> {
        let has_run = self.history.at.is_some() || !self.copies.holdings.is_empty();
        let pin = pins::of(self.binding, self.copies.holdings, self.copies.silent);
        pin.filter(|_| has_run && !self.binding.spec.clusters.is_empty())
    }

    fn is_mid_release(&self) -> bool {
        let Copies { holdings, silent, .. } = self.copies;
        pins::by_copies(self.binding, holdings, silent) == Some(Pin::MidRelease)
    }

    /// Scales a workload that is evicted but has nowhere to go, on the clusters that it has. A
    /// change of size may be what mends it.
    fn scale_in_place(&mut self) {
        let spec = self.binding.spec.clone();
        let placed = if self.pin().is_some() {
            self.resize(spec)
        } else {
            let mut shunned = self.shunned();
            shunned.retain(|cluster| !spec.is_placed_on(cluster));
            let term = self.history.term.as_deref();
            self.schedule_without(shunned, spec, Mode::Steady, term, self.fleet.reserved)
        };
        if let Ok(Decision { clusters, term, .. }) =
            placed.and_then(|it| self.confine(it, Trigger::Scaled))
            && total(&clusters) != total(&self.binding.spec.clusters)
            && self.live().is_none()
        {
            self.settle(clusters, term);
        }
    }

    /// Scales up a pinned workload of which one cluster has left the fleet. That cluster's share
    /// stays in the placement, and the remaining clusters take the added replicas.
    fn grow_in_the_rest(&mut self) {
        let mut spec = self.binding.spec.clone();
        let has_left = |holder: &mut TargetCluster| self.remaining_member(&holder.name).is_none();
        let departed: Vec<_> = spec.clusters.extract_if(.., has_left).collect();
        if is_divided(&spec) {
            spec.replicas = departed
                .iter()
                .fold(spec.replicas, |rest, it| rest.saturating_sub(it.replicas).max(0));
        }
        let names = self.fleet.clusters.iter().map(|it| meta::name(&it.metadata));
        let others = names.filter(|name| !spec.is_placed_on(name)).collect();
        let rest = spec.clusters.clone();
        let term = self.history.term.as_deref();
        if let Ok(Decision { clusters, term, .. }) =
            self.schedule_without(others, spec, Mode::Steady, term, self.fleet.reserved)
            && total(&clusters) > total(&rest)
            && self.live().is_none()
        {
            self.settle([restraints::without_trades(&rest, clusters), departed].concat(), term);
        }
    }

    /// Places elsewhere the replicas that their clusters have no node for. If no other cluster has
    /// room either, nothing changes, and they go on waiting where they are.
    pub(super) fn give_up(&mut self, unplaced: &BTreeMap<String, i32>) -> Option<Trigger> {
        let mut spec = self.binding.spec.clone();
        let mut reserved = self.fleet.reserved.clone();
        for holder in &mut spec.clusters {
            let Some(count) = unplaced.get(&holder.name) else { continue };
            let counts = staying(self.copies.holdings, &holder.name).and_then(Holding::counts);
            let floor = counts.map_or(0, |counts| counts.available.min(holder.replicas));
            holder.replicas = holder.replicas.saturating_sub(*count).max(floor);
            let full = Quantity::from_units(i32::MAX.into());
            reserved.entry(holder.name.clone()).or_default().total.insert("pods", full);
        }
        let Decision { clusters, term, .. } = self
            .schedule(spec, Mode::Steady, &reserved)
            .and_then(|placed| self.confine(placed, Trigger::Cramped))
            .ok()?;
        (!same_shares(&clusters, &self.binding.spec.clusters)).then(|| {
            self.settle(clusters, term);
            Trigger::Cramped
        })
    }

    pub(super) fn decide_alone(&self, cause: Trigger) -> Result<Decision, Failure> {
        if let Some(pin) = self.pin().filter(|_| cause == Trigger::Evicted) {
            return Err(Obstacle::Pinned { why: pin.to_string() }.into());
        }
        let mut spec = self.binding.spec.clone();
        // Where autoscalers own the counts, the scheduler starts from the sizes that the copies
        // really have, since the clusters' summaries of free room already count those pods.
        let is_followed = |live: &Vec<_>| total(live) == i64::from(spec.replicas);
        if let Some(live) = self.live().filter(|live| cause.is_explicit() || is_followed(live)) {
            (spec.replicas, spec.clusters) = (total(&live).try_into().unwrap_or(i32::MAX), live);
        }
        let run = |mode| self.schedule(spec.clone(), mode, self.fleet.reserved);
        let placed = match cause {
            Trigger::Asked => run(Mode::Fresh),
            // A steady run tries no group of `clusterAffinities` before the one in use. If it
            // fails, a fresh run tries those too, since the workload must go somewhere.
            Trigger::Evicted => {
                run(Mode::Steady).or_else(|failure| run(Mode::Fresh).or(Err(failure)))
            }
            Trigger::Scaled => self.resize(spec.clone()),
            _ => run(Mode::Steady),
        };
        self.confine(placed?, cause)
    }

    fn resize(&self, spec: BindingSpec) -> Result<Decision, Failure> {
        if !self.is_mid_release() {
            return self.schedule(spec, Mode::Steady, self.fleet.reserved);
        }
        // A new copy would start at a revision that the others have not accepted.
        let is_holder = |name: &str| spec.is_placed_on(name);
        self.schedule_among(is_holder, spec.clone(), Mode::Steady, self.fleet.reserved)
    }

    pub(super) fn confine(&self, decision: Decision, cause: Trigger) -> Result<Decision, Failure> {
        let occasion = match cause {
            Trigger::Scaled => Occasion::Scaling,
            Trigger::Asked | Trigger::Cramped => Occasion::Rebalancing,
            _ => Occasion::Other,
        };
        let holdings = self.copies.holdings;
        let fleet = self.fleet.clusters;
        let shaped = self.shape(&decision, cause);
        let clusters = runs::confine(self.binding, holdings, fleet, shaped, occasion)?;
        self.check(&clusters, cause)?;
        Ok(Decision { clusters, ..decision })
    }

    /// The scheduler's answer, as far as the workload can take it.
    fn shape(&self, decision: &Decision, cause: Trigger) -> Vec<TargetCluster> {
        let spec = &self.binding.spec;
        if self.is_parked() {
            restraints::parked(&spec.clusters, decision, is_divided(spec))
        } else if !spec.components.is_empty() {
            let is_redrawn = cause == Trigger::Asked
                || cause == Trigger::RulesChanged && !carryover::outlasts_edit(self.binding);
            restraints::with_every_copy(&spec.clusters, decision, is_redrawn)
        } else if self.is_indivisible() {
            let holders = if cause == Trigger::Asked { &[][..] } else { &spec.clusters };
            let may_stay = cause != Trigger::RulesChanged || self.pin() == Some(Pin::Claims);
            restraints::whole(holders, decision, spec.replicas, may_stay)
        } else if cause == Trigger::Scaled && self.pin().is_some() && self.live().is_none() {
            restraints::without_trades(&spec.clusters, decision.clusters.clone())
        } else {
            decision.clusters.clone()
        }
    }

    fn check(&self, decided: &[TargetCluster], cause: Trigger) -> Result<(), Obstacle> {
        let before = self.live().unwrap_or_else(|| self.binding.spec.clusters.clone());
        let mut losers = shape::losers(&before, decided);
        let mut gainers = shape::losers(decided, &before);
        let pin = match cause {
            Trigger::Asked | Trigger::Retry | Trigger::Cramped => {
                self.pin().filter(|_| losers.next().is_some())
            }
            Trigger::HolderRemoved if gainers.next().is_some() => {
                // The hub has lost that cluster's copy anyway, so only some pins still forbid a
                // replacement: the user's own, data that would stay behind, or a copy that may
                // still run and must not run twice.
                let still_holds = |pin: &Pin| {
                    !matches!(
                        pin,
                        Pin::Singleton | Pin::Autoscaled | Pin::Unmanaged | Pin::MidRelease
                    )
                };
                let pin = self.pin().filter(still_holds).or(self.pin_by_handover());
                return pin.map_or(Ok(()), |pin| Err(Obstacle::Stranded { why: pin.to_string() }));
            }
            Trigger::RulesChanged => {
                if let Some(pin) = self.pin_by_handover().filter(|_| gainers.next().is_some()) {
                    return Err(Obstacle::Stranded { why: pin.to_string() });
                }
                let is_dropped = |name: &&str| {
                    decided.iter().all(|to| to.name != *name)
                        && self.remaining_member(name).is_some()
                        && !self.shunned().contains(name)
                };
                let check = |name| restraints::check_names(self.binding, self.fleet.clusters, name);
                return losers.find(is_dropped).map_or(Ok(()), check);
            }
            _ => None,
        };
        pin.map_or(Ok(()), |pin| Err(Obstacle::Pinned { why: pin.to_string() }))
    }

    /// A member that leaves the fleet goes on running its copy, so a workload that must never run
    /// twice cannot be started elsewhere.
    fn pin_by_handover(&self) -> Option<Pin> {
        let runs_on = |holder: &TargetCluster| {
            self.member(&holder.name)
                .is_none_or(|it| meta::is_terminating(&it.metadata) && !removal::empties(it))
        };
        let must_wait =
            moves::is_exclusive(self.binding) && !Traits::of(self.binding).is_movable_by_request();
        (must_wait && self.binding.spec.clusters.iter().any(runs_on)).then_some(Pin::OutOfReach)
    }

    fn member(&self, name: &str) -> Option<&Cluster> {
        self.fleet.clusters.iter().copied().find(|it| meta::name(&it.metadata) == name)
    }

    /// One that is not leaving the fleet.
    fn remaining_member(&self, name: &str) -> Option<&Cluster> {
        self.member(name).filter(|it| !meta::is_terminating(&it.metadata))
    }

    /// Whether it has been scaled to zero.
    fn is_parked(&self) -> bool {
        let spec = &self.binding.spec;
        spec.replicas == 0 && !spec.clusters.is_empty() && moves::has_replicas(self.binding)
    }

    /// A Job that was divided before keeps its parts.
    fn is_indivisible(&self) -> bool {
        let spec = &self.binding.spec;
        let is_dealt = spec.clusters.len() > 1 && shape::runs_once(self.binding);
        Traits::of(self.binding).indivisible && is_divided(spec) && !is_dealt
    }

    fn schedule(
        &self,
        spec: BindingSpec,
        mode: Mode,
        reserved: &BTreeMap<String, Reserved>,
    ) -> Result<Decision, Failure> {
        let mut shunned = self.shunned();
        if self.pin().is_some() {
            // A pinned workload keeps its clusters even if they are drained or tainted, so that
            // placing it for another reason, such as scaling, does not move it.
            shunned.retain(|cluster| !spec.is_placed_on(cluster));
        }
        let term = self.history.term.as_deref();
        let homes = self.homes(&spec);
        if homes.is_empty() {
            return self.schedule_without(shunned, spec, mode, term, reserved);
        }
        let at_home =
            self.schedule_among(|name| homes.contains(name), spec.clone(), mode, reserved);
        let decision =
            at_home.or_else(|_| self.schedule_without(shunned, spec, mode, term, reserved))?;
        self.check_homes(&homes, &decision.clusters)?;
        Ok(decision)
    }

    pub(super) fn schedule_without(
        &self,
        shunned: BTreeSet<&str>,
        mut spec: BindingSpec,
        mode: Mode,
        current_term: Option<&str>,
        reserved: &BTreeMap<String, Reserved>,
    ) -> Result<Decision, Failure> {
        let task =
            |name: &str| EvictionTask { from_cluster: name.into(), ..EvictionTask::default() };
        // A holder that its group has left is kept if there is nowhere to follow it to.
        let mut barred = self.barred.clone();
        barred.retain(|name, _| {
            shunned.contains(name.as_str()) || !self.company.left(&spec).contains(name.as_str())
        });
        if let Some(affordable) = self.fleet.affordable {
            let names = self.fleet.clusters.iter().map(|it| meta::name(&it.metadata));
            let beyond = names.filter(|name| !affordable.contains(*name));
            barred.extend(beyond.map(|name| (name.into(), Rejection::OverQuota)));
        }
        spec.graceful_eviction_tasks = shunned.into_iter().map(task).collect();
        // The scheduler chooses among clusters only for something that has a size.
        if spec.replicas == 0
            && spec.components.is_empty()
            && (self.is_parked() || self.is_indivisible())
        {
            (spec.replicas, spec.replica_requirements) = (1, None);
            spec.clusters.iter_mut().for_each(|holder| holder.replicas = 1);
        }
        let request = Request { spec: &spec, mode, current_term };
        let decide = |notes: &PodNotes| {
            let safeguards = Safeguards { reserved, notes, barred: &barred };
            schedule::schedule(&request, self.fleet.clusters, &Dialect::Safeguarded(safeguards))
        };
        if self.is_parked() {
            decide(&PodNotes::unseen())
        } else if schedule::goes_by_room(&spec) || is_divided(&spec) {
            super::with_pod_notes(self.binding, self.copies.holdings, self.fleet.clusters, decide)
        } else {
            // Whole copies are placed on every pass, and no note changes where they go.
            decide(&PodNotes::default())
        }
    }

    pub(super) fn settle(&mut self, clusters: Vec<TargetCluster>, term: Option<String>) {
        let asked = self.binding.spec.replicas;
        let placed = total(&clusters);
        let follows_members = placed != i64::from(asked) && self.live().is_some();
        self.history.live_total = follows_members.then_some(LiveTotal { asked, placed });
        self.note_stop(&clusters);
        self.history.at = Some(whole_seconds(self.fleet.now));
        self.history.term = term;
        self.history.retry = false;
        let Binding { metadata, spec, .. } = self.binding;
        self.history.trigger = spec.reschedule_triggered_at.as_ref().map(|time| time.0);
        meta::set_json_annotation(metadata, annotation::APPLIED_PLACEMENT, &spec.placement);
        spec.clusters = clusters;
    }

    /// The sizes that the copies really have, if the workload is Divided and autoscalers own its
    /// counts. `None` if they are all 0. While a move resizes the copies, its destination is
    /// returned instead, since that was worked out from those sizes.
    pub(super) fn live(&self) -> Option<Vec<TargetCluster>> {
        let spec = &self.binding.spec;
        let holdings = self.copies.holdings;
        if !is_divided(spec) || !holdings.iter().any(|held| held.retained) {
            return None;
        }
        let at_rest = MoveRecord::resizing(self.binding).is_none();
        let size = |target: &TargetCluster| {
            let held = staying(holdings, &target.name).filter(|held| held.retained && at_rest);
            let replicas = held.map_or(target.replicas, |held| held.share_at(held.live_size()));
            TargetCluster::new(&target.name, replicas)
        };
        let live = spec.clusters.iter().map(size).filter(|held| held.replicas > 0);
        Some(live.collect::<Vec<_>>()).filter(|live| !live.is_empty())
    }
}

pub(super) fn is_pinned(failure: &Failure) -> bool {
    failure.attempts.iter().any(|attempt| {
        matches!(attempt.obstacle, Obstacle::Pinned { .. } | Obstacle::Stranded { .. })
    })
}
