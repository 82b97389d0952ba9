//! Keeping a workload within its namespace's quotas: an edit before it is placed, and then the
//! placement. `withholding` keeps a refused edit from the copies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, FederatedQuota, ObjectKey, Resources, condition};

use super::workload::{Drafted, Workload};
use super::{Context, Step, pod_source};
use crate::binding::conditions::SCHEDULED;
use crate::binding::history::Refusal;
use crate::binding::shape;
use crate::binding::traits::Traits;
use crate::facts::{self, BindingTag, Facts};
use crate::object::manifest::Section;
use crate::object::meta;
use crate::quota::{
    Budget, Charge, Price, Shortfall, Usage, Version, applied_placement, one_for_one,
};
use crate::{cluster, scale};

/// What a placement must keep to.
pub(super) enum Bounds {
    /// The scheduler is to see no other clusters.
    Among(BTreeSet<String>),
    Stay,
}

/// By the start of a pass, its binding tells whether the last booking was stored.
pub(super) fn release_booking(cx: &mut Context) {
    let Some(booked) = cx.shared.quota_bookings.release(cx.key) else { return };
    let summary = cx.facts.binding_summary(cx.key);
    let stored = summary.as_ref().and_then(|it| it.usage.as_deref());
    if stored.is_none_or(|it| !Budget::increase(&it.used, &booked).is_empty()) {
        let waiting = BindingTag::AwaitsQuota(cx.key.namespace.to_string());
        cx.out.woken.extend(cx.facts.bindings_tagged(&waiting).into_iter().map(|(key, _)| key));
    }
}

/// Judges the template on the clusters that it has. What is refused is taken back out of the binding.
pub(super) fn admit_edit(cx: &mut Context, mut drafted: Drafted) -> Step<Drafted> {
    let Drafted { workload, stored, .. } = &mut drafted;
    let quotas = enforced(cx);
    let Some(mut asked) = (!quotas.is_empty()).then(|| price(cx.facts, workload)).flatten() else {
        Charge::clear(&mut workload.binding);
        return Step::Done(drafted);
    };
    let version = Version::of(&workload.template, &asked);
    let earlier = stored.as_ref().filter(|it| !has_sent_latest(workload, it));
    let mut charge = Charge::resume(&workload.binding, earlier, &asked, &version);
    charge.admitted.note_suspended(&workload.binding, &workload.holdings);
    asked.suspended.clone_from(&charge.admitted.suspended);
    let source = pod_source::resolve(cx.facts, &workload.template);
    if workload.policy.is_some() && workload.uncounted().is_none() && !source.is_unknown() {
        if !source.is_absent() {
            // The pods reach the members in another object, so they can only be charged for.
            charge.admitted.each.clone_from(&asked.each);
        }
        let Workload { binding, holdings, .. } = &*workload;
        let total = |price: &Price| price.total(binding, holdings);
        let paying = |from: &Price, to: &Price| pay(cx, &quotas, binding, &total(from), total(to));
        let mut verdict = charge.judge(asked.clone(), version.clone(), paying);
        // An autoscaler would go on asking for too much, and get nothing.
        if verdict.is_err()
            && workload.template.rules().resizes()
            && is_autoscaled(cx.facts, workload)
            && charge.take_what_fits(paying)
        {
            verdict = charge.judge(asked, version, paying);
        }
        if let Err(shortfall) = verdict {
            take_back(&mut workload.binding, stored.as_ref(), &charge);
            workload.refusal = Some((&shortfall).into());
            charge.wanted = shortfall.wanted;
        }
    }
    charge.used = charge.admitted.total(&workload.binding, &workload.holdings);
    charge.store(&mut workload.binding);
    Step::Done(drafted)
}

fn is_autoscaled(facts: &dyn Facts, workload: &Workload) -> bool {
    let target = workload.template.identity();
    let autoscalers = facts.fleet_autoscalers_of(&ObjectKey::new(target.namespace, target.name));
    scale::owner_of(autoscalers.iter().map(AsRef::as_ref), target).is_some()
}

