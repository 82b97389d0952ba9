//! Room that has been promised to workloads and does not show in the clusters' summaries yet.
//!
//! It is derived from bindings and Works, so a restart rebuilds it. Room that a move will free is
//! never credited: the old replicas stay until the new ones are up.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;

use evenkeel_api::{Binding, Quantity, Resources};
use jiff::{SignedDuration, Timestamp};

use crate::cluster::summable;
use crate::holding::{Delivery, Holding, staying};
use crate::moves::Record;
use crate::placing::History;
use crate::placing::Refusal;
use crate::schedule::Failure;

/// Pods that are still missing so long after their placement are held up by something, such as a
/// quota, and must not keep other workloads out for ever.
const PROMISED_FOR: SignedDuration = SignedDuration::from_mins(5);

/// `Key` names a binding. `Moment` is the caller's clock.
pub struct Ledger<Key, Moment> {
    accounts: HashMap<Key, Account>,
    /// Per cluster, the replicas that have no pod yet, and the unsurveyed ones.
    reserved: BTreeMap<String, Resources>,
    /// Per cluster, pods that exist but may be younger than its summary, oldest first.
    unsurveyed: BTreeMap<String, VecDeque<(Moment, Resources)>>,
    demand: Resources,
}

#[derive(PartialEq)]
struct Account {
    per_replica: Resources,
    replicas: i32,
    /// Only the clusters that are owed something.
    owed: Vec<(String, i32)>,
}

impl<Key, Moment> Default for Ledger<Key, Moment> {
    fn default() -> Self {
        Self {
            accounts: HashMap::new(),
            reserved: BTreeMap::new(),
            unsurveyed: BTreeMap::new(),
            demand: Resources::default(),
        }
    }
}

impl<Key: Hash + Eq + Clone, Moment: Ord + Copy> Ledger<Key, Moment> {
    /// Replaces what is booked for a binding. Returns when to book again, as its promises lapse.
    pub fn book(
        &mut self,
        key: &Key,
        binding: &Binding,
        holdings: &[Holding],
        (moment, now): (Moment, Timestamp),
    ) -> Option<Timestamp> {
        let lapse = History::of(binding).at.and_then(|at| at.checked_add(PROMISED_FOR).ok());
        let account = Account::of(binding, holdings, lapse.is_some_and(|lapse| lapse <= now));
        let owes = account.as_ref().is_some_and(|account| !account.owed.is_empty());
        if self.accounts.get(key) != account.as_ref() {
            self.replace(key, account, holdings, moment);
        }
        lapse.filter(|lapse| owes && *lapse > now)
    }

    fn replace(&mut self, key: &Key, account: Option<Account>, holdings: &[Holding], now: Moment) {
        if let Some(earlier) = self.accounts.get(key) {
            for (cluster, owed) in &earlier.owed {
                let still_owed = account.iter().flat_map(|account| &account.owed);
                let left = still_owed.filter(|(name, _)| name == cluster).map(|(_, left)| *left);
                let pods = staying(holdings, cluster)
                    .and_then(Holding::known_counts)
                    .map_or(0, |c| c.pods);
                let arrived = (owed - left.sum::<i32>()).min(pods);
                if arrived > 0 {
                    let used = earlier.room_for(arrived);
                    reserve(&mut self.reserved, cluster, &used);
                    self.unsurveyed.entry(cluster.clone()).or_default().push_back((now, used));
                }
            }
        }
        self.close(key);
        if let Some(account) = account {
            self.enter(&account, 1);
            self.accounts.insert(key.clone(), account);
        }
    }

    pub fn close(&mut self, key: &Key) {
        if let Some(account) = self.accounts.remove(key) {
            self.enter(&account, -1);
        }
    }

