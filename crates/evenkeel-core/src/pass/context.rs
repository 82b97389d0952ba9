//! What every stage of a pass is given, and what it leaves behind besides its writes.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use evenkeel_api::ObjectKey;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::bookings::Bookings;
use super::diagnosis_turns::DiagnosisTurns;
use super::eviction_turns::EvictionTurns;
use super::inline_status::Altered;
use crate::event::{Event, EventReason, Involved};
use crate::facts::{Facts, Now, Timer};
use crate::moves::Probation;
use crate::place::ledger::{Ledger, depends_on_copies};
use crate::place::placing::Instruction;
use crate::traffic::WeightLog;
use crate::work::holding::Holding;

/// Made anew each time that a pass is resumed, so that `now` is current.
pub struct Context<'a> {
    /// The binding's key, whether or not the binding exists.
    pub key: &'a ObjectKey,
    /// What a rebalancer asks of the workload.
    pub instruction: Option<&'a Instruction>,
    pub facts: &'a dyn Facts,
    pub now: Now,
    /// Makes the permanent ID of a new binding or Work.
    pub new_id: &'a dyn Fn() -> String,
    pub memory: &'a mut Memory,
    pub shared: &'a Shared,
    pub out: &'a mut Output,
}

/// What one binding's passes hand on to each other. Losing it only makes them wait longer.
#[derive(Default)]
pub struct Memory {
    /// Since when a new status has been held back, so that members' reports can share a write.
    pub(super) status_held: Timer,
    /// Since when the replica syncer has been waiting.
    pub(super) syncer_waiting: Timer,
    /// Since when a first copy has been waiting for its dependencies.
    pub(super) dependencies_awaited: Timer,
    /// Since members were last asked for pods that have no room.
    pub(super) descheduling: Timer,
    /// Since members were last asked why pods do not start.
    pub(super) diagnosis: Timer,
    /// When they may be asked, if that is due.
    pub(super) diagnosis_turn: Option<Instant>,
    /// How long the new replicas have been available. Present only during a move with a release
    /// delay.
    pub(super) probation: Option<Probation>,
    /// Since when a release's deadline has been running in this process.
    pub(super) release_watched: Option<Timestamp>,
    /// Since when the kind of an object that it steers has been waiting to be listed.
    pub(super) listing_awaited: Timer,
    /// Empty unless traffic is steered.
    pub(super) weights: WeightLog,
    pub(super) altered_status: Option<Altered>,
}

impl Memory {
    pub fn is_blank(&self) -> bool {
        let timers = [
            self.status_held,
            self.syncer_waiting,
            self.dependencies_awaited,
            self.descheduling,
            self.diagnosis,
            self.listing_awaited,
        ];
        self.probation.is_none()
            && self.release_watched.is_none()
            && self.weights.is_empty()
            && self.altered_status.is_none()
            && timers.iter().all(|timer| *timer == Timer::default())
    }
}

/// The state in memory that all bindings' passes share: the room promised in each cluster and of each quota, and the
/// turns that limit the rates of evictions and diagnoses.
#[derive(Default)]
pub struct Shared {
    pub(super) ledger: Mutex<Ledger<ObjectKey, Instant>>,
    pub(super) quota_bookings: Bookings,
    pub(super) eviction_turns: Mutex<EvictionTurns>,
    pub(super) diagnosis_turns: Mutex<DiagnosisTurns>,
}

impl Shared {
    /// Books the room that was promised before this process led, so that its first decisions know of it.
    pub fn derive(facts: &dyn Facts, now: Now) -> Self {
        let shared = Self::default();
        for key in facts.binding_keys() {
            let Some(binding) = facts.binding(&key).found() else { continue };
            if !depends_on_copies(&binding, now.wall) {
                shared.ledger.lock().book_at_rest(&key, &binding, now.wall);
            } else if let Ok(works) = facts.works_of(&key) {
                let holdings: Vec<_> = works.iter().map(Holding::of).collect();
                shared.ledger.lock().book(&key, &binding, &holdings, (now.steady, now.wall));
            }
        }
        shared
    }
}

/// What a pass leaves for its driver to do, besides its steps.
#[derive(Debug, Default)]
pub struct Output {
    pub events: Vec<Event>,
    /// When to run again, if no change comes first.
    pub wake_in: Option<Duration>,
    /// Other bindings, which may be able to go on now.
    pub woken: Vec<ObjectKey>,
    /// Works that a move waits for, and that should be tried again without their back-off.
    pub hurried: Vec<ObjectKey>,
    /// The bindings whose copies must leave a cluster before this one's may.
    pub awaited: BTreeSet<ObjectKey>,
    /// If the scheduler was asked: whether it found a placement.
    pub scheduled: Option<bool>,
    /// If a policy called for a change to the binding: whether that was stored.
    pub bound: Option<bool>,
    /// How many templates of this binding's name a policy selects and cannot bind.
    pub unbound: usize,
    /// If Works were to be written: whether all were, and how long that took.
    pub sent: Option<(bool, Duration)>,
}

impl Context<'_> {
    pub(super) fn wake_in(&mut self, delay: Duration) {
        self.out.wake_in = Some(self.out.wake_in.map_or(delay, |sooner| sooner.min(delay)));
    }

    pub(super) fn wake_at(&mut self, deadline: Timestamp) {
        self.wake_in(self.now.until(deadline));
    }

    pub(super) fn tell(
        &mut self,
        about: Involved,
        reason: EventReason,
        message: impl Into<String>,
    ) {
        self.out.events.push(Event::new(about, reason, message));
    }

    /// Gives up the binding's place among those that are due for eviction.
    pub(super) fn leave_eviction_line(&mut self) {
        self.out.woken.extend(self.shared.eviction_turns.lock().leave(self.key));
    }
}
