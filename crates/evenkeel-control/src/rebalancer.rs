//! WorkloadRebalancers: each entry is placed once, followed to its end, and reported in batches.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{Binding, ObjectReference, ObservedWorkload, WorkloadRebalancer, names};
use evenkeel_core::binding::history::{History, Refusal, RequestId};
use evenkeel_core::object::meta;
use evenkeel_core::place::placing::Instruction;
use evenkeel_core::rebalance::{self, Standing};
use evenkeel_runtime::{Error, Lookup, Next, ObjectKey};
use jiff::Timestamp;

use crate::hub::{Delay, Hub};
use crate::{rebalance_policies, workload};

/// Changes to many workloads share one look at their rebalancer.
const WAKE_WITHIN: Duration = Duration::from_millis(100);
const STATUS_EVERY: Duration = Duration::from_millis(250);
/// A large status is a large write, and is made less often.
const STATUS_DELAY_PER_ENTRY: Duration = Duration::from_millis(1);
/// A workload that was applied together with its rebalancer gets this long to be seen.
const BINDING_WITHIN: Duration = Duration::from_secs(2);
/// Between so many placements, a pause or an edit is noticed.
const MOST_PLACEMENTS_PER_PASS: usize = 100;
const RECHECK_AFTER: Duration = Duration::from_secs(10);
const NOT_IN_FORCE: &str =
    "Waiting: its policy is not in force for it yet; see `evenkeel explain`.";

/// Tells the rebalancers that wait for a workload that it has changed.
pub(crate) fn wake(hub: &Hub, binding: &Binding) {
    for served in History::of(binding).requests {
        if awaits(hub, &served.id, &binding.spec.resource) {
            hub.queues
                .rebalancers
                .add_within(ObjectKey::cluster_scoped(&served.id.rebalancer), WAKE_WITHIN);
        }
    }
}

pub(crate) fn awaits(hub: &Hub, id: &RequestId, workload: &ObjectReference) -> bool {
    let stored = hub.rebalancers.get(&ObjectKey::cluster_scoped(&id.rebalancer)).found();
    stored.is_some_and(|stored| rebalance::awaits(&stored.0, id, workload))
}

pub(crate) async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, Error> {
    let stored = hub.rebalancers.get(&key).found().filter(|_| hub.options.controllers.rebalancer);
    let Some(stored) = stored else {
        for delay in [Delay::RebalancerStatus, Delay::MissingBinding] {
            hub.delays.clear(&(delay, key.clone()));
        }
        return Ok(Next::OnChange);
    };
    let rebalancer = &stored.0;
    let mut entries = rebalance::entries(rebalancer);
    let mut pass =
        Pass { hub: &hub, key: &key, rebalancer, unfinished: Next::OnChange, error: None };
    pass.advance(&mut entries).await?;
    let next = pass.report(entries).await?;
    match pass.error {
        // A retry may be many minutes away, so it begins once the other entries have had their due.
        Some(error) if pass.unfinished == Next::OnChange => Err(error),
        _ => Ok(next.or_sooner(pass.unfinished)),
    }
}

struct Pass<'a> {
    hub: &'a Hub,
    key: &'a ObjectKey,
    rebalancer: &'a WorkloadRebalancer,
    /// When to go on with work that this pass has put off.
    unfinished: Next,
    /// The first entry's failure. It holds up no other entry.
    error: Option<Error>,
}

/// What came of giving a workload an order.
enum Answer {
    Served,
    Unserved,
    Refused,
}

