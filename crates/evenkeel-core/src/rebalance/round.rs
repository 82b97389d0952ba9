//! One round of a rebalancer: its entries are followed, the next ones are placed, and all are reported.
//!
//! The caller asks for one instruction at a time, has the workload's pass carry it out, and says
//! what came of that. A round goes on from the last one, so it costs what has changed since, and
//! not what the rebalancer has in all.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{ObjectKey, ObservedWorkload, RebalancerStatus, WorkloadRebalancer};

use super::{Standing, rebalance_policy};
use crate::binding::history::Refusal;
use crate::binding::record::MoveRecord;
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

/// What one rebalancer's rounds hand on to each other. Losing it only makes the next one dearer.
#[derive(Default)]
pub struct RoundMemory {
    status_held: Timer,
    bindings_missing: Timer,
    /// Since every entry was last looked at.
    reviewed: Timer,
    last: Option<Round>,
}

/// What has changed since the last round.
pub enum News {
    /// These bindings, or their Works.
    Of(BTreeSet<ObjectKey>),
    Anything,
}

/// One round's progress. Its sets hold indexes into `entries`.
pub struct Round {
    rebalancer: Arc<WorkloadRebalancer>,
    entries: Vec<ObservedWorkload>,
    by_binding: BTreeSet<(ObjectKey, usize)>,
    /// Entries whose moves are to be turned back.
    to_abort: BTreeSet<usize>,
    /// Entries that have yet to be placed.
    to_start: BTreeSet<usize>,
    underway: BTreeSet<usize>,
    /// Entries that this round could not settle, and the next looks at again.
    to_retry: BTreeSet<usize>,
    /// False only if the stored status is known to show the entries.
    may_be_unwritten: bool,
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
    /// Brings the entries that `news` is about up to date.
    pub fn begin(
        facts: &dyn Facts,
        rebalancer: Arc<WorkloadRebalancer>,
        (memory, news): (&mut RoundMemory, News),
        now: Now,
    ) -> Self {
        let is_recent = memory.reviewed.left(RECHECK_AFTER, now).is_some();
        let last = memory.last.take().filter(|it| is_recent && it.is_for(&rebalancer));
        let (mut round, due) = match (last, news) {
            (Some(last), News::Of(bindings)) => {
                let mut due = last.to_retry.clone();
                due.extend(bindings.iter().flat_map(|key| last.entries_of(key)));
                (Self { rebalancer, to_retry: BTreeSet::new(), ..last }, due)
            }
            _ => {
                memory.reviewed.restart(now);
                let round = Self::first(rebalancer);
                let all = (0..round.entries.len()).collect();
                (round, all)
            }
        };
        round.may_start = !super::is_aborted(&round.rebalancer)
            && !super::is_paused(&round.rebalancer)
            && !rebalance_policy::holds_back(facts, &round.rebalancer, now.wall);
        due.into_iter().for_each(|index| round.follow(facts, index));
        round
    }

    fn first(rebalancer: Arc<WorkloadRebalancer>) -> Self {
        let entries = super::entries(&rebalancer);
        Self {
            by_binding: entries.iter().map(binding_key).zip(0..).collect(),
            entries,
            to_abort: BTreeSet::new(),
            to_start: BTreeSet::new(),
            underway: BTreeSet::new(),
            to_retry: BTreeSet::new(),
            may_be_unwritten: true,
            placed: 0,
            may_start: false,
            unbound: Vec::new(),
            error: None,
            rebalancer,
        }
    }

    /// Whether nothing but the status has changed.
    fn is_for(&self, rebalancer: &WorkloadRebalancer) -> bool {
        let (old, new) = (&self.rebalancer.metadata, &rebalancer.metadata);
        (&old.uid, old.generation, &old.annotations) == (&new.uid, new.generation, &new.annotations)
    }

