//! Taking the Works one step towards the placement. The only place where a workload shrinks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_api::{MoveOptions, ObjectMeta};
use evenkeel_core::holding::Holding;
use evenkeel_core::moves::{self, Conditions, Record, Route};
use evenkeel_core::status::Obstacles;
use evenkeel_core::{meta, rebalance};
use evenkeel_runtime::{Error, Next, ObjectKey, Severity};
use futures::future::join_all;
use jiff::Timestamp;

use super::{Pass, holdings};
use crate::execution;
use crate::hub::Subject;

/// A member that takes longer to confirm its report is taken for unreachable in this step.
const CONFIRM_WITHIN: Duration = Duration::from_secs(3);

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
        let record = Record::of(&self.binding);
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
        let route = self.route(record.is_some(), halted_by.is_some()).await;
        let mut dispatched = Dispatched { route, halted_by, ..Dispatched::default() };
        let (waiting, next) = self.awaiting_dependencies();
        self.next = self.next.or_sooner(next);
        let next = self.write_works(&mut dispatched, &waiting).await;
        self.next = self.next.or_sooner(next);
        if !self.hub.are_current(self.key, &self.works) {
            self.works = self.hub.works_of(self.key)?;
            self.holdings = holdings(&self.works);
        }

        if record.is_some() && dispatched.route.remaining == 0 && dispatched.error.is_none() {
            let mut arrived = self.binding.clone();
            Record::clear(&mut arrived);
            let (store, old) = (self.hub.bindings.store(self.key), &self.binding);
            if let Some(reply) = store.update(&old.metadata, (old, &arrived)).await? {
                self.binding = reply.decode()?;
            }
        }
        Ok(dispatched)
    }

    async fn route(&mut self, is_moving: bool, paused: bool) -> Route {
        let targets = self.binding.spec.clusters.iter().map(|target| &target.name);
        let involved = targets.chain(self.holdings.iter().map(|held| &held.cluster));
        // One that has not been probed since a restart still counts towards the surge.
        let mut unreachable: BTreeSet<_> =
            involved.filter(|name| self.hub.fleet.is_unreachable(name)).cloned().collect();
        let options = if is_moving { self.move_options() } else { MoveOptions::default() };
        let down = self.hub.down(unreachable.iter());
        let barred = &if is_moving { self.barred().await } else { BTreeMap::new() };
        let (hub, key, binding, lingering) = (self.hub, self.key, &self.binding, &self.lingering);
        let mut route = |holdings: &[Holding], unreachable: &BTreeSet<String>| {
            let (mut probations, now) = (hub.probations.lock(), Timestamp::now());
            let proven = options.release_delay.filter(|delay| !delay.is_zero()).map(|delay| {
                probations.entry(key.clone()).or_default().observe(
                    binding,
                    (holdings, unreachable),
                    delay,
                    now,
                )
            });
            match proven.as_ref().map(|proven| proven.next) {
                Some(Some(due)) => {
                    self.next =
                        self.next.or_sooner(Next::After(due.duration_since(now).unsigned_abs()))
                }
                Some(None) => {}
                None => drop(probations.remove(key)),
            }
            let (down, proven) = (&down, proven.as_ref());
            moves::route(
                binding,
                holdings,
                &Conditions { options, paused, unreachable, down, proven, lingering, barred },
            )
        };
        let planned = route(&self.holdings, &unreachable);
        if !planned.releases {
            return planned;
        }
        // A report can be a second old, or older than a restart: look before taking replicas away.
        let mut confirmed = self.holdings.clone();
        let looks = self
            .works
            .iter()
            .map(|work| tokio::time::timeout(CONFIRM_WITHIN, execution::look(self.hub, work)));
        for (held, look) in confirmed.iter_mut().zip(join_all(looks).await) {
            if self.hub.fleet.is_pulled(&held.cluster) {
                // Only its agent can look, so its report must do, if the agent is there.
                unreachable.extend(self.hub.unheard([&held.cluster].into_iter()));
            } else if let Ok(Ok(object)) = look {
                held.observe(object.as_ref(), self.located.template.rules());
                unreachable.remove(&held.cluster);
            } else {
                unreachable.insert(held.cluster.clone());
            }
        }
        route(&confirmed, &unreachable)
    }

    fn paused_by(&self, record: &Record) -> Option<String> {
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
