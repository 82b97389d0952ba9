//! The index's answers to core's questions.

use std::sync::Arc;

use evenkeel_api::{
    Binding, Cluster, FederatedHpa, FederatedQuota, KindName, Lookup, ObjectKey, ObjectMeta,
    Policy, RebalancePolicy, RolloutPolicy, Work, WorkloadRebalancer, names,
};
use evenkeel_core::claim::marker::Scaler;
use evenkeel_core::facts::{
    Autoscaler, BindingSummary, BindingTag, Facts, Keyed, MemberView, Overrides, RequestError,
    Settings, WorkSummary,
};
use evenkeel_core::interpret::rules::Rules;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::render::overrides::Reach;
use evenkeel_core::rollout::StoredRevision;
use evenkeel_runtime::Packed;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::templates::TemplateTag;
use super::{Index, PolicyTag};

impl Facts for Index {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn rules(&self, object: &Value) -> Rules {
        self.stores.rulebook.for_copy(object)
    }

    fn clusters(&self) -> Vec<Arc<Cluster>> {
        self.stores.clusters.all().into_iter().map(|(_, stored)| stored.0.clone()).collect()
    }

    fn cluster_count(&self) -> usize {
        self.stores.clusters.count()
    }

    fn member(&self, cluster: &str) -> MemberView {
        let key = ObjectKey::cluster_scoped(cluster);
        let (stored, is_leaving) = match self.stores.clusters.get(&key) {
            Lookup::Found(stored) => {
                (Some(stored.clone()), meta::is_terminating(&stored.0.metadata))
            }
            Lookup::Absent => (None, true),
            Lookup::Unknown => (self.stores.clusters.listed(&key), false),
        };
        MemberView {
            cluster: stored.map(|it| it.0.clone()),
            is_leaving,
            contact: self.stores.links.contact(cluster),
        }
    }

    fn is_listed(&self, kind: &KindName) -> bool {
        self.templates().store(kind).is_some_and(|store| store.is_synced())
    }

    fn has_template(&self, kind: &KindName, key: &ObjectKey) -> Lookup<()> {
        self.templates().store(kind).map_or(Lookup::Unknown, |store| store.get(key).map(drop))
    }

    fn template(&self, kind: &KindName, key: &ObjectKey) -> Option<Template> {
        self.templates()
            .store(kind)?
            .get(key)
            .found()?
            .unpack(kind, |it| self.stores.template_rules(it))
    }

    fn templates_named_by(&self, binding: &ObjectKey) -> Vec<Template> {
        let named = self.templates().named_by(binding).into_iter();
        named
            .filter_map(|(kind, stored)| stored.unpack(&kind, |it| self.stores.template_rules(it)))
            .collect()
    }

    fn autoscalers_of(&self, binding: &ObjectKey) -> Vec<Autoscaler> {
        let of_kind = |scaler: Scaler| {
            let store = self.templates().store(&scaler.kind());
            let tagged = store.map(|it| it.tagged(&TemplateTag::Scales(binding.clone())));
            tagged.into_iter().flatten().filter_map(move |(key, stored)| {
                let target = stored.scales.as_ref()?.0.clone();
                Some(Autoscaler { scaler, key, target, is_claimed: stored.claimant.is_some() })
            })
        };
        Scaler::ALL.into_iter().flat_map(of_kind).collect()
    }

    fn fleet_autoscalers_of(&self, target: &ObjectKey) -> Vec<Arc<FederatedHpa>> {
        self.autoscalers().tagged(target).into_iter().map(|(_, it)| it.0.clone()).collect()
    }

    fn policy(&self, key: &ObjectKey) -> Lookup<Arc<Policy>> {
        match self.policies().get(key) {
            // Of a policy that is being deleted, nothing but that fact matters.
            Lookup::Unknown => match self.policies().listed(key) {
                Some(outline) if meta::is_terminating(&outline.policy.metadata) => {
                    Lookup::Found(outline.policy.clone())
                }
                _ => Lookup::Unknown,
            },
            known => known.map(|stored| stored.policy.clone()),
        }
    }

    fn policies_near(&self, object: Identity) -> Vec<Arc<Policy>> {
        let kind = KindName::new(object.api_version, object.kind);
        let keys = [object.namespace, ""]
            .into_iter()
            .flat_map(|scope| [object.name, ""].map(|name| ObjectKey::new(scope, name)));
        let near =
            keys.flat_map(|key| self.policies().tagged(&PolicyTag::Selects(kind.clone(), key)));
        near.map(|(_, stored)| stored.policy.clone()).collect()
    }

