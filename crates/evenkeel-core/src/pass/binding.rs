//! Drafting the binding and storing it. Its contents, its placement and any move go in one write.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_api::{Binding, Failover, Lookup, ObjectKey, Policy};

use super::workload::{Claimed, Drafted, KnownBinding, Located, Workload, holdings_of};
use super::{Context, Step, Write, Written, attachments, claiming, needs, pod_source, step};
use crate::binding::dependencies::{self, Parent};
use crate::binding::record::MoveRecord;
use crate::binding::shape::Shares;
use crate::binding::traits::{self, Traits};
use crate::claim;
use crate::event::{EventReason, Involved};
use crate::facts::RequestFault;
use crate::interpret::kinds::Source;
use crate::interpret::rules::ScriptError;
use crate::interpret::template::Template;
use crate::object::meta;
use crate::place::eviction::EvictionReview;
use crate::place::{bind, carryover, companions};
use crate::report::syncer;
use crate::traffic;

const LOOK_FOR_POD_SOURCE_AFTER: Duration = Duration::from_secs(5);

/// Brings the binding up to date with its template, its policy and its parents.
pub(super) fn draft(cx: &mut Context, claimed: Claimed) -> Step<Drafted> {
    let Claimed { located: Located { template, binding: known, .. }, policy } = claimed;
    let parents = attachments::parents(cx.facts, &template, known.any());
    let works = match cx.facts.works_of(cx.key) {
        Ok(works) => works,
        Err(error) => return Step::fail(error),
    };
    let holdings = holdings_of(&works);
    let has_copies = holdings.iter().any(|held| !held.leaving);
    let is_needed = (has_copies || !parents.is_empty()) && !meta::is_terminating(&template.meta);
    let (stored, binding) = match known {
        KnownBinding::Stored(binding) => (Some(binding.clone()), binding),
        KnownBinding::Reborn(binding) => (None, binding),
        KnownBinding::Missing if policy.is_none() && !is_needed => return Step::rest(),
        KnownBinding::Missing => {
            let mut blank = bind::blank(&template, &(cx.new_id)());
            // The new binding takes its placement from the copies that exist. A pure dependency
            // gets none, because it goes wherever its parents are.
            let is_only_dependency = policy.is_none() && !parents.is_empty();
            if has_copies {
                bind::resume(
                    &mut blank,
                    &template,
                    if is_only_dependency { &[] } else { &holdings },
                );
            }
            (None, blank)
        }
    };
    let mut workload = Workload {
        template,
        policy,
        binding,
        works,
        holdings,
        parents,
        lingering: BTreeSet::new(),
        refusal: None,
        script_error: None,
        revisions: None,
    };
    let Workload { template, policy, binding, works, holdings, .. } = &mut workload;
    let measured = policy.as_ref().and_then(|_| carryover::measure(template, works, holdings));
    carryover::begin(binding, template, holdings, measured);
    template.rules().note_origins(&template.object, &mut binding.metadata);
    match workload.policy.clone() {
        Some(policy) => {
            follow_policy(cx, &mut workload, &policy);
            needs::declare(cx, &mut workload, &policy);
        }
        None => follow_no_policy(&mut workload),
    }
    let parents: Vec<_> = workload.parents.iter().map(|(_, parent)| parent.clone()).collect();
    let is_bound =
        |name: &str| cx.facts.binding_summary(&ObjectKey::new(&cx.key.namespace, name)).is_some();
    let dispute = dependencies::attach(&mut workload.binding, &parents, is_bound);
    Step::Done(Drafted { workload, stored, dispute, evictions: EvictionReview::default() })
}

fn follow_policy(cx: &mut Context, workload: &mut Workload, policy: &Policy) {
    let Workload { template, binding, works, holdings, .. } = workload;
    let is_spread = carryover::is_spread(binding);
    let requirements = binding.spec.replica_requirements.clone();
    let uncounted = bind::refresh(binding, template, policy).err();
    if uncounted.is_none() {
        carryover::uphold(binding, holdings);
    }

    let resolved = pod_source::resolve(cx.facts, template);
    let with_pods = if let Lookup::Found(resolved) = &resolved { resolved } else { &*template };
    let mut traits = Traits::find(with_pods, &policy.metadata, works);
    let undeclared = if resolved.is_unknown() {
        // While the source of its pods cannot be read, what was known of them stands.
        binding.spec.replica_requirements = requirements;
        traits.has_claims |= Traits::of(binding).has_claims;
        await_pod_source(cx, template, binding).err()
    } else {
        if let Lookup::Found(resolved) = &resolved
            && let Ok(demand) = resolved.rules().demand(&resolved.object)
        {
            binding.spec.replica_requirements = demand.requirements;
        }
        companions::declare(binding, with_pods);
        attachments::declare(cx, with_pods, binding).err()
    };
    traits.indivisible &= !is_spread;
    if !traits.has_claims && hands_over_state(binding, template) {
        traits.movable.get_or_insert(true);
    }
    traits.store(binding);
    traffic::Request::declare(binding, Some(&template.meta).filter(|_| traffic::serves(binding)));
    workload.script_error = uncounted.or(undeclared);
    if let Some(Err(value)) = traits::movable(&workload.template.meta) {
        let message = format!(
            "evenkeel.io/movable is {value:?} but must be true or false, so it is taken for false."
        );
        workload.tell(cx, EventReason::InvalidMoveOption, message);
    }
}

