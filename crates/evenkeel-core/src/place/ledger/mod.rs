//! Room that has been promised to workloads and does not show in the clusters' summaries yet.
//!
//! It is derived from bindings and Works, so a restart rebuilds it. Room that a move will free is
//! never credited: the old replicas stay until the new ones are up.

mod holders;
mod promise;

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

use evenkeel_api::{Binding, Cluster, Quantity, Resources, TargetCluster};
use jiff::Timestamp;

pub use self::promise::depends_on_copies;
use self::promise::{PROMISED_FOR, Promise};
use crate::cluster::{PODS, is_ready, summable};
use crate::object::meta;
use crate::place::groups::{Groups, Mate};
use crate::place::placing::FleetRoom;
use crate::schedule::{PodNotes, Reserved, Unit, Units, holder_name};
use crate::work::holding::Holding;

/// `Key` names a binding. `Moment` is the caller's clock.
pub struct Ledger<Key, Moment> {
    accounts: HashMap<Key, Account>,
    /// Per cluster, the replicas that have no pod yet, and the unsurveyed ones.
    reserved: BTreeMap<String, Reserved>,
    /// Per cluster, oldest first.
    unsurveyed: BTreeMap<String, VecDeque<Arrival<Moment>>>,
    demand: Resources,
    /// What each cluster's nodes have in all. A replica that needs more takes no room there.
    offers: BTreeMap<String, Resources>,
    /// No promise lapses before this.
    next_lapse: Option<Timestamp>,
    /// Here too, so that a decision sees where the one just before it has put a workload.
    groups: Groups,
    memberships: HashMap<Key, Arc<Mate>>,
    /// The clusters that are not Ready, whose copies pin no group.
    down: BTreeSet<String>,
}

#[derive(PartialEq)]
struct Account {
    name: String,
    per_replica: Resources,
    replicas: i32,
    shares: Box<[TargetCluster]>,
    /// Only for the clusters that lack pods.
    promises: Box<[(Promise, Arc<Unit>)]>,
}

/// Pods that exist, but may be younger than their cluster's summary.
struct Arrival<Moment> {
    moment: Moment,
    at: Timestamp,
    unit: Arc<Unit>,
    units: i32,
}

impl<Key, Moment> Default for Ledger<Key, Moment> {
    fn default() -> Self {
        Self {
            accounts: HashMap::new(),
            reserved: BTreeMap::new(),
            unsurveyed: BTreeMap::new(),
            demand: Resources::default(),
            offers: BTreeMap::new(),
            next_lapse: None,
            groups: Groups::default(),
            memberships: HashMap::new(),
            down: BTreeSet::new(),
        }
    }
}

impl<Key: Hash + Eq + Clone, Moment: Ord + Copy> Ledger<Key, Moment> {
    /// Replaces what is booked for a binding, and lets go of every binding's lapsed promises.
    /// Returns when this one's next promise lapses.
    pub fn book(
        &mut self,
        key: &Key,
        binding: &Binding,
        holdings: &[Holding],
        (moment, now): (Moment, Timestamp),
    ) -> Option<Timestamp> {
        self.expire(now);
        self.enrol(key, Mate::of(binding, holdings, &self.down));
        let earlier = self.accounts.get(key);
        let account = Account::of(binding, holdings, earlier, (&self.offers, now));
        let lapse = account.as_ref().and_then(Account::next_lapse);
        if earlier != account.as_ref() {
            self.note_arrivals(key, holdings, (moment, now));
            self.settle(key);
            if let Some(account) = account {
                self.enter(&account, 1);
                self.accounts.insert(key.clone(), account);
            }
            self.next_lapse = self.next_lapse.into_iter().chain(lapse).min();
        }
        lapse
    }

    /// For a binding that is new to the ledger, and for which [`depends_on_copies`] is false.
    pub fn book_at_rest(&mut self, key: &Key, binding: &Binding, now: Timestamp) {
        if let Some(account) = Account::of(binding, &[], None, (&self.offers, now)) {
            let account = Account { promises: Box::default(), ..account };
            self.enter(&account, 1);
            self.accounts.insert(key.clone(), account);
        }
    }

    pub fn note_offers(&mut self, clusters: &[&Cluster]) {
        for Cluster { metadata, spec, status } in clusters {
            let Some(summary) = &status.resource_summary else { continue };
            let (name, mut offer) = (meta::name(metadata), Cow::Borrowed(&summary.allocatable));
            spec.node_pools
                .iter()
                .for_each(|pool| offer.to_mut().add(&pool.node().scaled(pool.max_nodes.into())));
            if self.offers.get(name) != Some(&offer) {
                self.offers.insert(name.into(), offer.into_owned());
            }
        }
        let down = clusters.iter().filter(|it| !self.memberships.is_empty() && !is_ready(it));
        self.down = down.map(|it| meta::name(&it.metadata).into()).collect();
    }

    fn enrol(&mut self, key: &Key, mate: Option<Mate>) {
        if let Some(earlier) = self.memberships.remove(key) {
            self.groups.leave(&earlier);
        }
        if let Some(mate) = mate.map(Arc::new) {
            self.groups.join(&mate);
            self.memberships.insert(key.clone(), mate);
        }
    }

