//! Whether a placement is a move, which must be recorded in the same write.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{Binding, TargetCluster};
use jiff::Timestamp;

use super::Copies;
use super::due::Trigger;
use crate::binding::record::{MoveRecord, Mover};
use crate::binding::shape::{self, is_divided, same_shares};
use crate::moves::{has_replicas, kept, lacks_status, wanted};
use crate::work::holding::{Holding, staying};

/// How a binding came to its placement.
pub(super) struct Transition<'a> {
    pub(super) before: &'a [TargetCluster],
    pub(super) cause: Option<Trigger>,
    pub(super) mover: Option<&'a Mover>,
    /// Whether copies that are above their shares are known to be there by a decision of ours.
    pub(super) is_explained: bool,
    /// Whether the placement before this one was so recent that its pods may yet crash.
    pub(super) is_hasty: bool,
}

impl Transition<'_> {
    fn is_explicit(&self) -> bool {
        self.cause.is_some_and(Trigger::is_explicit)
    }
}

/// Stores a move's record on the binding if its placement calls for one, or updates the record that
/// it has. It compares the placement with the Works, and not only with the placement before, so
/// that one written by another scheduler or by hand is reached safely too.
///
/// Returns whether any copy is above its share.
pub(super) fn record(
    binding: &mut Binding,
    departure: &Transition,
    copies: Copies,
    now: Timestamp,
) -> bool {
    let comparison = Comparison::of(binding, departure, copies);
    let lowers = comparison.lowers();
    let record = match MoveRecord::resizing(binding) {
        // With no new placement, a copy below its share is its autoscaler's doing, and no receiver.
        Some(record) if departure.cause.is_none() && comparison.is_retained => Some(record),
        Some(record) => Some(comparison.continued(record)),
        None if comparison.is_only_autoscaling() => None,
        None => comparison.begun(now),
    };
    if let Some(mut record) = record {
        // A placement that someone asked for takes the move over from the rebalancer that began it.
        // The descheduler acts by itself, so that rebalancer's pause and budgets stay in force.
        if departure.is_explicit() && departure.cause != Some(Trigger::Cramped) {
            record.by = departure.mover.cloned();
        }
        record.store(binding);
    }
    lowers
}

/// A binding's placement beside the copies that it has.
struct Comparison<'a> {
    binding: &'a Binding,
    transition: &'a Transition<'a>,
    copies: Copies<'a>,
    /// Each cluster's share in the placement.
    wanted: BTreeMap<&'a str, i32>,
    /// The copies that a move would resize: not those that are going, or kept for another reason.
    held: Vec<&'a Holding>,
    /// The present size of each of those.
    sizes: BTreeMap<&'a str, i32>,
    /// The workload is divided, and the members' autoscalers own its counts.
    is_retained: bool,
}

impl<'a> Comparison<'a> {
    fn of(binding: &'a Binding, transition: &'a Transition<'a>, copies: Copies<'a>) -> Self {
        let kept = kept(binding);
        let is_governed = |held: &&Holding| {
            !held.leaving && !held.is_spare && !kept.contains(held.cluster.as_str())
        };
        let held: Vec<_> = copies.holdings.iter().filter(is_governed).collect();
        let is_retained = held.iter().any(|held| held.retained) && is_divided(&binding.spec);
        let size = |held: &Holding| if is_retained { held.live_size() } else { held.sent };
        let sizes = held.iter().map(|held| (held.cluster.as_str(), size(held))).collect();
        Self { binding, transition, copies, wanted: wanted(binding), held, sizes, is_retained }
    }

    /// The autoscalers' counts differ from the shares all the time, and that alone is no move.
    fn is_only_autoscaling(&self) -> bool {
        let removes = self.sizes.keys().any(|cluster| !self.wanted.contains_key(cluster));
        self.is_retained
            && !(self.transition.is_explicit() || removes || self.copies.retention_ends)
    }

    /// The record of a move under way, with every cluster that it must now wait for.
    fn continued(&self, mut record: MoveRecord) -> MoveRecord {
        // Anyone can edit the record, and a move with no receiver would wait for nothing.
        let is_blank = !self.wanted.keys().any(|cluster| record.receivers.contains(*cluster));
        let is_receiver = |to: &&TargetCluster| {
            let is_newly_raised = (self.transition.before.iter())
                .all(|from| from.name != to.name || from.replicas < to.replicas);
            let at_the_start = record.from.iter().find(|from| from.name == to.name);
            let has_grown = at_the_start.is_none_or(|from| from.replicas < to.replicas);
            is_newly_raised || has_grown || is_blank && self.is_lacking(&to.name)
        };
        let mut receivers = self.raised();
        let targets = self.binding.spec.clusters.iter();
        receivers.extend(targets.filter(is_receiver).map(|to| to.name.as_str()));
        record.receivers.extend(receivers.into_iter().map(Into::into));
        record
    }