    /// Lets go of the pods that each cluster's summary counts, given when that was made.
    pub fn note_surveys(&mut self, surveyed_at: impl Fn(&str) -> Option<Moment>) {
        self.unsurveyed.retain(|cluster, arrivals| {
            let surveyed = surveyed_at(cluster);
            while let Some((_, used)) = arrivals.pop_front_if(|(at, _)| Some(*at) < surveyed) {
                reserve(&mut self.reserved, cluster, &used.scaled(-1));
            }
            !arrivals.is_empty()
        });
    }

    /// What to take off each cluster's free room.
    pub fn reserved(&self) -> &BTreeMap<String, Resources> {
        &self.reserved
    }

    /// A failed placement, as its binding shows it.
    pub fn refusal(&self, failure: &Failure) -> Refusal {
        failure.into()
    }

    /// What all workloads ask for together.
    pub fn demand(&self) -> &Resources {
        &self.demand
    }

    fn enter(&mut self, account: &Account, sign: i64) {
        self.demand.add(&account.room_for(account.replicas).scaled(sign));
        self.demand.remove_zeros();
        for (cluster, owed) in &account.owed {
            reserve(&mut self.reserved, cluster, &account.room_for(*owed).scaled(sign));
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

impl Account {
    fn of(binding: &Binding, holdings: &[Holding], has_lapsed: bool) -> Option<Self> {
        let spec = Some(&binding.spec).filter(|spec| spec.replicas > 0)?;
        let requirements = spec.replica_requirements.as_ref();
        let mut per_replica =
            requirements.map(|needs| needs.resource_request.clone()).unwrap_or_default();
        per_replica.insert("pods", Quantity::from_units(1));
        let moving = Record::of(binding).is_some();
        let owed = spec.clusters.iter().filter_map(|target| {
            let held = staying(holdings, &target.name);
            // An autoscaler or an override may have given the copy another size than its share.
            let settled = held.filter(|_| !moving).and_then(Holding::current_counts);
            let want = match (held, settled) {
                (Some(held), Some(counts)) if held.sent == target.replicas => {
                    held.wanted_pods().unwrap_or(counts.desired)
                }
                _ => target.replicas,
            };
            let pods = held.and_then(Holding::known_counts).map_or(0, |counts| counts.pods);
            let is_held_up = held.is_some_and(|held| {
                pods < held.sent || matches!(held.delivery, Delivery::Refused(_))
            });
            // A paced move may take longer, and needs the room for its later steps.
            let stands = !has_lapsed || moving && !is_held_up;
            let owed = want.saturating_sub(pods);
            (stands && owed > 0).then(|| (target.name.clone(), owed))
        });
        Some(Self { per_replica, replicas: spec.replicas, owed: owed.collect() })
    }

    fn room_for(&self, replicas: i32) -> Resources {
        summable(&self.per_replica.scaled(replicas.into()))
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_api::keys::annotation;
    use serde_json::json;

    use super::*;
    use crate::kinds;
    use crate::meta;
    use crate::testing::{at, binding, counters, holdings, reported, running, sent, typed};

    fn pods(ledger: &mut Ledger<u8, u8>, surveyed: u8) -> Vec<(String, i64)> {
        ledger.note_surveys(|_| Some(surveyed));
        ledger
            .reserved()
            .iter()
            .map(|(name, room)| (name.clone(), room.get("pods").units()))
            .collect()
    }

    #[test]
    fn room_is_reserved_from_the_decision_until_a_survey_has_seen_the_pods() {
        let (mut ledger, placed) = (Ledger::default(), binding(&[("a", 4), ("b", 4)]));
        let a = Holding::of(&running("a", 8, 8));
        ledger.book(&1, &placed, std::slice::from_ref(&a), (10, at(0)));
        ledger.book(&2, &binding(&[("b", 3)]), &[], (10, at(0)));
        assert_eq!(pods(&mut ledger, 20), [("b".into(), 7)]);

        ledger.book(&1, &placed, &[a, Holding::of(&running("b", 4, 0))], (25, at(0)));
        assert_eq!(pods(&mut ledger, 20), [("b".into(), 7)]);
        assert_eq!(pods(&mut ledger, 30), [("b".into(), 3)]);

        ledger.close(&2);
        assert_eq!(pods(&mut ledger, 30), []);
        assert_eq!(ledger.demand().get("pods").units(), 8);
    }

    #[test]
    fn a_kind_that_reports_no_counts_is_owed_nothing_once_it_is_applied() {
        let (mut ledger, mut work) = (Ledger::default(), running("a", 8, 8));
        work.status.manifest_statuses[0].status = None;
        ledger.book(&1, &binding(&[("a", 8)]), &[Holding::of(&work)], (10, at(0)));
        assert_eq!(pods(&mut ledger, 20), []);
    }

    #[test]
    fn a_decision_that_was_never_stored_reserves_nothing() {
        let (mut ledger, a) = (Ledger::default(), [Holding::of(&running("a", 8, 8))]);
        ledger.book(&1, &binding(&[("b", 8)]), &a, (10, at(0)));
        ledger.book(&1, &binding(&[("a", 8)]), &a, (11, at(0)));
        assert_eq!(pods(&mut ledger, 0), []);
    }

    #[test]
    fn a_promise_lapses_unless_a_move_is_only_waiting_for_its_next_step() {
        let stuck = reported(sent("a", 8), 8, counters(2, 2));
        for (work, moving, owed_later) in [
            (stuck.clone(), false, vec![]),
            (stuck, true, vec![]),
            (running("a", 2, 2), true, vec![("a".into(), 6)]),
        ] {
            let (mut placed, held) = (binding(&[("a", 8)]), holdings(&[work]));
            let history = json!({"at": at(0)});
            meta::set_json_annotation(&mut placed.metadata, annotation::SCHEDULING, &history);
            if moving {
                Record::default().store(&mut placed);
            }
            let mut ledger = Ledger::default();
            assert_eq!(ledger.book(&1, &placed, &held, (1, at(299))), Some(at(300)));
            assert_eq!(pods(&mut ledger, 2), [("a".into(), 6)]);
            assert_eq!(ledger.book(&1, &placed, &held, (3, at(300))), None);
            assert_eq!(pods(&mut ledger, 4), owed_later);
        }
    }

    #[test]
    fn a_job_is_owed_only_the_pods_that_it_has_a_use_for() {
        for (status, owed) in [
            (json!({"active": 1}), vec![("a".into(), 7)]),
            (json!({"active": 1, "succeeded": 7}), vec![("a".into(), 2)]),
            (json!({"conditions": [{"type": "Complete", "status": "True"}]}), vec![]),
        ] {
            let spec = json!({"parallelism": 8, "completions": 10});
            let job =
                json!({"apiVersion": "batch/v1", "kind": "Job", "spec": spec, "status": status});
            let (mut ledger, mut work) = (Ledger::default(), running("a", 8, 8));
            work.status.manifest_statuses[0].status = kinds::of(&job).reflect(&job);
            work.spec.workload.manifests = vec![job];
            ledger.book(&1, &binding(&[("a", 8)]), &holdings(&[work]), (1, at(0)));
            assert_eq!(pods(&mut ledger, 2), owed);
        }
    }

    #[test]
    fn an_absurd_request_leaves_no_trace() {
        let asking = |memory: &str| {
            let mut placed = binding(&[("a", 8)]);
            placed.spec.replica_requirements =
                typed(json!({"resourceRequest": {"memory": memory}}));
            placed
        };
        let mut ledger = Ledger::default();
        ledger.book(&1, &asking("1Gi"), &[], (1, at(0)));
        let before = (ledger.reserved().clone(), ledger.demand().clone());
        ledger.book(&2, &asking("7Ei"), &[], (1, at(0)));
        ledger.close(&2);
        assert_eq!((ledger.reserved().clone(), ledger.demand().clone()), before);
    }
}
