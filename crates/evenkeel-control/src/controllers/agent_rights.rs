//! Lets each agent read the interpreter webhooks' configurations, without which it does nothing, and
//! raise the counts of its events.
//!
//! `join` grants that. But an agent may be upgraded by its image alone, and keeps the role that it
//! joined with.

use std::sync::Arc;

use evenkeel_api::{Kind, ObjectKey, ObjectMeta, names};
use evenkeel_core::cluster::Link;
use evenkeel_runtime::{Error, Next, Part, Queue, Remote};
use futures::future::BoxFuture;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule, Role};
use serde::Deserialize;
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
        let (hub, agent) = (&self.handles.writer.stores.client, names::agent(&cluster.name));
        let kind = Kind::ResourceInterpreterWebhookConfiguration;
        let reading = rule(kind.group(), &kind.plural(), &["get", "list", "watch"]);
        let fleet_wide = ObjectKey::cluster_scoped(&agent);
        grant(&Remote::cluster_scoped::<ClusterRole>(hub), &fleet_wide, reading).await?;
        let its_own = ObjectKey::new(&names::execution_namespace(&cluster.name), &agent);
        grant(&Remote::namespaced::<Role>(hub), &its_own, rule("", "events", &["patch"])).await?;
        Ok(Next::OnChange)
    }
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(vec![resource.into()]),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}

async fn grant(roles: &Remote, key: &ObjectKey, needed: PolicyRule) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct AnyRole {
        metadata: ObjectMeta,
        rules: Option<Vec<PolicyRule>>,
    }
    let Some(role) = roles.read::<AnyRole>(key).await? else { return Ok(()) };
    let mut rules = role.rules.unwrap_or_default();
    if !rules.contains(&needed) {
        rules.push(needed);
        let guard = json!({"resourceVersion": role.metadata.resource_version});
        roles.patch(key, Part::Main, &json!({"metadata": guard, "rules": rules})).await?;
    }
    Ok(())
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
