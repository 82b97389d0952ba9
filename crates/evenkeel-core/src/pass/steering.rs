//! Giving each cluster its weight, and keeping the objects that the workload names at those weights.
//! A copy gives up no replica that traffic may still be sent to.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_api::{Lookup, MoveStrategy, PurgeMode};

use super::workload::{Routed, Workload};
use super::{Context, Step, TemplateChange, Write, step, stepping};
use crate::binding::record::MoveRecord;
use crate::facts::{self, BindingTag, Facts, MemberView};
use crate::interpret::template::Template;
use crate::moves::Size;
use crate::object::{manifest, meta};
use crate::traffic::{self, Backends, Request, Serving, Target, WeightLog, Weights};

const TRY_AGAIN_AFTER: Duration = Duration::from_secs(5);
const LISTED_WITHIN: Duration = Duration::from_secs(5);

/// The writes that bring a workload's objects to its weights, and what stands in the way.
#[derive(Default)]
struct Plan {
    writes: Vec<(Target, Write)>,
    problems: Vec<String>,
    /// The clusters whose weights cannot be lowered.
    stuck: BTreeSet<String>,
}

pub(super) fn steer(cx: &mut Context, mut routed: Routed) -> Step<Routed> {
    let Workload { binding, holdings, .. } = &routed.workload;
    if traffic::serves(binding) {
        let involved = stepping::involved(&routed.workload);
        let down = &facts::clusters_where(cx.facts, involved, MemberView::is_out_of_service);
        let involved = stepping::involved(&routed.workload);
        let diverted =
            &facts::clusters_where(cx.facts, involved, MemberView::is_traffic_controlled);
        let serving = Serving {
            binding,
            holdings,
            kept: &routed.foreseen,
            down,
            diverted,
            dark: &routed.release.dark,
        };
        routed.traffic.weights = Weights::of(&serving);
    }
    let weights = &routed.traffic.weights.by_cluster;
    let Plan { writes, mut problems, mut stuck } = match Request::of(binding) {
        Some(Ok(request)) => plan(cx, &routed.workload, &request, weights),
        Some(Err(invalid)) => Plan {
            problems: vec![invalid.to_string()],
            stuck: weights.keys().cloned().collect(),
            ..Plan::default()
        },
        None => {
            cx.memory.weights = WeightLog::default();
            return Step::Done(routed);
        }
    };
    let (targets, writes): (Vec<_>, Vec<_>) = writes.into_iter().unzip();
    step::try_all(writes).then(cx, move |cx, replies| {
        let weights = &routed.traffic.weights.by_cluster;
        let failures = Vec::from_iter(
            targets.iter().zip(replies).filter_map(|(target, it)| Some((target, it.err()?))),
        );
        // After a conflict, the watch brings the newer object and another pass.
        let is_outrun = failures.iter().any(|(_, error)| error.is_conflict());
        for (target, error) in failures.iter().filter(|(_, error)| !error.is_conflict()) {
            problems.push(format!("{target} cannot be written: {error}"));
            stuck.extend(weights.keys().cloned());
        }
        if !failures.is_empty() {
            cx.wake_in(TRY_AGAIN_AFTER);
        }
        let options = stepping::move_options(cx, &routed.workload);
        if !is_outrun {
            let was_drained = cx.memory.weights.drained(cx.now.steady);
            cx.memory.weights.note(
                weights,
                &stuck,
                options.release_delay.unwrap_or_default(),
                cx.now.steady,
            );
            // With no delay, a cluster is drained at once, and its release may go on.
            if !routed.release.dark.is_empty()
                && cx.memory.weights.drained(cx.now.steady) != was_drained
            {
                cx.wake_in(Duration::ZERO);
            }
            routed.traffic.problems =
                Some(problems).filter(|_| !is_being_listed(cx, &routed.workload));
        }
        cx.memory.weights.next_change(cx.now.steady).inspect(|left| cx.wake_in(*left));
        let by_mover =
            MoveRecord::of(&routed.workload.binding).and_then(|it| it.by?.options.strategy);
        if by_mover.or(options.strategy) != Some(MoveStrategy::Immediate) {
            keep_what_has_traffic(cx, &mut routed);
        }
        Step::Done(routed)
    })
}

/// After a start, a kind is unknown for a moment. That is nothing to warn of.
fn is_being_listed(cx: &mut Context, workload: &Workload) -> bool {
    let request = Request::of(&workload.binding).and_then(Result::ok);
    if request.iter().flat_map(Request::objects).all(|(kind, _)| cx.facts.is_listed(kind)) {
        cx.memory.listing_awaited.stop();
        return false;
    }
    cx.memory
        .listing_awaited
        .left(LISTED_WITHIN, cx.now)
        .inspect(|left| cx.wake_in(*left))
        .is_some()
}

