//! Every namespace of the hub reaches every member, with no policy and no binding.

use evenkeel_api::keys::label;
use evenkeel_api::{KindName, ObjectKey, ObjectMeta};

use super::Write;
use super::slot::Slot;
use crate::event::{Event, Involved};
use crate::facts::{Facts, Settings};
use crate::object::meta;

/// The writes that send a namespace to the members, and the events for those that cannot have it.
pub fn send(
    facts: &dyn Facts,
    key: &ObjectKey,
    new_id: &dyn Fn() -> String,
) -> (Vec<Write>, Vec<Event>) {
    let (mut writes, mut events) = (Vec::new(), Vec::new());
    let namespace = facts.template(&KindName::NAMESPACE, key);
    let Some(namespace) = namespace.filter(|it| is_sent(facts.settings(), &it.meta)) else {
        return (writes, events);
    };
    let overrides = facts.overrides("");
    let renderer = overrides.renderer(&namespace);
    for cluster in facts.clusters().iter().filter(|it| !meta::is_terminating(&it.metadata)) {
        // A policy that selects the namespace takes its Work over.
        let slot = Slot::find(facts, &namespace, meta::name(&cluster.metadata), None, &[], new_id);
        let Slot::Free(mut draft) = slot else { continue };
        match renderer.unbound(&mut draft.work, cluster) {
            Ok(()) => writes.extend(draft.into_write()),
            Err(error) => events.push(Event::new(
                Involved::template(&namespace),
                error.reason(),
                error.to_string(),
            )),
        }
    }
    (writes, events)
}

fn is_sent(settings: &Settings, namespace: &ObjectMeta) -> bool {
    settings.controllers.namespace
        && why_kept_back(namespace).is_none()
        && !settings.exclusions.has_namespace(meta::name(namespace))
}

/// What about a namespace itself keeps it from being sent.
pub(crate) fn why_kept_back(namespace: &ObjectMeta) -> Option<&'static str> {
    if meta::label(namespace, label::SKIP_AUTO_PROPAGATION)
        .is_some_and(|it| it.eq_ignore_ascii_case("true"))
    {
        Some(
            "It has the label namespace.karmada.io/skip-auto-propagation, and no policy selects it.",
        )
    } else if meta::name(namespace) == "default" {
        Some("Every member has a namespace default of its own.")
    } else {
        meta::is_terminating(namespace).then_some("It is being deleted.")
    }
}
