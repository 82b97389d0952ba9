//! What the controllers share: the hub's caches and the queues that changes to them feed.

mod customizations;
mod events;
mod ripples;
mod scoped;
mod stored;
mod templates;
mod triggers;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use evenkeel_api::{Kind, Work, names};
use evenkeel_core::interpret::kinds;
use evenkeel_core::interpret::rules::Rules;
use evenkeel_core::moves::Probation;
use evenkeel_core::object::meta;
use evenkeel_core::place::ledger::Ledger;
use evenkeel_runtime::{
    Cached, Change, Client, Debounce, Error, Events, KeyedLock, ObjectKey, Queue, Store,
    WatchFilter,
};
use parking_lot::Mutex;
use serde_json::Value;

use self::customizations::Customizations;
pub(crate) use self::customizations::{Aside, RERUN_SCRIPT_AFTER};
pub(crate) use self::events::Subject;
use self::ripples::Ripple;
pub(crate) use self::ripples::spread;
use self::scoped::Scoped;
pub(crate) use self::stored::*;
pub(crate) use self::templates::{Located, Templates, binding_key, watch_if_wanted};
pub(crate) use self::triggers::Queues;
use crate::fleet::{Fleet, FleetChange};
use crate::leadership::Role;
use crate::metrics::Decisions;
use crate::secrets::Contents;
use crate::workload::Turns;
use crate::{EventLevel, Options, setup};

const EVENTS_PER_SECOND: u32 = 10;
/// A new workload has about twenty successes to tell of.
const SUCCESSES_PER_SECOND: u32 = 50;

pub(crate) struct Hub {
    pub(crate) client: Client,
    pub(crate) options: Options,
    pub(crate) role: Role,
    pub(crate) queues: Arc<Queues>,
    events: Events,
    /// Present with `--events=all`. A writer of their own keeps them from crowding out a warning.
    successes: Option<Events>,

    pub(crate) fleet: Fleet,
    pub(crate) policies: Scoped<StoredPolicy>,
    pub(crate) overrides: Scoped<StoredOverride>,
    pub(crate) bindings: Scoped<StoredBinding>,
    pub(crate) works: Store<StoredWork>,
    pub(crate) contents: Contents,
    pub(crate) rebalancers: Store<StoredRebalancer>,
    pub(crate) rebalance_policies: Store<StoredRebalancePolicy>,
    pub(crate) templates: Templates,

    pub(crate) ledger: Mutex<Ledger<ObjectKey, Instant>>,
    pub(crate) decisions: Decisions,
    pub(crate) turns: Mutex<Turns>,
    /// By binding, while it moves.
    pub(crate) probations: Mutex<HashMap<ObjectKey, Probation>>,
    /// One pass at a time per binding, whether its own queue or a rebalancer runs it.
    pub(crate) passes: KeyedLock<ObjectKey>,
    pub(crate) delays: Debounce<(Delay, ObjectKey)>,
}

/// What is being put off for an object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Delay {
    WorkStatus,
    BindingStatus,
    SyncerComplaint,
    Dependencies,
    Descheduling,
    RebalancerStatus,
    MissingBinding,
    Removal,
    GracePeriod,
    Renaming,
    Diagnosis,
}

impl Hub {
    pub(crate) fn watch(client: Client, options: Options, queues: Queues) -> Self {
        let (queues, events) = (Arc::new(queues), Events::new(client.clone(), EVENTS_PER_SECOND));
        let successes = (options.events == EventLevel::All)
            .then(|| Events::new(client.clone(), SUCCESSES_PER_SECOND));
        let (heard, role) = (queues.clone(), Role::default());
        let contents = Contents::watch(&client, Queue::new("content", options.retries));
        let upkeep = contents.queue.clone();
        let listener = move |change| {
            queue_upkeep_on_new_mode(&upkeep, &change);
            heard.on_fleet(change);
        };
        let fleet = Fleet::start(&client, &options, role.clone(), events.clone(), listener);
        Self {
            role,
            fleet,
            policies: Scoped::watch(&client, Kind::policy, &queues, Queues::on_policy),
            overrides: Scoped::watch(&client, Kind::override_policy, &queues, Queues::on_override),
            bindings: Scoped::watch(&client, Kind::binding, &queues, Queues::on_binding),
            works: watch_works(&client, queues.clone(), contents.queue.clone()),
            contents,
            rebalancers: watch(&client, Kind::WorkloadRebalancer, &queues, Queues::on_rebalancer),
            rebalance_policies: watch(
                &client,
                Kind::RebalancePolicy,
                &queues,
                Queues::on_rebalance_policy,
            ),
            templates: Templates::new(Customizations::watch(&client, &queues)),
            ledger: Mutex::default(),
            decisions: Decisions::default(),
            turns: Mutex::default(),
            probations: Mutex::default(),
            passes: KeyedLock::default(),
            delays: Debounce::default(),
            client,
            options,
            queues,
            successes,
            events,
        }
    }

