//! Choosing a template's policy, and marking the template with it.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, Kind, KindName, ObjectKey, Policy, condition};

use super::workload::{Claimed, KnownBinding, Located};
use super::{Context, Step, Write, ending, step, write};
use crate::binding::conditions::{FULLY_APPLIED, NOTHING_IS_SENT};
use crate::claim::marker::Scaler;
use crate::claim::{self, Claim, activation, marker};
use crate::event::{EventReason, Involved};
use crate::facts::{Autoscaler, BindingTag, Facts, RequestError, RequestFault};
use crate::interpret::template::Template;
use crate::object::meta;
use crate::render;
use crate::report::progress;

const READ_AGAIN_AFTER: Duration = Duration::from_secs(10);

pub(super) fn claim(cx: &mut Context, located: Located) -> Step<Claimed> {
    if located.is_withdrawn {
        return Step::Done(Claimed { policy: policy_for(cx.facts, &located.template), located });
    }
    let Located { template, binding, is_withdrawn } = located;
    let is_going = meta::is_terminating(&template.meta) && binding.any().is_none();
    let policy = policy_for(cx.facts, &template).filter(|_| !is_going);
    if let Some((reason, why)) = undecodable(cx.facts, &template, policy.as_deref(), &binding) {
        return hold(cx, &template, &binding, reason, &why);
    }

    let mut marked = template.meta.clone();
    claim::mark(&mut marked, policy.as_deref());
    let waits = activation::awaits_edit(&mut marked, &template, policy.as_deref(), binding.any())
        || policy.as_ref().is_some_and(|policy| awaits_override(cx, &template, policy));
    if let Some(scaler) = autoscaled_by(cx, &template) {
        marker::mark(&mut marked, scaler);
    }
    let preemption = policy.as_ref().and_then(|policy| preemption(cx.facts, &template, policy));

    step::attempt(Write::template_metadata(&template, marked)).then(cx, move |cx, reply| {
        let template = match reply {
            Ok(written) => written.template_or(template),
            Err(error) => return fail_unbound(cx, &template, binding.stored(), error),
        };
        if let Some(message) = preemption {
            cx.tell(Involved::template(&template), EventReason::PreemptPolicySucceed, message);
        }
        match binding {
            KnownBinding::Stored(binding) if template.is_outline => {
                ending::let_go_of_policy(cx, &binding).and_rest(cx)
            }
            _ if template.is_outline => Step::rest(),
            binding => Step::Done(Claimed {
                located: Located { template, binding, is_withdrawn },
                policy: policy.filter(|_| !waits),
            }),
        }
    })
}

pub(super) fn policy_for(facts: &dyn Facts, template: &Template) -> Option<Arc<Policy>> {
    if facts.settings().exclusions.has(template.identity()) {
        return None;
    }
    let near = facts.policies_near(template.identity());
    let policies: Vec<_> = near.iter().map(AsRef::as_ref).collect();
    let chosen = claim::choose(template, &policies, facts.settings().gates)?;
    near.iter().find(|policy| std::ptr::eq(policy.as_ref(), chosen)).cloned()
}

/// The reason and text of an event, if the template, its policy or an override of it cannot be
/// decoded.
fn undecodable(
    facts: &dyn Facts,
    template: &Template,
    chosen: Option<&Policy>,
    binding: &KnownBinding,
) -> Option<(EventReason, String)> {
    let policies = [claim::claimant(&template.meta), chosen.map(|it| ObjectKey::of(&it.metadata))];
    if let Some(key) = policies.into_iter().flatten().find(|key| facts.policy(key).is_unknown()) {
        let kind = Kind::policy(!key.namespace.is_empty());
        return Some((EventReason::Unreadable, format!("{kind} {} cannot be decoded", key.name)));
    }
    // No new copy could be rendered, so no old one may be given up.
    if (chosen.is_some() || binding.any().is_some())
        && let Some(name) = facts.overrides(&[template]).unreadable_for(template)
    {
        let why = format!("the override policy {name} cannot be decoded");
        return Some((EventReason::Unreadable, why));
    }
    (template.is_outline && chosen.is_some())
        .then(|| (EventReason::NestedTooDeeply, render::Error::TooDeep.to_string()))
}

