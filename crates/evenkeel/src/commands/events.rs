//! `evenkeel events`: the events of the hub and of the members, in the order of time.

use anyhow::ensure;
use evenkeel_core::object::meta;
use evenkeel_core::view::text::{age, or_dash, row};
use evenkeel_ops::reading::HubReader;
use evenkeel_ops::reading::events::{self, EventLine, HUB, last_seen};
use evenkeel_ops::reading::members::Member;
use evenkeel_ops::reading::pods::Lineage;
use evenkeel_runtime::{Client, Remote, WatchFilter};
use futures::future::OptionFuture;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde_json::json;

use crate::access::HubAccess;
use crate::fleet::Reach;
use crate::selection::{Filters, Selection, targets};
use crate::terminal::listing::{Item, Listing, Showing};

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
    let namespace =
        subject.as_ref().map_or(&*selection.namespace, |it| events::namespace_of(&it.workload));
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
    let read = async |server: &Client, lineage: Option<&Lineage>| match &subject {
        Some(subject) => events::about(server, &subject.workload, lineage).await,
        None => events::all(server, namespace).await,
    };
    let in_member = async |member: &Member| {
        let lineage = OptionFuture::from(subject.as_ref().map(|it| it.lineage(member))).await;
        read(&member.client, lineage.transpose()?.flatten().as_ref()).await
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
            events.extend(read(&hub.client, None).await?.into_iter().map(|it| (HUB.into(), it)));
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

fn item(cluster: &str, event: &Event, skipped: usize) -> Item {
    let EventLine { last_seen, kind, reason, object, count, message } = EventLine::of(event);
    let (namespace, age) = (meta::namespace(&event.metadata), age(last_seen, Timestamp::now()));
    let mut cells =
        row![namespace, age, cluster, or_dash(kind), or_dash(reason), object, count, message];
    let name = format!("{cluster} event/{}", meta::name(&event.metadata));
    let id = format!("{name} in {namespace}");
    Item::new(id, name, cells.split_off(skipped), &json!({"cluster": cluster, "event": event}))
}
