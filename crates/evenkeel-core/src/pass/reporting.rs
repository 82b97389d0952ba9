//! The last stage: writing the binding's status, then the template's, and then, if autoscalers in
//! the members own the counts, their total as the template's `spec.replicas`.

use std::time::Duration;

use evenkeel_api::{Binding, BindingStatus, ClusterWeight, condition};
use jiff::Timestamp;
use serde_json::Value;

use super::workload::{Diagnosed, Routed, Workload};
use super::{
    Context, Step, TemplateChange, Write, Written, attachments, inline_status, step, successes,
};
use crate::binding::conditions::SCHEDULED;
use crate::binding::history::History;
use crate::binding::record::MoveRecord;
use crate::binding::{dependencies, shape};
use crate::event::EventReason;
use crate::facts::{self, MemberView, RequestFault};
use crate::interpret::rules::{self, Operation, ScriptError};
use crate::interpret::template::Template;
use crate::moves::{self, Moving, Pace};
use crate::object::manifest;
use crate::report::progress;
use crate::report::status::{self, DeliveryState, Notice, StartFailure};
use crate::report::syncer::{self, SyncDecision};
use crate::rollout::{Phase, ROLLING_OUT};
use crate::traffic::{Request, TRAFFIC_STEERED};

/// While members are still answering, their reports share one write this often.
const COALESCE_FOR: Duration = Duration::from_secs(1);
const RECHECK_MOVE_AFTER: Duration = Duration::from_secs(5);
const RECHECK_STALL_AFTER: Duration = Duration::from_secs(20);
/// A wait of the replica syncer that lasts this long is shown on the binding.
const LONG_WAIT: Duration = Duration::from_secs(10);

/// What this stage is to write.
struct Statuses {
    binding: BindingStatus,
    /// `None` leaves the template's alone.
    template: Option<Value>,
    /// The members' total of replicas, if the template is to take it.
    total: Option<i32>,
}

pub(super) fn report(cx: &mut Context, Diagnosed { mut routed, failures }: Diagnosed) -> Step<()> {
    let statuses = statuses(cx, &mut routed, failures.as_deref());
    let stored = if is_held_back(cx, &routed.workload, &statuses) {
        Step::Done(routed)
    } else {
        store(cx, routed, statuses)
    };
    stored.then(cx, |cx, routed| {
        successes::tell(cx, &routed);
        attachments::wake_parents(cx, &routed.workload);
        routed.error.map_or(Step::Done(()), Step::fail)
    })
}

/// Each part of the binding's status may build on those before it.
fn statuses(cx: &mut Context, routed: &mut Routed, failures: Option<&[StartFailure]>) -> Statuses {
    let Workload { template, policy, binding, holdings, lingering, refusal, .. } = &routed.workload;
    let (now, mut reported) = (cx.now.wall, binding.clone());
    let shown = &mut reported.status;
    if policy.is_none() {
        // Without a policy, `placing` does not update the ledger. It is done here, so that room
        // that was promised for replicas which may never be sent is given back.
        cx.shared.ledger.lock().book(cx.key, binding, holdings, (cx.now.steady, now));
    } else if shape::is_ours(&binding.spec) {
        status::report_scheduling(shown, binding, refusal.as_ref(), now);
    }
    let holders = holdings.iter().map(|held| &held.cluster);
    let down = facts::clusters_where(cx.facts, holders, MemberView::is_out_of_service);
    status::report_members(shown, binding, holdings, &routed.obstacles, &down, now);
    dependencies::report(shown, &attachments::missing(cx.facts, binding), now);
    report_move(cx, shown, routed);
    routed.release.report(shown, template.meta.generation, now);
    report_traffic(shown, routed, now);
    report_delivery(shown, routed, now);
    status::report_notices(shown, template, binding, holdings, lingering, now);
    if let Some(failures) = failures {
        status::report_troubles(shown, failures, now);
    }
    let duplicated = cx.facts.settings().duplicated_status;
    let sum = |template: &Template| {
        status::of_template(template, binding, shown, &routed.release, duplicated, now)
    };
    let summed = match inline_status::next(cx, template, sum) {
        Ok(summed) => summed,
        Err(error) => {
            routed.workload.script_error.get_or_insert(error);
            None
        }
    };
    report_scripts(cx, shown, routed);
    let total = total(cx, &routed.workload, &mut reported, summed.as_ref());
    progress::report_binding(&mut reported, now);
    Statuses { binding: reported.status, template: summed, total }
}

