//! One round of a rebalancer: its entries are followed, the next ones are placed, and all are reported.
//!
//! The caller asks for one instruction at a time, has the workload's pass carry it out, and says
//! what came of that.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{ObjectKey, ObservedWorkload, RebalancerStatus, WorkloadRebalancer};

use super::{Standing, rebalance_policy};
use crate::binding::history::Refusal;
use crate::facts::{self, Facts, MemberView, Now, RequestError, Timer, lingering};
use crate::object::meta;
use crate::place::placing::Instruction;
use crate::work::holding::Holding;

const STATUS_EVERY: Duration = Duration::from_millis(250);
/// A large status is a large write, and is made less often.
const STATUS_DELAY_PER_ENTRY: Duration = Duration::from_millis(1);
/// A workload that was applied together with its rebalancer gets this long to be seen.
const BINDING_WITHIN: Duration = Duration::from_secs(2);
/// A round ends after this many placements, so that a pause or an edit is noticed.
const MOST_PLACEMENTS: usize = 100;
const RECHECK_AFTER: Duration = Duration::from_secs(10);
const NOT_IN_FORCE: &str =
    "Waiting: its policy is not in force for it yet; see `evenkeel explain`.";

/// What one rebalancer's rounds hand on to each other.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RoundMemory {
    status_held: Timer,
    bindings_missing: Timer,
}

/// One round's progress. Its lists hold indexes into `entries`.
pub struct Round {
    rebalancer: Arc<WorkloadRebalancer>,
    entries: Vec<ObservedWorkload>,
    /// Entries whose moves are to be turned back.
    to_abort: VecDeque<usize>,
    /// Entries that may be placed, as far as `free` allows.
    to_start: VecDeque<usize>,
    /// How many more workloads may be on their way at once.
    free: usize,
    placed: usize,
    /// Whether this round was allowed to start entries.
    may_start: bool,
    unbound: Vec<usize>,
    /// The first error of any entry. It holds up no other entry.
    error: Option<RequestError>,
}

/// What is left to do after a round.
#[derive(Debug, Default)]
pub struct Conclusion {
    pub status: Option<RebalancerStatus>,
    /// Its time to live is over.
    pub deletes: bool,
    pub wake_in: Option<Duration>,
    /// To be retried with a back-off.
    pub error: Option<RequestError>,
}

impl Round {
    /// Brings the entries that have been placed up to date.
    pub fn begin(facts: &dyn Facts, rebalancer: Arc<WorkloadRebalancer>, now: Now) -> Self {
        let is_aborted = super::is_aborted(&rebalancer);
        let mut round = Self {
            entries: super::entries(&rebalancer),
            to_abort: VecDeque::new(),
            to_start: VecDeque::new(),
            free: super::concurrency(&rebalancer),
            placed: 0,
            may_start: !is_aborted
                && !super::is_paused(&rebalancer)
                && !rebalance_policy::holds_back(facts, &rebalancer, now.wall),
            unbound: Vec::new(),
            error: None,
            rebalancer,
        };
        let name = meta::name(&round.rebalancer.metadata);
        for (index, entry) in
            round.entries.iter_mut().enumerate().filter(|(_, it)| it.result.is_none())
        {
            let served = facts
                .binding_summary(&binding_key(entry))
                .filter(|it| it.served.iter().any(|by| by == name));
            let standing = served
                .as_ref()
                .map_or(Ok(Standing::Unserved), |_| judge(facts, &round.rebalancer, entry));
            match standing {
                Err(error) => drop(round.error.get_or_insert(error)),
                Ok(Standing::Unserved) if is_aborted => {
                    Standing::failed(Refusal::ABORTED, "aborted before it began").write_to(entry);
                }
                Ok(Standing::Unserved) => round.to_start.extend(round.may_start.then_some(index)),
                Ok(Standing::Underway { .. }) if is_aborted => round.to_abort.push_back(index),
                Ok(standing) => {
                    round.free = round
                        .free
                        .saturating_sub(matches!(standing, Standing::Underway { .. }).into());
                    standing.write_to(entry);
                }
            }
        }
        round
    }

    /// Whether the Clusters must be read from the hub first. One that was uncordoned just before
    /// the rebalancer was made must count.
    pub fn needs_fresh_clusters(&self) -> bool {
        let WorkloadRebalancer { metadata, status, .. } = &*self.rebalancer;
        self.can_start_more() && metadata.generation != Some(status.observed_generation)
    }

    /// The next binding to place, and what is asked of it.
    pub fn next_instruction(&self, now: Now) -> Option<(ObjectKey, Instruction)> {
        let to_start = self
            .to_start
            .front()
            .filter(|_| self.can_start_more() && self.placed < MOST_PLACEMENTS);
        let entry = self.entries.get(*self.to_abort.front().or(to_start)?)?;
        let id = super::request_id(&self.rebalancer, entry);
        let mover = super::mover(&self.rebalancer);
        let instruction = if self.to_abort.is_empty() {
            let created = self
                .rebalancer
                .metadata
                .creation_timestamp
                .as_ref()
                .map_or(now.wall, |time| time.0);
            Instruction::Rebalance { id, workload: entry.workload.clone(), created, mover }
        } else {
            Instruction::Abort { id, mover }
        };
        Some((binding_key(entry), instruction))
    }

