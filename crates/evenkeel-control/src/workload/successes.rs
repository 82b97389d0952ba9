//! Karmada's event for each step that has gone well, for those who ask for all events.

use evenkeel_api::{Work, condition};
use evenkeel_core::binding::conditions::SCHEDULED;
use evenkeel_core::binding::dependencies::Parent;
use evenkeel_core::binding::shape::Shares;
use evenkeel_core::render;
use evenkeel_core::work::holding::{Delivery, Holding, staying};

use super::Pass;
use super::claiming::title;
use super::dispatch::Dispatched;
use crate::EventLevel;
use crate::hub::Subject;

impl Pass<'_> {
    /// Says what holds now. The event writer drops what it has said lately.
    pub(super) fn note_successes(&self, dispatched: &Dispatched) {
        if self.hub.options.events != EventLevel::All {
            return;
        }
        self.note_following();
        let Some(policy) = &self.policy else { return };
        let (spec, reported) = (&self.binding.spec, &self.binding.status);
        self.note("ApplyPolicySucceed", format!("It follows {}.", title(&policy.0)));
        if spec.replicas > 0 {
            self.note("GetReplicasSucceed", format!("It asks for {} replicas.", spec.replicas));
        }
        if let Some(parent) = Parent::of(&self.binding).filter(|_| self.script_error.is_none()) {
            let message = format!("Its dependencies are known: {} in all.", parent.needs.len());
            self.note("GetDependenciesSucceed", message);
        }
        if self.refusal.is_none() && condition::is_true(&reported.conditions, SCHEDULED) {
            let message = format!("It is placed on {}.", Shares(&spec.clusters));
            self.note_on_both("ScheduleBindingSucceed", &message);
        }
        if dispatched.obstacles.is_empty() && dispatched.error.is_none() && !self.works.is_empty() {
            self.note_on_both("SyncWorkSucceed", "Its Works are up to date.");
        }
        if reported.aggregated_status.iter().any(|member| member.applied) {
            self.note_on_both("AggregateStatusSucceed", "The members' status is collected.");
        }
        let staying = self.works.iter().zip(&self.holdings).filter(|(_, held)| !held.leaving);
        staying.for_each(|(work, held)| self.note_copy(work, held));
    }

    /// Tells each parent that this dependency has a Work wherever the parent is.
    fn note_following(&self) {
        let object = self.located.template.identity();
        for (key, Parent { clusters, .. }) in &self.parents {
            if !clusters.is_empty()
                && clusters.iter().all(|target| staying(&self.holdings, &target.name).is_some())
                && let Some(stored) = self.hub.bindings.get(key).found()
                && let Ok(parent) = stored.packed.unpack()
            {
                let names: Vec<_> = clusters.iter().map(|target| target.name.as_str()).collect();
                self.hub.note(
                    Subject::binding(&parent.metadata),
                    "SyncScheduleResultToDependenciesSucceed",
                    format!("{} {} follows it to {}.", object.kind, object.name, names.join(", ")),
                );
            }
        }
    }

    fn note_copy(&self, work: &Work, Holding { cluster, delivery, .. }: &Holding) {
        for policy in render::overridden_by(work) {
            let message = format!("The override policy {policy} is applied for {cluster}.");
            self.note("ApplyOverridePolicySucceed", message);
        }
        if *delivery == Delivery::Applied {
            self.note("SyncSucceed", format!("{cluster} has accepted its copy."));
        }
    }

    fn note(&self, reason: &'static str, message: String) {
        self.hub.note(Subject::template(&self.located.template), reason, message);
    }

    fn note_on_both(&self, reason: &'static str, message: &str) {
        self.hub.note(Subject::binding(&self.binding.metadata), reason, message.into());
        self.note(reason, message.into());
    }
}
