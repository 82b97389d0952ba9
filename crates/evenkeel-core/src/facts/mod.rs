//! What a decision may know of the hub and its members, and the questions that take more than one
//! object to answer.
//!
//! The control plane's index implements [`Facts`] from its caches, and tests from plain maps.

mod briefing;
mod clock;
mod failure;
mod interest;
pub mod lingering;
mod member_view;
mod parting;
mod settings;
mod summary;
mod surroundings;
mod usage;

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_api::{
    Binding, Cluster, FederatedHpa, FederatedQuota, KindName, Lookup, ObjectKey, ObjectMeta,
    OverridePolicy, Policy, RebalancePolicy, RolloutPolicy, Work, WorkloadRebalancer,
};
use serde_json::Value;

pub use self::briefing::Briefing;
pub use self::clock::{Now, Timer};
pub use self::failure::{RequestError, RequestFault};
pub use self::interest::Interest;
pub use self::member_view::{Contact, MemberView, Reachability};
pub use self::parting::{Aftermath, Approach, Parting, RemovalDue};
pub use self::settings::{Controllers, EventLevel, InvalidControllers, Settings};
pub use self::summary::{BindingSummary, BindingTag, Orders, WorkSummary};
pub use self::surroundings::{MemberFacts, Surroundings};
pub(crate) use self::usage::usage_in;
use crate::claim::marker::{ScaleTarget, Scaler};
use crate::interpret::rules::{Operation, Rules};
use crate::interpret::template::Template;
use crate::object::manifest::Identity;
use crate::object::meta;
use crate::render::Renderer;
use crate::render::overrides::{self, Reach};
use crate::rollout::StoredRevision;

/// Objects with their keys, in the order of those.
pub type Keyed<T> = Vec<(ObjectKey, Arc<T>)>;

/// Every answer comes from memory: none blocks, and none changes anything. An object that cannot be
/// decoded, or whose kind has not been listed yet, is [`Lookup::Unknown`].
pub trait Facts: Sync {
    fn settings(&self) -> &Settings;

    /// The rules in force for an object's kind.
    /// For a manifest or a copy. A template comes with its own.
    fn rules(&self, object: &Value) -> Rules;

    /// Sorted by name.
    fn clusters(&self) -> Vec<Arc<Cluster>>;

    fn cluster_count(&self) -> usize;

    fn member(&self, cluster: &str) -> MemberView;

    /// Whether every template of the kind is known.
    fn is_listed(&self, kind: &KindName) -> bool;

    fn has_template(&self, kind: &KindName, key: &ObjectKey) -> Lookup<()>;

    fn template(&self, kind: &KindName, key: &ObjectKey) -> Option<Template>;

    /// Every template whose binding would have this key. A binding's name holds no API group.
    fn templates_named_by(&self, binding: &ObjectKey) -> Vec<Template>;

    /// The autoscalers whose target would have this binding.
    fn autoscalers_of(&self, binding: &ObjectKey) -> Vec<Autoscaler>;

    /// The FederatedHPAs whose target has this namespace and name, whatever its kind.
    fn fleet_autoscalers_of(&self, target: &ObjectKey) -> Vec<Arc<FederatedHpa>>;

    fn policy(&self, key: &ObjectKey) -> Lookup<Arc<Policy>>;

    /// The policies that may select an object, going by its kind, namespace and name. One that
    /// cannot be decoded is there with as much as could be read.
    fn policies_near(&self, object: Identity) -> Vec<Arc<Policy>>;

    /// The override policies of a namespace and then the cluster-scoped ones, each in the order of
    /// their names. Given `reaches`, only those that have one of them.
    fn overrides_in(&self, namespace: &str, reaches: Option<&dyn Fn() -> Vec<Reach>>) -> Overrides;

    /// Every override policy that may bear on these objects of one namespace, and few others.
    fn overrides(&self, objects: &[&Template]) -> Overrides {
        let namespace = objects.first().map_or("", |it| it.identity().namespace);
        let reaches = || objects.iter().flat_map(|it| Reach::of_object(&it.subject())).collect();
        let near = self.overrides_in(namespace, Some(&reaches));
        // A script that sets the size runs before the overrides, and may change anything.
        let is_disguised = near.readable.iter().any(|it| overrides::may_disguise(it))
            || objects.iter().any(|it| it.rules().source(Operation::ReviseReplica).is_some());
        if is_disguised { self.overrides_in(namespace, None) } else { near }
    }

