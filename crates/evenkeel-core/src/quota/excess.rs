//! How far a namespace is over a quota that has not been enforced yet.

use evenkeel_api::{Binding, FederatedQuota, Resources};

use super::{Price, keys, runs_pods};
use crate::interpret::kinds::{self, Run};

/// Each key of `overall` that `bindings` pass, with the figures. A binding shows neither limits nor
/// overrides, so its workload may be charged more.
pub fn excess(quota: &FederatedQuota, bindings: &[Binding]) -> Vec<String> {
    let mut used = Resources::default();
    for binding in bindings.iter().filter(|it| it.metadata.namespace == quota.metadata.namespace) {
        if runs_pods(&binding.spec) && !has_finished(binding) {
            used.add(&Price::of_binding(&binding.spec).total(binding, &[]));
        }
    }
    let passed = quota.spec.overall.iter().filter_map(|(key, limit)| {
        let used = used.get(&keys::counted_as(key)?);
        (used > limit).then(|| format!("{key} {used} of {limit}"))
    });
    passed.collect()
}

fn has_finished(Binding { spec, status, .. }: &Binding) -> bool {
    let rules = kinds::named(&spec.resource.api_version, &spec.resource.kind);
    let mut runs = status.aggregated_status.iter().map(|it| rules.run(it.status.as_ref()?));
    !status.aggregated_status.is_empty() && runs.all(|run| run == Some(Run::Finished))
}
