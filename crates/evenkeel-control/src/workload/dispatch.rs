//! Taking the Works one step towards the placement. The only place where a workload shrinks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_api::{MoveOptions, ObjectMeta};
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::moves::{self, Circumstances, Proven, Route};
use evenkeel_core::object::meta;
use evenkeel_core::rebalance;
use evenkeel_core::report::status::Obstacles;
use evenkeel_core::work::holding::Holding;
use evenkeel_runtime::{Error, Next, ObjectKey, Severity};
use jiff::Timestamp;

use super::{Pass, holdings};
use crate::hub::Subject;

#[derive(Default)]
pub(super) struct Dispatched {
    pub(super) route: Route,
    pub(super) halted_by: Option<String>,
    pub(super) obstacles: Obstacles,
    /// The first write that failed. The others were still made.
    pub(super) error: Option<Error>,
}

impl Pass<'_> {
    pub(super) async fn dispatch(&mut self) -> Result<Dispatched, Error> {
        let record = MoveRecord::of(&self.binding);
        if let Some(error) = self.uncounted() {
            return Ok(Dispatched { halted_by: Some(error.to_string()), ..Dispatched::default() });
        }
        let halted_by = match self.policy {
            Some(_) => record.as_ref().and_then(|record| self.paused_by(record)),
            None => Some("No policy selects the workload, so its copies stay as they are.".into()),
        };
        if self.policy.is_none() && record.is_some() {
            return Ok(Dispatched { halted_by, ..Dispatched::default() });
        }
        let route = self.route(record.as_ref(), halted_by.is_some()).await;
        let mut dispatched = Dispatched { route, halted_by, ..Dispatched::default() };
        let (waiting, next) = self.awaiting_dependencies();
        self.next = self.next.or_sooner(next);
        let next = self.write_works(&mut dispatched, &waiting).await;
        self.next = self.next.or_sooner(next);
        if !self.hub.are_current(self.key, &self.works) {
            self.works = self.hub.works_of(self.key)?;
            self.holdings = holdings(&self.works);
        }

        if let Some(record) = record.filter(|_| dispatched.error.is_none()) {
            let mut next = self.binding.clone();
            if dispatched.route.remaining == 0 {
                MoveRecord::clear(&mut next);
            } else if dispatched.route.frees_autoscalers {
                record.release(&mut next);
            }
            let (store, old) = (self.hub.bindings.store(self.key), &self.binding);
            if let Some(reply) = store.update(&old.metadata, (old, &next)).await? {
                self.binding = reply.decode()?;
            }
        }
        Ok(dispatched)
    }

    async fn route(&mut self, record: Option<&MoveRecord>, paused: bool) -> Route {
        let targets = self.binding.spec.clusters.iter().map(|target| &target.name);
        let involved = targets.chain(self.holdings.iter().map(|held| &held.cluster));
        // One that has not been probed since a restart still counts towards the surge.
        let mut unreachable: BTreeSet<_> =
            involved.clone().filter(|name| self.hub.fleet.is_unreachable(name)).cloned().collect();
        let is_failing =
            |name: &&String| record.is_some() && self.hub.fleet.is_out_of_service(name);
        let out_of_service = &involved.filter(is_failing).cloned().collect();
        let options = record.map(|_| self.move_options()).unwrap_or_default();
        let (down, lingering) = (&self.hub.down(unreachable.iter()), &self.lingering.clone());
        let barred = &if record.is_some() { self.barred().await } else { BTreeMap::new() };
        let known = Circumstances {
            options,
            paused,
            down,
            out_of_service,
            lingering,
            barred,
            ..Circumstances::default()
        };
        let reported = Circumstances { unreachable: &unreachable, ..known };
        let reported = moves::route(&self.binding, &self.holdings, &reported);
        let Some(record) = record else {
            self.hub.probations.lock().remove(self.key);
            return reported;
        };
        // The release delay is timed on what the pods show, so it is left out until they are seen.
        let holdings = if reported.needs_look {
            self.confirm(record, &mut unreachable).await
        } else {
            self.holdings.clone()
        };
        let proven = self.proven((&holdings, &unreachable), options.release_delay);
        let confirmed =
            Circumstances { unreachable: &unreachable, proven: proven.as_ref(), ..known };
        moves::route(&self.binding, &holdings, &confirmed)
    }

    fn proven(
        &mut self,
        seen: (&[Holding], &BTreeSet<String>),
        delay: Option<Duration>,
    ) -> Option<Proven> {
        let (mut probations, now) = (self.hub.probations.lock(), Timestamp::now());
        let Some(delay) = delay.filter(|delay| !delay.is_zero()) else {
            probations.remove(self.key);
            return None;
        };
        let probation = probations.entry(self.key.clone()).or_default();
        let proven = probation.observe(&self.binding, seen, delay, now);
        if let Some(due) = proven.next {
            self.next = self.next.or_sooner(Next::After(due.duration_since(now).unsigned_abs()));
        }
        Some(proven)
    }

    fn paused_by(&self, record: &MoveRecord) -> Option<String> {
        let mover = record.by.as_ref()?;
        let stored = self.hub.rebalancers.get(&ObjectKey::cluster_scoped(&mover.name)).found()?;
        (meta::uid(&stored.0.metadata) == mover.uid && rebalance::is_paused(&stored.0))
            .then(|| format!("The rebalancer {} is paused.", mover.name))
    }

    /// The template's annotations, else its policy's, else the flags.
    fn move_options(&self) -> MoveOptions {
        let template = &self.located.template;
        let complain = |problem: String| {
            let message = format!("A move option is ignored: {problem}.");
            self.hub.tell(
                Subject::template(template),
                Severity::Warning,
                "InvalidMoveOption",
                message,
            );
            MoveOptions::default()
        };
        let of = |object: &ObjectMeta| {
            let read = object.annotations.as_ref().map(MoveOptions::from_annotations).transpose();
            read.map_or_else(|invalid| complain(invalid.to_string()), Option::unwrap_or_default)
        };
        let policy = self.policy.as_ref().map(|policy| of(&policy.0.metadata)).unwrap_or_default();
        let options = of(&template.meta).or(policy);
        if options.leaves_no_room() {
            complain("max-surge and max-unavailable are both 0, so a surge of 1 is used".into());
        }
        options.or(MoveOptions {
            strategy: Some(self.hub.options.move_strategy),
            release_delay: Some(self.hub.options.release_delay),
            ..MoveOptions::default()
        })
    }
}
