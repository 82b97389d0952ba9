//! Karmada's event for each step that has gone well, for those who ask for all events.

use evenkeel_api::{Work, condition};
use evenkeel_core::holding::{Delivery, Holding};
use evenkeel_core::rebalance::Shares;
use evenkeel_core::{render, status};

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
        let Some(policy) = &self.policy else { return };
        let (spec, reported) = (&self.binding.spec, &self.binding.status);
        self.note("ApplyPolicySucceed", format!("It follows {}.", title(&policy.0)));
        if spec.replicas > 0 {
            self.note("GetReplicasSucceed", format!("It asks for {} replicas.", spec.replicas));
        }
        if self.refusal.is_none() && condition::is_true(&reported.conditions, status::SCHEDULED) {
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
