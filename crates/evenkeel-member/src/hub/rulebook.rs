//! What the hub's objects add to a kind's own rules: customizations and interpreter webhooks.

use std::sync::Arc;

use evenkeel_api::keys::annotation;
use evenkeel_api::{KindName, ObjectKey};
use evenkeel_core::interpret::rules::{Hook, Rules};
use evenkeel_core::object::manifest::Identity;
use evenkeel_interpret::{Asker, SharedSandbox, Webhooks};
use evenkeel_runtime::{Cached, RawObject, Store};
use serde_json::Value;
use tokio::time::Instant;

use super::StoredCustomization;

/// The webhooks of one configuration.
pub struct StoredHooks(Vec<Arc<Hook>>);

impl StoredHooks {
    /// Changes with the webhooks, and not with the configuration's labels.
    pub fn version(&self) -> Option<&str> {
        self.0.first().map(|it| it.version.as_str())
    }
}

impl Cached for StoredHooks {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        object.decode().map(Hook::all_of).map(Self)
    }
}

pub struct Rulebook {
    pub customizations: Store<StoredCustomization>,
    pub hooks: Store<StoredHooks>,
    pub webhooks: Arc<Webhooks>,
}

impl Rulebook {
    pub async fn catch_up(&self, moment: Option<Instant>) {
        tokio::join!(self.customizations.catch_up(moment), self.hooks.catch_up(moment));
    }

    /// For a manifest, or a member's copy of one. A webhook's answer wakes its Work.
    pub fn for_copy(&self, object: &Value) -> Rules {
        self.rules(object, || {
            let noted = |key: &str| object.pointer("/metadata/annotations")?.get(key)?.as_str();
            let [namespace, name] = [annotation::WORK_NAMESPACE, annotation::WORK_NAME]
                .map(|key| noted(key).unwrap_or_default());
            Asker::Work(ObjectKey::new(namespace, name))
        })
    }

    /// For an object on the hub. A webhook's answer wakes its binding.
    pub fn for_template(&self, object: &Value) -> Rules {
        let Identity { kind, namespace, name, .. } = Identity::of(object);
        self.rules(object, || Asker::Binding(ObjectKey::new(namespace, name).binding(kind)))
    }

    fn rules(&self, object: &Value, asker: impl FnOnce() -> Asker) -> Rules {
        let Identity { api_version, kind, .. } = Identity::of(object);
        let own = self.customizations.tagged(&KindName::new(api_version, kind)).into_iter();
        let hooks = self.hooks.all().into_iter().flat_map(|(_, stored)| stored.0.clone());
        own.fold(Rules::of(object), |rules, (_, it)| rules.with(it.0.clone(), &SharedSandbox))
            .with_hooks(object, hooks, || self.webhooks.caller(asker()))
    }
}
