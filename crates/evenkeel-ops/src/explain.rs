//! Reading all that explains where one object is.

use std::collections::BTreeSet;

use anyhow::Context;
use evenkeel_api::{Binding, Cluster, Kind, KindName, ObjectKey, Policy, Work, names};
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::place::ledger::depends_on_copies;
use evenkeel_core::rebalance::plan::Snapshot;
use evenkeel_core::scale;
use evenkeel_core::view::explain::{Evidence, Explanation, depends_on_others};
use evenkeel_core::work::owner;
use evenkeel_runtime::{RawObject, WatchFilter};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use crate::reading::{HubReader, copy_in, if_allowed, leader};

const READS_AT_ONCE: usize = 16;

/// Of other workloads, only those are read that hold room or share a group, and only if that bears on
/// this one.
pub async fn explain(hub: &HubReader, template: &Template) -> anyhow::Result<Explanation> {
    let object = template.identity();
    let exclusions = async { Ok(leader::exclusions(&hub.client).await) };
    let (binding, policies, fleet, exclusions) = tokio::try_join!(
        binding(hub, template),
        policies(hub, object.namespace),
        async { if_allowed(clusters_and_works(hub, object).await) },
        exclusions,
    )?;
    let is_whole = fleet.is_some();
    let (clusters, works) = fleet.unwrap_or_default();
    let others = match &binding {
        Some(own) if is_whole && depends_on_others(&own.spec) => {
            if_allowed(others(hub, own).await)?
        }
        _ => Some(Default::default()),
    };
    let is_whole = is_whole && others.is_some();
    let Others { bindings, works: their_works, at_rest } = others.unwrap_or_default();
    let copies = works.iter().chain(&their_works).filter_map(copy_in);
    let snapshot =
        Snapshot::new(clusters, bindings.into_iter().chain(binding), copies, Timestamp::now());
    let (snapshot, exclusions) = (Snapshot { at_rest, ..snapshot }, exclusions.as_ref());
    let mut explanation = Explanation::of(&Evidence {
        template,
        policies: &policies,
        snapshot: &snapshot,
        works: &works,
        exclusions,
        sees_fleet: is_whole,
    });
    if let Ok(propagation) = &mut explanation.propagation {
        propagation.remarks.extend(autoscaling(hub, object).await);
    }
    Ok(explanation)
}

async fn binding(hub: &HubReader, template: &Template) -> anyhow::Result<Option<Binding>> {
    let Identity { kind, namespace, name, .. } = template.identity();
    let key = ObjectKey::new(namespace, name).binding(kind);
    let remote = hub.remote(Kind::binding(!namespace.is_empty()));
    // By a listing, as that is the right that viewers of bindings are told to have.
    let found = async {
        let listed = remote.list_matching(namespace, &WatchFilter::named(&key)).await?;
        anyhow::Ok(listed.first().map(RawObject::decode).transpose()?)
    };
    let found = found.await.with_context(|| format!("cannot read the binding {key}"));
    // Someone who may read only their own namespace may ask about that.
    if template.kind() == KindName::NAMESPACE { Ok(if_allowed(found)?.flatten()) } else { found }
}

/// Every cluster is asked, since a copy may stay where no placement wants it.
async fn clusters_and_works(
    hub: &HubReader,
    object: Identity<'_>,
) -> anyhow::Result<(Vec<Cluster>, Vec<Work>)> {
    let clusters: Vec<Cluster> = hub.list(Kind::Cluster, "").await?.collect();
    let keys = clusters.iter().map(|it| work_key(meta::name(&it.metadata), object)).collect();
    let mut works = read_works(hub, keys).await?;
    // The name may be taken by another binding's Work.
    let own = names::binding(object.kind, object.name);
    works.retain(|it| {
        owner::binding_of(&it.metadata).is_none_or(|it| it == (object.namespace, &own))
    });
    Ok((clusters, works))
}

#[derive(Default)]
struct Others {
    /// Those that hold room or are in a group.
    bindings: Vec<Binding>,
    works: Vec<Work>,
    at_rest: Vec<Binding>,
}

async fn others(hub: &HubReader, own: &Binding) -> anyhow::Result<Others> {
    let (namespaced, cluster_scoped) = tokio::try_join!(
        hub.list::<Binding>(Kind::ResourceBinding, ""),
        hub.list::<Binding>(Kind::ClusterResourceBinding, ""),
    )?;
    let (now, mut keys) = (Timestamp::now(), Vec::new());
    let all = namespaced.chain(cluster_scoped).filter(|it| it.metadata.uid != own.metadata.uid);
    let (bindings, at_rest): (Vec<_>, _) = all.partition(|it| depends_on_copies(it, now));
    for Binding { spec, status, .. } in &bindings {
        let (bound, reporting) = (&spec.resource, status.aggregated_status.iter());
        let (namespace, name) = (bound.namespace.as_str(), bound.name.as_str());
        let object =
            Identity { api_version: &bound.api_version, kind: &bound.kind, namespace, name };
        let holders =
            spec.clusters.iter().map(|it| &it.name).chain(reporting.map(|it| &it.cluster_name));
        keys.extend(BTreeSet::from_iter(holders).into_iter().map(|it| work_key(it, object)));
    }
    let works = read_works(hub, keys).await.context("cannot tell what room is promised")?;
    Ok(Others { bindings, works, at_rest })
}

fn work_key(cluster: &str, object: Identity) -> ObjectKey {
    ObjectKey::new(&names::execution_namespace(cluster), &owner::work_name(object))
}

async fn read_works(hub: &HubReader, keys: Vec<ObjectKey>) -> anyhow::Result<Vec<Work>> {
    let reading = stream::iter(keys).map(async |key| hub.get(Kind::Work, &key).await);
    let found: Vec<Option<Work>> = reading.buffered(READS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// Nothing is said to a caller who cannot read the autoscalers.
async fn autoscaling(hub: &HubReader, object: Identity<'_>) -> Option<String> {
    let namespace = Some(object.namespace).filter(|it| !it.is_empty())?;
    let autoscalers: Vec<_> = hub.list(Kind::FederatedHpa, namespace).await.ok()?.collect();
    scale::remark(&autoscalers, object)
}

async fn policies(hub: &HubReader, namespace: &str) -> anyhow::Result<Vec<Policy>> {
    let mut policies: Vec<_> = if_allowed(hub.list(Kind::ClusterPropagationPolicy, "").await)?
        .into_iter()
        .flatten()
        .collect();
    if !namespace.is_empty() {
        policies.extend(hub.list::<Policy>(Kind::PropagationPolicy, namespace).await?);
    }
    Ok(policies)
}
