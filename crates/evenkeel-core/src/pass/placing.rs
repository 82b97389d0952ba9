//! Placing a workload: gathering what the scheduler must know, and booking the room that it gives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{Binding, Cluster, Lookup, ObjectKey};

use super::admitting::{self, Bounds};
use super::eviction_turns::{Pace, Urgency};
use super::workload::{Drafted, Workload};
use super::{Context, Step, precedence, scouting};
use crate::binding::history::{History, Refusal};
use crate::binding::traits::Traits;
use crate::event::EventReason;
use crate::facts::{self, BindingTag, Facts, MemberView, lingering};
use crate::interpret::template::Template;
use crate::place::eviction::{EvictionReview, Reviewer};
use crate::place::ledger::Ledger;
use crate::place::placing::{self, Copies, FleetRoom, Instruction};
use crate::rebalance;
use crate::work::holding::{self, Holding};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// What `scouting` has found out for one placement.
#[derive(Clone)]
struct Scouted {
    clusters: Vec<Arc<Cluster>>,
    /// The clusters where a pinned workload that is new to the hub already runs, or has its data.
    homes: BTreeSet<String>,
    /// A rebalancer's instruction, or else one to give up the replicas that have no room.
    instruction: Option<Instruction>,
    /// The only clusters that a quota leaves it.
    affordable: Option<BTreeSet<String>>,
}

impl Scouted {
    fn within(&self, bounds: Bounds) -> Self {
        let mut found = self.clone();
        match bounds {
            Bounds::Among(names) => found.affordable = Some(names),
            Bounds::Stay => found.instruction = Some(Instruction::Stay),
        }
        found
    }
}

pub(super) fn place(cx: &mut Context, mut drafted: Drafted) -> Step<Drafted> {
    let workload = &mut drafted.workload;
    let is_abort = matches!(cx.instruction, Some(Instruction::Abort { .. }));
    if let Some(error) = workload.uncounted().filter(|_| !is_abort).cloned() {
        workload.refusal = Some(placing::refuse(&mut workload.binding, &error, cx.instruction));
        let lingering = lingering::clusters(cx.facts, &workload.binding, &workload.holdings);
        note_lingering(cx, workload, lingering);
        if !error.is_pending() {
            cx.leave_eviction_line();
        }
        return Step::Done(drafted);
    }
    if workload.policy.is_none() {
        cx.leave_eviction_line();
        return Step::Done(drafted);
    }
    if let Some(refusal) = on_unreadable_cluster(cx.facts, &workload.binding) {
        return leave_in_place(cx, drafted, refusal);
    }
    let clusters = cx.facts.clusters();
    scouting::homes(cx, workload, &clusters).then(cx, |cx, homes| match homes {
        Ok(homes) => instruction(cx, &mut drafted.workload).then(cx, |cx, instruction| {
            evict_and_place(cx, drafted, Scouted { clusters, homes, instruction, affordable: None })
        }),
        Err(silent) => {
            cx.wake_in(ASK_AGAIN_AFTER);
            let message = format!("its data may be in {silent}, which does not answer");
            leave_in_place(cx, drafted, Refusal { reason: "MemberSilent".into(), message })
        }
    })
}

/// For a workload about which the scheduler cannot be asked.
fn leave_in_place(cx: &mut Context, mut drafted: Drafted, refusal: Refusal) -> Step<Drafted> {
    let instruction = Some(Instruction::Stay);
    let found = Scouted {
        clusters: cx.facts.clusters(),
        homes: BTreeSet::new(),
        instruction,
        affordable: None,
    };
    decide(cx, &mut drafted.workload, &found);
    drafted.workload.refusal = Some(refusal);
    cx.leave_eviction_line();
    Step::Done(drafted)
}

fn note_lingering(
    cx: &mut Context,
    workload: &mut Workload,
    mut lingering: BTreeMap<String, ObjectKey>,
) {
    lingering.retain(|cluster, _| !workload.binding.spec.is_placed_on(cluster));
    cx.out.awaited.extend(lingering.values().cloned());
    workload.lingering = lingering.into_keys().collect();
}

/// The scheduler would take a Cluster that cannot be decoded for one that has left.
fn on_unreadable_cluster(facts: &dyn Facts, binding: &Binding) -> Option<Refusal> {
    let unreadable =
        binding.spec.clusters.iter().find(|it| facts.member(&it.name).is_unreadable())?;
    let message =
        format!("it is not placed anew while the Cluster {} cannot be decoded", unreadable.name);
    Some(Refusal { reason: EventReason::Unreadable.as_str().into(), message })
}

fn instruction(cx: &mut Context, workload: &mut Workload) -> Step<Option<Instruction>> {
    if let Some(instruction) = cx.instruction {
        let resource = workload.binding.spec.resource.clone();
        History::forget(&mut workload.binding, |id| match cx.facts.rebalancer(&id.rebalancer) {
            Lookup::Found(rebalancer) => rebalance::awaits(&rebalancer, id, &resource),
            Lookup::Unknown => true,
            Lookup::Absent => false,
        });
        return Step::Done(Some(instruction.clone()));
    }
    scouting::cramped(cx, workload)
        .map(|unplaced| (!unplaced.is_empty()).then_some(Instruction::GiveUp(unplaced)))
}

