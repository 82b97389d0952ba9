//! A hub in memory. It keeps versions, generations and finalizers as an API server does, and
//! nothing else: what depends on a server's behaviour is tested on real ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use evenkeel_api::{
    Binding, Cluster, FederatedHpa, FederatedQuota, KindName, Lookup, ObjectKey, ObjectMeta,
    OverridePolicy, Policy, RebalancePolicy, RolloutPolicy, Time, Work, WorkloadRebalancer, names,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::facts::{
    Autoscaler, BindingSummary, BindingTag, Contact, Facts, Keyed, MemberView, Overrides,
    Reachability, RequestError, RequestFault, Settings, WorkSummary,
};
use crate::interpret::rules::Rules;
use crate::interpret::template::Template;
use crate::object::manifest::Identity;
use crate::object::meta;
use crate::pass::{HubRead, TemplateChange, Write, Written};
use crate::render::overrides::Reach;
use crate::rollout::StoredRevision;
use crate::testing::typed;

pub(super) struct MemoryHub {
    pub(super) settings: Settings,
    pub(super) clusters: BTreeMap<String, Cluster>,
    pub(super) unreachable: BTreeSet<String>,
    /// By the key of the binding.
    pub(super) templates: BTreeMap<ObjectKey, Template>,
    pub(super) policy: Option<Policy>,
    pub(super) overrides: Vec<OverridePolicy>,
    pub(super) bindings: BTreeMap<ObjectKey, Binding>,
    pub(super) works: BTreeMap<ObjectKey, Work>,
    pub(super) rebalancer: Option<WorkloadRebalancer>,
    pub(super) rollout_policy: Option<RolloutPolicy>,
    pub(super) quota: Option<FederatedQuota>,
    pub(super) autoscaler: Option<FederatedHpa>,
    pub(super) revisions: BTreeMap<String, Arc<StoredRevision>>,
    /// The names of the policies, bindings and Clusters that cannot be decoded.
    pub(super) unreadable: BTreeSet<&'static str>,
    /// As a webhook would. Their statuses can still be written.
    pub(super) refuses_bindings: bool,
    /// How often a binding's summary has been asked for.
    pub(super) summaries_read: AtomicUsize,
    version: u64,
}

impl MemoryHub {
    pub(super) fn new(settings: Settings, clusters: BTreeMap<String, Cluster>) -> Self {
        let (unreachable, templates, policy, overrides, bindings, works, rebalancer, unreadable) =
            Default::default();
        Self {
            settings,
            clusters,
            unreachable,
            templates,
            policy,
            overrides,
            bindings,
            works,
            rebalancer,
            unreadable,
            rollout_policy: None,
            quota: None,
            autoscaler: None,
            revisions: BTreeMap::new(),
            refuses_bindings: false,
            summaries_read: 0.into(),
            version: 1,
        }
    }

    pub(super) fn write(&mut self, write: Write, now: Timestamp) -> Result<Written, RequestError> {
        match write {
            Write::Template { kind, stored, change } => {
                let key = ObjectKey::of(&stored).binding(&kind.kind);
                guard(self.templates.get(&key).map(|it| &it.meta), Some(&stored))?;
                let mut object = self.templates[&key].object.clone();
                match change {
                    TemplateChange::Metadata(new) => object["metadata"] = json!(new),
                    TemplateChange::Spec { new, .. } => object["spec"] = new,
                    TemplateChange::Status { new, .. } => object["status"] = new,
                }
                return Ok(Written::Template(self.put_template(object).into()));
            }
            Write::Binding { .. } if self.refuses_bindings => {
                return Err(RequestError {
                    fault: RequestFault::Refused,
                    message: "denied".into(),
                });
            }
            Write::Binding { old, new } => {
                let key = ObjectKey::of(&new.metadata);
                guard(
                    self.bindings.get(&key).map(|it| &it.metadata),
                    old.as_ref().map(|it| &it.metadata),
                )?;
                let mut new = Binding {
                    status: old.as_ref().map(|it| it.status.clone()).unwrap_or_default(),
                    ..*new
                };
                self.stamp(&mut new.metadata, old.is_none_or(|old| old.spec != new.spec));
                self.bindings.insert(key, new.clone());
                return Ok(Written::Binding(new.into()));
            }
            Write::BindingStatus { old, new } => {
                self.edit_binding(&old.metadata, |it| it.status = *new)?
            }
            Write::DeleteBinding(stored) => {
                self.edit_binding(&stored, |it| it.metadata.deletion_timestamp = Some(Time(now)))?;
            }
            Write::ReleaseBinding(stored) => {
                self.edit_binding(&stored, |_| {})?;
                self.bindings.remove(&ObjectKey::of(&stored));
            }
            Write::Work { old, new } => self.put_work(old.as_deref(), *new)?,
            Write::RetireWork { old, mut new, deletes } => {
                new.metadata.deletion_timestamp =
                    new.metadata.deletion_timestamp.or(deletes.then_some(Time(now)));
                self.put_work(Some(&old), *new)?;
            }
            Write::ReleaseWork(stored) => drop(self.works.remove(&ObjectKey::of(&stored))),
            Write::Revision(secret) => {
                let new = StoredRevision::of_secret(&secret).unwrap();
                let name = meta::name(&new.metadata).to_owned();
                guard(self.revisions.get(&name).map(|it| &it.metadata), None)?;
                self.revisions.insert(name, new.into());
            }
            Write::DeleteRevision(stored) => drop(self.revisions.remove(meta::name(&stored))),
        }
        Ok(Written::Nothing)
    }

