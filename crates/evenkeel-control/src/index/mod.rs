//! The index: caches of the hub's objects, and the state of the link to each member. Controllers
//! read it and hear of its changes, and cannot write through it.

mod autoscaler;
mod change;
mod definitions;
mod facts;
mod scoped;
mod stored;
mod stores;
mod templates;

use std::sync::Arc;

use evenkeel_api::{
    Cluster, CronFederatedHpa, FederatedQuota, KindName, ObjectKey, RebalancePolicy,
    WorkloadRebalancer,
};
use evenkeel_core::cluster::Link;
use evenkeel_core::facts::{BindingTag, Settings};
pub(crate) use evenkeel_member::hub::{ContentSecret, StoredWork};
use evenkeel_runtime::{Cache, Whole};

pub(crate) use self::autoscaler::StoredAutoscaler;
pub(crate) use self::change::{Change, Observer, Versions};
pub(crate) use self::scoped::Scoped;
pub(crate) use self::stored::{
    PolicyTag, RevisionSecret, StoredBinding, StoredOverride, StoredPolicy,
};
pub(crate) use self::stores::Stores;
pub(crate) use self::templates::{StoredTemplate, Templates};

/// It answers core's questions as [`Facts`](evenkeel_core::facts::Facts), and has the caches
/// themselves for a controller that must find what a change touches.
pub(crate) struct Index {
    stores: Arc<Stores>,
    settings: Settings,
}

impl Index {
    pub(crate) fn new(stores: Arc<Stores>, settings: Settings) -> Self {
        Self { stores, settings }
    }

    pub(crate) fn templates(&self) -> &Templates {
        &self.stores.templates
    }

    pub(crate) fn policies(&self) -> &Scoped<StoredPolicy> {
        &self.stores.policies
    }

    pub(crate) fn override_policies(&self) -> &Scoped<StoredOverride> {
        &self.stores.overrides
    }

    pub(crate) fn bindings(&self) -> &Scoped<StoredBinding> {
        &self.stores.bindings
    }

    pub(crate) fn works(&self) -> &Cache<StoredWork> {
        &self.stores.works
    }

    pub(crate) fn content_secrets(&self) -> &Cache<ContentSecret> {
        &self.stores.content_secrets
    }

    pub(crate) fn revisions(&self) -> &Cache<RevisionSecret> {
        &self.stores.revisions
    }

    pub(crate) fn cluster_objects(&self) -> &Cache<Whole<Cluster>> {
        &self.stores.clusters
    }

    pub(crate) fn rebalancers(&self) -> &Cache<Whole<WorkloadRebalancer>> {
        &self.stores.rebalancers
    }

    pub(crate) fn rebalance_policies(&self) -> &Cache<Whole<RebalancePolicy>> {
        &self.stores.rebalance_policies
    }

    pub(crate) fn quota_objects(&self) -> &Cache<Whole<FederatedQuota>> {
        &self.stores.quotas
    }

    pub(crate) fn autoscalers(&self) -> &Cache<StoredAutoscaler> {
        &self.stores.autoscalers
    }

    pub(crate) fn cron_autoscalers(&self) -> &Cache<Whole<CronFederatedHpa>> {
        &self.stores.cron_autoscalers
    }

    /// Whether a script or a webhook may answer for the kind.
    pub(crate) fn is_customized(&self, kind: &KindName) -> bool {
        let rulebook = &self.stores.rulebook;
        rulebook.customizations.has_tag(kind) || !rulebook.hooks.is_empty()
    }

    /// Whether Evenkeel's own agent serves the member.
    pub(crate) fn has_agent(&self, cluster: &str) -> bool {
        let stored = self.stores.clusters.listed(&ObjectKey::cluster_scoped(cluster));
        stored.is_some_and(|it| Link::of(&it.0) == Link::Agent)
    }

    /// The binding key of each template and binding that carries the policy's labels and
    /// annotations.
    pub(crate) fn claimed_by(&self, policy: &ObjectKey) -> Vec<ObjectKey> {
        let bindings = self.bindings().tagged(&BindingTag::ClaimedBy(policy.clone()));
        let mut claimed = self.templates().claimed_by(policy);
        claimed.extend(bindings.into_iter().map(|(key, _)| key));
        claimed
    }
}
