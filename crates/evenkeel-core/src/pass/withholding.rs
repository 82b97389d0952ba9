//! Keeping an edit that a quota has refused from the copies, which are still resized and moved.

use std::collections::BTreeMap;

use evenkeel_api::ObjectMeta;

use super::workload::{Routed, Workload};
use super::{Context, Step, admitting, revising};
use crate::binding::shape;
use crate::interpret::rules::ScriptError;
use crate::quota::Charge;
use crate::render::Payload;
use crate::rollout::{Phase, Verdict};

pub(super) const WHY: &str = "a FederatedResourceQuota has no room for the latest edit";

pub(super) fn holds_spec(workload: &Workload) -> bool {
    Charge::of(&workload.binding).is_some_and(|it| it.holds_spec)
}

/// What takes the place of a step of a release. Under a RolloutPolicy nothing does: the edit gets
/// no revision, so every copy keeps the one that it has.
pub(super) fn verdict(cx: &Context, routed: &Routed) -> Option<Verdict> {
    let Routed { workload, route, .. } = routed;
    let Workload { template, binding, .. } = workload;
    if !holds_spec(workload) || workload.revisions.is_some() {
        return None;
    }
    let overrides = cx.facts.overrides(&[template]);
    let renderer = overrides.renderer(template);
    let latest = |name: &str| renderer.payload(cx.facts.member(name).cluster.as_deref()?, 1).ok();
    let sent = workload.copies().filter(|(_, held)| !held.leaving);
    let sent =
        sent.filter_map(|(work, held)| Some((held.cluster.as_str(), Payload::of_work(work)?)));
    let sent = BTreeMap::from_iter(sent);
    let like_the_others = |name: &str| {
        let own = latest(name)?;
        sent.iter().find_map(|(other, before)| own.without_edit(before, &latest(other)?))
    };

    let mut verdict = Verdict::as_shown(&binding.status);
    if verdict.status.is_some() {
        verdict.condition = Some((Phase::Held, format!("Edits are held: {WHY}.")));
    }
    for (name, size) in &route.sizes {
        verdict.behind.insert(name.clone(), WHY.into());
        let admitted = match sent.get(name.as_str()) {
            // A Job's part of the work is in its spec, so none is given another's.
            _ if shape::runs_once(binding) => None,
            Some(sent) => Some(sent.clone()),
            None => like_the_others(name),
        };
        match admitted.map(|it| resized(workload, it, size.replicas)) {
            Some(Ok(payload)) => drop(verdict.payloads.insert(name.clone(), payload)),
            Some(Err(error)) => drop(verdict.blocked.insert(name.clone(), error.to_string())),
            // A failover's copy must come up, even if only the refused spec can be rendered for it.
            None if !sent.contains_key(name.as_str())
                && !binding.spec.graceful_eviction_tasks.is_empty() => {}
            None => drop(verdict.blocked.insert(name.clone(), WHY.into())),
        }
    }
    Some(verdict)
}

/// No payload holds a size back. So a copy stays as it is if an override that is refused sets that.
pub(super) fn block_overridden_sizes(cx: &mut Context, mut routed: Routed) -> Step<Routed> {
    let workload = &routed.workload;
    if let Some(Charge { admitted, holds_spec: true, .. }) = Charge::of(&workload.binding)
        && let Some(asked) = admitting::price(cx.facts, workload)
    {
        let holders = workload.holdings.iter().map(|held| &held.cluster);
        let resized = holders.filter(|name| {
            workload.binding.spec.is_placed_on(name)
                && asked.size_in(name) != admitted.size_in(name)
        });
        routed.release.blocked.extend(resized.map(|name| (name.clone(), WHY.into())));
    }
    Step::Done(routed)
}

/// A custom kind may keep its size anywhere in its spec.
fn resized(workload: &Workload, payload: Payload, replicas: i32) -> Result<Payload, ScriptError> {
    let Workload { template, binding, .. } = workload;
    if revising::rolling(template).is_some() || !binding.spec.is_workload() {
        return Ok(payload);
    }
    let (mut manifest, mut work) = (template.pruned(), ObjectMeta::default());
    payload.put_into(&mut manifest, &mut work);
    template.rules().resize(&mut manifest, replicas)?;
    Ok(Payload::of(&manifest, &work))
}
