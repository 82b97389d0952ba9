//! Cordoning, draining and uncordoning a member, and following a drain.

use anyhow::{Context, bail, ensure};
use evenkeel_api::{Binding, Cluster, Kind, ObjectKey, Work, names};
use evenkeel_core::cluster;
use evenkeel_core::object::meta;
use evenkeel_core::view::drain::Maintenance;
use evenkeel_core::view::remainder::Remainder;
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::owner;
use evenkeel_runtime::Part;
use jiff::Timestamp;
use serde_json::json;

use crate::reading::{HubReader, Mirror, refusal};

const MOST_CONFLICTS: usize = 5;

/// Returns whether anything had to change.
pub async fn taint(hub: &HubReader, name: &str, action: Maintenance) -> anyhow::Result<bool> {
    for _ in 0..MOST_CONFLICTS {
        let stored = hub.cluster(name).await?;
        let mut cluster = stored.clone();
        action.apply(&mut cluster, Timestamp::now());
        if cluster == stored {
            return Ok(false);
        }
        let patch = json!({
            "metadata": {"resourceVersion": stored.metadata.resource_version},
            "spec": {"taints": cluster.spec.taints},
        });
        match hub
            .remote(Kind::Cluster)
            .patch(&ObjectKey::cluster_scoped(name), Part::Main, &patch)
            .await
        {
            Err(error) if error.is_conflict() => {}
            patched => {
                return patched
                    .map(|_| true)
                    .map_err(refusal)
                    .with_context(|| format!("cannot update {name}"));
            }
        }
    }
    bail!("{name} keeps changing; try again")
}

/// The hub, as far as one cluster's drain goes. [`HubReader::changed`] says when to look again.
pub struct DrainWatch<'a> {
    name: &'a str,
    clusters: Mirror<Cluster>,
    bindings: [Mirror<Binding>; 2],
    works: Mirror<Work>,
}

impl<'a> DrainWatch<'a> {
    pub async fn start(hub: &HubReader, name: &'a str) -> anyhow::Result<Self> {
        let namespace = names::execution_namespace(name);
        let (clusters, namespaced, cluster_scoped, works) = tokio::try_join!(
            hub.mirror(Kind::Cluster, ""),
            hub.mirror(Kind::ResourceBinding, ""),
            hub.mirror(Kind::ClusterResourceBinding, ""),
            hub.mirror(Kind::Work, &namespace),
        )?;
        Ok(Self { name, clusters, bindings: [namespaced, cluster_scoped], works })
    }

    /// Fails if the drain was called off.
    pub fn remainder(&self) -> anyhow::Result<Remainder> {
        let name = self.name;
        let cluster = self.clusters.all().find(|cluster| meta::name(&cluster.metadata) == name);
        let cluster = cluster.with_context(|| format!("{name} has left the fleet"))?;
        ensure!(cluster::is_draining(&cluster), "{name} was uncordoned before it was empty");
        let works: Vec<_> = self.works.all().collect();
        let bindings: Vec<_> = self.bindings.iter().flat_map(Mirror::all).collect();
        let copies =
            works.iter().filter_map(|it| Some((owner::binding_of(&it.metadata)?, Holding::of(it))));
        Ok(Remainder::of(&cluster, bindings.iter().map(AsRef::as_ref), copies.collect()))
    }
}