    fn note_arrivals(
        &mut self,
        key: &Key,
        holdings: &[Holding],
        (moment, at): (Moment, Timestamp),
    ) {
        let Some(account) = self.accounts.get(key) else { return };
        for (promise, unit) in account.standing() {
            let units = promise.arrived(holdings);
            if units > 0 {
                reserve(&mut self.reserved, &promise.cluster, unit, units);
                let arrivals = self.unsurveyed.entry(promise.cluster.clone()).or_default();
                arrivals.push_back(Arrival { moment, at, unit: unit.clone(), units });
            }
        }
    }

    fn expire(&mut self, now: Timestamp) {
        // A cluster that is down is not surveyed.
        self.release(|_, arrival| now.duration_since(arrival.at) >= PROMISED_FOR);
        if self.next_lapse.is_none_or(|next| now < next) {
            return;
        }
        for (promise, unit) in self.accounts.values_mut().flat_map(|it| &mut it.promises) {
            if promise.until.take_if(|until| *until <= now).is_some() {
                reserve(&mut self.reserved, &promise.cluster, unit, -promise.replicas);
            }
        }
        self.next_lapse = self.accounts.values().filter_map(Account::next_lapse).min();
    }

    pub fn close(&mut self, key: &Key) {
        self.enrol(key, None);
        self.settle(key);
    }

    fn settle(&mut self, key: &Key) {
        if let Some(account) = self.accounts.remove(key) {
            self.enter(&account, -1);
        }
    }

    /// Lets go of the pods that each cluster's summary counts, given when that was made.
    pub fn note_surveys(&mut self, surveyed_at: impl Fn(&str) -> Option<Moment>) {
        self.release(|cluster, arrival| Some(arrival.moment) < surveyed_at(cluster));
    }

    fn release(&mut self, is_over: impl Fn(&str, &Arrival<Moment>) -> bool) {
        self.unsurveyed.retain(|cluster, arrivals| {
            while let Some(arrival) = arrivals.pop_front_if(|it| is_over(cluster, it)) {
                reserve(&mut self.reserved, cluster, &arrival.unit, -arrival.units);
            }
            !arrivals.is_empty()
        });
    }

    /// What to take off each cluster's free room, as of the last booking.
    pub fn reserved(&self) -> &BTreeMap<String, Reserved> {
        &self.reserved
    }

    /// The fleet as a placement is to see it.
    pub fn room<'a>(&'a self, clusters: &'a [&'a Cluster], now: Timestamp) -> FleetRoom<'a> {
        let Self { reserved, groups, demand, .. } = self;
        FleetRoom { clusters, reserved, groups, demand, affordable: None, now }
    }

    pub fn groups(&self) -> &Groups {
        &self.groups
    }

    fn enter(&mut self, account: &Account, sign: i32) {
        let asked = summable(&account.per_replica.scaled(account.replicas.into()));
        self.demand.add(&asked.scaled(sign.into()));
        self.demand.remove_zeros();
        for (Promise { cluster, replicas, .. }, unit) in account.standing() {
            reserve(&mut self.reserved, cluster, unit, sign * replicas);
        }
    }
}

/// A negative number of units is given back.
fn reserve(reserved: &mut BTreeMap<String, Reserved>, cluster: &str, unit: &Arc<Unit>, units: i32) {
    let room = reserved.entry(cluster.into()).or_default();
    room.add(unit, units.into());
    if room.is_empty() {
        reserved.remove(cluster);
    }
}

impl Account {
    /// A job with components counts as one replica in each of its clusters.
    fn of(
        binding: &Binding,
        holdings: &[Holding],
        earlier: Option<&Self>,
        (offers, now): (&BTreeMap<String, Resources>, Timestamp),
    ) -> Option<Self> {
        let is_job = !binding.spec.components.is_empty();
        let spec = Some(&binding.spec).filter(|spec| spec.replicas > 0 || is_job)?;
        let units = LazyCell::new(|| Units::of(spec, &PodNotes::of(binding)));
        let mut per_replica = match &spec.replica_requirements {
            _ if is_job => units.usual().total.clone(),
            Some(needs) => needs.resource_request.clone(),
            None => Resources::default(),
        };
        per_replica.insert(PODS, per_replica.get(PODS).max(Quantity::from_units(1)));
        let may_fit = |cluster: &str, needs: &Resources| {
            let is_enough =
                |offer: &Resources| needs.iter().all(|(name, it)| it <= offer.get(name));
            offers.get(cluster).is_none_or(is_enough)
        };
        let earlier: Vec<_> =
            earlier.iter().flat_map(|it| &it.promises).map(|(it, _)| it).collect();
        let with_unit = |promise: Promise| {
            let unit = units.within(&promise.cluster).clone();
            may_fit(&promise.cluster, &unit.total).then_some((promise, unit))
        };
        let promises = Promise::all(binding, holdings, &earlier, now)
            .into_iter()
            .filter_map(with_unit)
            .collect();
        let shares = spec.clusters.iter().filter(|share| may_fit(&share.name, &per_replica));
        let counted = |share: &TargetCluster| {
            TargetCluster::new(&share.name, share.replicas.max(is_job.into()))
        };
        let (name, shares) = (holder_name(spec), shares.map(counted).collect());
        Some(Self { name, per_replica, replicas: spec.replicas.max(1), shares, promises })
    }

    fn standing(&self) -> impl Iterator<Item = &(Promise, Arc<Unit>)> {
        self.promises.iter().filter(|(promise, _)| promise.until.is_some())
    }

    fn next_lapse(&self) -> Option<Timestamp> {
        self.promises.iter().filter_map(|(promise, _)| promise.until).min()
    }
}

#[cfg(test)]
mod tests;
