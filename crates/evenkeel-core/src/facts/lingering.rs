//! Services and configuration leave a cluster only after the pods that may use them. Until then,
//! such a copy lingers. Its replacement in another cluster does not wait.

use std::collections::BTreeMap;

use evenkeel_api::{Binding, KindName, Lookup, ObjectKey};

use super::{Facts, WorkSummary};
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
    let Some(leaver) = Leaver::of(binding) else { return BTreeMap::new() };
    let awaited = |held: &Holding| {
        let is_draining = facts.member(&held.cluster).is_draining();
        if !is_draining && binding.spec.is_placed_on(&held.cluster) {
            return None;
        }
        let (_, neighbour) = facts
            .find_work(&held.cluster, &mut |_, it| leaver.waits_for_work(facts, it, is_draining))?;
        Some((held.cluster.clone(), neighbour.binding.clone()?))
    };
    holdings.iter().filter(|held| !held.leaving && !held.is_spare).filter_map(awaited).collect()
}

/// The object that is to leave.
pub(crate) struct Leaver<'a> {
    key: ObjectKey,
    claimant: Option<ObjectKey>,
    runs_pods: bool,
    is_custom: bool,
    /// Its name, if it is a Namespace.
    holds: Option<&'a str>,
}

/// Another object in the same cluster.
pub(crate) struct Neighbour<'a> {
    pub(crate) binding: &'a ObjectKey,
    pub(crate) has_replicas: bool,
    pub(crate) runs_pods: bool,
    pub(crate) is_custom: bool,
    /// Its own copy has been ordered to go.
    pub(crate) is_unwanted: bool,
}

impl<'a> Leaver<'a> {
    /// `None` for what never lingers. A workload leaves by a move. A CronJob must stop at once,
    /// and the removal gate waits for the Jobs that it has started.
    pub(crate) fn of(binding: &'a Binding) -> Option<Self> {
        let bound = &binding.spec.resource;
        let is_schedule = Nature::named(&bound.api_version, &bound.kind) == Nature::Schedule;
        (!binding.spec.is_workload() && !is_schedule).then(|| Self {
            key: ObjectKey::of(&binding.metadata),
            claimant: claim::claimant(&binding.metadata),
            runs_pods: kinds::runs_pods(&bound.api_version, &bound.kind),
            is_custom: manifest::is_custom(&bound.api_version),
            holds: (KindName::of(bound) == KindName::NAMESPACE).then_some(&bound.name),
        })
    }

    /// Whether this object's copy must stay while `neighbour` is in the same cluster. `policy` gives
    /// the neighbour's, or `Lookup::Absent` if its binding is gone.
    pub(crate) fn waits_for(
        &self,
        neighbour: &Neighbour,
        is_draining: bool,
        policy: impl Fn() -> Lookup<Option<ObjectKey>>,
    ) -> bool {
        let namespace = &neighbour.binding.namespace;
        if *neighbour.binding == self.key {
            return false;
        }
        // The member would delete the neighbour with its namespace.
        if !neighbour.is_unwanted && self.holds == Some(namespace) {
            return true;
        }
        // Two DaemonSets must not wait for each other, and nor must two custom resources.
        let may_run_pods =
            !self.runs_pods && (neighbour.runs_pods || neighbour.is_custom && !self.is_custom);
        let is_near = self.key.namespace.is_empty() || *namespace == self.key.namespace;
        let may_use_it =
            is_near && (neighbour.has_replicas || may_run_pods && !policy().is_absent());
        let may_share_policy = || match policy() {
            Lookup::Found(claimant) => claimant == self.claimant,
            Lookup::Unknown => true,
            Lookup::Absent => false,
        };
        may_use_it && (is_draining || self.claimant.is_some() && may_share_policy())
    }

    fn waits_for_work(&self, facts: &dyn Facts, work: &WorkSummary, is_draining: bool) -> bool {
        let Some(binding) = &work.binding else { return false };
        let WorkSummary { has_replicas, runs_pods, is_custom, .. } = *work;
        let neighbour = Neighbour {
            binding,
            has_replicas,
            runs_pods,
            is_custom,
            is_unwanted: work.is_unwanted(),
        };
        let policy = || match facts.binding_summary(binding) {
            Some(summary) => Lookup::Found(summary.claimant.clone()),
            None if facts.may_have_binding(binding) => Lookup::Unknown,
            None => Lookup::Absent,
        };
        self.waits_for(&neighbour, is_draining, policy)
    }
}
