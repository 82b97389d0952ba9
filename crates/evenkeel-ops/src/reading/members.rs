//! The members, read through the hub's proxy as the caller.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use evenkeel_api::{Binding, Cluster, Kind, names};
use evenkeel_core::object::{manifest, meta};
use evenkeel_core::work::difference::Found;
use evenkeel_runtime::{Client, RawObject, Remote, ServedKind, WatchFilter, escaped};
use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, ListMeta};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::{HubReader, if_allowed};

const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
/// For a member that has shown that it answers.
const PAGE_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub client: Client,
}

/// What some members have said, and which have not, with why.
pub struct Answers<T> {
    pub given: Vec<(Member, T)>,
    pub missing: Vec<(String, String)>,
}

/// Objects as a server lays them out for kubectl.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Table {
    metadata: ListMeta,
    column_definitions: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    /// Above 0 for one that only `-o wide` shows.
    priority: i32,
}

#[derive(Deserialize)]
pub struct Row {
    cells: Vec<Value>,
    pub object: Value,
}

impl Table {
    pub fn header(&self, is_wide: bool) -> impl Iterator<Item = &str> {
        self.column_definitions.iter().filter(move |it| it.shows(is_wide)).map(|it| &*it.name)
    }

    pub fn cells(&self, row: &Row, is_wide: bool) -> Vec<String> {
        let shown = row.cells.iter().zip(&self.column_definitions);
        let text = |cell: &Value| cell.as_str().map_or_else(|| cell.to_string(), Into::into);
        shown.filter(|(_, column)| column.shows(is_wide)).map(|(cell, _)| text(cell)).collect()
    }
}

impl Column {
    fn shows(&self, is_wide: bool) -> bool {
        is_wide || self.priority == 0
    }
}

impl HubReader {
    /// Those that are named, or else all. For a caller who may not list Clusters, that is all that the
    /// namespace's bindings name.
    pub async fn members(&self, named: &[String], namespace: &str) -> anyhow::Result<Vec<Member>> {
        self.ensure_proxy().await?;
        let known = if_allowed(self.list::<Cluster>(Kind::Cluster, "").await)?;
        let known =
            known.map(|all| BTreeSet::from_iter(all.map(|it| meta::name(&it.metadata).to_owned())));
        let is_unknown = |name: &&String| {
            known.as_ref().is_some_and(|known| !known.contains(*name)) || escaped(name) != **name
        };
        if let Some(name) = named.iter().find(is_unknown) {
            bail!("the hub has no cluster {name:?}; see `evenkeel get clusters`");
        }
        let all = match known {
            _ if !named.is_empty() => named.iter().cloned().collect(),
            Some(known) => known,
            None => self
                .list::<Binding>(Kind::ResourceBinding, namespace)
                .await?
                .flat_map(|it| holders(&it))
                .collect(),
        };
        ensure!(
            !all.is_empty(),
            "no member is known; name one with --cluster, or add one with `evenkeel join`"
        );
        Ok(all.into_iter().map(|name| self.member(name)).collect())
    }

    pub fn member(&self, name: String) -> Member {
        Member { client: self.client.through(&names::proxy_path(&name)), name }
    }

    /// Fails, with the remedy, unless the members can be reached through the hub.
    pub async fn ensure_proxy(&self) -> anyhow::Result<()> {
        let served = self
            .client
            .get_json::<APIResourceList>(&format!("/apis/{}", Kind::Cluster.api_version()))
            .await;
        let served = served
            .context("the hub's proxy does not answer; see that `evenkeel run` is running")?;
        ensure!(
            served.resources.iter().any(|it| it.name == "clusters/proxy"),
            "this hub's proxy to the members is off; `evenkeel init --proxy` turns it on, and the log of `evenkeel run` says if it cannot"
        );
        Ok(())
    }
}

/// The clusters that have a binding's object, or are to.
pub fn holders(binding: &Binding) -> BTreeSet<String> {
    let reports = binding.status.aggregated_status.iter().map(|it| it.cluster_name.clone());
    binding.spec.clusters.iter().map(|it| it.name.clone()).chain(reports).collect()
}

/// Asks all members at once. One that does not begin to answer within `patience` is left out, and one
/// that has may take its time.
pub async fn ask_all<T>(
    members: &[Member],
    patience: Duration,
    ask: impl AsyncFn(&Member) -> anyhow::Result<T>,
) -> Answers<T> {
    let ask_one = async |member: &Member| {
        let greeting = async {
            let greeted = timeout(patience, member.client.greet(PAGE_WITHIN)).await;
            Ok(greeted.map_err(|_| anyhow!("no answer in {patience:?}"))??)
        };
        tokio::try_join!(greeting, ask(member)).map(|((), answer)| answer)
    };
    let mut answers = Answers { given: Vec::new(), missing: Vec::new() };
    for (member, answer) in members.iter().zip(join_all(members.iter().map(ask_one)).await) {
        match answer {
            Ok(answer) => answers.given.push((member.clone(), answer)),
            Err(error) => answers.missing.push((member.name.clone(), format!("{error:#}"))),
        }
    }
    answers
}

impl Member {
    pub fn remote(&self, kind: &ServedKind) -> Remote {
        Remote::new(self.client.clone(), kind.clone())
    }

    /// Empty if the member does not serve the kind.
    pub async fn list(
        &self,
        kind: &ServedKind,
        namespace: &str,
        labels: &str,
    ) -> anyhow::Result<Vec<Found>> {
        let filter = WatchFilter { labels: Some(labels.into()), ..WatchFilter::default() };
        match self.remote(kind).list_matching(namespace, &filter).await {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            listed => listed?.iter().map(|raw| found(kind, raw)).collect(),
        }
    }

    pub async fn get(
        &self,
        kind: &ServedKind,
        namespace: &str,
        name: &str,
    ) -> anyhow::Result<Option<Found>> {
        self.remote(kind)
            .get(&kind.key(namespace, name))
            .await?
            .map(|raw| found(kind, &raw))
            .transpose()
    }

    pub async fn table(
        &self,
        kind: &ServedKind,
        namespace: &str,
        labels: &str,
    ) -> anyhow::Result<Table> {
        let collection = self.remote(kind).collection_path(namespace)?;
        let (mut table, mut token) = (Table::default(), String::new());
        loop {
            let query = format!(
                "limit=500&includeObject=Object&labelSelector={}&continue={}",
                escaped(labels),
                escaped(&token)
            );
            let page: Table =
                self.client.get_as(&format!("{collection}?{query}"), TABLE, PAGE_WITHIN).await?;
            table.column_definitions = page.column_definitions;
            table.rows.extend(page.rows);
            token = page.metadata.continue_.unwrap_or_default();
            if token.is_empty() {
                return Ok(table);
            }
        }
    }
}

fn found(kind: &ServedKind, raw: &RawObject) -> anyhow::Result<Found> {
    // A parser's message may quote the object, which may be a Secret.
    let unreadable = |_| anyhow!("{} {} is nested too deeply", kind.resource.kind, raw.key());
    let mut object = raw.decode().map_err(unreadable)?;
    manifest::set_kind(&mut object, &kind.resource.api_version, &kind.resource.kind);
    let managed_fields =
        raw.managed_fields().map(serde_json::from_str).transpose().map_err(unreadable)?;
    Ok(Found { object, managed_fields: managed_fields.unwrap_or_default() })
}
