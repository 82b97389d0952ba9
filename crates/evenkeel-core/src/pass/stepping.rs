//! Finding each Work's next size: one step of a move, or else simply its share. The only place
//! where a workload shrinks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_api::{Binding, Lookup, MoveOptions, ObjectMeta};

use super::looking::{confirm, looks};
use super::workload::{Routed, Traffic, Workload};
use super::{Context, Step, Write, scouting, steering, step};
use crate::binding::record::{MoveRecord, Mover};
use crate::event::EventReason;
use crate::facts::{self, Facts, MemberView};
use crate::moves::{self, Circumstances, Proven, Route};
use crate::object::meta;
use crate::rebalance;
use crate::report::status::Obstacles;
use crate::rollout::Verdict;
use crate::schedule::OUTGROWN;
use crate::work::holding::Holding;

const LOOK_AGAIN_SOONEST: Duration = Duration::from_millis(500);
const LOOK_AGAIN_LATEST: Duration = Duration::from_secs(20);

/// What the next sizes depend on besides the binding and its Works. [`Circumstances`] borrows it.
#[derive(Default)]
struct RouteInputs {
    options: MoveOptions,
    is_paused: bool,
    /// A member that has not been probed since a restart is not among these, and so still counts
    /// towards the surge.
    unreachable: BTreeSet<String>,
    down: BTreeSet<String>,
    out_of_service: BTreeSet<String>,
    barred: BTreeMap<String, String>,
}

pub(super) fn route(cx: &mut Context, workload: Workload) -> Step<Routed> {
    if let Some(error) = workload.uncounted().map(ToString::to_string) {
        return Step::Done(frozen(workload, error));
    }
    // Part of a job's added pods would take room, and all of it would wait for the rest.
    if let Some(refusal) = workload.refusal.clone().filter(|it| it.reason == OUTGROWN) {
        return Step::Done(frozen(workload, refusal.message));
    }
    let Some(record) = MoveRecord::of(&workload.binding) else {
        cx.memory.probation = None;
        let inputs = RouteInputs {
            is_paused: workload.policy.is_none(),
            ..RouteInputs::of(cx.facts, &workload)
        };
        let route = inputs.route(&workload, &workload.holdings, None);
        return Step::Done(routed(workload, route, None));
    };
    if workload.policy.is_none() {
        let why = "No policy selects the workload, so its copies stay as they are.";
        return Step::Done(frozen(workload, why.into()));
    }
    scouting::barred(cx, &workload).then(cx, |cx, mut barred| {
        barred.extend(steering::unserved(cx, &workload, &record));
        route_move(cx, workload, record, barred)
    })
}

fn routed(workload: Workload, route: Route, halted_by: Option<String>) -> Routed {
    Routed {
        workload,
        foreseen: sizes(&route),
        route,
        release: Verdict::default(),
        traffic: Traffic::default(),
        halted_by,
        is_frozen: false,
        obstacles: Obstacles::new(),
        error: None,
    }
}

fn frozen(workload: Workload, why: String) -> Routed {
    let foreseen =
        workload.holdings.iter().map(|held| (held.cluster.clone(), held.live_size())).collect();
    Routed { is_frozen: true, foreseen, ..routed(workload, Route::default(), Some(why)) }
}

fn sizes(route: &Route) -> BTreeMap<String, i32> {
    route.sizes.iter().map(|(cluster, size)| (cluster.clone(), size.replicas)).collect()
}

fn route_move(
    cx: &mut Context,
    workload: Workload,
    record: MoveRecord,
    barred: BTreeMap<String, String>,
) -> Step<Routed> {
    let mut inputs = RouteInputs {
        options: move_options(cx, &workload),
        is_paused: paused_by(cx.facts, &record).is_some(),
        out_of_service: facts::clusters_where(
            cx.facts,
            involved(&workload),
            MemberView::is_out_of_service,
        ),
        barred,
        ..RouteInputs::of(cx.facts, &workload)
    };
    // A first try, on the members' reports alone, finds out whether their pods must be read. It
    // ignores the release delay, which can only be timed on those pods.
    let needs_look = inputs.route(&workload, &workload.holdings, None).needs_look;
    let looks = if needs_look { looks(cx.facts, &workload, record.since) } else { Vec::new() };
    step::ask(looks).then(cx, move |cx, answers| {
        // The answers may have taken long. A pause that came meanwhile holds, and one that has
        // ended brings on another pass, which looks.
        let halted_by = paused_by(cx.facts, &record);
        inputs.is_paused |= halted_by.is_some();
        let mut holdings = workload.holdings.clone();
        if needs_look
            && confirm(cx.facts, &workload, answers, &mut holdings, &mut inputs.unreachable)
        {
            look_again_soon(cx, &workload.binding, &record);
        }
        // To take a late answer for a lack of replicas would begin their release delay anew.
        if holdings.iter().any(|held| held.awaits_webhook) {
            return Step::rest();
        }
        let proven = proven(cx, &workload.binding, &holdings, &inputs);
        let route = inputs.route(&workload, &holdings, proven.as_ref());
        let foreseen = sizes(&inputs.foresee(&workload));
        Step::Done(Routed { foreseen, ..routed(workload, route, halted_by) })
    })
}