/// Whether the policy tells a new copy of a bundled kind where the old one's state is, as is done for
/// Flink. Its user then means it to move.
fn hands_over_state(binding: &Binding, template: &Template) -> bool {
    let preserves = |Failover { application, cluster }: &Failover| {
        application.as_ref().is_some_and(|it| it.state_preservation.is_some())
            || cluster.as_ref().is_some_and(|it| it.state_preservation.is_some())
    };
    binding.spec.failover.as_ref().is_some_and(preserves)
        && matches!(template.rules().built_in().source(), Source::Bundled { .. })
}

/// Keeps the dependencies that are on record. With none yet, it names the source, so that its kind
/// is watched.
fn await_pod_source(
    cx: &mut Context,
    template: &Template,
    binding: &mut Binding,
) -> Result<(), ScriptError> {
    if binding.spec.propagate_deps && Parent::of(binding).is_some() {
        cx.wake_in(LOOK_FOR_POD_SOURCE_AFTER);
        return Ok(());
    }
    attachments::declare(cx, template, binding)
}

fn follow_no_policy(workload: &mut Workload) {
    let Workload { template, binding, holdings, parents, .. } = workload;
    claim::mark(&mut binding.metadata, None);
    let is_former_dependency =
        holdings.iter().any(|held| held.is_spare) && binding.spec.placement.is_none();
    if !parents.is_empty() || is_former_dependency {
        bind::follow_template(binding, template);
    }
}

pub(super) fn store(cx: &mut Context, drafted: Drafted) -> Step<Workload> {
    let Drafted { mut workload, stored, dispute, evictions } = drafted;
    let storing = step::attempt(Write::binding(stored.as_ref(), &workload.binding));
    let stored = storing.then(cx, move |cx, reply| {
        match reply {
            Ok(Written::Binding(new)) => {
                workload.binding = *new;
                cx.out.bound = workload.policy.is_some().then_some(true);
                stored.inspect(|old| tell_of_placement(cx, &workload, old));
            }
            Ok(_) => {}
            // The namespace is being deleted, so the template will go too and needs no binding.
            Err(error) if error.fault == RequestFault::NamespaceClosing => return Step::rest(),
            Err(error) => {
                return claiming::fail_unbound(cx, &workload.template, stored.as_ref(), error);
            }
        }
        Step::Done(workload)
    });
    stored.then(cx, withdraw_if_suspended).then(cx, move |cx, workload| {
        tell_of_evictions(cx, &workload, &evictions);
        if let Some(message) = dispute {
            cx.tell(
                Involved::binding(&workload.binding),
                EventReason::DependencyPolicyConflict,
                message,
            );
        }
        Step::Done(workload)
    })
}

fn withdraw_if_suspended(cx: &mut Context, workload: Workload) -> Step<Workload> {
    let unplaced = bind::withdrawn(&workload.binding, &workload.holdings);
    let write = unplaced.and_then(|new| Write::binding(Some(&workload.binding), &new));
    step::write(cx, write)
        .map(|written| Workload { binding: written.binding_or(workload.binding), ..workload })
}

fn tell_of_placement(cx: &mut Context, workload: &Workload, old: &Binding) {
    let new = &workload.binding;
    if let Some(message) = syncer::overruled(old, new, &workload.holdings) {
        workload.tell(cx, EventReason::ReplicasRetained, message);
    }
    if let (None, Some(record)) = (MoveRecord::of(old), MoveRecord::of(new)) {
        let message =
            format!("Moving from {} to {}.", Shares(&record.from), Shares(&new.spec.clusters));
        cx.tell(Involved::binding(new), EventReason::MoveStarted, message);
    }
}

fn tell_of_evictions(cx: &mut Context, workload: &Workload, review: &EvictionReview) {
    // A pinned workload goes nowhere, and its refusal says so.
    for from in review.begun.iter().filter(|_| Traits::of(&workload.binding).pin().is_none()) {
        workload.tell_both(cx, EventReason::EvictionStarted, &format!("Leaving {from}."));
    }
    for from in &review.ended {
        let message = format!("Evict from cluster {from} succeed.");
        workload.tell_both(cx, EventReason::EvictWorkloadFromClusterSucceed, &message);
    }
    for why in &review.blocked {
        workload.tell_both(cx, EventReason::EvictWorkloadFromClusterFailed, why);
    }
}