/// Leaves everything as it is, and says why.
fn hold(
    cx: &mut Context,
    template: &Template,
    binding: &KnownBinding,
    reason: EventReason,
    why: &str,
) -> Step<Claimed> {
    // The template may have no mark of the policy that holds it, and so not hear when that is mended or goes.
    if reason == EventReason::Unreadable || binding.stored().is_none() {
        cx.wake_in(READ_AGAIN_AFTER);
    }
    cx.leave_eviction_line();
    cx.out.bound = Some(false);
    cx.out.unbound += usize::from(binding.stored().is_none());
    let message = format!("{NOTHING_IS_SENT}: {why}.");
    cx.tell(Involved::template(template), reason, &message);
    let shown = binding.stored().and_then(|binding| show_unsent(cx, binding, &message));
    step::write(cx, shown).and_rest(cx)
}

/// Keeps a binding from saying that its members have the latest version.
fn show_unsent(cx: &Context, binding: &Binding, why: &str) -> Option<Write> {
    let (mut shown, now) = (binding.clone(), cx.now.wall);
    condition::set(
        &mut shown.status.conditions,
        FULLY_APPLIED,
        false,
        "FullyAppliedFailed",
        why,
        now,
    );
    progress::report_binding(&mut shown, now);
    Write::binding_status(binding, &shown.status)
}

/// The autoscaler that reaches the members and targets the template, if any. The outer `None` leaves
/// its mark alone.
fn autoscaled_by(cx: &Context, template: &Template) -> Option<Option<Scaler>> {
    let facts = cx.facts;
    if !facts.settings().controllers.marker || !facts.is_listed(&KindName::AUTOSCALER) {
        return None;
    }
    let counts = |Autoscaler { scaler, key, target, is_claimed }: &Autoscaler| {
        // An autoscaler that has lost its policy still runs in the members, and so still counts.
        target.is(template.identity())
            && (*is_claimed || facts.may_have_binding(&key.binding(&scaler.kind().kind)))
    };
    let found = facts.autoscalers_of(cx.key).into_iter().filter(counts).map(|it| it.scaler).max();
    // ScaledObjects are watched only where they are used, and after a start may not be listed yet.
    let may_be_unlisted = || {
        let (note, kind) = (Scaler::ScaledObject.note(), Scaler::ScaledObject.kind());
        meta::annotation(&template.meta, annotation::RETAINED_FOR_AUTOSCALER) == Some(note)
            && !facts.is_listed(&kind)
            && facts.has_binding_tagged(&BindingTag::Kind(kind))
    };
    (found == Some(Scaler::ScaledObject) || !may_be_unlisted()).then_some(found)
}

/// The text of an event, if `winner` takes the template from a policy that still selects it.
fn preemption(facts: &dyn Facts, template: &Template, winner: &Policy) -> Option<String> {
    Claim::on(&template.meta).filter(|held| *held != Claim::by(winner))?;
    let loser = facts.policy(&claim::claimant(&template.meta)?).found()?;
    claim::fit(&loser, template)?;
    Some(format!("{} has taken it from {}.", title(winner), title(&loser)))
}

pub(super) fn title(policy: &Policy) -> String {
    let Claim { namespace, name } = Claim::by(policy);
    format!("{} {name}", Kind::policy(!namespace.is_empty()))
}

/// Fails the pass, and shows why the hub will not store its claim or its binding.
pub(super) fn fail_unbound<T: 'static>(
    cx: &mut Context,
    template: &Template,
    stored: Option<&Binding>,
    error: RequestError,
) -> Step<T> {
    let error = write::redacted(error, template);
    cx.out.bound = (!error.is_conflict()).then_some(false);
    cx.out.unbound += usize::from(stored.is_none());
    if !matches!(error.fault, RequestFault::Refused | RequestFault::Invalid) {
        return Step::fail(error);
    }
    let message = format!("It cannot be bound: {error}");
    let shown = stored.and_then(|binding| show_unsent(cx, binding, &message));
    cx.tell(Involved::template(template), EventReason::ApplyPolicyFailed, message);
    step::attempt(shown).then(cx, |_, _| Step::fail(error))
}

pub(super) fn missing_override<'a>(facts: &dyn Facts, policy: &'a Policy) -> Option<&'a String> {
    let key = |name| ObjectKey::new(meta::namespace(&policy.metadata), name);
    policy.spec.dependent_overrides.iter().find(|name| !facts.has_override(&key(name)))
}

fn awaits_override(cx: &mut Context, template: &Template, policy: &Policy) -> bool {
    let Some(missing) = missing_override(cx.facts, policy) else { return false };
    cx.out.bound = Some(false);
    // A binding that it has from before only says Unmanaged, so this counts even then.
    cx.out.unbound += 1;
    let message =
        format!("It waits for the override policy {missing}, which dependentOverrides names.");
    cx.tell(Involved::template(template), EventReason::ApplyPolicyFailed, message);
    true
}
