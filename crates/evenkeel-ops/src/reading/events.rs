//! The events of the hub or of a member, and which of them concern a workload.

use evenkeel_api::{WorkloadReference, names};
use evenkeel_runtime::{Client, Remote};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;

use super::pods::Lineage;

/// No cluster can have this name.
pub const HUB: &str = "(hub)";

pub async fn all(server: &Client, namespace: &str) -> anyhow::Result<Vec<Event>> {
    let listed = Remote::namespaced::<Event>(server).list(namespace).await?;
    Ok(listed.iter().filter_map(|raw| raw.decode().ok()).collect())
}

/// Those about the workload, its binding and, in a member, what descends from its copy.
pub async fn about(
    server: &Client,
    workload: &WorkloadReference,
    lineage: Option<&Lineage>,
) -> anyhow::Result<Vec<Event>> {
    let binding = names::binding(&workload.kind, &workload.name);
    let mut events = all(server, namespace_of(workload)).await?;
    events.retain(|event| {
        let (kind, name) = (text(&event.involved_object.kind), text(&event.involved_object.name));
        (kind, name) == (&workload.kind, &workload.name)
            || kind.ends_with("ResourceBinding") && name == binding
            || lineage.is_some_and(|it| it.includes(kind, name))
    });
    Ok(events)
}

/// The events of an object that has no namespace are in `default`.
pub fn namespace_of(workload: &WorkloadReference) -> &str {
    if workload.namespace.is_empty() { "default" } else { &workload.namespace }
}

/// One event, as people read it.
pub struct EventLine<'a> {
    pub last_seen: Option<Timestamp>,
    /// `Normal` or `Warning`.
    pub kind: &'a str,
    pub reason: &'a str,
    /// Such as `pod/web-1`.
    pub object: String,
    pub count: i32,
    pub message: &'a str,
}

impl<'a> EventLine<'a> {
    pub fn of(event: &'a Event) -> Self {
        let about = &event.involved_object;
        Self {
            last_seen: last_seen(event),
            kind: text(&event.type_),
            reason: text(&event.reason),
            object: format!("{}/{}", text(&about.kind).to_lowercase(), text(&about.name)),
            count: event.series.as_ref().and_then(|it| it.count).or(event.count).unwrap_or(1),
            message: text(&event.message).trim(),
        }
    }
}

pub fn last_seen(event: &Event) -> Option<Timestamp> {
    let latest = event
        .series
        .as_ref()
        .and_then(|it| it.last_observed_time.as_ref())
        .or(event.event_time.as_ref());
    let stamp = event.last_timestamp.as_ref().or(event.metadata.creation_timestamp.as_ref());
    latest.map(|time| time.0).max(stamp.map(|time| time.0))
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}
