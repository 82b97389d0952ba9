//! Writing the Works that a step asks for, and ordering the end of the others.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_api::{Kind, KindName, ObjectKey, Policy};

use super::slot::Slot;
use super::workload::{Routed, Workload, holdings_of};
use super::{Context, Step, Write, attachments, claiming, step};
use crate::facts::{Facts, MemberView, RequestError};
use crate::interpret::kinds::Run;
use crate::moves::Size;
use crate::object::meta;
use crate::place::runs;
use crate::render::{self, Renderer};
use crate::rollout::{Number, Verdict};
use crate::work::holding::{Holding, staying};
use crate::work::removal::{Nature, RemovalOrder};

/// What is to happen to the Work of one cluster that is due a copy.
enum Parcel {
    Write(Option<Write>),
    /// The cluster keeps its last good copy, for this reason. The write, if any, leaves the
    /// manifest as it is, and changes only the Work's flags or its removal order.
    Blocked(String, Option<Write>),
    /// The new Work lacks an override that the stored one has. If it turns out that no policy is in
    /// force any more, it is the `fallback` that is written.
    DropsOverride {
        write: Option<Write>,
        fallback: Option<Write>,
    },
}

pub(super) fn send(cx: &mut Context, routed: Routed) -> Step<Routed> {
    if routed.is_frozen {
        return Step::Done(routed);
    }
    let (parcels, retirements) = plan(cx, &routed);
    // A policy and an override that are deleted together are heard of through two watches, in
    // either order, and the copies must not lose the override in between.
    let is_doubtful =
        parcels.iter().any(|(_, parcel)| matches!(parcel, Parcel::DropsOverride { .. }));
    let is_in_force = if is_doubtful {
        any_in_force(cx, policies_of(cx.facts, &routed.workload))
    } else {
        Step::Done(true)
    };
    is_in_force.then(cx, |cx, is_in_force| deliver(cx, routed, parcels, retirements, is_in_force))
}

/// The parcel for each cluster that is due a copy, and the orders for the copies that are over.
fn plan(
    cx: &mut Context,
    Routed { workload, route, release, .. }: &Routed,
) -> (Vec<(String, Parcel)>, Vec<Write>) {
    let Workload { template, binding, works, holdings, .. } = workload;
    let waiting = attachments::awaiting_dependencies(cx, workload);
    // A template that has lost its policy is not rendered again, so its copies stay as they are. A
    // pure dependency never had a policy, and is rendered.
    let is_rendered = workload.is_followed()
        || binding.spec.placement.is_none() && binding.spec.clusters.is_empty();
    let mut due = BTreeMap::new();
    for (cluster, size) in
        route.sizes.iter().filter(|(cluster, _)| is_rendered && !waiting.contains(*cluster))
    {
        if staying(holdings, cluster).is_some()
            || !runs::would_repeat(&template.object, binding, cluster)
        {
            due.insert(cluster, (size.clone(), None));
        }
    }
    let mut retirements = Vec::new();
    for (work, held) in workload.copies() {
        if held.leaving
            || route.sizes.contains_key(&held.cluster)
            || !may_change(&cx.facts.member(&held.cluster))
        {
            continue;
        }
        match RemovalOrder::for_unplaced(Nature::of(&template.object), &work.metadata) {
            // A spare copy is still managed, so it is rendered like any other, with its order.
            order @ RemovalOrder::Spare if is_rendered => {
                due.insert(
                    &held.cluster,
                    (Size { replicas: held.sent, resize: None }, Some(order)),
                );
            }
            order => retirements.extend(Write::retire(work, Some(binding), order)),
        }
    }
    let overrides = cx.facts.overrides(&[template]);
    let minimums = attachments::minimums(cx, template);
    let renderer = overrides
        .renderer(template)
        .beside(binding, works)
        .with_minimums(minimums)
        .with_payloads(&release.payloads);
    let parcels = due.into_iter().map(|(cluster, (size, order))| {
        (cluster.clone(), parcel(cx, workload, (&renderer, release), cluster, &size, order))
    });
    (parcels.collect(), retirements)
}

/// A member that leaves the fleet keeps its copies as they are, unless it is to be emptied.
fn may_change(member: &MemberView) -> bool {
    !member.is_leaving || member.is_to_be_emptied()
}

