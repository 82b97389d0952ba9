//! Writing the binding: its contents, its placement and any move, in one request.

use std::time::Instant;

use evenkeel_api::{Binding, Cluster, Work};
use evenkeel_core::binding::history::History;
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::binding::shape::Shares;
use evenkeel_core::binding::traits::{self, Traits};
use evenkeel_core::claim;
use evenkeel_core::interpret::kinds::{self, Run};
use evenkeel_core::interpret::template::Template;
use evenkeel_core::place::eviction::EvictionReview;
use evenkeel_core::place::placing::{self, Copies, Instruction};
use evenkeel_core::place::{bind, companions};
use evenkeel_core::render::Renderer;
use evenkeel_core::report::syncer;
use evenkeel_core::work::holding::{self, Holding};
use evenkeel_runtime::{Error, Next, ObjectKey, Severity};
use jiff::Timestamp;

use super::{Pass, claiming, dependencies, descheduling, eviction, lingering};
use crate::hub::{Hub, Subject};
use crate::{execution, rebalancer};

impl Pass<'_> {
    pub(super) async fn store_binding(
        &mut self,
        stored: Option<&Binding>,
        order: Option<&Instruction>,
    ) -> Result<(), Error> {
        let (hub, template) = (self.hub, &self.located.template);
        let mut uncounted = None;
        if let Some(policy) = &self.policy {
            uncounted = bind::refresh(&mut self.binding, template, &policy.0).err();
            let undeclared = dependencies::declare(hub, template, &mut self.binding).err();
            self.script_error = uncounted.clone().or(undeclared);
            Traits::find(template, &policy.0.metadata, &self.works).store(&mut self.binding);
            companions::declare(&mut self.binding, template);
            if let Some(Err(value)) = traits::movable(&template.meta) {
                let message = format!(
                    "evenkeel.io/movable is {value:?} but must be true or false, so it is taken for false."
                );
                hub.tell(
                    Subject::template(template),
                    Severity::Warning,
                    "InvalidMoveOption",
                    message,
                );
            }
        } else {
            claim::mark(&mut self.binding.metadata, None);
            if !self.parents.is_empty()
                || self.holdings.iter().any(|held| held.is_spare)
                    && self.binding.spec.placement.is_none()
            {
                bind::follow_template(&mut self.binding, template);
            }
        }
        let parents: Vec<_> = self.parents.iter().map(|(_, parent)| parent.clone()).collect();
        let is_bound = |name: &str| {
            hub.bindings.get(&ObjectKey::new(&self.key.namespace, name)).found().is_some()
        };
        let dispute =
            evenkeel_core::binding::dependencies::attach(&mut self.binding, &parents, is_bound);
        let mut evictions = EvictionReview::default();
        if let Some(error) = uncounted.filter(|_| !matches!(order, Some(Instruction::Abort { .. })))
        {
            self.refusal = Some(placing::refuse(&mut self.binding, &error, order));
        } else if self.policy.is_some() {
            evictions = self.place(order).await;
        }

        let store = hub.bindings.store(self.key);
        let reply = match stored {
            Some(old) => store.update(&old.metadata, (old, &self.binding)).await,
            None => store.create(&self.key.namespace, &self.binding).await.map(Some),
        };
        let template = &self.located.template;
        if let Some(reply) =
            reply.inspect_err(|error| claiming::tell_unbound(hub, template, error))?
        {
            self.binding = reply.decode()?;
            stored.inspect(|old| announce(hub, template, (old, &self.binding), &self.holdings));
        }
        if let Some(unplaced) = bind::withdrawn(&self.binding, &self.holdings)
            && let Some(reply) =
                store.update(&self.binding.metadata, (&self.binding, &unplaced)).await?
        {
            self.binding = reply.decode()?;
        }
        eviction::announce(hub, template, &self.binding, &evictions);
        if let Some(message) = dispute {
            let about = Subject::binding(&self.binding.metadata);
            hub.tell(about, Severity::Warning, "DependencyPolicyConflict", message);
        }
        Ok(())
    }

    async fn place(&mut self, order: Option<&Instruction>) -> EvictionReview {
        let clusters = self.hub.fleet.clusters();
        let clusters: Vec<&Cluster> = clusters.iter().map(AsRef::as_ref).collect();
        let homes = &self.homes(&clusters).await;
        let (hub, key, binding) = (self.hub, self.key, &mut self.binding);
        let (give_up, descheduling) = if order.is_some() {
            let resource = binding.spec.resource.clone();
            History::forget(binding, |id| rebalancer::awaits(hub, id, &resource));
            (None, Next::OnChange)
        } else {
            descheduling::cramped(hub, key, binding, &self.works, &self.holdings).await
        };
        if let Some(pin) = Traits::of(binding).pin().filter(|_| give_up.is_some()) {
            let message =
                format!("Replicas that have no room are not given to another cluster: {pin}.");
            hub.tell(
                Subject::template(&self.located.template),
                Severity::Warning,
                "Pinned",
                message,
            );
        }
        let (evictions, timer) = eviction::review(hub, key, binding, &self.holdings, &clusters);
        if order.or(give_up.as_ref()).is_some() || placing::may_uproot(binding, &clusters) {
            look_for_begun_work(hub, &self.works, &mut self.holdings).await;
        }
        self.lingering = lingering::clusters(hub, key, binding, &self.holdings);
        self.next = descheduling.or_sooner(timer);
        let holders = self.holdings.iter().map(|held| held.cluster.clone());
        let copies = Copies {
            holdings: &holding::without(&self.holdings, &self.lingering),
            retention_ends: retention_ends(hub, &self.located.template, &self.holdings),
            silent: &holders.filter(|name| hub.fleet.is_unreachable(name)).collect(),
            homes,
        };

        // Deciding and booking under one lock, no two workloads are given the same room.
        let mut ledger = hub.ledger.lock();
        let now = Timestamp::now();
        ledger.note_offers(&clusters);
        // This also undoes the booking of a placement that could not be stored.
        ledger.book(key, binding, copies.holdings, (Instant::now(), now));
        ledger.note_surveys(|cluster| hub.fleet.surveyed_at(cluster));
        let has_reservations = !ledger.reserved().is_empty();
        let fleet = placing::FleetRoom {
            clusters: &clusters,
            reserved: ledger.reserved(),
            demand: ledger.demand(),
            now,
        };
        let started = Instant::now();
        let outcome = placing::place(binding, copies, &fleet, order.or(give_up.as_ref()));
        if outcome != Ok(false) {
            hub.decisions.record(outcome.is_ok(), started.elapsed());
        }
        if let Some(lapse) = ledger.book(key, binding, copies.holdings, (Instant::now(), now)) {
            self.next = self.next.or_sooner(Next::After(lapse.duration_since(now).unsigned_abs()));
        }
        if outcome.is_err() && has_reservations {
            // A new pod counts twice for a moment, and the end of that changes no object.
            self.next = self.next.or_sooner(Next::After(hub.options.fleet.status_update_frequency));
        }
        self.refusal = outcome.as_ref().err().map(|failure| ledger.refusal(failure));
        drop(ledger);
        if outcome == Ok(true) {
            self.lingering = lingering::clusters(hub, key, binding, &self.holdings);
        }
        self.lingering.retain(|name| !binding.spec.is_placed_on(name));
        if !self.lingering.is_empty() {
            self.next = self.next.or_sooner(Next::After(lingering::RECHECK_AFTER));
        }

        evictions
    }
}

