//! Copies that the step rule does not govern: those that others depend on or may still use, and
//! evicted ones whose purge mode says when they go.

use std::collections::BTreeSet;

use evenkeel_api::{Binding, EvictionTask, PurgeMode};

use super::arrival::await_donors;
use super::exclusive::{is_exclusive, take_turns};
use super::route::{Circumstances, Route, Size, walk};
use super::wanted;
use crate::binding::record::MoveRecord;
use crate::binding::shape::is_short;
use crate::binding::suspension;
use crate::work::holding::{Holding, staying};

/// The size that each Work should have next.
pub fn route(binding: &Binding, holdings: &[Holding], conditions: &Circumstances) -> Route {
    let mut kept = kept(binding);
    kept.extend(conditions.lingering.iter().map(String::as_str));
    let expelled = || {
        departed(binding).filter(|task| is_direct(task) || task.suppress_deletion == Some(false))
    };
    let is_governed = |held: &&Holding| {
        !kept.contains(held.cluster.as_str())
            && !held.is_spare
            && (expelled().all(|task| task.from_cluster != held.cluster)
                || suspension::holds_dispatch(&binding.spec, &held.cluster))
    };
    let governed: Vec<_> = holdings.iter().filter(is_governed).cloned().collect();
    let mut route = walk(binding, &governed, conditions);

    // This does not depend on a move's record, which may be lost while the old copy is still
    // ending.
    if !conditions.paused && is_exclusive(binding) {
        let is_awaited = |name: &str| {
            !kept.contains(name)
                && expelled().all(|task| !is_direct(task) || task.from_cluster != name)
        };
        take_turns(&mut route, binding, holdings, conditions, is_awaited);
    }
    let still_there = |task: &&EvictionTask| {
        let is_awaited = is_direct(task) && task.suppress_deletion.is_none();
        is_awaited && holdings.iter().any(|held| held.cluster == task.from_cluster)
    };
    if let Some(task) = expelled().find(still_there) {
        let as_it_is =
            |held: &Holding| (held.cluster.clone(), Size { replicas: held.sent, resize: None });
        route.sizes = governed.iter().filter(|held| !held.leaving).map(as_it_is).collect();
        let copy = holdings.iter().find(|held| held.cluster == task.from_cluster);
        let why = copy.and_then(|held| held.kept.as_ref()).map(|why| format!(", and {why}"));
        let why = format!(
            "with purgeMode Directly, its copy must be gone first{}",
            why.unwrap_or_default()
        );
        route.blame(&task.from_cluster, &why);
    }
    for cluster in kept {
        let whole = required(binding).find(|(name, _)| *name == cluster).map(|(_, size)| size);
        let held = staying(holdings, cluster).filter(|held| !held.is_spare);
        if let Some(replicas) = whole.or(held.map(|held| held.sent)) {
            route.sizes.insert(cluster.into(), Size { replicas, resize: None });
        }
    }
    // A copy that was found larger than its Work is lowered only once the Work changes. So if this
    // step would leave the Work as it is, the Work is first raised to the size that was found.
    for held in holdings.iter().filter(|held| held.is_oversized) {
        if let Some(size) =
            route.sizes.get_mut(&held.cluster).filter(|it| it.replicas == held.written)
        {
            size.replicas = held.sent;
        }
    }
    await_donors(&mut route, binding, holdings, conditions);
    route
}

/// The clusters outside the placement whose copies stay all the same.
pub(crate) fn kept(binding: &Binding) -> BTreeSet<&str> {
    let is_irreplaceable = is_short(&binding.spec) && MoveRecord::of(binding).is_none();
    let held_back =
        departed(binding).filter(|task| task.suppress_deletion.unwrap_or(is_irreplaceable));
    let placed = wanted(binding);
    let needed = required(binding)
        .map(|(cluster, _)| cluster)
        .filter(|cluster| !placed.contains_key(cluster));
    needed.chain(held_back.map(|task| task.from_cluster.as_str())).collect()
}

/// The clusters where something depends on the object, each with the size of a whole copy.
pub(crate) fn required(binding: &Binding) -> impl Iterator<Item = (&str, i32)> {
    let targets = binding.spec.required_by.iter().flat_map(|parent| &parent.clusters);
    targets.map(|to| (to.name.as_str(), binding.spec.replicas.max(1)))
}

/// The evictions that have found another placement. Any other leaves its copy alone.
fn departed(binding: &Binding) -> impl Iterator<Item = &EvictionTask> {
    let spec = &binding.spec;
    spec.graceful_eviction_tasks.iter().filter(|task| !spec.is_placed_on(&task.from_cluster))
}

fn is_direct(task: &EvictionTask) -> bool {
    task.purge_mode.is_some_and(PurgeMode::is_direct)
}
