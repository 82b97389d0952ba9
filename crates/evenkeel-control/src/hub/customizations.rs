//! The hub's customizations, and the rules that they make for a kind.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{Customization, Kind};
use evenkeel_core::interpret::rules::{Engine, Operation, Rules};
use evenkeel_core::object::manifest::Identity;
use evenkeel_lua::Sandbox;
use evenkeel_runtime::{Cached, Client, ObjectKey, RawObject, Store};
use serde_json::Value;

use super::ripples::Ripple;
use super::{KindName, Queues};

/// A script that has failed for an object is run again this often, and on any change.
pub(crate) const RERUN_SCRIPT_AFTER: Duration = Duration::from_secs(30);

pub(super) struct Customizations(Store<Stored>);

impl Customizations {
    pub(super) fn watch(client: &Client, queues: &Arc<Queues>) -> Self {
        let kind = Kind::ResourceInterpreterCustomization;
        Self(super::watch(client, kind, queues, on_change))
    }

    /// Until then, a customized kind would pass for one without replicas or dependencies.
    pub(super) async fn synced(&self) {
        self.0.synced().await;
    }

    pub(super) async fn catch_up(&self, moment: tokio::time::Instant) {
        self.0.catch_up(moment).await;
    }

    pub(super) fn rules(&self, object: &Value) -> Rules {
        let Identity { api_version, kind, .. } = Identity::of(object);
        let found = self.0.tagged(&KindName::new(api_version, kind)).into_iter();
        found.fold(Rules::of(object), |rules, (_, stored)| rules.with(stored.0.clone(), &Aside))
    }
}

fn on_change(queues: &Queues, _: &ObjectKey, old: Option<&Stored>, new: Option<&Stored>) {
    if old.map(|it| &it.0.spec) != new.map(|it| &it.0.spec) {
        for stored in [old, new].into_iter().flatten() {
            queues.ripple(Ripple::Customized(stored.target()));
        }
    }
}

struct Stored(Arc<Customization>);

impl Stored {
    fn target(&self) -> KindName {
        KindName::new(&self.0.spec.target.api_version, &self.0.spec.target.kind)
    }
}

impl Cached for Stored {
    type Tag = KindName;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        object.decode().map(Self)
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<KindName> {
        vec![self.target()]
    }
}

/// Lua, with the calling thread's other tasks handed to another thread while it runs.
pub(crate) struct Aside;

impl Engine for Aside {
    fn check(&self, script: &str) -> Result<(), String> {
        tokio::task::block_in_place(|| Sandbox.check(script))
    }

    fn run(
        &self,
        operation: Operation,
        script: &str,
        arguments: &[&Value],
    ) -> Result<[Value; 2], String> {
        tokio::task::block_in_place(|| Sandbox.run(operation, script, arguments))
    }
}
