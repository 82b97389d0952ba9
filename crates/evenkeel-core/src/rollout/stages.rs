//! A RolloutPolicy's stages, laid over one workload's clusters.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{Budget, Cluster, RolloutPolicySpec, RolloutStage};

use super::site::Site;
use crate::object::select::cluster_matches;

/// The stage of the clusters that no other selects.
pub(crate) const REMAINING: &str = "remaining";

/// Every member, and whether it is down.
pub(crate) type Fleet = [(Arc<Cluster>, bool)];

pub(super) struct Stage {
    pub(super) name: String,
    /// The stages that must be approved before it opens.
    pub(super) approvals: Vec<String>,
    pub(super) soak: Duration,
    pub(super) concurrency: usize,
    pub(super) clusters: BTreeSet<String>,
    /// Why it cannot pass as things are.
    pub(super) obstacle: Option<String>,
}

pub(super) fn arrange(policy: &RolloutPolicySpec, fleet: &Fleet, sites: &[Site]) -> Vec<Stage> {
    let last = RolloutStage { name: REMAINING.into(), ..RolloutStage::default() };
    let all = Vec::from_iter(policy.stages.iter().chain([&last]));
    let selects = |stage: &RolloutStage, cluster: &Cluster| {
        stage.clusters.iter().all(|it| cluster_matches(it, cluster))
    };
    let position = |cluster: Option<&Cluster>| {
        all.iter()
            .position(|stage| cluster.map_or(stage.clusters.is_none(), |it| selects(stage, it)))
    };
    let stage = |(index, asked): (usize, &&RolloutStage)| {
        let own = Vec::from_iter(
            sites.iter().filter(|it| position(it.cluster.as_deref()) == Some(index)),
        );
        let members =
            Vec::from_iter(fleet.iter().filter(|(it, _)| position(Some(it)) == Some(index)));
        let copies = Vec::from_iter(own.iter().filter(|it| it.is_wanted && it.sent.is_some()));
        // A failover may have taken the workload off a stage whose members are down. That must not
        // pass for a stage that it never had.
        let is_out = match copies[..] {
            [] => {
                index + 1 < all.len()
                    && !members.is_empty()
                    && members.iter().all(|(_, is_down)| *is_down)
            }
            _ => copies.iter().all(|it| it.is_skipped()),
        };
        let concurrency =
            asked.max_concurrent.as_ref().map_or(Ok(Budget::Count(1)), Budget::try_from);
        let obstacle =
            if asked.clusters.is_some() && !fleet.iter().any(|(it, _)| selects(asked, it)) {
                Some("it selects no cluster".into())
            } else if let Err(problem) = &concurrency {
                Some(format!("its maxConcurrent {problem}"))
            } else {
                is_out.then(|| "all its clusters are down or suspended".into())
            };
        let concurrency =
            concurrency.map_or(1, |it| it.resolve_down(copies.len().try_into().unwrap_or(0)));
        Stage {
            name: asked.name.clone(),
            approvals: Vec::from_iter(asked.approval.then(|| asked.name.clone())),
            soak: Duration::from_secs(asked.soak_seconds.try_into().unwrap_or(0)),
            concurrency: concurrency.try_into().unwrap_or(1).max(1),
            clusters: own.iter().map(|it| it.name.clone()).collect(),
            obstacle,
        }
    };
    let mut stages: Vec<_> = all.iter().enumerate().map(stage).collect();
    stages.pop_if(|last| last.clusters.is_empty());
    stages
}

/// If the first stage has no cluster that `can_prove` the revision, one of a later stage stands in.
/// It still needs that stage's approval. So no workload goes without a canary and its soak.
pub(super) fn lend_canary(stages: &mut [Stage], sites: &[Site], can_prove: impl Fn(&Site) -> bool) {
    let Some((first, later)) = stages.split_first_mut() else { return };
    let provers = |stage: &Stage| {
        Vec::from_iter(sites.iter().filter(|it| stage.clusters.contains(&it.name) && can_prove(it)))
    };
    if !provers(first).is_empty() {
        return;
    }
    let Some(lender) = later.iter_mut().find(|stage| !provers(stage).is_empty()) else {
        // Only a workload that is scaled to zero has nothing to prove.
        if sites.iter().any(|site| site.want > 0) {
            first.obstacle.get_or_insert("no cluster that it changes can run it yet".into());
        }
        return;
    };
    let Some(lent) = provers(lender).into_iter().min_by_key(|site| !site.has_goal) else { return };
    lender.clusters.remove(&lent.name);
    first.clusters.insert(lent.name.clone());
    first.approvals.extend(lender.approvals.clone());
    first.soak = first.soak.max(lender.soak);
}
