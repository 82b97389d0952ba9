//! Naming who has the room that a workload was refused.

use std::cmp::Reverse;

use evenkeel_api::Quantity;

use super::{Account, Ledger};
use crate::binding::history::Refusal;
use crate::schedule::{Crowding, Failure, abridge};

const MOST_CLUSTERS_NAMED: usize = 3;
const MOST_HOLDERS_NAMED: usize = 3;

impl<Key, Moment> Ledger<Key, Moment> {
    /// A failed placement, as its binding shows it.
    pub fn refusal(&self, failure: &Failure) -> Refusal {
        let mut refusal = Refusal::from(failure);
        if let Some(shortage) = failure.attempts.iter().find_map(|it| it.shortage.as_ref()) {
            let described =
                shortage.clusters.iter().filter_map(|it| self.holders(it, &shortage.asker));
            for sentence in described.take(MOST_CLUSTERS_NAMED) {
                refusal.message.push_str("; ");
                refusal.message.push_str(&sentence);
            }
        }
        refusal
    }

    /// The bindings that have most of what the cluster runs out of, and the pods that have the rest.
    fn holders(&self, crowding: &Crowding, asker: &str) -> Option<String> {
        let Crowding { cluster, resource, pending_pods, allocated } = crowding;
        let mut shares: Vec<_> =
            self.accounts.values().filter_map(|account| Share::of(account, cluster)).collect();
        let amount =
            |share: &Share| share.account.per_replica.get(resource).scaled(share.replicas.into());
        let unbooked = shares.iter().fold(*allocated, |rest, share| rest - amount(share));
        shares.retain(|share| share.account.name != asker && !amount(share).is_zero());
        shares.sort_by_key(|share| (Reverse(amount(share)), &share.account.name));

        let bindings = (!shares.is_empty()).then(|| abridge(&shares, MOST_HOLDERS_NAMED, ", "));
        let pending = (*pending_pods > 0).then(|| format!("pending pods ({pending_pods})"));
        let others = (unbooked > Quantity::ZERO).then(|| format!("other pods ({unbooked})"));
        let holders: Vec<_> = bindings.into_iter().chain(others).chain(pending).collect();
        (!holders.is_empty()).then(|| {
            format!("in {cluster}, room for {resource} is held by {}", holders.join(" and by "))
        })
    }
}

/// The replicas of one binding that have a pod in one cluster, or room kept for one.
struct Share<'a> {
    account: &'a Account,
    replicas: i32,
    reserved: i32,
}

impl<'a> Share<'a> {
    fn of(account: &'a Account, cluster: &str) -> Option<Self> {
        let placed = account.shares.iter().find(|share| share.name == cluster)?.replicas;
        let (replicas, reserved) =
            match account.promises.iter().map(|(it, _)| it).find(|it| it.cluster == cluster) {
                Some(promise) if promise.until.is_some() => {
                    (placed.max(promise.replicas), promise.replicas)
                }
                Some(lapsed) => (placed.saturating_sub(lapsed.replicas).max(0), 0),
                None => (placed, 0),
            };
        Some(Self { account, replicas, reserved })
    }
}

impl std::fmt::Display for Share<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { account: Account { name, .. }, replicas, reserved } = self;
        match reserved {
            0 => write!(f, "{name} ({replicas} placed)"),
            _ => {
                write!(f, "{name} ({replicas} placed, {reserved} of them reserved with no pod yet)")
            }
        }
    }
}
