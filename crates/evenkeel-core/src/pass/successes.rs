//! An event for each step that has gone well, as Karmada writes them, for `--events=all`.

use evenkeel_api::{Binding, condition};

use super::workload::{Routed, Workload};
use super::{Context, claiming};
use crate::binding::conditions::SCHEDULED;
use crate::binding::dependencies::Parent;
use crate::binding::shape::Shares;
use crate::event::{EventReason, Involved};
use crate::facts::EventLevel;
use crate::object::manifest;
use crate::render;
use crate::work::holding::{Delivery, staying};

/// Sends the events on every pass, without looking for a change. The event writer passes over most repeats.
pub(super) fn tell(cx: &mut Context, routed: &Routed) {
    if cx.facts.settings().events != EventLevel::All {
        return;
    }
    let workload = &routed.workload;
    tell_parents(cx, workload);
    let Some(policy) = &workload.policy else { return };
    let Binding { spec, status, .. } = &workload.binding;
    workload.tell(
        cx,
        EventReason::ApplyPolicySucceed,
        format!("It follows {}.", claiming::title(policy)),
    );
    if spec.replicas > 0 {
        workload.tell(
            cx,
            EventReason::GetReplicasSucceed,
            format!("It asks for {} replicas.", spec.replicas),
        );
    }
    if let Some(parent) = Parent::of(&workload.binding).filter(|_| workload.script_error.is_none())
    {
        let message = format!("Its dependencies are known: {} in all.", parent.needs.len());
        workload.tell(cx, EventReason::GetDependenciesSucceed, message);
    }
    if workload.refusal.is_none() && condition::is_true(&status.conditions, SCHEDULED) {
        let message = format!("It is placed on {}.", Shares(&spec.clusters));
        workload.tell_both(cx, EventReason::ScheduleBindingSucceed, &message);
    }
    if routed.obstacles.is_empty() && routed.error.is_none() && !workload.works.is_empty() {
        workload.tell_both(cx, EventReason::SyncWorkSucceed, "Its Works are up to date.");
    }
    if status.aggregated_status.iter().any(|member| member.applied) {
        workload.tell_both(
            cx,
            EventReason::AggregateStatusSucceed,
            "The members' status is collected.",
        );
    }
    for (work, held) in workload.copies().filter(|(_, held)| !held.leaving) {
        for policy in render::overridden_by(work) {
            let message = format!("The override policy {policy} is applied for {}.", held.cluster);
            workload.tell(cx, EventReason::ApplyOverridePolicySucceed, message);
        }
        if held.delivery == Delivery::Applied {
            workload.tell(
                cx,
                EventReason::SyncSucceed,
                format!("{} has accepted its copy.", held.cluster),
            );
        }
    }
}

/// Tells each parent that this dependency has a Work wherever the parent is.
fn tell_parents(cx: &mut Context, workload: &Workload) {
    for (key, Parent { clusters, .. }) in &workload.parents {
        let names: Vec<_> = clusters.iter().map(|target| target.name.as_str()).collect();
        if !names.is_empty()
            && names.iter().all(|name| staying(&workload.holdings, name).is_some())
            && let Some(parent) = cx.facts.binding(key).found()
        {
            let message = format!(
                "{} follows it to {}.",
                manifest::title(&workload.template.object),
                names.join(", ")
            );
            cx.tell(
                Involved::binding(&parent),
                EventReason::SyncScheduleResultToDependenciesSucceed,
                message,
            );
        }
    }
}