    pub(super) fn read(&self, HubRead { kind, key }: &HubRead) -> Option<String> {
        let object = match kind.kind.as_str() {
            "Namespace" => json!({"metadata": {"name": key.name}}),
            "PropagationPolicy" => json!(self.policy.as_ref()?),
            kind => self.templates.get(&key.binding(kind))?.object.clone(),
        };
        Some(object.to_string())
    }

    pub(super) fn put_template(&mut self, mut object: Value) -> Template {
        let identity = Identity::of(&object);
        let key = ObjectKey::new(identity.namespace, identity.name).binding(identity.kind);
        let mut metadata = typed(object["metadata"].take());
        self.stamp(
            &mut metadata,
            self.templates.get(&key).is_none_or(|old| old.object["spec"] != object["spec"]),
        );
        object["metadata"] = json!(metadata);
        let template = Template::new(object).unwrap();
        self.templates.insert(key, template.clone());
        template
    }

    pub(super) fn put_work(
        &mut self,
        old: Option<&Work>,
        mut new: Work,
    ) -> Result<(), RequestError> {
        let key = ObjectKey::of(&new.metadata);
        guard(self.works.get(&key).map(|it| &it.metadata), old.map(|it| &it.metadata))?;
        self.stamp(&mut new.metadata, old.is_none_or(|old| old.spec != new.spec));
        self.works.insert(key, new);
        Ok(())
    }

    fn edit_binding(
        &mut self,
        stored: &ObjectMeta,
        edit: impl FnOnce(&mut Binding),
    ) -> Result<(), RequestError> {
        let key = ObjectKey::of(stored);
        guard(self.bindings.get(&key).map(|it| &it.metadata), Some(stored))?;
        let mut binding = self.bindings[&key].clone();
        edit(&mut binding);
        self.stamp(&mut binding.metadata, false);
        self.bindings.insert(key, binding);
        Ok(())
    }

    fn stamp(&mut self, object: &mut ObjectMeta, is_new_spec: bool) {
        self.version += 1;
        object.resource_version = Some(self.version.to_string());
        *object.generation.get_or_insert(0) += i64::from(is_new_spec);
    }

    fn is_readable(&self, object: &ObjectMeta) -> bool {
        !self.unreadable.contains(meta::name(object))
    }
}

fn guard(stored: Option<&ObjectMeta>, expected: Option<&ObjectMeta>) -> Result<(), RequestError> {
    let [stored, expected] = [stored, expected].map(|object| object.map(|it| &it.resource_version));
    if stored == expected {
        Ok(())
    } else {
        Err(RequestError { fault: RequestFault::Conflict, message: "conflict".into() })
    }
}

fn found<T>(object: Option<T>) -> Lookup<T> {
    object.map_or(Lookup::Absent, Lookup::Found)
}

fn summary(work: &Work) -> Arc<WorkSummary> {
    Arc::new(WorkSummary::of(&work.metadata, &[Identity::of(&work.spec.workload.manifests[0])]))
}

impl Facts for MemoryHub {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn rules(&self, object: &Value) -> Rules {
        Rules::of(object)
    }

    fn clusters(&self) -> Vec<Arc<Cluster>> {
        self.clusters
            .values()
            .filter(|it| self.is_readable(&it.metadata))
            .cloned()
            .map(Arc::new)
            .collect()
    }

    fn cluster_count(&self) -> usize {
        self.clusters().len()
    }

    fn member(&self, name: &str) -> MemberView {
        let is_failing = self.unreachable.contains(name);
        MemberView {
            cluster: self
                .clusters
                .get(name)
                .filter(|it| self.is_readable(&it.metadata))
                .cloned()
                .map(Arc::new),
            is_leaving: !self.clusters.contains_key(name),
            contact: Contact {
                reachability: Reachability::of(!is_failing),
                is_failing,
                ..Contact::NONE
            },
        }
    }

    fn is_listed(&self, _: &KindName) -> bool {
        true
    }

    fn has_template(&self, kind: &KindName, key: &ObjectKey) -> Lookup<()> {
        found(self.template(kind, key).map(drop))
    }

    fn template(&self, kind: &KindName, key: &ObjectKey) -> Option<Template> {
        self.templates.get(&key.binding(&kind.kind)).cloned()
    }

    fn templates_named_by(&self, binding: &ObjectKey) -> Vec<Template> {
        Vec::from_iter(self.templates.get(binding).cloned())
    }

    fn autoscalers_of(&self, _: &ObjectKey) -> Vec<Autoscaler> {
        Vec::new()
    }

