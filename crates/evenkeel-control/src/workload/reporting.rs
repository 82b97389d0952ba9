//! Status on its way back: to the binding, to the template, and the members' total after those.

use std::time::{Duration, Instant};

use evenkeel_api::{Binding, BindingStatus, condition, names};
use evenkeel_core::binding::conditions::SCHEDULED;
use evenkeel_core::binding::history::History;
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::binding::{dependencies, shape};
use evenkeel_core::interpret::{kinds, rules};
use evenkeel_core::moves::{self, Moving, Pace, Route};
use evenkeel_core::report::progress;
use evenkeel_core::report::status::{self, DeliveryState, Notice};
use evenkeel_core::report::syncer::{self, SyncDecision};
use evenkeel_core::work::holding::Delivery;
use evenkeel_core::work::owner;
use evenkeel_runtime::{Error, Next, ObjectKey, Severity};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::dispatch::Dispatched;
use super::{Pass, diagnosis};
use crate::hub::{Delay, Subject};
use crate::rebalancer;

/// While members are still answering, their reports share one write this often.
const COALESCE_FOR: Duration = Duration::from_secs(1);
/// A move that has made no progress for this long has its members asked why.
const DIAGNOSE_AFTER: SignedDuration = SignedDuration::from_secs(4);
const RECHECK_MOVE_AFTER: Duration = Duration::from_secs(5);
const RECHECK_STALL_AFTER: Duration = Duration::from_secs(20);
/// A wait of the replica syncer that lasts this long is shown on the binding.
const LONG_WAIT: Duration = Duration::from_secs(10);

