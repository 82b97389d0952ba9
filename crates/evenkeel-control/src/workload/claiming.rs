//! Finding a binding's template, and marking it with its policy.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{Binding, Policy};
use evenkeel_core::manifest::group;
use evenkeel_core::template::Template;
use evenkeel_core::{autoscale, bind, claim, meta};
use evenkeel_runtime::{Error, Lookup, ObjectKey, Severity};

use crate::hub::{Hub, KindName, Located, PolicyTag, StoredPolicy, Subject};

const LOOK_FOR_OVERRIDES_AFTER: Duration = Duration::from_secs(2);

pub(super) enum Claimed {
    By(Box<Located>, Option<Arc<StoredPolicy>>),
    NotYet(Duration),
}

/// The template that has, or is to get, the binding with this key.
pub(super) fn locate(
    hub: &Hub,
    key: &ObjectKey,
    binding: Option<&Binding>,
) -> Result<Option<Located>, Error> {
    let mut namesakes = hub.templates.named_by(key)?;
    let owns = |template: &Template| binding.is_none_or(|binding| owns(template, binding));
    if namesakes.len() > 1 {
        // The same object may also be watched in two versions.
        namesakes.sort_by_cached_key(|Located { template, .. }| {
            let in_use = binding
                .is_some_and(|it| it.spec.resource.api_version == template.identity().api_version);
            let oldest = std::cmp::Reverse(template.meta.creation_timestamp.clone());
            (owns(template), policy_for(hub, template).is_some(), in_use, oldest)
        });
    }
    let Some(owner) = namesakes.pop().filter(|last| owns(&last.template)) else { return Ok(None) };
    for Located { template: rival, .. } in &namesakes {
        if rival.meta.uid != owner.template.meta.uid && policy_for(hub, rival).is_some() {
            let holder = owner.template.identity();
            let message = format!(
                "It is not propagated: {} {} {} has the binding name {}. Rename one of them.",
                holder.api_version, holder.kind, holder.name, key.name
            );
            hub.tell(Subject::template(rival), Severity::Warning, "ApplyPolicyFailed", message);
        }
    }
    Ok(Some(owner))
}

/// A binding that was orphaned goes to the next object of the same name.
fn owns(template: &Template, binding: &Binding) -> bool {
    let (object, bound) = (template.identity(), &binding.spec.resource);
    match bind::controller(&binding.metadata) {
        Some(owner) => owner == meta::uid(&template.meta),
        None => group(object.api_version) == group(&bound.api_version) && object.name == bound.name,
    }
}

pub(super) async fn claim(
    hub: &Hub,
    key: &ObjectKey,
    mut located: Located,
    is_bound: bool,
) -> Result<Claimed, Error> {
    let template = &located.template;
    let is_going = meta::is_terminating(&template.meta) && !is_bound;
    let policy = policy_for(hub, template).filter(|_| !is_going);
    if let Some(missing) = policy.as_ref().and_then(|policy| missing_override(hub, &policy.0)) {
        let message =
            format!("It waits for the override policy {missing}, which dependentOverrides names.");
        hub.tell(Subject::template(template), Severity::Warning, "ApplyPolicyFailed", message);
        return Ok(Claimed::NotYet(LOOK_FOR_OVERRIDES_AFTER));
    }
    let mut marked = template.meta.clone();
    claim::mark(&mut marked, policy.as_ref().map(|policy| &policy.0));
    if hub.options.controllers.marker {
        match hub.is_autoscaled(template, key) {
            Lookup::Found(()) => autoscale::mark(&mut marked, true),
            Lookup::Absent => autoscale::mark(&mut marked, false),
            Lookup::Unknown => {}
        }
    }
    located.set_metadata(&marked).await?;
    Ok(Claimed::By(Box::new(located), policy))
}

fn policy_for(hub: &Hub, template: &Template) -> Option<Arc<StoredPolicy>> {
    let object = template.identity();
    if hub.options.exclusions.has(object) {
        return None;
    }
    let kind = KindName::new(object.api_version, object.kind);
    let keys = [object.namespace, ""]
        .into_iter()
        .flat_map(|scope| [object.name, ""].map(|name| ObjectKey::new(scope, name)));
    let candidates: Vec<_> = keys
        .flat_map(|key| hub.policies.tagged(&PolicyTag::Selects(kind.clone(), key)))
        .map(|(_, stored)| stored)
        .collect();
    let policies: Vec<_> = candidates.iter().map(|stored| &stored.0).collect();
    let chosen = claim::choose(template, &policies)?;
    candidates.iter().find(|stored| std::ptr::eq(&stored.0, chosen)).cloned()
}

fn missing_override<'p>(hub: &Hub, policy: &'p Policy) -> Option<&'p String> {
    let key = |name| ObjectKey::new(meta::namespace(&policy.metadata), name);
    policy
        .spec
        .dependent_overrides
        .iter()
        .find(|name| hub.overrides.get(&key(name)).found().is_none())
}
