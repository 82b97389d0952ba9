//! Keeps the roles that may see no Secret from reading a kind while one of its objects holds a Secret's
//! content: an override that sets it, or a Work for Karmada's agent.

use std::sync::Arc;

use evenkeel_api::{ObjectKey, names};
use evenkeel_core::cluster::Link;
use evenkeel_core::facts::Facts;
use evenkeel_core::object::secrecy;
use evenkeel_runtime::{Error, Next, Part, Queue, Remote};
use futures::future::BoxFuture;
use k8s_openapi::api::rbac::v1::ClusterRole;
use serde_json::json;

use super::{Controller, Handles};
use crate::index::{Change, Observer, StoredOverride};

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
        let (label, is_safe) = if key.name == names::WORK_READER_ROLE {
            let is_safe = index.clusters().iter().all(|it| Link::of(it) != Link::KarmadaAgent)
                && !index.works().all().iter().any(|(key, it)| it.shows_secret && is_executed(key));
            (names::AGGREGATE_TO_OPERATOR, is_safe)
        } else {
            (
                names::AGGREGATE_TO_VIEW,
                !index.override_policies().all().iter().any(|(_, it)| is_telling(it)),
            )
        };
        if role.metadata.labels.unwrap_or_default().contains_key(label) != is_safe {
            let labels = json!({label: is_safe.then_some("true")});
            roles.patch(&key, Part::Main, &json!({"metadata": {"labels": labels}})).await?;
        }
        Ok(Next::OnChange)
    }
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