/// Runs `place`. If that adds copies, or goes to costlier overrides, and a quota has no room for it,
/// it is run again within bounds, so that the workload can still move and fail over.
pub(super) fn admit_placement(
    cx: &mut Context,
    workload: &mut Workload,
    mut place: impl FnMut(&mut Context, &mut Workload, Option<Bounds>),
) {
    let Some(mut charge) = Charge::of(&workload.binding) else { return place(cx, workload, None) };
    let (before, refused_edit) = (workload.binding.clone(), workload.refusal.clone());
    let (facts, extent) = (cx.facts, charge.admitted.extent(&before));
    let grows = |workload: &Workload| {
        charge.admitted.extent(&workload.binding) > extent
            || chooses_costlier_overrides(facts, workload, &before, &charge)
    };
    place(cx, workload, None);
    if grows(workload) {
        let after = &workload.binding;
        let total = as_placed(cx.facts, workload, &charge).total(after, &workload.holdings);
        if let Err(shortfall) = pay(cx, &enforced(cx), after, &charge.used, total) {
            place_without_growth(cx, workload, &before, grows, place);
            charge.is_unaffordable = true;
            // An edit that is refused as well comes first.
            if refused_edit.is_none() {
                charge.wanted = shortfall.wanted.clone();
            }
            let is_placed = !before.spec.clusters.is_empty();
            workload.refusal = match workload.refusal.take().filter(|_| is_placed) {
                // It cannot even move.
                Some(stuck) => Some(Refusal {
                    message: format!("{shortfall}; within that, {}", stuck.message),
                    ..stuck
                }),
                None => refused_edit.or(Some((&shortfall).into())),
            };
        }
    }
    if workload.binding.spec.clusters != before.spec.clusters {
        charge.admitted = as_placed(cx.facts, workload, &charge);
    }
    charge.used = charge.admitted.total(&workload.binding, &workload.holdings);
    charge.store(&mut workload.binding);
}

/// Whether overrides make the new placement cost more than the one `before`, which could have stayed.
fn chooses_costlier_overrides(
    facts: &dyn Facts,
    workload: &Workload,
    before: &Binding,
    charge: &Charge,
) -> bool {
    let Workload { binding: after, holdings, .. } = workload;
    let must_leave = |name: &str| {
        let member = facts.member(name);
        before.spec.graceful_eviction_tasks.iter().any(|task| task.from_cluster == name)
            || member.is_leaving
            || member.cluster.is_some_and(|it| cluster::is_draining(&it))
    };
    let mut left = before.spec.clusters.iter().filter(|it| !after.spec.is_placed_on(&it.name));
    if after.spec.clusters == before.spec.clusters || left.any(|it| must_leave(&it.name)) {
        return false;
    }
    let price = as_placed(facts, workload, charge);
    // A decrease passes, however the scheduler divides it.
    let paid = || charge.admitted.total_before_shrinking(before, holdings);
    (price.varies() || charge.admitted.varies())
        && !Budget::increase(&paid(), &price.total(after, holdings)).is_empty()
}

/// `workload` has the placement that was refused.
fn place_without_growth(
    cx: &mut Context,
    workload: &mut Workload,
    before: &Binding,
    grows: impl Fn(&Workload) -> bool,
    mut place: impl FnMut(&mut Context, &mut Workload, Option<Bounds>),
) {
    let mut try_from = |workload: &mut Workload, start: &Binding, bounds| {
        (workload.binding, workload.refusal) = (start.clone(), None);
        place(cx, workload, bounds);
        !grows(workload) && workload.refusal.is_none()
    };
    let bounds = Bounds::Among(one_for_one(before, &workload.binding));
    if try_from(workload, before, Some(bounds)) {
        return;
    }
    // The policy's new rules cannot do with so few, as when they turn Divided into Duplicated.
    let mut earlier = before.clone();
    earlier.spec.placement = applied_placement(before).or(before.spec.placement.clone());
    if earlier.spec.placement != before.spec.placement {
        if try_from(workload, &earlier, None) {
            return;
        }
        let bounds = Bounds::Among(one_for_one(before, &workload.binding));
        try_from(workload, &earlier, Some(bounds));
    }
    if grows(workload) {
        try_from(workload, &earlier, Some(Bounds::Stay));
    }
}

