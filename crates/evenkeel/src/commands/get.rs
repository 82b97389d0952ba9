//! `evenkeel get`: wanted and ready replicas, by workload or by cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{bail, ensure};
use evenkeel_api::{Binding, Cluster, Kind};
use evenkeel_core::rebalance::plan;
use evenkeel_core::report::overview::{self, ClusterRow, Count, WorkloadRow};
use evenkeel_core::report::status::Notice;
use evenkeel_ops::reading::{HubReader, Mirror};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::access::HubAccess;
use crate::selection::{Filters, Selection, Target, targets};
use crate::terminal::leader;
use crate::terminal::output::{
    Format, Reader, arguments, name, note, or_dash, print, row, table, title,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Such as deploy, deploy/web or clusters [default: everything that is propagated]
    #[arg(value_name = "KIND[/NAME]")]
    objects: Vec<String>,
    /// Keep running, and print each change
    #[arg(short, long, conflicts_with = "selector")]
    watch: bool,
    /// Print data in place of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    hub: HubAccess,
}

/// One line of a listing.
#[derive(Clone, PartialEq)]
struct Item {
    id: String,
    cells: Vec<String>,
    data: serde_json::Value,
}

struct Listing {
    format: Option<Format>,
    watches: bool,
    /// One object was named, so its data needs no list around it.
    is_single: bool,
    header: Vec<String>,
    shown: Option<Vec<Item>>,
}

/// Objects that were listed once, or that are being followed.
enum Source<T: DeserializeOwned + Send + Sync + 'static> {
    Listed(Vec<Arc<T>>),
    Followed(Mirror<T>),
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let targets = targets(&self.objects)?;
        let hub = self.hub.reader().await?;
        let is_leaderless = leader::warn_if_none(&hub.client).await;
        let _warnings = self.watch.then(|| leader::follow(hub.client.clone(), is_leaderless));
        let is_single = matches!(targets[..], [(_, Some(_))]);
        let (format, watches) = (self.output, self.watch);
        let listing = Listing { format, watches, is_single, header: Vec::new(), shown: None };
        if targets.iter().any(means_clusters) {
            ensure!(targets.iter().all(means_clusters), "ask for clusters apart from other kinds");
            ensure!(self.filters.selector.is_none(), "for labels, use `kubectl get clusters -l`");
            let names: Vec<_> = targets.iter().filter_map(|(_, name)| *name).collect();
            list_clusters(&hub, &names, listing).await
        } else {
            let selection = Selection::new(&hub, &targets, self.filters).await?;
            list_workloads(&hub, &selection, listing).await
        }
    }
}

fn means_clusters((kind, _): &Target) -> bool {
    let kind = kind.to_lowercase();
    let name = kind.strip_suffix(".cluster.karmada.io").unwrap_or(&kind);
    ["cluster", "clusters"].contains(&name)
}

async fn list_workloads(
    hub: &HubReader,
    selection: &Selection,
    mut listing: Listing,
) -> anyhow::Result<()> {
    let skipped = usize::from(!selection.namespace.is_empty());
    listing.header =
        row!["NAMESPACE", "NAME", "READY", "STATE", "CLUSTERS", "MESSAGE"].split_off(skipped);
    let mut sources = vec![listing.source(hub, Kind::ResourceBinding, &selection.namespace).await?];
    if selection.reaches_cluster_scope() {
        sources.push(listing.source(hub, Kind::ClusterResourceBinding, "").await?);
    }
    loop {
        let bindings: Vec<Arc<Binding>> = sources.iter().flat_map(Source::all).collect();
        let bindings = selection.filter(hub, bindings.iter().map(AsRef::as_ref)).await?;
        if listing.shown.is_none() {
            check_names(hub, selection, &bindings, listing.watches).await?;
            if bindings.is_empty() && listing.format.is_none() {
                note(format!("Nothing is propagated {}.", selection.whereabouts()));
            }
        }
        let mut workloads: Vec<_> = bindings.into_iter().map(WorkloadRow::of).collect();
        workloads.sort_by_cached_key(|it| (it.workload.namespace.clone(), name(&it.workload)));
        let items = workloads
            .iter()
            .map(|it| Item::new(title(&it.workload), workload_row(it).split_off(skipped), it));
        if !listing.show(items.collect())? {
            return Ok(());
        }
        hub.changed().await;
    }
}

/// A watch may begin before its object has a policy.
async fn check_names(
    hub: &HubReader,
    selection: &Selection,
    bindings: &[&Binding],
    watches: bool,
) -> anyhow::Result<()> {
    for named in &selection.named {
        if !bindings.iter().any(|binding| plan::binds(binding, named)) {
            let template = selection.template(hub, named).await?;
            if let Some(held) = Notice::of_deletion(&template).filter(|_| !watches) {
                bail!("{} is not propagated, and {}", title(named), held.message);
            } else if !watches {
                bail!(
                    "{} is not propagated; see `evenkeel explain {}`",
                    title(named),
                    arguments(named)
                );
            }
        }
    }
    Ok(())
}

