//! Lets the operator's role read Works only while none can hold a Secret's content, as those for
//! Karmada's agent do.

use std::sync::Arc;

use evenkeel_api::{ObjectKey, names};
use evenkeel_core::cluster::Link;
use evenkeel_core::facts::Facts;
use evenkeel_runtime::{Error, Next, Part, Queue, Remote};
use futures::future::BoxFuture;
use k8s_openapi::api::rbac::v1::ClusterRole;
use serde_json::json;

use super::{Controller, Handles};
use crate::index::{Change, Observer};

pub(super) struct OperatorRole {
    handles: Arc<Handles>,
    queue: Arc<Queue<ObjectKey>>,
}

impl OperatorRole {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        Arc::new(Self { handles: handles.clone(), queue: Queue::new("role", handles.retries) })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, Error> {
        let Handles { index, writer, .. } = &*self.handles;
        let roles = Remote::cluster_scoped::<ClusterRole>(&writer.stores.client);
        let Some(role) = roles.read::<ClusterRole>(&key).await? else { return Ok(Next::OnChange) };
        let is_safe = index.clusters().iter().all(|it| Link::of(it) != Link::KarmadaAgent);
        if role.metadata.labels.unwrap_or_default().contains_key(names::AGGREGATE_TO_OPERATOR)
            != is_safe
        {
            let labels = json!({names::AGGREGATE_TO_OPERATOR: is_safe.then_some("true")});
            roles.patch(&key, Part::Main, &json!({"metadata": {"labels": labels}})).await?;
        }
        Ok(Next::OnChange)
    }
}

impl Observer for OperatorRole {
    fn notice(&self, change: &Change) {
        let is_due = match change {
            Change::Cluster(cluster) => cluster.differ_in(|it| Link::of(&it.0)),
            _ => matches!(change, Change::Everything),
        };
        if is_due {
            self.queue.add(ObjectKey::cluster_scoped(names::WORK_READER_ROLE));
        }
    }
}

impl Controller for OperatorRole {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, 1, |key| self.clone().reconcile(key)).await
        })
    }
}
