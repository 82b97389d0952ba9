//! An action's plan, and the write that carries it out.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, bail, ensure};
use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, Kind, ObjectKey, Pacing, WorkloadRebalancer, WorkloadReference};
use evenkeel_core::binding::shape::{losers, workload_of};
use evenkeel_core::claim::Claim;
use evenkeel_core::object::digest;
use evenkeel_core::rebalance::plan::{self, Plan, PlannedMove};
use evenkeel_core::view::drain::{self, Maintenance};
use evenkeel_core::view::plan::{describe, unforeseen};
use evenkeel_core::view::rebalancer::{progress, results};
use evenkeel_core::view::release::{self, ReleaseView};
use evenkeel_core::view::text::{Block, TAKES_WHOLE_SIGHT, row, title};
use evenkeel_core::{cluster, rollout};
use evenkeel_ops::reading::{HubReader, Sight};
use evenkeel_ops::{self as ops, rebalance};
use jiff::Timestamp;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::Action;
use crate::address::{Address, Screen};
use crate::live::Live;

pub(crate) struct Proposal {
    pub(crate) plan: Vec<Block>,
    /// Differs for a plan that does something else. A person confirms one plan, and no other is
    /// carried out.
    pub(crate) seal: String,
    /// What its command needs, to do just the same.
    pub(crate) flags: Vec<String>,
    deed: Deed,
}

enum Deed {
    Create(Vec<WorkloadReference>),
    Trigger(Box<Binding>),
    Taint(String, Maintenance),
    SteerRebalancer(Box<WorkloadRebalancer>, rebalance::Steering),
    SteerRelease(Box<Binding>, rollout::Steering),
}

/// What was done, and the screen of what it made.
pub(crate) struct Done {
    pub(crate) what: String,
    pub(crate) follow: Option<Address>,
}

impl Proposal {
    /// With `as_of`, from all that the hub had then. Without, from what the page has.
    pub(crate) async fn of(
        action: &Action,
        live: &Live,
        as_of: Option<Instant>,
    ) -> anyhow::Result<Self> {
        let hub = &live.hub;
        let binding = async |workload: &WorkloadReference| {
            let kind = Kind::binding(!workload.namespace.is_empty());
            let found = hub.get::<Binding>(kind, &action.home().binding()).await?;
            found.with_context(|| format!("{} is not propagated", title(workload)))
        };
        match action.clone() {
            Action::Rebalance(workload) => {
                let (binding, sight) = (binding(&workload).await?, live.sight(as_of).await?);
                let may_create =
                    hub.may("create", Kind::WorkloadRebalancer, &ObjectKey::default()).await?;
                Ok(spawn_blocking(move || Self::rebalance(&sight, binding, may_create)).await?)
            }
            Action::RebalanceAround(name) => {
                hub.cluster(&name).await?;
                let sight = live.sight(as_of).await?;
                spawn_blocking(move || Self::rebalance_around(&sight, &name)).await?
            }
            Action::Maintain(name, Maintenance::Drain) => {
                hub.cluster(&name).await?;
                let sight = live.sight_for_drain(as_of).await?;
                Ok(spawn_blocking(move || Self::drain(sight, name)).await?)
            }
            Action::Maintain(name, how) => Self::mark(hub, name, how).await,
            Action::SteerRebalancer(name, how) => Self::steer_rebalancer(hub, &name, how).await,
            Action::SteerRelease(workload, how) => {
                let binding = binding(&workload).await?;
                ensure!(
                    how != rollout::Steering::Resume || rollout::Steering::is_paused(&binding),
                    "it is not paused"
                );
                Self::steer_release(binding, how)
            }
            Action::RetryRelease(workload) => {
                let (binding, how) = (binding(&workload).await?, rollout::Steering::Resume);
                let is_retry =
                    how.annotation(&binding).is_ok_and(|(key, _)| key == annotation::RETRIED);
                ensure!(is_retry, "it is paused, or its latest release has not failed");
                Self::steer_release(binding, how)
            }
        }
    }