    fn overrides_in(&self, namespace: &str, reaches: Option<&dyn Fn() -> Vec<Reach>>) -> Overrides {
        let (all, mut overrides) = (self.override_policies(), Overrides::default());
        let mut found = match reaches {
            _ if all.count() == 0 => return overrides,
            Some(reaches) => reaches().iter().flat_map(|reach| all.tagged(reach)).collect(),
            None => all.reaching(namespace),
        };
        found.sort_by(|(one, _), (other, _)| {
            (one.namespace.is_empty(), one).cmp(&(other.namespace.is_empty(), other))
        });
        found.dedup_by(|(one, _), (other, _)| one == other);
        for (_, stored) in found {
            let list =
                if stored.is_outline { &mut overrides.unreadable } else { &mut overrides.readable };
            list.push(stored.policy.clone());
        }
        overrides
    }

    fn has_override(&self, key: &ObjectKey) -> bool {
        self.stores.overrides.get(key).found().is_some()
    }

    fn binding(&self, key: &ObjectKey) -> Lookup<Binding> {
        unpacked(self.bindings().get(key), |stored| &stored.packed)
    }

    fn binding_summary(&self, key: &ObjectKey) -> Option<Arc<BindingSummary>> {
        Some(self.bindings().get(key).found()?.summary.clone())
    }

    fn binding_keys(&self) -> Vec<ObjectKey> {
        self.bindings().all().into_iter().map(|(key, _)| key).collect()
    }

    fn bindings_in(&self, namespace: &str) -> Keyed<BindingSummary> {
        let all = self.bindings().in_namespace(namespace).into_iter();
        all.map(|(key, stored)| (key, stored.summary.clone())).collect()
    }

    fn bindings_tagged(&self, tag: &BindingTag) -> Keyed<BindingSummary> {
        self.bindings()
            .tagged(tag)
            .into_iter()
            .map(|(key, stored)| (key, stored.summary.clone()))
            .collect()
    }

    fn has_binding_tagged(&self, tag: &BindingTag) -> bool {
        self.bindings().has_tag(tag)
    }

    fn work(&self, key: &ObjectKey) -> Lookup<Work> {
        unpacked(self.works().get(key), |stored| &stored.packed)
    }

    fn work_summary(&self, key: &ObjectKey) -> Lookup<Arc<WorkSummary>> {
        self.works().get(key).map(|stored| stored.summary.clone())
    }

    fn work_summaries_of(&self, binding: &ObjectKey) -> Keyed<WorkSummary> {
        self.works()
            .tagged(binding)
            .into_iter()
            .map(|(key, stored)| (key, stored.summary.clone()))
            .collect()
    }

    fn works_of(&self, binding: &ObjectKey) -> Result<Vec<Work>, RequestError> {
        let works = self.works().tagged(binding).into_iter().map(|(key, stored)| {
            stored
                .packed
                .unpack()
                .map_err(|_| RequestError::unreadable(format_args!("the Work {key}")))
        });
        works.collect()
    }

    fn find_work(
        &self,
        cluster: &str,
        is_wanted: &mut dyn FnMut(&ObjectKey, &WorkSummary) -> bool,
    ) -> Option<(ObjectKey, Arc<WorkSummary>)> {
        let namespace = names::execution_namespace(cluster);
        let (key, stored) =
            self.works().find_in_namespace(&namespace, |key, it| is_wanted(key, &it.summary))?;
        Some((key, stored.summary.clone()))
    }

    fn rebalancer(&self, name: &str) -> Lookup<Arc<WorkloadRebalancer>> {
        self.rebalancers().get(&ObjectKey::cluster_scoped(name)).map(|stored| stored.0.clone())
    }

    fn rebalance_policy(&self, name: &str) -> Lookup<Arc<RebalancePolicy>> {
        self.rebalance_policies().get(&ObjectKey::cluster_scoped(name)).map(|it| it.0.clone())
    }

    fn rollout_policy(&self, name: &str) -> Lookup<Arc<RolloutPolicy>> {
        self.stores.rollout_policies.get(&ObjectKey::cluster_scoped(name)).map(|it| it.0.clone())
    }

    fn quotas(&self, namespace: &str) -> Vec<Arc<FederatedQuota>> {
        self.quota_objects()
            .in_namespace(namespace)
            .into_iter()
            .map(|(_, it)| it.0.clone())
            .collect()
    }

    fn revisions_of(&self, binding: &ObjectKey) -> Vec<Arc<StoredRevision>> {
        self.revisions().tagged(binding).into_iter().map(|(_, it)| it.0.clone()).collect()
    }

    fn content_secret(&self, key: &ObjectKey) -> Option<ObjectMeta> {
        Some(self.content_secrets().get(key).found()?.metadata.clone())
    }
}

fn unpacked<S, T: DeserializeOwned>(
    stored: Lookup<Arc<S>>,
    packed: fn(&S) -> &Packed<T>,
) -> Lookup<T> {
    match stored {
        Lookup::Found(stored) => packed(&stored).unpack().map_or(Lookup::Unknown, Lookup::Found),
        Lookup::Absent => Lookup::Absent,
        Lookup::Unknown => Lookup::Unknown,
    }
}
