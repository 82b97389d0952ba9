//! Noting on the binding what the scheduler must know besides the replicas: what the pods need, the
//! groups that the workload is in, and its priority.

use evenkeel_api::{BindingPriority, KindName, ObjectKey, Policy};

use super::Context;
use super::workload::Workload;
use crate::event::EventReason;
use crate::place::groups;
use crate::render;

pub(super) fn declare(cx: &mut Context, workload: &mut Workload, policy: &Policy) {
    let Workload { template, binding, .. } = workload;
    groups::declare(&mut binding.spec, template);
    let overrides = cx.facts.overrides(&[template]).readable;
    // If a script fails on an overridden copy, the last notes stand.
    if let Ok(notes) =
        render::pod_notes(template, &binding.spec, &overrides, || cx.facts.clusters())
    {
        notes.store(binding);
    }
    follow_priority(cx, workload, policy);
}

/// A class that is missing holds up nothing, and the workload keeps the priority that it had.
fn follow_priority(cx: &mut Context, workload: &mut Workload, policy: &Policy) {
    let priority = &mut workload.binding.spec.schedule_priority;
    let Some(source) = &policy.spec.schedule_priority else { return *priority = None };
    let (kind, name) = (&KindName::PRIORITY_CLASS, &source.priority_class_name);
    let key = ObjectKey::cluster_scoped(name);
    if let Some(class) = cx.facts.template(kind, &key) {
        let value = class.object.get("value").and_then(|it| it.as_i64()?.try_into().ok());
        *priority = Some(BindingPriority { priority: value.unwrap_or(0) });
    } else if cx.facts.has_template(kind, &key).is_absent() {
        let kept = priority.as_ref().map_or(0, |it| it.priority);
        let message =
            format!("The hub has no PriorityClass {name:?}, so its priority stays {kept}.");
        workload.tell(cx, EventReason::PriorityClassMissing, message);
    }
}
