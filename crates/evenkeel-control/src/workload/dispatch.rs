//! Taking the Works one step towards the placement. The only place where a workload shrinks.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_api::{MoveOptions, ObjectMeta, Work};
use evenkeel_core::holding::Holding;
use evenkeel_core::moves::{self, Conditions, Record, Route, Size};
use evenkeel_core::removal::Order;
use evenkeel_core::render::Renderer;
use evenkeel_core::status::Obstacles;
use evenkeel_core::{meta, rebalance};
use evenkeel_runtime::{Error, ObjectKey, Severity};
use futures::future::{join, join_all};

use super::{Pass, holdings};
use crate::execution;
use crate::hub::Subject;
use crate::works::{self, Slot};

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
        self.write_works(&mut dispatched, &waiting).await;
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

    async fn route(&self, is_moving: bool, paused: bool) -> Route {
        let targets = self.binding.spec.clusters.iter().map(|target| &target.name);
        let involved = targets.chain(self.holdings.iter().map(|held| &held.cluster));
        // One that has not been probed since a restart still counts towards the surge.
        let mut unreachable: BTreeSet<_> =
            involved.filter(|name| self.hub.fleet.is_unreachable(name)).cloned().collect();
        let options = if is_moving { self.move_options() } else { MoveOptions::default() };
        let route = |holdings: &[Holding], unreachable: &BTreeSet<String>| {
            let conditions =
                Conditions { options, paused, unreachable, lingering: &self.lingering };
            moves::route(&self.binding, holdings, &conditions)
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
            ..MoveOptions::default()
        })
    }

    /// The clusters that are `waiting` get their first copy in a later pass.
    async fn write_works(&self, dispatched: &mut Dispatched, waiting: &BTreeSet<String>) {
        let overrides = self.hub.overrides.reaching(&self.key.namespace);
        let overrides: Vec<_> = overrides.iter().map(|(_, stored)| &stored.0).collect();
        let renderer =
            Renderer::new(&self.located.template, &overrides).beside(&self.binding, &self.works);
        let sizes = &dispatched.route.sizes;
        let is_over =
            |(_, held): &(&Work, &Holding)| !held.leaving && !sizes.contains_key(&held.cluster);
        let over = self.works.iter().zip(&self.holdings).filter(is_over);
        // What has lost its policy keeps its last rendered form, unless something depends on it.
        let is_rendered = self.policy.is_some() || !self.parents.is_empty();
        let due = || sizes.iter().filter(|(cluster, _)| is_rendered && !waiting.contains(*cluster));
        let (sent, deleted) = join(
            join_all(due().map(|(cluster, size)| self.send(&renderer, cluster, size))),
            join_all(over.map(|(work, _)| {
                works::retire(self.hub, work, Some(&self.binding), Order::Unplaced)
            })),
        )
        .await;

        for ((cluster, _), outcome) in due().zip(sent) {
            let obstacle = outcome.unwrap_or_else(|error| {
                let obstacle =
                    (!error.is_conflict()).then(|| format!("its Work cannot be written: {error}"));
                dispatched.error.get_or_insert(error);
                obstacle
            });
            dispatched.obstacles.extend(obstacle.map(|obstacle| (cluster.clone(), obstacle)));
        }
        dispatched.error = dispatched.error.take().or(deleted.into_iter().find_map(Result::err));
    }

    /// Returns what keeps the cluster from getting its copy. It then keeps the last good one.
    async fn send(
        &self,
        renderer: &Renderer<'_>,
        cluster: &str,
        size: &Size,
    ) -> Result<Option<String>, Error> {
        let template = &self.located.template;
        let Some(cluster) =
            self.hub.fleet.cluster(cluster).filter(|it| !meta::is_terminating(&it.metadata))
        else {
            return Ok(Some("it is no longer a member".into()));
        };
        let mut draft =
            match works::slot(self.hub, template, &cluster, Some(self.key), &self.works)? {
                Slot::Free(draft) => draft,
                Slot::Clearing => return Ok(None),
                Slot::Taken(why) => return Ok(Some(why)),
            };
        if let Err(error) = renderer.bound(&mut draft.work, &self.binding, &cluster, size) {
            let about = Subject::template(template);
            self.hub.tell(about, Severity::Warning, error.reason(), error.to_string());
            draft.keep(self.hub, &self.binding).await?;
            return Ok(Some(error.to_string()));
        }
        if draft.drops_an_override() && self.has_lost_its_policy().await? {
            return Ok(None);
        }
        draft.store(self.hub).await.map(|()| None)
    }
}
