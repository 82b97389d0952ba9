//! What the rest of the hub means for the Works of one member.
//!
//! The code that talks to a member asks these questions, and so needs to know no binding or policy.

use std::time::Duration;

use evenkeel_api::{
    Binding, Health, MetadataOnly, MoveOptions, ObjectKey, ObjectMeta, Work, condition, names,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Facts, MemberView, WorkSummary};
use crate::binding::conditions::SCHEDULED;
use crate::binding::record::MoveRecord;
use crate::binding::traits;
use crate::interpret::kinds::{self, Run};
use crate::interpret::pods;
use crate::interpret::rules::Rules;
use crate::moves;
use crate::object::manifest::{self, Identity};
use crate::object::meta;
use crate::place::{placing, runs};
use crate::work::holding::Holding;
use crate::work::owner;
use crate::work::removal::{self, KeepReason, Nature, RemovalOrder};

pub struct Surroundings<'a> {
    facts: &'a dyn Facts,
    cluster: &'a str,
}

impl<'a> Surroundings<'a> {
    pub fn new(facts: &'a dyn Facts, cluster: &'a str) -> Self {
        Self { facts, cluster }
    }

    pub fn member(&self) -> MemberView {
        self.facts.member(self.cluster)
    }

    pub fn rules(&self, object: &Value) -> Rules {
        self.facts.rules(object)
    }

    /// Whether the hub gives the retain-replicas label to the targets of the autoscalers that it
    /// propagates.
    pub fn marks_autoscaled(&self) -> bool {
        self.facts.settings().controllers.marker
    }

    /// Whether a policy governs the Work's binding. If none does, the Work is not rendered again,
    /// so no later pass would lower an oversized copy.
    pub fn is_placed_by_policy(&self, work: &Work) -> bool {
        let summary = |key| self.facts.binding_summary(&key);
        binding_key(work).is_some_and(|key| summary(key).is_none_or(|it| it.claimant.is_some()))
    }

    /// Whether a new copy is waiting for this Work's name, and may start beside the last one's pods.
    pub fn is_replaced_in_place(&self, work: &Work, manifest: &Value) -> bool {
        self.binding(work).is_some_and(|binding| {
            // A Job that a move brings back is the same run, and must not overlap with its own old
            // pods. One that was deleted and created again is a new run, and may.
            let takes_turns = RemovalOrder::on(&work.metadata) == Some(RemovalOrder::Unplaced)
                && moves::is_exclusive(&binding);
            let is_wanted =
                !meta::is_terminating(&binding.metadata) && binding.spec.is_placed_on(self.cluster);
            is_wanted && !takes_turns && !traits::is_singleton(manifest)
        })
    }

    /// Why a copy cannot be removed yet while its member is emptied by `unjoin --delete`. A
    /// workload that has somewhere else to go first leaves by a safe move. The objects in its
    /// namespace that run no pods leave after it.
    pub fn awaited(&self, work: &Work) -> Option<KeepReason> {
        let binding = self.binding(work)?;
        if runs::is_under_way(&binding, &Holding::of(work)) {
            return work
                .spec
                .workload
                .manifests
                .first()
                .map(manifest::title)
                .map(KeepReason::Ending);
        }
        let scheduled = condition::find(&binding.status.conditions, SCHEDULED);
        let is_moving = if binding.spec.is_placed_on(self.cluster) {
            placing::why_it_stays(&binding).is_none()
                && scheduled.is_none_or(|it| it.status == "True")
        } else {
            // A spare copy has had its order, and its replacement may be waiting for it to go.
            MoveRecord::of(&binding).is_some() && RemovalOrder::on(&work.metadata).is_none()
        };
        let bound = &binding.spec.resource;
        if is_moving || kinds::runs_pods(&bound.api_version, &bound.kind) {
            return is_moving.then_some(KeepReason::Unreplaced);
        }
        let workload = self.workload_in(meta::namespace(&binding.metadata))?;
        Some(KeepReason::InUse(format!("the binding {}", workload.name)))
    }

    /// How long a renamed copy must stay up before the old one goes: as the copy itself says, else
    /// its policy, else the flag. What runs no pods cannot crash, and need not wait.
    pub fn release_delay(&self, work: &Work) -> Duration {
        let runs_pods = |it: &&Value| kinds::of(it).pod(it).is_some();
        let Some(manifest) = work.spec.workload.manifests.iter().find(runs_pods) else {
            return Duration::ZERO;
        };
        let asked = |object: &ObjectMeta| {
            MoveOptions::from_annotations(object.annotations.as_ref()?).ok()?.release_delay
        };
        let by_policy = || {
            let policy = self.facts.binding_summary(&binding_key(work)?)?.claimant.clone()?;
            asked(&self.facts.policy(&policy).found()?.metadata)
        };
        let own = MetadataOnly::deserialize(manifest).ok().and_then(|it| asked(&it.metadata));
        own.or_else(by_policy).unwrap_or(self.facts.settings().release_delay)
    }

    /// The binding of a workload that still has a Work in this namespace of the member.
    pub fn workload_in(&self, namespace: &str) -> Option<ObjectKey> {
        let (_, work) = self
            .facts
            .find_work(self.cluster, &mut |_, it| self.is_bound_workload(it, namespace))?;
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

    /// What may be using an object in a Pull member. The hub cannot look there, so it goes by Works.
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
        let work = self
            .facts
            .work(&ObjectKey::new(&names::execution_namespace(self.cluster), work))
            .found()?;
        let kept = condition::find(&work.status.conditions, removal::KEPT);
        Some(kept.is_some_and(removal::is_for_good) && !removal::is_leaving(&work.metadata))
    }

    /// A Work whose binding is gone is left alone for good, so nothing may wait for it.
    fn is_bound_workload(&self, work: &WorkSummary, namespace: &str) -> bool {
        work.runs_pods
            && work.is_bound_in(namespace)
            && work.binding.as_ref().is_some_and(|key| self.facts.may_have_binding(key))
    }

    fn works(&self, is_wanted: impl Fn(&WorkSummary) -> bool) -> impl Iterator<Item = Work> {
        let mut keys = Vec::new();
        self.facts.find_work(self.cluster, &mut |key, work| {
            keys.extend(is_wanted(work).then(|| key.clone()));
            false
        });
        keys.into_iter().filter_map(|key| self.facts.work(&key).found())
    }

    fn binding(&self, work: &Work) -> Option<Binding> {
        self.facts.binding(&binding_key(work)?).found()
    }
}

fn binding_key(work: &Work) -> Option<ObjectKey> {
    owner::binding_of(&work.metadata).map(|(namespace, name)| ObjectKey::new(namespace, name))
}
