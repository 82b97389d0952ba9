//! The hub's namespaces reach the members with no policy and no binding.
//!
//! Each costs a Work for each member. So in a large fleet it goes only where something needs it, and
//! then stays.

use std::cell::LazyCell;

use evenkeel_api::keys::label;
use evenkeel_api::{KindName, ObjectKey, ObjectMeta, names};

use super::Write;
use super::slot::Slot;
use crate::event::{Event, Involved};
use crate::facts::{BindingSummary, BindingTag, Facts, Keyed, Settings};
use crate::object::manifest::Identity;
use crate::object::meta;
use crate::work::owner;

/// The writes that send a namespace to one member or to all, and the events for those that cannot
/// have it.
pub fn send(
    facts: &dyn Facts,
    key: &ObjectKey,
    only_to: Option<&str>,
    new_id: &dyn Fn() -> String,
) -> (Vec<Write>, Vec<Event>) {
    let (mut writes, mut events) = (Vec::new(), Vec::new());
    let mut clusters = match only_to {
        Some(name) => Vec::from_iter(facts.member(name).cluster),
        None => facts.clusters(),
    };
    clusters.retain(|it| !meta::is_terminating(&it.metadata));
    if goes_by_need(facts) {
        let bindings = LazyCell::new(|| bound_for(facts, &key.name));
        clusters.retain(|cluster| {
            let cluster = meta::name(&cluster.metadata);
            // A move may rehearse its copy in a member before that has a Work.
            has_work(facts, &key.name, cluster)
                || facts.find_work(cluster, &mut |_, it| it.needs(&key.name)).is_some()
                || bindings.iter().any(|(_, it)| it.is_placed_on(cluster))
        });
    }
    let namespace = clusters.first().and_then(|_| facts.template(&KindName::NAMESPACE, key));
    let Some(namespace) = namespace.filter(|it| is_sent(facts.settings(), &it.meta)) else {
        return (writes, events);
    };
    let overrides = facts.overrides(&[&namespace]);
    let renderer = overrides.renderer(&namespace);
    for cluster in &clusters {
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

/// The namespace's own bindings, and those under way that an override has put in it.
fn bound_for(facts: &dyn Facts, namespace: &str) -> Keyed<BindingSummary> {
    let mut bindings = facts.bindings_tagged(&BindingTag::Moving);
    bindings.retain(|(key, _)| facts.work_summaries_of(key).iter().any(|it| it.1.needs(namespace)));
    bindings.extend(facts.bindings_in(namespace));
    bindings
}

/// Whether a member gets only the namespaces that it needs.
pub fn goes_by_need(facts: &dyn Facts) -> bool {
    facts.cluster_count() > facts.settings().namespaces_everywhere_up_to
}

pub fn has_work(facts: &dyn Facts, namespace: &str, cluster: &str) -> bool {
    let object = Identity { api_version: "v1", kind: "Namespace", namespace: "", name: namespace };
    let work = ObjectKey::new(&names::execution_namespace(cluster), &owner::work_name(object));
    !facts.work_summary(&work).is_absent()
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
