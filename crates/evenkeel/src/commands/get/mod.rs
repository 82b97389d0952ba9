//! `evenkeel get`: wanted and ready replicas by workload or by cluster, and the members' pods.

mod pods;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{bail, ensure};
use evenkeel_api::{Binding, Cluster, Kind, ObjectMeta, Work};
use evenkeel_core::claim::Claim;
use evenkeel_core::object::meta;
use evenkeel_core::rebalance::plan;
use evenkeel_core::report::overview::{self, ClusterRow, WorkloadRow};
use evenkeel_core::report::status::Notice;
use evenkeel_core::view::namespace;
use evenkeel_core::view::text::{age, arguments, fraction, full_name, name, or_dash, row, title};
use evenkeel_ops::reading::{HubReader, Mirror, if_allowed};
use serde::de::DeserializeOwned;

use super::events;
use crate::access::HubAccess;
use crate::fleet::Reach;
use crate::selection::{Filters, Selection, Target, targets};
use crate::terminal::leader;
use crate::terminal::listing::{Item, Listing, Showing};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Such as deploy, deploy/web, clusters, pods, pods deploy/web or events [default: all, which is everything that is propagated]
    #[arg(value_name = "KIND[/NAME]")]
    objects: Vec<String>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    hub: HubAccess,
}

/// Objects that were listed once, or that are being followed.
enum Source<T: DeserializeOwned + Send + Sync + 'static> {
    Listed(Vec<Arc<T>>),
    Followed(Mirror<T>),
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self { objects, showing, filters, reach, hub } = self;
        let (hub, mut listing) = (hub.reader().await?, Listing::new(&showing));
        match objects.split_first() {
            Some((first, rest)) if is_one_of(first, &["events", "event", "ev"]) => {
                return events::list(&hub, rest, filters, &reach, listing).await;
            }
            Some((first, rest)) if is_one_of(first, POD) => {
                return pods::list(&hub, rest, filters, &reach, listing).await;
            }
            _ => {}
        }
        let targets = targets(&objects)?;
        if targets.iter().any(|(kind, _)| is_one_of(kind, POD)) {
            ensure!(
                targets.iter().all(|(kind, _)| is_one_of(kind, POD)),
                "ask for pods apart from other kinds"
            );
            let names =
                Vec::from_iter(targets.iter().filter_map(|(_, name)| name.map(String::from)));
            return pods::list(&hub, &names, filters, &reach, listing).await;
        }

        ensure!(
            !showing.watch || filters.selector.is_none(),
            "--watch cannot be used with --selector"
        );
        let is_leaderless = leader::warn_if_none(&hub.client).await;
        let _warnings = showing.watch.then(|| leader::follow(hub.client.clone(), is_leaderless));
        for name in &reach.clusters {
            if_allowed(hub.cluster(name).await)?;
        }
        listing.is_single = matches!(targets[..], [(_, Some(_))]);
        if targets.iter().any(means_clusters) {
            ensure!(targets.iter().all(means_clusters), "ask for clusters apart from other kinds");
            ensure!(filters.selector.is_none(), "for labels, use `kubectl get clusters -l`");
            let named = targets.iter().filter_map(|(_, name)| *name);
            list_clusters(
                &hub,
                &Vec::from_iter(named.chain(reach.clusters.iter().map(String::as_str))),
                listing,
            )
            .await
        } else {
            let selection = Selection::new(&hub, &targets, filters).await?;
            list_workloads(&hub, &selection, &reach.clusters, listing).await
        }
    }
}

const POD: &[&str] = &["pods", "pod", "po"];

fn is_one_of(word: &str, spellings: &[&str]) -> bool {
    spellings.iter().any(|it| it.eq_ignore_ascii_case(word))
}

fn means_clusters((kind, _): &Target) -> bool {
    let kind = kind.to_lowercase();
    is_one_of(kind.strip_suffix(".cluster.karmada.io").unwrap_or(&kind), &["cluster", "clusters"])
}

