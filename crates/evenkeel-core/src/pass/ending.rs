//! The end of a binding. Deleting a binding costs no copy: only the end of its template does.

use std::time::Duration;

use evenkeel_api::{Binding, Kind, KindName, Lookup, ObjectKey, ObjectMeta, Work};

use super::workload::{KnownBinding, Located, holdings_of};
use super::{Context, Memory, Step, Write, configuration, revising, step};
use crate::binding::scope::ScopeKeys;
use crate::claim;
use crate::event::{EventReason, Involved};
use crate::interpret::kinds;
use crate::object::manifest::Identity;
use crate::object::meta;
use crate::place::bind;
use crate::report::status;
use crate::work::holding::Holding;
use crate::work::removal::{self, RemovalOrder};

/// Carries on the binding's deletion, if that has begun.
pub(super) fn settle_deletion(cx: &mut Context) -> Step<KnownBinding> {
    let binding = match cx.facts.binding(cx.key) {
        Lookup::Unknown => return Step::rest(),
        Lookup::Absent => {
            forget(cx);
            return Step::Done(KnownBinding::Missing);
        }
        Lookup::Found(binding) if meta::is_terminating(&binding.metadata) => binding,
        Lookup::Found(binding) => return Step::Done(KnownBinding::Stored(binding)),
    };
    read_template(&binding).then(cx, |cx, template| {
        let is_its_own = |it: &ObjectMeta| meta::uid(it) == binding.spec.resource.uid;
        match template.as_ref().filter(|it| !meta::is_terminating(it)) {
            Some(it) if is_its_own(it) => make_again(cx, binding),
            // A release has kept the copies, and the object is back, as after `helm rollback`.
            Some(_) if configuration::is_covered(cx) => {
                let metadata = ObjectMeta { owner_references: None, ..binding.metadata };
                make_again(cx, Binding { metadata, ..binding })
            }
            None if configuration::withdrawn(cx, Some(&binding)).is_some() => {
                Step::Done(KnownBinding::Stored(binding))
            }
            _ => remove_copies(cx, binding, template.as_ref().is_some_and(meta::awaits_dependents)),
        }
    })
}

fn forget(cx: &mut Context) {
    *cx.memory = Memory::default();
    cx.shared.ledger.lock().close(cx.key);
    cx.leave_eviction_line();
}

fn read_template(binding: &Binding) -> Step<Option<ObjectMeta>> {
    let bound = &binding.spec.resource;
    step::read_metadata(KindName::of(bound), ObjectKey::new(&bound.namespace, &bound.name))
}

/// For a binding that was deleted although its template exists. Its finalizer is taken off only if
/// a new binding can be created at once. Otherwise the deleted one stays in use.
fn make_again(cx: &mut Context, binding: Binding) -> Step<KnownBinding> {
    let is_namespace_open = match binding.spec.resource.namespace.as_str() {
        "" => Step::Done(true),
        name => step::read_metadata(KindName::NAMESPACE, ObjectKey::cluster_scoped(name))
            .map(|namespace| namespace.is_some_and(|it| !meta::is_terminating(&it))),
    };
    // In a namespace that is being deleted, the binding may go before its template does. No new
    // binding can be made there, so this one is kept until the template has gone.
    is_namespace_open.then(cx, |cx, is_namespace_open| {
        let ours = ScopeKeys::of(&binding.metadata).finalizer;
        let is_held_by_others =
            binding.metadata.finalizers.iter().flatten().any(|held| held != ours);
        if !is_namespace_open || is_held_by_others || cx.facts.templates_named_by(cx.key).is_empty()
        {
            return Step::Done(KnownBinding::Stored(binding));
        }
        let release = Write::ReleaseBinding(binding.metadata.clone().into());
        step::write(cx, Some(release)).map(move |_| KnownBinding::Reborn(bind::successor(&binding)))
    })
}

/// `is_awaited` says that whoever deleted the template waits until its copies have gone.
fn remove_copies(cx: &mut Context, binding: Binding, is_awaited: bool) -> Step<KnownBinding> {
    Step::from(cx.facts.works_of(cx.key)).then(cx, move |cx, works| {
        let left = works.iter().filter(|work| !removal::is_leaving(&work.metadata));
        let orders =
            left.filter_map(|work| Write::retire(work, Some(&binding), RemovalOrder::Deleted));
        step::write_all(cx, orders.collect()).then(cx, move |cx, ()| {
            let mut awaited = holdings_of(&works);
            awaited.retain(|held| is_awaited && !cx.facts.member(&held.cluster).is_down());
            if awaited.is_empty() {
                release(cx, binding)
            } else {
                show_last_copies(cx, binding, awaited)
            }
        })
    })
}

fn release(cx: &mut Context, binding: Binding) -> Step<KnownBinding> {
    step::write(cx, Some(Write::ReleaseBinding(binding.metadata.into()))).then(cx, |cx, _| {
        let parents = binding.spec.required_by.into_iter();
        cx.out.woken.extend(parents.map(|parent| ObjectKey::new(&parent.namespace, &parent.name)));
        Step::rest()
    })
}