/// A report is a moment old, and a Job's counts leave out a pod that runs without being ready, or
/// has only just succeeded. So the pods themselves are asked before one is moved.
async fn look_for_begun_work(hub: &Hub, works: &[Work], holdings: &mut [Holding]) {
    for (work, held) in works.iter().zip(holdings).filter(|(_, held)| !held.leaving) {
        let runs_once = work.spec.workload.manifests.iter().any(kinds::runs_once);
        if runs_once
            && held.run().is_none_or(|run| run == Run::NothingDone)
            && !hub.fleet.is_pulled(&held.cluster)
        {
            // Not knowing is no ground for starting it elsewhere.
            held.has_begun = execution::has_begun(hub, work, &held.cluster).await.unwrap_or(true);
        }
    }
}

fn retention_ends(hub: &Hub, template: &Template, holdings: &[Holding]) -> bool {
    let mut retained = holdings
        .iter()
        .filter(|held| held.retained && !held.leaving && held.autoscaled.is_none())
        .peekable();
    if retained.peek().is_none() {
        return false;
    }
    let overrides = hub.overrides.reaching(template.identity().namespace);
    let overrides: Vec<_> = overrides.iter().map(|(_, stored)| &stored.0).collect();
    let renderer = Renderer::new(template, &overrides);
    let mut clusters = retained.filter_map(|held| hub.fleet.cluster(&held.cluster));
    clusters.any(|cluster| !renderer.retains_replicas(&cluster))
}

fn announce(
    hub: &Hub,
    template: &Template,
    (old, new): (&Binding, &Binding),
    holdings: &[Holding],
) {
    if let Some(message) = syncer::overruled(old, new, holdings) {
        hub.tell(Subject::template(template), Severity::Warning, "ReplicasRetained", message);
    }
    if let (None, Some(record)) = (MoveRecord::of(old), MoveRecord::of(new)) {
        let message =
            format!("Moving from {} to {}.", Shares(&record.from), Shares(&new.spec.clusters));
        hub.tell(Subject::binding(&new.metadata), Severity::Normal, "MoveStarted", message);
    }
}