    fn entries_of<'a>(&'a self, binding: &'a ObjectKey) -> impl Iterator<Item = usize> {
        let from_first = self.by_binding.range((binding.clone(), 0)..);
        from_first.take_while(move |(key, _)| key == binding).map(|(_, index)| *index)
    }

    fn follow(&mut self, facts: &dyn Facts, index: usize) {
        for set in [&mut self.to_abort, &mut self.to_start, &mut self.underway] {
            set.remove(&index);
        }
        let Some(entry) = self.entries.get_mut(index).filter(|it| it.result.is_none()) else {
            return;
        };
        let (name, before) = (meta::name(&self.rebalancer.metadata), entry.clone());
        let is_aborted = super::is_aborted(&self.rebalancer);
        let served = facts
            .binding_summary(&binding_key(entry))
            .filter(|it| it.served.iter().any(|by| by == name));
        match served.map_or(Ok(Standing::Unserved), |_| judge(facts, &self.rebalancer, entry)) {
            Err(error) => {
                self.error.get_or_insert(error);
                self.to_retry.insert(index);
            }
            Ok(Standing::Unserved) if is_aborted => {
                Standing::failed(Refusal::ABORTED, "aborted before it began").write_to(entry);
            }
            Ok(Standing::Unserved) => _ = self.to_start.insert(index),
            Ok(Standing::Underway { .. }) if is_aborted => _ = self.to_abort.insert(index),
            Ok(standing) => {
                standing.write_to(entry);
                self.underway.extend(entry.result.is_none().then_some(index));
            }
        }
        self.may_be_unwritten |= *entry != before;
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
            .first()
            .filter(|_| self.can_start_more() && self.placed < MOST_PLACEMENTS);
        let entry = self.entries.get(*self.to_abort.first().or(to_start)?)?;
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
        let Some(index) = self.to_abort.pop_first().or_else(|| self.to_start.pop_first()) else {
            return;
        };
        let Some(entry) = self.entries.get_mut(index) else { return };
        self.to_retry.insert(index);
        self.may_be_unwritten = true;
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
                self.to_retry.remove(&index);
                self.underway.extend(entry.result.is_none().then_some(index));
            }
        }
    }

    pub fn conclude(mut self, memory: &mut RoundMemory, now: Now) -> Conclusion {
        let unbound = self.fail_unbound(memory, now);
        let put_off = self.can_start_more().then_some(Duration::ZERO).or(unbound);
        let (mut conclusion, held_for) = self.report(memory, now);
        let put_off = put_off.into_iter().chain(held_for).min();
        conclusion.wake_in = conclusion.wake_in.into_iter().chain(put_off).min();
        // An error brings a back-off that may last many minutes. So it is returned only when no
        // other entry is waiting for a round soon.
        conclusion.error = self.error.take().filter(|_| put_off.is_none());
        let is_over = super::is_finished(&self.rebalancer);
        memory.last = (!is_over).then_some(Self { placed: 0, unbound: Vec::new(), ..self });
        conclusion
    }

    /// The status, if one is due, and otherwise how long a new one is held back.
    fn report(&mut self, memory: &mut RoundMemory, now: Now) -> (Conclusion, Option<Duration>) {
        let old = &*self.rebalancer;
        let is_open =
            |index: &usize| self.entries.get(*index).is_some_and(|it| it.result.is_none());
        let sets = [&self.to_abort, &self.to_start, &self.underway, &self.to_retry];
        let is_finished = !sets.into_iter().flatten().any(is_open);
        if self.may_be_unwritten && !is_finished && super::is_answered(old) {
            let count = self.entries.len().try_into().unwrap_or(u32::MAX);
            let hold = STATUS_EVERY + STATUS_DELAY_PER_ENTRY.saturating_mul(count);
            if let Some(left) = memory.status_held.left(hold, now) {
                return (Conclusion::default(), Some(left));
            }
        }
        memory.status_held.stop();
        let status =
            self.may_be_unwritten.then(|| super::status(old, self.entries.clone(), now.wall));
        let mut conclusion =
            Conclusion { status: status.filter(|it| *it != old.status), ..Conclusion::default() };
        self.may_be_unwritten = conclusion.status.is_some();
        conclusion.wake_in = match super::time_to_live(old, now.wall) {
            // The next round reads the stored status, and sees to the time to live.
            _ if self.may_be_unwritten && is_finished => Some(Duration::ZERO),
            _ if self.may_be_unwritten => Some(RECHECK_AFTER),
            Some(Duration::ZERO) => {
                conclusion.deletes = !meta::is_terminating(&old.metadata);
                None
            }
            Some(left) => Some(left),
            None => (!is_finished && !super::is_paused(old)).then_some(RECHECK_AFTER),
        };
        (conclusion, None)
    }

    fn can_start_more(&self) -> bool {
        self.may_start
            && !self.to_start.is_empty()
            && self.underway.len() < super::concurrency(&self.rebalancer)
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
    // Until its move has ended, the binding alone says how it stands.
    let works =
        if MoveRecord::of(&binding).is_some() { Vec::new() } else { facts.works_of(&key)? };
    let mut holdings: Vec<_> = works.iter().map(Holding::of).collect();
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