    pub(crate) async fn carry_out(self, hub: &HubReader) -> anyhow::Result<Done> {
        let (what, follow) = match self.deed {
            Deed::Create(workloads) => {
                let name = rebalance::fresh_name();
                let manifest = rebalance::manifest(
                    &name,
                    workloads,
                    Some(rebalance::DEFAULT_TTL),
                    Pacing::default(),
                );
                rebalance::create(hub, &name, manifest).await?;
                let follow = Some(Address::named(Screen::Rebalancer, &name));
                (format!("The rebalancer {name} was created."), follow)
            }
            Deed::Trigger(binding) => {
                rebalance::trigger(hub, &binding).await?;
                (
                    format!(
                        "A fresh placement of {} was asked for.",
                        title(&workload_of(&binding))
                    ),
                    None,
                )
            }
            Deed::Taint(name, how) => {
                ops::drain::taint(hub, &name, how).await?;
                let done = match how {
                    Maintenance::Cordon => "was cordoned",
                    Maintenance::Drain => "has begun to drain",
                    Maintenance::Uncordon => "was uncordoned",
                };
                (format!("{name} {done}."), None)
            }
            Deed::SteerRebalancer(rebalancer, how) => {
                rebalance::steer(hub, &rebalancer, how).await?;
                (format!("The rebalancer was {}.", how.done()), None)
            }
            Deed::SteerRelease(binding, how) => {
                ops::rollout::steer(hub, &binding, &how).await?;
                (format!("{}: {}.", title(&workload_of(&binding)), how.describe(&binding)), None)
            }
        };
        Ok(Done { what, follow })
    }

    fn new(plan: Vec<Block>, seal: String, deed: Deed) -> Self {
        Self { plan, seal, flags: Vec::new(), deed }
    }

    fn rebalance(Sight { snapshot, is_whole }: &Sight, binding: Binding, may_create: bool) -> Self {
        let workload = workload_of(&binding);
        let (plan, seal) = match is_whole {
            true => foreseen(&plan::rebalance(snapshot, &BTreeSet::from([workload.clone()]))),
            false => (unforeseen([&binding].into_iter()), seal(&binding.metadata.uid)),
        };
        let deed =
            if may_create { Deed::Create(vec![workload]) } else { Deed::Trigger(binding.into()) };
        Self::new(plan, seal, deed)
    }

    fn rebalance_around(
        Sight { snapshot, is_whole }: &Sight,
        cluster: &str,
    ) -> anyhow::Result<Self> {
        ensure!(*is_whole, "to find what would move to a cluster {TAKES_WHOLE_SIGHT}");
        let bindings = snapshot.workloads.values().map(|it| &it.binding);
        let claimed = bindings.filter(|it| Claim::on(&it.metadata).is_some()).map(workload_of);
        let planned = plan::rebalance_around(snapshot, &claimed.collect(), cluster);
        ensure!(!planned.steps.is_empty(), "no workload is on {cluster}, or would move there");
        let (plan, seal) = foreseen(&planned);
        let workloads = planned.steps.into_iter().map(|it| it.workload).collect();
        Ok(Self::new(plan, seal, Deed::Create(workloads)))
    }

    fn drain(Sight { snapshot, is_whole }: Sight, name: String) -> Self {
        let (plan, seal) = if is_whole {
            foreseen(&drain::plan(snapshot, &name))
        } else {
            let concerned = Vec::from_iter(snapshot.placed_on(&name).map(workload_of));
            (unforeseen(snapshot.placed_on(&name)), seal(&concerned))
        };
        let flags = Vec::from_iter((!is_whole).then(|| "--no-wait".into()));
        Self { flags, ..Self::new(plan, seal, Deed::Taint(name, Maintenance::Drain)) }
    }