/// During a foreground deletion, shows on the binding which copies have yet to go.
fn show_last_copies(
    cx: &mut Context,
    binding: Binding,
    awaited: Vec<Holding>,
) -> Step<KnownBinding> {
    let mut vacated = binding.clone();
    bind::vacate(&mut vacated);
    step::write(cx, Write::binding(Some(&binding), &vacated)).then(cx, move |cx, written| {
        let vacated = written.binding_or(vacated);
        let mut shown = vacated.status.clone();
        status::report_last_copies(&mut shown, &awaited, cx.now.wall);
        step::write(cx, Write::binding_status(&vacated, &shown)).and_rest(cx)
    })
}

/// What is left to do when no template has the binding's name.
pub(super) fn without_template(cx: &mut Context, binding: KnownBinding) -> Step<()> {
    cx.leave_eviction_line();
    match binding {
        KnownBinding::Stored(binding) => delete_if_template_is_gone(cx, binding),
        KnownBinding::Reborn(binding) => step::write(cx, Write::binding(None, &binding)).map(drop),
        KnownBinding::Missing => Step::from(cx.facts.works_of(cx.key))
            .then(cx, attend_orphans)
            .then(cx, |cx, ()| revising::forget_if_workload_is_gone(cx)),
    }
}

/// The garbage collector would do this too, but learns of a new CRD only after half a minute.
fn delete_if_template_is_gone(cx: &mut Context, binding: Binding) -> Step<()> {
    let bound = &binding.spec.resource;
    let kind = KindName::of(bound);
    if bind::controller(&binding.metadata) != Some(&bound.uid) || !cx.facts.is_listed(&kind) {
        return let_go_of_policy(cx, &binding);
    }
    let key = ObjectKey::new(&bound.namespace, &bound.name);
    // This decides whether every copy is deleted, so the hub itself is asked.
    read_template(&binding).then(cx, move |cx, template| {
        let is_gone = match template {
            Some(namesake) => meta::uid(&namesake) != binding.spec.resource.uid,
            // A version that is no longer served answers "not found" for objects that still exist,
            // but those stay in the cache.
            None => cx.facts.has_template(&kind, &key).is_absent(),
        };
        if !is_gone {
            return let_go_of_policy(cx, &binding);
        }
        step::write(cx, Some(Write::DeleteBinding(binding.metadata.into()))).map(drop)
    })
}

/// Takes off the marks of a policy that has gone or is going, so that its deletion can end.
pub(super) fn let_go_of_policy(cx: &mut Context, binding: &Binding) -> Step<()> {
    let policy_stays =
        claim::claimant(&binding.metadata).is_some_and(|key| match cx.facts.policy(&key) {
            Lookup::Found(policy) => !meta::is_terminating(&policy.metadata),
            Lookup::Unknown => true,
            Lookup::Absent => false,
        });
    let mut released = binding.clone();
    if !policy_stays {
        claim::mark(&mut released.metadata, None);
    }
    step::write(cx, Write::binding(Some(binding), &released)).map(drop)
}

/// Works without a binding are not deleted: a restore may bring their binding back, and removing
/// its finalizer may have been meant to keep them.
fn attend_orphans(cx: &mut Context, mut works: Vec<Work>) -> Step<()> {
    works.retain(|work| !removal::is_leaving(&work.metadata));
    let deleted = works.iter().find(|work| meta::is_terminating(&work.metadata));
    // The Works of one binding were all rendered from one template.
    let has_template =
        match deleted.map(|work| work.spec.workload.manifests.first().map(Identity::of)) {
            None => Step::Done(true),
            Some(None) => Step::Done(false),
            Some(Some(it)) => {
                let kind = KindName::new(it.api_version, it.kind);
                step::read_metadata(kind, ObjectKey::new(it.namespace, it.name))
                    .map(|found| found.is_some())
            }
        };
    has_template.then(cx, move |cx, has_template| {
        let mut orders = Vec::new();
        for work in works {
            if meta::is_terminating(&work.metadata) && !has_template {
                orders.extend(Write::retire(&work, None, RemovalOrder::Deleted));
            } else {
                let message = format!(
                    "Its binding {} is gone. Once its hub object is too, deleting this Work deletes its copy.",
                    cx.key
                );
                cx.tell(Involved::ours(Kind::Work, &work.metadata), EventReason::Orphaned, message);
            }
        }
        step::write_all(cx, orders)
    })
}

/// A Job that was deleted and created again must run again, so it takes over neither the binding
/// nor the Works of its namesake. Those are cleared away, and the pass begins anew.
pub(super) fn clear_namesake(cx: &mut Context, located: Located) -> Step<Located> {
    if !kinds::runs_once(&located.template.object) {
        return Step::Done(located);
    }
    let uid = meta::uid(&located.template.meta);
    let clearing = match &located.binding {
        KnownBinding::Stored(binding) if binding.spec.resource.uid == uid => Vec::new(),
        KnownBinding::Stored(binding) => {
            vec![Write::DeleteBinding(binding.metadata.clone().into())]
        }
        KnownBinding::Missing | KnownBinding::Reborn(_) => {
            let mut works = match cx.facts.works_of(cx.key) {
                Ok(works) => works,
                Err(error) => return Step::fail(error),
            };
            works.retain(|work| {
                !removal::is_leaving(&work.metadata) && !Holding::of(work).is_made_from(uid)
            });
            works
                .iter()
                .filter_map(|work| Write::retire(work, None, RemovalOrder::Deleted))
                .collect()
        }
    };
    if clearing.is_empty() {
        return Step::Done(located);
    }
    cx.wake_in(Duration::ZERO);
    step::write_all(cx, clearing).and_rest(cx)
}
