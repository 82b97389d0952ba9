//! Users' objects on the hub. A kind is watched only while something needs it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{ObjectMeta, names};
use evenkeel_core::claim::marker::ScaleTarget;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::{manifest, meta};
use evenkeel_runtime::{
    Cached, Change, Error, Lookup, Next, ObjectKey, Packed, Packer, RawObject, Remote, Store,
    WatchFilter,
};
use futures::future::join_all;
use parking_lot::RwLock;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::ripples::Ripple;
use super::{BindingTag, Customizations, Hub, KindName, MetadataOnly, PolicyTag, claimant};
use crate::refusals::redact;

/// How often to ask again for a kind that a policy names and the hub does not serve.
const REDISCOVER_AFTER: Duration = Duration::from_secs(5);
const CATCH_UP_WITHIN: Duration = Duration::from_secs(30);

pub(crate) struct StoredTemplate {
    packed: Packed<Value>,
    /// A Service's, which tell its user's node ports from those that the hub drew.
    managed_fields: Option<Box<str>>,
    generation: Option<i64>,
    pub(crate) claimant: Option<ObjectKey>,
    /// For an autoscaler, the key that its target's binding has or would have.
    pub(super) scales: Option<Box<(ScaleTarget, ObjectKey)>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TemplateTag {
    ClaimedBy(ObjectKey),
    /// The object's name as binding names spell it, if that differs.
    Spelled(ObjectKey),
    Scales(ObjectKey),
}

impl Cached for StoredTemplate {
    type Tag = TemplateTag;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        static PACKER: Packer = Packer::new();
        #[derive(Default, Deserialize)]
        struct Object {
            spec: Spec,
        }
        /// An item of a list does not say its kind, but only one has each of these.
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            scale_target_ref: Option<ScaleTarget>,
            ip_families: Option<IgnoredAny>,
        }
        let MetadataOnly { metadata } = object.decode()?;
        let Object { spec } = object.decode().unwrap_or_default();
        let managed_fields = spec.ip_families.and(object.managed_fields()).map(Into::into);
        let scales = spec.scale_target_ref.map(|target| {
            let binding = names::binding(&target.kind, &target.name);
            Box::new((target, ObjectKey::new(meta::namespace(&metadata), &binding)))
        });
        // A deletion that waits for a member must not keep its policy from being deleted.
        let claimant = claimant(&metadata).filter(|_| !meta::awaits_dependents(&metadata));
        let generation = metadata.generation;
        Ok(Self { packed: PACKER.pack(object), managed_fields, generation, claimant, scales })
    }

    fn tags(&self, key: &ObjectKey) -> Vec<TemplateTag> {
        let spellings = names::spellings(&key.name).filter(|spelled| *spelled != key.name);
        let spelled = spellings.map(|it| TemplateTag::Spelled(ObjectKey::new(&key.namespace, &it)));
        let tags = [
            self.claimant.clone().map(TemplateTag::ClaimedBy),
            self.scales.as_ref().map(|scales| TemplateTag::Scales(scales.1.clone())),
        ];
        tags.into_iter().flatten().chain(spelled).collect()
    }
}

impl StoredTemplate {
    /// Any change to a kind without generations counts. Our own claim, which may raise one, does not.
    pub(super) fn is_edited_in(&self, newer: &Self) -> bool {
        self.claimant == newer.claimant
            && (self.generation.is_none() || self.generation != newer.generation)
    }
}

type Watched = Arc<Store<StoredTemplate>>;

pub(crate) struct Templates {
    stores: RwLock<BTreeMap<KindName, Watched>>,
    pub(super) customizations: Customizations,
}

/// A template, and the way to write to it.
pub(crate) struct Located {
    pub(crate) template: Template,
    store: Watched,
}

impl Located {
    pub(crate) async fn set_metadata(&mut self, new: &ObjectMeta) -> Result<(), Error> {
        if *new == self.template.meta {
            return Ok(());
        }
        self.update(json!({"metadata": self.template.meta}), json!({"metadata": new})).await
    }

    pub(crate) async fn set_replicas(&mut self, replicas: i32) -> Result<(), Error> {
        self.update(json!({}), json!({"spec": {"replicas": replicas}})).await
    }

