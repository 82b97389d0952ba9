//! Finding the template that has, or is to get, the binding. Kinds in different API groups may
//! share a name, and so compete for one binding.

use std::cmp::Reverse;
use std::time::Duration;

use evenkeel_api::Binding;

use super::workload::{KnownBinding, Located};
use super::{Context, Step, Write, claiming, configuration, ending, step, write};
use crate::claim;
use crate::event::{EventReason, Involved};
use crate::interpret::template::Template;
use crate::object::{manifest, meta};
use crate::place::bind;

const LOOK_AT_RIVAL_AFTER: Duration = Duration::from_secs(60);

pub(super) fn locate(cx: &mut Context, binding: KnownBinding) -> Step<Located> {
    let mut namesakes = cx.facts.templates_named_by(cx.key);
    let may_own = |template: &Template| binding.any().is_none_or(|binding| owns(template, binding));
    if namesakes.len() > 1 {
        // The same object may also be watched in two versions.
        namesakes.sort_by_cached_key(|template| {
            let version = template.identity().api_version;
            let is_in_use = binding.any().is_some_and(|it| it.spec.resource.api_version == version);
            let is_selected = claiming::policy_for(cx.facts, template).is_some();
            (
                may_own(template),
                is_selected,
                is_in_use,
                Reverse(template.meta.creation_timestamp.clone()),
            )
        });
    }
    let has_namesakes = !namesakes.is_empty();
    let owner = namesakes.pop_if(|last| may_own(last));
    namesakes.retain(|rival| owner.as_ref().is_none_or(|owner| owner.meta.uid != rival.meta.uid));
    let unmarkings =
        namesakes.iter().filter_map(|rival| turn_away(cx, rival, owner.as_ref())).collect();
    let unmarked = step::try_all(unmarkings).then(cx, move |_, replies| {
        match replies.into_iter().find_map(Result::err) {
            Some(error) => Step::fail(namesakes.iter().fold(error, write::redacted)),
            None => Step::Done(()),
        }
    });
    unmarked.then(cx, move |cx, ()| match owner {
        Some(template) => Step::Done(Located { template, binding, is_withdrawn: false }),
        None => match configuration::withdrawn(cx, binding.any()).filter(|_| !has_namesakes) {
            Some(template) => Step::Done(Located { template, binding, is_withdrawn: true }),
            None => ending::without_template(cx, binding).and_rest(cx),
        },
    })
}

/// A binding that was orphaned goes to the next object of the same name.
fn owns(template: &Template, binding: &Binding) -> bool {
    let (object, bound) = (template.identity(), &binding.spec.resource);
    match bind::controller(&binding.metadata) {
        Some(owner) => owner == meta::uid(&template.meta),
        None => {
            manifest::group(object.api_version) == manifest::group(&bound.api_version)
                && object.name == bound.name
        }
    }
}

/// Tells a namesake why it gets no binding. A claim on it would keep its policy from being deleted.
fn turn_away(cx: &mut Context, rival: &Template, owner: Option<&Template>) -> Option<Write> {
    if let Some(owner) = owner.map(Template::identity)
        && claiming::policy_for(cx.facts, rival).is_some()
    {
        let message = format!(
            "It is not propagated: {} {} {} has the binding name {}. Rename one of them.",
            owner.api_version, owner.kind, owner.name, cx.key.name
        );
        cx.tell(Involved::template(rival), EventReason::ApplyPolicyFailed, message);
        cx.out.unbound += 1;
        // It has no mark of its policy, and so does not hear when that goes.
        cx.wake_in(LOOK_AT_RIVAL_AFTER);
    }
    let mut unmarked = rival.meta.clone();
    claim::mark(&mut unmarked, None);
    Write::template_metadata(rival, unmarked)
}