fn report_move(cx: &mut Context, shown: &mut BindingStatus, routed: &Routed) {
    let binding = &routed.workload.binding;
    let Some(record) = MoveRecord::of(binding) else {
        return moves::report(shown, None, cx.now.wall);
    };
    let settings = cx.facts.settings();
    let is_eviction = !binding.spec.graceful_eviction_tasks.is_empty();
    let moving = Moving {
        route: &routed.route,
        halted_by: routed.halted_by.clone(),
        placed_at: History::of(binding).at.unwrap_or(record.since),
        deadline: settings.move_deadline.min(if is_eviction {
            settings.eviction.timeout
        } else {
            Duration::MAX
        }),
    };
    moves::report(shown, Some(&moving), cx.now.wall);
    match Pace::of(shown) {
        Some(Pace::Moving) => cx.wake_in(moving.deadline.clamp(COALESCE_FOR, RECHECK_MOVE_AFTER)),
        Some(Pace::Stalled) => cx.wake_in(RECHECK_STALL_AFTER),
        Some(Pace::Paused) | None => {}
    }
}

fn report_traffic(
    shown: &mut BindingStatus,
    Routed { workload, traffic, .. }: &Routed,
    now: Timestamp,
) {
    shown.weights = traffic.weights.listed();
    let (holds, reason, message) =
        match (Request::of(&workload.binding), traffic.problems.as_deref()) {
            (None, _) => return condition::remove(&mut shown.conditions, TRAFFIC_STEERED),
            (_, None) => return,
            (_, Some([])) if traffic.draining.is_empty() => {
                (true, "Steered", "The weights are written.".into())
            }
            (_, Some([])) => {
                (true, "Draining", format!("Traffic is leaving {}.", traffic.draining.join(", ")))
            }
            (_, Some(problems)) => {
                (false, "NotSteered", format!("traffic is not steered: {}", problems.join("; ")))
            }
        };
    condition::set(&mut shown.conditions, TRAFFIC_STEERED, holds, reason, &message, now);
}

fn report_delivery(shown: &mut BindingStatus, routed: &Routed, now: Timestamp) {
    let Workload { template, binding, works, holdings, .. } = &routed.workload;
    let halted_by = if routed.is_frozen {
        routed.halted_by.as_deref()
    } else {
        routed.error.as_ref().map(|_| "a Work is yet to be written")
    };
    let is_followed = routed.workload.is_followed();
    status::report_delivery(
        shown,
        &DeliveryState {
            template,
            binding,
            works,
            holdings,
            is_followed,
            halted_by,
            behind: &routed.release.behind,
        },
        now,
    );
}

/// Shows the first script that has failed, on the hub or on a member's copy.
fn report_scripts(
    cx: &mut Context,
    shown: &mut BindingStatus,
    Routed { workload, obstacles, .. }: &Routed,
) {
    let is_pending = workload.script_error.as_ref().is_some_and(ScriptError::is_pending);
    let on_hub = workload.script_error.as_ref().filter(|_| !is_pending).map(ToString::to_string);
    // A copy that could not be resized is among the obstacles.
    let may_resize = [Operation::ReviseReplica, Operation::InterpretReplica]
        .into_iter()
        .any(|it| workload.template.rules().source(it).is_some());
    if on_hub.is_some() || may_resize && !obstacles.is_empty() {
        cx.wake_in(rules::RERUN_AFTER);
    }
    let mut staying = workload.holdings.iter().filter(|held| !held.leaving && !held.is_spare);
    let in_member = || {
        staying.find_map(|held| Some(format!("in {}, {}", held.cluster, held.misread.as_ref()?)))
    };
    let failure = on_hub.or_else(in_member);
    // An earlier failure stands until the webhook has answered.
    if failure.is_some() || !is_pending {
        rules::report(&mut shown.conditions, failure.as_deref(), cx.now.wall);
    }
}

/// The members' total of replicas, if it is to be written to the template. That is judged by the
/// statuses that are about to be stored. A long wait for a total is shown in `reported`.
fn total(
    cx: &mut Context,
    workload: &Workload,
    reported: &mut Binding,
    summed: Option<&Value>,
) -> Option<i32> {
    let Workload { template, policy, holdings, .. } = workload;
    let mut decision = SyncDecision::NothingToDo;
    if cx.facts.settings().controllers.syncer && policy.is_some() && template.retains_replicas() {
        let mut template = template.clone();
        if let Some(summed) = summed {
            manifest::set(&mut template.object, &["status"], summed.clone());
        }
        let targets = reported.spec.clusters.iter().map(|target| &target.name);
        let unheard = facts::clusters_where(cx.facts, targets, |member| !member.is_reachable());
        decision = syncer::verdict(&template, reported, holdings, &unheard);
    }
    let SyncDecision::Wait(hold) = &decision else {
        cx.memory.syncer_waiting.stop();
        syncer::report(&mut reported.status, None, holdings, cx.now.wall);
        return if let SyncDecision::Write(total) = decision { Some(total) } else { None };
    };
    let shown = condition::find(&reported.status.conditions, syncer::REPLICAS_SYNCED);
    let is_shown = shown.is_some_and(|it| it.status == "False");
    let left = cx.memory.syncer_waiting.left(LONG_WAIT, cx.now).filter(|_| !is_shown);
    left.inspect(|left| cx.wake_in(*left));
    syncer::report(&mut reported.status, left.is_none().then_some(hold), holdings, cx.now.wall);
    None
}

