//! What the rest of the hub means for the Works of one member.
//!
//! The code that talks to a member asks these questions, and so needs to know no binding or policy.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{Health, MetadataOnly, MoveOptions, ObjectKey, Work, condition};
use serde::Deserialize;
use serde_json::Value;

use super::briefing::{Briefing, Departure};
use super::{MemberView, WorkSummary};
use crate::binding::traits;
use crate::interpret::kinds::{self, Run};
use crate::interpret::pods;
use crate::interpret::rules::Rules;
use crate::object::manifest::{self, Identity};
use crate::work::holding::Holding;
use crate::work::owner;
use crate::work::removal::{self, KeepReason, Nature};

/// All that the code for one member may know. The control plane answers from its index, and an agent
/// from its own Cluster and Works.
pub trait MemberFacts: Sync {
    fn member(&self) -> MemberView;
    fn rules(&self, object: &Value) -> Rules;
    /// Whether the hub gives the retain-replicas label to the targets of the autoscalers that it
    /// propagates.
    fn marks_autoscaled(&self) -> bool;
    fn work(&self, name: &str) -> Option<Work>;
    /// The first Work that `is_wanted`. That runs while the cache of Works is locked, so it must not
    /// ask about Works.
    fn find_work(
        &self,
        is_wanted: &mut dyn FnMut(&ObjectKey, &WorkSummary) -> bool,
    ) -> Option<(ObjectKey, Arc<WorkSummary>)>;
    fn briefing(&self, work: &Work) -> Briefing;
    /// What [`Self::briefing`] would say of that, for a Work that has not been decoded.
    fn is_orphan(&self, work: &WorkSummary) -> bool;
}

pub struct Surroundings<'a> {
    facts: &'a dyn MemberFacts,
}

impl<'a> Surroundings<'a> {
    pub fn new(facts: &'a dyn MemberFacts) -> Self {
        Self { facts }
    }

    pub fn rules(&self, object: &Value) -> Rules {
        self.facts.rules(object)
    }

    /// Whether a policy governs the Work's binding. If none does, the Work is not rendered again,
    /// so no later pass would lower an oversized copy.
    pub fn is_placed_by_policy(&self, work: &Work) -> bool {
        owner::binding_of(&work.metadata).is_some() && !self.facts.briefing(work).is_unclaimed
    }

    /// Whether a new copy is waiting for this Work's name, and may start beside the last one's pods.
    pub fn is_replaced_in_place(&self, work: &Work, manifest: &Value) -> bool {
        self.facts.briefing(work).is_wanted_again && !traits::is_singleton(manifest)
    }

    /// Why a copy cannot be removed yet while its member is emptied by `unjoin --delete`.
    pub fn awaited(&self, work: &Work) -> Option<KeepReason> {
        match self.facts.briefing(work).departure {
            Departure::AfterItsMove => Some(KeepReason::Unreplaced),
            Departure::AfterItsRun => {
                work.spec.workload.manifests.first().map(manifest::title).map(KeepReason::Ending)
            }
            Departure::AfterWorkloads => {
                let workload = self.workload_in(owner::binding_of(&work.metadata)?.0)?;
                Some(KeepReason::InUse(format!("the binding {}", workload.name)))
            }
            Departure::Now => None,
        }
    }

    /// How long a renamed copy must stay up before the old one goes: as the copy itself says, else
    /// its policy, else the flag. What runs no pods cannot crash, and need not wait.
    pub fn release_delay(&self, work: &Work) -> Duration {
        let runs_pods = |it: &&Value| kinds::of(it).pod(it).is_some();
        let Some(manifest) = work.spec.workload.manifests.iter().find(runs_pods) else {
            return Duration::ZERO;
        };
        let annotations =
            MetadataOnly::deserialize(manifest).ok().and_then(|it| it.metadata.annotations);
        let own = annotations.and_then(|it| MoveOptions::from_annotations(&it).ok()?.release_delay);
        let briefed = || Some(self.facts.briefing(work).release_delay?.unsigned_abs());
        own.or_else(briefed).unwrap_or(Duration::MAX)
    }

    /// The binding of a workload that still has a Work in this namespace of the member.
    pub fn workload_in(&self, namespace: &str) -> Option<ObjectKey> {
        let (_, work) = self.facts.find_work(&mut |_, it| self.is_bound_workload(it, namespace))?;
        work.binding.clone()
    }

    /// A workload that stays, and whose next pod will need the object. It may have none just now.
    pub fn next_user(&self, object: &Value) -> Option<String> {
        let namespace = Identity::of(object).namespace;
        self.works(|it| !it.is_unwanted() && self.is_bound_workload(it, namespace)).find_map(
            |work| {
                let manifest = work.spec.workload.manifests.first()?;
                let needs_it = pods::needs(kinds::of(manifest).pod(manifest)?, object);
                (needs_it && Holding::of(&work).run() != Some(Run::Finished))
                    .then(|| manifest::title(manifest))
            },
        )
    }

    /// What may be using an object under Karmada's agent. The hub cannot look there, so it goes by Works.
    pub fn presumed_user(&self, object: &Value) -> Option<String> {
        if Nature::of(object) == Nature::Schedule {
            let run = object.pointer("/status/active/0")?;
            return Some(format!("Job {}", run["name"].as_str().unwrap_or_default()));
        }
        let Identity { namespace, kind, .. } = Identity::of(object);
        self.works(|it| it.is_bound_in(namespace)).find_map(|neighbour| {
            let manifest = neighbour.spec.workload.manifests.first()?;
            let pod = kinds::of(manifest).pod(manifest)?;
            let held = Holding::of(&neighbour);
            // In the middle of a rollout, pods of the last revision may name objects that the
            // present manifest does not.
            let is_rolling = held.health != Health::Healthy
                || held.current_counts().is_none_or(|it| it.pods > it.desired);
            (pods::needs(pod, object) || is_rolling && kind != "Service")
                .then(|| manifest::title(manifest))
        })
    }

    /// Whether the Work with this name keeps its copy until someone acts. `None` if there is none.
    pub fn keeps_for_good(&self, work: &str) -> Option<bool> {
        let work = self.facts.work(work)?;
        let kept = condition::find(&work.status.conditions, removal::KEPT);
        Some(kept.is_some_and(removal::is_for_good) && !removal::is_leaving(&work.metadata))
    }

    fn is_bound_workload(&self, work: &WorkSummary, namespace: &str) -> bool {
        work.runs_pods && work.is_bound_in(namespace) && !self.facts.is_orphan(work)
    }

    fn works(&self, is_wanted: impl Fn(&WorkSummary) -> bool) -> impl Iterator<Item = Work> {
        let mut keys = Vec::new();
        self.facts.find_work(&mut |key, work| {
            keys.extend(is_wanted(work).then(|| key.clone()));
            false
        });
        keys.into_iter().filter_map(|key| self.facts.work(&key.name))
    }
}