    async fn mark(hub: &HubReader, name: String, how: Maintenance) -> anyhow::Result<Self> {
        let stored = hub.cluster(&name).await?;
        let mut changed = stored.clone();
        how.apply(&mut changed, Timestamp::now());
        let (plan, done) = match how {
            Maintenance::Uncordon if cluster::is_draining(&stored) => (
                format!(
                    "The drain of {name} ends, but for the moves that have begun. \
                     It takes new replicas again; divided ones come back only with a rebalance."
                ),
                "open",
            ),
            Maintenance::Uncordon => (
                format!(
                    "{name} takes new replicas again. Divided ones come back only with a rebalance."
                ),
                "open",
            ),
            _ => (format!("{name} keeps what it runs, and gets no new replica."), "cordoned"),
        };
        ensure!(changed != stored, "{name} is {done} already");
        Ok(Self::new(vec![Block::line(&plan)], seal(&plan), Deed::Taint(name, how)))
    }

    async fn steer_rebalancer(
        hub: &HubReader,
        name: &str,
        how: rebalance::Steering,
    ) -> anyhow::Result<Self> {
        let found = hub.get(Kind::WorkloadRebalancer, &ObjectKey::cluster_scoped(name)).await?;
        let stored: WorkloadRebalancer =
            found.with_context(|| format!("the hub has no rebalancer {name:?}"))?;
        if evenkeel_core::rebalance::is_finished(&stored) {
            bail!("{name} has finished, and cannot be {}", how.done());
        }
        let effect = match how {
            rebalance::Steering::Pause => "Its moves are held where they are, and no other begins.",
            rebalance::Steering::Resume => "Its moves go on.",
            rebalance::Steering::Abort => {
                "Its unfinished workloads move back, just as safely. This is final."
            }
        };
        let mut unfinished = evenkeel_core::rebalance::entries(&stored);
        let progress = progress(&unfinished);
        unfinished.retain(|entry| entry.result.is_none());
        let plan = vec![Block::line(format!("{progress}. {effect}")), results(&unfinished)];
        Ok(Self::new(plan, seal(&stored.metadata.uid), Deed::SteerRebalancer(stored.into(), how)))
    }

    fn steer_release(binding: Binding, how: rollout::Steering) -> anyhow::Result<Self> {
        let view = ReleaseView::of(&binding, None)
            .context("it gets each edit in every cluster at once")?;
        let write = how.annotation(&binding).map_err(|error| anyhow!(error))?;
        let mut plan = vec![
            Block::Lines(vec![
                format!("Now: {}", view.message),
                format!("Afterwards: {}.", how.describe(&binding)),
            ]),
            release::clusters(&view.clusters),
        ];
        plan.extend(rollout::ReleaseRecord::of(&binding).map(|it| release::history(&binding, &it)));
        if matches!(how, rollout::Steering::Abort | rollout::Steering::Undo(_)) {
            plan.push(Block::line(
                "The members get the earlier revision back. The hub's object stays as it is.",
            ));
        }
        // An approval rests on how the clusters are doing. Stopping must not wait until they hold still.
        let states = view.clusters.iter().filter(|_| matches!(how, rollout::Steering::Approve(_)));
        let states = Vec::from_iter(states.map(|it| (&it.name, it.state)));
        let seal = seal(&(&binding.metadata.uid, &view.revision, &write, states));
        let way_back = write.1.as_deref().and_then(|it| it.split_once('/'));
        let flags = match (&how, way_back) {
            (rollout::Steering::Approve(_), _) => row!["--revision", view.revision],
            (rollout::Steering::Undo(_), Some((_, to))) => row!["--to-revision", to],
            _ => Vec::new(),
        };
        Ok(Self { flags, ..Self::new(plan, seal, Deed::SteerRelease(binding.into(), how)) })
    }
}

/// The seal leaves sizes out: they follow the room, which on a busy fleet is never the same twice.
fn foreseen(plan: &Plan) -> (Vec<Block>, String) {
    let changes = plan.steps.iter().filter(|it| it.moves() || it.obstacle.is_some());
    let changes = Vec::from_iter(changes.map(|it| (&it.workload, it.moves(), receivers(it))));
    (describe(plan), seal(&(changes, &plan.removals, &plan.down)))
}

fn receivers(step: &PlannedMove) -> BTreeSet<&str> {
    losers(&step.to, &step.from).collect()
}

fn seal(essence: &impl std::fmt::Debug) -> String {
    format!("{:016x}", digest::of_text(&format!("{essence:?}")))
}