/// Whether to put off writing the statuses. While members are still reporting, a change waits a
/// moment so that the next one can share its write.
fn is_held_back(cx: &mut Context, workload: &Workload, next: &Statuses) -> bool {
    let before = &workload.binding.status;
    let has_news = next.binding != *before || next.template.is_some();
    let is_urgent = status::is_settled(&workload.holdings)
        || Notice::all(&next.binding.conditions) != Notice::all(&before.conditions)
        || Pace::of(&next.binding) != Pace::of(before)
        || Phase::of(&next.binding) != Phase::of(before)
        || before.weights.iter().any(|it| {
            it.weight > 0
                && next.binding.weights.contains(&ClusterWeight { weight: 0, ..it.clone() })
        })
        || revision(&next.binding)
            .is_some_and(|next| revision(before).is_some_and(|it| it != next));
    let left = (has_news && !is_urgent)
        .then(|| cx.memory.status_held.left(COALESCE_FOR, cx.now))
        .flatten();
    left.inspect(|left| cx.wake_in(*left)).is_some()
}

fn revision(status: &BindingStatus) -> Option<&str> {
    Some(&status.release.as_ref()?.revision)
}

fn store(cx: &mut Context, mut routed: Routed, next: Statuses) -> Step<Routed> {
    step::write(cx, Write::binding_status(&routed.workload.binding, &next.binding)).then(
        cx,
        move |cx, _| {
            tell_news(cx, &routed.workload, &next.binding);
            show_on_template(cx, &routed.workload.template, next.template).then(
                cx,
                move |cx, written| {
                    cx.memory.status_held.stop();
                    routed.workload.template = written.template_or(routed.workload.template);
                    let total =
                        next.total.map(|it| Write::template_size(&routed.workload.template, it));
                    step::write(cx, total).map(|_| routed)
                },
            )
        },
    )
}

/// An older hub may refuse the status, and then gets the form that it knows.
fn show_on_template(cx: &mut Context, template: &Template, summed: Option<Value>) -> Step<Written> {
    let Some(summed) = summed else { return Step::Done(Written::Nothing) };
    let old = template.object.get("status").unwrap_or(&Value::Null);
    let writing = |new| Write::template(template, TemplateChange::Status { old: old.clone(), new });
    let plainer = status::for_older_hub(template, &summed).map(writing);
    step::attempt(Some(writing(summed.clone()))).then(cx, move |cx, reply| match reply {
        Ok(Written::Template(stored)) => {
            inline_status::note_write(cx, &summed, &stored);
            Step::Done(Written::Template(stored))
        }
        Err(error) if error.fault == RequestFault::Invalid && plainer.is_some() => {
            step::write(cx, plainer)
        }
        reply => reply.into(),
    })
}

/// Sends an event for each problem that the new status, `now`, shows and the stored one does not.
fn tell_news(cx: &mut Context, workload: &Workload, now: &BindingStatus) {
    let before = &workload.binding.status;
    if let Some(refusal) = &workload.refusal
        && condition::find(&before.conditions, SCHEDULED)
            != condition::find(&now.conditions, SCHEDULED)
    {
        workload.tell_both(cx, EventReason::ScheduleBindingFailed, &refusal.message);
    }
    if let Some(failure) = rules::failure(&now.conditions)
        && rules::failure(&before.conditions) != Some(failure)
    {
        workload.tell_both(cx, EventReason::ScriptFailed, failure);
    }
    // Only when the condition appears, since a member's words change with every retry.
    for notice in Notice::all(&now.conditions) {
        if let Some(reason) = notice.event()
            && condition::find(&before.conditions, notice.kind).is_none()
        {
            workload.tell_both(cx, reason, &notice.message);
        }
    }
    if let Some((phase, shown)) = Phase::of(now).zip(condition::find(&now.conditions, ROLLING_OUT))
    {
        let earlier = Phase::of(before).filter(|_| revision(before) == revision(now));
        let is_staged = now.release.as_ref().is_none_or(|it| !it.policy.is_empty());
        for reason in phase.events(earlier, is_staged) {
            workload.tell_both(cx, reason, &shown.message);
        }
    }
    if let Some(shown) =
        condition::find(&now.conditions, TRAFFIC_STEERED).filter(|it| it.status == "False")
        && condition::find(&before.conditions, TRAFFIC_STEERED)
            .is_none_or(|it| it.status != "False")
    {
        workload.tell_both(cx, EventReason::TrafficNotSteered, &shown.message);
    }
    if Pace::of(now) == Some(Pace::Stalled)
        && Pace::of(before) != Some(Pace::Stalled)
        && let Some(moving) = condition::find(&now.conditions, moves::MOVING)
    {
        workload.tell_both(cx, EventReason::MoveStalled, &moving.message);
    }
}