async fn list_workloads(
    hub: &HubReader,
    selection: &Selection,
    clusters: &[String],
    mut listing: Listing,
) -> anyhow::Result<()> {
    let (skipped, is_wide) = (usize::from(!selection.namespace.is_empty()), listing.is_wide());
    // The message may have spaces in it, and so stays last.
    let laid_out = |mut cells: Vec<String>, wide: Vec<String>| {
        cells.splice(5..5, wide.into_iter().filter(|_| is_wide));
        cells.split_off(skipped)
    };
    listing.header = laid_out(
        row!["NAMESPACE", "NAME", "READY", "STATE", "CLUSTERS", "MESSAGE"],
        row!["POLICY", "AGE"],
    );
    let mut sources =
        vec![Source::of(hub, Kind::ResourceBinding, &selection.namespace, &listing).await?];
    if selection.reaches_cluster_scope() {
        sources.push(Source::of(hub, Kind::ClusterResourceBinding, "", &listing).await?);
    }
    let works = match selection.has_namespaces() && selection.selector.is_none() {
        true => Source::<Work>::of(hub, Kind::Work, "", &listing).await?,
        false => Source::Listed(Vec::new()),
    };
    loop {
        let bindings: Vec<Arc<Binding>> = sources.iter().flat_map(Source::all).collect();
        let bindings = selection.filter(hub, bindings.iter().map(AsRef::as_ref)).await?;
        let mut rows = Vec::from_iter(
            bindings.iter().map(|it| (WorkloadRow::of(it), wide_cells(&it.metadata))),
        );
        let namespaces = namespaces(selection, &works.all());
        if listing.is_fresh() {
            check_names(hub, selection, &bindings, &namespaces, listing.watches).await?;
        }
        rows.extend(namespaces.into_iter().map(|it| (it, row!["-", "-"])));
        rows.retain(|(it, _)| {
            clusters.is_empty() || it.clusters.iter().any(|share| clusters.contains(&share.name))
        });
        rows.sort_by_cached_key(|(it, _)| (it.workload.namespace.clone(), name(&it.workload)));
        let item = |(it, wide): (WorkloadRow, _)| {
            Item::new(
                title(&it.workload),
                full_name(&it.workload),
                laid_out(workload_row(&it), wide),
                &it,
            )
        };
        let items = Vec::from_iter(rows.into_iter().map(item));
        let to = if clusters.is_empty() {
            String::new()
        } else {
            format!(" to {}", clusters.join(", "))
        };
        let such = if selection.is_narrowed() { " that matches" } else { "" };
        listing.if_empty(&items, || {
            format!("Nothing{such} is propagated{to} {}.", selection.whereabouts())
        });
        if !listing.show(items)? {
            return Ok(());
        }
        hub.changed().await;
    }
}

/// Those that go to every member without a binding.
fn namespaces(selection: &Selection, works: &[Arc<Work>]) -> Vec<WorkloadRow> {
    let mut by_name = BTreeMap::<_, Vec<&Work>>::new();
    for (name, work) in works.iter().filter_map(|work| Some((namespace::sent_by(work)?, work))) {
        by_name.entry(name).or_default().push(work);
    }
    let rows = by_name.into_iter().map(|(name, works)| namespace::row(name, works));
    rows.filter(|row| selection.named.is_empty() || selection.named.contains(&row.workload))
        .collect()
}

fn wide_cells(binding: &ObjectMeta) -> Vec<String> {
    row![Claim::on(binding).map_or("-", |claim| claim.name), age_of(binding)]
}

fn age_of(object: &ObjectMeta) -> String {
    age(object.creation_timestamp.as_ref().map(|time| time.0), jiff::Timestamp::now())
}