    pub(crate) async fn set_status(&mut self, new: Value) -> Result<(), Error> {
        let old = self.template.object.get("status").unwrap_or(&Value::Null);
        let reply = self.store.update_status(&self.template.meta, (old, &new)).await?;
        self.follow(reply)
    }

    async fn update(&mut self, old: Value, new: Value) -> Result<(), Error> {
        let reply = self.store.update(&self.template.meta, (&old, &new)).await;
        self.follow(reply.map_err(|error| redact(error, &[&self.template.object]))?)
    }

    fn follow(&mut self, reply: Option<RawObject>) -> Result<(), Error> {
        if let Some(reply) = reply {
            let template = Template::with_rules(self.template.rules().clone(), reply.decode()?)?;
            self.template = template.written_by(reply.managed_fields());
        }
        Ok(())
    }
}

impl Templates {
    pub(super) fn new(customizations: Customizations) -> Self {
        Self { stores: RwLock::default(), customizations }
    }

    /// A kind that can no longer be listed must not hold up all the others.
    pub(super) async fn catch_up(&self, moment: Instant) {
        let listed = self.kinds().into_iter().filter_map(|kind| self.store(&kind));
        let listed: Vec<_> = listed.filter(|store| store.is_synced()).collect();
        let each = listed.iter().map(|store| timeout(CATCH_UP_WITHIN, store.catch_up(moment)));
        tokio::join!(self.customizations.catch_up(moment), join_all(each));
    }

    pub(super) fn kinds(&self) -> Vec<KindName> {
        self.stores.read().keys().cloned().collect()
    }

    fn locate(&self, store: &Watched, stored: &StoredTemplate) -> Result<Located, Error> {
        let (mut object, kind) = (stored.packed.unpack()?, &store.remote().kind().resource);
        manifest::set_kind(&mut object, &kind.api_version, &kind.kind);
        let template = Template::with_rules(self.customizations.rules(&object), object)?;
        let template = template.written_by(stored.managed_fields.as_deref());
        Ok(Located { template, store: store.clone() })
    }

    pub(crate) fn namespaces() -> KindName {
        KindName::new("v1", "Namespace")
    }

    pub(crate) fn services() -> KindName {
        KindName::new("v1", "Service")
    }

    pub(crate) fn budgets() -> KindName {
        KindName::new("policy/v1", "PodDisruptionBudget")
    }

    pub(crate) fn autoscalers() -> KindName {
        KindName::new("autoscaling/v2", "HorizontalPodAutoscaler")
    }

    pub(crate) fn store(&self, kind: &KindName) -> Option<Watched> {
        self.stores.read().get(kind).cloned()
    }

    pub(crate) fn get(&self, kind: &KindName, key: &ObjectKey) -> Result<Option<Located>, Error> {
        let Some(store) = self.store(kind) else { return Ok(None) };
        store.get(key).found().map(|stored| self.locate(&store, &stored)).transpose()
    }

    /// Every object whose binding would have this key. A binding's name holds no API group.
    pub(crate) fn named_by(&self, binding: &ObjectKey) -> Result<Vec<Located>, Error> {
        let mut located = Vec::new();
        let stores: Vec<_> = self
            .stores
            .read()
            .iter()
            .filter_map(|(kind, store)| {
                let name = binding
                    .name
                    .strip_suffix(kind.kind.to_ascii_lowercase().as_str())?
                    .strip_suffix('-')?;
                Some((store.clone(), ObjectKey::new(&binding.namespace, name)))
            })
            .collect();
        for (store, key) in stores {
            let respelled = store.tagged(&TemplateTag::Spelled(key.clone())).into_iter();
            for stored in store.get(&key).found().into_iter().chain(respelled.map(|(_, it)| it)) {
                located.push(self.locate(&store, &stored)?);
            }
        }
        located.retain(|Located { template, .. }| {
            let object = template.identity();
            names::binding(object.kind, object.name) == binding.name
        });
        Ok(located)
    }