impl Pass<'_> {
    pub(super) async fn report(&mut self, dispatched: &Dispatched) -> Result<Next, Error> {
        let (hub, now) = (self.hub, Timestamp::now());
        let mut reported = self.binding.clone();
        let status = &mut reported.status;
        if self.policy.is_some() && shape::is_ours(&self.binding.spec) {
            status::report_scheduling(status, &self.binding, self.refusal.as_ref(), now);
        }
        if self.policy.is_none() {
            // No placement books it any more, and what it was promised may never be sent.
            hub.ledger.lock().book(self.key, &self.binding, &self.holdings, (Instant::now(), now));
        }
        let holders = self.holdings.iter().map(|held| &held.cluster);
        let down = holders.filter(|name| hub.fleet.is_out_of_service(name)).cloned().collect();
        status::report_members(
            status,
            &self.binding,
            &self.holdings,
            &dispatched.obstacles,
            &down,
            now,
        );
        dependencies::report(status, &self.missing_dependencies(), now);
        let mut next = self.report_move(status, dispatched, now).await;
        self.report_delivery(status, dispatched, now);
        status::report_notices(status, &self.located.template, &self.binding, &self.holdings, now);
        next = next.or_sooner(self.report_troubles(status, now).await);
        let summed = self.sum(status, now);
        next = next.or_sooner(self.report_scripts(status, dispatched, now));
        let (verdict, recheck) = self.judge_total(&mut reported, summed.as_ref(), now);
        next = next.or_sooner(recheck);
        progress::report_binding(&mut reported, now);
        rebalancer::wake(hub, &self.binding);

        let delay = (Delay::BindingStatus, self.key.clone());
        let has_news = reported != self.binding || summed.is_some();
        let is_urgent = status::is_settled(&self.holdings)
            || Notice::all(&reported.status.conditions)
                != Notice::all(&self.binding.status.conditions)
            || Pace::of(&reported.status) != Pace::of(&self.binding.status);
        if has_news
            && !is_urgent
            && let Some(left) = hub.delays.wait(&delay, COALESCE_FOR)
        {
            return Ok(next.or_sooner(Next::After(left)));
        }
        let (store, old) = (hub.bindings.store(self.key), &self.binding);
        store.update_status(&old.metadata, (&old.status, &reported.status)).await?;
        self.announce(&reported.status);
        if let Some(summed) = summed {
            self.show_on_template(summed).await?;
        }
        hub.delays.clear(&delay);
        if let SyncDecision::Write(total) = verdict {
            self.located.set_replicas(total).await?;
        }
        Ok(next)
    }

    async fn show_on_template(&mut self, summed: Value) -> Result<(), Error> {
        let plainer = status::for_older_hub(&self.located.template, &summed);
        match (self.located.set_status(summed).await, plainer) {
            (Err(Error::Refused { code: 422, .. }), Some(plainer)) => {
                self.located.set_status(plainer).await
            }
            (outcome, _) => outcome,
        }
    }

    fn report_delivery(&self, status: &mut BindingStatus, dispatched: &Dispatched, now: Timestamp) {
        let is_frozen = self.policy.is_none() && MoveRecord::of(&self.binding).is_some();
        let halted_by = match self.uncounted() {
            Some(error) => Some(error.to_string()),
            None if is_frozen => dispatched.halted_by.clone(),
            None => dispatched.error.as_ref().map(|_| "a Work is yet to be written".into()),
        };
        let sending = DeliveryState {
            template: &self.located.template,
            binding: &self.binding,
            works: &self.works,
            holdings: &self.holdings,
            is_followed: self.policy.is_some() || !self.parents.is_empty(),
            halted_by: halted_by.as_deref(),
        };
        status::report_delivery(status, &sending, now);
    }

    async fn report_move(
        &self,
        status: &mut BindingStatus,
        dispatched: &Dispatched,
        now: Timestamp,
    ) -> Next {
        let Some(record) = MoveRecord::of(&self.binding) else {
            moves::report(status, None, now);
            return Next::OnChange;
        };
        let is_stuck = status.move_progress.as_ref().is_some_and(|progress| {
            progress.remaining <= dispatched.route.remaining
                && now.duration_since(progress.last_progress_time.0) >= DIAGNOSE_AFTER
        });
        let moving = Moving {
            route: &self.explained(dispatched, is_stuck).await,
            halted_by: dispatched.halted_by.clone(),
            placed_at: History::of(&self.binding).at.unwrap_or(record.since),
            deadline: self.move_deadline(),
        };
        moves::report(status, Some(&moving), now);
        match Pace::of(status) {
            Some(Pace::Moving) => {
                Next::After(RECHECK_MOVE_AFTER.min(moving.deadline.max(COALESCE_FOR)))
            }
            Some(Pace::Stalled) => Next::After(RECHECK_STALL_AFTER),
            Some(Pace::Paused) | None => Next::OnChange,
        }
    }

    fn move_deadline(&self) -> Duration {
        let options = &self.hub.options;
        let is_eviction = !self.binding.spec.graceful_eviction_tasks.is_empty();
        options.move_deadline.min(if is_eviction {
            options.eviction.timeout
        } else {
            Duration::MAX
        })
    }

    /// The route, with the best cause that is known for each of its waits.
    async fn explained(&self, dispatched: &Dispatched, is_stuck: bool) -> Route {
        let mut route = dispatched.route.clone();
        for (cluster, obstacle) in &dispatched.obstacles {
            route.blame(cluster, obstacle);
        }
        let work_name = owner::work_name(self.located.template.identity());
        let asked = route.waits.iter_mut().filter(|_| is_stuck).map(|wait| async {
            let Some((work, held)) = self
                .works
                .iter()
                .zip(&self.holdings)
                .find(|(_, held)| held.cluster == wait.cluster)
            else {
                return;
            };
            if let Delivery::Refused(_) = held.delivery {
                // Its own retries may be many minutes apart by now, and a move is waiting.
                let key = ObjectKey::new(&names::execution_namespace(&held.cluster), &work_name);
                self.hub.queues.members.send(&key);
            } else if wait.cause.is_none() {
                wait.cause = diagnosis::members_reason(self.hub, &wait.cluster, work).await;
            }
        });
        join_all(asked).await;
        route
    }

    /// The syncer's verdict on the statuses that are about to be stored.
    fn judge_total(
        &self,
        reported: &mut Binding,
        summed: Option<&Value>,
        now: Timestamp,
    ) -> (SyncDecision, Next) {
        let (hub, delay) = (self.hub, (Delay::SyncerComplaint, self.key.clone()));
        let mut verdict = SyncDecision::NothingToDo;
        if hub.options.controllers.syncer
            && self.policy.is_some()
            && kinds::retains_replicas(&self.located.template.object)
        {
            let mut template = self.located.template.clone();
            if let Some((fields, summed)) = template.object.as_object_mut().zip(summed) {
                fields.insert("status".into(), summed.clone());
            }
            let unreachable = hub.unheard(reported.spec.clusters.iter().map(|to| &to.name));
            verdict = syncer::verdict(&template, reported, &self.holdings, &unreachable);
        }
        let SyncDecision::Wait(hold) = &verdict else {
            hub.delays.clear(&delay);
            syncer::report(&mut reported.status, None, &self.holdings, now);
            return (verdict, Next::OnChange);
        };
        let is_shown = condition::find(&reported.status.conditions, syncer::REPLICAS_SYNCED)
            .is_some_and(|shown| shown.status == "False");
        let left = hub.delays.wait(&delay, LONG_WAIT).filter(|_| !is_shown);
        syncer::report(&mut reported.status, left.is_none().then_some(hold), &self.holdings, now);
        (verdict, left.map_or(Next::OnChange, Next::After))
    }

    fn announce(&self, status: &BindingStatus) {
        let before = &self.binding.status;
        let tell = |severity, reason, message: &str| {
            self.hub.tell(
                Subject::binding(&self.binding.metadata),
                severity,
                reason,
                message.into(),
            );
            self.hub.tell(
                Subject::template(&self.located.template),
                severity,
                reason,
                message.into(),
            );
        };
        let scheduled =
            |status: &BindingStatus| condition::find(&status.conditions, SCHEDULED).cloned();
        if let Some(refusal) =
            self.refusal.as_ref().filter(|_| scheduled(before) != scheduled(status))
        {
            tell(Severity::Warning, "ScheduleBindingFailed", &refusal.message);
        }
        if let Some(failure) = rules::failure(&status.conditions)
            && rules::failure(&before.conditions) != Some(failure)
        {
            tell(Severity::Warning, rules::SCRIPT_FAILED, failure);
        }
        // Once for each spell, since a member's words change with every retry.
        for notice in Notice::all(&status.conditions) {
            if let Some(reason) = notice.event()
                && condition::find(&before.conditions, notice.kind).is_none()
            {
                tell(Severity::Warning, reason, &notice.message);
            }
        }
        if Pace::of(status) == Some(Pace::Stalled)
            && Pace::of(before) != Some(Pace::Stalled)
            && let Some(moving) = condition::find(&status.conditions, moves::MOVING)
        {
            tell(Severity::Warning, "MoveStalled", &moving.message);
        }
    }
}
