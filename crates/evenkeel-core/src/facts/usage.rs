//! What the workloads of a namespace use of its quotas.

use std::sync::Arc;

use evenkeel_api::{ObjectKey, Resources};

use super::{BindingSummary, Facts};
use crate::quota::{Price, Usage};
use crate::work::holding::Holding;

/// By the key of each workload's binding.
pub(crate) fn usage_in(facts: &dyn Facts, namespace: &str) -> Vec<(ObjectKey, Usage)> {
    let usage = |(key, summary): (ObjectKey, Arc<BindingSummary>)| {
        let usage = match &summary.usage {
            Some(usage) => Usage::clone(usage),
            None if summary.runs_pods => {
                Usage { used: uncharged(facts, &key, &summary)?, ..Usage::default() }
            }
            None => return None,
        };
        Some((key, usage))
    };
    facts.bindings_in(namespace).into_iter().filter_map(usage).collect()
}

/// A quota is new, and this workload's pass has yet to charge it.
fn uncharged(facts: &dyn Facts, key: &ObjectKey, summary: &BindingSummary) -> Option<Resources> {
    let binding = facts.binding(key).found()?;
    let name = ObjectKey::new(&key.namespace, &binding.spec.resource.name);
    let price = facts.template(&summary.kind, &name).and_then(|it| Price::of(&it, &binding.spec));
    let holdings = Vec::from_iter(facts.works_of(key).iter().flatten().map(Holding::of));
    Some(price.unwrap_or_else(|| Price::of_binding(&binding.spec)).total(&binding, &holdings))
}
