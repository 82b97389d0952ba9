//! A policy's changes reach its templates, and a deleted policy lets go of them.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::keys::finalizer;
use evenkeel_core::claim;
use evenkeel_runtime::{Error, Next, ObjectKey};
use jiff::Timestamp;

use crate::hub::{BindingTag, Hub, KindName, binding_key};

const RECHECK_SOONEST: Duration = Duration::from_millis(250);
const RECHECK_LATEST: Duration = Duration::from_secs(30);

pub(crate) async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, Error> {
    let bindings = hub.bindings.tagged(&BindingTag::ClaimedBy(key.clone()));
    let mut claimed = hub.templates.claimed_by(&key);
    claimed.extend(bindings.into_iter().map(|(key, _)| key));
    let has_claims = !claimed.is_empty();
    claimed.into_iter().for_each(|binding| hub.queues.workloads.add(binding));

    let Some(stored) = hub.policies.get(&key).found() else { return Ok(Next::OnChange) };
    let policy = &stored.0;
    if let Some(deleted) = &policy.metadata.deletion_timestamp {
        if has_claims {
            // Each look cuts short the workloads' own delays, so it must slow down as they would.
            let waited = Timestamp::now().duration_since(deleted.0).unsigned_abs();
            return Ok(Next::After((waited / 4).clamp(RECHECK_SOONEST, RECHECK_LATEST)));
        }
        let held =
            if key.namespace.is_empty() { finalizer::CLUSTER_POLICY } else { finalizer::POLICY };
        hub.policies.store(&key).release(&policy.metadata, held).await?;
        return Ok(Next::OnChange);
    }
    for selector in &policy.spec.resource_selectors {
        let kind = KindName::new(&selector.api_version, &selector.kind);
        let namespace =
            if key.namespace.is_empty() { &selector.namespace } else { key.namespace.as_str() };
        for (template, stored) in
            hub.templates.selected(&kind, &ObjectKey::new(namespace, &selector.name))
        {
            if stored.claimant.is_none() || claim::preempts(policy, hub.options.gates) {
                hub.queues.workloads.add(binding_key(&kind.kind, &template));
            }
        }
    }
    Ok(Next::OnChange)
}
