//! Finding a binding's template, and marking it with its policy.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{Binding, Kind, Policy};
use evenkeel_core::claim::{self, Claim, activation, marker};
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::manifest::group;
use evenkeel_core::object::meta;
use evenkeel_core::place::bind;
use evenkeel_runtime::{Error, Lookup, ObjectKey, Severity};

use super::Pass;
use crate::hub::{Hub, KindName, Located, PolicyTag, StoredPolicy, Subject, claimant};

const LOOK_FOR_OVERRIDES_AFTER: Duration = Duration::from_secs(2);

/// The template that has, or is to get, the binding with this key.
pub(super) async fn locate(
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
    let owner = namesakes.pop_if(|last| owns(&last.template));
    let holder = owner.as_ref().map(|owner| &owner.template);
    for rival in &mut namesakes {
        if holder.is_none_or(|holder| holder.meta.uid != rival.template.meta.uid) {
            turn_away(hub, rival, holder, key).await?;
        }
    }
    Ok(owner)
}

/// Tells a namesake why it gets no binding. A claim on it would keep its policy from being deleted.
async fn turn_away(
    hub: &Hub,
    rival: &mut Located,
    holder: Option<&Template>,
    key: &ObjectKey,
) -> Result<(), Error> {
    if let Some(holder) = holder.map(Template::identity)
        && policy_for(hub, &rival.template).is_some()
    {
        let message = format!(
            "It is not propagated: {} {} {} has the binding name {}. Rename one of them.",
            holder.api_version, holder.kind, holder.name, key.name
        );
        complain(hub, &rival.template, message);
    }
    let mut unmarked = rival.template.meta.clone();
    claim::mark(&mut unmarked, None);
    rival.set_metadata(&unmarked).await
}

/// A binding that was orphaned goes to the next object of the same name.
fn owns(template: &Template, binding: &Binding) -> bool {
    let (object, bound) = (template.identity(), &binding.spec.resource);
    match bind::controller(&binding.metadata) {
        Some(owner) => owner == meta::uid(&template.meta),
        None => group(object.api_version) == group(&bound.api_version) && object.name == bound.name,
    }
}

/// Marks the template, and returns it with the policy to act on now, if there is one.
pub(super) async fn claim(
    hub: &Hub,
    key: &ObjectKey,
    mut located: Located,
    binding: Option<&Binding>,
) -> Result<(Located, Option<Arc<StoredPolicy>>), Error> {
    let template = &located.template;
    let is_going = meta::is_terminating(&template.meta) && binding.is_none();
    let stored = policy_for(hub, template).filter(|_| !is_going);
    let policy = stored.as_ref().map(|stored| &stored.0);

    let mut marked = template.meta.clone();
    claim::mark(&mut marked, policy);
    let waits = activation::awaits_edit(&mut marked, template, policy, binding)
        || policy.is_some_and(|policy| awaits_override(hub, template, policy));
    if hub.options.controllers.marker {
        match hub.is_autoscaled(template, key) {
            Lookup::Found(()) => marker::mark(&mut marked, true),
            Lookup::Absent => marker::mark(&mut marked, false),
            Lookup::Unknown => {}
        }
    }
    let preemption = policy.and_then(|policy| preemption(hub, template, policy));
    let written = located.set_metadata(&marked).await;
    written.inspect_err(|error| tell_unbound(hub, &located.template, error))?;
    if let Some(message) = preemption {
        let about = Subject::template(&located.template);
        hub.tell(about, Severity::Normal, "PreemptPolicySucceed", message);
    }
    Ok((located, stored.filter(|_| !waits)))
}

/// Says so if `winner` takes the template from a policy that still selects it.
fn preemption(hub: &Hub, template: &Template, winner: &Policy) -> Option<String> {
    Claim::on(&template.meta).filter(|held| *held != Claim::by(winner))?;
    let loser = hub.policies.get(&claimant(&template.meta)?).found()?;
    claim::fit(&loser.0, template)?;
    Some(format!("{} has taken it from {}.", title(winner), title(&loser.0)))
}

pub(super) fn title(policy: &Policy) -> String {
    let Claim { namespace, name } = Claim::by(policy);
    format!("{} {name}", Kind::policy(!namespace.is_empty()))
}

/// Shows on the template why the hub will not store its claim or its binding.
pub(super) fn tell_unbound(hub: &Hub, template: &Template, error: &Error) {
    let is_passing =
        error.is_conflict() || error.is_not_found() || error.is_namespace_terminating();
    if matches!(error, Error::Refused { .. }) && !is_passing {
        complain(hub, template, format!("It cannot be bound: {error}"));
    }
}

fn complain(hub: &Hub, template: &Template, message: String) {
    hub.tell(Subject::template(template), Severity::Warning, "ApplyPolicyFailed", message);
}

impl Pass<'_> {
    /// Asks the hub itself. A policy and an override that are deleted together are heard of through
    /// two watches, in either order, and the copies must not lose the override in between.
    pub(super) async fn has_lost_its_policy(&self) -> Result<bool, Error> {
        let Self { hub, policy, parents, .. } = self;
        // A dependency goes by the policies of what depends on it.
        let inherited =
            parents.iter().filter_map(|(key, _)| hub.bindings.get(key).found()?.claimant.clone());
        let keys: BTreeSet<_> = match policy {
            Some(own) => [ObjectKey::of(&own.0.metadata)].into(),
            None => inherited.collect(),
        };
        for key in keys {
            if let Some(live) = hub.policies.store(&key).remote().get(&key).await? {
                let live: Policy = live.decode()?;
                if !meta::is_terminating(&live.metadata) && missing_override(hub, &live).is_none() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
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
    let chosen = claim::choose(template, &policies, hub.options.gates)?;
    candidates.iter().find(|stored| std::ptr::eq(&stored.0, chosen)).cloned()
}

fn missing_override<'a>(hub: &Hub, policy: &'a Policy) -> Option<&'a String> {
    let key = |name| ObjectKey::new(meta::namespace(&policy.metadata), name);
    let mut needed = policy.spec.dependent_overrides.iter();
    needed.find(|name| hub.overrides.get(&key(name)).found().is_none())
}

fn awaits_override(hub: &Hub, template: &Template, policy: &Policy) -> bool {
    let Some(missing) = missing_override(hub, policy) else { return false };
    let message =
        format!("It waits for the override policy {missing}, which dependentOverrides names.");
    complain(hub, template, message);
    hub.queues.policies.add_within(ObjectKey::of(&policy.metadata), LOOK_FOR_OVERRIDES_AFTER);
    true
}