fn plan(
    cx: &Context,
    workload: &Workload,
    request: &Request,
    weights: &BTreeMap<String, i32>,
) -> Plan {
    let (mut plan, clusters) = (Plan::default(), known_clusters(cx.facts, workload));
    for target in &request.targets {
        let object = match find(cx, target, request, &clusters) {
            Ok(object) => object,
            Err(why) => {
                plan.problems.push(why);
                plan.stuck.extend(weights.keys().cloned());
                continue;
            }
        };
        let backends = Backends::find(&object.object, request, &clusters);
        let serving = weights.iter().filter(|(_, weight)| **weight > 0);
        plan.problems.extend(
            serving.filter_map(|(name, _)| Some(format!("{target} {}", backends.lack(name)?))),
        );
        let (old, steered) = (manifest::at(&object.object, &["spec"]), backends.steer(weights));
        if !steered.stuck.is_empty() && !weights.is_empty() {
            let names = Vec::from_iter(steered.stuck.iter().map(String::as_str)).join(", ");
            plan.problems.push(format!(
                "{target} has no other backend that serves for the traffic of {names}"
            ));
        }
        plan.stuck.extend(steered.stuck);
        if steered.spec != *old {
            let change = TemplateChange::Spec { old: old.clone(), new: steered.spec };
            plan.writes.push((target.clone(), Write::template(&object, change)));
        }
    }
    plan
}

/// The members, and any that has left the fleet since it was last given a weight.
fn known_clusters(facts: &dyn Facts, workload: &Workload) -> BTreeSet<String> {
    let members = facts.clusters().into_iter().map(|it| meta::name(&it.metadata).to_owned());
    members.chain(workload.binding.status.weights.iter().map(|it| it.name.clone())).collect()
}

/// The object, or why this workload cannot steer it.
fn find(
    cx: &Context,
    target: &Target,
    request: &Request,
    clusters: &BTreeSet<String>,
) -> Result<Template, String> {
    let Target { kind, key } = target;
    let object = match (cx.facts.has_template(kind, key), cx.facts.template(kind, key)) {
        (Lookup::Absent, _) => return Err(format!("{target} is not on the hub")),
        (Lookup::Found(()), Some(object)) if !object.is_outline => object,
        _ => {
            return Err(format!("{target} cannot be read; see that the hub has the CRD of {kind}"));
        }
    };
    let backends = |request| Backends::find(&object.object, request, clusters);
    let steerers = cx.facts.bindings_tagged(&BindingTag::Steers(kind.clone(), key.clone()));
    let mut rivals = steerers.iter().take_while(|(binding, _)| binding != cx.key);
    match rivals.find(|(_, it)| {
        it.traffic.as_deref().is_some_and(|theirs| backends(theirs).overlap(&backends(request)))
    }) {
        Some((rival, _)) => {
            Err(format!("the same backends of {target} follow the binding {}", rival.name))
        }
        None => Ok(object.clone()),
    }
}

/// The receivers of a move that no traffic could be sent to, and why. They replace nothing.
pub(super) fn unserved(
    cx: &Context,
    workload: &Workload,
    record: &MoveRecord,
) -> BTreeMap<String, String> {
    let Some(request) = Request::of(&workload.binding) else { return BTreeMap::new() };
    let clusters = known_clusters(cx.facts, workload);
    let is_diverted = |cluster: &str| cx.facts.member(cluster).is_traffic_controlled();
    let lack = |cluster: &String| {
        if is_diverted(cluster) && !record.from.iter().all(|it| is_diverted(&it.name)) {
            return Some("a Remedy keeps traffic from it".into());
        }
        let request = match &request {
            Ok(request) => request,
            Err(invalid) => return Some(invalid.to_string()),
        };
        request.targets.iter().find_map(|target| match find(cx, target, request, &clusters) {
            Ok(object) => Some(format!(
                "{target} {}",
                Backends::find(&object.object, request, &clusters).lack(cluster)?
            )),
            Err(why) => Some(why),
        })
    };
    let receivers = record.receivers.iter().filter(|name| workload.binding.spec.is_placed_on(name));
    receivers.filter_map(|name| Some((name.clone(), lack(name)?))).collect()
}

/// Takes back each shrink of a move, and each end of a copy, that comes before its traffic has left.
fn keep_what_has_traffic(cx: &Context, routed: &mut Routed) {
    let Routed { workload: Workload { binding, holdings, .. }, route, traffic, is_frozen, .. } =
        routed;
    // With nothing else to serve, the traffic has nowhere to go.
    if *is_frozen || traffic.weights.is_last_resort {
        return;
    }
    let is_moving = MoveRecord::of(binding).is_some();
    for held in holdings.iter().filter(|held| !held.leaving && !held.is_spare) {
        let name = &held.cluster;
        let next = route.sizes.get(name).map_or(0, |size| size.replicas);
        let shrinks = next < held.live_size()
            && (next == 0
                || is_moving
                    && held.is_sized
                    && (!held.retained
                        || route.sizes.get(name).is_some_and(|it| it.resize.is_some())));
        let mut evictions =
            binding.spec.graceful_eviction_tasks.iter().filter(|it| it.from_cluster == *name);
        let is_urgent = cx.facts.member(name).is_out_of_service()
            || evictions.any(|it| it.purge_mode.is_some_and(PurgeMode::is_direct));
        if shrinks && !is_urgent && cx.memory.weights.highest(name, cx.now.steady) > next {
            route.sizes.insert(name.clone(), Size { replicas: held.sent, resize: None });
            route.blame(name, "its traffic must leave first");
            route.remaining = route.remaining.max(1);
            route.frees_autoscalers = false;
            traffic.draining.push(name.clone());
        }
    }
}
