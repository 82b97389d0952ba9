//! Carrying values from a failed copy's status to its replacement, as labels.

use std::collections::BTreeMap;

use evenkeel_api::{Binding, EvictionTask, PurgeMode};

use super::{TAINTED, json_path};
use crate::object::syntax;
use crate::work::holding::{Holding, staying};

/// Stores the state in the task, or says why it cannot be had yet.
pub(super) fn preserve(
    task: &mut EvictionTask,
    binding: &Binding,
    holdings: &[Holding],
) -> Result<(), String> {
    let preservation =
        binding.spec.failover.as_ref().and_then(|failover| match task.reason.as_str() {
            TAINTED => failover.cluster.as_ref()?.state_preservation.as_ref(),
            _ => failover.application.as_ref()?.state_preservation.as_ref(),
        });
    for rule in preservation.iter().flat_map(|preservation| &preservation.rules) {
        let status = staying(holdings, &task.from_cluster).and_then(|held| held.status.as_ref());
        let status =
            status.ok_or("its status, which statePreservation reads, has not been collected")?;
        let value = json_path::render(&rule.json_path, status).map_err(|problem| {
            format!("statePreservation cannot read {}: {problem}", rule.json_path)
        })?;
        // The member would refuse the new copy, after the old one has gone.
        syntax::label_key(&rule.alias_label_name).and(syntax::label_value(&value)).map_err(
            |problem| format!("{} cannot be kept as a label: {problem}", rule.json_path),
        )?;
        task.preserved_label_state.insert(rule.alias_label_name.clone(), value);
        task.clusters_before_failover =
            binding.spec.clusters.iter().map(|it| it.name.clone()).collect();
    }
    Ok(())
}

/// State goes only to a single new copy that starts after the old one has gone.
pub(crate) fn injected_labels<'a>(
    binding: &'a Binding,
    cluster: &str,
) -> Option<&'a BTreeMap<String, String>> {
    let task = binding.spec.graceful_eviction_tasks.last()?;
    let is_heir = matches!(binding.spec.clusters.as_slice(), [only] if only.name == cluster)
        && task.purge_mode.is_some_and(PurgeMode::is_direct)
        && task.clusters_before_failover.iter().all(|earlier| earlier != cluster);
    is_heir.then_some(&task.preserved_label_state)
}
