//! What a plan takes out of the members: the gate's answers, as far as the hub can foresee them.

use std::collections::BTreeMap;

use evenkeel_api::{Binding, Lookup, ObjectKey, Work, WorkloadReference};
use serde_json::{Value, json};

use super::{BindingKey, Placed, PlannedMove, Snapshot, binding_key, workload_of};
use crate::facts::lingering::{Leaver, Neighbour};
use crate::interpret::kinds;
use crate::object::manifest::{self, Identity};
use crate::work::holding::Holding;
use crate::work::removal::{Cause, Fate, GateRequest, Nature};
use crate::{claim, moves};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PlannedRemoval {
    pub cluster: String,
    pub outlook: RemovalOutlook,
    pub object: WorkloadReference,
}

/// What is expected to become of a copy that a plan takes out of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RemovalOutlook {
    Removed,
    /// It stays for as long as a pod needs it, which may be one of the member's own.
    RemovedIfUnused,
    /// Handed over instead if it holds anything that is not the hub's to delete.
    RemovedIfEmpty,
    /// It stays if a bound claim would go with it.
    RemovedIfNoData,
    KeptForData,
    KeptForWorkloads,
    HandedOver,
}

impl PlannedRemoval {
    fn foresee(
        object: WorkloadReference,
        held: &Holding,
        cause: Cause,
        is_preserved: bool,
    ) -> Self {
        let stub =
            json!({"apiVersion": object.api_version, "kind": object.kind, "status": held.status});
        let request = GateRequest { object: &stub, writers: &Value::Null, cause, is_preserved };
        let outlook = match request.foregone() {
            Some(Fate::Keep(_)) => RemovalOutlook::KeptForData,
            Some(Fate::HandOver(_)) => RemovalOutlook::HandedOver,
            None if Nature::of(&stub).holds_objects() => RemovalOutlook::RemovedIfEmpty,
            None if Nature::of(&stub) == Nature::Installer => RemovalOutlook::RemovedIfNoData,
            None if Nature::of(&stub) != Nature::Schedule => RemovalOutlook::RemovedIfUnused,
            None | Some(Fate::Delete) => RemovalOutlook::Removed,
        };
        Self { cluster: held.cluster.clone(), outlook, object }
    }

    /// Of a Work whose member leaves the fleet.
    pub(crate) fn of_work(work: &Work, cause: Cause) -> impl Iterator<Item = Self> {
        let held = Holding::of(work);
        let is_preserved = work.spec.preserve_resources_on_deletion == Some(true);
        work.spec.workload.manifests.iter().map(move |manifest: &Value| {
            let Identity { api_version, kind, namespace, name } = Identity::of(manifest);
            let [api_version, kind, namespace, name] =
                [api_version, kind, namespace, name].map(Into::into);
            Self::foresee(
                WorkloadReference { api_version, kind, namespace, name },
                &held,
                cause,
                is_preserved,
            )
        })
    }
}

/// The copies that the steps leave behind, and those of the dependencies that follow them.
pub(crate) fn after(
    snapshot: &Snapshot,
    steps: &[PlannedMove],
    drained: Option<&str>,
) -> Vec<PlannedRemoval> {
    let moved: BTreeMap<_, _> =
        steps.iter().filter(|it| it.moves()).map(|it| (binding_key(&it.workload), it)).collect();
    let will_be_on = |key: &BindingKey, cluster: &str| match moved.get(key) {
        Some(step) => step.to.iter().any(|to| to.name == cluster),
        None => snapshot.workloads.get(key).is_some_and(|it| it.binding.spec.is_placed_on(cluster)),
    };
    let mut removals = Vec::new();
    for (key, Placed { binding, holdings }) in &snapshot.workloads {
        let parents: Vec<_> = binding
            .spec
            .required_by
            .iter()
            .map(|it| (it.namespace.clone(), it.name.clone()))
            .collect();
        let anchors = || parents.iter().chain([key]);
        let was_on = |key: &BindingKey, cluster: &str| {
            moved.get(key).is_some_and(|it| it.from.iter().any(|from| from.name == cluster))
        };
        let leaver = Leaver::of(binding);
        let lingers = |cluster: &str| {
            let mut staying =
                snapshot.workloads.iter().filter(|(other, _)| will_be_on(other, cluster));
            leaver.as_ref().is_some_and(|it| {
                staying.any(|(_, other)| waits_for(it, &other.binding, drained == Some(cluster)))
            })
        };
        for held in holdings.iter().filter(|held| !held.leaving && !held.is_spare) {
            let cluster = held.cluster.as_str();
            let is_needed = anchors().any(|key| will_be_on(key, cluster));
            let mut removal =
                PlannedRemoval::foresee(workload_of(binding), held, Cause::Unplaced, false);
            if was_on(key, cluster) && !will_be_on(key, cluster) && (is_needed || lingers(cluster))
            {
                removal.outlook = RemovalOutlook::KeptForWorkloads;
                removals.push(removal);
            } else if !is_needed && anchors().any(|key| was_on(key, cluster)) {
                removals.push(removal);
            }
        }
    }
    removals.sort();
    removals
}

/// Each object that stays for the sake of workloads, with the clusters where it does.
pub(super) fn kept_for_workloads(
    removals: &[PlannedRemoval],
) -> BTreeMap<&WorkloadReference, Vec<&str>> {
    let mut kept = BTreeMap::<_, Vec<_>>::new();
    for removal in removals.iter().filter(|it| it.outlook == RemovalOutlook::KeptForWorkloads) {
        kept.entry(&removal.object).or_default().push(removal.cluster.as_str());
    }
    kept
}

/// By the rule that the pass goes by.
fn waits_for(leaver: &Leaver, other: &Binding, is_draining: bool) -> bool {
    let bound = &other.spec.resource;
    let neighbour = Neighbour {
        binding: &ObjectKey::of(&other.metadata),
        has_replicas: moves::has_replicas(other),
        runs_pods: kinds::runs_pods(&bound.api_version, &bound.kind),
        is_custom: manifest::is_custom(&bound.api_version),
        is_unwanted: false,
    };
    leaver.waits_for(&neighbour, is_draining, || Lookup::Found(claim::claimant(&other.metadata)))
}
