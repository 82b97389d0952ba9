//! Looking at a member before a workload is first sent there, or gives up a copy for it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_api::{Binding, Cluster, ConflictResolution};
use evenkeel_core::binding::history::History;
use evenkeel_core::binding::traits::{self, Traits};
use evenkeel_core::interpret::kinds::CLAIM;
use evenkeel_core::moves::{self, Size};
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::render::{self, Renderer};
use evenkeel_core::schedule;
use evenkeel_core::work::holding::{Delivery, Holding, staying};
use evenkeel_core::work::{member, owner};
use futures::future::join_all;
use tokio::time::timeout;

use super::Pass;
use crate::execution;

const ANSWER_WITHIN: Duration = Duration::from_secs(3);

impl Pass<'_> {
    /// The clusters that a pinned workload, which is new to the hub, runs in or has left its data in.
    pub(super) async fn homes(&self, clusters: &[&Cluster]) -> BTreeSet<String> {
        let binding = &self.binding;
        if Traits::of(binding).pin().is_none() || History::of(binding).at.is_some() {
            return BTreeSet::new();
        }
        let eligible = schedule::eligible(&binding.spec, clusters);
        let names = eligible.iter().map(|cluster| meta::name(&cluster.metadata));
        let looks = names.map(|name| async move {
            let is_home = timeout(ANSWER_WITHIN, self.is_home(name)).await.unwrap_or(false);
            is_home.then(|| name.to_owned())
        });
        join_all(looks)
            .await
            .into_iter()
            .flatten()
            .chain(self.clusters_with_left_claims())
            .collect()
    }

    async fn is_home(&self, cluster: &str) -> bool {
        let (template, spec) = (&self.located.template, &self.binding.spec);
        let workload = template.identity();
        if let Ok(Some(found)) = execution::read(self.hub, cluster, workload).await {
            return member::belongs_to(&found, &owner::work_name(workload))
                || spec.conflict_resolution == ConflictResolution::Overwrite;
        }
        let Some(name) = &traits::singletons_claim(&template.object) else { return false };
        let claim = Identity { api_version: "v1", kind: CLAIM, name, ..workload };
        matches!(execution::read(self.hub, cluster, claim).await, Ok(Some(_)))
    }

    /// A claim's binding may not have heard yet that the last workload of this name has gone.
    fn clusters_with_left_claims(&self) -> Vec<String> {
        let claims = self.named_dependencies().into_iter().filter(|(it, ..)| it.kind == CLAIM);
        let left = claims.flat_map(|(_, key, copies)| {
            let claim = self.hub.bindings.get(&key).found().and_then(|it| it.packed.unpack().ok());
            let is_left = move |held: &Holding| {
                claim.as_ref().is_some_and(|Binding { spec, .. }| {
                    !spec.is_wanted_on(&held.cluster)
                        || spec.required_by.iter().any(|parent| parent.name == self.key.name)
                })
            };
            copies.into_iter().filter(is_left)
        });
        left.map(|held| held.cluster).collect()
    }

    /// Why each of a move's clusters could not run its copy as the others do.
    pub(super) async fn barred(&self) -> BTreeMap<String, String> {
        let mut barred = self.refused_dependencies();
        for cluster in moves::awaiting_their_turn(&self.binding, &self.holdings) {
            let rehearsed = timeout(ANSWER_WITHIN, self.rehearse(cluster)).await;
            if let Err(why) = rehearsed.unwrap_or_else(|_| Err("it does not answer".into())) {
                barred.insert(cluster.into(), why);
            }
        }
        barred
    }

    /// One that every member refuses, as each has its own of that name, is no worse in a new one.
    fn refused_dependencies(&self) -> BTreeMap<String, String> {
        let mut refused = BTreeMap::new();
        for (needed, _, copies) in self.named_dependencies() {
            let is_served =
                |held: &Holding| staying(&copies, &held.cluster).is_some_and(|it| it.accepted);
            if !self.holdings.iter().any(is_served) {
                continue;
            }
            for held in copies.iter().filter(|it| self.binding.spec.is_placed_on(&it.cluster)) {
                if let Delivery::Refused(why) = &held.delivery {
                    let why = format!("its {} {} is refused: {why}", needed.kind, needed.name);
                    refused.insert(held.cluster.clone(), why);
                }
            }
        }
        refused
    }

    /// Renders the cluster's copy and asks whether it would be accepted. Nothing is stored.
    async fn rehearse(&self, name: &str) -> Result<(), String> {
        let Some(cluster) = self.hub.fleet.cluster(name) else { return Ok(()) };
        let template = &self.located.template;
        let overrides = self.hub.overrides.reaching(&self.key.namespace);
        let overrides: Vec<_> = overrides.iter().map(|(_, stored)| &stored.0).collect();
        let (mut work, size) =
            (render::blank(template, name, "0"), Size { replicas: 1, resize: None });
        let rendered =
            Renderer::new(template, &overrides).bound(&mut work, &self.binding, &cluster, &size);
        rendered.map_err(|error| error.to_string())?;
        match work.spec.workload.manifests.first().filter(|_| !self.hub.fleet.is_pulled(name)) {
            Some(manifest) => {
                execution::rehearse(self.hub, name, manifest).await.map_err(|it| it.to_string())
            }
            None => Ok(()),
        }
    }
}