impl Pass<'_> {
    async fn advance(&mut self, entries: &mut [ObservedWorkload]) -> Result<(), Error> {
        let (mut underway, mut queued) = (0, Vec::new());
        for entry in entries.iter_mut().filter(|entry| entry.result.is_none()) {
            let stored = self.hub.bindings.get(&binding_key(entry)).found();
            let served = stored.filter(|binding| binding.served.contains(&self.key.name));
            let standing = if served.is_some() { self.standing(entry) } else { Standing::Unserved };
            let is_moving = served.is_some_and(|binding| binding.is_moving);
            match standing {
                Standing::Unserved => queued.push(entry),
                Standing::Underway { .. }
                    if is_moving && rebalance::is_aborted(self.rebalancer) =>
                {
                    let (id, mover) = (self.id(entry), rebalance::mover(self.rebalancer));
                    let answer = self.order(entry, &Instruction::Abort { id, mover }).await;
                    if matches!(answer, Answer::Served) && entry.result.is_none() {
                        let message = "aborted; no policy selects it, so it stays as it is";
                        Standing::failed(Refusal::ABORTED, message).write_to(entry);
                    }
                }
                standing => {
                    underway += usize::from(matches!(standing, Standing::Underway { .. }));
                    standing.write_to(entry);
                }
            }
        }
        if rebalance::is_aborted(self.rebalancer) {
            let aborted = Standing::failed(Refusal::ABORTED, "aborted before it began");
            queued.into_iter().for_each(|entry| aborted.clone().write_to(entry));
        } else if !rebalance::is_paused(self.rebalancer)
            && !rebalance_policies::holds_back(self.hub, self.rebalancer)
        {
            self.start(queued, rebalance::concurrency(self.rebalancer).saturating_sub(underway))
                .await?;
        }
        Ok(())
    }

    async fn start(
        &mut self,
        queued: Vec<&mut ObservedWorkload>,
        mut free: usize,
    ) -> Result<(), Error> {
        let WorkloadRebalancer { metadata, status, .. } = self.rebalancer;
        if !queued.is_empty() && free > 0 && metadata.generation != Some(status.observed_generation)
        {
            // A cluster that was opened just before the rebalancer was made must count.
            self.hub.fleet.refresh().await?;
        }
        let created =
            metadata.creation_timestamp.as_ref().map_or_else(Timestamp::now, |time| time.0);
        let (mut placed, mut unbound) = (0, Vec::new());
        for entry in queued {
            if free == 0 {
                break;
            }
            if placed == MOST_PLACEMENTS_PER_PASS {
                self.put_off(Duration::ZERO);
                break;
            }
            let (id, mover) = (self.id(entry), rebalance::mover(self.rebalancer));
            let order =
                Instruction::Rebalance { id, workload: entry.workload.clone(), created, mover };
            match self.order(entry, &order).await {
                Answer::Served => {
                    placed += 1;
                    free -= usize::from(entry.result.is_none());
                }
                Answer::Unserved if self.is_unbound(entry) => unbound.push(entry),
                Answer::Unserved => entry.message = NOT_IN_FORCE.into(),
                Answer::Refused => {}
            }
        }
        let delay = (Delay::MissingBinding, self.key.clone());
        if unbound.is_empty() {
            // Not as soon as they have failed: if that status is held back, the wait would restart.
            self.hub.delays.clear(&delay);
        } else if let Some(left) = self.hub.delays.wait(&delay, BINDING_WITHIN) {
            self.put_off(left.min(STATUS_EVERY));
        } else {
            unbound.into_iter().for_each(|entry| Standing::unbound().write_to(entry));
        }
        Ok(())
    }

    /// A binding can outlive its template, if that was deleted with `--cascade=orphan`.
    fn is_unbound(&self, entry: &ObservedWorkload) -> bool {
        self.hub.bindings.get(&binding_key(entry)).found().is_none_or(|binding| {
            let template = ObjectKey::new(&entry.workload.namespace, &entry.workload.name);
            let store = self.hub.templates.store(&binding.kind);
            store.is_some_and(|store| matches!(store.get(&template), Lookup::Absent))
        })
    }

    fn put_off(&mut self, delay: Duration) {
        self.unfinished = self.unfinished.or_sooner(Next::After(delay));
    }

    async fn order(&mut self, entry: &mut ObservedWorkload, order: &Instruction) -> Answer {
        let key = binding_key(entry);
        if let Err(error) = workload::serve(self.hub, &key, order).await {
            if !error.is_conflict() {
                (entry.reason, entry.message) = ("Retrying".into(), error.to_string());
            }
            self.error.get_or_insert(error);
            return Answer::Refused;
        }
        let standing = self.standing(entry);
        let answer = if standing == Standing::Unserved { Answer::Unserved } else { Answer::Served };
        standing.write_to(entry);
        answer
    }

    fn standing(&mut self, entry: &mut ObservedWorkload) -> Standing {
        let key = binding_key(entry);
        let Lookup::Found(stored) = self.hub.bindings.get(&key) else { return Standing::Unserved };
        let read = || Ok::<_, Error>((stored.packed.unpack()?, self.hub.works_of(&key)?));
        match read() {
            Ok((binding, works)) => {
                let mut holdings = workload::holdings(&works);
                // The workloads that it stays for may never leave.
                let mut lingering =
                    workload::lingering::clusters(self.hub, &key, &binding, &holdings);
                lingering.retain(|cluster| !binding.spec.is_placed_on(cluster));
                holdings.retain(|held| !lingering.contains(&held.cluster));
                let down = self.hub.down(holdings.iter().map(|held| &held.cluster));
                let mut standing =
                    rebalance::standing(entry, &self.id(entry), &binding, &holdings, &down);
                if let Some((Standing::Arrived(message), cluster)) =
                    Some(&mut standing).zip(lingering.first())
                {
                    *message += &format!("; its copy in {cluster} stays for the workloads there");
                }
                standing
            }
            Err(error) => {
                self.error.get_or_insert(error);
                Standing::Unserved
            }
        }
    }

    fn id(&self, entry: &ObservedWorkload) -> RequestId {
        rebalance::request_id(self.rebalancer, entry)
    }

    async fn report(&mut self, entries: Vec<ObservedWorkload>) -> Result<Next, Error> {
        let (hub, old, now) = (self.hub, self.rebalancer, Timestamp::now());
        let hold = STATUS_EVERY
            + STATUS_DELAY_PER_ENTRY.saturating_mul(entries.len().try_into().unwrap_or(u32::MAX));
        let status = rebalance::status(old, entries, now);
        let delay = (Delay::RebalancerStatus, self.key.clone());
        if status != old.status {
            let is_urgent = status.finish_time.is_some()
                || status.observed_generation != old.status.observed_generation;
            if !is_urgent && let Some(left) = hub.delays.wait(&delay, hold) {
                self.put_off(left);
                return Ok(Next::OnChange);
            }
            hub.rebalancers.update_status(&old.metadata, (&old.status, &status)).await?;
            hub.delays.clear(&delay);
            // The next pass reads the stored status, and sees to the time to live.
            return Ok(Next::After(if status.finish_time.is_some() {
                Duration::ZERO
            } else {
                RECHECK_AFTER
            }));
        }
        hub.delays.clear(&delay);
        match rebalance::time_to_live(old, now) {
            Some(Duration::ZERO) if !meta::is_terminating(&old.metadata) => {
                hub.rebalancers.delete(&old.metadata).await.map(|()| Next::OnChange)
            }
            Some(left) if !left.is_zero() => Ok(Next::After(left)),
            _ if status.finish_time.is_some() || rebalance::is_paused(old) => Ok(Next::OnChange),
            _ => Ok(Next::After(RECHECK_AFTER)),
        }
    }
}

fn binding_key(entry: &ObservedWorkload) -> ObjectKey {
    let workload = &entry.workload;
    ObjectKey::new(&workload.namespace, &names::binding(&workload.kind, &workload.name))
}
