//! `evenkeel events`: the events of the hub and of the members, in the order of time.

use anyhow::ensure;
use evenkeel_api::names;
use evenkeel_ops::reading::HubReader;
use evenkeel_ops::reading::members::Member;
use evenkeel_runtime::{Client, Remote, WatchFilter};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde_json::json;

use crate::access::HubAccess;
use crate::fleet::{Reach, Subject};
use crate::selection::{Filters, Selection, targets};
use crate::terminal::listing::{Item, Listing, Showing};
use crate::terminal::output::{age, or_dash, row};

/// No cluster can have this name.
const HUB: &str = "(hub)";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only those of this object, and of the controllers and pods that it has made
    #[arg(value_name = "KIND/NAME")]
    object: Vec<String>,
    /// The same, as kubectl spells it
    #[arg(long = "for", value_name = "KIND/NAME", conflicts_with = "object")]
    about: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    hub: HubAccess,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self { mut object, about, namespace, all_namespaces, showing, reach, hub } = self;
        object.extend(about);
        let filters = Filters { selector: None, namespace, all_namespaces };
        list(&hub.reader().await?, &object, filters, &reach, Listing::new(&showing)).await
    }
}

pub(super) async fn list(
    hub: &HubReader,
    words: &[String],
    filters: Filters,
    reach: &Reach,
    mut listing: Listing,
) -> anyhow::Result<()> {
    ensure!(
        filters.selector.is_none(),
        "events have no labels; name an object, such as deploy/web"
    );
    let selection = Selection::new(hub, &targets(words)?, filters).await?;
    let subject = selection.subject()?;
    ensure!(words.is_empty() || subject.is_some(), "name one object, such as deploy/web");
    // The events of an object that has no namespace are in this one.
    let namespace = if subject.as_ref().is_some_and(|it| !it.kind.namespaced) {
        "default"
    } else {
        &selection.namespace
    };
    let mut fleet =
        reach.fleet(hub, namespace, subject.as_ref().filter(|_| !listing.watches)).await?;
    let on_hub = Remote::namespaced::<Event>(&hub.client);
    let filter = WatchFilter { namespace: Some(namespace.into()), ..WatchFilter::default() };
    let _watches = listing
        .watches
        .then(|| (fleet.heed(hub, on_hub.kind(), namespace), hub.heed(on_hub.clone(), filter)));

    let skipped = usize::from(!namespace.is_empty());
    listing.header =
        row!["NAMESPACE", "LAST SEEN", "CLUSTER", "TYPE", "REASON", "OBJECT", "COUNT", "MESSAGE"]
            .split_off(skipped);
    listing.tells_of_losses = false;
    let in_member = async |member: &Member| {
        let Some(subject) = &subject else {
            return read(&member.client, namespace, |_, _| true).await;
        };
        let lineage = subject.lineage(member).await?;
        read(&member.client, namespace, |kind, name| {
            is_about(subject, kind, name) || lineage.iter().any(|it| it.includes(kind, name))
        })
        .await
    };
    let mut events = Vec::<(String, Event)>::new();
    loop {
        let answers = fleet.ask(in_member).await;
        events.retain(|(cluster, _)| fleet.is_missing(cluster));
        events.extend(
            answers
                .into_iter()
                .flat_map(|(member, all)| all.into_iter().map(move |it| (member.name.clone(), it))),
        );
        if reach.clusters.is_empty() {
            let is_wanted =
                |kind: &str, name: &str| subject.as_ref().is_none_or(|it| is_about(it, kind, name));
            events.extend(
                read(&hub.client, namespace, is_wanted)
                    .await?
                    .into_iter()
                    .map(|it| (HUB.into(), it)),
            );
        }
        events.sort_by_key(|(_, event)| last_seen(event));
        let items =
            Vec::from_iter(events.iter().map(|(cluster, event)| item(cluster, event, skipped)));
        if fleet.ensure_all_answered().is_ok() {
            listing
                .if_empty(&items, || format!("No events were found {}.", selection.whereabouts()));
        }
        if !listing.show(items)? {
            return fleet.ensure_all_answered();
        }
        fleet.changed(hub).await;
    }
}

/// Whether this is the object itself, or its binding.
fn is_about(Subject { workload, .. }: &Subject, kind: &str, name: &str) -> bool {
    (kind, name) == (&workload.kind, &workload.name)
        || kind.ends_with("ResourceBinding")
            && name == names::binding(&workload.kind, &workload.name)
}

async fn read(
    server: &Client,
    namespace: &str,
    is_wanted: impl Fn(&str, &str) -> bool,
) -> anyhow::Result<Vec<Event>> {
    let listed = Remote::namespaced::<Event>(server).list(namespace).await?;
    let events = listed.iter().filter_map(|raw| raw.decode::<Event>().ok());
    Ok(events
        .filter(|it| is_wanted(text(&it.involved_object.kind), text(&it.involved_object.name)))
        .collect())
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

fn last_seen(event: &Event) -> Option<Timestamp> {
    let latest = event
        .series
        .as_ref()
        .and_then(|it| it.last_observed_time.as_ref())
        .or(event.event_time.as_ref());
    let stamp = event.last_timestamp.as_ref().or(event.metadata.creation_timestamp.as_ref());
    latest.map(|time| time.0).max(stamp.map(|time| time.0))
}

fn item(cluster: &str, event: &Event, skipped: usize) -> Item {
    let Event { metadata, involved_object: about, .. } = event;
    let object = format!("{}/{}", text(&about.kind).to_lowercase(), text(&about.name));
    let count = event.series.as_ref().and_then(|it| it.count).or(event.count).unwrap_or(1);
    let [kind, reason] = [&event.type_, &event.reason].map(|it| or_dash(text(it)));
    let mut cells = row![
        text(&metadata.namespace),
        age(last_seen(event)),
        cluster,
        kind,
        reason,
        object,
        count,
        text(&event.message).trim()
    ];
    let name = format!("{cluster} event/{}", text(&metadata.name));
    let id = format!("{name} in {}", text(&metadata.namespace));
    Item::new(id, name, cells.split_off(skipped), &json!({"cluster": cluster, "event": event}))
}
