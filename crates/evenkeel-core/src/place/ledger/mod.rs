//! Room that has been promised to workloads and does not show in the clusters' summaries yet.
//!
//! It is derived from bindings and Works, so a restart rebuilds it. Room that a move will free is
//! never credited: the old replicas stay until the new ones are up.

mod holders;
mod promise;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;

use evenkeel_api::{Binding, Cluster, Quantity, Resources, TargetCluster};
use jiff::Timestamp;

use self::promise::{PROMISED_FOR, Promise};
use crate::cluster::summable;
use crate::object::meta;
use crate::schedule::holder_name;
use crate::work::holding::Holding;

/// `Key` names a binding. `Moment` is the caller's clock.
pub struct Ledger<Key, Moment> {
    accounts: HashMap<Key, Account>,
    /// Per cluster, the replicas that have no pod yet, and the unsurveyed ones.
    reserved: BTreeMap<String, Resources>,
    /// Per cluster, oldest first.
    unsurveyed: BTreeMap<String, VecDeque<Arrival<Moment>>>,
    demand: Resources,
    /// What each cluster's nodes have in all. A replica that needs more takes no room there.
    offers: BTreeMap<String, Resources>,
    /// No promise lapses before this.
    next_lapse: Option<Timestamp>,
}

#[derive(PartialEq)]
struct Account {
    name: String,
    per_replica: Resources,
    replicas: i32,
    shares: Vec<TargetCluster>,
    /// Only for the clusters that lack pods.
    promises: Vec<Promise>,
}

/// Pods that exist, but may be younger than their cluster's summary.
struct Arrival<Moment> {
    moment: Moment,
    at: Timestamp,
    room: Resources,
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
        let earlier = self.accounts.get(key);
        let account = Account::of(binding, holdings, earlier, (&self.offers, now));
        let lapse = account.as_ref().and_then(Account::next_lapse);
        if earlier != account.as_ref() {
            self.note_arrivals(key, holdings, (moment, now));
            self.close(key);
            if let Some(account) = account {
                self.enter(&account, 1);
                self.accounts.insert(key.clone(), account);
            }
            self.next_lapse = self.next_lapse.into_iter().chain(lapse).min();
        }
        lapse
    }

    pub fn note_offers(&mut self, clusters: &[&Cluster]) {
        for Cluster { metadata, status, .. } in clusters {
            let (name, summary) = (meta::name(metadata), status.resource_summary.as_ref());
            if let Some(summary) =
                summary.filter(|it| self.offers.get(name) != Some(&it.allocatable))
            {
                self.offers.insert(name.into(), summary.allocatable.clone());
            }
        }
    }

    fn note_arrivals(
        &mut self,
        key: &Key,
        holdings: &[Holding],
        (moment, at): (Moment, Timestamp),
    ) {
        let Some(account) = self.accounts.get(key) else { return };
        for promise in account.standing() {
            let arrived = promise.arrived(holdings);
            if arrived > 0 {
                let room = account.room_for(arrived);
                reserve(&mut self.reserved, &promise.cluster, &room);
                let arrivals = self.unsurveyed.entry(promise.cluster.clone()).or_default();
                arrivals.push_back(Arrival { moment, at, room });
            }
        }
    }

    fn expire(&mut self, now: Timestamp) {
        // A cluster that is down is not surveyed.
        self.release(|_, arrival| now.duration_since(arrival.at) >= PROMISED_FOR);
        if self.next_lapse.is_none_or(|next| now < next) {
            return;
        }
        for Account { promises, per_replica, .. } in self.accounts.values_mut() {
            for promise in promises {
                if promise.until.take_if(|until| *until <= now).is_some() {
                    let room = room_for(per_replica, promise.replicas);
                    reserve(&mut self.reserved, &promise.cluster, &room.scaled(-1));
                }
            }
        }
        self.next_lapse = self.accounts.values().filter_map(Account::next_lapse).min();
    }

    pub fn close(&mut self, key: &Key) {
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
                reserve(&mut self.reserved, cluster, &arrival.room.scaled(-1));
            }
            !arrivals.is_empty()
        });
    }

    /// What to take off each cluster's free room, as of the last booking.
    pub fn reserved(&self) -> &BTreeMap<String, Resources> {
        &self.reserved
    }

    /// What all workloads ask for together.
    pub fn demand(&self) -> &Resources {
        &self.demand
    }

    fn enter(&mut self, account: &Account, sign: i64) {
        self.demand.add(&account.room_for(account.replicas).scaled(sign));
        self.demand.remove_zeros();
        for Promise { cluster, replicas, .. } in account.standing() {
            reserve(&mut self.reserved, cluster, &account.room_for(*replicas).scaled(sign));
        }
    }
}

/// A negative amount is given back.
fn reserve(reserved: &mut BTreeMap<String, Resources>, cluster: &str, amount: &Resources) {
    let total = reserved.entry(cluster.into()).or_default();
    total.add(amount);
    total.remove_zeros();
    if total.is_empty() {
        reserved.remove(cluster);
    }
}

fn room_for(per_replica: &Resources, replicas: i32) -> Resources {
    summable(&per_replica.scaled(replicas.into()))
}

impl Account {
    fn of(
        binding: &Binding,
        holdings: &[Holding],
        earlier: Option<&Self>,
        (offers, now): (&BTreeMap<String, Resources>, Timestamp),
    ) -> Option<Self> {
        let spec = Some(&binding.spec).filter(|spec| spec.replicas > 0)?;
        let requirements = spec.replica_requirements.as_ref();
        let mut per_replica =
            requirements.map(|needs| needs.resource_request.clone()).unwrap_or_default();
        per_replica.insert("pods", Quantity::from_units(1));
        let earlier = earlier.map_or(&[][..], |account| &account.promises);
        let may_fit = |cluster: &str| {
            let is_enough =
                |offer: &Resources| per_replica.iter().all(|(name, it)| it <= offer.get(name));
            offers.get(cluster).is_none_or(is_enough)
        };
        let mut promises = Promise::all(binding, holdings, earlier, now);
        promises.retain(|promise| may_fit(&promise.cluster));
        let shares = spec.clusters.iter().filter(|share| may_fit(&share.name)).cloned().collect();
        Some(Self {
            name: holder_name(spec),
            per_replica,
            replicas: spec.replicas,
            shares,
            promises,
        })
    }

    fn standing(&self) -> impl Iterator<Item = &Promise> {
        self.promises.iter().filter(|promise| promise.until.is_some())
    }

    fn next_lapse(&self) -> Option<Timestamp> {
        self.promises.iter().filter_map(|promise| promise.until).min()
    }

    fn room_for(&self, replicas: i32) -> Resources {
        room_for(&self.per_replica, replicas)
    }
}

#[cfg(test)]
mod tests;
