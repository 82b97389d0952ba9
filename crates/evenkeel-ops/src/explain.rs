//! Reading all that explains where one object is.

use evenkeel_api::{Kind, ObjectKey, Policy, Work, names};
use evenkeel_core::interpret::template::Template;
use evenkeel_core::view::explain::{Evidence, Explanation};
use evenkeel_core::work::owner;

use crate::reading::{HubReader, leader};

pub async fn explain(hub: &HubReader, template: &Template) -> anyhow::Result<Explanation> {
    let object = template.identity();
    let exclusions = async { Ok(leader::exclusions(&hub.client).await) };
    let (policies, snapshot, exclusions) =
        tokio::try_join!(policies(hub, object.namespace), hub.snapshot(), exclusions)?;
    let placed = snapshot
        .workloads
        .get(&(object.namespace.into(), names::binding(object.kind, object.name)));
    let mut works = Vec::new();
    for held in placed.iter().flat_map(|placed| &placed.holdings) {
        let key =
            ObjectKey::new(&names::execution_namespace(&held.cluster), &owner::work_name(object));
        works.extend(hub.get::<Work>(Kind::Work, &key).await?);
    }
    let exclusions = exclusions.as_ref();
    Ok(Explanation::of(&Evidence {
        template,
        policies: &policies,
        snapshot: &snapshot,
        works: &works,
        exclusions,
    }))
}

async fn policies(hub: &HubReader, namespace: &str) -> anyhow::Result<Vec<Policy>> {
    let mut policies: Vec<_> = hub.list(Kind::ClusterPropagationPolicy, "").await?.collect();
    if !namespace.is_empty() {
        policies.extend(hub.list::<Policy>(Kind::PropagationPolicy, namespace).await?);
    }
    Ok(policies)
}