/// Whether the members have the template as it is now, size and all. An adopted binding may have been
/// worked out by other rules, and then differs although nothing has been edited.
fn has_sent_latest(Workload { template, works, .. }: &Workload, stored: &Binding) -> bool {
    let latest = template.meta.generation.map(|it| it.to_string());
    let mut sent = works.iter().flat_map(|work| &work.spec.workload.manifests);
    condition::is_true(&stored.status.conditions, SCHEDULED)
        && meta::annotation(&stored.metadata, annotation::TEMPLATE_DIGEST).is_none()
        && latest.is_some()
        && sent.any(|it| {
            Section::Annotations.get(it, annotation::TEMPLATE_GENERATION) == latest.as_deref()
        })
}

fn enforced(cx: &Context) -> Vec<Arc<FederatedQuota>> {
    let is_limited = cx.facts.settings().enforces_quotas() && !cx.key.namespace.is_empty();
    if is_limited { cx.facts.quotas(&cx.key.namespace) } else { Vec::new() }
}

/// Books the step `from` one total `to` another, unless a quota has no room for it.
fn pay(
    cx: &Context,
    quotas: &[Arc<FederatedQuota>],
    binding: &Binding,
    from: &Resources,
    to: Resources,
) -> Result<(), Shortfall> {
    let more = Budget::increase(from, &to);
    if more.is_empty() {
        return Ok(());
    }
    cx.shared.quota_bookings.within(&cx.key.namespace, |bookings| {
        let mut others = BTreeMap::from_iter(facts::usage_in(cx.facts, &cx.key.namespace));
        for (key, booked) in &*bookings {
            let Usage { used, wanted, .. } = others.entry(key.clone()).or_default();
            used.max(booked);
            *wanted = Resources::default();
        }
        others.remove(cx.key);
        Budget::new(quotas, others.into_values(), shape::priority(&binding.spec))
            .allow(from, &more)?;
        bookings.entry(cx.key.clone()).or_default().max(&to);
        Ok(())
    })
}

/// Of the template as it is now, on the binding's clusters.
pub(super) fn price(facts: &dyn Facts, workload: &Workload) -> Option<Price> {
    let resolved = pod_source::resolve(facts, &workload.template).found();
    let price = Price::of(resolved.as_ref().unwrap_or(&workload.template), &workload.binding.spec)?;
    Some(overridden(facts, workload, price))
}

fn overridden(
    facts: &dyn Facts,
    Workload { template, binding, .. }: &Workload,
    price: Price,
) -> Price {
    let clusters = binding.spec.clusters.iter().filter_map(|it| facts.member(&it.name).cluster);
    let policies = facts.overrides(&[template]).readable;
    price.overridden_in(clusters, template, &policies)
}

/// The admitted price, with the overrides of the clusters that the binding has now.
fn as_placed(facts: &dyn Facts, workload: &Workload, charge: &Charge) -> Price {
    let latest = overridden(facts, workload, charge.admitted.clone());
    if charge.holds_spec {
        charge.admitted.clone().with_newcomers_of(latest, &workload.holdings)
    } else {
        latest
    }
}

/// Leaves in the binding what has been admitted, so that it is that which is placed and moved.
fn take_back(binding: &mut Binding, stored: Option<&Binding>, charge: &Charge) {
    binding.spec.replicas = charge.admitted.replicas.unwrap_or(binding.spec.replicas);
    let Some(stored) = stored else { return };
    binding.spec.components.clone_from(&stored.spec.components);
    let traits = Traits::of(binding);
    Traits { singleton: traits.singleton || Traits::of(stored).singleton, ..traits }.store(binding);
    if charge.holds_spec {
        binding.spec.replica_requirements.clone_from(&stored.spec.replica_requirements);
        for key in [annotation::DEPENDENCIES, annotation::POD_LABELS, annotation::PODS] {
            if let Some(admitted) = meta::annotation(&stored.metadata, key) {
                meta::set_annotation(&mut binding.metadata, key, Some(admitted));
            }
        }
    }
}