    fn fleet_autoscalers_of(&self, _: &ObjectKey) -> Vec<Arc<FederatedHpa>> {
        Vec::from_iter(self.autoscaler.clone().map(Arc::new))
    }

    fn policy(&self, key: &ObjectKey) -> Lookup<Arc<Policy>> {
        match self.policy.as_ref().filter(|it| ObjectKey::of(&it.metadata) == *key) {
            Some(policy) if !self.is_readable(&policy.metadata) => Lookup::Unknown,
            policy => found(policy.cloned().map(Arc::new)),
        }
    }

    fn policies_near(&self, _: Identity) -> Vec<Arc<Policy>> {
        self.policy
            .iter()
            .filter(|it| self.is_readable(&it.metadata))
            .cloned()
            .map(Arc::new)
            .collect()
    }

    fn overrides_in(&self, _: &str, reaches: Option<&dyn Fn() -> Vec<Reach>>) -> Overrides {
        let reaches = reaches.map(|reaches| reaches());
        let is_reached = |it: &Reach| reaches.as_ref().is_none_or(|all| all.contains(it));
        let (readable, unreadable) = self
            .overrides
            .iter()
            .filter(|it| Reach::of_policy(it).iter().any(is_reached))
            .cloned()
            .map(Arc::new)
            .partition(|it| self.is_readable(&it.metadata));
        Overrides { readable, unreadable }
    }

    fn has_override(&self, key: &ObjectKey) -> bool {
        self.overrides.iter().any(|it| ObjectKey::of(&it.metadata) == *key)
    }

    fn binding(&self, key: &ObjectKey) -> Lookup<Binding> {
        match self.bindings.get(key) {
            Some(binding) if !self.is_readable(&binding.metadata) => Lookup::Unknown,
            binding => found(binding.cloned()),
        }
    }

    fn binding_summary(&self, key: &ObjectKey) -> Option<Arc<BindingSummary>> {
        self.summaries_read.fetch_add(1, Ordering::Relaxed);
        self.binding(key).found().map(|it| Arc::new(BindingSummary::of(&it)))
    }

    fn binding_keys(&self) -> Vec<ObjectKey> {
        self.bindings.keys().cloned().collect()
    }

    fn bindings_in(&self, namespace: &str) -> Keyed<BindingSummary> {
        let keys = self.bindings.keys().filter(|key| key.namespace == namespace);
        keys.filter_map(|key| Some((key.clone(), self.binding_summary(key)?))).collect()
    }

    fn bindings_tagged(&self, tag: &BindingTag) -> Keyed<BindingSummary> {
        let all =
            self.bindings.iter().map(|(key, it)| (key.clone(), Arc::new(BindingSummary::of(it))));
        all.filter(|(key, it)| it.tags(key).contains(tag)).collect()
    }

    fn has_binding_tagged(&self, tag: &BindingTag) -> bool {
        !self.bindings_tagged(tag).is_empty()
    }

    fn work(&self, key: &ObjectKey) -> Lookup<Work> {
        found(self.works.get(key).cloned())
    }

    fn work_summary(&self, key: &ObjectKey) -> Lookup<Arc<WorkSummary>> {
        found(self.works.get(key).map(summary))
    }

    fn work_summaries_of(&self, binding: &ObjectKey) -> Keyed<WorkSummary> {
        let all = self.works.iter().map(|(key, work)| (key.clone(), summary(work)));
        all.filter(|(_, it)| it.binding.as_ref() == Some(binding)).collect()
    }

    fn works_of(&self, binding: &ObjectKey) -> Result<Vec<Work>, RequestError> {
        Ok(self.work_summaries_of(binding).iter().map(|(key, _)| self.works[key].clone()).collect())
    }

    fn find_work(
        &self,
        cluster: &str,
        is_wanted: &mut dyn FnMut(&ObjectKey, &WorkSummary) -> bool,
    ) -> Option<(ObjectKey, Arc<WorkSummary>)> {
        let works =
            self.works.iter().filter(|(key, _)| names::cluster_of(&key.namespace) == Some(cluster));
        works.map(|(key, work)| (key.clone(), summary(work))).find(|(key, it)| is_wanted(key, it))
    }

    fn rebalancer(&self, _: &str) -> Lookup<Arc<WorkloadRebalancer>> {
        found(self.rebalancer.clone().map(Arc::new))
    }

    fn rebalance_policy(&self, _: &str) -> Lookup<Arc<RebalancePolicy>> {
        Lookup::Absent
    }

    fn rollout_policy(&self, _: &str) -> Lookup<Arc<RolloutPolicy>> {
        found(self.rollout_policy.clone().map(Arc::new))
    }

    fn quotas(&self, _: &str) -> Vec<Arc<FederatedQuota>> {
        Vec::from_iter(self.quota.clone().map(Arc::new))
    }

    fn revisions_of(&self, binding: &ObjectKey) -> Vec<Arc<StoredRevision>> {
        self.revisions
            .values()
            .filter(|it| it.binding().as_ref() == Some(binding))
            .cloned()
            .collect()
    }

    fn content_secret(&self, _: &ObjectKey) -> Option<ObjectMeta> {
        None
    }
}