impl RouteInputs {
    fn of(facts: &dyn Facts, workload: &Workload) -> Self {
        let unreachable =
            facts::clusters_where(facts, involved(workload), MemberView::is_unreachable);
        Self {
            down: facts::clusters_where(facts, &unreachable, MemberView::is_down),
            unreachable,
            ..Self::default()
        }
    }

    fn route(&self, workload: &Workload, holdings: &[Holding], proven: Option<&Proven>) -> Route {
        moves::route(
            &workload.binding,
            holdings,
            &Circumstances { proven, ..self.circumstances(workload) },
        )
    }

    /// The step that would be taken with no release delay. Traffic goes ahead to that.
    fn foresee(&self, workload: &Workload) -> Route {
        let circumstances =
            Circumstances { trusts_old_reports: true, ..self.circumstances(workload) };
        moves::route(&workload.binding, &workload.holdings, &circumstances)
    }

    fn circumstances<'a>(&'a self, workload: &'a Workload) -> Circumstances<'a> {
        Circumstances {
            options: self.options,
            paused: self.is_paused,
            unreachable: &self.unreachable,
            down: &self.down,
            out_of_service: &self.out_of_service,
            lingering: &workload.lingering,
            barred: &self.barred,
            ..Circumstances::default()
        }
    }
}

pub(super) fn involved(workload: &Workload) -> impl Iterator<Item = &String> {
    let targets = workload.binding.spec.clusters.iter().map(|target| &target.name);
    targets.chain(workload.holdings.iter().map(|held| &held.cluster))
}

/// No watch tells when a pod has ended, or a ReplicaSet has caught up.
fn look_again_soon(cx: &mut Context, binding: &Binding, record: &MoveRecord) {
    let since =
        binding.status.move_progress.as_ref().map_or(record.since, |it| it.last_progress_time.0);
    let waited = cx.now.wall.duration_since(since).unsigned_abs();
    cx.wake_in((waited / 4).clamp(LOOK_AGAIN_SOONEST, LOOK_AGAIN_LATEST));
}

/// How many of the new replicas have stayed available for the release delay, if there is one.
fn proven(
    cx: &mut Context,
    binding: &Binding,
    holdings: &[Holding],
    inputs: &RouteInputs,
) -> Option<Proven> {
    let Some(delay) = inputs.options.release_delay.filter(|delay| !delay.is_zero()) else {
        cx.memory.probation = None;
        return None;
    };
    let probation = cx.memory.probation.get_or_insert_default();
    let proven = probation.observe(binding, (holdings, &inputs.unreachable), delay, cx.now.wall);
    proven.next.inspect(|due| cx.wake_at(*due));
    Some(proven)
}

fn paused_by(facts: &dyn Facts, record: &MoveRecord) -> Option<String> {
    let Mover { name, uid, .. } = record.by.as_ref()?;
    match facts.rebalancer(name) {
        Lookup::Found(it) if meta::uid(&it.metadata) == uid && rebalance::is_paused(&it) => {
            Some(format!("The rebalancer {name} is paused."))
        }
        Lookup::Unknown => {
            Some(format!("The rebalancer {name} cannot be decoded, and may be paused."))
        }
        Lookup::Found(_) | Lookup::Absent => None,
    }
}

/// The template's annotations, else its policy's, else the flags.
pub(super) fn move_options(cx: &mut Context, workload: &Workload) -> MoveOptions {
    let mut problems = Vec::new();
    let mut asked_by = |object: &ObjectMeta| match object
        .annotations
        .as_ref()
        .map(MoveOptions::from_annotations)
    {
        Some(Ok(options)) => options,
        Some(Err(invalid)) => {
            problems.push(invalid.to_string());
            MoveOptions::default()
        }
        None => MoveOptions::default(),
    };
    let by_policy =
        workload.policy.as_ref().map(|policy| asked_by(&policy.metadata)).unwrap_or_default();
    let options = asked_by(&workload.template.meta).or(by_policy);
    if options.leaves_no_room() {
        problems.push("max-surge and max-unavailable are both 0, so a surge of 1 is used".into());
    }
    for problem in problems {
        workload.tell(
            cx,
            EventReason::InvalidMoveOption,
            format!("A move option is ignored: {problem}."),
        );
    }
    let settings = cx.facts.settings();
    options.or(MoveOptions {
        strategy: Some(settings.move_strategy),
        release_delay: Some(settings.release_delay),
        ..MoveOptions::default()
    })
}

/// Once the step's Works are written, notes on the binding that the move is over, or that only
/// pods are left to end.
pub(super) fn record_progress(cx: &mut Context, mut routed: Routed) -> Step<Routed> {
    let binding = &routed.workload.binding;
    let Some(record) =
        MoveRecord::of(binding).filter(|_| !routed.is_frozen && routed.error.is_none())
    else {
        return Step::Done(routed);
    };
    let mut next = binding.clone();
    if routed.route.remaining == 0 {
        MoveRecord::clear(&mut next);
    } else if routed.route.frees_autoscalers {
        record.release(&mut next);
    }
    step::write(cx, Write::binding(Some(binding), &next)).map(|written| {
        routed.workload.binding = written.binding_or(routed.workload.binding);
        routed
    })
}
