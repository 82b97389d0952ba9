//! Runs one pass for each binding, whenever anything that the binding depends on has changed.

mod answers;
mod driver;
mod haste;
mod metrics;
mod sweeps;
mod triggers;
mod unbound;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_core::facts::{Facts, RequestError};
use evenkeel_core::pass::{self, Shared};
use evenkeel_core::place::placing::Instruction;
use evenkeel_member::hub::tenant_of;
use evenkeel_runtime::{Crew, KeyedLock, Next, Queue, Turnstile};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

use self::driver::{Driver, Remembered, Runner};
use self::metrics::PassMetrics;
use self::sweeps::Sweep;
use self::unbound::Unbound;
use super::handles::now;
use super::works::Works;
use super::{Controller, Handles};

/// Each running pass holds its template and its Works decoded, which takes ten times their size.
const WORKERS: usize = 8;
/// A binding with more Works than this is *wide*. Its pass may hold tens of megabytes.
const MOST_NARROW: usize = 16;
const WIDE_WORKERS: usize = 2;
const WIDE_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Workloads {
    handles: Arc<Handles>,
    works: Arc<Works>,
    /// By the binding's key, whether or not the binding exists.
    queue: Arc<Queue<ObjectKey>>,
    /// Takes the wide bindings from `queue`, so that few of their passes run at once.
    wide: Arc<Queue<ObjectKey>>,
    sweeps: Arc<Queue<Sweep>>,
    /// One pass at a time for each binding, whether its own queue or a rebalancer runs it.
    passes: KeyedLock<ObjectKey>,
    remembered: Mutex<HashMap<ObjectKey, Remembered>>,
    /// Pairs `(awaited, waiting)`: a copy of the binding `waiting`, such as a Service, stays in a
    /// cluster until the copy of `awaited` has left it.
    waits: Mutex<BTreeSet<(ObjectKey, ObjectKey)>>,
    shared: OnceLock<Shared>,
    metrics: Arc<PassMetrics>,
    unbound: Unbound,
}

impl Workloads {
    pub(super) fn new(handles: &Arc<Handles>, works: Arc<Works>) -> Arc<Self> {
        Arc::new(Self {
            handles: handles.clone(),
            works,
            queue: Queue::shared("binding", handles.retries, WORKERS, tenant_of),
            wide: Queue::shared("wide-binding", handles.retries, WORKERS, tenant_of),
            sweeps: Queue::new("change", handles.retries),
            passes: KeyedLock::default(),
            remembered: Mutex::default(),
            waits: Mutex::default(),
            shared: OnceLock::new(),
            metrics: Arc::default(),
            unbound: Unbound::default(),
        })
    }

    /// Places a workload for a rebalancer, under its present policy. Its own queue does the rest.
    pub(super) async fn place(
        &self,
        key: &ObjectKey,
        instruction: &Instruction,
    ) -> Result<(), RequestError> {
        let _only_pass = self.passes.lock(key.clone()).await;
        let mut driver = Driver::new(self, key, Runner::Rebalancer(instruction));
        let outcome = driver.drive(pass::place).await;
        self.remember(key, driver.remembered);
        outcome
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, RequestError> {
        if self.handles.index.works().count_tagged(&key) > MOST_NARROW {
            self.hand_to_wide(&key);
            return Ok(Next::OnChange);
        }
        self.pass(key, Runner::Narrow).await
    }

    fn hand_to_wide(&self, key: &ObjectKey) {
        // One that is edited without pause would take nearly all of the hub's writes.
        if self.queue.runs_express(key) && !self.wide.runs_express(key) {
            self.wide.add_express(key.clone());
        } else {
            self.wide.add(key.clone());
        }
    }

    async fn pass(
        self: Arc<Self>,
        key: ObjectKey,
        runner: Runner<'static>,
    ) -> Result<Next, RequestError> {
        let _only_pass = self.passes.lock(key.clone()).await;
        let mut driver = Driver::new(&self, &key, runner);
        let outcome = driver.drive(pass::run).await;
        let Driver { mut remembered, out, .. } = driver;
        self.wait_for(
            &key,
            &std::mem::replace(&mut remembered.awaited, out.awaited),
            &remembered.awaited,
        );
        // A pass that has failed, and left no binding, may not have come far enough to tell.
        let is_untold = outcome.is_err() && self.handles.index.binding_summary(&key).is_none();
        let unbound = if is_untold { out.unbound.max(remembered.unbound) } else { out.unbound };
        if std::mem::replace(&mut remembered.unbound, unbound) != unbound {
            self.unbound.set(&key, unbound);
        }
        self.remember(&key, remembered);
        outcome.map(|()| out.wake_in.into())
    }

    /// It is built from the index on first use. That is after this process has begun to lead, so it
    /// includes the last leader's writes.
    fn shared(&self) -> &Shared {
        self.shared.get_or_init(|| Shared::derive(&self.handles.index, now()))
    }

    fn remember(&self, key: &ObjectKey, remembered: Remembered) {
        if !remembered.is_blank() {
            self.remembered.lock().insert(key.clone(), remembered);
        }
    }

    fn wait_for(&self, key: &ObjectKey, before: &BTreeSet<ObjectKey>, now: &BTreeSet<ObjectKey>) {
        for awaited in before.difference(now) {
            self.waits.lock().remove(&(awaited.clone(), key.clone()));
        }
        for awaited in now.difference(before) {
            self.waits.lock().insert((awaited.clone(), key.clone()));
            // Run once more: the awaited copy may have left between the pass and this record of the
            // wait, and then nothing would wake this binding.
            self.queue.add(key.clone());
        }
    }

    fn wake_those_waiting_for(&self, binding: &ObjectKey) {
        let waits = self.waits.lock();
        let from_first = waits.range((binding.clone(), ObjectKey::default())..);
        from_first
            .take_while(|(awaited, _)| awaited == binding)
            .for_each(|(_, key)| self.queue.add(key.clone()));
    }
}

impl Controller for Workloads {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let turnstile = Turnstile::before(self.handles.writer.stores.client.clone()).into();
            let wide = Crew { size: WIDE_WORKERS, patience: WIDE_PATIENCE, turnstile };
            tokio::join!(
                self.handles.lead(&self.wide, wide, |key| self.clone().pass(key, Runner::Wide)),
                self.handles.lead(&self.sweeps, 1, |sweep| self.clone().sweep(sweep)),
                self.handles.lead(&self.queue, WORKERS, |key| self.clone().reconcile(key)),
            );
        })
    }

    fn register(self: Arc<Self>, registry: &mut Registry) {
        self.metrics.clone().register(registry);
        evenkeel_runtime::metrics::collect(registry, move |page| {
            if self.handles.role.leads() { self.unbound.write(page) } else { Ok(()) }
        });
    }
}
