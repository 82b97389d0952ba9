//! Lets each agent read the interpreter webhooks' configurations, without which it does nothing.
//!
//! `join` grants that. But an agent may be upgraded by its image alone, and keeps the role that it
//! joined with.

use std::sync::Arc;

use evenkeel_api::{Kind, ObjectKey, names};
use evenkeel_core::cluster::Link;
use evenkeel_runtime::{Error, Next, Part, Queue, Remote};
use futures::future::BoxFuture;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use serde_json::json;

use super::{Controller, Handles};
use crate::index::{Change, Observer};

pub(super) struct AgentRights {
    handles: Arc<Handles>,
    /// By the Cluster's key.
    queue: Arc<Queue<ObjectKey>>,
}

impl AgentRights {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        let queue = Queue::new("agent_role", handles.retries);
        Arc::new(Self { handles: handles.clone(), queue })
    }

    async fn reconcile(self: Arc<Self>, cluster: ObjectKey) -> Result<Next, Error> {
        let roles = Remote::cluster_scoped::<ClusterRole>(&self.handles.writer.stores.client);
        let key = ObjectKey::cluster_scoped(&names::agent(&cluster.name));
        let Some(role) = roles.read::<ClusterRole>(&key).await? else { return Ok(Next::OnChange) };
        let kind = Kind::ResourceInterpreterWebhookConfiguration;
        let needed = PolicyRule {
            api_groups: Some(vec![kind.group().into()]),
            resources: Some(vec![kind.plural()]),
            verbs: ["get", "list", "watch"].map(String::from).into(),
            ..PolicyRule::default()
        };
        let mut rules = role.rules.unwrap_or_default();
        if !rules.contains(&needed) {
            rules.push(needed);
            let guard = json!({"resourceVersion": role.metadata.resource_version});
            roles.patch(&key, Part::Main, &json!({"metadata": guard, "rules": rules})).await?;
        }
        Ok(Next::OnChange)
    }
}

impl Observer for AgentRights {
    fn notice(&self, change: &Change) {
        let index = &self.handles.index;
        let due = match change {
            Change::Cluster(it) if it.differ_in(|it| Link::of(&it.0)) => vec![it.key.clone()],
            Change::Everything => {
                index.cluster_objects().all().into_iter().map(|(key, _)| key).collect()
            }
            _ => return,
        };
        due.into_iter().filter(|it| index.has_agent(&it.name)).for_each(|it| self.queue.add(it));
    }
}

impl Controller for AgentRights {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, 1, |key| self.clone().reconcile(key)).await
        })
    }
}