    /// The objects that a selector's namespace and name, either of which may be empty, leave.
    pub(crate) fn selected(
        &self,
        kind: &KindName,
        by: &ObjectKey,
    ) -> Vec<(ObjectKey, Arc<StoredTemplate>)> {
        let Some(store) = self.store(kind) else { return Vec::new() };
        let mut found = match (by.namespace.as_str(), by.name.as_str()) {
            ("", _) => store.all(),
            (namespace, "") => store.in_namespace(namespace),
            _ => store.get(by).found().map(|stored| (by.clone(), stored)).into_iter().collect(),
        };
        found.retain(|(key, _)| by.name.is_empty() || by.name == key.name);
        found
    }

    /// The binding keys of the templates that a policy claims.
    pub(crate) fn claimed_by(&self, policy: &ObjectKey) -> Vec<ObjectKey> {
        let tag = TemplateTag::ClaimedBy(policy.clone());
        let stores = self.stores.read();
        let claimed = stores.iter().flat_map(|(kind, store)| {
            store.tagged(&tag).into_iter().map(|(key, _)| binding_key(&kind.kind, &key))
        });
        claimed.collect()
    }
}

impl Hub {
    /// Whether an autoscaler that reaches the members targets this template.
    pub(crate) fn is_autoscaled(&self, template: &Template, binding: &ObjectKey) -> Lookup<()> {
        let kind = Templates::autoscalers();
        let Some(store) = self.templates.store(&kind).filter(|store| store.is_synced()) else {
            return Lookup::Unknown;
        };
        let identity = template.identity();
        let is_target = |target: &ScaleTarget| {
            manifest::group(&target.api_version) == manifest::group(identity.api_version)
                && (target.kind.as_str(), target.name.as_str()) == (identity.kind, identity.name)
        };
        let found =
            store.tagged(&TemplateTag::Scales(binding.clone())).iter().any(|(key, scaler)| {
                // One that has lost its policy keeps its copies.
                let is_bound =
                    || self.bindings.get(&binding_key(&kind.kind, key)).found().is_some();
                scaler.scales.as_ref().is_some_and(|scales| is_target(&scales.0))
                    && (scaler.claimant.is_some() || is_bound())
            });
        if found { Lookup::Found(()) } else { Lookup::Absent }
    }

    /// The kinds that controllers need whatever the policies say.
    pub(crate) fn standing_kinds(&self) -> Vec<KindName> {
        let controllers = self.options.controllers;
        let marked = ["Deployment", "StatefulSet"].map(|kind| KindName::new("apps/v1", kind));
        let marker =
            marked.into_iter().chain([Templates::autoscalers()]).filter(|_| controllers.marker);
        marker.chain(controllers.namespace.then(Templates::namespaces)).collect()
    }
}

pub(crate) fn binding_key(kind: &str, template: &ObjectKey) -> ObjectKey {
    ObjectKey::new(&template.namespace, &names::binding(kind, &template.name))
}

/// Starts or ends the watch on one kind.
pub(crate) async fn watch_if_wanted(hub: Arc<Hub>, kind: KindName) -> Result<Next, Error> {
    let is_selected = hub.policies.has_tag(&PolicyTag::Kind(kind.clone()))
        && !hub.options.exclusions.has_kind(&kind.api_version, &kind.kind);
    let is_wanted = is_selected
        || hub.bindings.has_tag(&BindingTag::Kind(kind.clone()))
        || hub.standing_kinds().contains(&kind);
    if !is_wanted {
        hub.templates.stores.write().remove(&kind);
    } else if hub.templates.store(&kind).is_none() {
        let served = match hub.client.discover(&kind.api_version, &kind.kind).await {
            Ok(Some(served)) => served,
            Ok(None) => return Ok(Next::After(REDISCOVER_AFTER)),
            Err(Error::InvalidName(_)) => return Ok(Next::OnChange),
            Err(error) => return Err(error),
        };
        let (queues, watched) = (hub.queues.clone(), kind.clone());
        let listener = move |change: Change<StoredTemplate>| match change {
            Change::Object { key, old, new } => queues.on_template(&watched, key, [old, new]),
            Change::Synced => queues.ripple(Ripple::KindSynced(watched.clone())),
        };
        let remote = Remote::new(hub.client.clone(), served);
        // The lock makes the first passes wait until the store can be found.
        let mut stores = hub.templates.stores.write();
        stores.insert(kind, Arc::new(Store::watch(remote, WatchFilter::default(), listener)));
    }
    Ok(Next::OnChange)
}