async fn list_clusters(
    hub: &HubReader,
    names: &[&str],
    mut listing: Listing,
) -> anyhow::Result<()> {
    listing.header = row!["NAME", "STATE", "WORKLOADS", "READY", "CPU", "MEMORY", "PODS", "TAINTS"];
    for name in names {
        hub.cluster(name).await?;
    }
    let clusters = listing.source::<Cluster>(hub, Kind::Cluster, "").await?;
    let sources = [
        listing.source::<Binding>(hub, Kind::ResourceBinding, "").await?,
        listing.source(hub, Kind::ClusterResourceBinding, "").await?,
    ];
    loop {
        let (clusters, bindings) =
            (clusters.all(), Vec::from_iter(sources.iter().flat_map(Source::all)));
        if clusters.is_empty() && listing.shown.is_none() && listing.format.is_none() {
            note("The hub has no clusters; add one with `evenkeel join`.");
        }
        let mut members = overview::members(
            clusters.iter().map(AsRef::as_ref),
            bindings.iter().map(AsRef::as_ref),
        );
        members.retain(|member| names.is_empty() || names.contains(&member.name.as_str()));
        let items =
            members.iter().map(|it| Item::new(format!("cluster/{}", it.name), member_row(it), it));
        if !listing.show(items.collect())? {
            return Ok(());
        }
        hub.changed().await;
    }
}

fn workload_row(seen: &WorkloadRow) -> Vec<String> {
    let WorkloadRow { workload, total, clusters, state, .. } = seen;
    let message = Vec::from_iter(seen.remarks()).join("; ").replace(".; ", "; ");
    // At rest every cluster has the same revision, which would only be noise.
    let differ = clusters.iter().any(|share| share.release.is_some());
    let shares = clusters.iter().map(|share| {
        let standing = share.standing().filter(|_| differ).map(|it| format!("@{it}"));
        format!("{}={}{}", share.name, fraction(share.count), standing.unwrap_or_default())
    });
    let shares = shares.collect::<Vec<_>>().join(" ");
    let (namespace, state) = (or_dash(&workload.namespace), format!("{state:?}"));
    row![namespace, name(workload), fraction(*total), state, or_dash(&shares), message]
}

fn member_row(member: &ClusterRow) -> Vec<String> {
    let state = if member.healthy { "Ready" } else { "NotReady" };
    let [cpu, memory, pods] = ["cpu", "memory", "pods"].map(|name| {
        member.requested_percent.get(name).map_or("-".into(), |percent| format!("{percent}%"))
    });
    let (ready, taints) = (fraction(member.replicas), member.taints.join(","));
    row![member.name, state, member.workloads, ready, cpu, memory, pods, or_dash(&taints)]
}

fn fraction(Count { ready, wanted }: Count) -> String {
    format!("{ready}/{wanted}")
}

impl Item {
    fn new(id: String, cells: Vec<String>, data: &impl Serialize) -> Self {
        Self { id, cells, data: json!(data) }
    }
}

impl Listing {
    async fn source<T: DeserializeOwned + Send + Sync + 'static>(
        &self,
        hub: &HubReader,
        kind: Kind,
        namespace: &str,
    ) -> anyhow::Result<Source<T>> {
        Ok(if self.watches {
            Source::Followed(hub.mirror(kind, namespace).await?)
        } else {
            Source::Listed(hub.list(kind, namespace).await?.map(Arc::new).collect())
        })
    }

    /// Prints what is new, and says whether to go on.
    fn show(&mut self, items: Vec<Item>) -> anyhow::Result<bool> {
        let earlier = self.shown.take().unwrap_or_default();
        let before: BTreeMap<_, _> = earlier.iter().map(|item| (&item.id, item)).collect();
        let is_new = |item: &Item| before.get(&item.id) != Some(&item);
        let lines = match (self.format, &items[..]) {
            (Some(format), _) if self.watches => {
                let start = if format == Format::Yaml { "---\n" } else { "" };
                let render = |item: &Item| Ok(format!("{start}{}", format.render(&item.data)?));
                items
                    .iter()
                    .filter(|item| is_new(item))
                    .map(render)
                    .collect::<anyhow::Result<_>>()?
            }
            (Some(format), [item]) if self.is_single => vec![format.render(&item.data)?],
            (Some(format), _) => {
                let data: Vec<_> = items.iter().map(|item| &item.data).collect();
                vec![format.render(&json!({"items": data}))?]
            }
            (None, _) => {
                // The whole table is laid out, so that a changed row keeps to the columns.
                let rows = items.iter().map(|item| item.cells.clone());
                let table = table([self.header.clone()].into_iter().chain(rows));
                let is_changed =
                    |item: &Item| before.get(&item.id).map(|it| &it.cells) != Some(&item.cells);
                let wanted = [earlier.is_empty() && !items.is_empty()].into_iter();
                let lines = table.lines().zip(wanted.chain(items.iter().map(is_changed)));
                lines.filter(|(_, wanted)| *wanted).map(|(line, _)| line.to_owned()).collect()
            }
        };
        let present: BTreeSet<_> = items.iter().map(|item| &item.id).collect();
        before
            .keys()
            .filter(|id| !present.contains(*id))
            .for_each(|id| note(format!("{id} is gone.")));
        let is_heard = lines.is_empty() || print(lines.join("\n"))? == Reader::Listening;
        self.shown = Some(items);
        Ok(self.watches && is_heard)
    }
}

impl<T: DeserializeOwned + Send + Sync + 'static> Source<T> {
    fn all(&self) -> Vec<Arc<T>> {
        match self {
            Self::Listed(objects) => objects.clone(),
            Self::Followed(mirror) => mirror.all().collect(),
        }
    }
}