fn evict_and_place(cx: &mut Context, mut drafted: Drafted, found: Scouted) -> Step<Drafted> {
    let workload = &mut drafted.workload;
    if let Some(Instruction::GiveUp(_)) = found.instruction
        && let Some(pin) = Traits::of(&workload.binding).pin()
    {
        let message =
            format!("Replicas that have no room are not given to another cluster: {pin}.");
        workload.tell(cx, EventReason::Pinned, message);
    }
    let clusters: Vec<_> = found.clusters.iter().map(AsRef::as_ref).collect();
    drafted.evictions = review_evictions(cx, workload, &clusters);
    let may_move = found.instruction.is_some() || placing::may_uproot(&workload.binding, &clusters);
    let begun = if may_move { scouting::begun(cx, workload) } else { Step::Done(BTreeSet::new()) };
    begun.then(cx, move |cx, begun| {
        for held in &mut drafted.workload.holdings {
            held.has_begun = begun.contains(&held.cluster);
        }
        admitting::admit_placement(cx, &mut drafted.workload, |cx, workload, bounds| {
            decide(cx, workload, bounds.map(|it| found.within(it)).as_ref().unwrap_or(&found));
        });
        Step::Done(drafted)
    })
}

/// Begins and ends the binding's evictions.
fn review_evictions(
    cx: &mut Context,
    workload: &mut Workload,
    clusters: &[&Cluster],
) -> EvictionReview {
    let settings = cx.facts.settings();
    let reviewer = Reviewer {
        settings: settings.eviction,
        clusters,
        holdings: &workload.holdings,
        now: cx.now.wall,
    };
    let (mut is_due, mut wait) = (false, None);
    let urgency = Urgency::of(&workload.binding.spec);
    // A group takes one turn: those that it has left behind follow at once.
    let follows = workload.binding.spec.workload_affinity_groups.is_some()
        && !cx
            .shared
            .ledger
            .lock()
            .groups()
            .around(&workload.binding)
            .left(&workload.binding.spec)
            .is_empty();
    let review = reviewer.review(&mut workload.binding, || {
        is_due = !follows;
        if is_due {
            let has_priorities = cx.facts.has_binding_tagged(&BindingTag::Prioritized);
            let between = settings.between_evictions.unwrap_or(Pace::usual_between(clusters.len()));
            let pace = Pace { between, has_priorities };
            wait = cx.shared.eviction_turns.lock().wait(cx.key, urgency, pace, cx.now.steady);
        }
        wait.is_none()
    });
    if !is_due {
        cx.leave_eviction_line();
    }
    wait.inspect(|wait| cx.wake_in(*wait));
    review.next.inspect(|due| cx.wake_at(*due));
    review
}

fn decide(cx: &mut Context, workload: &mut Workload, found: &Scouted) {
    let Workload { template, binding, holdings, .. } = workload;
    let mut lingering = lingering::clusters(cx.facts, binding, holdings);
    let holders = holdings.iter().map(|held| &held.cluster);
    let copies = Copies {
        holdings: &holding::without(holdings, &lingering.keys().cloned().collect()),
        retention_ends: retention_ends(cx.facts, template, holdings),
        silent: &facts::clusters_where(cx.facts, holders, MemberView::is_unreachable),
        homes: &found.homes,
    };
    match schedule_and_book(cx, binding, copies, found) {
        Ok(true) => lingering = lingering::clusters(cx.facts, binding, holdings),
        Ok(false) => {}
        Err(refusal) => workload.refusal = Some(refusal),
    }
    note_lingering(cx, workload, lingering);
}

/// Returns whether the binding was placed anew. Deciding and booking happen under one lock, so no
/// two workloads are given the same room.
fn schedule_and_book(
    cx: &mut Context,
    binding: &mut Binding,
    copies: Copies,
    found: &Scouted,
) -> Result<bool, Refusal> {
    let clusters: Vec<_> = found.clusters.iter().map(AsRef::as_ref).collect();
    let now = (cx.now.steady, cx.now.wall);
    let mut ledger = cx.shared.ledger.lock();
    ledger.note_offers(&clusters);
    // This also undoes the booking of a placement that could not be stored.
    ledger.book(cx.key, binding, copies.holdings, now);
    ledger.note_surveys(|cluster| cx.facts.member(cluster).contact.surveyed_at);
    let order = found.instruction.as_ref();
    let place = |binding: &mut Binding, ledger: &Ledger<_, _>| {
        let room =
            FleetRoom { affordable: found.affordable.as_ref(), ..ledger.room(&clusters, now.1) };
        placing::place(binding, copies, &room, order)
    };
    let ahead = precedence::ahead_of(cx.facts, binding);
    if !ahead.is_empty() && place(&mut binding.clone(), &ledger) == Ok(true) {
        precedence::serve(cx, &mut ledger, ahead, &clusters);
    }
    let has_reservations = !ledger.reserved().is_empty();
    let outcome = place(binding, &ledger);
    if outcome != Ok(false) {
        cx.out.scheduled = Some(outcome.is_ok());
    }
    if let Some(lapse) = ledger.book(cx.key, binding, copies.holdings, now) {
        cx.wake_at(lapse);
    }
    if outcome.is_err() && has_reservations {
        // The room may only seem to be missing: a new pod can count both as promised and as running
        // until its member is next surveyed. That survey may change no object, so set a timer.
        cx.wake_in(cx.facts.settings().survey_interval);
    }
    outcome.map_err(|failure| ledger.refusal(&failure))
}

/// Whether a copy whose size an autoscaler owns is about to be rendered without the retain-replicas
/// label, so that the hub sets its size again.
fn retention_ends(facts: &dyn Facts, template: &Template, holdings: &[Holding]) -> bool {
    let retained =
        holdings.iter().filter(|held| held.retained && !held.leaving && held.autoscaled.is_none());
    let clusters: Vec<_> =
        retained.filter_map(|held| facts.member(&held.cluster).cluster).collect();
    if clusters.is_empty() {
        return false;
    }
    let overrides = facts.overrides(&[template]);
    let renderer = overrides.renderer(template);
    clusters.iter().any(|cluster| !renderer.retains_replicas(cluster))
}
