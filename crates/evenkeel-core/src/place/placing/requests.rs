//! What a rebalancer asks of one workload: a fresh placement, or the way back from it.

use evenkeel_api::keys::annotation;
use evenkeel_api::{BindingSpec, Cluster, TargetCluster, Time, names};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::due::Trigger;
use super::placer::{Placer, is_pinned};
use crate::binding::history::{LastRebalance, Refusal, RequestId, Served};
use crate::binding::record::MoveRecord;
use crate::binding::shape::{is_divided, same_shares, total};
use crate::object::meta;
use crate::schedule::{self, Decision, Failure, Mode};
use crate::whole_seconds;

/// For this long, a second rebalance of an unchanged fleet keeps the first one's answer.
const FRESH_FOR: SignedDuration = SignedDuration::from_mins(5);

impl Placer<'_> {
    pub(super) fn rebalance(
        &mut self,
        id: &RequestId,
        created: Timestamp,
    ) -> Result<Trigger, Failure> {
        let trigger = &mut self.binding.spec.reschedule_triggered_at;
        *trigger = trigger.take().max(Some(Time(created)));
        self.history.trigger = trigger.as_ref().map(|time| time.0);

        let from = self.live().unwrap_or_else(|| self.binding.spec.clusters.clone());
        let just_placed = self.history.fresh.as_ref().is_some_and(|fresh| {
            self.fleet.now.duration_since(fresh.at) < FRESH_FOR
                && fresh.inputs == self.fingerprint(&from)
        });
        let term = self.history.term.clone();
        let decided = (!just_placed).then(|| self.decide(Trigger::Asked)).transpose();
        let refusal = decided.as_ref().err().map(Refusal::from);
        self.history.retry = decided.as_ref().is_err_and(|failure| !is_pinned(failure));
        self.history.remember(Served {
            id: id.clone(),
            from: from.clone(),
            term: term.clone(),
            refusal,
        });

        if let Some(Decision { clusters, term, skipped, .. }) = decided? {
            let at = whole_seconds(self.fleet.now);
            let inputs = self.fingerprint(&clusters);
            let skipped = Failure { attempts: skipped }.to_string();
            self.history.fresh = Some(LastRebalance { at, inputs, skipped });
            self.settle(clusters, term);
        } else {
            self.settle(from, term);
        }
        Ok(Trigger::Asked)
    }

    pub(super) fn abort(&mut self, id: &RequestId) -> Option<Trigger> {
        let served = self.history.served(id).filter(|served| served.refusal.is_none())?.clone();
        // The workload goes back only if its move is still this rebalancer's. A placement that was
        // made since for another reason is not undone.
        let mover = MoveRecord::of(self.binding).and_then(|record| record.by);
        let way_back = mover.filter(|it| it.uid == id.uid).and_then(|_| self.way_back(&served));
        let message = if way_back.is_some() { "aborted; it moves back" } else { "aborted" }.into();
        let refusal = Some(Refusal { reason: Refusal::ABORTED.into(), message });
        self.history.remember(Served { refusal, ..served.clone() });
        way_back.map(|clusters| {
            // `settle` notes the present policy as applied. That is undone here, so that an edit of
            // the policy which has not been placed yet stays due.
            let applied = annotation::APPLIED_PLACEMENT;
            let rules = meta::annotation(&self.binding.metadata, applied).map(String::from);
            self.settle(clusters, served.term);
            meta::set_annotation(&mut self.binding.metadata, applied, rules.as_deref());
            Trigger::Asked
        })
    }

    /// Where the workload came from, at the size that it has been scaled to since.
    fn way_back(&self, served: &Served) -> Option<Vec<TargetCluster>> {
        let spec = &self.binding.spec;
        let mut from = served.from.clone();
        if !is_divided(spec) {
            from.iter_mut().for_each(|copy| copy.replicas = spec.replicas);
        }
        if !is_divided(spec) || total(&from) == total(&spec.clusters) {
            return Some(from);
        }
        let replicas = total(&spec.clusters).try_into().ok()?;
        let earlier = BindingSpec { replicas, clusters: from, ..spec.clone() };
        let shunned = self.shunned();
        let term = served.term.as_deref();
        let placed =
            self.schedule_without(shunned, earlier, Mode::Steady, term, self.fleet.reserved);
        let placed = placed.and_then(|it| self.confine(it, Trigger::Scaled)).ok()?;
        let is_back = placed.term == served.term && !same_shares(&placed.clusters, &spec.clusters);
        is_back.then_some(placed.clusters)
    }

    /// Everything that a fresh placement depends on, except the load that rebalancing itself shifts.
    fn fingerprint(&self, placed: &[TargetCluster]) -> u32 {
        let spec = &self.binding.spec;
        let eligible = schedule::eligible(spec, self.fleet.clusters).into_iter().map(|cluster| {
            let capacity = cluster.status.resource_summary.as_ref().map(|sum| &sum.allocatable);
            let Cluster { metadata, spec, .. } = cluster;
            json!([metadata.name, metadata.labels, spec, capacity])
        });
        let eligible: Vec<_> = eligible.collect();
        let workload = json!([
            spec.placement,
            spec.replicas,
            spec.replica_requirements,
            spec.components,
            placed
        ]);
        names::fnv1a32(&json!([workload, eligible, self.fleet.demand]).to_string())
    }
}
