//! Services and configuration leave a cluster only after the pods that may use them. Until then,
//! such a copy lingers. Its replacement in another cluster does not wait.

use std::collections::BTreeMap;

use evenkeel_api::{Binding, KindName, ObjectKey};

use super::{Facts, WorkSummary};
use crate::binding::shape;
use crate::claim;
use crate::interpret::kinds;
use crate::object::manifest;
use crate::work::holding::Holding;
use crate::work::removal::Nature;

/// The clusters whose copy stays for now although it is to leave them, each with the key of a
/// binding whose copy there it waits for.
pub fn clusters(
    facts: &dyn Facts,
    binding: &Binding,
    holdings: &[Holding],
) -> BTreeMap<String, ObjectKey> {
    let bound = &binding.spec.resource;
    // A CronJob must stop at once. The removal gate waits for the Jobs that it has started.
    if shape::is_workload(&binding.spec)
        || Nature::named(&bound.api_version, &bound.kind) == Nature::Schedule
    {
        return BTreeMap::new();
    }
    let leaver = Leaver::of(binding);
    let awaited = |held: &Holding| {
        let is_draining = facts.member(&held.cluster).is_draining();
        if !is_draining && binding.spec.is_placed_on(&held.cluster) {
            return None;
        }
        let (_, neighbour) = facts
            .find_work(&held.cluster, &mut |_, it| leaver.waits_for(facts, it, is_draining))?;
        Some((held.cluster.clone(), neighbour.binding.clone()?))
    };
    holdings.iter().filter(|held| !held.leaving && !held.is_spare).filter_map(awaited).collect()
}

/// The object that is to leave.
struct Leaver<'a> {
    key: ObjectKey,
    claimant: Option<ObjectKey>,
    runs_pods: bool,
    is_custom: bool,
    /// Its name, if it is a Namespace.
    holds: Option<&'a str>,
}

impl<'a> Leaver<'a> {
    fn of(binding: &'a Binding) -> Self {
        let bound = &binding.spec.resource;
        Self {
            key: ObjectKey::of(&binding.metadata),
            claimant: claim::claimant(&binding.metadata),
            runs_pods: kinds::runs_pods(&bound.api_version, &bound.kind),
            is_custom: manifest::is_custom(&bound.api_version),
            holds: (KindName::of(bound) == KindName::NAMESPACE).then_some(&bound.name),
        }
    }

    /// Whether this object's copy must stay while `neighbour` is in the same cluster.
    fn waits_for(&self, facts: &dyn Facts, neighbour: &WorkSummary, is_draining: bool) -> bool {
        let Some(owner) = neighbour.binding.as_ref().filter(|owner| **owner != self.key) else {
            return false;
        };
        // Two DaemonSets must not wait for each other, and nor must two custom resources.
        let goes_first = neighbour.has_replicas
            || !self.runs_pods
                && (neighbour.runs_pods || neighbour.is_custom && !self.is_custom)
                && facts.binding_summary(owner).is_some();
        let may_use_it =
            goes_first && (self.key.namespace.is_empty() || owner.namespace == self.key.namespace);
        let shares_policy = || {
            self.claimant.is_some()
                && facts.binding_summary(owner).is_some_and(|it| it.claimant == self.claimant)
        };
        // The member would delete the neighbour with its namespace.
        let holds_it = !neighbour.is_unwanted() && self.holds == Some(&owner.namespace);
        may_use_it && (is_draining || shares_policy()) || holds_it
    }
}