fn parcel(
    cx: &mut Context,
    workload: &Workload,
    (renderer, release): (&Renderer, &Verdict),
    name: &str,
    size: &Size,
    order: Option<RemovalOrder>,
) -> Parcel {
    let Workload { template, binding, works, holdings, .. } = workload;
    let member = cx.facts.member(name);
    let held = staying(holdings, name);
    let cluster = match &member.cluster {
        Some(cluster) if !member.is_leaving || held.is_some() && may_change(&member) => cluster,
        None if member.is_unreadable() => {
            return Parcel::Blocked("its Cluster cannot be decoded".into(), None);
        }
        _ => return Parcel::Blocked("it is no longer a member".into(), None),
    };
    let mut draft = match Slot::find(cx.facts, template, name, Some(cx.key), works, cx.new_id) {
        Slot::Free(draft) => draft,
        Slot::Clearing => return Parcel::Write(None),
        Slot::Taken(why) => return Parcel::Blocked(why, None),
    };
    // Someone has deleted the Work. It is let go, and its successor takes the copy over. That is
    // safe only where the binding is sure to ask for a successor, and where no finished work would
    // be forgotten with it.
    let is_replaceable = order.is_none()
        && !member.is_leaving
        && !member.has_karmadas_agent()
        && binding.spec.is_wanted_on(name)
        && held.and_then(Holding::run) != Some(Run::Finished);
    if meta::is_terminating(&draft.work.metadata) && is_replaceable {
        return Parcel::Write(Some(Write::ReleaseWork(draft.work.metadata.into())));
    }
    RemovalOrder::write(order, &mut draft.work.metadata);
    Number::note(release.revisions.get(name).copied(), &mut draft.work);
    let rendered = renderer.bound(&mut draft.work, binding, cluster, size);
    let fallback = || match workload.work_in(name).zip(order) {
        Some((work, order)) => Write::retire(work, Some(binding), order),
        None => draft.keep_stored(binding),
    };
    if let Some(why) = release.blocked.get(name) {
        return Parcel::Blocked(why.clone(), fallback());
    }
    match rendered {
        Err(render::Error::Script(error)) if error.is_pending() => Parcel::Write(None),
        Err(error) => {
            workload.tell(cx, error.reason(), error.to_string());
            cx.out.sent = Some((false, Duration::ZERO));
            Parcel::Blocked(error.to_string(), fallback())
        }
        Ok(()) if draft.drops_an_override() => {
            Parcel::DropsOverride { fallback: fallback(), write: draft.into_write() }
        }
        Ok(()) => Parcel::Write(draft.into_write()),
    }
}

/// A dependency goes by the policies of what depends on it.
fn policies_of(facts: &dyn Facts, workload: &Workload) -> BTreeSet<ObjectKey> {
    match &workload.policy {
        Some(own) => [ObjectKey::of(&own.metadata)].into(),
        None => workload
            .parents
            .iter()
            .filter_map(|(key, _)| facts.binding_summary(key)?.claimant.clone())
            .collect(),
    }
}

/// Asks the hub itself for each policy, until it finds one that is in force.
fn any_in_force(cx: &mut Context, mut policies: BTreeSet<ObjectKey>) -> Step<bool> {
    let Some(key) = policies.pop_first() else { return Step::Done(false) };
    let kind = Kind::policy(!key.namespace.is_empty());
    step::read(KindName::new(&kind.api_version(), kind.name()), key).then(
        cx,
        |cx, live: Option<Policy>| {
            let is_in_force = |it: Policy| {
                !meta::is_terminating(&it.metadata)
                    && claiming::missing_override(cx.facts, &it).is_none()
            };
            if live.is_some_and(is_in_force) {
                Step::Done(true)
            } else {
                any_in_force(cx, policies)
            }
        },
    )
}

fn deliver(
    cx: &mut Context,
    mut routed: Routed,
    parcels: Vec<(String, Parcel)>,
    retirements: Vec<Write>,
    is_policy_in_force: bool,
) -> Step<Routed> {
    let (mut clusters, mut writes) = (Vec::new(), Vec::new());
    for (cluster, parcel) in parcels {
        let (obstacle, write) = match parcel {
            Parcel::Write(write) => (None, write),
            Parcel::Blocked(why, write) => (Some(why), write),
            Parcel::DropsOverride { write, .. } if is_policy_in_force => (None, write),
            Parcel::DropsOverride { fallback, .. } => (
                Some("it would lose an override, and no policy is in force for it".into()),
                fallback,
            ),
        };
        routed.obstacles.extend(obstacle.map(|why| (cluster.clone(), why)));
        clusters.extend(write.is_some().then_some(cluster));
        writes.extend(write);
    }
    writes.extend(retirements);
    let (began, is_rendered) = (cx.now.steady, cx.out.sent.take().is_none());
    step::try_all(writes).then(cx, move |cx, replies| {
        // A conflict is neither: the next pass writes again.
        let mut outcomes =
            replies.iter().filter(|it| !it.as_ref().is_err_and(RequestError::is_conflict));
        if !is_rendered || outcomes.clone().next().is_some() {
            let is_sent = is_rendered && outcomes.all(Result::is_ok);
            cx.out.sent = Some((is_sent, cx.now.steady.duration_since(began)));
        }
        for (index, error) in
            replies.into_iter().enumerate().filter_map(|(index, it)| Some((index, it.err()?)))
        {
            if let Some(cluster) = clusters.get(index).filter(|_| !error.is_conflict()) {
                routed
                    .obstacles
                    .insert(cluster.clone(), format!("its Work cannot be written: {error}"));
            }
            routed.error.get_or_insert(error);
        }
        read_works_again(cx, &mut routed.workload).map(|()| routed).into()
    })
}

/// The status must describe the Works as this stage has left them. They are decoded again only if
/// their versions have changed.
fn read_works_again(cx: &Context, workload: &mut Workload) -> Result<(), RequestError> {
    let stored = cx.facts.work_summaries_of(cx.key);
    let is_current = stored.len() == workload.works.len()
        && stored.iter().zip(&workload.works).all(|((_, summary), work)| summary.describes(work));
    if !is_current {
        workload.works = cx.facts.works_of(cx.key)?;
        workload.holdings = holdings_of(&workload.works);
    }
    Ok(())
}
