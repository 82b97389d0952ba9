//! Starting a pinned workload where it ran before, or where its data is.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{BindingSpec, Cluster, TargetCluster};

use super::due::Trigger;
use super::placer::Placer;
use crate::binding::shape::{is_divided, total};
use crate::binding::traits::{Pin, Traits};
use crate::object::meta;
use crate::schedule::{self, Decision, Failure, Mode, Obstacle, Reserved};

impl Placer<'_> {
    /// Notes the shares of a workload with claims that `next` stops, until it starts again.
    pub(super) fn note_stop(&mut self, next: &[TargetCluster]) {
        let before = &self.binding.spec.clusters;
        if total(next) > 0 || self.pin() != Some(Pin::Claims) {
            self.history.stopped.clear();
        } else if total(before) > 0 && is_divided(&self.binding.spec) {
            self.history.stopped.clone_from(before);
        }
    }

    /// The shares with which it starts again. Each replica then finds its disk, whatever room or
    /// taints those clusters have now.
    pub(super) fn resumed_shares(&self, cause: Trigger) -> Option<Vec<TargetCluster>> {
        let (spec, stopped) = (&self.binding.spec, &self.history.stopped);
        let is_resumed = matches!(cause, Trigger::Scaled | Trigger::Evicted)
            && self.pin() == Some(Pin::Claims)
            && spec.replicas > 0
            && total(&spec.clusters) == 0
            && total(stopped) > 0
            && stopped.iter().all(|it| spec.is_placed_on(&it.name));
        is_resumed.then(|| {
            // If not all of them start, those that can run come first.
            let (down, up): (Vec<_>, Vec<_>) =
                stopped.iter().cloned().partition(|it| self.copies.silent.contains(&it.name));
            let mut shares = at_most(&up, spec.replicas.into());
            shares.extend(at_most(&down, i64::from(spec.replicas) - total(&shares)));
            shares.sort();
            shares
        })
    }

    /// Where a pinned workload was stopped, or was found.
    pub(super) fn homes(&self, spec: &BindingSpec) -> BTreeSet<String> {
        let is_restarted = self.pin().is_some()
            && spec.replicas > 0
            && total(&spec.clusters) == 0
            && is_divided(spec);
        let stopped = spec.clusters.iter().map(|it| it.name.clone());
        let is_homing = is_restarted || !self.copies.homes.is_empty();
        self.copies.homes.iter().cloned().chain(stopped.filter(|_| is_homing)).collect()
    }

    pub(super) fn schedule_among(
        &self,
        is_open: impl Fn(&str) -> bool,
        spec: BindingSpec,
        mode: Mode,
        reserved: &BTreeMap<String, Reserved>,
    ) -> Result<Decision, Failure> {
        let others = names(self.fleet.clusters).filter(|name| !is_open(name)).collect();
        self.schedule_without(others, spec, mode, self.history.term.as_deref(), reserved)
    }

    /// Refuses to start a workload on empty disks only because a cluster that has its data cannot
    /// take it just now. One that its policy rules out is left on purpose.
    pub(super) fn check_homes(
        &self,
        homes: &BTreeSet<String>,
        decided: &[TargetCluster],
    ) -> Result<(), Obstacle> {
        let (spec, fleet) = (&self.binding.spec, self.fleet.clusters);
        let has_a_choice = is_divided(spec) || schedule::goes_by_room(spec);
        if !has_a_choice || Traits::of(self.binding).pin() != Some(Pin::Claims) {
            return Ok(());
        }
        let allowed = schedule::allowed(spec, fleet);
        let (kept, left): (Vec<_>, Vec<_>) = names(&allowed)
            .filter(|name| homes.contains(*name))
            .partition(|name| decided.iter().any(|to| to.name == *name));
        let untainted =
            schedule::eligible(&BindingSpec { clusters: Vec::new(), ..spec.clone() }, fleet);
        // Without a note of its shares, nothing says that a cluster where it was stopped had any.
        let is_sure = spec.clusters.is_empty() || !self.history.stopped.is_empty();
        let is_missed =
            |name: &&str| kept.is_empty() || is_sure && names(&untainted).all(|it| it != *name);
        let missed = left.into_iter().find(is_missed);
        missed.map_or(Ok(()), |cluster| Err(Obstacle::AwaitsData { cluster: cluster.into() }))
    }
}

fn names<'c>(clusters: &[&'c Cluster]) -> impl Iterator<Item = &'c str> {
    clusters.iter().map(|it| meta::name(&it.metadata))
}

/// Lowers the shares in proportion, if they add up to more than `replicas`.
fn at_most(shares: &[TargetCluster], replicas: i64) -> Vec<TargetCluster> {
    let mut whole = total(shares);
    let mut left = whole.min(replicas);
    let lower = |share: &TargetCluster| {
        let part = (left * i64::from(share.replicas)).checked_div(whole)?;
        (left, whole) = (left - part, whole - i64::from(share.replicas));
        (part > 0).then(|| TargetCluster::new(&share.name, part.try_into().unwrap_or(i32::MAX)))
    };
    shares.iter().filter_map(lower).collect()
}