    /// Waits until absence from a cache means absence from the hub.
    pub(crate) async fn synced(&self) {
        tokio::join!(
            self.fleet.synced(),
            self.policies.synced(),
            self.overrides.synced(),
            self.bindings.synced(),
            self.works.synced(),
            self.contents.synced(),
            self.rebalancers.synced(),
            self.rebalance_policies.synced(),
            self.templates.customizations.synced(),
        );
    }

    /// Waits until the caches hold every write made before `moment`.
    pub(crate) async fn catch_up(&self, moment: tokio::time::Instant) {
        tokio::join!(
            self.fleet.catch_up(moment),
            self.policies.catch_up(moment),
            self.overrides.catch_up(moment),
            self.bindings.catch_up(moment),
            self.works.catch_up(moment),
            self.contents.catch_up(moment),
            self.rebalancers.catch_up(moment),
            self.rebalance_policies.catch_up(moment),
            self.templates.catch_up(moment),
        );
    }

    pub(crate) fn queue_everything(&self) {
        self.fleet.queue_all();
        self.contents.queue.add(ObjectKey::default());
        self.queues.ripple(Ripple::Everything);
    }

    /// The rules in force for an object's kind.
    pub(crate) fn rules(&self, object: &Value) -> Rules {
        self.templates.customizations.rules(object)
    }

    pub(crate) fn works_of(&self, binding: &ObjectKey) -> Result<Vec<Work>, Error> {
        self.works.tagged(binding).iter().map(|(_, work)| Ok(work.packed.unpack()?)).collect()
    }

    pub(crate) fn runs_pods(&self, binding: &ObjectKey) -> bool {
        let stored = self.bindings.get(binding).found();
        stored.is_some_and(|it| kinds::runs_pods(&it.kind.api_version, &it.kind.kind))
    }

    /// Whether these are still the binding's Works, all of them and unchanged.
    pub(crate) fn are_current(&self, binding: &ObjectKey, works: &[Work]) -> bool {
        let stored = self.works.tagged(binding);
        stored.len() == works.len() && stored.iter().zip(works).all(|((_, it), work)| it.is(work))
    }

    /// Those of `clusters` that did not answer their last probe, or have had none yet.
    pub(crate) fn unheard<'a>(
        &self,
        clusters: impl Iterator<Item = &'a String>,
    ) -> BTreeSet<String> {
        clusters.filter(|name| !self.fleet.is_reachable(name)).cloned().collect()
    }

    /// Whether a cluster has been unreachable for long enough to be no longer Ready.
    pub(crate) fn is_down(&self, cluster: &str) -> bool {
        let is_ready =
            self.fleet.cluster(cluster).is_some_and(|it| evenkeel_core::cluster::is_ready(&it));
        !is_ready && (self.fleet.is_unreachable(cluster) || self.fleet.cluster(cluster).is_none())
    }

    pub(crate) fn down<'a>(&self, clusters: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
        clusters.filter(|name| self.is_down(name)).cloned().collect()
    }
}

/// A Secret's Work is whole for a Pull member, and for no other.
fn queue_upkeep_on_new_mode(upkeep: &Queue<ObjectKey>, change: &FleetChange) {
    if let FleetChange::Cluster { old, new: Some(new) } = change
        && old.as_ref().is_none_or(|old| old.spec.sync_mode != new.spec.sync_mode)
    {
        upkeep.add(ObjectKey::new(&names::execution_namespace(meta::name(&new.metadata)), ""));
    }
}

fn watch_works(
    client: &Client,
    queues: Arc<Queues>,
    upkeep: Arc<Queue<ObjectKey>>,
) -> Store<StoredWork> {
    let listener = move |change: Change<StoredWork>| {
        let Change::Object { key, old, new } = change else { return };
        queues.on_work(key, old, new);
        if old.map(|work| work.orders) != new.map(|work| work.orders) {
            upkeep.add(key.clone());
        }
    };
    Store::watch(setup::ours(client, Kind::Work), WatchFilter::default(), listener)
}

type Trigger<T> = fn(&Queues, &ObjectKey, Option<&T>, Option<&T>);

fn watch<T: Cached>(
    client: &Client,
    kind: Kind,
    queues: &Arc<Queues>,
    trigger: Trigger<T>,
) -> Store<T> {
    let queues = queues.clone();
    Store::watch(setup::ours(client, kind), WatchFilter::default(), move |change| {
        if let Change::Object { key, old, new } = change {
            trigger(&queues, key, old, new);
        }
    })
}
