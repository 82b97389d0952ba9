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

/// Compares the destination with the Works, so that a placement written by anyone is a safe move.
/// Returns whether any copy is above its share.
pub(super) fn record(
    binding: &mut Binding,
    departure: &Transition,
    copies: Copies,
    now: Timestamp,
) -> bool {
    let &Transition { before, cause, mover, is_explained, is_hasty } = departure;
    let wanted = wanted(binding);
    let want = |cluster: &str| wanted.get(cluster).copied().unwrap_or(0);
    let kept = kept(binding);
    let is_governed =
        |held: &&Holding| !held.leaving && !held.is_spare && !kept.contains(held.cluster.as_str());
    let held: Vec<_> = copies.holdings.iter().filter(is_governed).collect();
    let is_explicit = cause.is_some_and(Trigger::is_explicit);
    let removes = held.iter().any(|held| !wanted.contains_key(held.cluster.as_str()));
    let retained = held.iter().any(|held| held.retained) && is_divided(&binding.spec);
    let size = |held: &Holding| if retained { held.live_size() } else { held.sent };
    let sizes: BTreeMap<_, _> =
        held.iter().map(|held| (held.cluster.as_str(), size(held))).collect();

    let lowers = sizes.iter().any(|(cluster, size)| want(cluster) < *size);
    let above_its_work = |cluster: &&str| want(cluster) > sizes.get(cluster).copied().unwrap_or(0);
    let mut raised: BTreeSet<_> = wanted.keys().copied().filter(above_its_work).collect();
    let above_its_share = |to: &&TargetCluster| {
        before.iter().all(|from| from.name != to.name || from.replicas < to.replicas)
    };
    let newly_raised = binding.spec.clusters.iter().filter(above_its_share);

    let up = |cluster: &str| Some(staying(copies.holdings, cluster)?.known_counts()?.available);
    let is_lacking = |cluster: &str| up(cluster).unwrap_or(0) < want(cluster);
    let mut record = match MoveRecord::resizing(binding) {
        Some(record) if cause.is_none() && retained => record,
        Some(mut record) => {
            raised.extend(newly_raised.map(|to| to.name.as_str()));
            // Anyone can edit the record, and a move with no receiver would wait for nothing.
            let is_blank = !wanted.keys().any(|cluster| record.receivers.contains(*cluster));
            let was = |cluster: &str| record.from.iter().find(|from| from.name == cluster);
            let has_grown = |to: &&TargetCluster| {
                was(to.name.as_str()).is_none_or(|from| from.replicas < to.replicas)
            };
            let grown = binding
                .spec
                .clusters
                .iter()
                .filter(|to| has_grown(to) || is_blank && is_lacking(&to.name));
            raised.extend(grown.map(|to| to.name.as_str()));
            record.receivers.extend(raised.into_iter().map(Into::into));
            record
        }
        // The autoscalers' counts differ from the shares all the time, and that is no move.
        None if retained && !(is_explicit || removes || copies.retention_ends) => return lowers,
        None => {
            if cause != Some(Trigger::Scaled)
                && let Some(heirs) = heirs(binding, &held, copies, want)
            {
                if heirs.is_empty() {
                    raised.extend(wanted.keys().filter(|cluster| want(cluster) > 0));
                } else if is_hasty
                    && is_explicit
                    && has_replicas(binding)
                    && !shape::runs_once(binding)
                {
                    raised.extend(heirs);
                }
            }
            // The copies were there first, or the record was lost: go by what the members run.
            let is_found_larger = held.iter().any(|held| held.is_oversized);
            let is_surprise = !is_explained || is_found_larger;
            // A new rule that only lowers copies may yet leave the load to one that is not up.
            let is_rearranged = is_explicit && raised.is_empty() && is_divided(&binding.spec);
            if (is_surprise || is_rearranged)
                && sizes.keys().any(|cluster| up(cluster) > Some(want(cluster)))
            {
                // If one report was that wrong, as after a restore, the others must be confirmed.
                let is_doubted =
                    |cluster: &str| is_found_larger && sizes.get(cluster) <= Some(&want(cluster));
                raised.extend(
                    wanted.keys().filter(|cluster| is_lacking(cluster) || is_doubted(cluster)),
                );
            }
            if !lowers || raised.is_empty() {
                return lowers;
            }
            let at = |(name, replicas): (&str, i32)| TargetCluster { name: name.into(), replicas };
            let from = if retained || is_surprise && same_shares(before, &binding.spec.clusters) {
                sizes.into_iter().map(at).collect()
            } else {
                before.to_vec()
            };
            MoveRecord {
                from,
                receivers: raised.into_iter().map(Into::into).collect(),
                since: now,
                ..MoveRecord::default()
            }
        }
    };
    // The descheduler is nobody's wish, so it lifts no pause and no budget.
    if is_explicit && cause != Some(Trigger::Cramped) {
        record.by = mover.cloned();
    }
    record.store(binding);
    lowers
}

/// If a copy that serves is to go: those that stay, and are not broken, silent or new.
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
