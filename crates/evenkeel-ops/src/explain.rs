//! Reading all that explains where one object is.

use evenkeel_api::{Kind, KindName, ObjectKey, Policy, Work, names};
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::scale;
use evenkeel_core::view::explain::{Evidence, Explanation};
use evenkeel_core::work::owner;

use crate::reading::{HubReader, Sight, if_allowed, leader};

pub async fn explain(hub: &HubReader, template: &Template) -> anyhow::Result<Explanation> {
    let object = template.identity();
    // Someone who may read only their own namespace may ask about that.
    let scope = if template.kind() == KindName::NAMESPACE { object.name } else { object.namespace };
    explain_within(hub, template, hub.sight(scope)).await
}

/// For a caller that has the bindings already.
pub async fn explain_within(
    hub: &HubReader,
    template: &Template,
    sight: impl Future<Output = anyhow::Result<Sight>>,
) -> anyhow::Result<Explanation> {
    let object = template.identity();
    let exclusions = async { Ok(leader::exclusions(&hub.client).await) };
    let (Sight { snapshot, is_whole }, policies, exclusions) =
        tokio::try_join!(sight, policies(hub, object.namespace), exclusions)?;
    let placed = snapshot
        .workloads
        .get(&(object.namespace.into(), names::binding(object.kind, object.name)));
    let holders: Vec<&str> = match placed {
        Some(placed) => placed.holdings.iter().map(|held| held.cluster.as_str()).collect(),
        // It needs no binding to be sent.
        None if template.kind() == KindName::NAMESPACE => {
            snapshot.clusters.iter().map(|it| meta::name(&it.metadata)).collect()
        }
        None => Vec::new(),
    };
    let mut works = Vec::new();
    for cluster in holders {
        let key = ObjectKey::new(&names::execution_namespace(cluster), &owner::work_name(object));
        works.extend(hub.get::<Work>(Kind::Work, &key).await?);
    }
    let exclusions = exclusions.as_ref();
    let mut explanation = Explanation::of(&Evidence {
        template,
        policies: &policies,
        snapshot: &snapshot,
        works: &works,
        exclusions,
        sees_fleet: is_whole,
    });
    if let Ok(propagation) = &mut explanation.propagation {
        propagation.remarks.extend(autoscaling(hub, object).await);
    }
    Ok(explanation)
}

/// Nothing is said to a caller who cannot read the autoscalers.
async fn autoscaling(hub: &HubReader, object: Identity<'_>) -> Option<String> {
    let namespace = Some(object.namespace).filter(|it| !it.is_empty())?;
    let autoscalers: Vec<_> = hub.list(Kind::FederatedHpa, namespace).await.ok()?.collect();
    scale::remark(&autoscalers, object)
}

async fn policies(hub: &HubReader, namespace: &str) -> anyhow::Result<Vec<Policy>> {
    let mut policies: Vec<_> = if_allowed(hub.list(Kind::ClusterPropagationPolicy, "").await)?
        .into_iter()
        .flatten()
        .collect();
    if !namespace.is_empty() {
        policies.extend(hub.list::<Policy>(Kind::PropagationPolicy, namespace).await?);
    }
    Ok(policies)
}