    fn has_override(&self, key: &ObjectKey) -> bool;

    fn binding(&self, key: &ObjectKey) -> Lookup<Binding>;

    fn binding_summary(&self, key: &ObjectKey) -> Option<Arc<BindingSummary>>;

    /// Unlike [`Self::binding_summary`], this counts one that cannot be decoded.
    fn may_have_binding(&self, key: &ObjectKey) -> bool {
        self.binding_summary(key).is_some() || self.binding(key).is_unknown()
    }

    fn binding_keys(&self) -> Vec<ObjectKey>;

    fn bindings_in(&self, namespace: &str) -> Keyed<BindingSummary>;

    fn bindings_tagged(&self, tag: &BindingTag) -> Keyed<BindingSummary>;

    fn has_binding_tagged(&self, tag: &BindingTag) -> bool;

    fn work(&self, key: &ObjectKey) -> Lookup<Work>;

    fn work_summary(&self, key: &ObjectKey) -> Lookup<Arc<WorkSummary>>;

    fn work_summaries_of(&self, binding: &ObjectKey) -> Keyed<WorkSummary>;

    fn works_of(&self, binding: &ObjectKey) -> Result<Vec<Work>, RequestError>;

    /// The first of a cluster's Works that `is_wanted`. That runs while the cache of Works is
    /// locked, so it must not ask about Works.
    fn find_work(
        &self,
        cluster: &str,
        is_wanted: &mut dyn FnMut(&ObjectKey, &WorkSummary) -> bool,
    ) -> Option<(ObjectKey, Arc<WorkSummary>)>;

    fn rebalancer(&self, name: &str) -> Lookup<Arc<WorkloadRebalancer>>;

    fn rebalance_policy(&self, name: &str) -> Lookup<Arc<RebalancePolicy>>;

    fn rollout_policy(&self, name: &str) -> Lookup<Arc<RolloutPolicy>>;

    /// One that cannot be decoded is there in its last readable version, if it had one.
    fn quotas(&self, namespace: &str) -> Vec<Arc<FederatedQuota>>;

    /// The stored revisions of the workload that has, or had, this binding.
    fn revisions_of(&self, binding: &ObjectKey) -> Vec<Arc<StoredRevision>>;

    /// The metadata of a Secret that holds a Work's content.
    fn content_secret(&self, key: &ObjectKey) -> Option<ObjectMeta>;
}

/// A HorizontalPodAutoscaler or a ScaledObject on the hub.
pub struct Autoscaler {
    pub scaler: Scaler,
    pub key: ObjectKey,
    pub target: ScaleTarget,
    pub is_claimed: bool,
}

#[derive(Default)]
pub struct Overrides {
    pub readable: Vec<Arc<OverridePolicy>>,
    /// Of these, only the metadata and perhaps the selectors could be decoded.
    pub unreadable: Vec<Arc<OverridePolicy>>,
}

impl Overrides {
    pub fn renderer<'a>(&'a self, template: &'a Template) -> Renderer<'a> {
        let readable: Vec<_> = self.readable.iter().map(AsRef::as_ref).collect();
        Renderer::new(template, &readable).doubting(self.unreadable_for(template))
    }

    /// The name of one that selects the template, and cannot be decoded.
    pub fn unreadable_for(&self, template: &Template) -> Option<&str> {
        let selecting =
            self.unreadable.iter().find(|it| overrides::selects(it, &template.subject()));
        selecting.map(|it| meta::name(&it.metadata))
    }
}

/// Those of `clusters` of which `test` holds.
pub fn clusters_where<'a>(
    facts: &dyn Facts,
    clusters: impl IntoIterator<Item = &'a String>,
    test: fn(&MemberView) -> bool,
) -> BTreeSet<String> {
    clusters.into_iter().filter(|name| test(&facts.member(name))).cloned().collect()
}
