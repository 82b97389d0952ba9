//! Asking a member why its replicas do not come up. Only a copy that is stuck costs these reads.

use std::time::Duration;

use evenkeel_api::{BindingStatus, Work};
use evenkeel_core::moves;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::report::status::{self, PodSearch, StartFailure};
use evenkeel_core::work::holding::Holding;
use evenkeel_runtime::Next;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Pass;
use crate::execution;
use crate::hub::{Delay, Hub};

const ANSWER_WITHIN: Duration = Duration::from_secs(3);
const MOST_OBJECTS_READ: u32 = 500;
const MOST_MEMBERS_ASKED: usize = 3;
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(3);

/// However many workloads ail and however slow their members, the other workers go on placing.
static ASKING: Semaphore = Semaphore::const_new(4);

impl Pass<'_> {
    /// Shows why the copies that stay unhealthy do. The last answer stands between two looks.
    pub(super) async fn report_troubles(&self, status: &mut BindingStatus, now: Timestamp) -> Next {
        let (hub, template) = (self.hub, &self.located.template);
        let is_ailing = |(_, held): &(&Work, &Holding)| {
            status::is_ailing(template, &self.binding, held)
                && !hub.fleet.is_out_of_service(&held.cluster)
        };
        let ailing: Vec<_> = self.works.iter().zip(&self.holdings).filter(is_ailing).collect();
        let delay = (Delay::Diagnosis, self.key.clone());
        if ailing.is_empty() {
            hub.delays.clear(&delay);
            status::report_troubles(status, &[], now);
            return Next::OnChange;
        }
        let holders = self.holdings.iter().map(|held| held.cluster.as_str());
        let recovered = holders.filter(|name| ailing.iter().all(|(_, held)| held.cluster != *name));
        let every = status::next_look(template, &self.binding, now);
        if let Some(left) = hub.delays.wait(&delay, every)
            && !status::blames_any(status, recovered)
        {
            return Next::After(left);
        }
        let Ok(_turn) = ASKING.try_acquire() else { return Next::After(TRY_AGAIN_AFTER) };
        let asked = ailing.iter().take(MOST_MEMBERS_ASKED).map(|(work, held)| async {
            let cause = members_reason(hub, &held.cluster, work).await?;
            Some(StartFailure { cluster: held.cluster.clone(), cause })
        });
        let troubles: Vec<_> = join_all(asked).await.into_iter().flatten().collect();
        status::report_troubles(status, &troubles, now);
        hub.delays.clear(&delay);
        hub.delays.wait(&delay, every);
        Next::After(every)
    }
}

pub(super) async fn members_reason(hub: &Hub, cluster: &str, work: &Work) -> Option<String> {
    let object = timeout(ANSWER_WITHIN, execution::look(hub, work)).await.ok()?.ok()??;
    if let Some(reason) = moves::workload_trouble(&object) {
        return Some(reason);
    }
    let Some(search) = PodSearch::of(&object) else { return status::own_trouble(&object) };
    let pods = match search {
        PodSearch::Itself => vec![Pod::deserialize(&object).ok()?],
        PodSearch::Labelled(selector) => labelled(hub, cluster, &object, selector).await?,
    };
    if let Some(reason) = moves::pod_trouble(&pods) {
        return Some(reason);
    }
    let subject = match status::first_unready(&pods) {
        Some(pod) => pod.metadata.uid.as_deref(),
        // A CronJob's pods are refused to its run.
        None => {
            object.pointer("/status/active/0/uid").or(object.pointer("/metadata/uid"))?.as_str()
        }
    };
    let query = ListParams::default().fields(&format!("involvedObject.uid={}", subject?));
    status::event_trouble(&list::<Event>(hub, cluster, &object, query).await?)
}

/// The pods that the Work's selector names.
pub(super) async fn pods(hub: &Hub, cluster: &str, work: &Work) -> Option<Vec<Pod>> {
    let manifest = work.spec.workload.manifests.first()?;
    let selector = LabelSelector::deserialize(manifest.pointer("/spec/selector")?).ok()?;
    labelled(hub, cluster, manifest, selector).await
}

async fn labelled(
    hub: &Hub,
    cluster: &str,
    owner: &Value,
    selector: LabelSelector,
) -> Option<Vec<Pod>> {
    let selector = kube::core::Selector::try_from(selector).ok().filter(|it| !it.selects_all())?;
    list(hub, cluster, owner, ListParams::default().labels_from(&selector)).await
}

/// Lists in the namespace of `neighbour`.
async fn list<K>(hub: &Hub, cluster: &str, neighbour: &Value, query: ListParams) -> Option<Vec<K>>
where
    K: kube::Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + DeserializeOwned
        + std::fmt::Debug,
{
    let client = hub.fleet.connection(cluster)?.kube();
    let api = kube::Api::<K>::namespaced(client, Identity::of(neighbour).namespace);
    Some(timeout(ANSWER_WITHIN, api.list(&query.limit(MOST_OBJECTS_READ))).await.ok()?.ok()?.items)
}
