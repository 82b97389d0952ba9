//! Keeps the roles that may see no Secret from reading a kind while one of its objects holds a Secret's
//! content: an override that sets it, or a Work for Karmada's agent.

use std::sync::Arc;

use evenkeel_api::{ObjectKey, names};
use evenkeel_core::cluster::Link;
use evenkeel_core::facts::Facts;
use evenkeel_core::object::{meta, secrecy};
use evenkeel_runtime::{Error, Next, Part, Queue, Remote};
use futures::future::BoxFuture;
use k8s_openapi::api::rbac::v1::ClusterRole;
use serde_json::json;

use super::{Controller, Handles};
use crate::index::{Change, Index, Observer, StoredOverride};

pub(super) struct Roles {
    handles: Arc<Handles>,
    queue: Arc<Queue<ObjectKey>>,
}

impl Roles {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        Arc::new(Self { handles: handles.clone(), queue: Queue::new("role", handles.retries) })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, Error> {
        let Handles { index, writer, .. } = &*self.handles;
        let roles = Remote::cluster_scoped::<ClusterRole>(&writer.stores.client);
        let Some(role) = roles.read::<ClusterRole>(&key).await? else { return Ok(Next::OnChange) };
        let (label, obstacle) = if key.name == names::WORK_READER_ROLE {
            (names::AGGREGATE_TO_OPERATOR, secret_in_works(index))
        } else {
            (names::AGGREGATE_TO_VIEW, secret_in_overrides(index))
        };
        if role.metadata.labels.unwrap_or_default().contains_key(label) != obstacle.is_none() {
            let labels = json!({label: obstacle.is_none().then_some("true")});
            roles.patch(&key, Part::Main, &json!({"metadata": {"labels": labels}})).await?;
            if let Some(why) = obstacle {
                tracing::info!("the role {} is no longer a part of any other: {why}", key.name);
            }
        }
        Ok(Next::OnChange)
    }
}

fn secret_in_works(index: &Index) -> Option<String> {
    if let Some(cluster) = index.clusters().iter().find(|it| Link::of(it) == Link::KarmadaAgent) {
        return Some(format!("{} runs Karmada's agent", meta::name(&cluster.metadata)));
    }
    let works = index.works().all();
    let (key, _) = works.iter().find(|(key, it)| it.shows_secret && is_executed(key))?;
    Some(format!("the Work {key} holds a Secret"))
}

fn secret_in_overrides(index: &Index) -> Option<String> {
    let overrides = index.override_policies().all();
    let (key, _) = overrides.iter().find(|(_, it)| is_telling(it))?;
    Some(format!("the override {key} may set a Secret's value"))
}

fn is_executed(work: &ObjectKey) -> bool {
    names::cluster_of(&work.namespace).is_some()
}

/// `view` never reads the cluster-scoped kind.
fn is_telling(stored: &StoredOverride) -> bool {
    stored.policy.metadata.namespace.is_some()
        && (stored.is_outline || secrecy::sets_content(&stored.policy))
}

impl Observer for Roles {
    fn notice(&self, change: &Change) {
        let due: &[&str] = match change {
            Change::Cluster(it) if it.differ_in(|it| Link::of(&it.0)) => &[names::WORK_READER_ROLE],
            Change::Work(it) if it.both().any(|it| it.shows_secret) && is_executed(it.key) => {
                &[names::WORK_READER_ROLE]
            }
            Change::Override(it) if it.both().any(is_telling) => &[names::OVERRIDE_READER_ROLE],
            Change::Everything => &[names::WORK_READER_ROLE, names::OVERRIDE_READER_ROLE],
            _ => &[],
        };
        due.iter().for_each(|role| self.queue.add(ObjectKey::cluster_scoped(role)));
    }
}

impl Controller for Roles {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, 1, |key| self.clone().reconcile(key)).await
        })
    }
}
