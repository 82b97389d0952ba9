//! What must never run twice moves the other way round: the old copy ends, then the new one starts.

use evenkeel_api::Binding;

use super::route::{Circumstances, Route, Size};
use super::wanted;
use crate::binding::traits::Traits;
use crate::binding::{shape, suspension};
use crate::interpret::kinds::cron_job;
use crate::work::holding::{Holding, staying};

const MUST_END: &str = "its copy must end before the new one starts";
const UNKNOWN: &str =
    "it is down, and its copy may still run; evenkeel.io/movable=true goes on anyway";

/// For a workload that must never run twice: the clusters that are to get a new copy, for which an
/// old copy would have to be stopped first.
pub fn awaiting_their_turn<'a>(binding: &'a Binding, holdings: &[Holding]) -> Vec<&'a str> {
    let wanted = wanted(binding);
    let would_stop = |held: &Holding| {
        !held.leaving && !held.is_spare && !wanted.contains_key(held.cluster.as_str())
    };
    if !is_exclusive(binding) || shape::runs_once(binding) || !holdings.iter().any(would_stop) {
        return Vec::new();
    }
    wanted.into_keys().filter(|name| staying(holdings, name).is_none()).collect()
}

pub fn is_exclusive(binding: &Binding) -> bool {
    let bound = &binding.spec.resource;
    Traits::of(binding).singleton
        || shape::runs_once(binding)
        || cron_job::is_one(&bound.api_version, &bound.kind)
}

/// Rewrites the step of a move. `is_awaited` leaves out the old copies that a purge mode governs.
pub(super) fn take_turns(
    route: &mut Route,
    binding: &Binding,
    holdings: &[Holding],
    conditions: &Circumstances,
    is_awaited: impl Fn(&str) -> bool,
) {
    let wanted = wanted(binding);
    let traits = Traits::of(binding);
    let is_new = |name: &&str| staying(holdings, name).is_none_or(|held| held.is_spare);
    let newcomers: Vec<_> = wanted.keys().copied().filter(is_new).collect();
    if newcomers.is_empty() {
        return;
    }
    let is_held_back = |name: &str| suspension::holds_dispatch(&binding.spec, name);
    // The old copy is not stopped while a new cluster is known to be unable to start its
    // replacement.
    let is_shut = |name: &&str| {
        conditions.unreachable.contains(*name)
            || conditions.barred.contains_key(*name)
            || is_held_back(name)
    };
    let may_stop = shape::runs_once(binding) || !newcomers.iter().any(is_shut);
    let old = holdings.iter().filter(|held| !wanted.contains_key(held.cluster.as_str()));
    let mut must_wait = false;
    for held in old.filter(|held| is_awaited(&held.cluster)) {
        let name = held.cluster.as_str();
        if may_stop && !is_held_back(name) {
            route.sizes.remove(name);
        } else if !held.leaving && !held.is_spare {
            route.sizes.insert(name.into(), Size { replicas: held.sent, resize: None });
        }
        let is_down = conditions.down.contains(name);
        if held.is_suspended && traits.runs_overlap || is_down && traits.is_movable_by_request() {
            continue;
        }
        must_wait = true;
        route.blame(name, if is_down { UNKNOWN } else { held.kept.as_deref().unwrap_or(MUST_END) });
    }
    if must_wait {
        for (name, why) in conditions.barred {
            route.blame(name, why);
        }
        route.sizes.retain(|name, _| !newcomers.contains(&name.as_str()));
    }
}
