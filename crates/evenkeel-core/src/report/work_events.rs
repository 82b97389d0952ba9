//! The events about a Work and its copy.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Kind, ObjectKey, ObjectMeta, Work, WorkStatus, condition};

use crate::event::{Event, EventReason, Importance, Involved, Recurrence};
use crate::interpret::rules;
use crate::object::manifest::{Identity, Section};
use crate::work::holding::Delivery;
use crate::work::member::{self, DISPATCHING};
use crate::work::owner;
use crate::work::state::has_own_namespace;

/// What is news in a Work's status, which has just been stored over `before`.
pub fn of_status(before: &WorkStatus, work: &Work) -> Vec<Event> {
    let event = |reason, message: String| {
        Event::new(Involved::ours(Kind::Work, &work.metadata), reason, message)
    };
    let mut events = Vec::new();
    let was = condition::find(&before.conditions, DISPATCHING).map_or("True", |it| &it.status);
    if let Some(now) = condition::find(&work.status.conditions, DISPATCHING) {
        let mut news = event(EventReason::WorkDispatching, now.message.clone());
        if now.status == was {
            (news.importance, news.recurrence) = (Importance::Success, Recurrence::Lasts);
        }
        events.push(news);
    }
    // A Work that the hub renders remembers its earlier copies, and removes them.
    let is_rendered =
        work.metadata.owner_references.is_some() || owner::binding_of(&work.metadata).is_some();
    for old in member::abandoned(before, &work.status).into_iter().filter(|_| !is_rendered) {
        let object = ObjectKey::new(&old.namespace, &old.name);
        let message =
            format!("{} {object} is left behind: the Work now names another object.", old.kind);
        events.push(event(EventReason::LeftBehind, message));
    }
    match Delivery::of(work) {
        Delivery::Refused(_) if has_own_namespace(work) => {}
        Delivery::Refused(message) => events.push(event(EventReason::SyncFailed, message)),
        Delivery::Applied if rules::failure(&work.status.conditions).is_none() => {
            events.push(event(
                EventReason::SyncSucceed,
                "The member has accepted every manifest.".into(),
            ));
            for report in &work.status.manifest_statuses {
                let object = format!("{} {}", report.identifier.kind, report.identifier.name);
                let health = report.health.unwrap_or_default();
                events.push(event(
                    EventReason::ReflectStatusSucceed,
                    format!("{object} has reported."),
                ));
                events.push(event(
                    EventReason::InterpretHealthSucceed,
                    format!("{object} is {health:?}."),
                ));
            }
        }
        Delivery::Applied | Delivery::Pending => {}
    }
    events
}

/// The template that a Work was rendered from. Its user looks there for events, even if it is gone.
pub fn template_of(work: &Work) -> Option<Involved> {
    let manifest = work.spec.workload.manifests.first()?;
    let Identity { api_version, kind, namespace, name } = Identity::of(manifest);
    let binding = owner::binding_of(&work.metadata).filter(|_| !namespace.is_empty());
    let template = ObjectMeta {
        namespace: binding.map(|(namespace, _)| namespace.into()),
        name: Some(name.into()),
        uid: Section::Annotations.get(manifest, annotation::TEMPLATE_UID).map(Into::into),
        ..ObjectMeta::default()
    };
    Some(Involved::new(api_version, kind, &template))
}