    /// The record of a new move, if some copy is to shrink and there is a cluster to wait for first.
    fn begun(&self, now: Timestamp) -> Option<MoveRecord> {
        let mut receivers = self.raised();
        receivers.extend(self.unproven_heirs());
        // A new rule that only lowers copies may yet leave the load to one that is not up.
        let is_rearranged =
            self.transition.is_explicit() && receivers.is_empty() && is_divided(&self.binding.spec);
        if (self.is_surprise() || is_rearranged) && self.takes_available_replicas() {
            receivers.extend(self.unconfirmed());
        }
        (self.lowers() && !receivers.is_empty()).then(|| MoveRecord {
            from: self.origin(),
            receivers: receivers.into_iter().map(Into::into).collect(),
            since: now,
            ..MoveRecord::default()
        })
    }

    /// The clusters whose shares are larger than their copies.
    fn raised(&self) -> BTreeSet<&'a str> {
        let size = |cluster: &str| self.sizes.get(cluster).copied().unwrap_or(0);
        self.wanted.keys().copied().filter(|cluster| self.want(cluster) > size(cluster)).collect()
    }

    /// If a copy that serves is to be removed: the clusters that must first show that they can take
    /// its load, even though they do not grow.
    fn unproven_heirs(&self) -> Vec<&'a str> {
        if self.transition.cause == Some(Trigger::Scaled) {
            return Vec::new();
        }
        let may_yet_crash = || {
            self.transition.is_hasty
                && self.transition.is_explicit()
                && has_replicas(self.binding)
                && !shape::runs_once(self.binding)
        };
        match heirs(self.binding, &self.held, self.copies, |cluster| self.want(cluster)) {
            // No copy that stays is known to serve, so all are waited for.
            Some(heirs) if heirs.is_empty() => {
                self.wanted.keys().copied().filter(|cluster| self.want(cluster) > 0).collect()
            }
            Some(heirs) if may_yet_crash() => heirs,
            Some(_) | None => Vec::new(),
        }
    }

    /// The clusters that are not known to have their shares available.
    fn unconfirmed(&self) -> impl Iterator<Item = &'a str> {
        // If one copy was larger than the hub knew, as after a restore, the reports on the others
        // may be as wrong, and must be confirmed.
        let is_found_larger = self.is_found_larger();
        self.wanted.keys().copied().filter(move |cluster| {
            let is_doubted =
                is_found_larger && self.sizes.get(cluster) <= Some(&self.want(cluster));
            self.is_lacking(cluster) || is_doubted
        })
    }

    /// Where the move starts: the placement before, or the copies' sizes if that does not tell them.
    fn origin(&self) -> Vec<TargetCluster> {
        let before = self.transition.before;
        if self.is_retained
            || self.is_surprise() && same_shares(before, &self.binding.spec.clusters)
        {
            let target = |(&name, &replicas): (&&str, &i32)| TargetCluster::new(name, replicas);
            self.sizes.iter().map(target).collect()
        } else {
            before.to_vec()
        }
    }

    /// Whether the copies' sizes come from no decision that the binding remembers: the copies were
    /// there first, or a move's record was lost. Then only what the members run can be trusted.
    fn is_surprise(&self) -> bool {
        !self.transition.is_explained || self.is_found_larger()
    }

    fn is_found_larger(&self) -> bool {
        self.held.iter().any(|held| held.is_oversized)
    }

    fn lowers(&self) -> bool {
        self.sizes.iter().any(|(cluster, size)| self.want(cluster) < *size)
    }

    fn takes_available_replicas(&self) -> bool {
        self.sizes.keys().any(|cluster| self.available(cluster) > Some(self.want(cluster)))
    }

    fn is_lacking(&self, cluster: &str) -> bool {
        self.available(cluster).unwrap_or(0) < self.want(cluster)
    }

    fn available(&self, cluster: &str) -> Option<i32> {
        Some(staying(self.copies.holdings, cluster)?.known_counts()?.available)
    }

    fn want(&self, cluster: &str) -> i32 {
        self.wanted.get(cluster).copied().unwrap_or(0)
    }
}

/// The copies that stay and are fully available, and so can take over the load of those that go.
/// `None` if no copy with an available replica is to go.
fn heirs<'a>(
    binding: &Binding,
    held: &[&'a Holding],
    copies: Copies,
    want: impl Fn(&str) -> i32,
) -> Option<Vec<&'a str>> {
    let (staying, going): (Vec<&Holding>, Vec<&Holding>) =
        held.iter().partition(|held| want(&held.cluster) > 0);
    let serves = |held: &&Holding| {
        !copies.silent.contains(&held.cluster)
            && held.known_counts().is_some_and(|now| now.available >= now.desired.max(1))
            && !lacks_status(binding, held, going.iter().copied())
    };
    let mut lost = going.iter().filter_map(|held| held.known_counts());
    lost.any(|counts| counts.available > 0)
        .then(|| staying.into_iter().filter(serves).map(|held| held.cluster.as_str()).collect())
}