/// A watch may begin before its object has a policy.
async fn check_names(
    hub: &HubReader,
    selection: &Selection,
    bindings: &[&Binding],
    namespaces: &[WorkloadRow],
    watches: bool,
) -> anyhow::Result<()> {
    for named in
        selection.named.iter().filter(|named| namespaces.iter().all(|it| it.workload != **named))
    {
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
    let is_wide = listing.is_wide();
    listing.header.extend(row!["MODE", "VERSION", "REGION", "AGE"].into_iter().filter(|_| is_wide));
    for name in names {
        hub.cluster(name).await?;
    }
    let clusters = Source::<Cluster>::of(hub, Kind::Cluster, "", &listing).await?;
    let sources = [
        Source::<Binding>::of(hub, Kind::ResourceBinding, "", &listing).await?,
        Source::of(hub, Kind::ClusterResourceBinding, "", &listing).await?,
    ];
    loop {
        let (clusters, bindings) =
            (clusters.all(), Vec::from_iter(sources.iter().flat_map(Source::all)));
        let members = overview::members(
            clusters.iter().map(AsRef::as_ref),
            bindings.iter().map(AsRef::as_ref),
        );
        let item = |(member, cluster): (&ClusterRow, &Arc<Cluster>)| {
            let Cluster { metadata, spec, status } = &**cluster;
            let wide = row![
                format!("{:?}", spec.sync_mode),
                or_dash(&status.kubernetes_version),
                or_dash(&spec.region),
                age_of(metadata)
            ];
            let cells = member_row(member).into_iter().chain(wide.into_iter().filter(|_| is_wide));
            let id = format!("cluster/{}", meta::name(metadata));
            Item::new(id.clone(), id, cells.collect(), member)
        };
        let shown = members
            .iter()
            .zip(&clusters)
            .filter(|(it, _)| names.is_empty() || names.contains(&it.name.as_str()));
        let items = Vec::from_iter(shown.map(item));
        listing
            .if_empty(&items, || "The hub has no clusters; add one with `evenkeel join`.".into());
        if !listing.show(items)? {
            return Ok(());
        }
        hub.changed().await;
    }
}

fn workload_row(seen: &WorkloadRow) -> Vec<String> {
    let WorkloadRow { workload, total, clusters, state, .. } = seen;
    // At rest every cluster has the same revision, which would only be noise.
    let differ = clusters.iter().any(|share| share.release.is_some());
    let shares = clusters.iter().map(|share| {
        let standing = share.standing().filter(|_| differ).map(|it| format!("@{it}"));
        format!("{}={}{}", share.name, fraction(share.count), standing.unwrap_or_default())
    });
    let shares = shares.collect::<Vec<_>>().join(" ");
    let (namespace, state) = (or_dash(&workload.namespace), format!("{state:?}"));
    row![namespace, name(workload), fraction(*total), state, or_dash(&shares), seen.comment()]
}

fn member_row(member: &ClusterRow) -> Vec<String> {
    let health = if member.healthy { "Ready" } else { "NotReady" };
    let actions = member.remedy_actions.iter().map(String::as_str);
    let state = Vec::from_iter([health].into_iter().chain(actions)).join(",");
    let [cpu, memory, pods] = ["cpu", "memory", "pods"].map(|name| {
        member.requested_percent.get(name).map_or("-".into(), |percent| format!("{percent}%"))
    });
    let (ready, taints) = (fraction(member.replicas), member.taints.join(","));
    row![member.name, state, member.workloads, ready, cpu, memory, pods, or_dash(&taints)]
}

impl<T: DeserializeOwned + Send + Sync + 'static> Source<T> {
    async fn of(
        hub: &HubReader,
        kind: Kind,
        namespace: &str,
        listing: &Listing,
    ) -> anyhow::Result<Self> {
        Ok(if listing.watches {
            Self::Followed(hub.mirror(kind, namespace).await?)
        } else {
            Self::Listed(hub.list(kind, namespace).await?.map(Arc::new).collect())
        })
    }

    fn all(&self) -> Vec<Arc<T>> {
        match self {
            Self::Listed(objects) => objects.clone(),
            Self::Followed(mirror) => mirror.all().collect(),
        }
    }
}