    /// Takes in what came of the last instruction.
    pub fn note(&mut self, facts: &dyn Facts, outcome: Result<(), RequestError>) {
        let is_abort = !self.to_abort.is_empty();
        let Some(index) = self.to_abort.pop_front().or_else(|| self.to_start.pop_front()) else {
            return;
        };
        let Some(entry) = self.entries.get_mut(index) else { return };
        match outcome.and_then(|()| judge(facts, &self.rebalancer, entry)) {
            Err(error) => {
                if !error.is_conflict() {
                    (entry.reason, entry.message) = ("Retrying".into(), error.to_string());
                }
                self.error.get_or_insert(error);
            }
            Ok(Standing::Unserved) => {
                Standing::Unserved.write_to(entry);
                if is_unbound(facts, entry) {
                    self.unbound.push(index);
                } else {
                    entry.message = NOT_IN_FORCE.into();
                }
            }
            Ok(Standing::Underway { .. }) if is_abort => {
                let message = "aborted; it cannot be placed now, so it stays as it is";
                Standing::failed(Refusal::ABORTED, message).write_to(entry);
            }
            Ok(standing) => {
                standing.write_to(entry);
                self.placed += 1;
                self.free = self.free.saturating_sub(entry.result.is_none().into());
            }
        }
    }

    pub fn conclude(mut self, memory: &mut RoundMemory, now: Now) -> Conclusion {
        let unbound = self.fail_unbound(memory, now);
        let mut put_off = self.can_start_more().then_some(Duration::ZERO).or(unbound);
        let old = &*self.rebalancer;
        let per_entry = STATUS_DELAY_PER_ENTRY
            .saturating_mul(self.entries.len().try_into().unwrap_or(u32::MAX));
        let status = super::status(old, self.entries, now.wall);
        let is_finished = status.finish_time.is_some();
        let is_urgent = is_finished || status.observed_generation != old.status.observed_generation;
        let mut conclusion = Conclusion::default();
        if status == old.status {
            memory.status_held.stop();
            match super::time_to_live(old, now.wall) {
                Some(Duration::ZERO) => conclusion.deletes = !meta::is_terminating(&old.metadata),
                Some(left) => conclusion.wake_in = Some(left),
                None => {
                    conclusion.wake_in =
                        (!is_finished && !super::is_paused(old)).then_some(RECHECK_AFTER)
                }
            }
        } else if !is_urgent
            && let Some(left) = memory.status_held.left(STATUS_EVERY + per_entry, now)
        {
            put_off = put_off.into_iter().chain([left]).min();
        } else {
            memory.status_held.stop();
            conclusion.status = Some(status);
            // The next round reads the stored status, and sees to the time to live.
            conclusion.wake_in = Some(if is_finished { Duration::ZERO } else { RECHECK_AFTER });
        }
        conclusion.wake_in = conclusion.wake_in.into_iter().chain(put_off).min();
        // An error brings a back-off that may last many minutes. So it is returned only when no
        // other entry is waiting for a round soon.
        conclusion.error = self.error.filter(|_| put_off.is_none());
        conclusion
    }

    fn can_start_more(&self) -> bool {
        !self.to_start.is_empty() && self.free > 0
    }

    /// Fails the entries whose workloads have had their time to appear. Until then, says when to
    /// look for them again.
    fn fail_unbound(&mut self, memory: &mut RoundMemory, now: Now) -> Option<Duration> {
        if self.unbound.is_empty() {
            // The timer is stopped only here, and not when entries fail below. If the status with
            // those failures is held back, the next round must fail them again at once.
            self.may_start.then(|| memory.bindings_missing.stop());
            return None;
        }
        let left = memory.bindings_missing.left(BINDING_WITHIN, now);
        for index in self.unbound.iter().filter(|_| left.is_none()) {
            self.entries
                .get_mut(*index)
                .into_iter()
                .for_each(|entry| Standing::unbound().write_to(entry));
        }
        left.map(|left| left.min(STATUS_EVERY))
    }
}

fn judge(
    facts: &dyn Facts,
    rebalancer: &WorkloadRebalancer,
    entry: &mut ObservedWorkload,
) -> Result<Standing, RequestError> {
    let key = binding_key(entry);
    let Some(binding) = facts.binding(&key).found() else { return Ok(Standing::Unserved) };
    let mut holdings: Vec<_> = facts.works_of(&key)?.iter().map(Holding::of).collect();
    // A lingering copy is not waited for, as the workloads that it stays for may never leave.
    let mut lingering = lingering::clusters(facts, &binding, &holdings);
    lingering.retain(|cluster, _| !binding.spec.is_placed_on(cluster));
    holdings.retain(|held| !lingering.contains_key(&held.cluster));
    let down = facts::clusters_where(
        facts,
        holdings.iter().map(|held| &held.cluster),
        MemberView::is_down,
    );
    let id = super::request_id(rebalancer, entry);
    Ok(match (super::standing(entry, &id, &binding, &holdings, &down), lingering.keys().next()) {
        (Standing::Arrived(message), Some(cluster)) => Standing::Arrived(format!(
            "{message}; its copy in {cluster} stays for the workloads there"
        )),
        (standing, _) => standing,
    })
}

/// A binding can outlive its template, if that was deleted with `--cascade=orphan`.
fn is_unbound(facts: &dyn Facts, entry: &ObservedWorkload) -> bool {
    let template = ObjectKey::new(&entry.workload.namespace, &entry.workload.name);
    let key = binding_key(entry);
    match facts.binding_summary(&key) {
        Some(summary) => facts.has_template(&summary.kind, &template).is_absent(),
        None => !facts.may_have_binding(&key),
    }
}

fn binding_key(ObservedWorkload { workload, .. }: &ObservedWorkload) -> ObjectKey {
    ObjectKey::new(&workload.namespace, &workload.name).binding(&workload.kind)
}
